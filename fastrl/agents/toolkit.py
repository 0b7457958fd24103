"""The parts of which agents are built, yours and the built-in ones alike.

The compiled parts are imported on first use, so that listing agents loads no Numba.
docs/toolkit.md shows them at work. Hooks return these constants:

Attributes:
    QUIET: The news that the policy is unchanged.
    HERE: The news that it may have changed in the step's state, and nowhere else.
    ANYWHERE: The news that it may have changed in any state.
    TURNED: The news that some pair's `room` has changed, other than by counting down.
    MIXED: The `action` of a state in which the agent draws its action at random.
    FOREVER: The `room` of a pair from which the agent has nothing more to learn.
    EVERY: The state and the action of a `request` for samples of all pairs.
    MOST_SAMPLES: The most samples that one `request` may ask for.
"""

import importlib
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrl.agents.base import Facts
from fastrl.agents.horizons import (
    effective_horizon,
    step_budget,
    value_ceiling,
    value_floor,
    value_span,
)
from fastrl.agents.pac import (
    PACTarget,
    default_lag,
    discount_rate,
    finite_value_bound,
    noisy_width,
    planning_accuracy,
    published_interval,
    value_bound,
    value_width,
)
from fastrl.agents.parameters import (
    checked_values,
    count,
    failure_probability,
    mask,
    number,
    one_of,
    parameter,
    positive,
    recovery_rule,
    tie_rule,
    value_table,
)
from fastrl.agents.priors import (
    allowed_pairs,
    check_envelope,
    confined,
    envelope_defaults,
    exploring_table,
    initial_values,
    optimistic_values,
    require_discount,
    value_caps,
)
from fastrl.agents.sampling import MOST_SAMPLES, iteration_limit, share_of_budget, usable_pairs
from fastrl.agents.task import Task
from fastrl_kernels.hooks import ANYWHERE, EVERY, FOREVER, HERE, MIXED, QUIET, TURNED, not_inlined

if TYPE_CHECKING:
    from fastrl_kernels.components.public import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name[0] != "_":
        components = importlib.import_module("fastrl_kernels.components.public")
        if name in components.__all__:
            return getattr(components, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def greedy_table(
    task: Task,
    start: Any = 0.0,
    *,
    explore: float = 0.0,
    explore_decay: float | None = None,
    temperature: float | None = None,
    ties: str | None = None,
) -> Any:
    """A table of action values for a task. Forbidden pairs hold -inf, and terminal states 0.

    Args:
        task: What `setup` was given.
        start: The first values, a number or (S, A). By stage it may also be (H, S, A).
        explore: The probability that `act` takes a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at the nth time that `act` is called in a
            state. `observe` must then return HERE, as `write` does.
        temperature: In their place, the temperature of a softmax.
        ties: As for `QTable`. By default "redraw" if it explores, and otherwise "keep".

    Returns:
        An `ExploringQTable` if it explores, and otherwise a `QTable`.
    """
    from fastrl_kernels.components.public import ExploringQTable, QTable

    if explore and temperature:
        raise ValueError("greedy_table takes explore or temperature, not both.")
    start = checked_values("start", start)
    if (
        task.states_per_stage and np.shape(start) == task.shape
    ):  # It was made for the unrolled task.
        start = np.reshape(start, (-1, task.states_per_stage, task.n_actions))[:-1]
    values = initial_values(SimpleNamespace(initial_q=start), task, 0.0)
    if explore or temperature:
        return ExploringQTable(
            values, explore, temperature, None, explore_decay, ties=ties or "redraw"
        )
    return QTable(values, ties=ties or "keep")
