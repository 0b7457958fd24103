"""`tune`, on tasks whose best settings are known."""

import numpy as np
import pytest

import fastrl as fr
from fastrl.agents import QLearning, RMax
from tests.studies.binomial import wrong_arm

BUDGET = {"steps": 400, "epsilon": 0.01, "leap": False, "n_jobs": 1}
EASY = fr.envs.bandit([0, 1], label="easy")
NOISY = fr.envs.bandit([0.35, 0.65], label="noisy")


def test_the_m_of_least_regret_follows_from_the_binomial_law():
    def regret(m):
        return 0.3 * (m + (400 - 2 * m) * wrong_arm(m, 0.35, 0.65))

    agents = fr.grid(RMax, m=[1, 4, 20, 100], v_max=2) + fr.grid(QLearning, explore=[0.9, 0.2])
    best = fr.tune(NOISY, agents, "regret", seeds=300, **BUDGET)
    r_max, q_learning = best.chosen.to_pylist()
    assert best.agent(r_max["agent"]).m == min([1, 4, 20, 100], key=regret) == 20
    assert r_max["low"] < regret(20) < r_max["high"]
    assert q_learning["agent"] == "q_learning:explore=0.2" and len(best.search) == 6


def test_for_each_environment_or_once_for_all_whatever_their_units():
    agents = fr.grid(lambda m: lambda mdp: RMax(m=m, v_max=1e7, label="R-MAX"), m=[1, 20, 150])
    each = fr.tune([EASY, NOISY], agents, "reward", seeds=200, per_env=True, **BUDGET)
    assert [cell.runs["agent_m"][0].as_py() for cell in each.cells] == [1, 20]
    assert each.chosen["agent"].to_pylist() == ["R-MAX"] * 2
    assert each.chosen["setting"].to_pylist() == ["R-MAX [m=1]", "R-MAX [m=20]"]
    for scale in (1, 1e6):
        easy = fr.envs.bandit([0, scale], bernoulli=False, label="easy")
        once = fr.tune([easy, NOISY], agents, "reward", seeds=200, **BUDGET)
        assert once.runs["agent_m"].unique().to_pylist() == [20]


def test_the_winner_is_reported_on_seeds_that_did_not_choose_it(tmp_path):
    agents = fr.grid(QLearning, explore=1, alpha=np.linspace(0.1, 1, 5))
    best = fr.tune(NOISY, agents, "reward", seeds=20, out=tmp_path, **BUDGET)
    assert best.runs["seed"].to_pylist() == list(range(20))
    assert min(fr.load(tmp_path / "search").runs["seed"].to_pylist()) >= 20
    assert (
        fr.run(NOISY, best.agent(), seeds=20, **BUDGET).runs["reward"].equals(best.runs["reward"])
    )


def test_runs_that_fail_or_do_not_finish_count_as_the_worst():
    agents = fr.grid(RMax, m=[1, 30, 60, 1000])
    keywords = BUDGET | {"seeds": 100, "until": "settled"}
    assert fr.tune(NOISY, agents[:1] + agents[2:], "sample_complexity", **keywords).agent().m == 60
    assert fr.tune(NOISY, agents, "sample_complexity", stat=0.9, **keywords).agent().m == 30
    with pytest.raises(ValueError, match="No run ended with a final sample_complexity"):
        fr.tune(NOISY, agents[3], "sample_complexity", **keywords)


def test_each_epsilon_is_a_task_and_the_metric_is_recorded():
    agents, keywords = fr.grid(QLearning, alpha=[0.001, 0.5]), BUDGET | {"epsilon": [0.1, 0.2]}
    best = fr.tune(EASY, agents, "q_error", seeds=3, per_env=True, **keywords)
    assert best.chosen["env"].to_pylist() == ["easy [epsilon=0.1]", "easy [epsilon=0.2]"]
    assert best.chosen["setting"].to_pylist() == ["q_learning:alpha=0.5"] * 2
    assert best.recorded == ["q_error"]
