"""E3: explicit explore or exploit."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    ANYWHERE,
    HERE,
    QUIET,
    TURNED,
    Facts,
    PACTarget,
    Task,
)


class E3(Agent):
    """E3 (Kearns and Singh 2002), with the threshold of Strehl and Littman (2008).

    A state is known once each of its actions has been tried m times. In an unknown state the agent
    takes a least tried action. In a known one it heads for the unknown states if its model's best
    discounted probability of reaching one is above the threshold. Otherwise it follows the best
    policy of the model, in which an unknown state is worth `initial_q`.

    Args:
        threshold: By default the paper's, epsilon over twice the value range, and at most 0.01.
        lag: It reacts once a pair's count has grown by more than this share. The default is 0, as
            in the paper, unless m is above 100,000; then it is 0.05, so that it can leap.
        m: 20 by default.
        epsilon1: The planning accuracy, as for `RMax`.
        delta: Sets `threshold`, `m` and `epsilon1`.
        initial_q: By default the least possible value.
        exploration_table: The pairs that it may try, boolean (S, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: it decides anew in each state and discounts the probability, where the paper commits
    to a policy for T steps; it is not told the optimal value.
    """

    facts = Facts(
        "Kearns and Singh (2002)",
        "PAC",
        "O(A), and two plans when a state becomes known",
        "O(SA min(m, S))",
    )
    checked = False
    by_stage_default = "always"

    threshold: float = toolkit.positive(high=1, unless="delta")
    lag: float = toolkit.number(None, 0, 1)
    m: int = toolkit.count(unless="delta")
    epsilon1: float = toolkit.positive(unless="delta")
    delta: float = toolkit.failure_probability()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        toolkit.require_discount(self, task)
        m, epsilon1 = self.m or 20, toolkit.planning_accuracy(task, 1e-6)
        threshold = min((task.epsilon or np.inf) / (2 * toolkit.value_width(task, None)), 0.01)
        if self.delta is not None:
            target = PACTarget.of(self, task)
            m, epsilon1 = target.r_max(epsilon=target.epsilon / 4)
            threshold = target.epsilon / max(4 * target.value_span, target.epsilon)
        found = {"m": m, "threshold": threshold, "epsilon1": epsilon1}
        return found | {"lag": toolkit.default_lag(m), "initial_q": task.value_range[0]}

    def setup(self, task: Task) -> None:
        allowed = toolkit.allowed_pairs(self, task)
        minus_counts = np.where(allowed, 0.0, -np.inf)
        self.wandering = toolkit.QTable(minus_counts, ties=self.ties)
        self.q = toolkit.QTable(toolkit.initial_values(self, task, 0.0), ties=self.ties)
        self.model = toolkit.EmpiricalModel(task, self.m)
        self.schedule = toolkit.UpdateSchedule(1, self.lag, self.m)
        escapes = ~task.terminal[:, None]  # The first probability of reaching an unknown state.
        reach = toolkit.QTable(np.where(allowed, escapes, -np.inf), ties=self.ties)
        self.explorer = toolkit.ValueIteration(task, reach, self.model, 1e-4 * self.threshold)
        self.exploiter = toolkit.ValueIteration(task, self.q, self.model, self.epsilon1)
        self.n_actions = task.n_actions

    def table_for(self, s: int) -> Any:
        """The table that it follows in `s`."""
        if -self.wandering.value(s) < self.m:
            return self.wandering
        return self.explorer.q if self.explorer.q.value(s) > self.threshold else self.q

    def action(self, s: int) -> int:
        return self.table_for(s).action(s)

    def chances(self, s: int, out: np.ndarray) -> None:
        self.table_for(s).chances(s, out)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.model.count(s, a) >= self.m:
            return QUIET
        count = self.model.add(s, a, r, s2, done, 1)
        if count < self.schedule.next(int(-self.wandering.get(s, a))):
            return QUIET
        news, becomes_known = TURNED, False
        for x in self.model.copies(s):
            if self.model.may_take(x, a, self.q):
                if self.wandering.write(x, a, -float(count), rng):
                    news |= HERE if x == s else ANYWHERE
                becomes_known |= -self.wandering.value(x) >= self.m
        if not becomes_known:
            return news
        for b in range(self.n_actions):
            if self.model.count(s, b) >= self.m:
                self.explorer.update_model(s, b, -self.model.mean_reward(s, b))  # No reward.
                self.exploiter.update_model(s, b, 0.0)
        self.explorer.plan(s, rng)
        self.exploiter.plan(s, rng)
        return TURNED | ANYWHERE

    def room(self, s: int, a: int) -> int:
        return self.schedule.room(int(-self.wandering.get(s, a)), self.model.count(s, a))

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.model.count(s, a) < self.m:
            self.model.add(s, a, r, s2, done, count)

    def greedy(self, s: int) -> int:
        return self.q.best(s)

    def q_value(self, s: int, a: int) -> float:
        return self.q.get(s, a)
