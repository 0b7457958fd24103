"""The PAC promise of each agent that takes `delta`, over scales, shifts, discounts and `v_max`."""

import itertools

import numpy as np
import pytest

import fastrl as fr
from tests.agents.test_model_based_twins import ACCURACY, final_q, follow, trace
from tests.twins import core_agents, incremental, model_based

PAC = [
    "r_max",
    "star_max",
    "delayed_q",
    "e3",
    "mbie",
    "mbie_eb",
    "mor_max",
    "rtdp_r_max",
    "rtdp_ie",
]
TRANSFORMS = [(1, 0), (10, 0), (3e-7, 0), (7e8, 0), (1, -1), (0.3, -2), (3, 5)]  # Scale and shift.
GAMMAS = [0, 0.3, 0.6, 0.9]
VARIANTS = pytest.mark.parametrize(
    ("name", "is_tight"), [x for x in itertools.product(PAC, [False, True]) if x != ("e3", True)]
)

pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


def shapes():
    """Transitions, rewards in [0, 1] and terminal states."""
    rng = np.random.default_rng(0)
    yield [[[0, 1], [1, 0]], [[1, 0], [1, 0]]], [[1, 0.8], [0, 0]], None
    yield [[[1], [1], [1]]], [[1, 1, 0]], None
    yield np.eye(3)[[[0, 1], [0, 2], [2, 2]]], [[0.5, 0], [0, 0], [1, 1]], None
    yield np.eye(3)[rng.integers(3, size=(3, 3))], rng.integers(2, size=(3, 3)), None
    yield np.eye(3)[[[1, 2], [2, 0], [2, 2]]], [[1, 0.4], [1, 0], [0, 0]], [2]
    yield rng.dirichlet(np.ones(3), (3, 2)), [[1, 0], [0, 1], [1, 1]], None


def hard_cases():
    """Each shape under each transform, with the discounts in turn."""
    for i, (p, r, terminal) in enumerate(shapes()):
        for j, (scale, shift) in enumerate(TRANSFORMS):
            rewards = scale * np.array(r, float) + shift
            label = f"shape {i} x {scale} + {shift}"
            yield fr.MDP(p, rewards, GAMMAS[(i + j + 2) % 4], terminal=terminal, label=label)


def tight(mdp):
    """The least valid `v_max`, as a keyword."""
    return {"v_max": float(fr.solve(mdp, tol=1e-11 * (np.abs(mdp.rewards).max() or 1)).v.max())}


@VARIANTS
def test_no_run_fails(name, is_tight):
    """A sound agent fails with a chance far below delta, since its theorem's m is loose."""
    for mdp in hard_cases():
        agent = fr.agents.make(name, delta=0.05, **(tight(mdp) if is_tight else {}))
        epsilon = 0.05 * (np.ptp(mdp.reward_range) or 1) / (1 - mdp.gamma)
        runs = fr.run(mdp, agent, seeds=3, epsilon=epsilon, until="settled", n_jobs=1).runs
        assert runs["failed"].to_pylist() == [False] * 3, mdp.label


@VARIANTS
def test_it_matches_its_twin_there(name, is_tight):
    """The twins' own tolerances are absolute, so the tiny and huge scales are left out."""
    for seed, mdp in enumerate(hard_cases()):
        if 1e-3 < np.abs(mdp.rewards).max() < 1e3:
            given = tight(mdp) if is_tight else {}
            check_against_twin(name, mdp, seed, given.get("v_max", mdp.value_range[1]), given)


def check_against_twin(name, mdp, seed, v_max, given):
    q, scale = core_agents.first_q(mdp, v_max), model_based.reward_scale(mdp)
    if name in ("delayed_q", "rtdp_r_max", "rtdp_ie"):
        rule = {"m": 3, "epsilon1": 0.013 * scale} | ({"bonus": 0.3} if name == "rtdp_ie" else {})
        agent = fr.agents.make(name, **rule, **given)
        kind = core_agents.DelayedQ if name == "delayed_q" else incremental.RTDP
        twin = kind(
            q, mdp.gamma, seed, **rule | ({"bonus": 0.3 * scale} if "bonus" in rule else {})
        )
        core_agents.replay(twin, trace(mdp, agent, seed, 100))
        np.testing.assert_allclose(final_q(mdp, agent, seed, 100), twin.q, rtol=1e-12)
        return
    rule = {
        "e3": {"threshold": 0.011},
        "mbie": {"bonus": 0.1, "radius": 0.5},
        "mbie_eb": {"bonus": 0.4},
        "mor_max": {"epsilon2": 0.0137 * scale},
    }.get(name, {})
    if name == "e3":
        twin = model_based.E3(core_agents.first_q(mdp, mdp.value_range[0]), mdp, 3, **rule)
    elif name.startswith("mbie"):
        twin = model_based.MBIE(q, mdp, m=3, v_max=v_max, **rule)
    else:  # MoRMax that never samples again is R-MAX.
        twin = model_based.MoRMax(q, mdp, 3, rule.get("epsilon2", 1e300))
    follow(mdp, fr.agents.make(name, m=3, epsilon1=ACCURACY, **rule, **given), twin, seed, 40)


@pytest.mark.parametrize("given", [{}, {"delta": 0.05}, {"v_max": 80.0}], ids=str)
def test_mor_max_takes_a_first_batch_that_rounds_above_v_max(given):
    mdp = fr.MDP([[[0, 1], [1, 0]], [[1, 0], [1, 0]]], [[10, 8], [0, 0]], 0.9)
    runs = fr.run(mdp, fr.agents.MoRMax(**given), seeds=10, epsilon=1, until="settled").runs
    assert runs["loss"].to_pylist() == [0] * 10


def unrolled_river(stages=20):
    river = fr.envs.river_swim()
    n, last = river.n_states, stages * river.n_states
    p, r = np.zeros((last + 1, 2, last + 1)), np.zeros((last + 1, 2))
    for first in range(0, last - n, n):
        p[first : first + n, :, first + n : first + 2 * n] = river.transitions
    p[last - n :, :, last], r[:last] = 1, np.tile(river.rewards, (stages, 1)) / 10_000
    return fr.MDP(p, r, 0.9999, start=np.pad(river.start, (0, last + 1 - n)), terminal=[last])


@pytest.mark.slow
def test_a_valid_v_max_narrows_the_bonus_of_ucbvi():
    agents = [fr.agents.UCBVI(scale=0.01), fr.agents.UCBVI(scale=0.01, v_max=6)]
    runs = fr.run(unrolled_river(), agents, seeds=10, episodes=1000, epsilon=0.1).runs
    plain, narrowed = runs["regret"].to_numpy().reshape(2, -1).mean(axis=1)
    assert narrowed < plain
