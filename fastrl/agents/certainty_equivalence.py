"""Certainty equivalence."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    Facts,
    Task,
)


class CertaintyEquivalence(Agent):
    """Certainty equivalence (Kumar and Varaiya 1986).

    After each step it solves its maximum-likelihood model, as if that were the true one. By default
    it does not explore, so it may never find the best policy.

    Args:
        epsilon1: The planning accuracy; by default 1e-4 of the value range, at most epsilon / 4.
        tries: A pair keeps its first value until it has so many samples.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        v_max: If given, values start there, and not at 0.
        initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.
    """

    facts = Facts("Kumar and Varaiya (1986)", "None", "A plan", "O(S²A)")
    checked = False
    by_stage_default = "always"

    epsilon1: float = toolkit.positive()
    tries: int = toolkit.count(1)
    v_max: float = toolkit.number()
    explore: float = toolkit.number(0.0, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"epsilon1": toolkit.planning_accuracy(task, 1e-4)}

    def setup(self, task: Task) -> None:
        start = 0.0 if self.v_max is None else toolkit.value_caps(task, self.v_max)[:, None]
        values = toolkit.initial_values(self, task, start)
        self.q = toolkit.exploring_table(self, values)
        self.model = toolkit.EmpiricalModel(task)
        self.planner = toolkit.ValueIteration(task, self.q, self.model, self.epsilon1)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.model.add(s, a, r, s2, done, 1) < self.tries:
            return self.q.visit_news
        self.planner.update_model(s, a, 0.0)
        return self.planner.plan(s, rng) | self.q.visit_news
