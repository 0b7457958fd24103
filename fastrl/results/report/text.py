"""Tables for people to read: plain strings, laid out for a terminal."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fastrl.results.labels import groups

MATHEMATICS = re.compile(r"((?<!\\)\$(?:\\.|[^$\\\n])+\$)")  # Splits a text at its formulas.
# Rich cannot span columns, so this placeholder marks a heading's line. `printable` escapes it.
_HEADING = "\ue000"


class TextTable(NamedTuple):
    """A table of text. Its first `labels` columns are words, and the others are numbers.

    In a terminal, a row that is one entry where the header has several is a heading.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()
    labels: int = 1


def format_number(value: Any, digits: int = 4) -> str:
    """A short form: 0.0123, 12.35, 123,457 or 1.235e12. A missing value is a dash."""
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e7:
        return f"{value:,.0f}"
    mantissa, _, exponent = f"{value + 0.0:,.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def format_interval(low: Any, high: Any, digits: int = 3) -> str:
    """An interval, as [low, high]."""
    return f"[{format_number(low, digits)}, {format_number(high, digits)}]"


def format_estimate(value: float, error: float) -> str:
    """A value ± an error, both to the error's second digit: 12.3 ± 1.5, or (1.23 ± 0.15)e12."""
    if math.isinf(value):
        return "-∞" if value < 0 else "∞"
    if not error > 1e-9 * abs(value):
        return format_number(value)
    exponent = math.floor(math.log10(max(abs(value), error)))
    exponent *= not -4 <= exponent < 7
    value, error = value / 10.0**exponent, error / 10.0**exponent
    places = max(1 - math.floor(math.log10(float(f"{error:.2g}"))), 0)
    text = f"{round(value, places) + 0.0:,.{places}f} ± {error:,.{places}f}"
    return f"({text})e{exponent}" if exponent else text


def with_headings(table: TextTable) -> TextTable:
    """The first column's entries as headings above their rows, for a terminal."""
    rows: list[Sequence[str]] = []
    for alike in groups(row[0] for row in table.rows):
        rows += [table.rows[alike[0]][:1], *(table.rows[i][1:] for i in alike)]
    return table._replace(header=table.header[1:], rows=rows, labels=table.labels - 1)


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def wrap(text: str, width: int) -> str:
    """The text in lines of at most `width`, broken at spaces and after a label's punctuation."""
    lines = []
    for paragraph in text.split("\n"):
        lines.append("")
        for word in re.split(r"(?<= )|(?<=\S\()|(?<=[,:])(?![\d ])", paragraph):
            for start in range(0, len(word.rstrip(" ")) or len(word), width):
                piece = word[start : start + width] + " " * (word[start + width :] == " ")
                if lines[-1].strip() and len(lines[-1] + piece.rstrip(" ")) > width:
                    lines.append("")
                lines[-1] += piece
    return "\n".join(line.rstrip(" ") for line in lines)


class _PlainText:
    """Text for Rich that is never read as markup, and is wrapped to its column."""

    def __init__(self, text: str) -> None:
        self.text = printable(text)

    def __rich_measure__(self, console: Any, options: Any) -> Any:
        return console.measure(console.render_str(self.text), options=options)

    def __rich_console__(self, console: Any, options: Any) -> Iterator[str]:
        yield wrap(self.text, max(options.max_width, 1))


def render(*tables: TextTable, width: int | None = None) -> str:
    """The tables, one below another, wrapped to `width` or else to the terminal's."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    plain: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
    console = Console(width=width, color_system=None, force_jupyter=False, **plain)
    headings: list[str] = []
    with console.capture() as captured:
        for table in tables:
            grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
            for i, name in enumerate(table.header):
                justify: Any = "left" if i < table.labels else "right"
                grid.add_column(_PlainText(name), justify=justify, overflow="fold")
            for row in table.rows:
                if len(row) == 1 < len(table.header):
                    headings.append("\n" * bool(grid.rows) + wrap(printable(row[0]), console.width))
                    grid.add_row(_HEADING)
                else:
                    grid.add_row(*map(_PlainText, row))
            title = [_PlainText(table.title)] if table.title else []
            for part in (*title, grid, *map(_PlainText, table.notes), ""):
                console.print(part)
    waiting, lines = iter(headings), map(str.rstrip, captured.get().splitlines())
    return "\n".join(next(waiting) if line == _HEADING else line for line in lines).rstrip()
