"""Dyna-Q."""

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


class DynaQ(Agent):
    """Dyna-Q (Sutton 1990; Sutton and Barto 2018, section 8.2).

    Each real step makes one update of Q-learning, and then more on simulated steps. Each of those
    draws a state in which it has acted, and then an action that it has taken there.

    Args:
        backups: The simulated steps after each real one.
        tries: A pair keeps its first value until it has so many samples.
        alpha: The step size.
        decay: In its place, the step size of a pair's nth update is 1 / n^decay.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        v_max: If given, values start there, and not at 0.
        initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: the book's model holds one outcome a pair, and assumes a deterministic task. This
    one pays the pair's mean reward and draws a next state by its counts, which is the same there.
    """

    facts = Facts("Sutton (1990)", "None", "O(backups (S + log A))", "O(S²A)")
    checked = False
    by_stage_default = "always"

    backups: int = toolkit.count(10, 0, 10**5)
    tries: int = toolkit.count(1)
    v_max: float = toolkit.number()
    alpha: float = toolkit.positive(0.1, 1, unless="decay")
    decay: float = toolkit.positive(high=1)
    explore: float = toolkit.number(0.1, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def setup(self, task: Task) -> None:
        start = 0.0 if self.v_max is None else toolkit.value_caps(task, self.v_max)[:, None]
        values = toolkit.initial_values(self, task, start)
        self.q = toolkit.exploring_table(self, values)
        self.step_size = toolkit.StepSize(task.shape, self.alpha, self.decay)
        self.model, self.gamma = toolkit.EmpiricalModel(task), task.gamma
        # The pairs that have had their tries: a list of states, and one of actions for each state.
        self.states, self.n_states = np.zeros(task.n_states, np.uint32), 0
        self.actions, self.n_actions = np.zeros(task.shape, np.uint32), np.zeros(task.n_states, int)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        count, news = self.model.add(s, a, r, s2, done, 1), self.q.visit_news
        if count == self.tries:
            for x in self.model.copies(s):
                if self.model.may_take(x, a, self.q):
                    self.remember(x, a)
        if count >= self.tries:
            news |= self.learn(s, a, r, s2, done, rng)
        for _ in range(self.backups if self.n_states else 0):
            x = toolkit.index(self.states[toolkit.index(rng.integers(self.n_states))])
            b = toolkit.index(self.actions[x, toolkit.index(rng.integers(self.n_actions[x]))])
            x2, ended = self.model.draw_next(x, b, rng)
            if self.learn(x, b, self.model.mean_reward(x, b), x2, ended, rng):
                news |= HERE if x == s else ANYWHERE
        return news

    def remember(self, s: int, a: int) -> None:
        if self.n_actions[s] == 0:
            self.states[self.n_states] = s
            self.n_states += 1
        self.actions[s, self.n_actions[s]] = a
        self.n_actions[s] += 1

    def learn(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        old, target = self.q.get(s, a), r if done else r + self.gamma * self.q.value(s2)
        return self.q.write(s, a, old + self.step_size.next(s, a) * (target - old), rng)
