"""R-MAX."""

from __future__ import annotations

from typing import Any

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


class RMax(Agent):
    """R-MAX (Brafman and Tennenholtz 2002; Mann 2012, Algorithm 3).

    A pair is known after m visits, and its model is then fixed. The agent acts greedily on

        Q(s, a) = R(s, a) + gamma sum P(s' | s, a) max Q(s', .)     if (s, a) is known
        Q(s, a) = v_max, or its initial_q                           otherwise

    Args:
        m: The samples after which a pair is known; 20 by default.
        epsilon1: The planning accuracy; by default 1e-6 of the value range, at most epsilon / 4.
        delta: Sets both, which alone gives the PAC guarantee.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode leads to a value of 0; known pairs are not capped at
    `initial_q` (correction E10).
    """

    facts = Facts(
        "Brafman and Tennenholtz (2002)",
        "PAC, Õ(S²A / (ε³(1-γ)⁶))",
        "O(1), and at most SA plans",
        "O(SA min(m, S))",
    )
    checked = False
    by_stage_default = "always"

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
            return found | {"m": 20, "epsilon1": toolkit.planning_accuracy(task, 1e-6)}
        return found | PACTarget.of(self, task).r_max()._asdict()

    def setup(self, task: Task) -> None:
        self.q = toolkit.QTable(toolkit.optimistic_values(self, task), ties=self.ties)
        self.model = toolkit.EmpiricalModel(task, self.m)
        self.planner = toolkit.ValueIteration(task, self.q, self.model, self.epsilon1)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.model.count(s, a) >= self.m or self.model.add(s, a, r, s2, done, 1) < self.m:
            return QUIET
        self.planner.update_model(s, a, 0.0)
        return TURNED | self.planner.plan(s, rng)

    def room(self, s: int, a: int) -> int:
        count = self.model.count(s, a)
        return FOREVER if count >= self.m else self.m - 1 - count

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.model.count(s, a) < self.m:
            self.model.add(s, a, r, s2, done, count)
