"""Solving and evaluating at gamma 1."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastrl as fr
from fastrl.planning import METHODS, losses, optimal
from tests.random_mdps import random_mdp
from tests.twins import planning as twin


def task(*states):
    """Each state lists its actions, and each action is one outcome or a list of them."""
    table = [[a if isinstance(a, list) else [a] for a in actions] for actions in states]
    return fr.MDP.from_outcomes(table, 1)


def go(state, reward=0.0):
    return 1.0, state, reward, False


def end(reward):
    return 1.0, 0, reward, True


@pytest.mark.nojit
@pytest.mark.parametrize("method", METHODS)
def test_some_policy_never_ends(method):
    mdp = fr.MDP([[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]], [[-1, -1], [0, 0]], 1)
    solution = fr.solve(mdp, method)
    assert solution.v.tolist() == [-2, 0]
    assert solution.policy[0] == 1
    assert solution.error_bound <= 1e-13


@pytest.mark.parametrize(
    ("mdp", "state"),
    [
        (fr.MDP([[[1, 0], [0.2, 0.8]], [[0, 1], [0.6, 0.4]]], [[1, 0], [2, 3]], 1), 0),
        (task([go(1, -1)], [go(0, -1)]), 0),
        (task([end(1)], [end(5), go(2, 2)], [go(1, -1)]), 1),
        (task([end(1)], [end(1), go(1, 1e-20)]), 1),
        (task([go(1, 1)], [go(0, -1)]), 0),
    ],
    ids=["no end", "endless cost", "a loop that gains", "a loop that barely gains", "no limit"],
)
def test_a_value_that_is_not_finite_is_named(mdp, state):
    with pytest.raises(ValueError, match=f"state {state} is not finite.*unbounded"):
        fr.solve(mdp)
    assert optimal(mdp) is None
    assert np.isnan(losses(mdp, np.zeros((2, mdp.n_states)))).all()


@pytest.mark.parametrize(
    ("mdp", "v"),
    [
        (task([go(0), end(1)]), [1]),
        (task([end(-1), go(0)]), [0]),
        (task([go(1), end(-3)], [go(0), end(-2)]), [0, 0]),
        (task([go(0), go(1, 1)], [end(-2)]), [0, -2]),
        (task([go(1, 1), end(0)], [go(0, -1), end(3)]), [4, 3]),
        (task([end(1), [(1e-20, 0, 2.0, True), go(0)]]), [2]),
    ],
    ids=["leave", "stay", "circle", "bait", "a loop that nets 0", "a long wait"],
)
def test_loops_that_tie(mdp, v):
    solution = fr.solve(mdp)
    assert_allclose(solution.v, v, rtol=1e-12)
    assert_allclose(fr.evaluate(mdp, solution.policy), v, rtol=1e-12)
    assert solution.error_bound <= 1e-12


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1)])
def test_the_policy_attains_the_values_on_frozen_lake(name, value):
    lake = fr.MDP.from_gymnasium(name, 1)
    solution = fr.solve(lake)
    assert solution.v[0] == pytest.approx(value, abs=1e-12)
    assert_allclose(fr.evaluate(lake, solution.policy), solution.v, atol=1e-12)
    assert solution.error_bound <= 1e-8


@pytest.mark.parametrize("make", [lambda: fr.envs.gridworld(60), fr.envs.taxi, fr.envs.red_herring])
def test_shortest_paths(make):
    mdp = make().replace(gamma=1)
    solution = fr.solve(mdp)
    assert solution.error_bound <= 1e-8
    assert_allclose(solution.v, fr.solve(mdp, horizon=600).v[0], atol=1e-8)


def test_random_mdps_match_a_search_of_all_policies():
    verdicts = []
    for seed in range(250):
        mdp = random_mdp(seed, 1.0)
        if mdp.allowed.sum(axis=1).prod() > 100:
            continue
        best = twin.best_total(mdp)
        verdicts.append(best is None)
        assert (optimal(mdp) is None) == (best is None), seed
        if best is not None:
            solution = fr.solve(mdp)
            assert_allclose(solution.v, best, atol=1e-9)
            assert_allclose(twin.values(mdp, solution.policy), best, atol=1e-9)
            exact, _ = twin.exact_optimum(mdp, solution.policy)
            error = max(abs(Fraction(x) - y) for x, y in zip(solution.v, exact, strict=True))
            assert error <= solution.error_bound <= 1e-8, seed
    assert 30 < sum(verdicts) < len(verdicts) - 30


def test_a_bound_that_cannot_be_proven_is_reported():
    """The loop nets 0 only up to rounding, so no proof can rule out that it gains for ever."""
    wander = [(0.1, 0, 0.0, False), (0.9, 1, 0.7, False)]
    mdp = task([wander, end(0)], [go(0, -0.7), end(0.1)])
    with pytest.warns(RuntimeWarning, match="proven only to within"):
        solution = fr.solve(mdp)
    assert_allclose(solution.v, [0.8, 0.1])
    assert solution.error_bound > 1e-8


def test_evaluate_names_an_endless_state():
    mdp = task([end(1), go(0)], [end(1), go(1, -1)])
    assert fr.evaluate(mdp, [1, 0]).tolist() == [0, 1]
    assert fr.evaluate(mdp, [0, 1]).tolist() == [1, -np.inf]
    with pytest.raises(ValueError, match="state 1 is not finite: under this policy"):
        fr.evaluate(task([end(1)], [end(1), go(1, 1)]), [0, 1])


def risk(state, reward=-1.0):
    return [(0.9, 0, reward, True), (0.1, state, reward, False)]


@pytest.mark.nojit
@pytest.mark.parametrize(
    ("mdp", "v"),
    [
        (task([end(-3), risk(1)], [go(1, -1)]), [-3, -np.inf]),
        (task([end(-3), go(1)], [risk(2, 5)], [go(2, -1)]), [-3, -np.inf, -np.inf]),
        (task([end(1)], [go(2, 1)], [go(1, -2)]), [1, -np.inf, -np.inf]),
        (task([go(0), risk(1, 9)], [go(1, -1e-30)]), [0, -np.inf]),
        (task([end(2)], [go(2, -1), risk(3)], [go(1)], [go(3, -1)]), [2, *[-np.inf] * 3]),
    ],
    ids=["avoided", "a risk without a choice", "a loop that loses", "waiting", "circling"],
)
def test_a_trap_is_worth_minus_infinity(mdp, v):
    for solution in fr.solve(mdp), *fr.solve([mdp]):
        assert solution.v.tolist() == solution.q.max(axis=1).tolist() == v
        assert fr.evaluate(mdp, solution.policy).tolist() == v
        assert solution.error_bound <= 1e-12
    with pytest.raises(ValueError, match="minus infinity"):
        fr.hardness(mdp)


@pytest.mark.parametrize("back", [-1, 0])
def test_a_loop_without_an_exit_that_does_not_lose_is_named(back):
    P = {"out": [[end(1)]], "up": [[go("down", 1)]], "down": [[go("up", back)]]}
    with pytest.raises(ValueError, match=r"state '(up|down)' is not finite.*net loss"):
        fr.solve(fr.MDP.from_outcomes(P, 1))


def test_traps_match_the_limit_of_discounting():
    """With costs alone, the values fall to those at gamma 1 as gamma rises."""
    mixed = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        state, action = np.arange(8)[:, None, None], np.arange(2)[:, None]
        targets = (state + rng.choice([0, 0, 1, 2], (8, 2, 2))).clip(0, 7)
        done = (rng.random((8, 2, 2)) < 0.25) | ((state == 0) & (action == 0))
        rewards = -rng.choice([0, 1, 1, 2, 3], (8, 2, 1))
        mdp = fr.MDP.from_columns(state, action, targets, 0.5, rewards, 1, done=done)
        near = optimal(mdp.replace(gamma=1 - 1e-8)).v
        assert_allclose(fr.solve(mdp).v, np.where(near < -1e4, -np.inf, near), atol=1e-4)
        mixed += (near < -1e4).any()
    assert mixed > 30


def test_a_long_slope_into_a_trap():
    state, action = np.arange(50_000)[:, None, None], np.arange(2)[:, None]
    below = np.where(action == 0, np.maximum(state - 1, 0), state)
    done = (state == 49_999) | ((state > 0) & (action == 0) & np.array([True, False]))
    v = fr.solve(fr.MDP.from_columns(state, action, below, 0.5, -1, 1, done=done)).v
    assert v[-1] == -1 and np.isneginf(v[:-1]).all()


def test_losses_see_loops_that_have_no_gap():
    mdp = task([end(1), go(0), go(0, -1)])
    assert losses(mdp, [[0], [1], [2]]).tolist() == [0, 1, np.inf]
    assert losses(mdp.replace(allowed=[[True, False, True]]), [[1]])[0] == np.inf
