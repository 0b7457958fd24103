"""The search's statistics, on failures drawn from known rates."""

import numpy as np
import pytest
from scipy import stats

from fastrl.studies import boldest
from fastrl.studies.boldest import BoldestSearch, RatioTest, runs_needed

DELTA = 0.05
M = np.unique(np.round(2 ** np.arange(0, 12, 1 / 16)))
SMOOTH = stats.norm.cdf(-1.645 * np.sqrt(M / 130))  # It crosses DELTA at 130.


def search(rates, seeds, rng):
    """The place found, or None, and the runs taken."""
    state = BoldestSearch(np.log2(M[: len(rates)]), DELTA, seeds)
    steps, failures = state.steps(), None
    try:
        while True:
            trial = steps.send(failures)
            failures = rng.binomial(trial.runs, rates[trial.place])
    except StopIteration as end:
        return end.value, state.runs.sum()


def misses(rates, repetitions, seeds=200):
    rng = np.random.default_rng(0)
    places = [search(rates, seeds, rng)[0] for _ in range(repetitions)]
    return sum(place is not None and rates[place] > DELTA for place in places)


# Every value misses delta by a hair, so each attempt is a chance to be wrong.
PLATEAU = np.full(30, 0.0501)


@pytest.mark.slow
def test_a_value_misses_delta_in_at_most_one_search_in_twenty():
    assert stats.binomtest(misses(PLATEAU, 1000), 1000, 0.05, "less").pvalue < 0.05


@pytest.mark.slow
def test_a_search_that_makes_every_attempt_at_five_percent_misses_more(monkeypatch):
    assert misses(PLATEAU, 100) <= 5
    monkeypatch.setattr(boldest, "LEVELS", np.full(30, 0.05))
    assert stats.binomtest(misses(PLATEAU, 100), 100, 0.05, "greater").pvalue < 0.01


@pytest.mark.parametrize("seeds", [59, 400, 5000])
def test_the_exact_chance_that_a_rate_of_delta_is_confirmed_is_below_the_level(seeds):
    test = RatioTest(boldest.provable_rate(DELTA, seeds), DELTA, boldest.GIVE_UP, np.log(20))
    going, passed = np.ones(1), 0.0
    for runs in range(1, 4 * seeds):
        going = np.convolve(going[:1500], [1 - DELTA, DELTA])
        ratios = test.log_ratio(runs, np.arange(len(going)))
        passed += going[ratios >= test.upper].sum()
        going[(ratios >= test.upper) | (ratios <= test.lower)] = 0
    assert 0.02 < passed <= 0.05
    assert boldest.LEVELS.sum() == pytest.approx(0.05)


def test_it_comes_close_to_the_boldest_value_that_the_seeds_can_show_in_few_runs():
    seeds, rng = 2000, np.random.default_rng(1)
    allowed = stats.binom.ppf(0.05, seeds, DELTA) - 1
    shown = M[np.argmax(stats.binom.cdf(allowed, seeds, SMOOTH) >= 0.5)]
    places, runs = np.transpose([search(SMOOTH, seeds, rng) for _ in range(30)])
    assert 130 < np.median(M[places]) <= 1.1 * shown
    assert runs.mean() < 2.5 * seeds


@pytest.mark.parametrize("height", [1.0, 0.4])
@pytest.mark.parametrize("edge", [1, 2, 7, 100, 777])
def test_a_rate_that_jumps_is_located_to_the_next_value(height, edge):
    place, _ = search(height * (edge > M), 200, np.random.default_rng(edge))
    assert place == np.argmax(edge <= M)


def test_small_values_that_succeed_by_luck_are_passed_over():
    rates = np.where((M > 3) & (M < 100), 0.3, 0.0)
    assert M[search(rates, 200, np.random.default_rng(0))[0]] == M[M >= 100][0]


def test_a_window_is_found_although_safer_values_fail():
    rates = np.where((M >= 10) & (M < 50), 0.0, 0.5)
    assert M[search(rates, 200, np.random.default_rng(0))[0]] == 10


@pytest.mark.parametrize("rate", [1.0, 0.2, 0.07])
def test_a_hopeless_search_ends_after_few_runs(rate):
    place, runs = search(np.full(len(M), rate), 2000, np.random.default_rng(0))
    assert place is None and runs < 3 * 2000


def test_the_runs_needed():
    assert [runs_needed(delta) for delta in (0.1, 0.05, 0.01)] == [29, 59, 299]
