"""The scorer's verdicts, and each of its methods alone, against a linear solve."""

import numba
import numpy as np
import pytest

import fastrl as fr
from fastrl.criteria import Discounted
from fastrl.planning import optimal
from fastrl_kernels.compiler.jit import shared
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.scoring import scorer as kernel
from fastrl_kernels.scoring.inverse import correct, new_inverse
from tests.random_mdps import random_mdp
from tests.twins.scoring import Twin

reset_scorer, note_change = numba.njit(kernel.reset_scorer), numba.njit(kernel.note_change)

# The work that pushing forward and pushing back may do for each verdict. Only "usual" and
# "inverse" use the inverse of a small system.
METHODS = {
    "usual": None,
    "inverse": (0, 0),
    "forward": (10**7, 0),
    "back": (0, 10**7),
    "refine": (0, 0),
}


class Wanderer:
    """A policy that changes at random, and a scorer that is told of it."""

    def __init__(self, mdp, seed, mixing=0.3, best=0.7, factors=(1,)):
        self.factors = np.array(factors)  # Each gives one more epsilon.
        self.mdp, self.twin, self.rng = mdp, Twin(mdp), np.random.default_rng(seed)
        self.mixing, self.best = mixing, best
        self.action, self.chances = np.zeros(mdp.n_states, np.int32), np.zeros(mdp.allowed.shape)
        self.draw(range(mdp.n_states))
        self.limit = max(np.mean(self.twin.gaps(self.chances)) * 1.0001, 1e-3)
        self.scorer = self.new_scorer()

    def new_scorer(self):
        limits = np.broadcast_to(self.limit, (self.mdp.n_states, 2))[:, None]
        limits = shared(limits * self.factors[:, None])
        return kernel.new_scorer(
            self.mdp.outcomes, Discounted(self.mdp).gaps, self.mdp.gamma, limits
        )

    def draw(self, states):
        for s in states:
            weights = self.rng.random(self.mdp.n_actions) * self.mdp.allowed[s]
            weights[optimal(self.mdp).policy[s]] += 5 * (self.rng.random() < self.best)
            self.action[s] = MIXED if self.rng.random() < self.mixing else weights.argmax()
            weights *= weights >= (weights.max() / 10 if self.action[s] == MIXED else weights.max())
            self.chances[s] = weights / weights.sum()

    def change(self, count):
        states = self.rng.integers(self.mdp.n_states, size=count)
        self.draw(states)
        for s in states:
            note_change(self.scorer, s)

    def asks(self, s, method="usual"):
        if METHODS[method]:
            progress = self.scorer.progress
            progress["forward_budget"], progress["reverse_budget"] = METHODS[method]
        scorer = self.scorer
        if method not in ("usual", "inverse"):
            scorer = scorer._replace(inverse=new_inverse(0, 0.0))
        if method == "inverse":
            scorer.inverse.account["credit"] = 2**40
        return kernel.mistake_level(self.mdp.outcomes, scorer, self.action, self.chances, int(s))

    def check(self, rounds, method="usual"):
        """Returns the share of mistakes."""
        wanted = []
        for _ in range(rounds):
            states = self.rng.integers(self.mdp.n_states, size=12)
            gaps = self.twin.gaps(self.chances)[states, None]
            wanted.append((gaps > self.limit * self.factors).sum(axis=1))
            assert [self.asks(s, method) for s in states] == wanted[-1].tolist()
            self.change(self.rng.choice([1, 1, 1, 3, self.mdp.n_states]))
        return np.mean(wanted)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gamma", [None, 0.999])
def test_each_method_matches_a_linear_solve_on_awkward_mdps(method, gamma):
    shares = [Wanderer(random_mdp(seed, gamma), seed).check(8, method) for seed in range(60)]
    assert 0.1 < np.mean(shares) < 0.9


@pytest.mark.parametrize("method", METHODS)
def test_each_method_places_the_gap_among_several_epsilons(method):
    mdps = [random_mdp(seed) for seed in range(30)] + [fr.envs.garnet(80, 3, 3, gamma=0.999)]
    factors = 1e-4, 0.3, 0.9, 0.99, 1.01, 1.1, 2, 1e3
    levels = [Wanderer(mdp, 0, factors=factors).check(8, method) for mdp in mdps]
    assert min(levels) < 1 < 3 < max(levels)


LARGER = {
    "garnet": lambda gamma: fr.envs.garnet(80, 3, 3, gamma=gamma),
    "cycles": lambda gamma: fr.envs.garnet(80, 3, 1, gamma=gamma),
    "dense": lambda gamma: fr.envs.garnet(30, 3, 30, gamma=gamma),
    "grid": lambda gamma: fr.envs.gridworld(9, gamma=gamma),
    "river": lambda gamma: fr.envs.river_swim(60, gamma=gamma),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gamma", [0.95, 0.999])
@pytest.mark.parametrize("name", LARGER)
def test_each_method_matches_a_linear_solve_on_larger_mdps(name, gamma, method):
    assert 0 < Wanderer(LARGER[name](gamma), 0, mixing=0.1).check(30, method) < 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LARGER)
def test_a_threshold_a_hair_from_the_gap_is_decided_rightly(name, method):
    policy = Wanderer(LARGER[name](0.99), 1, best=0.3)
    true = policy.twin.gaps(policy.chances)
    for s in np.argsort(true)[-20::7]:
        for side in (-1, 1):
            policy.limit = true[s] * (1 + side * 1e-9)
            policy.scorer = policy.new_scorer()
            assert policy.asks(s, method) == (side < 0)


def test_the_inverse_follows_changes_of_policy():
    policy = Wanderer(fr.envs.garnet(20, 3, 3, gamma=0.99), 0)
    system, inverse = policy.scorer.system, policy.scorer.inverse
    policy.scorer.system.thresholds.base[...] = 1e3  # So that no cost alone decides.
    compiled = numba.njit(correct)
    for _ in range(10):
        policy.change(3)
        policy.asks(0)
        compiled(system, inverse, 0)
        assert system.estimate == pytest.approx(policy.twin.gaps(policy.chances), rel=1e-9)


def test_a_huge_loss_elsewhere_does_not_blur_a_verdict():
    # States 0 and 1 swap, and lose .1 a step: a gap of 1. States 2 and 3 lose 1e12 a step.
    moves = np.eye(4)[[1, 0, 3, 2]][:, None].repeat(2, axis=1)
    policy = Wanderer(fr.MDP(moves, [[0, -0.1]] * 2 + [[0, -1e12]] * 2, 0.9), 0)
    policy.action[:] = 1
    for method in METHODS:
        for epsilon, wanted in (1, False), (1 - 1e-9, True):
            policy.limit = Discounted(policy.mdp).thresholds(epsilon)
            policy.scorer = policy.new_scorer()
            assert [policy.asks(0, method), policy.asks(1, method)] == [wanted] * 2


def test_a_run_leaves_nothing_behind_for_the_next():
    policy = Wanderer(LARGER["garnet"](0.95), 2)
    policy.check(20)
    used, fresh = policy.scorer, policy.new_scorer()
    policy.draw(range(80))
    reset_scorer(used)
    wanted = (policy.twin.gaps(policy.chances) > policy.limit).tolist()
    for policy.scorer in used, fresh:
        assert [policy.asks(s) for s in range(80)] == wanted
    assert used.system.estimate.tolist() == fresh.system.estimate.tolist()


def test_memory_follows_the_outcomes():
    def size(tree):
        if isinstance(tree, tuple):
            return sum(map(size, tree))
        return tree.nbytes if isinstance(tree, np.ndarray) and tree.flags.writeable else 0

    mdp = fr.envs.garnet(10_000, 4, 3)
    scorer = kernel.new_scorer(mdp.outcomes, np.zeros((10_000, 4)), mdp.gamma, shared([[0.1]]))
    assert size(scorer._replace(gap=None)) < 300 * mdp.n_states + 24 * mdp.outcomes.reward.size


@pytest.mark.nojit
@pytest.mark.parametrize("method", METHODS)
def test_a_tiny_mdp(method):
    assert 0 < Wanderer(fr.envs.garnet(5, 2, 2, gamma=0.8), 0).check(6, method) < 1
