import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.results.stats import bootstrap
from tests.results.made_up import INF, cell, results, suite

pytestmark = pytest.mark.filterwarnings("error")
_RNG = np.random.default_rng(0)
SCORES = {agent: _RNG.beta(a, 2, (5, 21)).round(2) for agent, a in (("a", 1), ("b", 2))}
# What rliable 1.2.0 gives for those scores: each agent's value, low and high.
RLIABLE = {
    "iqm": [[0.37547, 0.31642, 0.43264], [0.45057, 0.39623, 0.50377]],
    "median": [[0.40667, 0.33286, 0.45238], [0.45619, 0.40143, 0.50667]],
    "mean": [[0.39181, 0.34524, 0.43810], [0.45410, 0.41143, 0.49657]],
    "profile": [
        *([0.67619, 0.59048, 0.76190], [0.31429, 0.22857, 0.40000]),
        *([0.77143, 0.68571, 0.84762], [0.40952, 0.31429, 0.50476]),
    ],
    "improvement": [[0.57755, 0.49977, 0.65285]],
}


def numbers(table):
    return np.transpose([table[name].to_numpy() for name in ("value", "low", "high")])


def assert_like_rliable(table, name, tolerance):
    np.testing.assert_allclose(numbers(table)[:, 0], np.array(RLIABLE[name])[:, 0], atol=1e-5)
    np.testing.assert_allclose(numbers(table), RLIABLE[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("stat", ["iqm", "median", "mean"])
def test_aggregates_agree_with_rliable(stat):
    table = suite(SCORES).aggregate("loss", stat)
    assert table.column_names == ["agent", "value", "low", "high"]
    assert_like_rliable(table, stat, 0.004)


def test_profiles_and_improvement_agree_with_rliable():
    both = suite(SCORES)
    assert_like_rliable(both.performance_profile("loss", [0.5, 0.25]), "profile", 0.01)  # One run.
    assert_like_rliable(both.probability_of_improvement("b", "a", "loss"), "improvement", 0.008)


def test_intervals_equal_those_of_scipy_on_the_same_resamples():
    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis=axis), 0.25, axis=axis)

    options = {"n_resamples": 500, "method": "percentile", "rng": 0, "confidence_level": 0.8}
    expected = stats.bootstrap(list(SCORES["b"]), iqm, **options).confidence_interval
    found = suite(SCORES).aggregate("loss", confidence=0.8, resamples=500)
    np.testing.assert_allclose(numbers(found)[1, 1:], expected)


def test_improvement_is_mann_and_whitneys_with_ties_and_infinities():
    x, y = [1, 2, 2, INF, 5], [2, INF, 3]
    both = results(cell("x", sample_complexity=x), cell("y", sample_complexity=y))
    share = stats.mannwhitneyu(y, x).statistic / 15
    for better, expected in ((None, share), ("larger", 1 - share)):
        found = both.probability_of_improvement(metric="sample_complexity", better=better)
        assert found["value"].to_pylist() == pytest.approx([expected])


def test_each_environment_counts_alike_whatever_its_number_of_runs():
    uneven, even = suite({"a": [[0, 0.2], [0.6, 1] * 7]}), suite({"a": [[0, 0.2], [0.6, 1]]})
    for both in (uneven, even):
        values = [both.aggregate("loss", stat)["value"][0].as_py() for stat in ("iqm", "mean")]
        assert values == pytest.approx([0.4, 0.45])
        assert numbers(both.performance_profile("loss", 0.5))[0, 0] == pytest.approx(0.5)


def test_an_agents_interval_does_not_depend_on_the_others():
    together = suite(SCORES | {"c": SCORES["a"][:, :9]})
    for row, agent in enumerate("abc"):
        alone = together.select(agent=agent).aggregate("loss", resamples=200)
        among = together.aggregate("loss", resamples=200)
        np.testing.assert_allclose(numbers(alone)[0], numbers(among)[row])


def coverage(shared):
    """How often the interval holds the true mean, if a share of the variance follows the seed."""
    rng = np.random.default_rng(1)
    own, common = rng.normal(size=(200, 6, 30)), rng.normal(size=(200, 1, 30))
    scores = (1 - shared) ** 0.5 * own + shared**0.5 * common
    trials = suite({str(i): rows for i, rows in enumerate(scores)})
    _, low, high = numbers(trials.aggregate("loss", "mean", resamples=500)).T
    return np.mean((low < 0) & (high > 0))


@pytest.mark.slow
def test_intervals_cover_even_if_runs_of_one_seed_are_alike(monkeypatch):
    assert 0.9 <= coverage(0) <= 0.99 and 0.9 <= coverage(0.8) <= 0.99
    monkeypatch.setattr(bootstrap, "linked_by_seed", lambda samples: False)
    assert coverage(0.8) < 0.8


def test_copies_of_an_environment_do_not_narrow_an_interval():
    once, often = (suite({a: [rows[0]] * n for a, rows in SCORES.items()}) for n in (1, 9))
    for method in ("aggregate", "probability_of_improvement"):
        widths = [np.ptp(numbers(getattr(x, method)(metric="loss"))[0]) for x in (once, often)]
        assert widths[1] > 0.7 * widths[0]  # Drawn apart, they would give a third.


def task(criterion, gamma=1.0, horizon=None, **measures):
    """Values are from 2 at random to 6. A run has 10 steps, or 5 episodes."""
    given = {"optimal_value": 6.0, "uniform_value": 2.0, "episodes": 5} | measures
    columns = {"criterion": criterion, "gamma": gamma, "horizon": horizon}
    return results(cell(seeds=[0], columns=columns, settings={"horizon": horizon}, **given))


@pytest.mark.parametrize(
    ("one", "metric"),
    [
        (task("discounted", 0.9, loss=1), "loss"),
        (task("finite_horizon", 0.9, 2, regret=5), "regret"),
        (task("finite_horizon", 1.0, 2, reward=25), "reward"),
        (task("discounted", reward=25), "reward"),
        (task("average", 0.9, regret=10), "regret"),
        (task("average", 0.9, reward=50), "reward"),
    ],
)
def test_normalised_scores(one, metric):
    (row,) = one.aggregate(metric).to_pylist()
    assert row == {"agent": "a", "value": 0.75, "low": None, "high": None}


@pytest.mark.parametrize(
    ("one", "metric", "message"),
    [
        (task("discounted", 0.9), "regret", 'plain sum .* Use "loss"'),
        (task("discounted", 1.0, 5), "reward", "ignore the time limit"),
        (task("finite_horizon", 0.9, 2), "reward", "discounted"),
        (task("finite_horizon", 1.0, 2, episodes=0), "regret", "completed no episodes"),
        (task("average", mistakes=3), "mistakes", "no value for the uniform policy"),
        (task("average", uniform_value=6 - 1e-12), "loss", "uniform policy is optimal on e"),
        (task("discounted", uniform_value=None), "loss", "on e is not finite"),
    ],
)
def test_what_cannot_be_normalised_is_refused(one, metric, message):
    with pytest.raises(ValueError, match=message):
        one.aggregate(metric)
    assert len(one.aggregate(metric, normalize=False)) == 1


def test_a_few_failures_leave_the_interquartile_mean_finite():
    one = results(cell(sample_complexity=[1, 2, 3, 4, 5, 6, INF, INF]))
    (row,) = one.aggregate("sample_complexity", normalize=False).to_pylist()
    assert (row["value"], row["high"]) == (4.5, INF) and 1 <= row["low"] < 4.5
    with pytest.raises(ValueError, match="its mean is infinite"):
        one.aggregate("sample_complexity", "mean", normalize=False)
    shares = one.performance_profile("sample_complexity", [3, 100], normalize=False)
    assert shares["value"].to_pylist() == [0.25, 0.75]  # A cost is better below its threshold.


def test_default_thresholds_cover_all_scores():
    table = suite(SCORES).performance_profile("loss", resamples=40)
    shares = table["value"].to_numpy().reshape(2, -1)
    assert shares[:, [0, -1]].tolist() == [[1, 0], [1, 0]] and (np.diff(shares) <= 0).all()


def test_pairs_of_agents():
    three = suite(SCORES | {"c": SCORES["a"]})
    for given, pairs in (({}, "ab ac bc"), ({"a": "b"}, "ba bc"), ({"b": "a"}, "ba ca")):
        rows = three.probability_of_improvement(**given, resamples=40).to_pylist()
        assert [row["a"] + row["b"] for row in rows] == pairs.split()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.aggregate("loss", "iqr"), "Did you mean 'iqm'"),
        (lambda r: r.aggregate("loss", resamples=10), "resamples must be at least 40"),
        (lambda r: r.aggregate("loss", resamples=10**13), "would take about"),
        (lambda r: r.aggregate("loss", confidence=95), "confidence"),
        (lambda r: r.performance_profile("loss", []), "thresholds is empty"),
        (lambda r: r.performance_profile("loss", [np.nan]), "A threshold"),
        (lambda r: r.performance_profile("loss", better="smaller"), "better if larger"),
        (lambda r: r.probability_of_improvement("a", "a"), "two different agents"),
        (lambda r: r.select(agent="a").probability_of_improvement(), "only a"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(suite(SCORES))


def test_missing_cells_and_unfinished_runs_are_refused():
    with pytest.raises(ValueError, match="b has no runs on e1"):
        suite({"a": [[0, 1], [0, 1]], "b": [[0, 1]]}).aggregate("loss")
    with pytest.raises(ValueError, match="not final in 1 of 2"):
        results(cell(status=["budget", "endless_episode"])).aggregate("reward", normalize=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gamma", "settings"),
    [(1, {"horizon": 10, "episodes": 200}), (0.9, {"criterion": "average", "steps": 5000})],
)
def test_real_runs_of_the_uniform_policy_score_zero(gamma, settings):
    tasks = fr.grid(fr.envs.garnet, seed=[0, 1], gamma=gamma)
    runs = fr.run(tasks, fr.agents.QLearning(explore=1.0), seeds=20, n_jobs=1, **settings)
    for metric in ("regret", "reward"):
        ((_, low, high),) = numbers(runs.aggregate(metric, "mean", confidence=0.999))
        assert -0.03 < low < 0 < high < 0.03
    first = runs.runs.to_pylist()[0]
    assert (first["min_reward"], first["max_reward"]) == tasks[0].reward_range
