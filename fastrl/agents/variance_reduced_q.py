"""Variance-reduced Q-learning, for a generative model."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import EVERY, Facts, Task

MAX_EPOCHS = 64
MOST_SINGLE_SAMPLES = 10**12  # Hours of sampling. A run that must draw more needs a budget.


class VarianceReducedQ(Agent):
    """Variance-reduced Q-learning (Wainwright 2019b), for a generative model.

    Write T Q = r + gamma max Q(s', .) for one sample. Epoch m = 1, ..., M starts from the last
    one's Q, called Qbar, and takes the mean Tbar of T Qbar over N_m samples of every pair. Then
    each of K iterations k = 1, 2, ... draws one sample of every pair, and sets

        Q = (1 - lambda_k) Q + lambda_k (T Q - T Qbar + Tbar),   lambda_k = 1 / (1 + (1 - gamma) k)
        K = c ln(8 M SA / ((1 - gamma) delta)) / (1 - gamma)^3
        N_m = c 4^m ln(8 M SA / delta) / (1 - gamma)^2

    Args:
        epochs: M. Each halves the error. By default enough to go from the range of values to the
            run's epsilon or, without one, to use the run's steps.
        delta: The failure probability in K and N_m.
        scale: c. The paper leaves its constants open.
        epoch_length: K, in place of its formula.
        initial_q: The first values, 0 by default.

    Departures: the paper's minimax rate comes from a second call that starts at the result of the
    first; this is one call. By stage, 1 - gamma is the inverse of the sum of gamma^h.
    """

    facts = Facts(
        "Wainwright (2019b)",
        "Õ(SA / (ε²(1-γ)³)) samples, with a restart",
        "O(1), and O(outcomes) for all N_m samples of a pair",
        "O(SA)",
    )
    criteria = ("discounted", "finite_horizon")
    checked = False
    by_stage_default = "always"

    epochs: int = toolkit.count(high=MAX_EPOCHS)
    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.positive(1.0)
    epoch_length: int = toolkit.count()
    initial_q: Any = toolkit.value_table()

    def defaults(self, task: Task) -> dict[str, Any]:
        toolkit.require_discount(self, task)
        epochs, n_pairs = self.epochs or self.enough_epochs(task), toolkit.usable_pairs(task).sum()
        length = self.schedule(task, epochs)[0]
        if not task.steps and (total := float(n_pairs) * epochs * length) > MOST_SINGLE_SAMPLES:
            raise ValueError(
                f"{self.label} would draw {total:.3g} samples one by one here. Lower its scale or "
                "epoch_length, or give the run steps."
            )
        return {"epochs": epochs, "epoch_length": length}

    def enough_epochs(self, task: Task) -> int:
        if task.epsilon:
            halvings = math.log2(toolkit.value_width(task, None) / task.epsilon)
            return min(max(math.ceil(halvings), 1), MAX_EPOCHS)
        if not task.steps:
            raise ValueError(f"{self.label} needs epochs, or the run's epsilon or steps.")
        for epochs in range(1, MAX_EPOCHS):
            length, sizes = self.schedule(task, epochs)
            if (epochs * length + sum(sizes)) * int(toolkit.usable_pairs(task).sum()) > task.steps:
                break
        return epochs

    def schedule(self, task: Task, epochs: int) -> tuple[int, list[int]]:
        """K, and each N_m."""
        rate = toolkit.discount_rate(task)
        events = 8 * epochs * int(toolkit.usable_pairs(task).sum()) / self.delta
        sizes = [math.log(events / rate) / rate**3]
        sizes += [4**m * math.log(events) / rate**2 for m in range(1, epochs + 1)]
        length, *recentering = (math.ceil(min(self.scale * x, toolkit.MOST_SAMPLES)) for x in sizes)
        return self.epoch_length or length, recentering

    def setup(self, task: Task) -> None:
        self.q = toolkit.SynchronousTable(toolkit.initial_values(self, task, 0.0))
        self.v_bar, self.t_bar = self.q.v.copy(), np.zeros(task.shape)
        self.sizes = np.array([0, *self.schedule(task, self.epochs)[1], 1])  # By epoch, from 1.
        self.gamma, self.rate = task.gamma, toolkit.discount_rate(task)
        self.epoch, self.k, self.step_size = 0, self.epoch_length, 0.0  # k is 0 while it recenters.

    def request(self, rng: toolkit.Random) -> tuple[int, int, int]:
        self.q.refresh()
        if self.k < self.epoch_length:
            self.k += 1
            self.step_size = 1 / (1 + self.rate * self.k)
            return EVERY, EVERY, 1
        self.epoch, self.k = self.epoch + 1, 0
        for s in range(self.t_bar.shape[0]):
            self.v_bar[s] = self.q.value(s)
            for a in range(self.t_bar.shape[1]):
                self.t_bar[s, a] = 0.0
        return EVERY, EVERY, self.sizes[self.epoch]

    def receive(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        ahead_bar = self.v_bar[s2] * (not done)
        if self.k == 0:
            self.t_bar[s, a] += count / self.sizes[self.epoch] * (r + self.gamma * ahead_bar)
            return
        target = self.gamma * (self.q.ahead(s2, done) - ahead_bar) + self.t_bar[s, a]
        old = self.q.get(s, a)
        self.q.set(s, a, old + self.step_size * (target - old))

    def stopped(self) -> bool:
        return self.epoch > self.epochs
