"""Q-learning with upper confidence bounds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import Facts, Task

ESTIMATE = np.dtype([("value", "f8"), ("count", "f8")])


class UCBQ(Agent):
    """Q-learning with Hoeffding's bonus (Jin et al. 2018, Algorithm 1), or its discounted form.

    It acts greedily on one table for each stage. At the kth visit of a pair at stage h

        Q_h(s, a) += (H + 1) / (H + k) (r + b + min(H, max Q_{h+1}(s', .)) - Q_h(s, a))
        b = sqrt(H³ ln(S A T / delta) / k),  for a budget of T steps

    The discounted form (Dong et al. 2019, Algorithm 1) has one table, and acts on the least value
    that each pair has had. With B = 1 / (1 - gamma), its bonus is

        b = 4 sqrt(2) B sqrt(H ln(S A (k + 1) (k + 2) / delta) / k)

    Args:
        delta: The failure probability in b.
        scale: It multiplies b.
        h: The H of the step size and the square root. By default it is the horizon or, in the
            discounted form, the paper's function of gamma and the run's epsilon. In a run without
            one, epsilon is the width of the reward range.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode does not bootstrap.
    """

    facts = Facts(
        "Jin et al. (2018); Dong et al. (2019)",
        "Regret, Õ(√(H⁴SAT)); PAC, Õ(SA / (ε²(1-γ)⁷))",
        "O(log A)",
        "O(HSA), or O(SA) if discounted",
    )
    criteria = ("finite_horizon", "discounted")
    checked = False
    by_stage_default = "own"

    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    h: float = toolkit.positive()
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        if task.criterion == "finite_horizon":
            return {"h": toolkit.effective_horizon(task)}
        toolkit.require_discount(self, task)
        # The R, xi_L, M and epsilon_1 of Dong et al., whose rewards are in [0, 1].
        gap, epsilon = 1 - task.gamma, min((task.epsilon or math.inf) / task.reward_scale, 1.0)
        R, log = math.ceil(math.log(3 / (epsilon * gap)) / gap), max(-math.log(gap), 1.0)
        xi = epsilon / (3 * 2 ** (R.bit_length() + 1) * log)
        M = max(math.ceil(-2 * math.log2(xi * gap)), 10)
        epsilon1 = epsilon / (24 * R * M * log)
        h = math.log(gap * epsilon1) / math.log(task.gamma) if task.gamma else 1.0
        return {"v_max": toolkit.value_bound(self, task), "h": max(h, 1.0)}

    def setup(self, task: Task) -> None:
        self.gamma, self.n_states = task.gamma, task.n_states
        self.events = task.allowed.size / self.delta
        B = toolkit.noisy_width(task, toolkit.value_span(task, self.v_max))
        self.ceiling: Any = None
        if task.criterion == "finite_horizon":
            self.ceiling = toolkit.value_ceiling(task, self.v_max)
            first = toolkit.initial_values(self, task, np.nan)
            first = np.where(np.isnan(first), self.ceiling[:, None, None], first)
            iota = math.log(self.events * toolkit.step_budget(self, task))
            self.c = self.scale * B * math.sqrt(self.h * iota)
        else:
            first = toolkit.initial_values(self, task, self.v_max)
            self.c = self.scale * B * math.sqrt(32 * self.h)
        rows = first.reshape(-1, task.n_actions)  # The table's states are h S + s.
        self.q = toolkit.QTable(rows, ties=self.ties)
        self.x = toolkit.records(self.q.q.shape, ESTIMATE)  # The first step size is 1.

    def action(self, s: int, h: int) -> int:
        return self.q.action(h * self.n_states + s)

    def chances(self, s: int, out: np.ndarray, h: int) -> None:
        self.q.chances(h * self.n_states + s, out)

    def greedy(self, s: int, h: int) -> int:
        return self.q.best(h * self.n_states + s)

    def q_value(self, s: int, a: int, h: int) -> float:
        return self.q.get(h * self.n_states + s, a)

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        row = h * self.n_states + s
        x = self.x[toolkit.index(row), a]
        x.count = k = x.count + 1
        alpha, ahead = (self.h + 1) / (self.h + k), 0.0
        if self.ceiling is None:
            b = self.c * math.sqrt(math.log(self.events * (k + 1) * (k + 2)) / k)
            ahead = 0.0 if done else self.q.value(s2)
            x.value += alpha * (r + b + self.gamma * ahead - x.value)
            return self.q.write(s, a, min(self.q.get(s, a), x.value), rng)
        if not done and h + 1 < self.ceiling.size:
            ahead = min(self.ceiling[h + 1], self.q.value((h + 1) * self.n_states + s2))
        x.value += alpha * (r + self.c / math.sqrt(k) + self.gamma * ahead - x.value)
        return self.q.write(row, a, x.value, rng)
