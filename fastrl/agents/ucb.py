"""The bandit agents UCB1 and UCB2."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    QUIET,
    Facts,
    Task,
)


class UCB1(Agent):
    """UCB1 (Auer, Cesa-Bianchi and Fischer 2002; Mann 2012, Equation 2.2).

    After t pulls in all, it pulls the arm with the largest

        mean + bonus (R_MAX - R_MIN) sqrt(2 ln t / count)

    It recommends the arm that it has pulled most. Gaussian noise of scale sigma widens the range
    to sqrt((R_MAX - R_MIN)^2 + 4 sigma^2), here and in `UCB2`.

    Args:
        bonus, scale: Their product is the equation's alpha.
        exploration_table: The arms that it may pull, boolean (1, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: it first pulls each arm once (correction E5).
    """

    facts = Facts("Auer et al. (2002)", "Regret O(A log t / gap)", "O(A)", "O(A)")
    one_state, checked = True, False

    bonus: float = toolkit.number(1.0, 0)
    scale: float = toolkit.number(1.0, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        self.policy = self.arms = toolkit.Arms(toolkit.allowed_pairs(self, task)[0], ties=self.ties)
        self.c = self.scale * self.bonus * toolkit.noisy_width(task, np.ptp(task.reward_range))
        self.widths, self.bounds = np.zeros(task.n_actions), np.zeros(task.n_actions)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        arms, widths, bounds = self.arms, self.widths, self.bounds
        arms.add(a, r, 1)
        widths[a] = self.c * math.sqrt(2 / arms.pulls[a])
        if toolkit.rarely(arms.in_first_round()):
            return arms.continue_first_round()
        mean, root_log_t = arms.mean, math.sqrt(math.log(arms.steps))
        for b in range(bounds.size):
            bounds[b] = mean[b] + root_log_t * widths[b]
        return arms.choose_best(bounds, rng)


class UCB2(Agent):
    """UCB2 (Auer, Cesa-Bianchi and Fischer 2002), which chooses an arm once an epoch.

    It pulls each arm once. Then, after t pulls in all, it takes the arm with the largest

        mean + bonus (R_MAX - R_MIN) sqrt((1 + alpha) ln(e t / count) / (2 count))

    and pulls it until its count is the next of the numbers ceil((1 + alpha)^r). It recommends the
    arm that it has pulled most.

    Args:
        alpha: The growth of the epochs; by default that of the paper's experiments.
        bonus, scale: Each multiplies the bounds.
        exploration_table: The arms that it may pull, boolean (1, A).
        ties: How it chooses among the best actions; see docs/agents.md.
    """

    facts = Facts(
        "Auer et al. (2002)", "Regret O(A log t / gap)", "O(1), and O(A) an epoch", "O(A)"
    )
    one_state, checked = True, False

    alpha: float = toolkit.number(0.001, 1e-9, 1, below=True)
    bonus: float = toolkit.number(1.0, 0)
    scale: float = toolkit.number(1.0, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        self.policy = self.arms = toolkit.Arms(toolkit.allowed_pairs(self, task)[0], ties=self.ties)
        self.c = self.scale * self.bonus * toolkit.noisy_width(task, np.ptp(task.reward_range))
        self.bounds = np.full(task.n_actions, -np.inf)
        self.epoch_ends_at = 1.0  # A count of the current arm.

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        arms, growth = self.arms, 1 + self.alpha
        arms.add(a, r, 1)
        if arms.pulls[a] < self.epoch_ends_at:
            return QUIET
        if arms.in_first_round():
            return arms.continue_first_round()
        for b in arms.order:
            tau = arms.pulls[b]
            width = math.sqrt(growth * (1 + math.log(arms.steps / tau)) / (2 * tau))
            self.bounds[b] = arms.mean[b] + self.c * width
        news, best = arms.choose_best(self.bounds, rng), arms.next
        self.epoch_ends_at = growth ** (np.floor(math.log(arms.pulls[best]) / math.log(growth)) + 1)
        return news
