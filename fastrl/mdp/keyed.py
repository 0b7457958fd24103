"""Models keyed by the user's own states and actions, as arguments of `MDP.from_columns`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.mdp import limits, names
from fastrl.mdp.search import Found, search
from fastrl.mdp.space import Space


def from_function(
    step: Any, start: Any, actions: Any, terminal: Any, max_states: int
) -> dict[str, Any]:
    """See `MDP.from_function`."""
    if not callable(step):
        raise TypeError(f"step must be a function of a state and an action, not {step!r}.")
    try:
        weights = start if isinstance(start, Mapping) else {start: 1.0}
    except TypeError:
        raise TypeError(
            "start must be a state, such as a number, a word or a tuple of them, or a dict of "
            f"states' probabilities, not {start!r}."
        ) from None
    if not callable(actions):
        actions = _action_list(actions)
    if terminal is not None and not callable(terminal):
        if isinstance(terminal, str | tuple) or not isinstance(terminal, Iterable):
            raise TypeError(f"terminal must be a list of states or a function, not {terminal!r}.")
        terminal = list(terminal)
    available = actions if terminal is None and not callable(actions) else _ask(actions, terminal)
    found = search(step, weights, available, checks.count("max_states", max_states), "step({}, {})")
    if isinstance(terminal, list):
        names.positions("terminal state", terminal, found.states)
    return _arguments(found, _sorted(found.states), _sorted(found.actions)) | {"start": weights}


def _ask(actions: Any, terminal: Any) -> Callable[[Any], Sequence[Any]]:
    """The function that lists a state's actions. A terminal state has none."""
    is_terminal = set(terminal).__contains__ if isinstance(terminal, list) else terminal

    def available(state: Any) -> Sequence[Any]:
        if is_terminal and is_terminal(state):
            return ()
        given = actions(state) if callable(actions) else actions
        return given if type(given) in (list, tuple, range) else _action_list(given)

    return available


def _action_list(actions: Any) -> list[Any]:
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise TypeError(
            f"actions must be a list, or a function that returns a state's list, not {actions!r}."
        )
    if isinstance(actions, set | frozenset):  # Its order differs from one process to the next.
        return sorted(actions, key=names.shown)
    return actions.tolist() if isinstance(actions, np.ndarray) else list(actions)


def from_outcomes(P: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """See `MDP.from_outcomes`, whose keywords are `options`."""
    table = {s: _keyed(f"P[{names.shown(s)}]", row) for s, row in _keyed("P", P).items()}
    if not table:
        raise ValueError("An MDP needs at least one outcome.")
    found = search(
        lambda s, a: table[s][a], table, lambda s: table.get(s, ()), limits.MAX_PAIRS, "P[{}][{}]"
    )
    terminal = options.get("terminal")
    states = _numbered("state", found.states, options, names.are_positions(found.states, terminal))
    renumbered = states[2] is not None and names.are_whole(states[2])  # As when all count from 1.
    keep = not renumbered or names.are_positions(found.actions, None)
    arguments = _arguments(found, states, _numbered("action", found.actions, options, keep))
    space = Space.checked(*(arguments[field] for field in Space._fields))
    declared = space.terminal(terminal)
    missing = ~declared
    missing[states[0][: len(table)]] = False
    for at in np.flatnonzero(missing[arguments["next_state"]] & ~arguments["done"]):
        raise ValueError(
            f"An outcome of {space.pair(_pair(arguments, at))} leads to "
            f"{space.state(arguments['next_state'][at])}, which has no entry in P. Check its "
            "spelling, add its entry, or name it in terminal."
        )
    given = {name: value for name, value in options.items() if value is not None}
    terminal = declared | arguments.get("terminal", False)
    return arguments | given | space._asdict() | {"terminal": terminal if terminal.any() else None}


def _pair(arguments: Mapping[str, Any], at: Any) -> int:
    return arguments["state"][at] * arguments["n_actions"] + arguments["action"][at]


def _keyed(name: str, items: Any) -> Mapping[Any, Any]:
    if isinstance(items, list | tuple | np.ndarray):
        return dict(enumerate(items))
    if not isinstance(items, Mapping):
        raise TypeError(f"{name} must be a list or a dict, not {type(items).__name__}.")
    return items


Numbering = tuple[np.ndarray, int, Sequence[Any] | None]
"""The position of each key, how many positions there are, and their names."""


def _sorted(keys: list[Any]) -> Numbering:
    """Numbers in rising order, so that 0 to n - 1 are their own positions. Others as found."""
    if not all(map(names.is_number, dict(zip(map(type, keys), keys, strict=True)).values())):
        return np.arange(len(keys)), len(keys), keys
    order = np.argsort(keys)
    return order.argsort(), len(keys), [keys[i] for i in order.tolist()]


def _numbered(kind: str, keys: list[Any], options: Mapping[str, Any], keep: bool) -> Numbering:
    """Whole numbers are positions if `keep` or if their count is declared. Other keys are names."""
    size, known = options.get(f"n_{kind}s"), options.get(f"{kind}_names")
    size = None if size is None else checks.count(f"n_{kind}s", size)
    if known is not None:
        known = names.checked(f"{kind}_names", known, size) or ()
        if not names.are_whole(keys) or set(keys) <= set(known):
            return np.array(names.positions(kind, keys, known)), len(known), known
        size = len(known)
    if keys and names.are_whole(keys) and (keep or size):
        limits.check_size(least := int(max(keys)) + 1, 1)
        if size and size < least:
            raise ValueError(f"P has {kind} {least - 1}, but there are only {size} {kind}s.")
        return np.array(keys, dtype=np.int64), size or least, known
    if size not in (None, len(keys)):
        raise ValueError(f"n_{kind}s is {size}, but P names {len(keys)} {kind}s.")
    return _sorted(keys)


def _arguments(found: Found, states: Numbering, actions: Numbering) -> dict[str, Any]:
    (state, S, state_names), (action, A, action_names) = states, actions
    if not found.columns.state.size:
        raise ValueError("An MDP needs at least one outcome, and no state has an action with one.")
    limits.check_size(S, A)
    space = Space(S, A, state_names, action_names)  # type: ignore[arg-type]
    arguments = found.columns._asdict() | space._asdict()
    for column, position in ("state", state), ("action", action), ("next_state", state):
        if (position != np.arange(position.size)).any():
            arguments[column] = position.astype(np.int32)[arguments[column]]
    counts = np.bincount(state[found.listed[0]] * A + action[found.listed[1]], minlength=S * A)
    if counts.max() > 1:
        raise ValueError(f"actions lists an action twice: {space.pair(counts.argmax())}.")
    if found.without_actions.any():
        arguments["terminal"] = np.zeros(S, dtype=bool)
        arguments["terminal"][state] = found.without_actions
    return arguments | {"allowed": counts.reshape(S, A) > 0}
