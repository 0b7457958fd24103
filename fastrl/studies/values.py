"""The values of an agent's parameter among which `calibrate` chooses."""

import inspect
import math
import numbers
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.theory.parameters import LARGEST_M

STEPS = 16  # Values in each doubling, so that neighbours are about 4% apart.
REACH = 1024  # How far a search of real numbers goes to each side of the agent's own value.


def values_of(agent: Agent, name: str, own: Any, bounds: tuple[Any, Any] | None) -> list[Any]:
    """The values that the agent accepts within the bounds, rising. `own` is the one that it has."""
    checks.choice(f"{agent.name} parameter", name, agent.parameters)
    declared = inspect.formatannotation(agent._fields[name].type).strip("'").removesuffix(" | None")
    if declared in ("bool", "str") or isinstance(own, bool | str | tuple | np.ndarray):
        raise TypeError(f"{name} of {agent.name} is not a number, so it cannot be calibrated.")
    whole = declared == "int" or (declared != "float" and isinstance(own, numbers.Integral))
    if bounds:
        low, high = (
            checks.count(f"A bound of {name}", x, -LARGEST_M) if whole else x for x in bounds
        )
        for bound in (low, high):
            agent.replace(**{name: bound})
    elif whole:
        low, high = 1, LARGEST_M
    elif own:
        low, high = sorted([float(own) / REACH, float(own) * REACH])
    else:
        raise ValueError(
            f"{name} of {agent.label} is {own}, which gives no scale for a search. "
            "Give bounds=(low, high)."
        )
    spaced = [x for x in _spaced(low, high, whole) if low <= x <= high]
    ends = [low, high] * bool(bounds)
    values = sorted({round(x) if whole else float(x) for x in (*spaced, *ends)})
    accepted = [value for value in values if _accepts(agent, name, value)]
    if not accepted:
        agent.replace(**{name: values[0]})  # Raises the agent's own error.
    return accepted


def doublings(values: list[Any]) -> np.ndarray:
    """How far each value lies from the first, on a scale of log2. A step to or from 0 counts 1."""
    with np.errstate(divide="ignore"):
        sizes = np.log2(np.abs(np.array(values, float)))
    return np.append(0, np.cumsum(np.minimum(abs(np.diff(sizes)), 1)))


def _spaced(low: float, high: float, whole: bool) -> list[float]:
    """Geometric values of both signs, to three digits. Other bounds reuse them, and their runs."""
    most = max(abs(low), abs(high))
    least = min(abs(low), abs(high)) if low * high > 0 else 1 if whole else most / REACH
    powers = np.arange(math.floor(STEPS * math.log2(least)), STEPS * math.log2(most) + 1)
    sizes = [float(f"{size:.3g}") for size in 2 ** (powers / STEPS)]
    return [0.0, *sizes, *(-size for size in sizes)]


def _accepts(agent: Agent, name: str, value: Any) -> bool:
    try:
        agent.replace(**{name: value})
    except ValueError:
        return False
    return True
