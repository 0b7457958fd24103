"""Estimates with two-sided confidence intervals.

Samples lie along the last axis, so one call serves many cells. The one-sample intervals take
their distributions from `scipy.special`, which loads in a fraction of the time of `scipy.stats`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fastrl import checks

_HUGE = 1e200


class Estimate(NamedTuple):
    """A `value` and its interval, `low` to `high`: floats or equal-shaped arrays. NaN: unknown."""

    value: Any
    low: Any
    high: Any


class Difference(NamedTuple):
    """Two means' difference `value`, its interval `low` to `high`, and its two-sided `p_value`."""

    value: float
    low: float
    high: float
    p_value: float


def tail_probability(confidence: float) -> float:
    """The probability left out on each side of an interval."""
    return (1 - checks.number("confidence", confidence, 0, 1, above=True, below=True)) / 2


def student(average: Any, deviation: Any, n: int, confidence: float = 0.95) -> Estimate:
    """Student's interval, average +- t * deviation / sqrt(n). One sample gives no interval."""
    half = special.stdtrit(n - 1, 1 - tail_probability(confidence)) * deviation / math.sqrt(n)
    return Estimate(average, average - half, average + half)


def mean(samples: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean, with Student's interval.

    Args:
        samples: If one is infinite, so are the mean and both ends. One NaN makes all NaN.
        confidence: That of the interval.

    Returns:
        The mean and the interval's ends.

    >>> np.round(mean([1, 2, 3]), 2).tolist()
    [2.0, -0.48, 4.48]
    """
    values = _sample(samples)
    n = values.shape[-1]
    # Offsets from one sample are exact for counts beyond 2^53, and exactly 0 if nothing varies.
    first = np.nan_to_num(values[..., :1], posinf=0, neginf=0)
    offsets = (values - first).astype(float)
    with np.errstate(invalid="ignore"):
        average = first[..., 0] + offsets.mean(axis=-1)
        deviation = np.where(np.isinf(average), 0.0, offsets.std(axis=-1, ddof=min(1, n - 1)))
    return student(average, deviation, n, confidence)


def share(count: Any, n: int, confidence: float = 0.95, *, unknown: Any = 0) -> Estimate:
    """A proportion, with the exact interval of Clopper and Pearson (1934).

    Args:
        count, n: The numbers of successes and of trials.
        confidence: That of the interval.
        unknown: Trials that may yet turn out to be successes. They raise the upper end alone.

    Returns:
        count / n and the interval's ends.

    >>> np.round(share(0, 100), 3).tolist()
    [0.0, 0.0, 0.036]
    """
    most = count + unknown
    low = special.betaincinv(count, n - count + 1, tail_probability(confidence))
    high = special.betaincinv(most + 1, n - most, 1 - tail_probability(confidence))
    return Estimate(count / n, np.where(count, low, 0.0)[()], np.where(most < n, high, 1.0)[()])


def order_statistic(samples: ArrayLike, level: float) -> Any:
    """The least sample that a share `level` of the samples do not exceed. It may be infinite."""
    values = _sample(samples)
    rank = rank_of(level, values.shape[-1])
    return np.partition(values, rank - 1, axis=-1)[..., rank - 1]


def rank_of(level: float, n: int) -> int:
    """The place of that sample among n, counted from 1."""
    return max(math.ceil(round(n * level, 9)), 1)


def quantile(
    samples: ArrayLike, level: float, confidence: float = 0.95, *, censored: ArrayLike = False
) -> Estimate:
    """A quantile, with the distribution-free interval between two order statistics.

    The number of samples below the quantile is Binomial(n, level), which gives the two ranks.

    Args:
        samples: They may be infinite.
        level: The quantile's, between 0 and 1.
        confidence: That of the interval.
        censored: Which samples are only lower bounds. They count as infinite in the upper end.

    Returns:
        The quantile and the interval's ends. An end is infinite if there are too few samples.

    >>> np.round(quantile(range(1, 101), 0.5)).tolist()
    [50.0, 40.0, 61.0]
    """
    values = _sample(samples).astype(float)
    n = values.shape[-1]
    checks.number("level", level, 0, 1, above=True, below=True)
    below = special.bdtr(np.arange(n + 1), n, level)
    tail = tail_probability(confidence)
    low_rank, high_rank = np.searchsorted(below, [tail, 1 - tail])
    infinity, at_most = np.full(values.shape[:-1], np.inf), np.where(censored, np.inf, values)
    low = np.sort(values)[..., low_rank - 1] if low_rank > 0 else -infinity
    high = np.sort(at_most)[..., high_rank] if high_rank < n else infinity
    return Estimate(order_statistic(values, level)[()], low[()], high[()])


def difference(
    a: ArrayLike, b: ArrayLike, confidence: float = 0.95, *, paired: bool = False
) -> Difference:
    """The difference of two means, by Welch's t-test or the paired one.

    Args:
        a, b: Flat, finite samples.
        confidence: That of the interval.
        paired: Whether a[i] and b[i] belong together.

    Returns:
        mean(a) - mean(b), its interval and the p-value. Where nothing varies the interval is a
        point, and p is 1 if that point is 0 and 0 otherwise.

    >>> round(difference([3, 5, 8], [1, 2, 4], paired=True).p_value, 3)
    0.035
    """
    from scipy import stats

    tail_probability(confidence)
    first, second = _sample(a), _sample(b)
    if min(first.size, second.size) < 2:
        raise ValueError("A difference needs at least two runs on each side.")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("A difference of means needs finite values.")
    if paired:
        if first.shape != second.shape:
            raise ValueError(f"Cannot pair {first.size} values with {second.size}.")
        first, second = first - second, np.zeros(second.size, int)
    value = float(mean(first - second[0]).value - mean(second - second[0]).value)
    offsets = [(values - values[0]).astype(float) for values in (first, second)]
    if not any(sample.any() for sample in offsets):
        return Difference(value, value, value, float(value == 0))
    # Offsets give the width without loss of precision. Against a constant, as when paired,
    # Welch's test is the one-sample test.
    test = stats.ttest_ind(*offsets, equal_var=False)
    low, high = test.confidence_interval(confidence)
    half = float(high - low) / 2
    error = math.hypot(*map(stats.sem, offsets))
    p_value = 2 * float(stats.t.sf(abs(value) / error, test.df))
    return Difference(value, value - half, value + half, p_value)


def holm(p_values: ArrayLike) -> np.ndarray:
    """P-values adjusted by Holm's method, which allows for any dependence between the tests."""
    given = np.asarray(p_values, float)
    order, adjusted = np.argsort(given), np.empty(len(given))
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return np.minimum(adjusted, 1)


def without_infinities(values: np.ndarray) -> np.ndarray:
    """Huge numbers in place of infinite ones, so that a weight of 0 leaves them out of a sum."""
    return values.clip(-_HUGE, _HUGE)


def with_infinities(values: np.ndarray) -> np.ndarray:
    """Infinity in place of each weighted sum that such a huge number entered."""
    return np.where(abs(values) > 1e-30 * _HUGE, np.copysign(np.inf, values), values)


def _sample(samples: ArrayLike) -> np.ndarray:
    """As int64 if they are integers, so that large counts stay exact, and otherwise as float64."""
    values = np.atleast_1d(samples)
    if values.shape[-1] == 0:
        raise ValueError("There are no runs to take statistics of.")
    return values.astype(np.int64 if values.dtype.kind in "biu" else float, copy=False)
