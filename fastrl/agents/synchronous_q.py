"""Synchronous Q-learning, for a generative model."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import EVERY, Facts, Task


class SynchronousQ(Agent):
    """Synchronous Q-learning (Wainwright 2019a; Li et al. 2021), for a generative model.

    Iteration k = 1, 2, ... draws one sample of every pair, and sets

        Q_k(s, a) = (1 - alpha_k) Q_{k-1}(s, a) + alpha_k (r + gamma max Q_{k-1}(s', .))
        alpha_k = 1 / (1 + (1 - gamma) k)

    Args:
        iterations: It stops after so many. By default it never does.
        alpha: A constant step size.
        decay: In its place, the step size 1 / k^decay.
        initial_q: The first values, 0 by default.

    Departures: by stage, 1 - gamma in the step size is the inverse of the sum of gamma^h.
    """

    facts = Facts(
        "Wainwright (2019a); Li et al. (2021)", "Õ(SA / (ε²(1-γ)⁴)) samples", "O(1)", "O(SA)"
    )
    criteria = ("discounted", "finite_horizon")
    checked = False
    by_stage_default = "always"

    iterations: int = toolkit.count()
    alpha: float = toolkit.positive(high=1, unless="decay")
    decay: float = toolkit.positive(high=1)
    initial_q: Any = toolkit.value_table()

    def setup(self, task: Task) -> None:
        if self.alpha is None and self.decay is None:
            toolkit.require_discount(self, task, ", or alpha or decay")
        self.q = toolkit.SynchronousTable(toolkit.initial_values(self, task, 0.0))
        self.gamma, self.rate = task.gamma, toolkit.discount_rate(task)
        self.k, self.last = 0, toolkit.iteration_limit(self, task)
        self.alpha_k = self.weight = 0.0

    def request(self, rng: toolkit.Random) -> tuple[int, int, int]:
        self.q.refresh()
        self.k += 1
        if self.decay is not None:
            self.alpha_k = self.k**-self.decay
        elif self.alpha is not None:
            self.alpha_k = self.alpha
        else:
            self.alpha_k = 1 / (1 + self.rate * self.k)
        self.weight = self.alpha_k * self.gamma
        return EVERY, EVERY, 1

    def receive(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        old = self.q.get(s, a)
        # The next state's value is added last, since each iteration waits for it.
        self.q.set(s, a, old + self.alpha_k * (r - old) + self.weight * self.q.ahead(s2, done))

    def stopped(self) -> bool:
        return self.k > self.last
