"""The mean learning curve of a cell, computed in one pass over its runs.

Every run counts at every point. Averaging only the runs that are still going would bend a curve
towards the slow ones, so a run that has stopped keeps its last values.

A curve is of a running total, which starts at 0, or of a level, such as the loss. A level is not
known before its first checkpoint.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.results import Results
from fastrl.results.schema import RECORDED
from fastrl.results.stats import intervals, metrics

METRICS = ("reward", "regret", "mistakes")  # Those that every curve has.
TOTALS = (*METRICS, "policy_regret")
TIME_AXES = ("step", "episode")
MAX_POINTS = 500  # Unless windows are asked for.
MAX_WINDOWS = 10**6
_BLOCK = 2**18  # Values held at a time.


class MeanCurve(NamedTuple):
    """The mean and the standard deviation over a cell's runs, at each x."""

    x: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    runs: int
    exact: np.ndarray
    """False where a run had stopped, and its last totals are used."""

    def interval(self, confidence: float = 0.95) -> intervals.Estimate:
        """Student's interval of the mean at each x."""
        return intervals.student(self.mean, self.deviation, self.runs, confidence)


def mean_curve(
    cell: Results,
    metric: str,
    x: str = "step",
    *,
    rate: bool = False,
    window: int | None = None,
    reach: float = 0,
) -> MeanCurve:
    """Average a cell's learning curves. Between a run's checkpoints they are interpolated linearly.

    Args:
        cell: One of `results.cells`.
        metric: "reward", "regret", "mistakes", or what was recorded.
        x: "step" or "episode".
        rate: Whether to give the gain per step or episode since the point before, not the total.
        window: Puts the points at its multiples, in place of the checkpoints.
        reach: Extends the curve to this x.

    Returns:
        The points' x, with the mean and standard deviation over the runs at each.

    >>> mean_curve(results.cells[0], "reward", window=500).x.tolist()
    [500.0, 1000.0]
    """
    grid = points_of(cell, metric, x, window)
    if rate and metric not in TOTALS:
        raise ValueError(f"{metric} is a level, not a running total. Leave out per and window.")
    totals, ends = metrics.read(cell, metric).values, cell.runs[f"{x}s"].to_numpy()
    if reach > ends.max():
        grid = np.union1d(grid, [ends.max() or reach, reach])
    first, sums, squares = None, np.zeros(len(grid)), np.zeros(len(grid))
    for _, block in _blocks(cell, metric, x, grid, ends, totals) if len(grid) else ():
        values = np.diff(block, prepend=0) / np.diff(grid, prepend=0) if rate else block
        first = np.nan_to_num(values[0], posinf=0, neginf=0) if first is None else first
        offsets = values - first  # Sums of squares about a sample lose no precision.
        sums += offsets.sum(axis=0)
        squares += np.einsum("ij,ij->j", offsets, offsets)
    n = len(cell)
    with np.errstate(invalid="ignore"):  # A level may be infinite.
        deviation = np.sqrt(np.maximum(squares - sums**2 / n, 0) / max(n - 1, 1))
    ends = known_until(cell, metric, x)
    mean = sums if first is None else first + sums / n
    known = slice(int(np.isnan(mean).argmin()) if len(grid) else 0, None)
    return MeanCurve(grid[known], mean[known], deviation[known], n, grid[known] <= ends.min())


def known_until(cell: Results, metric: str, x: str) -> np.ndarray:
    """The x up to which each run's curve is known: where it ended, unless it is final."""
    ends = cell.runs[f"{x}s"].to_numpy()
    final = metric == "mistakes" and metrics.mistakes_are_final(cell.runs)
    return np.where(final, np.inf, ends)


def values_at(cell: Results, metric: str, x: str, grid: np.ndarray) -> np.ndarray:
    """Each run's curve at these x, (runs, points). A run that has ended keeps its last value."""
    totals, ends = metrics.read(cell, metric).values, cell.runs[f"{x}s"].to_numpy()
    values = np.empty((len(cell), len(grid)))
    for runs, block in _blocks(cell, metric, x, grid, ends, totals) if len(grid) else ():
        values[runs] = block
    return values


def points_of(cell: Results, metric: str, x: str, window: int | None = None) -> np.ndarray:
    """Where to evaluate: ascending floats, up to the end of the longest run. Totals omit 0."""
    checks.choice("metric of a curve", metric, dict.fromkeys([*METRICS, *RECORDED, *cell.recorded]))
    checks.choice("x axis", x, TIME_AXES)
    if len(metrics.cells_of(cell)) > 1:
        raise ValueError("A curve is that of one cell. Take one of `results.cells`.")
    if not cell.settings.get("checkpoints", True):
        raise ValueError(f"{metrics.name_of(cell)} has no curves: it ran without checkpoints.")
    if metric not in (*METRICS, *cell.settings.get("record", ())):
        raise ValueError(
            f"{metrics.name_of(cell)} has no curve of {metric}: give record=[{metric!r}]."
        )
    settings, ends = cell.settings, cell.runs[f"{x}s"].to_numpy()
    last, each_episode = int(ends.max()), settings.get("checkpoints") == "episode"
    if window is not None:
        if last // checks.count("window", window) > MAX_WINDOWS:
            raise ValueError(
                f"A window of {window:,} cuts {last:,} {x}s into more than {MAX_WINDOWS:,} parts."
            )
        return np.unique(np.append(np.arange(1.0, last // window + 1) * window, last or []))
    if x == ("episode" if settings.get("episodes") or each_episode else "step"):
        longest = cell.select(seed=cell.runs["seed"][int(ends.argmax())].as_py())
        found = [batch[x].to_numpy() for batch in longest.iter_curves(["seed", x, metric])]
        points = np.concatenate([[], *found])
    else:
        space = np.geomspace if settings.get("until") else np.linspace
        points = space(max(last, 1), 1 if settings.get("until") else 0, 101).round().clip(max=last)
    points = np.unique(points[points > 0] if metric in TOTALS or settings.get("until") else points)
    return points[::-1][:: max(-(-len(points) // MAX_POINTS), 1)][::-1]


def _blocks(
    cell: Results, metric: str, x: str, grid: np.ndarray, ends: np.ndarray, totals: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The totals of every run on the grid: some runs' rows, and an array (those runs, points)."""
    seeds, most = cell.runs["seed"].to_numpy(), max(_BLOCK // len(grid), 1)
    start = 0.0 if metric in TOTALS else np.nan
    unseen = np.ones(len(seeds), bool)  # A run that reached no checkpoint has no rows.

    def each(runs: np.ndarray, bounds: np.ndarray, at: np.ndarray, y: np.ndarray) -> Iterator:
        pieces = zip(runs.tolist(), itertools.pairwise(bounds.tolist()), strict=True)
        rows = (
            _on_grid(grid, at[i:j], y[i:j], start, ends[run], totals[run]) for run, (i, j) in pieces
        )
        for first in range(0, len(runs), most):
            yield runs[first : first + most], np.array(list(itertools.islice(rows, most)))

    for batch in cell.iter_curves(["seed", x, metric]):
        seed, at, y = (column.to_numpy() for column in batch.columns)
        bounds = np.concatenate([[0], np.flatnonzero(seed[1:] != seed[:-1]) + 1, [len(seed)]])
        runs, length = np.searchsorted(seeds, seed[bounds[:-1]]), bounds[1]
        unseen[runs] = False
        columns = np.searchsorted(at[:length], grid).clip(max=length - 1)
        alike = (np.diff(bounds) == length).all() and (at.reshape(-1, length) == at[:length]).all()
        if alike and (at[columns] == grid).all():
            yield runs, y.reshape(-1, length)[:, columns].astype(float, copy=False)
        else:
            yield from each(runs, bounds, at, y)
    nothing = np.empty(0)
    yield from each(np.flatnonzero(unseen), np.zeros(unseen.sum() + 1, int), nothing, nothing)


def _on_grid(
    grid: np.ndarray, at: np.ndarray, y: np.ndarray, start: float, end: int, total: float
) -> np.ndarray:
    """One run's totals on the grid. Of rows at one x, the first counts: an episode's own end."""
    origin = () if np.isnan(start) else (start,)
    at, y = np.concatenate([origin, at, (end,)]), np.concatenate([origin, y, (total,)])
    new = np.concatenate([(True,), at[1:] != at[:-1]])
    return np.interp(grid, at[new], y[new], left=start, right=total)
