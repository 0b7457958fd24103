"""What plots take from Matplotlib's style settings, and the fonts that they are saved with."""

import functools
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

_COLOURS = mpl.color_sequences["petroff10"]  # Chosen to be told apart by colour-blind readers.
_DASHES = ("-", "--", "-.")  # Dotted lines have a meaning of their own.


def is_set(setting: Any) -> bool:
    """Whether the user's style changes one of Matplotlib's settings."""
    return bool(mpl.rcParams[setting] != mpl.rcParamsDefault[setting])


def lines(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A `color` and any other properties of a line, for each distinct name.

    They follow the style's cycle. One of colours alone is repeated with dashes, if need be. Too
    many names for that take their colours from a colour map, in order.
    """
    distinct = list(dict.fromkeys(names))
    cycle: list[dict[str, Any]] = [{"color": colour} for colour in _COLOURS]
    if is_set("axes.prop_cycle"):
        given = mpl.rcParams["axes.prop_cycle"]
        cycle = [{"color": mpl.rcParams["lines.color"]} | own for own in given]
        if given.keys == {"color"} and len(distinct) > len(cycle):
            cycle = [own | {"linestyle": dashes} for dashes in _DASHES for own in cycle]
    if len(distinct) > len(cycle):
        scale = mpl.colormaps["turbo"](np.linspace(0.03, 0.97, len(distinct)))
        cycle = [{"color": tuple(colour)} for colour in scale]
    return dict(zip(distinct, cycle, strict=False))


def colours(names: Sequence[str]) -> dict[str, Any]:
    """The colours of `lines`."""
    return {name: line["color"] for name, line in lines(names).items()}


def grey(strength: float) -> Any:
    """A colour between that of the background, at 0, and that of text, at 1."""
    text = np.array(mpl.colors.to_rgb(mpl.rcParams["text.color"]))
    *face, opacity = mpl.colors.to_rgba(mpl.rcParams["axes.facecolor"])
    return tuple(strength * text + (1 - strength) * (np.array(face) if opacity else 1 - text))


def grid(ax: Axes, axis: Any = "both") -> None:
    """Add faint grid lines, unless the style has its own."""
    if not mpl.rcParams["axes.grid"]:
        ax.grid(axis=axis, alpha=0.25)


def embed_truetype(figure: Figure) -> None:
    """Make a figure's `savefig` write TrueType fonts, since many publishers refuse Type 3.

    Matplotlib has only a global setting for this, which it reads while it saves.
    """
    vars(figure).setdefault("savefig", functools.partial(_save, figure))


def _save(figure: Figure, fname: Any, **options: Any) -> None:
    # PdfPages embeds its fonts later, when it is closed, and needs the same setting throughout.
    fonts: Any = {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
    with mpl.rc_context(fonts):
        type(figure).savefig(figure, fname, **options)
