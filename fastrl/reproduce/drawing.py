"""The kinds of panel that the studies share, in one palette. Each explains its marks."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fastrl.mdp import MDP
from fastrl.results import intervals
from fastrl.results.plots import figures
from fastrl.results.plots.boxes import draw_boxes
from fastrl.results.plots.maps import draw_values

PALETTE = list(figures.colours(list("0123456789")).values())
PALETTE.append(PALETTE.pop(3))  # Its grey comes last, since baselines are grey.
# These have the same colour in every picture.
AGENTS = dict(zip(["R-MAX", "Delayed Q-learning", "Q-learning"], PALETTE, strict=False))
MARKERS = "osD^v"


def colours(names: Iterable[str]) -> dict[str, Any]:
    """A colour for each name: its own if it is in `AGENTS`, and otherwise the next that is free."""
    names = list(names)
    taken = {name: AGENTS[name] for name in names if name in AGENTS}
    free = itertools.cycle(colour for colour in PALETTE if colour not in taken.values())
    return {name: taken.get(name) or next(free) for name in names}


def explain(ax: Axes, sentence: str) -> None:
    """Add a sentence to the note at the foot of the picture, unless it is there."""
    figure: Any = ax.figure
    note = next((text for text in figure.texts if text.get_gid() == "note"), None)
    note = note or figure.text(0.01, 0.01, "", gid="note", size="small", color="0.3", va="bottom")
    said, (width, height) = note.get_text().replace("\n", " "), figure.get_size_inches()
    if sentence not in said:
        rows = textwrap.wrap(f"{said} {sentence}".strip(), int(15 * width), break_on_hyphens=False)
        note.set_text("\n".join(rows))
        foot = (0.06 + 0.15 * len(rows)) / height
        figure.get_layout_engine().set(rect=(0, foot, 1, 1 - foot))


def bars(ax: Axes, series: Mapping[str, ArrayLike], ticks: Sequence[Any], **axis: Any) -> None:
    """A bar for each tick in each series: values (ticks,), or samples (ticks, runs).

    `axis` goes to `ax.set`, as in the functions below.
    """
    width = 0.8 / len(series)
    for i, (name, colour) in enumerate(colours(series).items()):
        x = np.arange(len(ticks)) + (i + 0.5) * width - 0.4
        mean, errors = _means(ax, series[name], "Error bars")
        ax.bar(x, mean, width, yerr=errors, capsize=3, color=colour, label=name)
    ax.set_xticks(range(len(ticks)), list(map(str, ticks)))
    _finish(ax, axis)


def lines(ax: Axes, series: Mapping[str, ArrayLike], x: ArrayLike, **axis: Any) -> None:
    """A line with markers for each series: values (x,), or samples (x, runs)."""
    for (name, colour), marker in zip(colours(series).items(), itertools.cycle(MARKERS)):
        mean, errors = _means(ax, series[name], "Error bars")
        ax.errorbar(x, mean, errors, marker=marker, ms=4, capsize=3, color=colour, label=name)
    _finish(ax, axis)


def curves(ax: Axes, series: Mapping[str, np.ndarray], x: ArrayLike, **axis: Any) -> None:
    """A mean curve for each series (runs, x). Markers alternate, so that none hides another."""
    for i, (name, colour) in enumerate(colours(series).items()):
        mean, errors = _means(ax, series[name].T, "Bands")
        every = max(len(mean) // 6, 1)
        marks: dict[str, Any] = {
            "marker": MARKERS[i % len(MARKERS)],
            "markevery": (i * every // len(series), every),
        }
        ax.plot(x, mean, color=colour, linewidth=1.2, ms=5, label=name, **marks)
        ax.fill_between(x, mean - errors[0], mean + errors[1], color=colour, alpha=0.25, lw=0)
    _finish(ax, axis)


def boxes(ax: Axes, samples: Mapping[Any, Any], outliers: bool = True, **axis: Any) -> None:
    """A box for each sample, with or without the runs beyond its whiskers."""
    names, mean = list(map(str, samples)), {"marker": "D", "ms": 4, "mfc": "white", "mec": "black"}
    style = {"showmeans": True, "meanprops": mean, "showfliers": outliers}
    draw_boxes(ax, list(samples.values()), names, [PALETTE[0]] * len(names), **style)
    explain(ax, "Boxes: quartiles. Whiskers: up to 1.5 interquartile ranges. Diamonds: means.")
    explain(ax, "" if outliers else "Runs beyond the whiskers are not drawn.")
    _finish(ax, axis)


def baseline(ax: Axes, value: float, label: str, style: str = ":") -> None:
    """A level to compare with, such as what a policy earns that learns nothing."""
    ax.axhline(value, color="0.25", linestyle=style, linewidth=1.2, label=label)
    _finish(ax, {})


def one_legend(picture: Figure) -> None:
    """Replace the legends of panels that show the same series by one above them."""
    handles, labels = picture.axes[0].get_legend_handles_labels()
    for legend in filter(None, (ax.get_legend() for ax in picture.axes)):
        legend.remove()
    style: dict[str, Any] = {"ncols": len(labels), "fontsize": "small", "frameon": False}
    picture.legend(handles, labels, loc="outside upper center", **style)


def squares(ax: Axes, mdp: MDP, values: np.ndarray, **axis: Any) -> None:
    """A grid task's map, with the total of each square's `values` (S,), or a mask shaded."""
    if mdp.layout is None:
        raise ValueError(f"{mdp.label} is not laid out on a grid: it has no map.")
    image = draw_values(ax, mdp.layout, values, total=True)
    if values.dtype == bool:
        image.set(cmap=ListedColormap(["white", "0.65"]), clim=(0, 1))
    else:
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    ax.set(**axis)


def _means(ax: Axes, given: Any, marks: str) -> tuple[Any, Any]:
    """Values as they are, or samples' means and the distances to their intervals' ends."""
    if np.ndim(given[0]) == 0:
        return given, None
    explain(ax, f"{marks}: 95% intervals of the mean.")
    mean, low, high = np.transpose([_estimate(np.asarray(sample)) for sample in given])
    return mean, np.array([mean - low, high - mean])


def _estimate(sample: np.ndarray) -> intervals.Estimate:
    if sample.dtype == bool:
        return intervals.share(np.count_nonzero(sample), len(sample))
    return intervals.mean(sample)


def _finish(ax: Axes, axis: Mapping[str, Any]) -> None:
    ax.set(axisbelow=True, **axis)
    ax.grid(axis="y", alpha=0.25)
    if any(ax.get_legend_handles_labels()[1]):
        ax.legend(fontsize="small", frameon=False)
