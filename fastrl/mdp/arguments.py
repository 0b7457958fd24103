"""Checks of arrays and tags, for all packages."""

from collections.abc import Mapping
from typing import Any

import numpy as np

TOLERANCE = 1e-5
"""Probabilities that sum to within this of 1 are rescaled."""

ROUNDING = 16 * np.finfo(float).eps
"""Sums within this of 1 are left alone, so that checking an MDP again changes no bit of it."""


def frozen(array: np.ndarray) -> np.ndarray:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def numeric(name: str, value: Any) -> np.ndarray:
    """`value` as an array of real numbers, not copied if it is one."""
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist(), dtype=float)  # Its items may be arrays.
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not values of type {array.dtype}.")
    return array


def boolean(name: str, value: Any) -> np.ndarray:
    """`value` as a new boolean array. 0 and 1 will do for false and true."""
    array = numeric(name, value)
    mask = array.astype(bool, order="C")
    if array.dtype != bool:
        require(name, array, mask == array, "hold true or false")
    return mask


def shaped(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same array, if it has this shape."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}.")
    return array


def require(name: str, array: np.ndarray, valid: np.ndarray, rule: str) -> None:
    """Refuse the first entry of `array` that is not `valid`. `rule` says what it must be."""
    if not valid.all():
        raise ValueError(f"{name} must {rule}, not {array[~valid].flat[0]}.")


def checked_tags(tags: Any) -> dict[str, Any]:
    """A copy of `tags`, whose values must each fit in a cell of a table."""
    if tags is None:
        return {}
    if not isinstance(tags, Mapping):
        raise TypeError(f"tags must be a dict, not {tags!r}.")
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in tags.items()}
    for name, value in plain.items():
        if not isinstance(name, str) or not isinstance(value, str | int | float | None):
            raise TypeError(f"tags must map names to numbers or text, not {name!r} to {value!r}.")
    return plain


def scalars(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that can be tags: numbers, flags and single lines of text."""
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in parameters.items()
        if isinstance(value, int | float | np.number | np.bool_)
        or (isinstance(value, str) and "\n" not in value)
    }


def describe(name: str, parameters: Mapping[str, Any]) -> str:
    """A label such as `taxi(slip=0.1)`."""
    listed = ", ".join(f"{key}={value}" for key, value in parameters.items())
    return f"{name}({listed})" if listed else name
