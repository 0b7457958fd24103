"""Plots of statistics over all environments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastrl import checks
from fastrl.results import Results
from fastrl.results.plots import figures, style
from fastrl.results.stats import scores
from fastrl.results.stats.aggregates import STATS, direction

Target = Axes | Figure | None


def plot_aggregate(
    results: Results,
    metric: str,
    stat: str | Sequence[str],
    normalize: bool,
    math: bool,
    target: Target,
    options: dict[str, Any],
) -> Axes:
    """See `Results.plot_aggregate`."""
    stats = [checks.choice("stat", x, STATS) for x in ([stat] if isinstance(stat, str) else stat)]
    if not stats or (isinstance(target, Axes) and len(stats) > 1):
        raise ValueError(f"Each stat takes a panel, so name one, not {len(stats)}.")
    tables = [results.aggregate(metric, x, normalize, **options) for x in stats]
    agents = tables[0]["agent"].to_pylist()
    axes = figures.axes_for_rows(target, [agents] * len(stats), math)
    for ax, name, table in zip(axes, stats, tables, strict=True):
        _draw_intervals(ax, table, list(style.colours(agents).values()))
        ax.set_title(STATS[name].capitalize(), fontsize=figures.title_size())
    figures.label_axes(axes, x=[scores.name_of(metric, normalize)] * len(axes))
    return axes[0]


def plot_profile(
    results: Results,
    metric: str,
    normalize: bool,
    math: bool,
    target: Target,
    options: dict[str, Any],
) -> Axes:
    """See `Results.plot_profile`."""
    table = results.performance_profile(metric, normalize=normalize, **options)
    larger = direction(metric, normalize, options.get("better")) > 0
    agents = table["agent"].unique().to_pylist()
    x, share, low, high = (c.to_numpy().reshape(len(agents), -1) for c in table.columns[1:])
    (ax,) = figures.axes_for(target, 1)
    step: Any = "post" if larger else "pre"
    lines = {}
    for i, (agent, line) in enumerate(style.lines(agents).items()):
        (lines[agent],) = ax.step(x[i], share[i], where=step, **line)
        ax.fill_between(x[i], low[i], high[i], step=step, color=line["color"], **figures.BAND)
    ax.set_ylim(-0.02, 1.02)
    style.grid(ax)
    figures.space_ticks(ax)
    figures.legend([ax], lines, {}, inside=target is ax, math=math)
    side = "above" if larger else "below"
    figures.label_axes([ax], [scores.name_of(metric, normalize)], [f"share of runs {side} it"])
    return ax


def plot_improvement(
    results: Results,
    a: Any,
    b: Any,
    metric: str,
    math: bool,
    target: Target,
    options: dict[str, Any],
) -> Axes:
    """See `Results.plot_improvement`."""
    table = results.probability_of_improvement(a, b, metric, **options)
    firsts, seconds = table["a"].to_pylist(), table["b"].to_pylist()
    (ax,) = figures.axes_for_rows(target, [firsts], math, right=seconds)
    colours = style.colours(results.runs["agent"].unique().to_pylist())
    _draw_intervals(ax, table, [colours[agent] for agent in firsts])
    ax.axvline(0.5, color=style.grey(0.6), linestyle="--", linewidth=1)
    ax.set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])
    words = scores.name_of(metric, False)
    figures.label_axes([ax], x=[f"probability that the left agent has the better {words}"])
    return ax


def _draw_intervals(ax: Axes, table: pa.Table, colours: list[Any]) -> None:
    """A bar for each row's interval, and a mark at its value. An infinite end runs off the axis."""
    value, low, high = (table[name].to_numpy() for name in ("value", "low", "high"))
    rows, pooled = np.arange(1, len(table) + 1), np.array([value, low, high])
    finite = pooled[np.isfinite(pooled)]
    margin = 0.06 * (np.ptp(finite) or abs(finite[0]) or 1)
    low, high = np.clip([low, high], *ax.set_xlim(finite.min() - margin, finite.max() + margin))
    ax.barh(rows, high - low, 0.5, low, color=colours, alpha=0.7, linewidth=0)
    ax.vlines(value, rows - 0.3, rows + 0.3, colors=[style.grey(1)])
    figures.space_ticks(ax)
    style.grid(ax, "x")
