"""MoRMax: R-MAX that may replace a known pair's model."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    FOREVER,
    QUIET,
    TURNED,
    Facts,
    PACTarget,
    Task,
)


class MoRMax(Agent):
    """MoRMax (Szita and Szepesvári 2010).

    It starts as R-MAX does. Once a pair's value has fallen by more than epsilon2 since its last
    batch, it collects m fresh samples. They replace the pair's model unless that would raise its
    value.

    Args:
        epsilon2: By default 5% of the value range.
        m: The samples in a batch; 50 by default.
        epsilon1: The planning accuracy, as for `RMax`.
        delta: Sets all three. Its m is of R-MAX's size, not the paper's smaller one.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a pair collects samples only while they can be used, so that the agent settles; one
    backup, not a trial plan, tells whether the value would rise; a first batch is always taken.
    """

    name = "mor_max"
    facts = Facts("Szita and Szepesvári (2010)", "PAC", "O(1), and a plan after a batch", "O(S²A)")
    checked = False
    by_stage_default = "always"

    epsilon2: float = toolkit.positive(unless="delta")
    m: int = toolkit.count(unless="delta")
    epsilon1: float = toolkit.positive(unless="delta")
    delta: float = toolkit.failure_probability()
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        found = {"v_max": toolkit.value_bound(self, task)}
        if self.delta is None:
            m, epsilon1 = 50, toolkit.planning_accuracy(task, 1e-6)
            epsilon2 = 0.05 * toolkit.value_width(task, self.v_max)
        else:
            target = PACTarget.of(self, task)
            epsilon2 = target.epsilon * (1 - target.gamma) / 15
            batches = 1 + (1 + target.n_pairs) * target.value_span / epsilon2
            m, epsilon1 = target.r_max(delta=target.delta / batches)
            epsilon1 = min(epsilon1, epsilon2 / 8)
        return found | {"m": m, "epsilon1": epsilon1, "epsilon2": epsilon2}

    def setup(self, task: Task) -> None:
        self.q = toolkit.QTable(toolkit.optimistic_values(self, task), ties=self.ties)
        self.batch = toolkit.EmpiricalModel(task)  # The planner keeps the batches that it took.
        self.planner = toolkit.ValueIteration(task, self.q, self.batch, self.epsilon1)
        self.gamma, self.sample_below = task.gamma, np.full(task.shape, np.inf)
        # Equal batches give sums that differ by rounding, if they were added in another order.
        self.rounding = 1e-10 * toolkit.value_width(task, self.v_max)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if not self.is_sampling(s, a) or self.batch.add(s, a, r, s2, done, 1) < self.m:
            return QUIET
        if self.sample_below[s, a] == np.inf or not self.would_rise(s, a):
            self.planner.update_model(s, a, 0.0)
            news = self.planner.plan(s, rng)
        else:
            news = self.q.refresh(s, rng)
        for x in self.batch.copies(s):
            self.sample_below[x, a] = self.q.get(x, a) - self.epsilon2
        self.batch.clear(s, a)
        return TURNED | news

    def would_rise(self, s: int, a: int) -> bool:
        """Whether the batch would raise the pair's value, at any stage that shares it."""
        rises = False
        for x in self.batch.copies(s):
            if self.batch.may_take(x, a, self.q):
                backup = self.batch.mean_backup(x, a, self.q, self.gamma)
                rises |= backup > self.q.get(x, a) + self.rounding
        return rises

    def is_sampling(self, s: int, a: int) -> bool:
        return self.q.get(s, a) < self.sample_below[s, a]

    def room(self, s: int, a: int) -> int:
        return self.m - 1 - self.batch.count(s, a) if self.is_sampling(s, a) else FOREVER

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.is_sampling(s, a):
            self.batch.add(s, a, r, s2, done, count)
