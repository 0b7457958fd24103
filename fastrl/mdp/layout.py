"""Where the states of a grid task lie, for drawing maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl.mdp.arguments import frozen


@dataclass(frozen=True, eq=False)
class Layout:
    """The cell of each state, with (0, 0) at the top left.

    Several states may share a cell, as in Taxi. A cell that no state has is a wall.
    """

    shape: tuple[int, int]
    """The numbers of rows and of columns."""
    cells: np.ndarray
    """(S, 2): each state's row and column, or -1, -1 for a state that is off the grid."""
    moves: np.ndarray
    """(A, 2): the step in row and column that an action intends, or 0, 0."""

    def __post_init__(self) -> None:
        rows, columns = map(int, self.shape)
        object.__setattr__(self, "shape", (rows, columns))
        for name in ("cells", "moves"):
            array = np.array(getattr(self, name), dtype=np.int32)
            if array.ndim != 2 or array.shape[1] != 2:
                raise ValueError(f"A layout's {name} must have shape (n, 2), not {array.shape}.")
            object.__setattr__(self, name, frozen(array))
        if (self.cells < -1).any() or (self.cells >= self.shape).any():
            raise ValueError(f"A layout's cells must lie on its {rows} by {columns} grid.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.to_dict() == other.to_dict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self.shape, self.cells, self.moves)

    def to_dict(self) -> dict[str, Any]:
        """The arguments as plain lists, for JSON."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}
