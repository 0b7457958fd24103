"""`calibrate`, against failure rates that follow from the binomial law."""

import numpy as np
import pytest
from pyarrow import csv
from scipy import stats

import fastrl as fr
from fastrl.agents import DelayedQ, PlugIn, QLearning, RMax, SynchronousQ
from fastrl.simulation.simulation import Simulation
from fastrl.studies import boldest, calibration
from tests.studies.binomial import wrong_arm

ARMS = fr.envs.bandit([0.4, 0.6])
PROMISE = {"epsilon": 0.1, "delta": 0.05, "n_jobs": 1}


def found(results, name="m"):
    return results.chosen[name].to_pylist()


@pytest.fixture(scope="module")
def on_arms():
    return fr.calibrate(ARMS, RMax(), seeds=2000, **PROMISE)


def test_on_a_bandit_it_finds_the_least_m_of_the_binomial_law(on_arms):
    least = next(m for m in range(1, 100) if wrong_arm(m) <= 0.05)
    (m,) = found(on_arms)
    assert least <= m <= 1.35 * least
    (row,) = on_arms.chosen.to_pylist()
    assert row["low"] <= wrong_arm(m) <= row["high"]


def test_it_returns_plain_runs_of_the_given_seeds(on_arms):
    plain = fr.run(ARMS, RMax(m=found(on_arms)[0]), epsilon=0.1, until="settled", seeds=2000)
    assert on_arms.runs.drop_columns("agent").equals(plain.runs.drop_columns("agent"))
    assert on_arms.runs["agent"].unique().to_pylist() == ["r_max"]
    assert on_arms.settings == plain.settings | {"calibrated": "m"}
    assert "The boldest m" in repr(on_arms) and "boldest" in on_arms._repr_html_()


def test_on_a_one_state_chain_it_finds_the_least_m_of_the_binomial_law():
    """Each action pays 1 and ends the episode with its own probability."""
    stay = [0.8, 0.9]
    mdp = fr.MDP([[[p, 1 - p] for p in stay], [[0, 1]] * 2], [[1, 1], [0, 0]], 0.9, terminal=[1])
    (m,) = found(fr.calibrate(mdp, RMax(), seeds=1000, **PROMISE))
    assert 0.02 < wrong_arm(m, *stay) <= 0.05


def test_a_small_m_that_keeps_the_promise_by_luck_does_not_pass():
    """One draw of the better arm beats the sure 0.93 in 96% of runs. Ten often fall short."""
    rows = [(0, 0, 0, 1.0, 0.93), (0, 1, 0, 0.96, 1.0), (0, 1, 0, 0.04, 0.0)]
    mdp = fr.MDP.from_columns(*np.transpose(rows)[:3].astype(int), *np.transpose(rows)[3:], 0.0)
    (m,) = found(fr.calibrate(mdp, RMax(), seeds=400, **PROMISE | {"epsilon": 0.01}))
    assert m > 100 and stats.binom.cdf(np.ceil(0.93 * m) - 1, m, 0.96) <= 0.05


@pytest.mark.slow
def test_over_many_repetitions_few_values_miss_delta_and_a_wrong_search_misses_more(monkeypatch):
    def misses(repetitions):
        seeds = [range(100 * i, 100 * i + 30) for i in range(repetitions)]
        keywords = PROMISE | {"delta": 0.2, "bounds": (1, 32)}
        values = [found(fr.calibrate(ARMS, RMax(), seeds=x, **keywords))[0] for x in seeds]
        return sum(wrong_arm(m) > 0.2 for m in values)

    assert misses(60) <= 3
    monkeypatch.setattr(boldest, "LEVELS", np.full(6, 0.7))
    assert misses(30) > 5


def test_the_search_is_stored_resumes_and_never_uses_the_final_seeds(tmp_path, monkeypatch):
    def call(**changes):
        return fr.calibrate(ARMS, RMax(), bounds=(1, 200), **PROMISE | {"seeds": 100} | changes)

    used = (
        fr.load((call(out=tmp_path / "a"), tmp_path / "a" / "search")[1]).runs["seed"].to_pylist()
    )
    seeds = [*range(100), *sorted(used)[:100:2]]  # Some that the search would have taken.
    whole, run, left = call(seeds=seeds), Simulation.run_for, iter(range(9))

    def interrupted(self, *arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return run(self, *arguments)

    monkeypatch.setattr(Simulation, "run_for", interrupted)
    with pytest.raises(KeyboardInterrupt):
        call(seeds=seeds, out=tmp_path / "b")
    computed = []
    monkeypatch.setattr(Simulation, "run_for", lambda s, x, y: computed.extend(x) or run(s, x, y))
    resumed = call(seeds=seeds, out=tmp_path / "b")
    assert resumed.runs.equals(whole.runs) and resumed.search.equals(whole.search)
    assert fr.load(tmp_path / "b").runs.equals(whole.runs)
    searched = fr.load(tmp_path / "b" / "search").runs["seed"].to_pylist()
    assert len({*searched}) == sum(whole.search["runs"].to_pylist()) > len(computed) - len(seeds)
    assert not {*searched} & {*seeds}
    assert csv.read_csv(tmp_path / "b" / "search" / "trials.csv").equals(whole.search)
    computed.clear()
    assert call(seeds=seeds, out=tmp_path / "b").runs.equals(whole.runs) and not computed


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("x")
    with pytest.raises(FileExistsError, match=r"thesis\.tex"):
        fr.calibrate(ARMS, RMax(), seeds=100, out=tmp_path, **PROMISE)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.slow
def test_each_cell_has_its_own_value_whatever_the_others():
    close = fr.envs.bandit([0.45, 0.6], label="close")
    keywords = PROMISE | {"seeds": 100, "bounds": (1, 500), "epsilon": [0.1, lambda mdp: 0.17]}
    with pytest.warns(UserWarning, match="Every policy of close"):
        both = fr.calibrate([ARMS, close], lambda mdp: RMax(m=7), **keywords)
    alone = fr.calibrate(ARMS, RMax(), **keywords | {"epsilon": 0.1})
    assert found(both)[0] == found(alone)[0] and found(both)[3] == 1
    assert both.chosen["agent"].to_pylist() == ["r_max"] * 4
    assert both.chosen["env"][3].as_py() == "close [epsilon=0.17]"


def test_a_real_parameter_whose_smaller_values_are_safer():
    """With sure rewards, Delayed Q leaves the worse arm only if 2 epsilon1 is within its gap."""
    mdp = fr.envs.bandit([0.7, 1.0], bernoulli=False)
    keywords = PROMISE | {"seeds": 59, "safer": "smaller"}
    (value,) = found(fr.calibrate(mdp, DelayedQ(m=1), "epsilon1", **keywords), "epsilon1")
    assert 0.15 / 1.1 < value <= 0.15


def test_a_metric_judges_runs_that_never_settle():
    """With sure rewards and a step size alpha, n visits leave an error of (1 - alpha)^n."""
    mdp, agent = fr.envs.bandit([1.0], bernoulli=False), QLearning(initial_q=0)
    with pytest.warns(UserWarning, match="Every policy"):
        results = fr.calibrate(mdp, agent, "alpha", metric="q_error", steps=10, seeds=59, **PROMISE)
    least = 1 - 0.1 ** (1 / 10)
    assert least <= found(results, "alpha")[0] < 1.1 * least
    assert results.recorded == ["q_error"]


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{"horizon": 1}, {"criterion": "average"}])
def test_under_the_other_criteria(setting):
    results = fr.calibrate(ARMS, RMax(), seeds=300, bounds=(1, 256), **PROMISE | setting)
    assert 0.01 < wrong_arm(*found(results)) <= 0.05


@pytest.mark.slow
def test_an_environment_for_each_seed():
    family = fr.per_seed(lambda seed: fr.envs.bandit(np.roll([0.2, 0.8], seed)))
    (m,) = found(fr.calibrate(family, RMax(), seeds=60, bounds=(1, 16), **PROMISE))
    assert wrong_arm(m, 0.2, 0.8) <= 0.05


def test_a_cell_that_cannot_succeed_is_named_and_the_others_are_kept(tmp_path):
    close = fr.envs.bandit([0.5, 0.52], label="close")
    keywords = PROMISE | {"epsilon": 0.01, "seeds": 100, "bounds": (1, 100), "out": tmp_path}
    with pytest.raises(ValueError, match="r_max on close: no m from 1 to 100 has") as caught:
        fr.calibrate([close, ARMS], RMax(), **keywords)
    assert caught.value.results.chosen["env"].to_pylist() == ["bandit"]
    assert fr.load(tmp_path).runs.equals(caught.value.results.runs)
    assert 0 < len(fr.load(tmp_path / "search").select(env="close")) < 300


def test_a_value_is_found_just_below_the_first_whose_runs_do_not_settle():
    (m,) = found(fr.calibrate(ARMS, RMax(), seeds=400, steps=120, **PROMISE))
    assert wrong_arm(m) <= 0.05 and 2 * m <= 120


def test_runs_that_do_not_settle_end_the_search(monkeypatch):
    with pytest.raises(
        ValueError, match=r"At m = 1\d most runs did not settle within their budget"
    ):
        fr.calibrate(ARMS, RMax(), seeds=100, steps=20, **PROMISE)
    monkeypatch.setattr(calibration, "DEFAULT_STEPS", 20)
    with pytest.raises(ValueError, match="did not settle within 20 steps"):
        fr.calibrate(ARMS, RMax(), seeds=100, leap=False, **PROMISE)


@pytest.mark.slow
def test_generative_learners():
    """The mean of m draws is off by a binomial amount, however the learner forms it."""

    def too_far(m):
        k = np.arange(m + 1)
        return stats.binom.pmf(k, m, 0.5) @ (abs(k / m - 0.5) > 0.1)

    assert 0.02 < wrong_arm(*found(fr.calibrate(ARMS, PlugIn(), seeds=1000, **PROMISE))) <= 0.05
    keywords = PROMISE | {"seeds": 1000, "metric": "q_error"}
    results = fr.calibrate(fr.envs.bandit([0.5]), SynchronousQ(decay=1), "iterations", **keywords)
    (iterations,) = found(results, "iterations")
    assert too_far(iterations) <= 0.05 < too_far(iterations // 2)
    close = fr.envs.bandit([0.5, 0.50001])
    (m,) = found(fr.calibrate(close, PlugIn(), seeds=400, **PROMISE | {"epsilon": 1e-6}))
    assert 0.01 < stats.norm.cdf(-1e-5 * np.sqrt(2 * m)) <= 0.05


class Limited(RMax):
    """A user's agent, with a parameter of its own and a limit on size."""

    doublings: int = 1

    def defaults(self, task):
        if self.doublings > 7:
            raise ValueError("too large")
        return super().defaults(task) | {"m": 2**self.doublings}


@pytest.mark.slow
def test_a_users_parameter_and_safer_values_that_are_refused():
    results = fr.calibrate(ARMS, Limited(), "doublings", seeds=400, **PROMISE)
    assert wrong_arm(32) > 0.05 > wrong_arm(64) and found(results, "doublings") == [6]
    close, keywords = fr.envs.bandit([0.5, 0.52]), PROMISE | {"epsilon": 0.01, "seeds": 100}
    with pytest.raises(ValueError, match=r"At doublings = 8 runs are refused: .*too large"):
        fr.calibrate(close, Limited(), "doublings", **keywords)


def test_bounds_may_follow_from_the_mdp():
    results = fr.calibrate(
        ARMS, RMax(), seeds=59, bounds=lambda x: (100 * x.n_actions, 999), **PROMISE
    )
    assert found(results) == [200]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": 58}, "needs 59 or more"),
        ({"parameter": "n"}, "Unknown r_max parameter 'n'"),
        ({"parameter": "by_stage", "bounds": (0, 1)}, "is not a number"),
        ({"parameter": "initial_q"}, "Give bounds"),
        ({"bounds": (9, 3)}, "must rise"),
        ({"bounds": (0, 3)}, "m must be at least 1"),
        ({"bounds": 5}, "must be a pair"),
        ({"safer": "bigger"}, "Unknown value of safer"),
        ({"epsilon": None}, "needs epsilon"),
        ({"delta": 1}, "delta must be"),
        ({"metric": "los"}, "Did you mean 'loss'"),
        ({"step": 5}, "Did you mean 'steps'"),
        ({"agents": RMax(delta=0.1)}, "takes delta in place of m"),
        ({"agents": QLearning(), "parameter": "alpha"}, "never settles. Give a metric"),
        ({"agents": QLearning(), "parameter": "alpha", "steps": 9}, "Give a metric"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.calibrate(**{"envs": ARMS, "agents": RMax(), "seeds": 100} | PROMISE | changes)
