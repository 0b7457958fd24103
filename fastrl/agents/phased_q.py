"""Phased Q-learning, for a generative model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl import theory
from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import EVERY, Facts, Task

MAX_PHASES = 10**7


class PhasedQ(Agent):
    """Phased Q-learning (Kearns and Singh 1999; Mann 2012, Algorithm 9), for a generative model.

    From V = 0, each phase samples every pair m times afresh, and sets

        Q(s, a) = the mean of r + gamma V(s'),   and then V = max Q.

    Args:
        m: The samples of a pair in a phase. By default as many as the run's steps allow, or 100.
        phases: It stops after so many. By default H under a finite horizon, and otherwise enough to
            leave out a quarter of the run's epsilon or, without one, a thousandth of the values.
        delta: Sets both by Observation 6.2 with correction E16, so that Q is within epsilon / 2 of
            Q* with probability 1 - delta.
    """

    facts = Facts(
        "Kearns and Singh (1999)",
        "Õ(SA / (ε²(1-γ)⁵)) samples",
        "O(outcomes) for all m samples of a pair",
        "O(SA)",
    )
    criteria = ("discounted", "finite_horizon")
    checked = False
    by_stage_default = "always"

    m: int = toolkit.count(high=toolkit.MOST_SAMPLES, unless="delta")
    phases: int = toolkit.count(high=MAX_PHASES, unless="delta")
    delta: float = toolkit.failure_probability()

    def defaults(self, task: Task) -> dict[str, Any]:
        n_pairs = int(toolkit.usable_pairs(task).sum())
        if self.delta is not None:
            return self.pac_parameters(task, n_pairs)
        phases = self.phases or self.enough_phases(task)
        return {"phases": phases, "m": toolkit.share_of_budget(task, n_pairs * phases)}

    def enough_phases(self, task: Task) -> int:
        if task.criterion == "finite_horizon":
            return int(task.horizon or 0)
        toolkit.require_discount(self, task, ", or phases")
        largest = max(map(abs, task.value_range))
        share = task.epsilon / (4 * largest) if task.epsilon and largest else 1e-3
        phases = max(math.ceil(round(math.log(share, task.gamma), 9)), 1) if task.gamma else 1
        if phases > MAX_PHASES:
            raise ValueError(f"{self.name} would need {phases:,} phases here. Give it fewer.")
        return phases

    def pac_parameters(self, task: Task, n_pairs: int) -> dict[str, Any]:
        if task.criterion != "discounted" or task.gamma == 1 or task.noise:
            raise ValueError(
                "The guarantee of Phased Q-learning needs the discounted criterion, gamma below 1 "
                "and rewards without noise. Give m and phases."
            )
        if task.epsilon is None:
            raise ValueError(f"{self.label} needs the run's epsilon to set its parameters.")
        span = max(task.reward_range[1], 0) - min(task.reward_range[0], 0)  # V starts at 0.
        phases, m, _ = theory.phased_q_parameters(
            n_pairs, task.gamma, task.epsilon, self.delta, span
        )
        if m > toolkit.MOST_SAMPLES or phases > MAX_PHASES:
            raise ValueError(
                f"epsilon={task.epsilon:g} needs {phases:,} phases of m = {m:.3g} here, and the "
                f"limits are {MAX_PHASES:,} and 2^62. Raise epsilon, or give m and phases."
            )
        return {"m": m, "phases": phases}

    def setup(self, task: Task) -> None:
        self.q = toolkit.SynchronousTable(toolkit.initial_values(self, task, 0.0))
        self.sums, self.gamma, self.phase = np.zeros(task.shape), task.gamma, 0

    def request(self, rng: toolkit.Random) -> tuple[int, int, int]:
        for s in range(self.sums.shape[0] if self.phase else 0):
            for a in range(self.sums.shape[1]):
                if self.q.get(s, a) > -np.inf:
                    self.q.set(s, a, self.sums[s, a] / self.m)
                self.sums[s, a] = 0.0
        self.q.refresh()
        self.phase += 1
        return EVERY, EVERY, self.m

    def receive(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        self.sums[s, a] += count * (r + self.gamma * self.q.ahead(s2, done))

    def stopped(self) -> bool:
        return self.phase > self.phases
