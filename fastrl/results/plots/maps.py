"""Values, policies and visits, drawn on the grid of a task that has one."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.mdp import Layout
from fastrl.results import Results
from fastrl.results.plots import figures
from fastrl.results.stats import metrics

KEPT_FOR = {"value": "q", "policy": "policy", "visits": "visits"}
_WALL = "0.82"


def plot_maps(results: Results, what: str, math: bool, ax: Axes | Figure | None) -> Axes:
    """See `Results.plot_map`."""
    kept = KEPT_FOR[checks.choice("map", what, KEPT_FOR)]
    cells = metrics.cells_of(results)
    if isinstance(ax, Axes) and len(cells) > 1:
        raise ValueError(f"One Axes holds one map, not {len(cells):,}. Take a cell with select().")
    for cell in cells:
        if cell.layout is None:
            raise ValueError(f"{metrics.labels(cell)[0]} is not laid out on a grid: it has no map.")
    maps = [_by_state(cell, kept) for cell in cells]
    envs = [metrics.labels(cell)[0] for cell in cells]
    rows, columns = cells[0].layout.shape
    axes = figures.axes_for(ax, len(cells), (4.2, 0.7 + 3 * np.clip(rows / columns, 0.4, 1.3)))
    scales: dict[str, Any] = {}
    for axis, cell, values, env in zip(axes, cells, maps, envs, strict=True):
        if what == "policy":
            draw_policy(axis, cell.layout, values)
        else:
            image = draw_values(axis, cell.layout, values, total=what == "visits")
            scale = scales.setdefault(env, SymLogNorm(1) if what == "visits" else Normalize())
            ends = [*image.get_clim(), *([scale.vmin, scale.vmax] if scale.scaled() else [])]
            scale.vmin, scale.vmax = min(ends), max(ends)
            image.set_norm(scale)
    figures.set_titles(axes, list(map(metrics.name_of, cells)), math)
    for axis in axes if what != "policy" else ():  # Only now are the scales complete.
        axis.figure.colorbar(axis.images[-1], cax=axis.inset_axes((1.03, 0, 0.04, 1)), label=what)
    return axes[0]


def draw_values(ax: Axes, layout: Layout, values: ArrayLike, *, total: bool = False) -> Any:
    """Colour each square of a grid by its states' values. Walls are grey.

    Args:
        ax: Where to draw.
        layout: An MDP's `layout`.
        values: One for each state, (S,).
        total: Whether to add the values of states that share a square, in place of their mean.

    Returns:
        The image, for a colour bar.

    >>> image = draw_values(Figure().add_subplot(), maze.layout, fr.solve(maze).v)
    """
    squares = _by_square(layout, np.asarray(values, float), total=total)
    return _draw_squares(ax, squares, mpl.colormaps[mpl.rcParams["image.cmap"]])


def draw_policy(ax: Axes, layout: Layout, policy: ArrayLike) -> None:
    """Draw a policy as arrows on a grid, averaged over each square's states.

    Args:
        ax: Where to draw.
        layout: An MDP's `layout`.
        policy: Actions, (S,), or their probabilities, (S, A).

    >>> draw_policy(Figure().add_subplot(), maze.layout, fr.solve(maze).policy)
    """
    shares = np.asarray(policy)
    if shares.ndim == 1:
        shares = shares[:, None] == np.arange(len(layout.moves))
    if not ax.images:
        blank = _by_square(layout, np.zeros(len(layout.cells)))
        _draw_squares(ax, blank, mpl.colors.ListedColormap(["white"]))
    for move in np.unique(layout.moves, axis=0):
        share = _by_square(layout, shares[:, (layout.moves == move).all(axis=1)].sum(axis=1))
        rows, columns = np.nonzero(share > 0)
        size = share[rows, columns]
        if move.any():
            down, right = 0.48 * np.outer(move / np.hypot(*move), size)
            geometry: dict[str, Any] = {"units": "xy", "angles": "xy", "scale_units": "xy"}
            ax.quiver(columns, rows, right, down, scale=1, width=0.05, minlength=0, **geometry)
        else:
            for row, column, area in np.column_stack([rows, columns, size]):
                ax.add_patch(mpl.patches.Circle((column, row), 0.16 * area**0.5, color="#bd1f01"))


def _by_state(cell: Results, kept: str) -> np.ndarray:
    """The mean over runs: (S,), or for a policy the share of each action, (S, A)."""
    array = cell.array(kept)
    if array.ndim > (2 if kept == "policy" else 3):
        array = array[:, 0]  # The first stage.
    if kept == "policy":
        actions = range(len(cell.layout.moves))
        return np.stack([(array == action).mean(axis=0) for action in actions], axis=1)
    return (array.max(axis=2) if kept == "q" else array.sum(axis=2)).mean(axis=0)


def _by_square(layout: Layout, values: np.ndarray, *, total: bool = False) -> np.ndarray:
    """(rows, columns), with NaN for a wall."""
    if values.shape != (len(layout.cells),):
        raise ValueError(f"This map has {len(layout.cells)} states, not values of {values.shape}.")
    placed = layout.cells[:, 0] >= 0
    index, size = np.ravel_multi_index(layout.cells[placed].T, layout.shape), np.prod(layout.shape)
    counts, sums = np.bincount(index, minlength=size), np.bincount(index, values[placed], size)
    squares = sums if total else sums / np.maximum(counts, 1)
    return np.where(counts, squares, np.nan).reshape(layout.shape)


def _draw_squares(ax: Axes, squares: np.ndarray, colours: Any) -> Any:
    image = ax.imshow(squares, cmap=colours.with_extremes(bad=_WALL), interpolation="nearest")
    ax.spines[:].set_visible(True)
    for axis, size in zip((ax.yaxis, ax.xaxis), squares.shape, strict=True):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        if max(squares.shape) <= 40:
            axis.set_ticks(np.arange(size - 1) + 0.5, minor=True)
    ax.tick_params(which="both", length=0, labelsize="small")
    ax.grid(False)
    ax.grid(which="minor", color="0.5", alpha=0.3, linewidth=0.5)
    return image
