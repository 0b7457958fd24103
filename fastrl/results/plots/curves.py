"""Plots of learning curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastrl import checks
from fastrl.results import Results
from fastrl.results.plots import figures, style
from fastrl.results.plots.labels import escape_label
from fastrl.results.stats import metrics
from fastrl.results.stats.bands import BandedCurve, banded_curve, checked_band
from fastrl.results.stats.curves import TIME_AXES, TOTALS

_PADDED = "stopped runs held at their totals"
_HELD = "stopped runs held at their last values"
_NOT_FINITE = "not drawn where some run has no finite value"
_TRUNCATED = "ends where the first run stops"
_STYLES: dict[str, dict[str, Any]] = {
    _PADDED: {"linestyle": ":"},
    _HELD: {"linestyle": ":"},
    _NOT_FINITE: {"linestyle": ""},
    _TRUNCATED: {"linestyle": "", "marker": "x", "markeredgewidth": 2, "zorder": 3},
}


def plot_curves(
    results: Results,
    metric: str | None,
    per: str | None,
    window: int | None,
    x: str | None,
    stat: str,
    band: Any,
    confidence: float,
    xscale: str | None,
    yscale: str | None,
    math: bool,
    ax: Axes | Figure | None,
) -> Axes:
    """See `Results.plot`."""
    cells = metrics.cells_of(results)
    if metric is None:
        settled = results.settings.get("until") == "settled"
        metric = "mistakes" if settled and metrics.is_measured(results, "mistakes") else "reward"
        if metrics.generative(results.runs).any():
            metric = next(iter(results.recorded), "loss")
    if per is not None and checks.choice("value of per", per, TIME_AXES) != (x or per):
        raise ValueError(f"A rate per {per} is drawn against {per}s, not x={x!r}.")
    stat, band = checks.choice("stat", stat, ["mean", "median"]), checked_band(band)
    xscale, yscale = map(figures.checked_scale, ("xscale", "yscale"), (xscale, yscale))
    x = x or per or ("episode" if all(c.settings.get("episodes") for c in cells) else "step")
    rate, level = per is not None or window is not None, metric not in TOTALS
    label = metric.replace("_", " ")
    label = f"{label} per {x}" if rate else label if level else f"cumulative {label}"
    label = f"median {label}" if stat == "median" else label
    arranged = figures.arrange(results, together=isinstance(ax, Axes))
    options = {"stat": stat, "band": band, "confidence": confidence, "window": window}
    curves = [_curves(panel, metric, x, rate, options) for panel in arranged]
    heights = np.concatenate([curve.y for panel in curves for curve in panel.values()])
    if not len(heights):
        raise ValueError(f"There is nothing to draw: no run has a checkpoint after its first {x}.")
    if yscale == "log" and ((heights < 0).any() or not heights.any()):
        raise ValueError(
            f"A log axis cannot show a {label} of {np.nanmin(heights):g}. Use yscale='symlog'."
        )
    axes = figures.axes_for(ax, len(arranged))
    styles = style.lines([name for panel in arranged for name in panel.cells])
    lines, keys = {}, {}
    for axis, panel, drawn in zip(axes, arranged, curves, strict=True):
        for name, curve in drawn.items():
            lines[name] = _draw_curve(axis, curve, rate, styles[name])
            lines[name].set_label(escape_label(name, math=math))
            if not (curve.exact.all() and len(curve.x)):
                key = _TRUNCATED if rate else _HELD if level else _PADDED
                keys[key] = Line2D([], [], color=style.grey(0.7), **_STYLES[key])
            if not np.isfinite(curve.y).all():
                keys[_NOT_FINITE] = Line2D([], [], **_STYLES[_NOT_FINITE])
        settings = [cell.settings for cell in panel.cells.values()]
        log_x = any(given.get("until") or given.get("checkpoints") == "log" for given in settings)
        rises = not (rate or level or metric == "reward") and any(c.y.any() for c in drawn.values())
        axis.set_xscale(xscale or ("log" if log_x else "linear"))
        axis.set_yscale(yscale or ("log" if log_x and rises and xscale != "linear" else "linear"))
        if axis.get_xscale() == "linear":
            figures.space_ticks(axis)
        style.grid(axis)
    series = {name: lines[name] for name in styles}
    figures.legend(axes, series, keys, inside=ax is axes[0], math=math)
    y = [metrics.axis_label(panel.cells.values(), metric, label) for panel in arranged]
    figures.label_axes(axes, [f"{x}s"] * len(axes), y)
    figures.set_titles(axes, [panel.title for panel in arranged], math)
    return axes[0]


def _curves(
    panel: figures.PanelCells, metric: str, x: str, rate: bool, options: dict[str, Any]
) -> dict[str, BandedCurve]:
    cells, reach = panel.cells.values(), 0.0
    if metric == "mistakes" and not rate and all(cell.settings.get("until") for cell in cells):
        # Past the last run's end, so that each count is seen to level off.
        reach = 4.0 * max(cell.runs[f"{x}s"].to_numpy().max() for cell in cells)
    options = options | {"rate": rate, "reach": reach}
    return {name: banded_curve(cell, metric, x, **options) for name, cell in panel.cells.items()}


def _draw_curve(ax: Axes, curve: BandedCurve, rate: bool, own: dict[str, Any]) -> Line2D:
    x, y, solid = curve.x, curve.y, int(curve.exact.sum())
    marks: dict[str, Any] = {"marker": "o"} if solid == 1 else {"markevery": max(solid // 10, 1)}
    (line,) = ax.plot(x[:solid], y[:solid], **own | marks)
    rest = slice(max(solid - 1, 0), solid if rate else None)
    if solid < len(x):
        ax.plot(x[rest], y[rest], color=own["color"], **_STYLES[_TRUNCATED if rate else _PADDED])
    if curve.edges is not None:
        shown = slice(rest.stop)
        ax.fill_between(x[shown], *curve.edges[:, shown], color=own["color"], **figures.BAND)
    return line
