"""Checks of single arguments. Each returns the clean value or raises an error that names it."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


def number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    below: bool = False,
) -> float:
    """A finite number from `low` to `high`. `above` and `below` leave those ends out."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    try:
        x = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float.") from None
    inside = (x > low if above else x >= low) and (x < high if below else x <= high)
    if not (inside and math.isfinite(x)):
        limits = [f"{'above' if above else 'at least'} {low:g}"] * math.isfinite(low)
        limits += [f"{'below' if below else 'at most'} {high:g}"] * math.isfinite(high)
        if not math.isfinite(x):
            limits.insert(0, "finite")
        raise ValueError(f"{name} must be {' and '.join(limits)}, not {value}.")
    return x


def count(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """A whole number from `low` to `high`. It may be written as a float, such as 1e6."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    real: Any = value
    if not isinstance(value, numbers.Integral) and not float(real).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}.")
    whole = int(real)
    if not low <= whole <= high:
        limit = f"at least {low:,}" if whole < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, not {whole:,}.")
    return whole


def pair(name: str, value: Any, *, finite: bool = True) -> tuple[Any, Any]:
    """Two numbers, the first below the second. Without `finite`, None is an open end."""
    ends = [*value] if isinstance(value, Iterable) and not isinstance(value, str | dict) else []
    if len(ends) != 2:
        raise TypeError(f"{name} must be a pair (low, high), not {value!r}.")
    for i, widest in enumerate((-math.inf, math.inf)):
        if not finite and ends[i] in (None, widest):
            ends[i] = widest
        else:
            number(f"Each end of {name}", ends[i])
    if ends[0] >= ends[1]:
        raise ValueError(f"{name} must rise, and {ends[0]:g} is not below {ends[1]:g}.")
    return ends[0], ends[1]


def flag(name: str, value: Any) -> bool:
    """True or False, and not merely something truthy such as the text "false"."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise TypeError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def choice(kind: str, value: Any, valid: Iterable[str]) -> str:
    """One of the valid names. The error suggests the nearest."""
    names = list(valid)
    if isinstance(value, str) and value in names:
        return value
    by_lower_case = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1)
    if nearest:
        hint = f"Did you mean {by_lower_case[nearest[0]]!r}?"
    else:
        hint = f"Choose from: {', '.join(names)}." if names else "There is none to choose from."
    raise ValueError(f"Unknown {kind} {value!r}. {hint}")
