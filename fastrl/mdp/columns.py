"""Dynamics from flat columns of outcomes. All sparse constructors use it."""

from typing import Any, NamedTuple

import numpy as np

from fastrl.mdp import limits, validation
from fastrl.mdp.arguments import boolean, numeric, require
from fastrl.mdp.dynamics import Dynamics, OutcomeTable, offsets
from fastrl.mdp.space import Space


class Columns(NamedTuple):
    """One entry for each outcome, in any order."""

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    done: np.ndarray

    @classmethod
    def checked(cls, *given: Any) -> "Columns":
        """The six columns, broadcast against each other and flattened."""
        arrays = [numeric(name, column) for name, column in zip(cls._fields, given, strict=True)]
        try:
            broadcast = np.broadcast(*arrays)
        except ValueError:
            shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(cls._fields, arrays, strict=True))
            raise ValueError(f"The columns differ in length: {shapes}.") from None
        if broadcast.size == 0:
            raise ValueError("An MDP needs at least one outcome.")
        limits.check_outcomes(broadcast.size)
        for name, array in zip(cls._fields[:3], arrays, strict=False):
            _check_indices(name, array)
        arrays[-1] = boolean("done", arrays[-1])
        columns = [
            np.empty(broadcast.shape, kind) for kind in (*[np.int32] * 3, float, float, bool)
        ]
        for column, array in zip(columns, arrays, strict=True):
            column[...] = array
        return cls(*(column.ravel() for column in columns))

    def sizes(self) -> tuple[int, int]:
        """The fewest states and actions that these outcomes need."""
        return int(max(self.state.max(), self.next_state.max())) + 1, int(self.action.max()) + 1


def _check_indices(name: str, array: np.ndarray) -> None:
    """Refuse anything but whole numbers from 0 within the size limit, which int32 holds."""
    if array.dtype.kind == "f" or array.min() < 0:
        valid = np.isfinite(array) & (array >= 0) & (np.floor(array) == array)
        require(name, array, valid, "hold whole numbers from 0")
    size = int(array.max()) + 1
    limits.check_size(*((1, size) if name == "action" else (size, 1)))


def with_implied(
    space: Space, columns: Columns, options: validation.BuildOptions
) -> validation.BuildOptions:
    """`options`, in which pairs without outcomes are forbidden unless `allowed` is given.

    A state without outcomes is terminal if only `done` outcomes enter it.
    """
    _check_bounds(space, columns)
    if options.allowed is not None:
        return options
    listed = np.zeros(space.shape, dtype=bool)
    listed.ravel()[columns.state * space.n_actions + columns.action] = True
    if listed.all():
        return options
    terminal = space.terminal(options.terminal)
    missing = ~listed.any(axis=1) & ~terminal
    ending = np.zeros(space.n_states, dtype=bool)
    ending[columns.next_state[columns.done]] = True
    ending[columns.next_state[~columns.done & (columns.probability != 0)]] = False
    if (unexplained := missing & ~ending).any():
        raise ValueError(
            f"There are no outcomes for {space.state(unexplained.argmax())}. Add them, make it "
            "terminal, or number the states from 0 without gaps."
        )
    terminal |= missing
    return options._replace(allowed=listed, terminal=terminal if terminal.any() else None)


def from_columns(space: Space, columns: Columns, options: validation.BuildOptions) -> Dynamics:
    """Check `columns`, which are overwritten, and sort them into an `OutcomeTable`."""
    state, action, next_state, probability, reward, done = columns
    pair = state * space.n_actions + action
    terminal = space.terminal(options.terminal)
    usable = space.usable(options.allowed, terminal, _forbidden(space, pair, probability, reward))
    if np.count_nonzero(usable) > pair.size:  # A stray large index: fail before it costs memory.
        usable.flat[pair] = False
        raise validation.wrong_sum(space, int(usable.argmax()), 0)
    if not usable.all():
        unused = ~usable.ravel()[pair]
        if options.terminal_values is None and reward[terminal[state]].any():
            listed = terminal[state] | (~unused & (probability != 0))
            validation.check_terminal_rewards(space, terminal, state[listed], reward[listed])
        probability[unused] = reward[unused] = 0.0
    validation.check_probabilities(space, probability, lambda i: (pair[i], next_state[i]))
    validation.check_rewards(space, reward, options.bernoulli, lambda i: pair[i])
    reward += 0.0  # Turns -0.0 into 0.0.
    if options.terminal is not None:
        done |= terminal[next_state]

    outcomes = [pair, next_state.view(np.uint32), probability, reward, done]
    if not probability.all():
        possible = probability > 0
        outcomes = [column[possible] for column in outcomes]
    pair, *outcomes = _sorted_and_merged(space.n_states, outcomes)
    table = OutcomeTable(offsets(np.bincount(pair, minlength=usable.size)), *outcomes)
    _rescale(space, table, usable.ravel(), options.normalize)
    return Dynamics(
        space, terminal, usable, table.mean_reward(usable), options.bernoulli, None, table
    )


def _check_bounds(space: Space, columns: Columns) -> None:
    for name, size in ("state", space.n_states), ("action", space.n_actions):
        if (largest := getattr(columns, name).max()) >= size:
            raise ValueError(f"There is an outcome of {name} {largest}, but only {size} {name}s.")
    if columns.next_state.max() >= space.n_states:
        at = columns.next_state.argmax()
        pair = space.pair(columns.state[at] * space.n_actions + columns.action[at])
        raise ValueError(
            f"An outcome of {pair} leads to state {columns.next_state[at]}, "
            f"but the last state is {space.n_states - 1}."
        )


def _forbidden(space: Space, pair: np.ndarray, probability: np.ndarray, reward: np.ndarray) -> Any:
    """The pairs that may pay -inf, or list no other reward."""
    if reward.min() > -np.inf:
        return False
    infinite = np.isneginf(reward)
    forbidden = np.zeros(space.n_states * space.n_actions, dtype=bool)
    forbidden[pair[infinite]] = True
    forbidden[pair[~infinite]] = False
    forbidden[pair[infinite & (probability != 0)]] = True
    reward[infinite & (probability == 0) & ~forbidden[pair]] = 0.0
    return forbidden.reshape(space.shape)


def _sorted_and_merged(n_states: int, outcomes: list[np.ndarray]) -> list[np.ndarray]:
    """Sort (pair, next state, probability, reward, done), and add up equal outcomes."""
    key = outcomes[0] * np.int64(n_states)
    key += outcomes[1]
    if (key[1:] > key[:-1]).all():
        return outcomes
    order = key.argsort(kind="stable")
    key = key[order]
    tied = key[1:] == key[:-1]
    if not tied.any():
        return [column[order] for column in outcomes]

    among_ties = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    rows = order[among_ties]
    probability, reward, done = (column[rows] for column in outcomes[2:])
    order[among_ties] = rows[np.lexsort((probability, done, reward, key[among_ties]))]
    pair, next_state, probability, reward, done = (column[order] for column in outcomes)
    same = tied & (reward[1:] == reward[:-1]) & (done[1:] == done[:-1])
    new = np.flatnonzero(np.append(True, ~same))
    return [pair[new], next_state[new], np.add.reduceat(probability, new), reward[new], done[new]]


def _rescale(space: Space, table: OutcomeTable, usable: np.ndarray, normalize: bool) -> None:
    counts = table.counts()
    filled = counts > 0
    sums = 1.0 - usable
    with np.errstate(over="ignore"):
        sums[filled] = np.add.reduceat(table.probability, table.first[:-1][filled])
    if (divisors := validation.divisors(space, sums, normalize)) is not None:
        np.divide(table.probability, divisors.repeat(counts), out=table.probability)
