"""A family of MDPs, whose parameters are the coordinates of a unit cube."""

import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.running import grids

DIGITS = 4  # Real values are rounded to so many digits of their range, for short labels.

Member = tuple[float, ...]  # A value for each parameter.


class Family:
    """The members `function(**parameters)` within `bounds = {name: (low, high)}`."""

    def __init__(self, function: Callable[..., Any], bounds: Mapping[str, Any]) -> None:
        if not callable(function):
            raise TypeError(
                "family must be a function that makes an MDP from its parameters, such as "
                f"fr.envs.azar, not a {type(function).__name__}."
            )
        if not isinstance(bounds, Mapping) or not bounds:
            raise TypeError(f"bounds must be like {{'gap': (0.01, 0.5)}}, not {bounds!r}.")
        self._function, self.names = function, list(bounds)
        declared = inspect.signature(function).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared.values()):
            for name in bounds:
                checks.choice("parameter of the family", name, declared)
        self._ranges = []
        for name, given in bounds.items():
            low, high = checks.pair(f"bounds[{name!r}]", given)
            if whole := _is_whole(declared.get(name), low, high):
                low, high = (checks.count(f"A bound of {name}", x, -(2**53)) for x in (low, high))
            self._ranges.append((low, high, whole))

    def member(self, point: np.ndarray) -> Member:
        """The values at a point. A positive range of tenfold or more is spaced geometrically."""
        values = []
        for share, (low, high, whole) in zip(point.tolist(), self._ranges, strict=True):
            start, end = low - whole / 2, high + whole / 2
            if geometric := 0 < 10 * low <= high:
                value = start * (end / start) ** share
            else:
                value = start + (end - start) * share
            digits = DIGITS - 1 - math.floor(math.log10(value if geometric else high - low))
            value = {0: low, 1: high}.get(share, round(value, 0 if whole else digits))
            values.append((int if whole else float)(min(max(value, low), high)))
        return tuple(values)

    def parameters(self, member: Member) -> dict[str, float]:
        return dict(zip(self.names, member, strict=True))

    def make(self, member: Member) -> Any:
        """The member's environment, with its parameters in its tags and its label."""
        parameters = self.parameters(member)
        texts = {name: f"{name}={value}" for name, value in parameters.items()}
        try:
            axes = {name: [value] for name, value in parameters.items()}
            env = grids.checked_env(grids.product(self._function, {}, axes)[0])
        except Exception as error:
            error.add_note(f"While making the member {', '.join(texts.values())}.")
            raise
        label = env.label or "per_seed"
        missing = [text for name, text in texts.items() if f"{name}=" not in label]
        return env.replace(label=f"{label} [{', '.join(missing)}]" if missing else label)


def _is_whole(parameter: inspect.Parameter | None, low: Any, high: Any) -> bool:
    """By the annotation, or else the default, or else bounds such as (2, 20) but not (0, 1)."""
    if parameter and parameter.annotation is not parameter.empty:
        kind = inspect.formatannotation(parameter.annotation).strip("'").removesuffix(" | None")
        if kind in ("int", "float"):
            return kind == "int"
    if parameter and isinstance(parameter.default, float):
        return False
    return high > 1 and all(isinstance(end, numbers.Integral) for end in (low, high))
