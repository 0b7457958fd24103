"""UCBVI."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, QUIET, Facts, Task


class UCBVI(Agent):
    """UCBVI (Azar, Osband and Munos 2017, Algorithms 1 to 4).

    Before each episode it solves its empirical model with a bonus b, and then acts greedily on

        Q_h(s, a) = min(Q_h(s, a), H, R(s, a) + P V_{h+1} + b)

    After n samples, with L = ln(5 S A T / delta) for a budget of T steps, b is

        Hoeffding's   7 H L / sqrt(n)
        Bernstein's   sqrt(8 L Var_P V_{h+1} / n) + 14 H L / (3 n) + sqrt(8 P c / n)

    where c(y) = min(100² H³ S² A L² / N_{h+1}(y), H²), and N_h counts a state's visits at stage h.

    Args:
        bonus: "bernstein" or "hoeffding".
        delta: The failure probability in L.
        scale: It multiplies b.
        period: Under the discounted criterion, the most steps between plans; by default the run's
            horizon, or 1 / (1 - gamma).
        epsilon1: There, the planning accuracy; by default 1e-4 of the value range, at most
            epsilon / 4.
        v_max, initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: the paper knows the rewards, so Bernstein's b gains sqrt(L / (2 n)) for their
    estimates. The paper has no discounted form. In ours H is 1 / (1 - gamma), c is H², a value may
    rise again, and a pair's variance is as of the last plan that had new samples of it.
    """

    facts = Facts(
        "Azar, Osband and Munos (2017)",
        "Regret, Õ(√(HSAT))",
        "O(A), and a plan for each episode",
        "O(outcomes + HSA)",
    )
    criteria = ("finite_horizon", "discounted")
    checked = False
    by_stage_default = "own"

    bonus: str = toolkit.one_of("bernstein", "hoeffding")
    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    period: int = toolkit.count(high=2**62)
    epsilon1: float = toolkit.positive()
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        if task.criterion == "finite_horizon":
            if self.period:
                raise ValueError('ucbvi takes a period only with criterion="discounted".')
            return {"epsilon1": None}
        toolkit.require_discount(self, task)
        return {
            "v_max": toolkit.value_bound(self, task),
            "period": task.horizon or round(1 / (1 - task.gamma)),
            "epsilon1": toolkit.planning_accuracy(task, 1e-4),
        }

    def setup(self, task: Task) -> None:
        (S, A), H = task.shape, toolkit.effective_horizon(task)
        B, bernstein = toolkit.value_span(task, self.v_max), self.bonus == "bernstein"
        L = math.log(5 * S * A * toolkit.step_budget(self, task) / self.delta)
        # b = (c_reward + c_value + c_deviation sqrt(Var V)) / sqrt(n) + c_count / n
        sigma = math.hypot(task.noise, bernstein * task.reward_scale / 2)
        self.c_reward = self.scale * sigma * math.sqrt(2 * L)
        self.c_value = self.scale * B * (math.sqrt(8) if bernstein else 7 * L)
        self.c_deviation = self.scale * bernstein * task.gamma * math.sqrt(8 * L)
        self.c_count = self.scale * bernstein * 14 * B * L / 3
        self.model: Any
        self.q: Any
        self.planner: Any
        self.visits: Any = None  # Only the form by stage has it,
        self.steps: Any = None  # and only the discounted one counts the steps since its last plan.
        if task.criterion == "finite_horizon":
            self.model, ceiling = toolkit.StageModel(task), toolkit.value_ceiling(task, self.v_max)
            first = toolkit.initial_values(self, task, ceiling.max())
            self.planner = toolkit.BackwardInduction(
                task,
                self.model,
                first,
                ceiling,
                has_weights=bernstein,
                never_rises=True,
                ties=self.ties,
            )
            self.q, self.horizon = self.planner.q, int(H)
            self.threshold = 100**2 * H * S**2 * A * L**2  # c(y) / H² = min(threshold / N(y), 1)
            episodes = min(task.steps or math.inf, task.episodes or math.inf)
            self.visits = np.zeros((self.horizon * (bernstein and episodes > self.threshold), S))
        else:
            self.q = toolkit.QTable(toolkit.initial_values(self, task, self.v_max), ties=self.ties)
            self.model, self.steps = toolkit.EstimatedModel(task), 0
            self.planner = toolkit.ExtendedValueIteration(
                task, self.q, self.model, self.epsilon1, self.v_max, has_radii=False
            )
        # The pairs with new samples, as s, a and h.
        self.is_new, self.n_new = np.zeros(self.model.pairs.shape, bool), 0
        self.new = np.zeros((min(self.is_new.size, self.period or int(H)) + 1, 3), int)

    def b(self, n: int, share: float) -> float:
        """The bonus without its variance, where `share` is P c / H²."""
        root = 1 / math.sqrt(n)
        return (self.c_reward + self.c_value * math.sqrt(share) + self.c_count * root) * root

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.visits is not None:
            return self.plan(rng)
        if self.steps is not None and self.steps:
            return self.plan_discounted(rng)
        return QUIET

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        row, i = s, toolkit.index(self.n_new)
        if self.visits is not None:
            row = toolkit.index(self.model.row(s, h))
            if self.visits.size:
                self.visits[h, s2] += not done
        self.model.add(row, a, r, s2, done, 1)
        self.new[i, 0], self.new[i, 1], self.new[i, 2] = s, a, h
        self.n_new += not self.is_new[row, a]
        self.is_new[row, a] = True
        if self.steps is not None:
            self.steps += 1
            if toolkit.rarely(self.steps == self.period):
                return self.plan_discounted(rng)
        return QUIET

    @toolkit.not_inlined
    def plan(self, rng: toolkit.Random) -> int:
        for i in range(self.n_new):
            s, a, h = self.new[i, 0], self.new[i, 1], self.new[i, 2]
            row = self.model.row(s, h)
            n, self.is_new[row, a] = self.model.count(row, a), False
            self.planner.update_model(s, a, self.b(n, 1.0), h)
            self.planner.set_weight(s, a, self.c_deviation * (1 / math.sqrt(n)), h)
        self.n_new = 0
        return self.plan_with_visits(rng) if self.visits.size else self.planner.plan(rng)

    @toolkit.not_inlined
    def plan_with_visits(self, rng: toolkit.Random) -> int:
        """For runs that are long enough for c to fall below H². `visits[h]` is N_{h+1}."""
        for h in range(self.horizon - 1, -1, -1):
            for s in range(self.visits.shape[1]):
                for a in range(self.q.n_actions):
                    pair, share = self.model.pairs[self.model.row(s, h), a], 1.0
                    for edge in self.model.edges[pair.first : pair.first + pair.width]:
                        if self.visits[h, edge.state] > self.threshold:
                            ratio = self.threshold / self.visits[h, edge.state]
                            share -= edge.count / pair.count * (1 - ratio)
                    if pair.count:
                        reward = pair.reward / pair.count + self.b(pair.count, share)
                        self.planner.set_reward(s, a, reward, h)
            self.planner.back_up(h)
        self.q.break_ties(rng)
        return ANYWHERE

    @toolkit.not_inlined
    def plan_discounted(self, rng: toolkit.Random) -> int:
        for i in range(self.n_new):
            s, a = self.new[i, 0], self.new[i, 1]
            self.is_new[s, a] = False
            self.model.estimate(s, a, 0.0)
            n, variance = self.model.count(s, a), self.model.next_variance(s, a, self.q)
            bonus = self.b(n, 1.0) + self.c_deviation * math.sqrt(variance / n)
            self.model.set_reward(s, a, self.model.reward(s, a) + bonus)
            self.planner.update_model(s, a, 0.0)
        self.n_new = self.steps = 0
        self.planner.plan(rng)
        return ANYWHERE
