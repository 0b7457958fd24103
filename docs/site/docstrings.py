"""A Sphinx extension that reads our docstrings as `help` shows them.

They are plain text with Google's sections. Backticks mark code, an indented block is a formula or
a listing, and docs/NAME.md is a page. Nothing else is markup, so V* and |x| need no escapes.
"""

import re
from itertools import groupby

from sphinx.application import Sphinx

SECTION = re.compile(r"(Args|Keyword Args|Attributes|Returns|Yields|Raises|Examples?):$")


def as_rst(lines: list[str]) -> list[str]:
    """The docstring as reStructuredText, with its sections left for Napoleon."""
    converted, in_section = [], False
    for blank, group in groupby(lines, key=lambda line: not line.strip()):
        block = list(group)
        indented = block[0].startswith(" ")
        if not (blank or indented):
            in_section = bool(SECTION.match(block[0]))
        if blank or any(line.lstrip().startswith(">>>") for line in block):
            converted += block
        elif indented and not in_section:
            converted += [".. code-block:: text", "", *block]
        else:
            converted += _prose("\n".join(block)).split("\n")
    return converted


def _prose(text: str) -> str:
    parts = re.split(r"(`[^`]+`)(?=(\w?))", text)  # Text, code, and the letter that follows code.
    parts[::3] = map(_escaped, parts[::3])
    parts[2::3] = ["\\ " * bool(letter) for letter in parts[2::3]]
    return "".join(parts)


def _escaped(text: str) -> str:
    text = re.sub(r"[*|\\]|_\b", r"\\\g<0>", text)
    text = re.sub(
        r"^( +)((?:\\\*)+)(?=\w+:)", lambda m: m[1] + m[2].replace("\\", ""), text, flags=re.M
    )
    text = re.sub(r"(?<=: )(?=\w\.(\s|$))", r"\\", text)  # "scale: c." starts no lettered list.
    return re.sub(r"\b(docs/[\w-]+)\.md\b", r":doc:`/\1`", text)


def _convert(
    app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    lines[:] = as_rst(lines)
    # On these lines Napoleon would take the words before a colon for a type.
    typed = [i + 1 for i, line in enumerate(lines[:-1]) if line in ("Returns:", "Yields:")]
    for i in typed + [0] * (kind in ("attribute", "property") and bool(lines)):
        lines[i] = re.sub(r":(?= |$)(?=[^`]*(`[^`]*`[^`]*)*$)", " |colon|", lines[i])


def setup(app: Sphinx) -> None:
    app.config.rst_prolog = ".. |colon| unicode:: 0x3A\n   :ltrim:\n"
    app.connect("autodoc-process-docstring", _convert, priority=400)  # Before Napoleon's 500.
