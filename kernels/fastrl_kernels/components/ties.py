"""How a policy chooses among actions that are equally good."""

from typing import ClassVar

from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.hooks import TIE_RULES


class TieBreaker(Component):
    """A part that follows a rule for ties. The rule is compiled in.

    Args:
        ties: "keep" draws one of the best actions, and keeps it until a value is written. "redraw"
            draws at every step. "first" takes the lowest.
    """

    static: ClassVar[tuple[str, ...]] = ("redraws", "takes_first")

    def __init__(self, ties: str) -> None:
        if ties not in TIE_RULES:
            raise ValueError(f"ties must be one of {', '.join(TIE_RULES)}, not {ties!r}.")
        self.redraws, self.takes_first = ties == "redraw", ties == "first"
