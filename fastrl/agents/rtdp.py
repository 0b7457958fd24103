"""The PAC agents that back up one pair a step, in place of planning."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    QUIET,
    TURNED,
    Facts,
    PACTarget,
    Task,
)


class RTDPRMax(Agent):
    """RTDP-RMAX (Strehl, Li and Littman 2006).

    It acts greedily. A pair's model is fixed by its first m samples. From then on, at each visit:

        U = R(s, a) + gamma sum P(s' | s, a) max Q(s', .)
        if Q(s, a) - U >= epsilon1:   Q(s, a) <- U

    Args:
        m: 20 by default.
        epsilon1: By default 0.1% of the reward range.
        delta: Sets both.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode leads to a value of 0.
    """

    name = "rtdp_r_max"
    facts = Facts("Strehl, Li and Littman (2006)", "PAC", "O(min(m, S) + log A)", "O(SA min(m, S))")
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
            return found | {"m": 20, "epsilon1": 1e-3 * task.reward_scale}
        target = PACTarget.of(self, task)
        return found | {"m": target.r_max().m, "epsilon1": target.epsilon * (1 - target.gamma) / 4}

    def setup(self, task: Task) -> None:
        self.q = toolkit.QTable(toolkit.optimistic_values(self, task), ties=self.ties)
        self.model = toolkit.EstimatedModel(task, self.m)
        self.schedule = toolkit.UpdateSchedule(self.m, 0.0, self.m)
        self.gamma, self.beta = task.gamma, 0.0

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        model, news = self.model, QUIET
        if model.count(s, a) < self.m:
            n = model.add(s, a, r, s2, done, 1)
            if n == self.schedule.next(model.estimated_from(s, a)):
                model.estimate(s, a, self.beta / np.sqrt(n))
                news = TURNED
        if model.estimated_from(s, a) == 0:
            return QUIET
        old, u = self.q.get(s, a), model.backup(s, a, self.q, self.gamma)
        if old - u >= self.epsilon1:
            return TURNED | self.q.write(s, a, u, rng)
        if news and model.count(s, a) == self.m:  # The pair has become known: draw ties again.
            news |= self.q.write(s, a, old, rng)
        return news

    def room(self, s: int, a: int) -> int:
        model, used = self.model, self.model.estimated_from(s, a)
        if used and self.q.get(s, a) - model.backup(s, a, self.q, self.gamma) >= self.epsilon1:
            return 0
        return self.schedule.room(used, model.count(s, a))

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.model.count(s, a) < self.m:
            self.model.add(s, a, r, s2, done, count)


class RTDPIE(RTDPRMax):
    """RTDP-IE (Strehl, Li and Littman 2006).

    It is `RTDPRMax` with a bonus in place of the wait. From a pair's first sample on, its backup
    uses the n <= m samples so far, and adds `bonus` / sqrt(n) times the reward range.

    Args:
        bonus: By default the paper's at delta = 0.05: sqrt(ln(S A m / delta) / 2) / (1 - gamma).
        scale: It multiplies the bonus.
        lag: It reacts once a pair's count has grown by more than this share. The default is 0, as
            in the paper, unless m is above 100,000; then it is 0.05, so that it can leap.
        m: As for `MBIEEB`.
        delta: Sets `bonus`, `m` and `epsilon1`.
        epsilon1, v_max, initial_q, exploration_table, ties: As for `RTDPRMax`.
    """

    name = "rtdp_ie"

    bonus: float = toolkit.number(None, 0, unless="delta")
    scale: float = toolkit.number(1.0, 0, unless="delta")
    lag: float = toolkit.number(None, 0, 1)

    def defaults(self, task: Task) -> dict[str, Any]:
        found: dict[str, Any] = super().defaults(task)
        found["m"], _, found["bonus"] = toolkit.published_interval(self, task, tails=1)
        if self.delta is not None:
            intervals = PACTarget.of(self, task).intervals(task.reward_scale)
            found |= {"bonus": intervals["bonus"], "m": intervals["m"]}
        return found | {"lag": toolkit.default_lag(self.m or found["m"])}

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.schedule = toolkit.UpdateSchedule(1, self.lag, self.m)
        self.beta = (1.0 if self.delta else self.scale) * self.bonus * task.reward_scale
