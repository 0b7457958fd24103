import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastrl as fr
from fastrl import envs

# Name, parameters, S, A, terminal states, reward range,
# then V*(start) at gamma .95, mean Q* at .95 and V*(start) at .99.
KNOWN = [
    ("gridworld", {"size": 5}, 25, 4, 1, (-1, 0), (-6.616140, -4.468314, -7.589768)),
    ("gridworld", {"size": 7}, 49, 4, 1, (-1, 0), (-9.027523, -5.939573, -11.126343)),
    ("gridworld", {"size": 10}, 100, 4, 1, (-1, 0), (-11.857775, -7.823271, -16.188835)),
    ("gridworld", {"size": 12}, 144, 4, 1, (-1, 0), (-13.328735, -8.907523, -19.406282)),
    ("gridworld", {"size": 15}, 225, 4, 1, (-1, 0), (-15.056684, -10.322552, -24.015329)),
    ("gridworld", {"size": 17}, 289, 4, 1, (-1, 0), (-15.953799, -11.144683, -26.947621)),
    ("red_herring", {}, 104, 4, 3, (-1, 25), (1.261770, 7.216737, 7.838398)),
    ("figure_eight", {}, 726, 4, 0, (0, 1), (5.090292, 3.911909, 25.118440)),
    ("taxi", {}, 500, 6, 100, (-10, 20), (1.454695, -0.073916, 6.027800)),
    ("taxi", {"slip": 0}, 500, 6, 100, (-10, 20), (1.729930, 0.120678, 6.327464)),
    ("arm", {"joints": 2}, 196, 9, 6, (-1, 0), (-3.678259, -3.482074, -3.933146)),
    ("arm", {"joints": 3}, 1372, 27, 20, (-1, 0), (-3.044845, -3.110933, -3.207799)),
    ("reset_chain", {}, 15, 4, 0, (0, 1), (0.671115, 0.750295, 4.949664)),
    ("double_reset", {}, 25, 4, 0, (0, 1), (0.834646, 0.871991, 5.797346)),
    ("combination_lock", {}, 15, 4, 0, (0, 1), (0.104657, 0.164726, 0.819522)),
    ("fork", {}, 3, 2, 0, (0, 1), (19.0, 9.833333, 99.0)),
    ("rare_step", {}, 2, 1, 0, (0, 1), (3.193277, 11.596639, 49.748744)),
    ("river_swim", {}, 6, 2, 0, (0, 10000), (8027.107046, 9470.011417, 59900.906574)),
    ("six_arms", {}, 7, 6, 0, (0, 6000), (19159.663866, 20848.680432, 298492.462312)),
    ("chain", {}, 5, 2, 0, (0, 10), (61.379482, 66.987320, 354.768101)),
    ("deep_sea", {}, 101, 2, 1, (-0.001, 0.999), (0.622224, 1.318799, 0.903955)),
    ("deep_sea", {"windy": True}, 101, 2, 1, (-0.001, 0.999), (0.238715, 1.210272, 0.347634)),
    ("garnet", {}, 20, 4, 0, None, (17.342668, 16.886584, 86.477044)),
    ("forest", {}, 3, 2, 0, (0, 4), (58.482000, 59.326617, 317.552400)),
    ("lower_bound", {}, 10, 4, 0, (0, 1), (6.025641, 5.920385, 29.522613)),
]


def close(found, expected):
    assert_allclose(found, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("row", KNOWN, ids=lambda row: f"{row[0]}{row[1] or ''}")
def test_sizes_and_values(row):
    name, parameters, *sizes, reward_range, values = row
    mdp, patient = envs.make(name, **parameters), envs.make(name, **parameters, gamma=0.99)
    assert [mdp.n_states, mdp.n_actions, mdp.terminal.sum()] == sizes
    if reward_range:
        close(mdp.reward_range, reward_range)
    solution = fr.solve(mdp)
    close([solution.v @ mdp.start, solution.q.mean(), fr.solve(patient).v @ mdp.start], values)


def test_every_environment_has_known_answers():
    files = "test_published.py", "test_hard.py"
    published = "".join((Path(__file__).parent / name).read_text() for name in files)
    tested = {row[0] for row in KNOWN} | set(re.findall(r"envs\.(\w+)\(", published))
    assert set(envs.ENVIRONMENTS) == tested | {"bandit", "maze"}


def test_chains():
    close(fr.solve(envs.reset_chain()).v[[0, 14]], [0.671115, 1.637560])
    close(fr.solve(envs.double_reset()).q[0], [0.761197, 0.834646, 0.792914, 0.792914])
    solution = fr.solve(envs.reset_chain(7, 3, good_action=2, gamma=0.9))
    c = (0.8 * 0.9 / (1 - 0.2 * 0.9)) ** 6
    close(solution.v[0], c / (1 - 0.9 * c))
    assert_array_equal(solution.policy, 2)


@pytest.mark.parametrize(
    ("name", "steps"), [("reset_chain", 17.5), ("combination_lock", 108.686838)]
)
def test_expected_steps_to_the_end_of_a_chain(name, steps):
    good = envs.make(name).transitions[:-1, 0, :-1]
    close(np.linalg.solve(np.eye(14) - good, np.ones(14))[0], steps)


def test_a_code_moves_the_locks_good_actions():
    code = np.arange(15) % 4
    solution = fr.solve(envs.combination_lock(code=code))
    assert_array_equal(solution.policy, code)
    close(solution.v[0], 0.104657)


def test_standard_benchmarks():
    close(fr.solve(envs.river_swim()).v[0], 6137.931464)
    close(fr.solve(envs.forest(gamma=0.9)).v, [26.244, 29.484, 33.484])
    assert_array_equal(fr.solve(envs.lower_bound()).policy[:8], np.arange(8) % 4)
    assert_array_equal(fr.solve(envs.lower_bound(3, best=[2, 0, 1])).policy[:3], [2, 0, 1])
    seas = [envs.deep_sea(6, seed=seed, gamma=0.9) for seed in (0, 1)]
    assert seas[0].fingerprint != seas[1].fingerprint
    close([fr.solve(sea).v[0] for sea in seas], 0.9**5 - 0.01 / 6 * (1 - 0.9**6) / 0.1)


def test_taxi_without_slip_is_gymnasiums():
    ours, theirs = envs.taxi(slip=0), fr.MDP.from_gymnasium("Taxi-v4", 0.95)
    live = ~ours.terminal
    assert_array_equal(ours.transitions[live], theirs.transitions[live])
    assert_array_equal(ours.rewards[live], theirs.rewards[live])
    assert_allclose(ours.start, theirs.start)
    assert ours.layout == theirs.layout


def test_red_herrings_cells():
    mdp = envs.red_herring()
    assert mdp.terminal.nonzero()[0].tolist() == [17, 84, 93]
    assert_array_equal(mdp.start, (mdp.layout.cells <= 4).all(axis=1) / 25)


@pytest.mark.parametrize(("joints", "steps"), [(2, [3, 3, 4, 6]), (3, [3, 2, 3, 5])])
def test_the_arms_shortest_episodes(joints, steps):
    mdp = envs.arm(joints, gamma=0.5)
    close(fr.solve(mdp).v[mdp.start > 0], -2 * (1 - 0.5 ** np.array(steps)))
    assert not mdp.is_dense


def garnet_twin(n_states, n_actions, branching, seed):
    rng = np.random.default_rng(seed)
    outcomes = [[] for _ in range(n_states)]
    for s, _ in np.ndindex(n_states, n_actions):
        successors = []
        while len(successors) < branching:
            if (drawn := int(n_states * rng.random())) not in successors:
                successors.append(drawn)
        gaps = np.diff([0, *sorted(rng.random() for _ in range(branching - 1)), 1])
        reward = rng.random()
        outcomes[s].append([(p, t, reward, False) for p, t in zip(gaps, successors, strict=True)])
    return fr.MDP.from_outcomes(outcomes, 0.95)


@pytest.mark.parametrize(
    "arguments",
    [(1, 1, 1, 0), (9, 3, 9, 1), (50, 2, 1, 2), (32, 40, 2, 3), (400, 5, 5, 4), (4000, 2, 2, 5)],
)
def test_garnet_draws_in_the_stated_order(arguments):
    assert envs.garnet(*arguments).fingerprint == garnet_twin(*arguments).fingerprint


def test_garnets_first_pair():
    mdp = envs.garnet(20, 4, 3, 0)
    close(mdp.transitions[0, 0, [12, 5, 0]], [0.016528, 0.796743, 0.186730])
    close(mdp.rewards[0, 0], 0.912756)
    assert 0 <= mdp.reward_range[0] < mdp.reward_range[1] <= 1
