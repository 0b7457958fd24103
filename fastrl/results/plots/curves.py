"""Plots of mean learning curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastrl import checks
from fastrl.results import Results
from fastrl.results.plots import figures
from fastrl.results.stats import metrics
from fastrl.results.stats.curves import TIME_AXES, TOTALS, MeanCurve, mean_curve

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
    band: str | None,
    confidence: float,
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
    if band is not None:
        checks.choice("band", band, ["interval", "std"])
    x = x or per or ("episode" if all(c.settings.get("episodes") for c in cells) else "step")
    rate, level = per is not None or window is not None, metric not in TOTALS
    label = figures.escape_label(metric.replace("_", " "))
    label = f"{label} per {x}" if rate else label if level else f"cumulative {label}"
    arranged = figures.arrange(results, together=isinstance(ax, Axes))
    curves = [_curves(panel, metric, x, rate, window) for panel in arranged]
    if not any(len(curve.x) for panel in curves for curve in panel.values()):
        raise ValueError(f"There is nothing to draw: no run has a checkpoint after its first {x}.")
    axes = figures.axes_for(ax, len(arranged))
    colours = figures.colours([name for panel in arranged for name in panel.cells])
    lines, keys = {}, {}
    for axis, panel, drawn in zip(axes, arranged, curves, strict=True):
        for name, curve in drawn.items():
            edges = _band(curve, band, confidence)
            lines[name] = _draw_curve(axis, curve, edges, rate, colours[name], name)
            if not (curve.exact.all() and len(curve.x)):
                key = _TRUNCATED if rate else _HELD if level else _PADDED
                keys[key] = Line2D([], [], color="0.3", **_STYLES[key])
            if not np.isfinite(curve.mean).all():
                keys[_NOT_FINITE] = Line2D([], [], **_STYLES[_NOT_FINITE])
        settings = [cell.settings for cell in panel.cells.values()]
        if any(given.get("until") or given.get("checkpoints") == "log" for given in settings):
            axis.set_xscale("log")
            if not (rate or level or metric == "reward") and any(
                c.mean.any() for c in drawn.values()
            ):
                axis.set_yscale("log")
        else:
            axis.locator_params(axis="x", nbins=5)
        axis.set(xlabel=f"{x}s", ylabel=metrics.axis_label(panel.cells.values(), metric, label))
        axis.grid(alpha=0.25)
        figures.set_title(axis, panel.title)
    figures.legend(axes, {name: lines[name] for name in colours}, keys, inside=ax is axes[0])
    return axes[0]


def _curves(
    panel: figures.PanelCells, metric: str, x: str, rate: bool, window: int | None
) -> dict[str, MeanCurve]:
    cells, reach = panel.cells.values(), 0.0
    if metric == "mistakes" and not rate and all(cell.settings.get("until") for cell in cells):
        # Past the last run's end, so that each count is seen to level off.
        reach = 4.0 * max(cell.runs[f"{x}s"].to_numpy().max() for cell in cells)
    options: dict[str, Any] = {"rate": rate, "window": window, "reach": reach}
    return {name: mean_curve(cell, metric, x, **options) for name, cell in panel.cells.items()}


def _band(curve: MeanCurve, band: str | None, confidence: float) -> np.ndarray | None:
    """The lower and the upper edge, (2, points)."""
    if band is None or curve.runs == 1:
        return None
    if band == "std":
        return curve.mean + np.outer([-1, 1], curve.deviation)
    return np.array(curve.interval(confidence)[1:])


def _draw_curve(
    ax: Axes, curve: MeanCurve, edges: np.ndarray | None, rate: bool, colour: Any, name: str
) -> Line2D:
    x, y, solid = curve.x, curve.mean, int(curve.exact.sum())
    label, style = figures.escape_label(name), {"color": colour, "linewidth": 1.5}
    (line,) = ax.plot(x[:solid], y[:solid], label=label, marker="o" * (solid == 1), **style)
    rest = slice(max(solid - 1, 0), solid if rate else None)
    if solid < len(x):
        ax.plot(x[rest], y[rest], **style, **_STYLES[_TRUNCATED if rate else _PADDED])
    if edges is not None:
        shown = slice(rest.stop)
        ax.fill_between(x[shown], *edges[:, shown], color=colour, alpha=0.2, linewidth=0)
    return line
