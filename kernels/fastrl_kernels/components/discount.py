"""How the planners discount, so that they end at gamma 1 too."""

import math
from typing import Any

from fastrl_kernels.compiler.objects import Component

_LONGEST = 10**4  # The effective horizon at gamma 1, if the task has no stages.
_MOST_HORIZONS = 64  # They shrink a change by e^-64, which is far below any value's rounding.


class Discount(Component):
    """The discount of each pair, and `rate`, the inverse of the effective horizon.

    A change of a few roundoffs, once discounted, may round back to itself and circle for ever. So a
    plan ends after `most_rounds`, by when exact arithmetic would have left no change.

    At gamma 1 without stages, a model may have cycles whose values are infinite or undetermined.
    So a pair that costs less than a thousandth of the reward range is discounted by 0.9999, and no
    state is worth less than 10,000 steps of the worst reward. Every cycle then either contracts or
    falls to that floor. Where every step that does not end the episode costs more, plans are exact.
    """

    def __init__(self, task: Any, gamma: float) -> None:
        self.gamma, self.rate = float(gamma), 1.0 - gamma
        self.floor: Any = None
        self.most_rounds = _MOST_HORIZONS / self.rate if gamma < 1 else math.inf
        if task.states_per_stage:
            self.rate = max(self.rate, 1 / task.horizon)
        elif gamma == 1:
            self.gamma, self.rate = 1 - 1 / _LONGEST, 1 / _LONGEST
            self.floor = _LONGEST * (min(task.reward_range[0], 0.0) - task.noise)
            self.least_cost = task.reward_scale / 1000

    def of(self, reward: float) -> float:
        """The discount after a step with this mean reward."""
        if self.floor is not None and reward < -self.least_cost:
            return 1.0
        return self.gamma

    def floored(self, value: float) -> float:
        """The value, or the floor if there is one and it is higher."""
        if self.floor is not None:
            return max(value, self.floor)
        return value
