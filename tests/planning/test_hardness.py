import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastrl as fr
from fastrl.planning import difficulty


def arrays(seed, *stages):
    rng = np.random.default_rng(seed)
    return rng.dirichlet([0.5] * 4, (*stages, 4, 3)), rng.normal(size=(*stages, 4, 3))


def chains(P):
    """The states, actions and transitions (S, S) of each policy."""
    states = np.arange(len(P))
    for policy in itertools.product(range(P.shape[1]), repeat=len(P)):
        yield states, policy, P[states, policy]


def diameter(P):
    times = [
        [np.linalg.solve(np.eye(len(P)) - chain * (states != t), states >= 0) for t in states]
        for states, _, chain in chains(P)
    ]
    return np.min(times, axis=0)[~np.eye(len(P), dtype=bool)].max()


def measures(P, q, v_next):
    """All but the diameter, from arrays with a first axis of stages."""
    v = q.max(axis=2)
    gaps = (v[..., None] - q)[v[..., None] - q > 1e-9]
    variance = [p @ x**2 - (p @ x) ** 2 for p, x in zip(P, v_next, strict=True)]
    return np.ptp(v, axis=1).max(), gaps.min(), (1 / gaps).sum(), np.max(variance) ** 0.5


def induction(P, R, gamma):
    v, q = [np.zeros(P.shape[1])], []
    for p, r in zip(P[::-1], R[::-1], strict=True):
        q.append(r + gamma * p @ v[-1])
        v.append(q[-1].max(axis=1))
    return np.array(q[::-1]), np.array(v[-2::-1])


@pytest.mark.parametrize("seed", range(4))
def test_each_criterion_agrees_with_numpy(seed):
    P, R = arrays(seed)
    mdp, long = fr.MDP(P, R, 0.8), (np.array([P] * 400), np.array([R] * 400))
    for options, gamma, kept in [
        ({}, 0.8, slice(1)),
        ({"horizon": 5}, 0.8, slice(-5, None)),
        ({"criterion": "average"}, 1, slice(1)),  # Long-run values are the bias plus a constant.
    ]:
        q, v_next = induction(*long, gamma)
        expected = diameter(P), *measures(long[0][kept], q[kept], v_next[kept])
        assert_allclose(fr.hardness(mdp, **options), expected, rtol=1e-7)


def test_stages_agree_with_numpy():
    P, R = arrays(0, 5)
    found = fr.hardness(fr.MDP.from_stages(P, R))
    assert_allclose(found, (np.nan, *measures(P, *induction(P, R, 1))))


def test_an_episodes_end_leads_to_the_start():
    P, R = arrays(1)
    start, R[3] = np.array([0.3, 0.7, 0, 0]), 0
    mdp = fr.MDP(P, R, 0.9, start=start, terminal=3)
    restarting = fr.MDP(P[:3, :, :3] + P[:3, :, 3:] * start[:3], R[:3], 0.9)
    assert_allclose(*(fr.hardness(x, criterion="average") for x in (mdp, restarting)))
    flagged = mdp.to_columns()
    for name, value in zip(flagged, (3, 0, 3, 1.0, 0.0, True), strict=True):
        flagged[name] = np.append(flagged[name], value)
    allowed = np.vstack([np.ones((3, 3)), [1, 0, 0]])
    unmarked = fr.MDP.from_columns(**flagged, gamma=0.9, start=start, allowed=allowed)
    assert_allclose(fr.hardness(unmarked), fr.hardness(mdp))
    average = [fr.hardness(x, criterion="average") for x in (unmarked, mdp)]
    assert_allclose(*average)


def test_terminal_values_count_as_values():
    mdp = fr.MDP([[[0, 0.5, 0.5]]] * 3, [0, 0, 0], 0.5, terminal=[1, 2], terminal_values=[0, 2, 8])
    for horizon in None, 1, 3:
        assert fr.hardness(mdp, horizon=horizon) == (0, 6, np.inf, 0, 3)


def test_the_two_states_of_jaksch_et_al():
    delta, epsilon = 0.04, 0.01
    found = fr.hardness(fr.envs.jaksch_two_state(5, delta, epsilon), criterion="average")
    span, leaves = 1 / (2 * delta + epsilon), delta + epsilon
    gap = epsilon * span
    assert_allclose(found, (1 / delta, span, gap, 4 / gap, span * (leaves * (1 - leaves)) ** 0.5))


@pytest.mark.parametrize(
    ("n", "random", "expected"),
    [(25, 0, 26.667), (30, 0.2, 40.104), (50, 0.1, 60.425), (80, 0.01, 88.659)],
)
def test_the_diameters_that_colosseum_stores_for_its_rivers(n, random, expected):
    state, action, move = np.indices((n, 2, 3), sparse=True)
    moves = 0.9 * (random / 2 + (1 - random) * (move == 2 * action))
    next_state, probability = (state + move - 1).clip(0, n - 1), np.where(move == 1, 0.1, moves)
    river = fr.MDP.from_columns(state, action, next_state, probability, 0, 0.99)
    assert fr.hardness(river).diameter == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("episodic", [False, True])
def test_sweeps_find_the_diameter_of_a_well_connected_mdp(episodic, monkeypatch):
    columns = fr.envs.garnet(40, 3, 5).to_columns()
    allowed = np.arange(120).reshape(40, 3) % 7 > 0
    start, terminal = np.append([0.5, 0.5], np.zeros(38)), [39] * episodic
    options = {"allowed": allowed, "start": start, "terminal": terminal, "terminal_values": 0}
    mdp = fr.MDP.from_columns(**columns, gamma=0.9, **options)
    exact = fr.hardness(mdp).diameter
    monkeypatch.setattr("fastrl.planning.diameter._FEWEST_SWEPT_STATES", 0)
    slow = fr.envs.jaksch_two_state(delta=1e-4, epsilon=0, gamma=0.9)
    assert fr.hardness(slow).diameter == pytest.approx(1e4)
    monkeypatch.delattr("fastrl.planning.diameter._solve")
    assert fr.hardness(mdp).diameter == pytest.approx(exact, rel=1e-8)
    assert exact < np.inf


def test_very_long_and_infinite_diameters():
    lock = fr.envs.combination_lock(25, eta=0.5)
    assert fr.hardness(lock).diameter == pytest.approx((0.5**-24 - 1) / 0.5)
    assert fr.hardness(fr.envs.fork()).diameter == np.inf
    assert fr.hardness(fr.envs.bandit([0.5, 0.25, 0.5, 0])) == (0, 0, 0.25, 6, 0)


@pytest.mark.parametrize("options", [{}, {"horizon": 12}, {"criterion": "average"}])
def test_ties_are_not_tiny_gaps(options):
    """Each action has a twin whose outcomes are split, so its values round differently."""
    P, R = arrays(2)
    s, a, t, part = np.indices((4, 6, 4, 2), sparse=True)
    share = np.where(a < 3, part, 0.3 + 0.4 * part)
    reward = R[s, a % 3] + (a >= 3) * (part - 0.7)
    twins = fr.MDP.from_columns(s, a, t, P[s, a % 3, t] * share, reward, 0.9)
    single, double = fr.hardness(fr.MDP(P, R, 0.9), **options), fr.hardness(twins, **options)
    assert_allclose(double, single._replace(sum_inverse_gaps=2 * single.sum_inverse_gaps))


def test_an_action_that_lowers_the_gain_has_no_finite_gap():
    assert fr.hardness(fr.envs.fork(), criterion="average") == (np.inf, 1, np.inf, 0, 0)


def test_refusals(monkeypatch):
    with pytest.raises(TypeError, match="takes an MDP"):
        fr.hardness([fr.envs.fork()])
    with pytest.raises(ValueError, match="not finite"):
        fr.hardness(fr.envs.osband_river_swim())
    monkeypatch.setattr(difficulty, "MAX_DIAMETER_WORK", 10)
    with pytest.raises(ValueError, match="diameter=False"):
        fr.hardness(fr.envs.fork())
    assert np.isnan(fr.hardness(fr.envs.fork(), diameter=False).diameter)
