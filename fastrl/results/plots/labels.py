"""Users' labels as Matplotlib is to show them: escaped, wrapped, and shortened if they are long."""

import re
from collections.abc import Iterable

import matplotlib as mpl
from matplotlib.font_manager import FontProperties

from fastrl.results.labels import distinct, groups
from fastrl.results.report import markup
from fastrl.results.report.text import MATHEMATICS, printable, wrap

MAX_LINES = 2
_CHARACTER_WIDTH = 0.56  # The mean, as a share of the font's size.
_CUT = "…"


def points(size: str | float) -> float:
    """A font's size, such as "small", in points."""
    return FontProperties(size=size).get_size_in_points()


def characters(inches: float, size: str | float = "medium") -> int:
    """How many characters of a font fit into a width."""
    return max(int(72 * inches / (_CHARACTER_WIDTH * points(size))), 8)


def escape_label(text: str, width: int = 60, math: bool = False) -> str:
    """A label that Matplotlib will show as it is, wrapped to `width` characters.

    With `math`, what stands between dollar signs is mathematics, and a label that has some is not
    wrapped.
    """
    math = math and bool(MATHEMATICS.search(text))
    shown = printable(text) if math else wrap(printable(text), width)
    if mpl.rcParams["text.usetex"]:
        return markup.escaped(shown, markup.escape_latex, math)
    if mpl.rcParams["text.parse_math"]:
        shown = markup.escaped(shown, lambda part: part.replace("$", r"\$"), math)
    # A leading underscore would hide a legend's entry.
    return f"\N{ZERO WIDTH SPACE}{shown}" if shown.startswith("_") else shown


def length(label: str) -> int:
    """About how many characters wide an escaped label is drawn. A command counts as one."""
    shown = MATHEMATICS.sub(lambda found: re.sub(r"\\[a-zA-Z]+", "x", found[0][1:-1]), label)
    return max(map(len, shown.split("\n")))


def fitted(labels: Iterable[str], width: int, math: bool = False) -> dict[str, str]:
    """Each label, escaped, in about two lines of `width`. Different labels stay different.

    One that is too long loses the parts that it shares with all others that begin alike, and then
    its middle.
    """
    given = list(dict.fromkeys(labels))
    parts = [re.split(r"(?<=[ (\[,:])(?! )", label) for label in given]
    short = list(given)
    for alike in groups(own[0] for own in parts):
        shared = set.intersection(*({_bare(part) for part in parts[i]} for i in alike))
        for i in alike:
            if _is_long(given[i], width) and not (math and MATHEMATICS.search(given[i])):
                kept = (_CUT if _bare(part) in shared else part for part in parts[i][1:])
                rest = re.sub(f"{_CUT}+", _CUT, "".join(kept))
                short[i] = _cut(parts[i][0] + rest if len(alike) > 1 else given[i], width)
    short = distinct(short, [{}] * len(short))
    return {old: escape_label(new, width, math) for old, new in zip(given, short, strict=True)}


def _bare(part: str) -> str:
    return part.rstrip(" ,)]")


def _is_long(text: str, width: int) -> bool:
    return wrap(text, width).count("\n") >= max(MAX_LINES, text.count("\n") + 1)


def _cut(text: str, width: int) -> str:
    """The text, without as much of its middle as it has too much."""
    shown, keep = text, min(len(text), MAX_LINES * width) // 2
    while _is_long(shown, width) and (keep := keep - 1) > 0:
        shown = f"{text[:keep]}{_CUT}{text[-keep:]}"
    return shown
