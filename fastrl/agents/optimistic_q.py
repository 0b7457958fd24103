"""Optimistic Q-learning for the average reward."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, QUIET, Facts, Task


class OptimisticQ(Agent):
    """Optimistic Q-learning (Wei et al. 2020, Algorithm 1).

    It seeks the average reward through the discount gamma = 1 - 1 / H, and acts greedily on Q_hat.
    Both tables start at H R_MAX. At a pair's nth visit, in a run of T steps:

        alpha = (H + 1) / (H + n)        b = 4 span sqrt(H ln(2 T / delta) / n)
        Q(s, a) <- (1 - alpha) Q(s, a) + alpha (r + gamma max Q_hat(s', .) + b)
        Q_hat(s, a) <- min(Q_hat(s, a), Q(s, a))

    Args:
        h: H. By default Theorem 1's, and at least 2: the lesser of sqrt(span T / (rho S A)) and
            (T / (S A ln(4 T / delta)))^(1/3), where rho is the width of the reward range.
        span: A bound on the span of the optimal bias, which the paper takes as known; by default
            rho. `fr.hardness` gives the true one.
        budget: T; by default the run's `steps`.
        delta: The probability that the regret bound fails.
        scale: Multiplies b.
        exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: b also covers noise on the rewards.
    """

    facts = Facts("Wei et al. (2020)", "Regret Õ(span (SA)^⅓ T^⅔)", "O(log A)", "O(SA)")
    criteria = ("average",)
    checked = False

    h: float = toolkit.number(None, 2)
    span: float = toolkit.positive()
    budget: int = toolkit.count()
    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        T, span = self.budget or task.steps, self.span or task.reward_scale
        if not T:
            raise ValueError(f"{self.name} needs the length of the run: give steps, or its budget.")
        share = T / task.allowed.size
        h = min(
            math.sqrt(span / task.reward_scale * share),
            (share / math.log(4 * T / self.delta)) ** (1 / 3),
        )
        return {"h": max(h, 2.0), "span": span, "budget": T}

    def setup(self, task: Task) -> None:
        first = toolkit.initial_values(self, task, self.h * task.reward_range[1])
        self.q = toolkit.QTable(first, ties=self.ties)  # Q_hat.
        self.Q, self.n = first, np.zeros(task.shape)
        self.gamma = 1 - 1 / self.h
        deviation = math.sqrt(self.h * math.log(2 * self.budget / self.delta))
        self.beta = self.scale * 4 * math.hypot(self.span, 2 * task.noise) * deviation
        self.last_s, self.last_a, self.last_r = -1, 0, 0.0  # The step that ended an episode.

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if toolkit.rarely(done):  # It leads to the next start, which is not yet known.
            self.last_s, self.last_a, self.last_r = s, a, r
            return QUIET
        return self.learn(s, a, r, s2, rng)

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.last_s >= 0 and self.learn(self.last_s, self.last_a, self.last_r, s, rng):
            return ANYWHERE
        return QUIET

    def learn(self, s: int, a: int, r: float, s2: int, rng: toolkit.Random) -> int:
        pair = toolkit.index(s), toolkit.index(a)
        self.n[pair] = n = self.n[pair] + 1
        alpha = (self.h + 1) / (self.h + n)
        target = r + self.gamma * self.q.value(s2) + self.beta / math.sqrt(n)
        self.Q[pair] = Q = (1 - alpha) * self.Q[pair] + alpha * target
        return self.q.write(s, a, Q, rng) if self.q.get(s, a) > Q else QUIET
