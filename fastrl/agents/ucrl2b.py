"""UCRL2B."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.toolkit import Facts, Task
from fastrl.agents.ucrl import UCRL


class UCRL2B(UCRL):
    """UCRL2 with empirical Bernstein intervals (Fruit, Pirotta and Lazaric 2020).

    After n samples, with L = ln(6 S A n / delta), a pair's mean reward and each of its transition
    probabilities p may be off by

        2 sqrt(Var(r) L / n) + 6 rho L / n        2 sqrt(p (1 - p) L / n) + 6 L / n

    where rho is the width of the reward range. It plans to within rho / t. `UCRL` has its loop, its
    parameters and its departures.
    """

    name = "ucrl2b"
    facts = Facts(
        "Fruit, Pirotta and Lazaric (2020)",
        "Regret Õ(√(DΓSAT)), for Γ next states",
        "O(1), and a plan when a count doubles",
        "O(S²A)",
    )

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.squares = np.zeros(task.shape)  # Of r - R_MAX, which keeps the variance's digits.

    def confidence_sets(self, task: Task) -> Any:
        return toolkit.BernsteinSets(task, self.model, 2 * self.scale, 6 * self.scale)

    def count(self, s: int, a: int, r: float, s2: int, n: int) -> None:
        self.model.add(s, a, r, s2, False, n)
        self.squares[toolkit.index(s), toolkit.index(a)] += n * (r - self.r_max) ** 2

    def widths(self, s: int, a: int, n: int) -> tuple[float, float]:
        radius = math.log(6 * self.S * self.A * (n / self.delta)) / n
        variance = self.squares[s, a] / n - (self.model.mean_reward(s, a) - self.r_max) ** 2
        bonus = 2 * math.sqrt(max(variance, 0.0) * radius) + 6 * self.rho * radius
        return self.scale * bonus, radius

    def accuracy(self) -> float:
        return self.rho / self.t
