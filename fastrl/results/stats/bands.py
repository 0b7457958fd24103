"""A cell's curve as it is drawn: the mean or the median over runs, within a band."""

from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.results import Results
from fastrl.results.schema import RECORDED
from fastrl.results.stats import curves, intervals, metrics

Band = str | tuple[float, float] | None  # A pair holds the levels of two quantiles.
_BLOCK = 2**23  # Values held at a time.


class BandedCurve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    edges: np.ndarray | None  # The lower and the upper one, (2, points).
    exact: np.ndarray  # As in `MeanCurve`.


def checked_band(band: Any) -> Band:
    """A band as `Results.plot` takes it. Quartiles become their levels."""
    if band is None:
        return None
    if isinstance(band, str):
        name = checks.choice("band", band, ["interval", "std", "quartiles"])
        return (0.25, 0.75) if name == "quartiles" else name
    low, high = (checks.number("A band's level", x, 0, 1) for x in checks.pair("band", band))
    return low, high


def banded_curve(
    cell: Results, metric: str, x: str, stat: str, band: Band, confidence: float, **options: Any
) -> BandedCurve:
    """The curve, whose band holds only values that the metric can take.

    `options` are those of `mean_curve`.
    """
    mean, rate = curves.mean_curve(cell, metric, x, **options), options.get("rate", False)
    y, band, edges = mean.mean, band if len(cell) > 1 else None, None
    if len(mean.x) and (stat == "median" or isinstance(band, tuple)):
        median, *ends = _quantiles(cell, metric, x, mean.x, rate, band, confidence)
        y, edges = median if stat == "median" else y, np.array(ends) if ends else None
    if band == "std":
        edges = y + np.outer([-1, 1], mean.deviation)
    elif band == "interval" and stat == "mean":
        edges = np.array(mean.interval(confidence)[1:])
    # Quantiles of runs are possible values. Noise may take a line beyond the limits.
    if edges is not None and isinstance(band, str):
        low, high = _limits(cell, metric, x, np.ones(1) if rate else mean.x)
        unknown = np.isinf(edges).any(axis=0)  # Too few runs for an interval of the median.
        edges = np.where(unknown, np.nan, edges.clip(np.minimum(low, y), np.maximum(high, y)))
    return BandedCurve(mean.x, y, edges, mean.exact)


def _quantiles(
    cell: Results, metric: str, x: str, grid: np.ndarray, rate: bool, band: Band, confidence: float
) -> np.ndarray:
    """The median at each x and, if the band is one of order statistics, its edges."""
    levels = [0.5, *band] if isinstance(band, tuple) else [0.5]
    parts, size = [], max(_BLOCK // len(cell), 1)
    for first in range(0, len(grid), size):
        start = max(first - 1, 0)  # A rate needs the point before.
        at = grid[start : first + size]
        values = curves.values_at(cell, metric, x, at)
        values = np.diff(values, prepend=0) / np.diff(at, prepend=0) if rate else values
        values = intervals.without_infinities(values.T[first - start :])
        found = [*np.quantile(values, levels, axis=1)]
        found += intervals.quantile(values, 0.5, confidence)[1:] if band == "interval" else ()
        parts.append(found)
    return intervals.with_infinities(np.hstack(parts))


def _limits(cell: Results, metric: str, x: str, counts: np.ndarray) -> tuple[Any, Any]:
    """The least and the most that a metric can be after so many steps or episodes."""
    criterion, horizon = metrics.constant(cell, "criterion"), cell.settings.get("horizon")
    longest = 1 if x == "step" else horizon or np.inf  # The steps in one unit of x.
    if metric == "mistakes":
        return 0, counts * (1 if criterion == "finite_horizon" else longest)
    if metric in ("regret", *RECORDED):
        return 0, np.inf
    if metric == "reward" and not cell.runs["min_reward"].null_count:
        low, high = (cell.runs[name].to_numpy() for name in ("min_reward", "max_reward"))
        low, high = low.min(), high.max()
        # A run that has stopped gains nothing more.
        reached = np.minimum(counts, cell.runs[f"{x}s"].to_numpy().min())
        return (
            counts * low * longest if low < 0 else reached * low,
            counts * high * longest if high > 0 else reached * high,
        )
    # The range is not known, so the band keeps to the signs that the runs have.
    least = most = 0.0
    for batch in cell.iter_curves(["seed", metric]):
        seeds, values = (column.to_numpy(zero_copy_only=False) for column in batch.columns)
        if metric in curves.TOTALS:
            values = np.where(np.diff(seeds, prepend=-1), values, np.diff(values, prepend=0))
        least, most = np.nanmin(values, initial=least), np.nanmax(values, initial=most)
    return -np.inf if least < 0 else 0, np.inf if most > 0 else 0
