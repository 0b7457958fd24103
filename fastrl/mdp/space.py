"""The states and actions of an MDP, and the checks of the arguments that refer to them.

Among names that are text, such as "-1", "0" and "1", a number may be a name or a position.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.mdp import limits, names
from fastrl.mdp.arguments import ROUNDING, TOLERANCE, boolean, frozen, numeric, require, shaped


class Space(NamedTuple):
    """The states and actions of an MDP: how many, and their names if they have any."""

    n_states: int
    n_actions: int
    state_names: names.Names | None = None
    action_names: names.Names | None = None

    @classmethod
    def checked(
        cls, n_states: int, n_actions: int, state_names: Any = None, action_names: Any = None
    ) -> "Space":
        if n_states < 1 or n_actions < 1:
            raise ValueError("An MDP needs at least one state and one action.")
        limits.check_size(n_states, n_actions)
        states = names.checked("state_names", state_names, n_states)
        actions = names.checked("action_names", action_names, n_actions)
        return cls(n_states, n_actions, states, actions)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    def state(self, s: Any) -> str:
        """State `s` as a message names it."""
        return f"state {names.shown(self.state_names[s])}" if self.state_names else f"state {s}"

    def pair(self, pair: Any) -> str:
        """Pair number `s * A + a` as a message names it."""
        s, a = divmod(int(pair), self.n_actions)
        action = names.shown(self.action_names[a]) if self.action_names else a
        return f"{self.state(s)}, action {action}"

    def positions(self, argument: str, states: Iterable[Any]) -> list[int]:
        """The positions of `states`. A number is a position, unless some name is a number."""
        known, last = self.state_names, self.n_states - 1
        if not known:  # The keys of a table in TOML are always text.
            states = (int(s) if isinstance(s, str) and s.isdecimal() else s for s in states)
            return [checks.count(argument, s, 0, last) for s in states]
        states = list(states)
        if any(map(names.is_number, states)) and not any(map(names.is_number, known)):
            states = [
                known[checks.count(argument, s, 0, last)] if names.is_number(s) else s
                for s in states
            ]
        return names.positions(f"{argument} state", states, known)

    def _is_one_state(self, value: Any) -> bool:
        """Whether `value` is one state. Among tuples as names, a tuple of numbers is."""
        if isinstance(value, tuple | frozenset):
            known = self.state_names or ()
            if value in known or str(names.plain(value)) in known:
                return True
            of_numbers = bool(value) and all(map(names.is_number, value))
            return of_numbers and any(isinstance(name, tuple) for name in known)
        return isinstance(value, str) or not np.iterable(value)

    def start(self, start: Any, terminal: np.ndarray) -> np.ndarray:
        """The start distribution (S,), from a state, a distribution or a dict of probabilities.

        It is all 0 if `start` is empty, or is left to a first state that is terminal.
        """
        if isinstance(start, np.ndarray) and start.ndim == 0:
            start = start.item()
        weights = np.zeros(self.n_states)
        if start is None:
            weights[0] = terminal.all() or not terminal[0]
        elif isinstance(start, dict | np.ndarray) and not len(start):
            return weights
        elif isinstance(start, Mapping):
            weights[self.positions("start", start)] = numeric("start", list(start.values()))
            weights = self._distribution(weights)
        elif self._is_one_state(start):
            weights[self.positions("start", [start])] = 1.0
        else:
            weights = self._distribution(start)
        if weights[terminal].any():
            state = self.state(np.argmax(terminal & (weights > 0)))
            raise ValueError(f"start puts mass on {state}, which is terminal.")
        return weights

    def _distribution(self, start: Any) -> np.ndarray:
        weights = numeric("start", start).astype(float) + 0.0  # Adding 0 turns -0.0 into 0.0.
        if weights.shape != (self.n_states,):
            raise ValueError(
                f"start must be a state or a distribution of shape ({self.n_states},), "
                f"not of shape {weights.shape}."
            )
        if not (weights >= 0).all():
            s = np.argmin(weights >= 0)
            raise ValueError(f"start gives {self.state(s)} the probability {weights[s]}.")
        total = weights.sum()
        if not abs(total - 1) <= TOLERANCE:
            raise ValueError(f"start sums to {total:.10g}, not 1.")
        return weights / total if abs(total - 1) > ROUNDING else weights

    def terminal(self, terminal: Any) -> np.ndarray:
        """The mask (S,) of terminal states, from a mask or from states."""
        mask = np.zeros(self.n_states, dtype=bool)
        if terminal is None:
            return mask
        if isinstance(terminal, np.ndarray) and terminal.dtype == bool:
            return shaped("A terminal mask", terminal, mask.shape).copy()
        if hasattr(terminal, "tolist"):
            terminal = terminal.tolist()
        given = [terminal] if self._is_one_state(terminal) else list(terminal)
        if given and all(isinstance(flag, bool | np.bool_) for flag in given):
            return self.terminal(np.array(given))
        states = self.positions("terminal", given)
        if len(states) == self.n_states > len(set(states)) and max(states) <= 1:
            raise ValueError(
                "terminal holds a 0 or 1 for each state. Give a mask as booleans, or list each "
                "terminal state once."
            )
        mask[states] = True
        return mask

    def terminal_values(self, values: Any, terminal: np.ndarray) -> np.ndarray | None:
        """The values (S,), which are 0 outside the terminal states. None if all are 0."""
        if values is None:
            return None
        if isinstance(values, Mapping):
            states = self.positions("terminal_values", values)
            if others := [s for s in states if not terminal[s]]:
                raise ValueError(
                    f"terminal_values has {self.state(others[0])}, which is not terminal."
                )
            given = np.zeros(self.n_states)
            given[states] = [checks.number("terminal_values", x) for x in values.values()]
        else:
            given = numeric("terminal_values", values)
        if given.shape not in ((), terminal.shape):
            raise ValueError(
                f"terminal_values must be a number, a dict or of shape (S,) = {terminal.shape}, "
                f"not {given.shape}."
            )
        if given.any() and not terminal.any():
            raise ValueError("terminal_values is given, but no state is terminal. Give terminal.")
        kept = np.where(terminal, given.astype(float), 0.0) + 0.0
        require("terminal_values", kept, np.isfinite(kept), "be finite")
        return frozen(kept) if kept.any() else None

    def noise(self, noise: Any, usable: np.ndarray) -> np.ndarray | None:
        """The rewards' noise (S, A), which is 0 outside the `usable` pairs. None if all is 0."""
        given = numeric("noise", 0 if noise is None else noise)
        if given.shape not in ((), self.shape) or given.dtype == bool:
            raise ValueError(
                f"noise must be a standard deviation, or an array of them of shape (S, A) = "
                f"{self.shape}, not {given.shape or noise}."
            )
        if not given.any():
            return None
        kept = np.where(usable, given.astype(float), 0.0) + 0.0
        require("noise", kept, np.isfinite(kept) & (kept >= 0), "be finite and at least 0")
        return frozen(np.ascontiguousarray(kept)) if kept.any() else None

    def usable(self, allowed: Any, terminal: np.ndarray, forbidden: Any = False) -> np.ndarray:
        """The mask (S, A) of the pairs that can be taken. Terminal states have none."""
        mask = np.ones(self.shape, dtype=bool) if allowed is None else boolean("allowed", allowed)
        if mask.shape != self.shape:
            raise ValueError(f"allowed must have shape (S, A) = {self.shape}, not {mask.shape}.")
        mask &= ~(forbidden | terminal[:, None])
        if not mask.all() and (stuck := ~(mask.any(axis=1) | terminal)).any():
            raise ValueError(
                f"Every action is forbidden in {self.state(stuck.argmax())}. "
                "Allow one, or make the state terminal."
            )
        return mask


def numbers_to_names(state_names: Sequence[str] | None, arguments: Mapping[str, Any]) -> Any:
    """`arguments`, with each state's number read as a name. A table's user knows no positions."""
    named = _named_numbers(state_names)
    all_numeric = bool(named) and len(named) == len(state_names or ())
    return _map_states(arguments, lambda s: named.get(s, str(s) if all_numeric else s))


def refuse_ambiguous(state_names: Sequence[str] | None, arguments: Mapping[str, Any]) -> None:
    """Refuse a state that `arguments` give by a number which is the name of another state."""
    if not state_names or all(value is None for value in arguments.values()):
        return
    named = _named_numbers(state_names)

    def check(number: float) -> None:
        if (name := named.get(number)) and state_names.index(name) != number:
            raise ValueError(
                f"The number {number} may be a position or the state named {name!r}, which is "
                f"at position {state_names.index(name)}. Give the state's name, as text."
            )

    _map_states(arguments, check)


def _named_numbers(state_names: Sequence[Any] | None) -> dict[float, str]:
    named = {}
    for name in (name for name in state_names or () if isinstance(name, str)):
        with suppress(ValueError):
            named[float(name.replace("\u2212", "-").replace(",", "."))] = name
    return named


def _map_states(arguments: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """Convert the states given by number in `start`, `terminal` and `terminal_values`."""

    def converted(state: Any) -> Any:
        return convert(state) if names.is_number(state) else state

    mapped = {k: converted(v) if k in ("start", "terminal") else v for k, v in arguments.items()}
    if np.iterable(terminal := arguments.get("terminal")) and not isinstance(terminal, str):
        mapped["terminal"] = list(map(converted, terminal))
    for name in "start", "terminal_values":
        if isinstance(values := arguments.get(name), Mapping):
            mapped[name] = {converted(state): x for state, x in values.items()}
    return mapped
