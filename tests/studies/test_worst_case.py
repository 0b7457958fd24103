"""`worst_case`, against the worst gaps of the binomial law."""

import numpy as np
import pytest

import fastrl as fr
from fastrl.agents import QLearning, RMax
from fastrl.studies.families import Family
from tests.studies.binomial import wrong_arm

SETTLED = {"epsilon": 1e-4, "until": "settled", "leap": False, "n_jobs": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


def arms(gap):
    return fr.envs.bandit([0.5, 0.5 + gap])


def test_the_gap_of_the_greatest_expected_loss():
    def loss(gap):
        return gap * wrong_arm(25, 0.5, 0.5 + gap)

    worst = fr.worst_case(arms, RMax(m=25), {"gap": (0, 0.5)}, "loss", seeds=2000, **SETTLED)
    (row,) = worst.chosen.to_pylist()
    assert loss(row["gap"]) > 0.95 * max(map(loss, np.linspace(0, 0.5, 200)))
    assert row["low"] < loss(row["gap"]) < row["high"]
    assert worst.runs["env_gap"].unique().to_pylist() == [row["gap"]]
    assert row["env"] == f"bandit [gap={row['gap']}]"


def test_the_gap_that_fails_most_is_just_above_epsilon(tmp_path):
    keywords = SETTLED | {"epsilon": 0.1, "seeds": 400, "out": tmp_path}
    worst = fr.worst_case(arms, RMax(m=25), {"gap": (0.01, 0.5)}, "failed", **keywords)
    assert 0.1 < worst.chosen["gap"][0].as_py() < 0.11
    assert fr.load(tmp_path).runs.equals(worst.runs)
    assert min(fr.load(tmp_path / "search").runs["seed"].to_pylist()) >= 400
    again = fr.worst_case(arms, RMax(m=25), {"gap": (0.01, 0.5)}, "failed", **keywords)
    assert again.search.equals(worst.search)


@pytest.mark.slow
def test_two_parameters_one_of_them_whole_and_a_search_for_each_agent():
    """With sure rewards, R-MAX takes each of the worse arms m times."""

    def family(n_arms, x):
        return fr.envs.bandit([1] + [(x - 0.3) ** 2] * (n_arms - 1), bernoulli=False)

    agents, bounds = [RMax(m=1, v_max=2), RMax(m=3, v_max=2)], {"n_arms": (2, 6), "x": (0, 1)}
    worst = fr.worst_case(family, agents, bounds, "regret", seeds=2, **SETTLED).chosen
    assert worst["n_arms"].to_pylist() == [6, 6]
    assert worst["x"].to_pylist() == pytest.approx([0.3, 0.3], abs=0.02)
    assert worst["value"].to_pylist() == pytest.approx([5, 15], rel=1e-3)


def test_less_reward_is_worse_unless_told_otherwise():
    def gap(**more):
        worst = fr.worst_case(sure, RMax(m=1), {"gap": (0.1, 0.4)}, "reward", **keywords, **more)
        return worst.chosen["gap"][0].as_py()

    def sure(gap):
        return fr.envs.bandit([0, gap], bernoulli=False)

    keywords = SETTLED | {"seeds": 1}
    assert (gap(), gap(better="smaller")) == (0.1, 0.4)


def test_which_parameters_are_whole_and_how_they_are_spaced():
    def middle(function, **bounds):
        return Family(function, bounds).member(np.full(len(bounds), 0.5))

    assert repr(middle(fr.envs.azar, n_actions=(2, 6), gap=(1, 2))) == "(4, 1.5)"
    assert repr(middle(lambda n, p, x=1.0: 0, n=(1, 3), p=(0, 1), x=(1, 100))) == "(2, 0.5, 10.0)"
    assert middle(fr.envs.azar, gamma=(0.999990, 0.999999)) == (0.9999945,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": arms(0.1)}, "family must be a function"),
        ({"bounds": (0, 1)}, "bounds must be like"),
        ({"bounds": {"gaps": (0, 1)}}, "Did you mean 'gap'"),
        ({"bounds": {"gap": (0.3, 0.1)}}, "must rise"),
        ({"bounds": {"gap": (0, 0.9)}}, "While making the member gap=0.9"),
        ({"metric": "regrets"}, "Did you mean 'regret'"),
        ({"agent": QLearning(), "steps": 5, "metric": "sample_complexity"}, "No run ended with"),
    ],
)
def test_bad_input(changes, message):
    given = {"family": arms, "agent": RMax(), "bounds": {"gap": (0.1, 0.5)}, "metric": "loss"}
    with pytest.raises((TypeError, ValueError), match=message):
        fr.worst_case(**given | SETTLED | {"seeds": 2} | changes)
