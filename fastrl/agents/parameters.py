"""Declaring an agent's parameters, with the checks that their values must pass.

A default of None means that the parameter is optional, or that `defaults` sets it for each task.
`unless` names another parameter that takes its place: giving both is refused.
"""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.mdp.arguments import boolean, frozen, numeric
from fastrl.theory.parameters import LARGEST_M
from fastrl_kernels.hooks import TIE_RULES

_BY_ANNOTATION: dict[str, Callable[[str, Any], Any]] = {
    "float": checks.number,
    "int": partial(checks.count, low=-(2**63), high=2**63 - 1),
    "bool": checks.flag,
}


def parameter(default: Any, check: Callable[[str, Any], Any], *, unless: str = "") -> Any:
    """A parameter whose value is `check(name, given)`, which raises if it is bad."""
    return dataclasses.field(default=default, metadata={"check": check, "unless": unless})


def number(
    default: float | None = None,
    low: float = -np.inf,
    high: float = np.inf,
    *,
    above: bool = False,
    below: bool = False,
    unless: str = "",
) -> Any:
    """A finite number from `low` to `high`. `above` and `below` leave those ends out."""
    check = partial(checks.number, low=low, high=high, above=above, below=below)
    return parameter(default, check, unless=unless)


def positive(default: float | None = None, high: float = np.inf, *, unless: str = "") -> Any:
    """A number above 0."""
    return number(default, 0, high, above=True, unless=unless)


def failure_probability(default: float | None = None) -> Any:
    """A number strictly between 0 and 1."""
    return number(default, 0, 1, above=True, below=True)


def count(
    default: int | None = None, low: int = 1, high: int = LARGEST_M, *, unless: str = ""
) -> Any:
    """A whole number from `low` to `high`."""
    return parameter(default, partial(checks.count, low=low, high=high), unless=unless)


def one_of(*names: str) -> Any:
    """One of these words; by default the first."""
    return parameter(names[0], partial(checks.choice, valid=names))


def tie_rule(default: str = "keep") -> Any:
    """How to choose among the best actions: "keep", "redraw" or "first"."""
    return parameter(default, partial(checks.choice, valid=TIE_RULES))


def value_table() -> Any:
    """A number, or an array of them: (S, A) or, by stage, (H, S, A)."""
    return parameter(None, checked_values)


def mask(*, by_state: bool = False) -> Any:
    """A boolean array: (S, A), and also (S,) if `by_state` or else (H, S, A)."""
    return parameter(None, partial(_mask, axes=(1, 2) if by_state else (2, 3)))


def recovery_rule() -> Any:
    """The word "learned", or an action for each state."""
    return parameter(None, _recovery_rule)


def cleaned(field: dataclasses.Field[Any], value: Any) -> Any:
    """A parameter's value, checked as it was declared or else by its annotation."""
    if value is None and field.default is None:
        return None
    kind = inspect.formatannotation(field.type).strip("'").removesuffix(" | None")
    if check := field.metadata.get("check") or _BY_ANNOTATION.get(kind):
        return check(field.name, value)
    if isinstance(value, np.ndarray | list):
        value = np.array(value, order="C")
        if value.dtype.kind in "biuf":
            return frozen(value)
    elif _is_plain(value):
        return value
    raise TypeError(f"{field.name} must be a number, a flag, text, None or an array of numbers.")


def _is_plain(value: Any) -> bool:
    """Whether its `repr` tells it from any other value, as a fingerprint needs."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.generic | None)


def checked_values(name: str, value: Any) -> float | np.ndarray:
    """A number, or a read-only float array, (S, A) or (H, S, A)."""
    array = np.array(numeric(name, value), np.float64, order="C")
    return _with_axes(name, array, (2, 3)) if array.ndim else checks.number(name, array.item())


def _mask(name: str, value: Any, axes: tuple[int, ...]) -> np.ndarray:
    return _with_axes(name, boolean(name, value), axes)


def _with_axes(name: str, array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    if array.ndim not in axes:
        shapes = " or ".join(("(S,)", "(S, A)", "(H, S, A)")[n - 1] for n in axes)
        raise ValueError(f"{name} must have shape {shapes}, not {array.shape}.")
    return frozen(array)


def _recovery_rule(name: str, value: Any) -> str | np.ndarray:
    if isinstance(value, str):
        return checks.choice(f"{name} rule", value, ["learned"])
    given = numeric(name, value)
    if given.ndim != 1 or given.dtype == bool:
        raise ValueError(f'{name} must be "learned" or list one action for each state.')
    for s in np.flatnonzero(~np.isfinite(given) | (given != np.floor(given))):
        raise ValueError(f"{name}[{s}] is {given[s]}, which is not an action.")
    return frozen(given.astype(np.int64))
