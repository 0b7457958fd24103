"""Speedy Q-learning, for a generative model."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import EVERY, Facts, Task


class SpeedyQ(Agent):
    """Speedy Q-learning (Azar et al. 2011), for a generative model.

    Iteration k = 0, 1, ... draws one sample of every pair. With T Q = r + gamma max Q(s', .) for
    that sample, alpha_k = 1 / (k + 1) and Q_{-1} = Q_0,

        Q_{k+1} = Q_k + alpha_k (T Q_{k-1} - Q_k) + (1 - alpha_k) (T Q_k - T Q_{k-1})

    Args:
        iterations: It stops after so many. By default it never does.
        initial_q: The first values, 0 by default.
    """

    facts = Facts("Azar et al. (2011)", "Õ(SA / (ε²(1-γ)⁴)) samples", "O(1)", "O(SA)")
    criteria = ("discounted", "finite_horizon")
    checked = False
    by_stage_default = "always"

    iterations: int = toolkit.count()
    initial_q: Any = toolkit.value_table()

    def setup(self, task: Task) -> None:
        self.q = toolkit.SynchronousTable(toolkit.initial_values(self, task, 0.0))
        self.v_before, self.gamma = self.q.v.copy(), task.gamma
        self.k, self.last, self.alpha = -1, toolkit.iteration_limit(self, task), 0.0

    def request(self, rng: toolkit.Random) -> tuple[int, int, int]:
        for s in range(self.v_before.size):
            self.v_before[s] = self.q.value(s)
        self.q.refresh()
        self.k += 1
        self.alpha = 1 / (self.k + 1)
        return EVERY, EVERY, 1

    def receive(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        before = r + self.gamma * self.v_before[s2] * (not done)
        old, now = self.q.get(s, a), r + self.gamma * self.q.ahead(s2, done)
        self.q.set(s, a, old + self.alpha * (before - old) + (1 - self.alpha) * (now - before))

    def stopped(self) -> bool:
        return self.k >= self.last
