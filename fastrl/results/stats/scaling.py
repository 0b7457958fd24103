"""How a metric grows with one quantity: straight lines on log-log axes."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.results import Results, plots
from fastrl.results.report.text import TextTable, render
from fastrl.results.stats import intervals, metrics
from fastrl.results.stats.curves import TIME_AXES
from fastrl.results.stats.power_laws import (
    DRIFT,
    TOLERANCE,
    checked_level,
    fit_power_law,
    statistic,
)
from fastrl.results.stats.series import ScalingSeries, curve_series, kind_of, series_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Row = dict[str, Any]
_SHOWN_SLOPES = 8


@dataclass(frozen=True, repr=False)
class Scaling:
    """Fits of ln(value) = intercept + slope * ln(x). In each table, `line` names the fit.

    Attributes:
        metric, by, stat, confidence: The arguments of `Results.scaling`.
        fits: A row for each line: `slope`, its interval from `low` to `high`, `intercept`,
            `r_squared`, the number of `points`, and `power_law`, which says whether one fits. That
            is null with two values of x, with one seed, or with one calibrated cell a size.
        points: A row for each cell or checkpoint: `x`, the statistic's `value`, its interval from
            `low` to `high`, the agent's command-line name as `kind`, and the task's sizes, `gamma`,
            `horizon` and `epsilon`.
        local_slopes: A row for each two neighbouring values of x, `x_from` and `x_to`: the `slope`
            between them, and its interval from `low` to `high`.
        label: The statistic, the metric and the criterion, in words.
    """

    metric: str
    by: str
    stat: str
    confidence: float
    fits: pa.Table
    points: pa.Table
    local_slopes: pa.Table
    label: str

    def plot(
        self, theory: Any = None, *, math: bool = False, ax: "Axes | Figure | None" = None
    ) -> "Axes":
        """Draw the points, with their intervals, and the fitted lines.

        Args:
            theory: Bounds to add. A function of a row of `points` that returns an explicit
                `fr.theory.Bound` is drawn at its value. All else is an order of growth, whose slope
                is drawn in a strip below the data: any other function, an exponent, a name for
                `fr.theory.slides_order`, or True for that of each agent that it knows. It may be a
                list of these, or a dict of them by agent.
            math: Whether what stands between dollar signs in a label is mathematics.
            ax: Axes, or an empty Figure. By default a new pyplot figure.

        Returns:
            The Axes.

        >>> results.scaling("episodes", by="agent_alpha").plot(theory=0.5).get_xlabel()
        'agent_alpha'
        """
        return plots.plot_scaling(self, theory, math, ax)

    def __repr__(self) -> str:
        fits, local = self.fits.to_pylist(), self.local_slopes.to_pylist()
        rows = [
            [
                fit["line"],
                f"{fit['slope']:.3f}",
                "-" if math.isnan(fit["low"]) else f"[{fit['low']:.3f}, {fit['high']:.3f}]",
                {True: "fits", False: "does not fit", None: "-"}[fit["power_law"]],
                str(fit["points"]),
                _listed([row["slope"] for row in local if row["line"] == fit["line"]]),
            ]
            for fit in fits
        ]
        interval = f"{100 * self.confidence:g}% interval"
        header = ["agent", "slope", interval, "power law", "points", "local slopes"]
        title = f"Log-log slope of the {self.stat} {self.metric} by {self.by}"
        note = (
            f"A power law does not fit where a point lies over {TOLERANCE:.0%} off the line, "
            f"or the slope drifts by over {DRIFT:g}, beyond chance. See the local slopes."
        )
        misfit = any(fit["power_law"] is False for fit in fits)
        return render(TextTable(header, rows, title, [note] * misfit))


def fit_scaling(
    results: Results,
    metric: str,
    by: str,
    stat: Any,
    confidence: float,
    ignore: Iterable[str],
    within: Any,
) -> Scaling:
    """See `Results.scaling`."""
    intervals.tail_probability(confidence)
    level, stat = checked_level(stat)
    ends = None if within is None else checks.pair("within", within, finite=False)
    if by in TIME_AXES:
        lines = curve_series(results, metric, by, level, ends)
    else:
        ignored = [ignore] if isinstance(ignore, str) else list(ignore)
        lines = series_of(results, metric, by, ignored, ends)
    fits, points, local = [], [], []
    for series in lines:
        own = [_point(series, i, metric, by, level, confidence) for i in range(len(series.x))]
        seeds = [cell.runs["seed"] for cell in series.cells]
        paired = all(other.equals(seeds[0]) for other in seeds)
        fit, slopes = fit_power_law(series.x, series.bounds, level, confidence, paired)
        searched = any("calibrated" in cell.settings for cell in series.cells)
        if searched and by not in TIME_AXES and len(slopes) + 1 == len(own):
            fit["power_law"] = None  # Only instances of one size show the searches' own scatter.
        names = {"line": series.name, "agent": series.agent}
        fits.append(names | fit | {"points": len(own)})
        points += [names | point for point in own]
        neighbours = itertools.pairwise(np.unique(series.x).tolist())
        local += [
            names | {"x_from": a, "x_to": b, "slope": slope, "low": low, "high": high}
            for (a, b), (slope, low, high) in zip(neighbours, slopes, strict=True)
        ]
    label = metrics.axis_label(results.cells, metric, f"{stat} {metric.replace('_', ' ')}")
    table = pa.Table.from_pylist(fits)
    verdicts = table["power_law"].cast(pa.bool_())
    table = table.set_column(table.column_names.index("power_law"), "power_law", verdicts)
    others = pa.Table.from_pylist(points), pa.Table.from_pylist(local)
    return Scaling(metric, by, stat, confidence, table, *others, label)


def _listed(slopes: list[float]) -> str:
    """The slopes or, of many, the first and the last few."""
    texts, half = [f"{slope:.2f}" for slope in slopes], _SHOWN_SLOPES // 2
    return " ".join(texts if len(texts) <= 2 * half else [*texts[:half], "...", *texts[-half:]])


def _point(
    series: ScalingSeries, i: int, metric: str, by: str, level: float | None, confidence: float
) -> Row:
    """A row of `points`. It refuses one that has no logarithm."""
    cell, (least, most) = series.cells[i], series.bounds[i]
    low, high = statistic(series.bounds[i], level)
    fault = ""
    if low != high:
        fault = (
            f"is unfinished: {(least != most).sum():,} of {len(cell):,} runs have no final value"
        )
    elif math.isinf(low):
        fault = f"is infinite, as it is in {np.isinf(least).sum():,} of {len(cell):,} runs"
    elif low <= 0:
        fault = f"is {'zero' if low == 0 else 'negative'}, which has no logarithm"
    if fault:
        at, way = (
            (f" at {by} {series.x[i]:,.0f}", "within=") if by in TIME_AXES else ("", "select()")
        )
        raise ValueError(
            f"The {metric} of {metrics.name_of(cell)}{at} {fault}. Leave the point out with {way}."
        )
    if level is None:
        estimate = intervals.mean(least, confidence)
    else:
        estimate = intervals.quantile(least, level, confidence, censored=least < most)
    described = ("n_states", "n_actions", "gamma", "horizon", "epsilon")
    return (
        {"env": metrics.labels(cell)[0], "x": float(series.x[i])}
        | {name: float(value) for name, value in estimate._asdict().items()}
        | {"runs": len(cell), "kind": kind_of(cell)}
        | {name: metrics.constant(cell, name) for name in described}
    )
