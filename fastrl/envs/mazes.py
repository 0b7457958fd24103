"""Grid tasks drawn as text, and how an agent moves and slips on any grid."""

import textwrap
from collections.abc import Mapping

import numpy as np

from fastrl import checks
from fastrl.envs.registry import GAMMA, MapError, environment, pairs
from fastrl.mdp import MDP, Layout

UP, DOWN, LEFT, RIGHT = range(4)
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
_SIDEWAYS = np.array([(LEFT, RIGHT), (LEFT, RIGHT), (UP, DOWN), (UP, DOWN)])


@environment
def maze(
    text: str,
    slip: float = 0.0,
    step_reward: float = -1.0,
    rewards: Mapping[str, float] | None = None,
    terminal: str = "G",
    *,
    slip_rule: str = "extra_step",
    gamma: float = GAMMA,
) -> MDP:
    """Your own map: `#` is a wall, `.` or a space is open, `S` a start and `G` a goal.

    The states are the open cells, row by row, and the start is uniform over the `S` cells.
    Actions 0 to 3 go up, down, left and right.

    Args:
        text: The map, with a line for each row.
        slip: The probability of a step at a right angle to the move, half of it to each side.
        step_reward, rewards: What landing on a cell pays: by default, and by its character.
        terminal: The characters of the cells that end an episode.
        slip_rule: "extra_step" takes that step after the move. "sideways" takes it in place of the
            move, as in Russell and Norvig's grid.

    >>> fr.envs.maze("S.G", rewards={"G": 10}).rewards[1]
    array([-1., -1., -1., 10.])
    """
    if not isinstance(text, str) or not isinstance(terminal, str):
        raise TypeError("text and terminal must be strings.")
    if not isinstance(rewards, Mapping | None):
        raise TypeError(f"rewards must map characters to numbers, not {rewards!r}.")
    cell_rewards = {}
    for symbol, value in (rewards or {}).items():
        if not isinstance(symbol, str) or len(symbol) != 1 or symbol == "#":
            raise ValueError(f"rewards must be keyed by the characters of cells, not {symbol!r}.")
        cell_rewards[symbol] = checks.number(f"rewards[{symbol!r}]", value)
    grid = _parse(text, {*"#. SG", *terminal, *cell_rewards})
    cells = grid[grid != "#"]
    if "S" not in cells:
        raise MapError("The maze has no start. Mark one or more cells with S.")
    entry_reward = np.full(cells.size, checks.number("step_reward", step_reward))
    for symbol, value in cell_rewards.items():
        entry_reward[cells == symbol] = value
    is_terminal = np.isin(cells, list(terminal))
    return grid_mdp(grid != "#", cells == "S", is_terminal, entry_reward, slip, gamma, slip_rule)


def _parse(text: str, known: set[str]) -> np.ndarray:
    """The characters (rows, columns), without the indentation and the blank lines around them."""
    lines = textwrap.dedent("\n".join(text.splitlines())).strip("\n").split("\n")
    width = max(len(line.rstrip()) for line in lines)
    if width == 0:
        raise MapError("The maze is empty.")
    for number, line in enumerate(lines, 1):
        if len(line) < width:
            raise MapError(
                f"Row {number} of the maze has {len(line)} cells, but the longest has {width}. "
                "Fill it with . or #."
            )
        if not known.issuperset(line[:width]):
            column, symbol = next((i, c) for i, c in enumerate(line, 1) if c not in known)
            raise MapError(
                f"Row {number}, column {column} of the maze holds {symbol!r}. Use # . S and G, "
                "or give it a meaning in rewards= or terminal=."
            )
    return np.array(lines, dtype=f"U{width}").view("U1").reshape(len(lines), width)


def grid_mdp(
    is_open: np.ndarray,
    starts: np.ndarray,
    terminal: np.ndarray,
    entry_reward: np.ndarray,
    slip: float,
    gamma: float,
    slip_rule: str = "extra_step",
) -> MDP:
    """The MDP of moves among the open cells of a grid. The other arrays go by state, (S,)."""
    state, action = pairs(starts.size, 4, 3)
    layout = open_cells(is_open)
    final, probability = slipping(neighbours(layout), slip, slip_rule)
    columns = state, action, final, probability, entry_reward[final]
    start = starts / starts.sum()
    return MDP.from_columns(
        *columns, gamma, start=start, terminal=terminal, terminal_values=0, layout=layout
    )


def open_cells(is_open: np.ndarray) -> Layout:
    """The layout whose states are the true cells of a mask, numbered row by row."""
    return Layout((is_open.shape[0], is_open.shape[1]), np.argwhere(is_open), MOVES)


def neighbours(layout: Layout) -> np.ndarray:
    """Where each move leads from each cell, (cells, 4). A blocked move stays."""
    here = np.arange(len(layout.cells))
    row, column = layout.cells.T + 1
    number = np.full(np.add(layout.shape, 2), -1)
    number[row, column] = here
    beside = number[row[:, None] + MOVES[:, 0], column[:, None] + MOVES[:, 1]]
    return np.where(beside < 0, here[:, None], beside)


def slipping(
    steps: np.ndarray, slip: float, rule: str = "extra_step"
) -> tuple[np.ndarray, np.ndarray]:
    """The final cells (cells, 4, 3) of each move, and their three probabilities.

    After the intended step comes, with probability slip / 2 for each side, one at a right angle.
    This reconstructs the diagonal moves of Mann (2012), Section 6.3. Under the rule "sideways",
    that step is taken in place of the intended one.
    """
    slip = checks.number("slip", slip, 0, 1)
    intended = steps[:, :, None]
    sideways = checks.choice("slip_rule", rule, ("extra_step", "sideways")) == "sideways"
    astray = steps[:, _SIDEWAYS] if sideways else steps[intended, _SIDEWAYS]
    final = np.concatenate([intended, astray], axis=2)
    return final, np.array([1 - slip, slip / 2, slip / 2])
