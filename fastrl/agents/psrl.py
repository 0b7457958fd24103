"""Posterior sampling for reinforcement learning."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, FOREVER, QUIET, Facts, Task


class PSRL(Agent):
    """PSRL (Strens 2000; Osband, Russo and Van Roy 2013).

    It draws an MDP from its posterior, and follows that one's optimal policy until the next draw.
    Under a finite horizon it draws before each episode. Under the other criteria it draws before
    it takes a pair whose count has doubled since the last draw.

    Args:
        prior: The total weight of the Dirichlet prior, which is even over the next states.
        reward_mean: The prior's guess of a mean reward; by default R_MAX.
        reward_variance: That of a reward's variance; by default (R_MAX - R_MIN)² + noise².
        pseudocount: The number of samples that each of those guesses is worth.
        scale: It multiplies the noise in a drawn reward.
        resample: Without a finite horizon, when it draws: "doubling", "episode" or "period".
        period: There, the most steps between draws. For "period" it is 1 / (1 - gamma) by default.
        epsilon1: There, the planning accuracy; by default 1e-3 of the value range, at most
            epsilon / 4, or for the average reward 1e-6 of the reward range.
        initial_q: If given, an untried pair's value.
        exploration_table: The pairs that it may try, boolean (S, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: an outcome that ends the episode in a state that is not terminal has no prior
    weight; the paper has no discounted form.
    """

    facts = Facts(
        "Osband, Russo and Van Roy (2013)",
        "Bayesian regret, Õ(HS√(AT))",
        "O(A), and a draw and a plan for each episode",
        "O(outcomes + HSA)",
    )
    settles = False
    checked = False
    by_stage_default = "own"

    prior: float = toolkit.number(1.0, 1e-6, 1e6)
    reward_mean: float = toolkit.number()
    reward_variance: float = toolkit.positive()
    pseudocount: float = toolkit.number(1.0, 0.1, 1e12)
    scale: float = toolkit.number(1.0, 0)
    resample: str = toolkit.one_of("doubling", "episode", "period")
    period: int = toolkit.count(high=2**62)
    epsilon1: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def defaults(self, task: Task) -> dict[str, Any]:
        found: dict[str, Any] = {
            "reward_mean": task.reward_range[1],
            "reward_variance": task.reward_scale**2 + task.noise**2,
        }
        if task.criterion == "finite_horizon":
            if self.resample == "period" or self.period:
                raise ValueError(
                    'psrl takes a period only with criterion="discounted" or "average".'
                )
            return found | {"resample": "episode", "epsilon1": None}
        if task.criterion == "average":
            if self.initial_q is not None or (self.resample == "period" and not self.period):
                raise ValueError(
                    'For the average reward psrl takes no initial_q, and "period" needs a period.'
                )
            return found | {"epsilon1": 1e-6 * task.reward_scale}
        toolkit.require_discount(self, task)
        found["period"] = round(1 / (1 - task.gamma)) if self.resample == "period" else self.period
        return found | {"epsilon1": toolkit.planning_accuracy(task, 1e-3)}

    def can_leap(self, task: Task) -> bool:
        return (
            task.criterion != "finite_horizon" and self.resample == "doubling" and not self.period
        )

    def setup(self, task: Task) -> None:
        untried = toolkit.initial_values(self, task, 0.0)
        self.is_drawn = np.isfinite(untried) & ~task.terminal[:, None]
        self.draws_untried = self.initial_q is None
        self.posterior = posterior = toolkit.Posterior(
            task, self.prior, self.reward_mean, self.reward_variance, self.pseudocount
        )
        self.planner: Any = None
        self.mdp: Any = None
        self.q: Any
        if task.criterion == "finite_horizon":
            self.planner = toolkit.BackwardInduction(
                task, posterior.model, untried, capacity=posterior.capacity, ties=self.ties
            )
            self.q, self.untried = self.planner.q, untried
            self.horizon, self.has_stages = int(task.horizon or 0), task.has_stages
            return
        self.restarts = task.criterion == "average"  # The end of an episode leads to the start.
        tolerance = self.epsilon1 * (1 if self.restarts else 1 - task.gamma)
        self.q = toolkit.QTable(untried, ties=self.ties)
        self.mdp = toolkit.SampledMDP(task, posterior.capacity, untried, tolerance)
        self.counts_at_draw = np.zeros(task.shape, np.int64)
        self.steps_left, self.most_steps = 0, self.period or FOREVER
        self.each_episode = self.resample == "episode"
        self.on_doubling = self.resample == "doubling"
        self.last_s, self.last_a, self.last_r = -1, 0, 0.0  # A step that awaits its next state.

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.planner is not None:
            self.draw_by_stage(rng)
        if self.mdp is not None:
            if self.last_s >= 0:
                self.posterior.add(self.last_s, self.last_a, self.last_r, s, False)
            self.last_s, self.steps_left = -1, 0 if self.each_episode else self.steps_left
            return self.arrive(s, rng)
        return ANYWHERE

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        if self.planner is not None:
            self.posterior.add(self.posterior.model.row(s, h), a, r, s2, done)
        if self.mdp is not None:
            self.steps_left -= 1
            if done and self.restarts:
                self.last_s, self.last_a, self.last_r = s, a, r
            else:
                self.posterior.add(s, a, r, s2, done)
            return QUIET if done else self.arrive(s2, rng)
        return QUIET

    def room(self, s: int, a: int) -> int:
        return max(max(2 * self.counts_at_draw[s, a], 1) - self.posterior.count(s, a), 0)

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        self.posterior.add_many(s, a, r, s2, done and not self.restarts, count)

    def arrive(self, s: int, rng: toolkit.Random) -> int:
        first, stop = self.q.candidates(s)
        doubled = False
        for a in range(first, stop):
            if toolkit.rarely(self.room(s, a) == 0):
                doubled |= self.q.greedy_chance(s, a) > 0
        if not toolkit.rarely(self.steps_left == 0 or (self.on_doubling and doubled)):
            return QUIET
        self.draw(rng)
        return ANYWHERE

    @toolkit.not_inlined
    def draw(self, rng: toolkit.Random) -> None:
        for s in range(self.is_drawn.shape[0]):
            for a in range(self.is_drawn.shape[1]):
                self.counts_at_draw[s, a] = n = self.posterior.count(s, a)
                if self.is_drawn[s, a] and (n or self.draws_untried):
                    reward = self.posterior.draw_reward(s, a, self.scale, rng)
                    size = self.posterior.draw_transitions(s, a, rng)
                    self.mdp.set_pair(s, a, reward, self.posterior, size)
        self.mdp.solve(self.q, rng)
        self.steps_left = self.most_steps

    @toolkit.not_inlined
    def draw_by_stage(self, rng: toolkit.Random) -> None:
        for h in range(self.horizon - 1, -1, -1):
            if self.has_stages or h == self.horizon - 1:
                self.draw_stage(h, rng)
            self.planner.back_up(h)
        self.q.break_ties(rng)

    def draw_stage(self, h: int, rng: toolkit.Random) -> None:
        posterior = self.posterior
        for s in range(self.is_drawn.shape[0]):
            for a in range(self.is_drawn.shape[1]):
                row, reward, size = posterior.model.row(s, h), self.untried[s, a], 0
                if self.is_drawn[s, a] and (self.draws_untried or posterior.count(row, a)):
                    reward = posterior.draw_reward(row, a, self.scale, rng)
                    size = posterior.draw_transitions(row, a, rng)
                self.planner.set_reward(s, a, reward, h)
                self.planner.set_transitions(s, a, posterior.prob, posterior.states, size, h)
