"""Delayed Q-learning."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl import theory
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

# A pair's current attempt. `stopped_in` is the epoch in which its LEARN flag was turned off.
ATTEMPT = np.dtype([("total", "f8"), ("count", "i8"), ("epochs", "i8"), ("stopped_in", "i8")])


class DelayedQ(Agent):
    """Delayed Q-learning (Strehl et al. 2006; Mann 2012, Algorithm 5).

    It acts greedily. After m visits to (s, a), with U the mean of r + gamma max Q(s', .):

        if Q(s, a) - U >= 2 epsilon1:   Q(s, a) <- U + epsilon1

    If that attempt fails, and no pair was updated since it began, the pair stops learning until the
    next update. The paper compares times with that of the last update. Here an epoch is the stretch
    between two updates, and an attempt began in this one if its samples' epochs sum to m times it.

    Args:
        m: The samples in one attempt; 20 by default.
        epsilon1: The least change worth making; by default 1% of the reward range.
        delta: Sets both by Lemma 5.13, which alone gives the PAC guarantee.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode backs up r alone; the update test is >=, with an
    allowance for rounding (correction E7).
    """

    facts = Facts("Strehl et al. (2006)", "PAC, Õ(SA / (ε⁴(1-γ)⁸))", "O(log A)", "O(SA)")
    checked = False
    by_stage_default = "if_needed"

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
            return found | {"m": 20, "epsilon1": 0.01 * task.reward_scale}
        return found | theory.delayed_q_parameters(*PACTarget.of(self, task)[1:])._asdict()

    def setup(self, task: Task) -> None:
        size = max(map(abs, task.value_range))
        rounding = 1e-12 * (size if size < np.inf else max(abs(self.v_max), task.reward_scale))
        if self.epsilon1 <= rounding:
            raise ValueError(
                f"epsilon1 must be above {rounding:g}, the rounding error of this MDP's values, "
                f"not {self.epsilon1:g}."
            )
        self.q = toolkit.QTable(toolkit.optimistic_values(self, task), ties=self.ties)
        self.attempts, self.epoch = toolkit.records(task.shape, ATTEMPT), 1
        self.gamma, self.least_drop = task.gamma, 2 * self.epsilon1 - rounding

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        attempt, epoch = self.attempts[s, a], self.epoch
        if attempt.stopped_in == epoch:
            return QUIET
        attempt.total += r if done else r + self.gamma * self.q.value(s2)
        attempt.count += 1
        attempt.epochs += epoch
        if not toolkit.rarely(attempt.count == self.m):
            return QUIET
        u, began_in_this_epoch = attempt.total / self.m, attempt.epochs == self.m * epoch
        attempt.total, attempt.count, attempt.epochs = 0.0, 0, 0
        if self.q.get(s, a) - u >= self.least_drop:
            self.epoch += 1
            return TURNED | self.q.write(s, a, u + self.epsilon1, rng)
        if began_in_this_epoch:
            attempt.stopped_in = epoch
        return TURNED

    def room(self, s: int, a: int) -> int:
        attempt = self.attempts[s, a]
        return FOREVER if attempt.stopped_in == self.epoch else self.m - 1 - attempt.count

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        attempt = self.attempts[s, a]
        if attempt.stopped_in != self.epoch:
            attempt.total += count * (r if done else r + self.gamma * self.q.value(s2))
            attempt.count += count
            attempt.epochs += count * self.epoch
