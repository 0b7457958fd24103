import numpy as np
import pytest
from scipy import stats

from fastrl.results.stats import intervals
from tests.results.made_up import INF, cell, results

A, B = np.random.default_rng(0).normal(size=(2, 8))


def test_equal_seeds_are_paired():
    found = results(cell("a", reward=A), cell("b", reward=B)).compare("a", "b")
    test = stats.ttest_rel(A, B)
    assert found.paired and "paired" in repr(found)
    assert (found.low, found.high) == pytest.approx(test.confidence_interval())
    assert (found.difference, found.p_value) == pytest.approx(((A - B).mean(), test.pvalue))


def test_other_seeds_take_welchs_test():
    both = results(cell("a", regret=A), cell("b", regret=B, seeds=range(1, 9)))
    found = both.compare("a", "b", "regret")
    assert not found.paired and "Welch" in repr(found)
    assert found.p_value == pytest.approx(stats.ttest_ind(A, B, equal_var=False).pvalue)


def test_ways_to_name_a_cell():
    grid = results(cell("a", "x", reward=A), cell("a", "y", reward=B), cell("b", "y", reward=-B))
    first = grid.cells[0]
    for name in ("x", first, {"agent": "a", "env": "x"}, first.runs["cell"][0].as_py()):
        assert grid.compare(name, "b").difference == pytest.approx((A + B).mean())
    with pytest.raises(ValueError, match="2 cells match on one side and 1 on"):
        grid.compare("a", "b")
    with pytest.raises(ValueError, match="Did you mean 'b'"):
        grid.compare("x", "bb")
    with pytest.raises(TypeError, match="Name a cell"):
        grid.compare(0, 1)


@pytest.mark.parametrize(
    ("measures", "metric", "message"),
    [
        ({"sample_complexity": [1, INF]}, "sample_complexity", "b on e: .* infinite in 1 of 2"),
        ({"sample_complexity": [1, None]}, "sample_complexity", "not final in 1 of 2"),
        ({"sample_complexity": [1, None]}, "failed", "not final in 1 of 2"),
        ({"sample_complexity": [1, INF], "status": "settled"}, "mistakes", "not final in 1 of 2"),
        ({"status": ["budget", "endless_episode"]}, "reward", "not final in 1 of 2"),
        ({"reward": [1, 2]}, "mistakes", "needs epsilon"),
        ({"reward": [1]}, "reward", "two runs"),
        ({"reward": [1, 2]}, "rewrd", "Did you mean 'reward'"),
    ],
)
def test_a_mean_that_is_not_known_is_refused(measures, metric, message):
    both = results(cell("a", sample_complexity=[1, 2]), cell("b", **measures))
    with pytest.raises(ValueError, match=message):
        both.compare("a", "b", metric)


def test_mistakes_within_a_budget_can_be_compared():
    both = results(cell("a", mistakes=[5, 7]), cell("b", mistakes=[1, 2]))
    assert both.compare("a", "b", "mistakes").difference == 4.5


def test_holms_adjustment_agrees_with_statsmodels():
    found = intervals.holm([0.01, 0.04, 0.03, 0.005, 0.6])
    assert found == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_several_comparisons_are_corrected():
    shifts = {"x": 0.5, "y": 2}
    grid = results(
        *(cell("a", env, reward=A + shift) for env, shift in shifts.items()),
        *(cell("b", env, reward=B) for env in "yx"),
    )
    found, tests = grid.compare("a", "b"), [stats.ttest_rel(A + s, B) for s in shifts.values()]
    assert [(each.a, each.b) for each in found] == [("a on x", "b on x"), ("a on y", "b on y")]
    assert [x.p_value for x in found] == pytest.approx([tests[0].pvalue, 2 * tests[1].pvalue])
    for row, test in zip(found.table.to_pylist(), tests, strict=True):
        assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval(0.975))
        assert (row["uncorrected_p_value"], row["confidence"]) == (pytest.approx(test.pvalue), 0.95)
    assert "On y:" in repr(found) and "corrected for 2 comparisons" in repr(found)
    assert [each.difference for each in grid.compare("y", "x")] == pytest.approx([1.5, 0])


def test_an_agent_that_is_left_out_stands_for_each_of_the_others():
    grid = results(*(cell(a, e, reward=A * ord(a)) for e in "xy" for a in "abc" if e + a != "yc"))
    assert (len(grid.compare()), len(grid.compare("a")), len(grid.compare(b="c"))) == (4, 3, 2)
    assert grid.select(env="y").compare().a == "a on y"
