"""Prioritized sweeping."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    ANYWHERE,
    HERE,
    Facts,
    Task,
)


class PrioritizedSweeping(Agent):
    """Prioritized sweeping (Moore and Atkeson 1993).

    After each step it updates its model, and backs up states from a queue, beginning with the one
    that it has left. If a state's value moves by D, each pair that leads there with probability p
    queues its own state at priority p D. It explores by optimism: values start at `v_max`.

    Args:
        backups: The most states that are backed up after a step.
        threshold: The priority above which a state is queued; by default 1e-4 of the reward range.
        tries: A pair keeps its first value until it has so many samples: the paper's T_bored.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: by stage, a new sample also queues its state at the other stages, at the change that
    it would make there.
    """

    facts = Facts("Moore and Atkeson (1993)", "None", "O(backups SA log S)", "O(S²A)")
    checked = False
    by_stage_default = "always"

    backups: int = toolkit.count(10, 1, 10**5)
    threshold: float = toolkit.number(None, 0)
    tries: int = toolkit.count(1)
    v_max: float = toolkit.number()
    explore: float = toolkit.number(0.0, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"v_max": toolkit.finite_value_bound(task), "threshold": 1e-4 * task.reward_scale}

    def setup(self, task: Task) -> None:
        values = toolkit.optimistic_values(self, task)
        self.q = toolkit.exploring_table(self, values)
        self.model, self.gamma = toolkit.EstimatedModel(task), task.gamma
        self.queue = toolkit.PriorityQueue(task.n_states)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        model, queue, news = self.model, self.queue, self.q.visit_news
        if model.add(s, a, r, s2, done, 1) >= self.tries:
            model.estimate(s, a, 0.0)
            queue.push(s, np.inf)
            for x in model.copies(s):
                if x != s and model.may_take(x, a, self.q):
                    error = abs(model.backup(x, a, self.q, self.gamma) - self.q.get(x, a))
                    if error > self.threshold:
                        queue.push(x, error)
        for _ in range(self.backups):
            if queue.size == 0:
                break
            x = queue.pop()
            old = self.q.value(x)
            model.back_up_state(x, self.q, self.gamma)
            if self.q.refresh(x, rng):
                news |= HERE if x == s else ANYWHERE
            change = abs(self.q.value(x) - old)
            for i in range(model.n_predecessors(x) if change > self.threshold else 0):
                predecessor, b, p = model.predecessor(x, i)
                if p * change > self.threshold and model.may_take(predecessor, b, self.q):
                    queue.push(predecessor, p * change)
        return news
