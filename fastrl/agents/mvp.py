"""Monotonic value propagation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import QUIET, Facts, Task

C1, C2, C3 = 460 / 9, 2 * math.sqrt(2), 544 / 9


class MVP(Agent):
    """MVP (Zhang, Ji and Du 2021, Algorithm 1).

    When a pair's count n reaches a power of 2, it estimates P from all its samples, and R from
    those since the last estimate. After such an episode it plans again, with iota = ln(2 / delta):

        Q_h(s, a) = min(1, R + P V_{h+1} + b)
        b = c1 sqrt(iota Var_P V_{h+1} / n) + c2 sqrt(iota R / n) + c3 iota / n

    Here c1 = 460 / 9, c2 = 2 sqrt(2) and c3 = 544 / 9. The unit of reward is the most that an
    episode can pay: H times the width of the reward range, unless `v_max` says that it is less.

    Args:
        delta: The failure probability in iota.
        scale: It multiplies b.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: counts above half the budget also lead to a plan.
    """

    facts = Facts(
        "Zhang, Ji and Du (2021)",
        "Regret, Õ(H√(SAK) + HS²A) in K episodes",
        "O(A), and O(SA log T) plans",
        "O(outcomes + HSA)",
    )
    criteria = ("finite_horizon",)
    settles = False
    checked = False
    by_stage_default = "own"

    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        self.model, ceiling = toolkit.StageModel(task), toolkit.value_ceiling(task, self.v_max)
        first = toolkit.initial_values(self, task, ceiling.max())
        self.planner = toolkit.BackwardInduction(
            task, self.model, first, ceiling, has_weights=True, ties=self.ties
        )
        self.q, self.theta = self.planner.q, np.zeros(self.model.pairs.shape)
        self.iota, self.unit = math.log(2 / self.delta), toolkit.value_span(task, self.v_max)
        self.gamma, self.r_min, self.noise = task.gamma, task.reward_range[0], task.noise
        self.triggered = False

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        row = toolkit.index(self.model.row(s, h))
        n = self.model.add(row, a, r, s2, done, 1)
        self.theta[row, a] += r
        if toolkit.rarely(n & (n - 1) == 0):
            R, self.theta[row, a] = self.theta[row, a] / max(n // 2, 1), 0.0
            root = math.sqrt(self.iota / n)
            b = (C2 * math.sqrt(self.unit * max(R - self.r_min, 0.0)) + 2 * self.noise) * root
            b += C3 * self.unit * self.iota / n
            self.planner.estimate(s, a, n, h)
            self.planner.set_reward(s, a, R + self.scale * b, h)
            self.planner.set_weight(s, a, self.scale * C1 * self.gamma * root, h)
            self.triggered = True
        return QUIET

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if not self.triggered:
            return QUIET
        self.triggered = False
        return self.planner.plan(rng)

    def room(self, s: int, a: int, h: int) -> int:
        n, last = self.model.count(self.model.row(s, h), a), 0
        while last < n:  # The last count before a power of 2.
            last = 2 * last + 1
        return 0 if self.triggered else last - n

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int, h: int) -> None:
        row = self.model.row(s, h)
        self.model.add(row, a, r, s2, done, count)
        self.theta[row, a] += count * r
