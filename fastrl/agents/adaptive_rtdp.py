"""Adaptive real-time dynamic programming."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    ANYWHERE,
    QUIET,
    Facts,
    Task,
)


class AdaptiveRTDP(Agent):
    """Adaptive RTDP (Barto, Bradtke and Singh 1995).

    On arriving in a state it backs up each action there on its maximum-likelihood model, and then
    chooses one. No other state is backed up.

    Args:
        tries: A pair keeps its first value until it has so many samples.
        temperature: That of its softmax; by default the width of the reward range.
        explore: In its place, the probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: the temperature is constant, where the paper's falls by a schedule that was made for
    its task.
    """

    facts = Facts("Barto, Bradtke and Singh (1995)", "None", "O(SA)", "O(S²A)")
    checked = False
    by_stage_default = "always"

    tries: int = toolkit.count(1)
    v_max: float = toolkit.number()
    explore: float = toolkit.number(None, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def check(self) -> None:
        if self.explore_decay and self.explore is None:
            raise ValueError(f"{self.name} needs explore beside explore_decay.")

    def defaults(self, task: Task) -> dict[str, Any]:
        temperature = task.reward_scale if self.explore is None else None
        return {"v_max": toolkit.finite_value_bound(task), "temperature": temperature}

    def setup(self, task: Task) -> None:
        values = toolkit.optimistic_values(self, task)
        self.q = toolkit.exploring_table(self, values)
        self.model, self.gamma = toolkit.EstimatedModel(task), task.gamma

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        return self.arrive(s, rng)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.model.add(s, a, r, s2, done, 1) >= self.tries:
            self.model.estimate(s, a, 0.0)
        return self.q.visit_news | (QUIET if done else self.arrive(s2, rng))

    def arrive(self, s: int, rng: toolkit.Random) -> int:
        changed = (
            self.model.back_up_state(s, self.q, self.gamma) and self.q.refresh(s, rng) != QUIET
        )
        return ANYWHERE if changed else QUIET
