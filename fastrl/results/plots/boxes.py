"""Box plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastrl.results import Results
from fastrl.results.plots import figures, style
from fastrl.results.stats import metrics


def plot_boxes(
    results: Results,
    metric: str,
    by: str | None,
    xscale: str | None,
    math: bool,
    ax: Axes | Figure | None,
) -> Axes:
    """See `Results.boxplot`."""
    least = metrics.read(results, metric).values.min(initial=1)
    if figures.checked_scale("xscale", xscale) == "log" and least <= 0:
        raise ValueError(f"A log axis cannot show a {metric} of {least:g}. Use xscale='symlog'.")
    arranged = figures.arrange(results, together=isinstance(ax, Axes), by=by)
    boxes = [[metrics.read(cell, metric) for cell in panel.cells.values()] for panel in arranged]
    names = [list(panel.cells) for panel in arranged]
    axes = figures.axes_for_rows(ax, names, math, notes=[list(map(_note, own)) for own in boxes])
    colours = style.colours([name for own in names for name in own])
    for axis, own, values in zip(axes, names, boxes, strict=True):
        _draw_panel(axis, values, [colours[name] for name in own], xscale)
    words = metric.replace("_", " ")
    x = [metrics.axis_label(panel.cells.values(), metric, words) for panel in arranged]
    figures.label_axes(axes, x, [by or ""] * len(axes))
    figures.set_titles(axes, [panel.title for panel in arranged], math)
    return axes[0]


def draw_boxes(ax: Axes, samples: list, labels: Any, colours: list, **options: Any) -> Any:
    """Draw and return a box for each sample. `options` go to Matplotlib's `boxplot`."""
    boxes = ax.boxplot(
        samples,
        tick_labels=labels,
        widths=0.6,
        patch_artist=True,
        medianprops={"color": style.grey(1)},
        flierprops={"markersize": 3, "markeredgecolor": style.grey(0.6)},
        **options,
    )["boxes"]
    for box, colour in zip(boxes, colours, strict=True):
        box.set_facecolor((colour, 0.6))
    return boxes


def _note(box: metrics.MetricValues) -> str:
    counts = {"not final": box.censored.sum(), "infinite": np.isinf(box.values).sum()}
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)


def _draw_panel(
    ax: Axes, boxes: list[metrics.MetricValues], colours: list[Any], scale: str | None
) -> None:
    pooled = np.concatenate([values for values, _ in boxes]).astype(float)
    finite = pooled[np.isfinite(pooled)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    far = 100 * ((high - low) or abs(high) or 1)  # Infinite values are drawn this far off the axis.
    samples = [np.clip(values.astype(float), low - far, high + far) for values, _ in boxes]
    drawn = draw_boxes(ax, samples, None, colours, orientation="horizontal", manage_ticks=False)
    for box, (_, censored) in zip(drawn, boxes, strict=True):
        box.set_hatch("///" if censored.any() else "")
    ax.set_xscale(scale := scale or ("log" if low > 0 and high > 100 * low else "linear"))
    if scale == "linear":
        ax.set_xlim(low - far / 2000, high + far / 2000)
        figures.space_ticks(ax)
    elif scale == "log":
        ax.set_xlim((low or 1) / 2, high * 2)
    else:
        ax.set_xlim(low - abs(low) / 2 - 0.2, high + abs(high) + 0.2)
    style.grid(ax, "x")
