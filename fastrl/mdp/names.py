"""Names of states and actions, which are any hashable values, and their forms in files."""

import difflib
import numbers
import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

Names = tuple[Any, ...]


def checked(
    argument: str, names: Iterable[Hashable] | None, size: int | None = None
) -> Names | None:
    """`names` as a tuple of distinct values, `size` of them if that is given."""
    if names is None:
        return None
    try:
        given = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
        distinct = None if isinstance(names, str) else len(set(given))
    except TypeError:
        distinct = None
    if distinct is None:
        raise TypeError(f"{argument} must be a list of names, such as words or tuples.")
    if size not in (None, len(given)):
        raise ValueError(f"{argument} must hold {size} names, not {len(given)}.")
    if distinct < len(given):
        raise ValueError(f"{argument} holds {shown(Counter(given).most_common(1)[0][0])} twice.")
    return given


def is_number(name: Any) -> bool:
    return isinstance(name, numbers.Real) and not isinstance(name, bool)


def plain(name: Any) -> Any:
    """A name that JSON can hold: text, a number, a flag, None or a tuple of them.

    Any other value becomes its text.
    """
    if isinstance(name, tuple):
        return tuple(map(plain, name))
    if isinstance(name, np.generic):
        name = name.item()
    return name if name is None or type(name) in (str, int, float, bool) else str(name)


def from_json(name: Any) -> Any:
    """The inverse of `plain`, after JSON has turned its tuples into lists."""
    return tuple(map(from_json, name)) if isinstance(name, list) else name


def shown(name: Any) -> str:
    """A name as a message shows it."""
    return repr(plain(name))


def texts(names: Sequence[Any]) -> list[str]:
    """Distinct text for each name. Those that read alike, as 1 and "1" do, gain their positions."""
    written = [str(plain(name)) for name in names]
    counts = Counter(written)
    return [text if counts[text] == 1 else f"{text} #{i}" for i, text in enumerate(written)]


def storable(names: Sequence[Any] | None) -> list[Any] | None:
    """The names as a file keeps them."""
    if names is None:
        return None
    kept = list(map(plain, names))
    return kept if len(set(kept)) == len(kept) else texts(names)


def positions(kind: str, wanted: Iterable[Any], names: Sequence[Any]) -> list[int]:
    """Where each of `wanted` is in `names`, itself or as its text, such as "(1, 2)"."""
    index = dict(zip(names, range(len(names)), strict=True))
    by_text: dict[str, int] = {}
    found = []
    for name in wanted:
        if not isinstance(name, Hashable) or (at := index.get(name)) is None:
            by_text = by_text or {text: i for i, text in enumerate(texts(names))}
            if (at := by_text.get(text := str(plain(name)))) is None:
                raise ValueError(f"Unknown {kind} {shown(name)}. {_hint(text, names, by_text)}")
        found.append(at)
    return found


def _hint(text: str, names: Sequence[Any], by_text: dict[str, int]) -> str:
    lower = {known.lower(): at for known, at in by_text.items()}
    if nearest := difflib.get_close_matches(text.lower(), lower, n=1):
        return f"Did you mean {shown(names[lower[nearest[0]]])}?"
    return f"Choose from: {reprlib.repr(list(map(plain, names[:7])))[1:-1]}."


def are_whole(keys: Iterable[Any]) -> bool:
    return all(is_number(key) and key >= 0 and key % 1 == 0 for key in keys)


def are_positions(states: Sequence[Any], terminal: Any) -> bool:
    """Whether distinct `states`, with those that the argument `terminal` adds, are 0 to n - 1."""
    if states == range(len(states)) or states == list(range(len(states))):
        return True
    more = list(terminal) if np.iterable(terminal) else [] if terminal is None else [terminal]
    if more and all(isinstance(flag, bool | np.bool_) for flag in more):
        more = list(range(len(more)))
    return are_whole(both := [*states, *more]) and max(both) < len(set(both))
