"""The epsilon-greedy and softmax bandit agents."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    HERE,
    MIXED,
    Facts,
    Task,
)


class EpsilonGreedy(Agent):
    """The epsilon-greedy bandit agent (Mann 2012, section 2.1.1).

    It pulls each arm once. Then it pulls a uniformly drawn arm with probability `explore`, and
    otherwise the arm with the best mean, which is also the one that it recommends.

    Args:
        explore: That probability.
        explore_decay: Makes it explore / n^explore_decay at the nth pull in all.
        exploration_table: The arms that it may pull, boolean (1, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: the drawn arm may be the best one (correction E5). To draw among the K - 1 others
    with probability p, as section 2.1.1 does, pass explore = p K / (K - 1).
    """

    facts = Facts("Mann (2012)", "None: its regret grows linearly", "O(log A)", "O(A)")
    one_state, checked = True, False

    explore: float = toolkit.number(0.1, 0, 1)
    explore_decay: float = toolkit.number(None, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def setup(self, task: Task) -> None:
        allowed = toolkit.allowed_pairs(self, task)
        self.arms = toolkit.Arms(allowed[0], ties=self.ties)
        self.means = toolkit.ExploringQTable(
            [self.arms.mean], self.explore, None, allowed, self.explore_decay, ties=self.ties
        )

    def act(self, s: int, rng: toolkit.Random) -> int:
        if toolkit.rarely(self.arms.in_first_round()):
            self.means.count_visit(s)
            return self.arms.next
        return self.means.act(s, rng)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        was_first_round = self.arms.in_first_round()
        self.arms.add(a, r, 1)
        news = self.means.write(s, a, self.arms.mean[a], rng)
        if toolkit.rarely(self.arms.in_first_round()):
            self.arms.continue_first_round()
        return HERE if was_first_round else news

    def action(self, s: int) -> int:
        return self.arms.next if self.arms.in_first_round() else self.means.action(s)

    def chances(self, s: int, out: np.ndarray) -> None:
        self.means.chances(s, out)

    def greedy(self, s: int) -> int:
        return self.means.best(s) if self.arms.steps else self.arms.next

    def q_value(self, s: int, a: int) -> float:
        return self.arms.mean[a]


class Softmax(Agent):
    """The softmax bandit agent (Mann 2012, section 2.1.1).

    It pulls each arm once, and then draws arms in proportion to exp(mean / temperature). It
    recommends the arm with the best mean.

    Args:
        temperature: By default the width of the reward range.
        exploration_table: The arms that it may pull, boolean (1, A).

    Departures: a reference mean is subtracted first, so that nothing overflows (correction E5).
    """

    facts = Facts("Mann (2012)", "None: its regret grows linearly", "O(A)", "O(A)")
    one_state, checked = True, False

    temperature: float = toolkit.positive()
    exploration_table: Any = toolkit.mask()

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"temperature": task.reward_scale}

    def setup(self, task: Task) -> None:
        self.arms = toolkit.Arms(toolkit.allowed_pairs(self, task)[0])
        self.weights, self.total, self.reference = np.zeros(task.n_actions), 0.0, 0.0

    def act(self, s: int, rng: toolkit.Random) -> int:
        if toolkit.rarely(self.arms.in_first_round()):
            return self.arms.next
        return rng.choice(self.weights, self.total)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        arms = self.arms
        arms.add(a, r, 1)
        if toolkit.rarely(arms.in_first_round()):
            return arms.continue_first_round()
        self.weigh(a, a + 1)
        if toolkit.rarely(arms.steps == arms.order.size or not 1e-100 < self.total < 1e100):
            self.reference = arms.mean[self.greedy(s)]
            self.weigh(0, self.weights.size)
        return HERE

    def weigh(self, first: int, stop: int) -> None:
        """Set the weights of these arms, and the total of all."""
        weights, total = self.weights, 0.0
        for a in range(first, stop):
            weights[a] = np.exp((self.arms.mean[a] - self.reference) / self.temperature)
        for a in range(weights.size):
            total += weights[a]
        self.total = total

    def action(self, s: int) -> int:
        return self.arms.next if self.arms.in_first_round() else MIXED

    def chances(self, s: int, out: np.ndarray) -> None:
        for a in range(out.size):
            out[a] = self.weights[a] / self.total

    def greedy(self, s: int) -> int:
        return self.arms.leader(self.arms.mean, self.arms.order.size)

    def q_value(self, s: int, a: int) -> float:
        return self.arms.mean[a]
