"""Tables as LaTeX and as Markdown. Text is escaped, so that it is shown as it was typed."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from fastrl.results.report.text import MATHEMATICS, TextTable, printable

Place = tuple[int, int]  # A row and a column.

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SYMBOLS = {
    **{chr(0x3B1 + i): name for i, name in enumerate(_GREEK.split()) if name != "-"},
    **dict(zip("ΓΔΘΛΞΠΣΥΦΨΩ", _CAPITALS.split(), strict=True)),
    **{"±": "pm", "≥": "geq", "≤": "leq", "†": "dagger", "∞": "infty", "≈": "approx"},
    **{"\N{GREEK LUNATE EPSILON SYMBOL}": "epsilon", "\N{MULTIPLICATION SIGN}": "times"},
    "√": "surd",
}
_LATEX = str.maketrans(
    {
        **{c: f"\\{c}" for c in "&%$#_{}"},
        **{c: f"{{{c}}}" for c in "[]*"},  # At the start of a row, they would be arguments of \\.
        **{c: f"$\\{name}$" for c, name in _SYMBOLS.items()},
        "\N{MINUS SIGN}": "$-$",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
    }
)


def escape_latex(text: str) -> str:
    """Text for LaTeX. Greek letters and common signs become commands, which pdfLaTeX needs."""
    escaped = unicodedata.normalize("NFC", text).translate(_LATEX)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # Two in a row would be joined.


def escape_markdown(text: str) -> str:
    """Text for Markdown, in which neither markup nor HTML takes effect."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def escaped(text: str, escape: Callable[[str], str], math: bool) -> str:
    """Apply `escape`, but with `math` not to what stands between dollar signs."""
    parts = MATHEMATICS.split(text) if math else [text]
    return "".join(part if i % 2 else escape(part) for i, part in enumerate(parts))


def latex(table: TextTable, bold: Collection[Place] = (), math: bool = False) -> str:
    """A `tabular` for the booktabs package. The title and the notes are comments, for a caption."""
    header, *rows = (
        " & ".join(row) + r" \\"
        for row in _entries(table, escape_latex, r"\textbf{%s}", bold, math)
    )
    comments = [f"% {_line(text)}" for text in (table.title, *table.notes) if text]
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    lines = [r"% Needs \usepackage{booktabs}.", *comments, rf"\begin{{tabular}}{{{columns}}}"]
    return "\n".join([*lines, *body, r"\end{tabular}", ""])


def markdown(table: TextTable, bold: Collection[Place] = (), math: bool = False) -> str:
    """A GitHub table, between its title and its notes."""
    header, *rows = _entries(table, escape_markdown, "**%s**", bold, math)
    rule = [":--"] * table.labels + ["--:"] * (len(header) - table.labels)
    # A bar would end the entry even within mathematics.
    lines = [[re.sub(r"(?<!\\)\|", r"\\vert ", entry) for entry in row] for row in (header, *rows)]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (lines[0], rule, *lines[1:]))
    title, *notes = (escape_markdown(_line(text)) for text in (table.title, *table.notes))
    return "\n\n".join(filter(None, [title, grid, *notes])) + "\n"


def _entries(
    table: TextTable, escape: Callable[[str], str], strong: str, bold: Collection[Place], math: bool
) -> list[Sequence[str]]:
    """The header and the rows, escaped."""

    def entry(text: str, row: int, column: int) -> str:
        if row >= 0 and column >= table.labels:
            text = re.sub(r"-(?=[\d∞])", "\N{MINUS SIGN}", text)
        shown = escaped(_line(text), escape, math)
        return strong % shown if (row, column) in bold else shown

    rows = enumerate([table.header, *table.rows], -1)
    return [[entry(text, i, j) for j, text in enumerate(row)] for i, row in rows]


def _line(text: str) -> str:
    return printable(text).replace("\n", " ")
