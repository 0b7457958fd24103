"""Randomised least-squares value iteration."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, QUIET, Facts, Task


class RLSVI(Agent):
    """Tabular RLSVI (Russo 2019, Algorithm 1).

    Before episode k it fits each Q_h by least squares, to its samples and to a prior value of 0,
    all with Gaussian noise of variance beta. For a pair with n samples, that fit is the draw

        Q_h(s, a) ~ N(sum of (r + V_{h+1}(s')) / (n + 1), beta / (n + 1))
        beta = S H³ ln(2 H S A k) / 2

    Args:
        scale: It multiplies the standard deviation of the noise.
        initial_q: If given, the prior value.
        exploration_table: The pairs that it may try, boolean (S, A).
        ties: How it chooses among the best actions; see docs/agents.md.
    """

    facts = Facts(
        "Russo (2019)",
        "Expected regret, Õ(H³√(S³AK)) in K episodes",
        "O(A), and a plan for each episode",
        "O(outcomes + HSA)",
    )
    criteria = ("finite_horizon",)
    checked = False
    by_stage_default = "own"

    scale: float = toolkit.number(1.0, 0)
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        self.first = toolkit.initial_values(self, task, 0.0)
        self.is_drawn = np.isfinite(self.first) & ~task.terminal[:, None]
        # The prior value at stage h is first[s, a] + floor[h].
        self.floor = toolkit.value_floor(task) * (self.initial_q is None)
        self.model = toolkit.StageModel(task)
        self.planner = toolkit.BackwardInduction(task, self.model, self.first, ties=self.ties)
        self.q, self.k = self.planner.q, 0
        self.noise = np.zeros(self.is_drawn.sum())
        (S, A), H = task.shape, self.floor.size
        B = toolkit.noisy_width(task, toolkit.value_span(task))
        self.c, self.events = self.scale**2 * S * H * B**2 / 2, 2.0 * H * S * A

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        n = self.model.add(self.model.row(s, h), a, r, s2, done, 1)
        self.planner.estimate(s, a, n + 1, h)
        return QUIET

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        self.k += 1
        self.fit(self.c * math.log(self.events * self.k), rng)
        return ANYWHERE

    @toolkit.not_inlined
    def fit(self, beta: float, rng: toolkit.Random) -> None:
        first, is_drawn, pairs, noise = self.first, self.is_drawn, self.model.pairs, self.noise
        for h in range(self.floor.size - 1, -1, -1):
            for k in range(noise.size):  # A loop of their own is faster.
                noise[k] = rng.normal()
            floor, offset, i = self.floor[h], self.model.row(0, h), 0
            for s in range(first.shape[0]):
                for a in range(first.shape[1]):
                    if is_drawn[s, a]:
                        pair = pairs[toolkit.index(offset + s), a]
                        total = pair.reward + first[s, a] + floor
                        total += math.sqrt(beta * (pair.count + 1)) * noise[i]
                        i = toolkit.index(i + 1)
                        self.planner.set_reward(s, a, total / (pair.count + 1), h)
            self.planner.back_up(h)
        self.q.break_ties(rng)
