"""What UCRL2 and its variants share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, QUIET, Task


class UCRL(Agent):
    """The scheme of Jaksch, Ortner and Auer (2010, Figure 1), for the average reward.

    It follows the best policy of the best MDP within confidence sets. It holds that policy until it
    is about to take a pair whose count has doubled since the last plan.

    A subclass makes the sets in `confidence_sets`, and gives their sizes in `widths`.

    Args:
        delta: The probability that some set misses the true MDP.
        scale: Multiplies every width. Below 1 it learns sooner, and has no guarantee.
        exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: an untried pair pays R_MAX and may lead anywhere, at any `scale`; a plan is damped,
    and takes at most 1000 + S + sqrt(t) sweeps.
    """

    criteria = ("average",)
    settles = False
    checked = False

    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        self.t, self.S, self.A = 1, task.n_states, task.n_actions
        self.r_max, self.rho = float(task.reward_range[1]), task.reward_width
        self.last_s, self.last_a, self.last_r = -1, 0, 0.0  # The step that ended an episode.
        self.set_up_planner(task)
        self.limit = np.ones(self.model.pairs.shape, np.int64)  # The counts that end a policy.

    def set_up_planner(self, task: Task) -> None:
        self.q: Any = toolkit.QTable(toolkit.initial_values(self, task, self.r_max), ties=self.ties)
        self.model: Any = toolkit.EmpiricalModel(task)
        self.planner: Any = toolkit.OptimisticPlanner(task, self.q, self.confidence_sets(task))

    def confidence_sets(self, task: Task) -> Any:
        """The sets around the transitions of `self.model`."""
        raise NotImplementedError

    def widths(self, s: int, a: int, n: int) -> tuple[float, float]:
        """How far the mean reward of a pair with n samples may be off, and its set's radius."""
        raise NotImplementedError

    def accuracy(self) -> float:
        """How near the best gain a plan must come."""
        return self.rho / math.sqrt(self.t)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        self.t += 1
        if toolkit.rarely(done):  # It leads to the next start, which is not yet known.
            self.last_s, self.last_a, self.last_r = s, a, r
            return QUIET
        self.count(s, a, r, s2, 1)
        return self.arrive(s2, rng)

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.last_s >= 0:
            self.count(self.last_s, self.last_a, self.last_r, s, 1)
        return self.arrive(s, rng)

    def room(self, s: int, a: int) -> int:
        return max(self.limit[s, a] - self.model.count(s, a), 0)

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        self.t += count
        self.count(s, a, r, s2, count)

    def count(self, s: int, a: int, r: float, s2: int, n: int) -> None:
        self.model.add(s, a, r, s2, False, n)

    def arrive(self, s: int, rng: toolkit.Random) -> int:
        first, stop = self.q.candidates(s)
        for a in range(first, stop):
            is_full = self.model.count(s, a) >= self.limit[toolkit.index(s), toolkit.index(a)]
            if toolkit.rarely(is_full) and self.q.greedy_chance(s, a):
                self.plan(rng)
                return ANYWHERE
        return QUIET

    @toolkit.not_inlined
    def plan(self, rng: toolkit.Random) -> None:
        for s in range(len(self.limit)):
            for a in range(self.A):
                n = self.model.count(s, a)
                if n:
                    bonus, radius = self.widths(s, a, n)
                    self.update(s, a, min(self.model.mean_reward(s, a) + bonus, self.r_max), radius)
                    self.limit[s, a] = 2 * n
        self.solve(rng)

    def update(self, s: int, a: int, reward: float, radius: float) -> None:
        self.planner.update(s, a, reward, radius)

    def solve(self, rng: toolkit.Random) -> None:
        self.planner.plan_average(self.accuracy(), 1000 + self.S + int(math.sqrt(self.t)), rng)
