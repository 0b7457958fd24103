"""A least-squares line through statistics on log-log axes, its intervals, and whether it fits."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from fastrl import checks
from fastrl.results.stats import intervals
from fastrl.results.stats.bootstrap import counts_of

RESAMPLES = 1999
TOLERANCE = 0.1  # A power law fits unless a point is surely off it by more than this share,
DRIFT = 0.1  # or the slopes of the two halves of the range surely differ by more than this.
_LOG_INFINITY = 1e12  # Replaces the logarithm of infinity, so that sums of logarithms stay defined.


def checked_level(stat: Any) -> tuple[float | None, str]:
    """The level of the quantile that `stat` names, or None for the mean, and its name in words."""
    if isinstance(stat, str):
        return {"median": 0.5, "mean": None}[checks.choice("stat", stat, ["median", "mean"])], stat
    level = checks.number("stat", stat, 0, 1, above=True, below=True)
    return level, f"{level:g} quantile of"


def statistic(values: np.ndarray, level: float | None) -> Any:
    """A quantile of the last axis or, without a level, its mean."""
    return values.mean(axis=-1) if level is None else intervals.order_statistic(values, level)


def fit_power_law(
    x: np.ndarray,
    bounds: Sequence[np.ndarray],
    level: float | None,
    confidence: float,
    paired: bool,
) -> tuple[dict[str, Any], list[list[float]]]:
    """The fit, and the slope and its interval between each two neighbouring values of x.

    The slope's interval is a bootstrap over runs. If the points lie further from the line than that
    explains, it is widened to Student's interval from their residuals.

    Args:
        x: Rising. Points that share a value are instances of one size.
        bounds: For each point, the least and the most that each run's value can be, (2, runs).
        level: That of the quantile, or None for the mean.
        confidence: That of the intervals and of the verdict.
        paired: Whether all points have the same seeds.
    """
    log_x, log_y = np.log(x), np.log([statistic(both[0], level) for both in bounds])
    sizes, size_of, counts = np.unique(log_x, return_inverse=True, return_counts=True)
    # Each quantity is a weighted sum of the points' logarithms, and has a row of weights.
    means = (size_of == np.arange(len(sizes))[:, None]) / counts[:, None]
    centred, slope = log_x - log_x.mean(), _slope_weights(log_x)
    residuals = np.eye(len(x)) - 1 / len(x) - np.outer(centred, slope)
    local = np.diff(means, axis=0) / np.diff(sizes)[:, None]
    resampled = _Bootstrap(bounds, level, paired)
    tail = intervals.tail_probability(confidence)

    line = stats.linregress(log_x, log_y)
    low, high = resampled.ends(slope[None], tail)[:, 0]
    if len(x) > 2 and _distance_from_zero(resampled.ends(residuals, tail / len(x))).max() > 1e-9:
        half = stats.t.isf(tail, len(x) - 2) * line.stderr
        low, high = min(low, line.slope - half), max(high, line.slope + half)

    def spread(weights: np.ndarray, tail: float) -> np.ndarray:
        """Intervals that also cover the scatter between instances of one size."""
        ends, free = resampled.ends(weights, tail), len(x) - len(sizes)
        if not free:
            return ends
        scatter = math.sqrt(((log_y - (means @ log_y)[size_of]) ** 2).sum() / free)
        half = stats.t.isf(tail, free) * scatter * np.linalg.norm(weights, axis=1)
        value = weights @ log_y
        return np.array([np.minimum(ends[0], value - half), np.maximum(ends[1], value + half)])

    fits = None
    if len(sizes) > 2 and not math.isnan(low):
        lower, upper = slice(len(sizes) // 2 + len(sizes) % 2), slice(len(sizes) // 2, None)
        drift = (
            _slope_weights(sizes[upper]) @ means[upper]
            - _slope_weights(sizes[lower]) @ means[lower]
        )
        ends = spread(np.vstack([means @ residuals, drift]), tail / (len(sizes) + 1))
        fits = bool(
            (_distance_from_zero(ends) <= [*[math.log1p(TOLERANCE)] * len(sizes), DRIFT]).all()
        )
    fit = {"slope": line.slope, "low": float(low), "high": float(high), "intercept": line.intercept}
    fit["r_squared"] = line.rvalue**2 if np.ptp(log_y) else 1.0
    fit["power_law"] = fits
    return fit, np.vstack([local @ log_y, spread(local, tail)]).T.tolist()


def _slope_weights(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean()
    return centred / (centred @ centred)


def _distance_from_zero(ends: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(ends[0], -ends[1]), 0)


class _Bootstrap:
    """A percentile bootstrap over runs, widened for small samples (Hesterberg, 2015).

    If all points have the same seeds, whole seeds are resampled, since they share random numbers.
    A resample may land on runs that are not final. A sum is then only known to lie in a range,
    whose lower end counts towards the interval's lower end, and whose upper end towards the upper.
    """

    def __init__(self, bounds: Sequence[np.ndarray], level: float | None, paired: bool) -> None:
        distinct = [both[: 1 + (both[0] != both[1]).any()] for both in bounds]
        points = [[(side, side.argsort()) for side in sides] for sides in distinct]

        def logs(*picks: np.ndarray, axis: int) -> np.ndarray:
            rows, counts = [], [counts_of(pick, np.int32) for pick in picks]
            for sides, own in zip(points, itertools.cycle(counts)):
                drawn = np.array([_resampled(*side, own, level) for side in sides])
                with np.errstate(divide="ignore"):
                    rows.append(np.log(np.maximum(drawn, 0))[[0, -1]])
            return np.concatenate(rows).clip(-_LOG_INFINITY, _LOG_INFINITY)

        runs = [both.shape[1] for both in bounds[: 1 if paired else None]]
        self._n = min(runs)
        if self._n > 1:
            self._logs = stats.bootstrap(
                list(map(np.arange, runs)),
                logs,
                n_resamples=RESAMPLES,
                batch=max(2**22 // sum(runs), 1),
                method="percentile",
                rng=np.random.default_rng(0),
            ).bootstrap_distribution

    def ends(self, weights: np.ndarray, tail: float) -> np.ndarray:
        """The interval of each row's weighted sum of the logarithms, (2, rows). NaN for one run."""
        if (n := self._n) < 2:
            return np.full((2, len(weights)), math.nan)
        least, most = self._logs[::2], self._logs[1::2]
        plus, minus = weights * (weights > 1e-12), weights * (weights < -1e-12)
        tail = stats.norm.cdf(math.sqrt(n / (n - 1)) * stats.t.ppf(tail, n - 1))
        low = intervals.order_statistic(plus @ least + minus @ most, tail)
        high = intervals.order_statistic(plus @ most + minus @ least, 1 - tail)
        ends = np.array([low, high])
        return np.where(abs(ends) < _LOG_INFINITY**0.5, ends, np.copysign(math.inf, ends))


def _resampled(
    values: np.ndarray, order: np.ndarray, counts: np.ndarray, level: float | None
) -> np.ndarray:
    """The `statistic` of each resample.

    A quantile is where the counts, in the `order` of the values, first add up to its rank. That is
    sought among blocks of runs and then within one, so that no resample is sorted.
    """
    n, each = len(values), np.arange(counts.shape[1])
    if level is None:
        return intervals.with_infinities(intervals.without_infinities(values) @ counts / n)
    size, rank = math.isqrt(n - 1) + 1, intervals.rank_of(level, n)
    order = np.resize(order, (size, size))  # What it repeats comes after the rank.
    totals = np.cumsum([0 * each, *(counts[block].sum(0, np.int32) for block in order)], axis=0)
    block = (totals < rank).sum(axis=0) - 1
    within = totals[block, each] + counts[order[block].T, each].cumsum(axis=0)
    return values[order[block, (within < rank).sum(axis=0)]]
