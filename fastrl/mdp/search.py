"""The outcomes of a model function, found by breadth-first search over its states."""

import reprlib
import struct
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastrl.mdp import limits
from fastrl.mdp.columns import Columns
from fastrl.mdp.names import shown

_BATCH = 4096  # Outcomes kept as Python objects before they are packed into arrays.
_OUTCOME = "(probability, next_state, reward, done)"


class Found(NamedTuple):
    """The states and actions in the order found, and columns that hold their positions."""

    states: list[Any]
    actions: list[Any]
    columns: Columns
    without_actions: np.ndarray  # (S,) bool: it has none, or only `done` outcomes enter it
    listed: tuple[np.ndarray, np.ndarray]  # The state and the action of each pair that was tried.


def search(
    step: Callable[[Any, Any], Any],
    roots: Iterable[Any],
    actions: Collection[Any] | Callable[[Any], Collection[Any]],
    max_states: int,
    call: str,
) -> Found:
    """Call `step` once for each pair that can be reached. `call` formats a pair for messages.

    A state is not searched from if only `done` outcomes enter it, and an outcome of probability 0
    finds no state. The loop costs about as much as a simple `step`, so it calls little else.
    """
    states = list(roots)
    index = {state: s for s, state in enumerate(states)}
    final: dict[Any, int] = {}  # The next states of `done` outcomes, numbered -1, -2, ...
    find, varying = index.get, actions if callable(actions) else None
    available: Any = actions
    tried: list[Any] = []
    n_tried: list[int] = []
    targets: list[int] = []
    probabilities: list[float] = []
    rewards: list[float] = []
    ends: list[int] = []
    batches: list[list[np.ndarray]] = []
    n_outcomes = 0

    for state in states:
        if varying:
            available = varying(state)
            tried += available
            n_tried.append(len(available))
        for action in available:
            try:
                outcomes = step(state, action)
                if type(outcomes) is not list:
                    outcomes = _as_list(outcomes, call, state, action)
            except Exception as error:
                error.add_note(f"In {_called(call, state, action)}.")
                raise
            try:
                for probability, next_state, reward, done in outcomes:
                    if done:
                        if done != 1:
                            raise ValueError
                        if not probability:
                            continue
                        target = final.setdefault(next_state, ~len(final))
                    elif (target := find(next_state)) is None:  # type: ignore[assignment]
                        if not probability:
                            continue
                        index[next_state] = target = len(states)
                        states.append(next_state)
                    targets.append(target)
                    probabilities.append(probability)
                    rewards.append(reward)
            except (TypeError, ValueError):
                raise _malformed(_called(call, state, action), outcomes) from None
            ends.append(len(targets))
        if len(targets) > _BATCH:
            limits.check_outcomes(n_outcomes := n_outcomes + len(targets))
            _check_growth(states, max_states)
            batches.append(_packed(ends, targets, probabilities, rewards))
    _check_growth(states, max_states)
    batches.append(_packed(ends, targets, probabilities, rewards))

    counts, target_of, *numbers = map(np.concatenate, zip(*batches, strict=True))
    listed_actions = _distinct(tried if varying else available)
    number = {action: a for a, action in enumerate(listed_actions)}
    action_of = np.fromiter(map(number.__getitem__, tried if varying else available), np.int32)
    if not varying:
        action_of, n_tried = np.tile(action_of, len(states)), [len(available)] * len(states)
    state_of = np.arange(len(states), dtype=np.int32).repeat(n_tried)
    renumbered = np.array([index.setdefault(state, len(index)) for state in final], np.int32)
    is_done = target_of < 0
    target_of[is_done] = renumbered[~target_of[is_done]]
    without_actions = np.bincount(state_of, minlength=len(index)) == 0
    columns = state_of.repeat(counts), action_of.repeat(counts), target_of, *numbers, is_done
    listed = state_of, action_of
    return Found(list(index), listed_actions, Columns(*columns), without_actions, listed)


def _packed(*lists: list[Any]) -> list[np.ndarray]:
    """Empty the lists into arrays: each pair's count of outcomes, and the outcomes' fields."""
    arrays = []
    for code, values in zip("iidd", lists, strict=True):
        try:  # Several times as fast as np.array.
            arrays.append(np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code))
        except struct.error:
            wrong = next((x for x in values if not hasattr(x, "__float__")), values)
            raise TypeError(
                f"Each outcome must be {_OUTCOME}, but a "
                f"{'probability' if values is lists[2] else 'reward'} is {reprlib.repr(wrong)}."
            ) from None
        values.clear()
    return [np.diff(arrays[0], prepend=0), *arrays[1:]]


def _distinct(actions: Iterable[Any]) -> list[Any]:
    try:
        return list(dict.fromkeys(actions))
    except TypeError as error:
        raise TypeError(f"Actions must be hashable, as words and tuples are: {error}.") from None


def _called(call: str, state: Any, action: Any) -> str:
    return call.format(shown(state), shown(action))


def _as_list(outcomes: Any, call: str, state: Any, action: Any) -> list[Any]:
    try:
        listed = list(islice(iterator := iter(outcomes), limits.MAX_YIELDED))
    except TypeError:
        if isinstance(outcomes, Iterable):
            raise
        raise _malformed(_called(call, state, action), [outcomes]) from None
    if len(listed) == limits.MAX_YIELDED and next(iterator, None) is not None:
        raise ValueError(
            f"{_called(call, state, action)} yields over {limits.MAX_YIELDED:,} outcomes. "
            "Cut off the tail of its distribution, or return a list if it does end."
        )
    return listed


def _malformed(called: str, outcomes: list[Any]) -> Exception:
    """The error for the first of `outcomes` that the search could not read."""
    for outcome in outcomes:
        text = reprlib.repr(outcome)
        if isinstance(outcome, str | Mapping) or np.shape(np.array(outcome, object))[:1] != (4,):
            break
        _, next_state, _, done = outcome
        if np.ndim(done) or done not in (True, False, None):
            return TypeError(f"{called} must list {_OUTCOME}, with done true or false, not {text}.")
        try:
            hash(next_state)
        except TypeError:
            return TypeError(
                f"{called} leads to {reprlib.repr(next_state)}, which cannot be a state because "
                "it is not hashable. Use tuples in place of lists and arrays."
            )
    return TypeError(f"{called} must list {_OUTCOME}, not {text}.")


def _check_growth(states: list[Any], max_states: int) -> None:
    """Refuse too many states, or ever longer ones, which would exhaust memory sooner."""
    try:
        too_long = len(repr(states[-1])) > limits.MAX_STATE_LENGTH + 10 * len(repr(states[0]))
    except (RecursionError, ValueError):  # Nested too deeply, or a number with too many digits.
        too_long = True
    if too_long:
        raise ValueError(
            f"The states grow without end: {_some(states[:4])}, and so on to one of over "
            f"{limits.MAX_STATE_LENGTH:,} characters. Keep the history out of the state."
        )
    if len(states) > max_states:
        raise ValueError(
            f"The search found over {max_states:,} states, from {_some(states[:2])} to "
            f"{_some(states[-3:])}. Bound whatever keeps growing, and round any floats in a state. "
            "If the model really is this large, raise max_states."
        )


def _some(states: list[Any]) -> str:
    return ", ".join(shown(state)[:200] for state in states)
