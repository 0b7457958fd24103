"""What all plots share: panels, their titles and labels, and legends."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastrl import checks
from fastrl.results import Results
from fastrl.results.labels import groups
from fastrl.results.plots import labels, style
from fastrl.results.plots.labels import characters, escape_label, fitted
from fastrl.results.plots.style import colours as colours
from fastrl.results.stats import metrics

MAX_PANELS = 48
MAX_LEGEND_ENTRIES = 40
MAX_ROWS = 100  # Of boxes or bars, in one panel.
BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
SCALES = ("linear", "log", "symlog")
_ROW_LABEL = 36  # Characters in a line.
_MAY_GROW: weakref.WeakSet[Any] = weakref.WeakSet()  # Figures whose size the user has not set.


class PanelCells(NamedTuple):
    title: str
    cells: dict[str, Results]  # By the label that tells them apart.


def panel_column(results: Results) -> str:
    """What gets a panel each: "env", or "agent" if that takes far fewer."""
    envs, agents = (len(results.runs[column].unique()) for column in ("env", "agent"))
    return "agent" if envs > agents and (agents == 1 or envs > 12) else "env"


def arrange(results: Results, *, together: bool, by: str | None = None) -> list[PanelCells]:
    """The cells of each panel, or of one if `together`. `by` is a column that names them."""
    cells = metrics.cells_of(results)
    envs, agents = zip(*map(metrics.labels, cells), strict=True)
    titles, names = envs, agents
    if by is not None:
        checks.choice("column", by, results.runs.column_names)
        names = tuple(str(metrics.constant(cell, by)) for cell in cells)
        titles = envs if by.startswith("agent") else agents
    elif panel_column(results) == "agent":
        titles, names = agents, envs
    if together and len(set(titles)) > 1:
        names = tuple(f"{name}, {title}" for name, title in zip(names, titles, strict=True))
        titles = ("",) * len(cells)
    for clash in (group for group in groups(zip(titles, names, strict=True)) if len(group) > 1):
        first, second = (metrics.name_of(cells[i]) for i in clash[:2])
        raise ValueError(f"{by} does not tell {first} from {second}. Take one with select().")
    return [PanelCells(titles[g[0]], {names[i]: cells[i] for i in g}) for g in groups(titles)]


def panels(
    columns: int = 1, rows: int = 1, *, figure: Figure | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Lay out a grid of panels that fits a page.

    Args:
        columns, rows: The size of the grid.
        figure: An empty one to fill. By default a new one, which pyplot does not keep.
        **options: For Matplotlib's `subplots`.

    Returns:
        The figure, and its Axes as `subplots` returns them.

    >>> figure, (left, right) = panels(2, sharey=True)
    """
    figure = figure or Figure()
    figure.set_size_inches(min(3 + 3.5 * columns, 11), 0.6 + 3.1 * rows)
    figure.set_layout_engine("constrained")
    style.embed_truetype(figure)
    return figure, figure.subplots(rows, columns, **options)


def axes_for(
    target: Axes | Figure | None, count: int, size: tuple[float, float] = (4.2, 3.1)
) -> list[Axes]:
    """Axes to draw on: the one given, or `count` new ones in the figure given or in pyplot's.

    A figure keeps its size, unless that is Matplotlib's default. Then it grows to hold panels of
    `size` inches.
    """
    if isinstance(target, Axes):
        style.embed_truetype(target.get_figure(root=True))  # type: ignore[arg-type]
        return [target]
    if not isinstance(target, Figure | None):
        raise TypeError(f"ax must be Matplotlib Axes or an empty Figure, not {target!r}.")
    if count > MAX_PANELS:
        raise ValueError(
            f"This needs {count:,} panels, and one figure holds {MAX_PANELS}. "
            "Plot some of the cells with select(), or write a report."
        )
    if target is None:
        from matplotlib import pyplot

        target = pyplot.figure()
    whole = target.get_size_inches()
    if np.array_equal(whole, mpl.rcParamsDefault["figure.figsize"]):
        _MAY_GROW.add(target)
        columns = 2 if count == 4 else min(count, max(int(13 / size[0]), 1))
        needed = np.multiply(size, (columns, -(-count // columns)))
        whole = needed if count > 1 else np.maximum(whole, needed)
    else:  # The grid in which panels of that shape are largest.
        columns = max(
            range(1, count + 1), key=lambda n: min(whole / size / (n, -(-count // n))).round(6)
        )
    axes = list(panels(columns, -(-count // columns), figure=target, squeeze=False)[1].flat)
    target.set_size_inches(*whole)
    while len(axes) > count:
        axes.pop().remove()
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def axes_for_rows(
    target: Axes | Figure | None,
    names: Sequence[Sequence[str]],
    math: bool,
    *,
    notes: Sequence[Sequence[str]] | None = None,
    right: Sequence[str] = (),
) -> list[Axes]:
    """A panel for each list of names, which label its rows at y = 1, 2, ... from the top.

    `notes` go below the names, and `right` labels the rows of one panel on its other side.
    """
    if (most := max(map(len, names))) > MAX_ROWS:
        raise ValueError(f"A panel holds {MAX_ROWS} rows, not {most:,}. Take fewer with select().")
    notes = notes or [[""] * len(own) for own in names]
    every = [*(name for own in names for name in own), *right]
    shared = all(own == names[0] for own in names) and all(own == notes[0] for own in notes)
    longest = min(max(map(len, every)), _ROW_LABEL)
    lines = 1 + (max(map(len, every)) > _ROW_LABEL) + any(map(any, notes))
    margin = 0.07 * longest * (2 if right else 1 / min(len(names), 3) if shared else 1)
    axes = axes_for(target, len(names), (3.4 + margin, 1.2 + most * (0.2 + 0.14 * lines)))
    size, figure = tick_size(), axes[0].figure
    width = (
        figure.bbox.width / figure.dpi if shared and target is not axes[0] else _inches(axes[0])[0]
    )
    shown = fitted(every, min(characters(width * (0.25 if right else 0.4), size), _ROW_LABEL), math)
    for ax, own, below in zip(axes, names, notes, strict=True):
        texts = [shown[x] + f"\n({note})" * bool(note) for x, note in zip(own, below, strict=True)]
        ax.set_yticks(range(1, len(own) + 1), texts, fontsize=size)
        ax.set_ylim(len(own) + 0.5, 0.5)
        ax.tick_params(labelleft=not shared or target is ax or _is_leftmost(ax))
    if right:
        other = axes[0].secondary_yaxis("right")
        other.set_yticks(axes[0].get_yticks(), [shown[name] for name in right], fontsize=size)
    return axes


def checked_scale(name: str, scale: str | None) -> str | None:
    """An axis's scale, or None to choose one."""
    return scale if scale is None else checks.choice(f"value of {name}", scale, SCALES)


def space_ticks(ax: Axes) -> None:
    """Leave room for the numbers on a linear x axis. A narrow panel gets powers of ten."""
    room = characters(_inches(ax)[0], mpl.rcParams["xtick.labelsize"])
    ax.locator_params(axis="x", nbins=min(max(room // 8, 2), 5))
    if room < 32 and not style.is_set("axes.formatter.limits"):
        ax.ticklabel_format(axis="x", scilimits=(-3, 4), useMathText=True)


def title_size() -> Any:
    """The size of a panel's title."""
    return _font_size("axes.titlesize", "medium")


def tick_size() -> Any:
    """The size of labels that stand in place of ticks."""
    return _font_size("ytick.labelsize", "small")


def set_titles(axes: Sequence[Axes], texts: Sequence[str], math: bool = False) -> None:
    """Give each panel a title that fits its width."""
    width, taken = _inches(axes[0])[0], axes[0].yaxis.get_tightbbox()
    width = max(width - (taken.width / axes[0].figure.dpi if taken else 0), 0.6 * width)
    shown = fitted(texts, characters(width, title_size()), math)
    for ax, text in zip(axes, texts, strict=True):
        ax.set_title(shown[text], fontsize=title_size())


def label_axes(axes: Sequence[Axes], x: Sequence[str] = (), y: Sequence[str] = ()) -> None:
    """Label each panel's axes, after any legend has taken its room.

    A label of y that all panels share stands on the left. In a figure of a set size, a shared label
    of x stands at the bottom, and one of y that is too long for a panel spans them all.
    """
    size, figure = mpl.rcParams["axes.labelsize"], axes[0].figure
    width, height = (characters(inches, size) for inches in _inches(axes[0]))
    cramped = len(axes) > 1 and figure not in _MAY_GROW
    columns = sum(ax.get_position().y0 == axes[0].get_position().y0 for ax in axes)
    for i, (ax, text) in enumerate(zip(axes, x, strict=False)):
        if not (cramped and len(set(x)) == 1 and i + columns < len(axes)):
            ax.set_xlabel(escape_label(text, max(width, 16)))
    if cramped and len(set(y)) == 1 and len(y[0]) > height and columns < len(axes):
        figure.supylabel(escape_label(y[0], 2 * height + 12), fontsize=size)
        return
    for ax, text in zip(axes, y, strict=False):
        if len(axes) == 1 or len(set(y)) > 1 or _is_leftmost(ax):
            ax.set_ylabel(escape_label(text, max(height, 12)))


def legend(
    axes: Sequence[Axes],
    series: Mapping[str, Any],
    keys: Mapping[str, Any],
    *,
    inside: bool,
    math: bool = False,
    notes: Mapping[str, str] | None = None,
) -> None:
    """Add a legend of the series and of `keys` to line styles. A long one goes below.

    `notes` follow the series' names, and are never shortened.
    """
    names, title, size = list(series), None, _font_size("legend.fontsize", "small")
    if len(names) > MAX_LEGEND_ENTRIES:
        title = f"{MAX_LEGEND_ENTRIES} of {len(names):,} labels; the colours run in order"
        names = [names[round(i)] for i in np.linspace(0, len(names) - 1, MAX_LEGEND_ENTRIES)]
    handles = [*(series[name] for name in names), *keys.values()]
    figure: Any = axes[0].figure
    width, height = figure.bbox.size / figure.dpi
    room = characters(_inches(axes[0])[0], size)
    wrap_at = max(min(room if inside else characters(width, size), 78) - 10, 12)
    shown, texts = fitted(names, wrap_at, math), []
    for name in names:
        note = escape_label((notes or {}).get(name, ""), wrap_at)
        fits = labels.length(shown[name].rpartition("\n")[2]) + len(note) < wrap_at
        texts.append(shown[name] + (": " if fits else ":\n") * bool(note) + note)
    texts += [escape_label(key, wrap_at) for key in keys]
    options: dict[str, Any] = {"title": title, "fontsize": size, "title_fontsize": size}
    lengths = np.array(list(map(labels.length, texts)))
    if inside or (len(axes) == 1 and len(texts) <= 4 and lengths.max() <= 0.45 * room):
        axes[0].legend(handles, texts, frameon=False, **options)
        return

    def fit(columns: int) -> bool:
        needed = sum(column.max() + 7 for column in np.array_split(lengths, columns))
        return bool(needed <= characters(width, size))

    columns = max(filter(fit, range(1, len(texts) + 1)), default=1)
    columns = -(-len(texts) // -(-len(texts) // columns))  # No more than those rows need.
    options |= {"ncols": columns, "columnspacing": 1.2, "loc": "outside lower center"}
    below = figure.legend(handles, texts, frameon=False, **options)
    if figure in _MAY_GROW:
        figure.set_size_inches(width, height + below.get_window_extent().height / figure.dpi + 0.1)


def _font_size(setting: Any, otherwise: str) -> Any:
    return mpl.rcParams[setting] if style.is_set(setting) else otherwise


def _inches(ax: Axes) -> np.ndarray:
    """About the width and the height that a panel will have, once it is laid out."""
    figure, place = ax.figure, ax.get_subplotspec()
    below = sum(legend.get_window_extent().height for legend in figure.legends)
    whole = np.subtract(figure.bbox.size, (0, below)) / figure.dpi
    if place is None:
        return whole * ax.get_position().size
    rows, columns = place.get_geometry()[:2]
    share = whole * (len(place.colspan) / columns, len(place.rowspan) / rows)
    return share - 3 * labels.points("medium") / 72  # Ticks and labels take the rest.


def _is_leftmost(ax: Axes) -> bool:
    place = ax.get_subplotspec()
    return place is None or place.is_first_col()
