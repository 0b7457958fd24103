"""Model-based interval estimation, and its form with an exploration bonus."""

from __future__ import annotations

import math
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


class MBIEEB(Agent):
    """MBIE with an exploration bonus (Strehl and Littman 2008).

        Q(s, a) = R(s, a) + gamma sum P(s' | s, a) max Q(s', .) + beta / sqrt(n(s, a))

    It solves this on the first m samples of each pair, and acts greedily. An untried pair is worth
    `v_max`, or its `initial_q`.

    Args:
        bonus: beta as a share of the reward range, C of the paper's experiments. By default it is
            the theorem's at delta = 0.05: sqrt(ln(2 S A m / delta) / 2) / (1 - gamma).
        scale: It multiplies the bonus.
        lag: It reacts once a pair's count has grown by more than this share. The default is 0, as
            in the paper, unless m is above 100,000; then it is 0.05, so that it can leap.
        m: In the paper's experiments it is unlimited. By default it is the count at which the
            paper's bonus falls to 0.01, and at least 5,000; with a given `bonus` it is 5,000.
        epsilon1: The planning accuracy; by default 1e-4 of the value range, at most epsilon / 4.
        delta: Sets `bonus`, `m` and `epsilon1`.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: values are capped at `v_max`; the end of an episode is one more next state, worth 0.
    """

    name = "mbie_eb"
    facts = Facts(
        "Strehl and Littman (2008)",
        "PAC, Õ(S²A / (ε³(1-γ)⁶))",
        "A plan, until the pair has m samples",
        "O(SA min(m, S))",
    )
    checked = False
    by_stage_default = "always"

    bonus: float = toolkit.number(None, 0, unless="delta")
    scale: float = toolkit.number(1.0, 0, unless="delta")
    lag: float = toolkit.number(None, 0, 1)
    m: int = toolkit.count(unless="delta")
    epsilon1: float = toolkit.positive(unless="delta")
    delta: float = toolkit.failure_probability()
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        found: dict[str, Any] = {"v_max": toolkit.value_bound(self, task)}
        m, _, bonus = toolkit.published_interval(self, task)
        found |= {"bonus": bonus, "m": m, "epsilon1": toolkit.planning_accuracy(task, 1e-4)}
        if self.delta is not None:
            found |= PACTarget.of(self, task).intervals(task.reward_scale)
        return found | {"lag": toolkit.default_lag(self.m or found["m"])}

    def setup(self, task: Task) -> None:
        scale, caps = 1.0 if self.delta else self.scale, toolkit.value_caps(task, self.v_max)
        self.beta = scale * self.bonus * task.reward_scale
        self.l1 = scale * getattr(self, "radius", 0.0)
        self.q = toolkit.QTable(toolkit.optimistic_values(self, task), ties=self.ties)
        self.model = toolkit.EstimatedModel(task, self.m)
        self.schedule = toolkit.UpdateSchedule(1, self.lag, self.m)
        self.planner = toolkit.ExtendedValueIteration(
            task, self.q, self.model, self.epsilon1, caps, has_radii=self.l1 > 0
        )

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.model.count(s, a) >= self.m:
            return QUIET
        n = self.model.add(s, a, r, s2, done, 1)
        if n < self.schedule.next(self.model.estimated_from(s, a)):
            return QUIET
        shrink = 1 / np.sqrt(n)
        self.model.estimate(s, a, self.beta * shrink)
        self.planner.update_model(s, a, self.l1 * shrink)
        return TURNED | self.planner.plan(rng)

    def room(self, s: int, a: int) -> int:
        return self.schedule.room(self.model.estimated_from(s, a), self.model.count(s, a))

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.model.count(s, a) < self.m:
            self.model.add(s, a, r, s2, done, count)


class MBIE(MBIEEB):
    """Model-based interval estimation (Strehl and Littman 2008).

    It acts greedily on the best model within confidence intervals. After n <= m samples, a pair's
    reward may be `bonus` / sqrt(n) times the reward range above its mean, and its transitions
    `radius` / sqrt(n) from theirs, in L1. Without the radius it is `MBIEEB`.

    Args:
        radius: B of the paper's experiments. By default it is sqrt(2 (ln(2^S - 2) + L)), as in its
            theorem, where L = ln(2 S A m / delta) and delta = 0.05.
        bonus: Their A. By default it is sqrt((L + ln 2) / 2), likewise.
        scale: It multiplies both.
        lag, m, epsilon1, v_max, initial_q, exploration_table, ties: As for `MBIEEB`.
        delta: Sets `radius`, `bonus`, `m` and `epsilon1`.
    """

    radius: float = toolkit.number(None, 0, unless="delta")

    def defaults(self, task: Task) -> dict[str, Any]:
        found = super().defaults(task)
        if self.delta is None:
            log = toolkit.published_interval(self, task)[1]
            subsets = max(2 ** (task.states_per_stage or task.n_states) - 2, 1)
            width = toolkit.noisy_width(task, task.reward_scale) / task.reward_scale
            bonus = width * math.sqrt((log + math.log(2)) / 2)
            return found | {"bonus": bonus, "radius": math.sqrt(2 * (math.log(subsets) + log))}
        target = PACTarget.of(self, task)
        events = 4 * target.n_pairs * found["m"] / self.delta
        radius = math.sqrt(2 * ((target.n_states + 1) * math.log(2) + math.log(events)))
        return found | {"bonus": found["bonus"] * (1 - target.gamma), "radius": radius}
