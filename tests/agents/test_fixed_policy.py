"""A fixed policy is followed as it was given, under each criterion."""

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.agents import FixedPolicy

MDP = fr.envs.garnet(4, 3, 3, seed=2, gamma=0.8)
RNG = np.random.default_rng(0)


def run(policy, **settings):
    agent = FixedPolicy(policy=policy)
    return fr.run(MDP, agent, **{"seeds": 3, "epsilon": 1e-3, "n_jobs": 1} | settings).runs


@pytest.mark.parametrize("settings", [{}, {"horizon": 5}, {"criterion": "average"}], ids=str)
def test_an_optimal_policy_has_no_regret_and_is_settled(settings):
    for row in run(fr.solve(MDP, **settings).policy, steps=200, **settings).to_pylist():
        assert row["regret"] == row["mistakes"] == row["sample_complexity"] == 0
        assert row["loss"] == pytest.approx(0, abs=1e-12) and row["settled"]


def test_a_random_policy_is_settled_from_the_start():
    assert set(run(None, until="settled")["status"].to_pylist()) == {"settled"}


def test_a_bad_policy_fails_and_leaps_to_any_budget():
    worst = fr.solve(MDP).q.argmin(axis=1)
    for row in run(worst, steps=10**12).to_pylist():
        assert row["failed"] and row["mistakes"] == 10**12


@pytest.mark.parametrize(
    "policy",
    [
        None,
        RNG.dirichlet([1, 1, 1], 4),
        RNG.dirichlet([1, 1, 1], (2, 4)),
        RNG.integers(3, size=(2, 4)),
    ],
)
def test_actions_are_drawn_with_the_given_probabilities(policy):
    rows = fr.trace(MDP, FixedPolicy(policy=policy), steps=20_000, horizon=2, epsilon=0.1)
    counts = np.zeros((2, 4, 3))
    np.add.at(counts, (np.arange(20_000) % 2, rows["state"], rows["action"]), 1)
    chances = np.full(3, 1 / 3) if policy is None else policy
    chances = np.broadcast_to(np.eye(3)[policy] if chances.dtype == int else chances, counts.shape)
    visits = counts.sum(axis=2, keepdims=True)
    low, high = stats.binom.interval(1 - 1e-5, visits, chances)
    assert (low <= counts).all() and (counts <= high).all()


def test_the_default_keeps_to_the_allowed_actions():
    table = np.eye(4, 3, dtype=bool) | [False, False, True]
    agent = FixedPolicy(exploration_table=table)
    results = fr.run(MDP, agent, seeds=1, steps=2000, epsilon=0.1, keep="visits")
    np.testing.assert_array_equal(results.array("visits")[0] > 0, table)
    assert results.runs["settled"].to_pylist() == [True]


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ([0, 1], {"steps": 9}, "has shape"),
        ([0, 1, 2, 3], {"steps": 9}, r"policy\[3\] = 3 is not an action"),
        (np.ones((4, 3)), {"steps": 9}, "should be 1"),
        (np.zeros((2, 4), int), {"steps": 9, "horizon": 2, "criterion": "discounted"}, "has shape"),
    ],
)
def test_a_bad_policy_is_refused(policy, settings, message):
    with pytest.raises(ValueError, match=message):
        run(policy, **settings)
