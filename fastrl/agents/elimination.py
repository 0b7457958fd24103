"""The bandit agents that explore for a fixed time and then keep to one arm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl import theory
from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    FOREVER,
    HERE,
    QUIET,
    TURNED,
    Facts,
    PACTarget,
    Task,
)
from fastrl.theory.parameters import LARGEST_M


class NaiveBandit(Agent):
    """The naive bandit agent (Mann 2012, Algorithm 1).

    It pulls each arm m times, and then the arm with the best mean for ever. That is one round of
    elimination, in which each remaining arm is pulled equally often and the best are kept.

    Args:
        m: 100 by default.
        delta: Sets it by `fr.theory.naive_bandit_pulls`.
        exploration_table: The arms that it may pull, boolean (1, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: it takes the arms in a random order, unless ties="first". Until it has finished, it
    recommends the best mean so far.
    """

    facts = Facts("Mann (2012)", "PAC, O(A ln(A/δ) / ε²)", "O(1)", "O(A)")
    one_state, checked = True, False

    m: int = toolkit.count(unless="delta")
    delta: float = toolkit.failure_probability()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def rounds(self, n_arms: int, target: Any) -> list[tuple[int, int]]:
        """The arms that remain in each round, and the pulls of each."""
        return [(n_arms, theory.naive_bandit_pulls(n_arms, *target) if target else self.m)]

    def schedule(self, task: Task) -> list[tuple[int, int]]:
        """The rounds for a task. An arm's value is its mean times the effective horizon."""
        target = None
        if self.delta is not None:
            promise = PACTarget.of(self, task)
            target = promise.epsilon * (1 - promise.gamma), self.delta, task.reward_scale
        return self.rounds(int(toolkit.allowed_pairs(self, task).sum()), target)

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"m": next((m for _, m in self.schedule(task)), 1) if self.delta else 100}

    def setup(self, task: Task) -> None:
        allowed = toolkit.allowed_pairs(self, task)
        self.policy = self.arms = toolkit.Arms(allowed[0], ties=self.ties)  # Remaining ones first.
        rounds = self.schedule(task) if allowed.sum() > 1 else []
        self.sizes, self.pulls = (np.array(x) for x in zip(*rounds, (1, FOREVER), strict=True))
        self.totals = toolkit.QTable([self.arms.mean], allowed, ties=self.ties)  # Of this round.
        self.round, self.turn, self.count, self.total = 0, 0, 0, 0.0

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        self.absorb(s, a, r, s2, done, 1)
        return (
            self.end_turn(a, rng) if toolkit.rarely(self.count == self.pulls[self.round]) else QUIET
        )

    @toolkit.not_inlined
    def end_turn(self, a: int, rng: toolkit.Random) -> int:
        """Go on to the next arm. After a round's last, first rank the arms."""
        order = self.arms.order
        self.totals.write(0, a, self.total, rng)
        self.turn, self.count, self.total = self.turn + 1, 0, 0.0
        if self.turn == self.sizes[self.round]:
            for rank in range(self.turn):
                order[rank] = self.totals.best(0)
                self.totals.remove(0, order[rank], rng)
            self.round, self.turn = self.round + 1, 0
        return self.arms.choose(order[self.turn]) | HERE | TURNED

    def room(self, s: int, a: int) -> int:
        pulls = self.pulls[self.round]
        return FOREVER if pulls == FOREVER else pulls - 1 - self.count

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        self.arms.add(a, r, count)
        self.count += count
        self.total += count * r

    def greedy(self, s: int) -> int:
        return self.arms.leader(self.arms.mean, self.sizes[self.round])


class MedianElimination(NaiveBandit):
    """Median elimination (Even-Dar, Mannor and Mansour 2002; Mann 2012, section 2.1.1).

    In each round it pulls every remaining arm equally often, and keeps the half that paid best in
    that round. It then pulls the last arm for ever.

    Args:
        m: An arm's pulls in the first round, 100 by default. They grow by (4/3)^2 a round.
        delta: Sets all rounds by `fr.theory.median_elimination_pulls`.
        exploration_table, ties: As for `NaiveBandit`.

    Departures: it keeps half the arms rounded up, and not all that reach the median (correction
    E5). Until it has finished, it recommends the remaining arm with the best mean.
    """

    facts = Facts("Even-Dar et al. (2002)", "PAC, O(A ln(1/δ) / ε²)", "O(1)", "O(A)")

    def rounds(self, n_arms: int, target: Any) -> list[tuple[int, int]]:
        sizes = [math.ceil(n_arms / 2**k) for k in range((n_arms - 1).bit_length())]
        if target:
            return list(zip(sizes, theory.median_elimination_pulls(n_arms, *target), strict=True))
        return [(size, min(-(-self.m * 16**k // 9**k), LARGEST_M)) for k, size in enumerate(sizes)]
