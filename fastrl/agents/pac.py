"""Bounds on values, and the parameters that keep a PAC promise.

docs/model-based-agents.md derives the rules that the model-based agents use.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastrl import theory
from fastrl.agents.priors import (
    allowed_pairs,
    discounted_steps,
    initial_values,
    optimistic_values,
    require_discount,
    steps_left,
)
from fastrl.agents.task import Task
from fastrl.theory.parameters import LARGEST_M


def value_bound(agent: Any, task: Task) -> float:
    """The default `v_max`, V_MAX. At gamma 1 without stages, the agent must have been given one."""
    if getattr(agent, "v_max", None) is None:
        require_discount(agent, task, ", or v_max")
    return task.value_range[1]


def finite_value_bound(task: Task) -> float:
    """The same or, where that is infinite, the largest reward."""
    return task.value_range[1] if task.value_range[1] < math.inf else task.reward_range[1]


def discount_rate(task: Task) -> float:
    """The inverse of the effective horizon: 1 - gamma or, by stage, 1 over the sum of gamma^h."""
    return 1 / float(discounted_steps(task)[0]) if task.states_per_stage else 1 - task.gamma


def noisy_width(task: Task, width: float) -> float:
    """The width of a range that is as sub-Gaussian as one of this width with the task's noise.

    A variable in a range of width w has the scale w / 2, and the squares of scales add.
    """
    return math.hypot(width, 2 * task.noise) or task.reward_scale


def value_width(task: Task, v_max: float | None) -> float:
    """The width of the range of values, which a given `v_max` may narrow."""
    if not (rate := discount_rate(task)):  # Values may have no lower bound, so this is a guess.
        return max((v_max or 0.0) - min(task.reward_range[0], 0.0), task.reward_scale)
    widest = task.reward_scale / rate
    if v_max is None or not task.value_range[0] < v_max < task.value_range[1]:
        return widest
    return min(v_max - task.value_range[0], widest)


def planning_accuracy(task: Task, share: float) -> float:
    """A share of the widest range of values, and at most a quarter of the run's epsilon."""
    widest = share * task.reward_scale / (discount_rate(task) or 1)
    return min(widest, (task.epsilon or math.inf) / 4)


def published_interval(agent: Any, task: Task, tails: int = 2) -> tuple[int, float, float]:
    """The default `m`, L = ln(tails S A m / delta) at delta = 0.05, and the bonus on values.

    The bonus is sqrt(L / 2) times the range of values (Strehl and Littman 2008), here as a share of
    the reward range. It shrinks only until a pair has m samples, so by default m is where it falls
    to 0.01, and at least 5,000. It is 5,000 if the agent's `bonus` is given.
    """
    width = noisy_width(task, value_width(task, agent.v_max)) / task.reward_scale
    events, m = tails * int(_pairs(agent, task).sum()) / 0.05, agent.m or 5000
    for _ in range(3 if agent.m is None and agent.bonus is None else 0):  # m is in its logarithm.
        enough = (100 * agent.scale * width) ** 2 * math.log(events * m) / 2
        m = math.ceil(min(max(enough, 5000), LARGEST_M))
    return m, math.log(events * m), width * math.sqrt(math.log(events * m) / 2)


def _pairs(agent: Any, task: Task) -> np.ndarray:
    return allowed_pairs(agent, task) & ~task.terminal[:, None]


def default_lag(m: int) -> float:
    """0, the published rule, unless m is so large that runs must leap."""
    return 0.05 if m > 10**5 else 0.0


class PACTarget(NamedTuple):
    """What an agent with `delta` must promise, as the arguments of the rules in `fr.theory`.

    Under a finite horizon, `gamma` is the discount with the same effective horizon, `n_states`
    counts one stage, and `n_pairs` all of them. docs/theory.md shows that the rules then hold.
    `epsilon` is the run's, and `reward_span` is widened to cover the agent's first values.
    """

    n_states: int
    n_pairs: int
    gamma: float
    epsilon: float
    delta: float
    reward_span: float

    @classmethod
    def of(cls, agent: Any, task: Task) -> Self:
        """The target of an agent's `delta` and the run's `epsilon`."""
        finite = task.criterion == "finite_horizon"
        if finite and agent.one_state and not task.has_stages:
            task = task.unrolled()  # Only for its effective horizon.
        faults = {
            "Gaussian noise, since it needs bounded rewards": task.noise,
            "the average reward": task.criterion == "average",
            "a finite horizon, unless it acts by stage": finite and not task.states_per_stage,
            "gamma 1 without a horizon": not discount_rate(task),
        }
        for fault in (fault for fault, holds in faults.items() if holds):
            raise ValueError(f"{agent.label} has no PAC promise under {fault}. Give m, not delta.")
        if task.epsilon is None:
            raise ValueError(f"{agent.label} needs the run's epsilon to set its parameters.")
        pairs = _pairs(agent, task)
        if task.states_per_stage:
            first = optimistic_values(agent, task)[pairs]
            per_step = first / steps_left(task)[pairs.nonzero()[0]]
            span = np.ptp([*task.reward_range, per_step.min(), per_step.max()])
            gamma = 1 - discount_rate(task)
            return cls(task.states_per_stage, per_step.size, gamma, task.epsilon, agent.delta, span)
        values = [0.0] * bool(task.terminal.any())
        if hasattr(agent, "v_max"):
            values.append(task.value_range[1] if agent.v_max is None else agent.v_max)
        if getattr(agent, "initial_q", None) is not None:
            first = initial_values(agent, task, 0.0)[pairs]
            values += [first.min(), first.max()]
        span = np.ptp([*task.reward_range, *np.multiply(values, 1 - task.gamma)])
        return cls(task.n_states, int(pairs.sum()), task.gamma, task.epsilon, agent.delta, span)

    @property
    def value_span(self) -> float:
        """The width of a range that holds every value."""
        return self.reward_span / (1 - self.gamma)

    def r_max(self, **changes: Any) -> theory.Parameters:
        """R-MAX's m and epsilon1 for this target, or for a stricter one."""
        return theory.r_max_parameters(**self._asdict() | changes)

    def intervals(self, reward_scale: float) -> dict[str, Any]:
        """`m`, `epsilon1` and a `bonus` on values, for intervals that hold at every count to m."""
        m = LARGEST_M
        for _ in range(3):  # m appears in its own logarithm. Each round's m is enough.
            m, epsilon1 = self.r_max(delta=self.delta / (2 * m))
        deviation = math.sqrt(math.log(4 * self.n_pairs * m / self.delta) / 2)
        return {"bonus": deviation * self.value_span / reward_scale, "m": m, "epsilon1": epsilon1}
