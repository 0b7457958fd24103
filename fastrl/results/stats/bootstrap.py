"""The stratified bootstrap (Agarwal et al. 2021, Section 4.1), on SciPy's.

A resample is given as the number of times that it holds each run. So runs are sorted only once,
and all agents that have the same seeds share the resamples.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special, stats

from fastrl import checks
from fastrl.results.limits import check_memory
from fastrl.results.stats import intervals
from fastrl.results.stats.scores import Sample

# From each stratum's counts, (its runs, resamples), to some numbers, (numbers, resamples).
Statistic = Callable[[list[np.ndarray]], np.ndarray]

_BLOCK = 2**17  # Counts held at a time.
_SIGNIFICANCE = 0.01  # Of the test for runs that depend on each other through their seed.


def interval(
    statistic: Statistic, sizes: Sequence[int], by_seed: bool, confidence: float, resamples: int
) -> intervals.Estimate:
    """The statistic and its percentile interval, which is NaN if some stratum has one run.

    Args:
        statistic: What to compute for each resample.
        sizes: The number of runs in each stratum.
        by_seed: Whether to draw the same runs in every stratum.
        confidence: That of the interval.
        resamples: How many to draw. They are the same in every call.
    """
    tail = intervals.tail_probability(confidence)
    resamples = checks.count("resamples", resamples, int(np.ceil(round(1 / tail, 6))))
    value = statistic([np.ones((n, 1)) for n in sizes])[:, 0]
    if min(sizes) < 2:
        return intervals.Estimate(value, value * np.nan, value * np.nan)
    check_memory(f"{resamples:,} resamples", 24 * resamples * len(value), "Ask for fewer.")

    def of_draws(*draws: np.ndarray, axis: int) -> np.ndarray:
        found = statistic(list(map(counts_of, draws)) * (len(sizes) if by_seed else 1))
        return found if draws[0].ndim > 1 else found[:, 0]

    with np.errstate(over="ignore"):  # In the standard error, which is not used.
        ends = stats.bootstrap(
            [np.arange(n) for n in sizes[: 1 if by_seed else None]],
            of_draws,
            n_resamples=resamples,
            batch=max(_BLOCK // sum(sizes), 16),
            confidence_level=confidence,
            method="percentile",
            rng=0,
        ).confidence_interval
    return intervals.Estimate(value, np.minimum(ends.low, value), np.maximum(ends.high, value))


def linked_by_seed(samples: Sequence[Sample]) -> bool:
    """Whether runs of one seed do well or badly together, so that they must be drawn together.

    They share their random numbers, which matters on similar tasks. This is Friedman's test, with
    the seeds as treatments and the samples as blocks.
    """
    if not all(np.array_equal(sample.seeds, samples[0].seeds) for sample in samples):
        return False
    ranks = stats.rankdata([sample.values for sample in samples], axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    freedom = ranks.shape[1] - 1
    between, total = np.square(ranks.sum(axis=0)).sum(), np.square(ranks).sum()
    return bool(freedom * between > total * special.chdtri(freedom, _SIGNIFICANCE))


def counts_of(draws: np.ndarray, dtype: type = float) -> np.ndarray:
    """From the runs drawn, (resamples, runs), to how often each was, (runs, resamples)."""
    resamples, runs = np.atleast_2d(draws).shape
    places = draws * resamples + np.arange(resamples)[:, None]
    counts = np.bincount(places.ravel(), minlength=places.size)
    return counts.reshape(runs, resamples).astype(dtype)
