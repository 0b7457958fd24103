"""The picture of a scaling fit."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from fastrl import checks
from fastrl.results.plots import figures, style
from fastrl.results.report.text import format_number
from fastrl.results.stats.curves import TIME_AXES
from fastrl.results.stats.scaling import Scaling
from fastrl.theory import Bound, slides_order

Point = dict[str, Any]
_WITH_ORDERS = ("delayed_q", "r_max", "mbie")
_MAX_TICKS = 8
_MARKERS = "os^Dv"  # For lines that a style gives one colour.
_THEORY: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
_ORDER: dict[str, Any] = {"linewidth": 1.5, "solid_capstyle": "butt", "gid": "order"}
_OPEN: dict[str, Any] = {"linestyle": ":", "linewidth": 0.8, "alpha": 0.6}


def plot_scaling(scaling: Scaling, theory: Any, math: bool, target: Axes | Figure | None) -> Axes:
    """See `Scaling.plot`."""
    fits, everywhere = scaling.fits.to_pylist(), scaling.points.to_pylist()
    series = {fit["line"]: [p for p in everywhere if p["line"] == fit["line"]] for fit in fits}
    bounds = _bounds_by_line(theory, series, scaling.by)
    (ax,) = figures.axes_for(target, 1)
    ax.set(xscale="log", yscale="log")
    colours, handles, notes, keys, bars = style.colours(list(series)), {}, {}, {}, []
    orders: dict[float, list[Any]] = {}  # The colours of the lines that have each exponent.
    for fit in fits:
        name, colour = fit["line"], colours[fit["line"]]
        x, y, low, high = (
            np.array([point[column] for point in series[name]])
            for column in ("x", "value", "low", "high")
        )
        bars.append((x, low, high, colour))
        marker = _MARKERS[sum(bar[-1] == colour for bar in bars[:-1]) % len(_MARKERS)]
        ax.plot(x, y, marker, color=colour, markersize=4.5)
        ax.plot(x, np.exp(fit["intercept"] + fit["slope"] * np.log(x)), color=colour)
        label = f"slope {fit['slope']:.2f}"
        label += "" if np.isnan(fit["low"]) else f" [{fit['low']:.2f}, {fit['high']:.2f}]"
        label += ", but not a power law" * (fit["power_law"] is False)
        handles[name] = Line2D([], [], color=colour, marker=marker, markersize=4.5)
        notes[name] = label
        for values in bounds[name]:
            if all(isinstance(value, Bound) and value.explicit for value in values):
                key = f"bound at its value: {values[0].source}".removesuffix(": ")
                (keys[key],) = ax.plot(x, values, color=colour, **_THEORY)
            else:
                slope = round(np.polyfit(np.log(x), np.log(values), 1)[0], 2)
                orders.setdefault(slope, []).append(colour)
    if _draw_intervals(ax, bars):
        keys["an interval with an open end"] = Line2D([], [], color=style.grey(0.7), **_OPEN)
    if len(ticks := sorted({point["x"] for point in everywhere})) <= _MAX_TICKS:
        ax.set_xticks(ticks, [format_number(tick) for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
    if orders:
        draw_orders(
            ax,
            [
                (
                    slope,
                    f"slope {format_number(slope)}",
                    own[0] if len({*own}) == 1 else style.grey(0.7),
                )
                for slope, own in orders.items()
            ],
        )
    style.grid(ax)
    figures.legend([ax], handles, keys, inside=target is ax, math=math, notes=notes)
    figures.label_axes([ax], [scaling.by], [scaling.label])
    return ax


def draw_orders(ax: Axes, orders: Sequence[tuple[float, str, Any]]) -> None:
    """Add a strip below all that log-log axes hold, with a short line for each order of growth.

    An order has no constant, and so no height. Each is given as (exponent, label, colour).
    """
    (left, right), (bottom, top) = np.log(ax.get_xlim()), np.log(ax.get_ylim())
    height, width = 0.4 * (top - bottom), (right - left) / len(orders)
    for minor in (False, True):  # The strip has no ticks.
        ticks = ax.get_yticks(minor=minor)
        ax.set_yticks(ticks[np.log(ticks) >= bottom], minor=minor)
    floor = bottom - height
    ax.axhspan(
        np.exp(floor),
        np.exp(bottom - 0.08 * height),
        color=style.grey(0.06),
        zorder=1.6,
        linewidth=0,
    )
    words: dict[str, Any] = {"fontsize": "x-small", "ha": "center"}
    title = "orders of growth: slopes only, not heights"
    ax.text(np.exp((left + right) / 2), np.exp(bottom - 0.11 * height), title, va="top", **words)
    for i, (exponent, label, colour) in enumerate(sorted(orders, key=lambda order: order[0])):
        run = min(0.7 * width, 0.45 * height / max(abs(exponent), 1e-9)) * np.array([-0.5, 0.5])
        middle = left + (i + 0.5) * width
        y = floor + 0.5 * height + exponent * run
        ax.plot(np.exp(middle + run), np.exp(y), color=colour, **_ORDER)
        ax.text(np.exp(middle), np.exp(floor + 0.03 * height), label, va="bottom", **words)
    ax.set(xlim=np.exp([left, right]), ylim=np.exp([floor, top]))


def _draw_intervals(ax: Axes, bars: Sequence[tuple[Any, ...]]) -> bool:
    """Draw each (x, low, high, colour). Returns whether an interval runs off the axis."""
    ends = np.concatenate([ax.get_ylim(), *(end for bar in bars for end in bar[1:3])])
    usable = ends[np.isfinite(ends) & (ends > 0)]
    bottom, top = ax.set_ylim(usable.min(), usable.max())
    for x, low, high, colour in bars:
        closed, shown = (low >= bottom) & (high <= top), np.clip([low, high], bottom, top)
        for chosen, look in ((closed, {}), (~closed, _OPEN)):
            ax.vlines(x[chosen], shown[0, chosen], shown[1, chosen], colors=[colour], **look)
    return bool(((ends < bottom) | (ends > top)).any())


def _bounds_by_line(
    theory: Any, series: Mapping[str, Sequence[Point]], by: str
) -> dict[str, list[list[Any]]]:
    """For each line, the values of each of its bounds at its points."""
    for name in theory if isinstance(theory, Mapping) else ():
        checks.choice("agent", name, {*series, *(points[0]["agent"] for points in series.values())})
    found = {}
    for name, points in series.items():
        own = theory
        if isinstance(theory, Mapping):
            own = theory.get(name, theory.get(points[0]["agent"]))
        several = own if isinstance(own, list | tuple) else [own]
        found[name] = [values for each in several if (values := _bound(each, points, by))]
    if theory is True and not any(found.values()):
        raise ValueError(
            f"theory=True knows the orders of {', '.join(_WITH_ORDERS)} only. "
            "Give an exponent, or a function of a point."
        )
    return found


def _bound(theory: Any, points: Sequence[Point], by: str) -> list[Any]:
    if theory is True:
        theory = points[0]["kind"] if points[0]["kind"] in _WITH_ORDERS else None
    if theory is None or theory is False:
        return []
    if isinstance(theory, str):
        if by in TIME_AXES:
            raise ValueError(
                f"The order of {theory} does not depend on the {by}. Give an exponent."
            )
        arguments = ("n_states", "n_actions", "gamma", "epsilon")
        values = [slides_order(theory, *(point[name] for name in arguments)) for point in points]
    elif isinstance(theory, numbers.Real):
        values = [(point["x"] / points[0]["x"]) ** theory for point in points]
    elif callable(theory):
        values = [theory(point) for point in points]
    else:
        raise TypeError(f"theory must be True, a name, an exponent or a function, not {theory!r}.")
    for value in values:
        checks.number("A bound", value, 0, above=True)
    return values
