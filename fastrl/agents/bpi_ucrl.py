"""BPI-UCRL, which finds a good policy and stops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import ANYWHERE, QUIET, Facts, Task


class BPIUCRL(Agent):
    """BPI-UCRL (Kaufmann et al. 2021).

    After each episode it bounds Q from above and below, by backward induction over the sets

        KL(empirical P, P) <= beta(n) / n
        beta(n) = ln(2 S A H / delta) + (S - 1) ln(e (1 + n / (S - 1)))

    It acts greedily on the upper bound, and stops when the bounds on V_0 at the start are within
    the run's epsilon. It recommends the greedy policy of the lower bound, which `loss` judges, and
    which it follows if the run goes on. In a run without an epsilon it never stops.

    Args:
        delta: The most probability with which it stops on a policy that loses more than epsilon.
        scale: It multiplies the radii. Below 1 it gives up that guarantee.
        exploration_table: The pairs that it may try, boolean (S, A).
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: the paper knows the rewards and the first state. Here mean rewards have intervals
    that hold at every count, the start distribution has a set like any pair's, and the end of an
    episode is one more next state. Ties break at random.
    """

    name = "bpi_ucrl"
    facts = Facts(
        "Kaufmann et al. (2021)",
        "PAC, stops after Õ(H⁴S²A / ε²) episodes",
        "O(A), and two plans for each episode",
        "O(outcomes + HSA)",
    )
    criteria = ("finite_horizon",)
    checked = False
    by_stage_default = "own"

    delta: float = toolkit.failure_probability(0.05)
    scale: float = toolkit.number(1.0, 0)
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule()

    def setup(self, task: Task) -> None:
        first = toolkit.initial_values(self, task, 0.0)
        self.upper, self.lower = (toolkit.StageTable(task, first, ties=self.ties) for _ in range(2))
        self.is_bounded = np.isfinite(first) & ~task.terminal[:, None]
        self.model = toolkit.StageModel(task)
        self.sets = toolkit.KLSets(task, self.model)
        self.r_min, self.r_max = map(float, task.reward_range)
        self.r_low = np.full(self.model.pairs.shape, self.r_min)
        self.r_high = np.full(self.model.pairs.shape, self.r_max)
        self.sigma = math.hypot((self.r_max - self.r_min) / 2, task.noise)
        self.gamma, self.horizon = task.gamma, int(task.horizon or 0)
        self.log = math.log(2 * task.allowed.size * self.horizon / self.delta)
        self.free = max(int(self.sets.possible.sum()) - 1, 1)  # The paper's S - 1.
        self.starts, self.k = np.zeros(task.n_states), 0
        self.epsilon, self.has_stopped = task.epsilon or -math.inf, False

    def reset(self, rng: toolkit.Random) -> None:
        self.plan(rng)

    def action(self, s: int, h: int) -> int:
        return self.lower.action(s, h) if self.has_stopped else self.upper.action(s, h)

    def chances(self, s: int, out: np.ndarray, h: int) -> None:
        (self.lower if self.has_stopped else self.upper).chances(s, out, h)

    def greedy(self, s: int, h: int) -> int:
        return self.lower.best(s, h)

    def q_value(self, s: int, a: int, h: int) -> float:
        return self.lower.get(s, a, h)

    def stopped(self) -> bool:
        return self.has_stopped

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        if self.has_stopped:
            return QUIET
        if h == 0:
            self.starts[s] += 1
            self.k += 1
        row = self.model.row(s, h)
        n = self.model.add(row, a, r, s2, done, 1)
        self.sets.update(row, a, self.radius(n))
        # By the method of mixtures (Abbasi-Yadkori, Pál and Szepesvári 2011, Lemma 6).
        width = self.scale * self.sigma * math.sqrt((n + 1) * (2 * self.log + math.log(n + 1))) / n
        mean = min(max(self.model.mean_reward(row, a), self.r_min), self.r_max)
        self.r_low[row, a] = max(mean - width, self.r_min)
        self.r_high[row, a] = min(mean + width, self.r_max)
        if not (done or h == self.horizon - 1):
            return QUIET
        self.plan(rng)
        self.has_stopped = self.gap_at_start() <= self.epsilon
        return ANYWHERE

    def radius(self, n: int) -> float:
        return self.scale * (self.log + self.free * (1 + math.log1p(n / self.free))) / n

    @toolkit.not_inlined
    def plan(self, rng: toolkit.Random) -> None:
        self.bound(self.upper, self.r_high, 1.0, rng)
        self.bound(self.lower, self.r_low, -1.0, rng)

    @toolkit.not_inlined
    def bound(self, q: Any, rewards: np.ndarray, sign: float, rng: toolkit.Random) -> None:
        for h in range(self.horizon - 1, -1, -1):
            toolkit.check_interrupt(100 * self.is_bounded.size)
            self.sets.set_values(q.v[h + 1], sign)
            for s in range(self.starts.size):
                row = self.model.row(s, h)
                for a in range(self.is_bounded.shape[1]):
                    if self.is_bounded[s, a]:
                        ahead = sign * self.sets.best_mean(row, a)
                        q.set(s, a, rewards[row, a] + self.gamma * ahead, h)
                q.refresh(s, h)
        q.break_ties(rng)

    def gap_at_start(self) -> float:
        """A bound on the mean of the gap between the bounds on V_0, over the start's set.

        By duality, for any nu >= max gap it is at most nu - exp(sum p ln(nu - gap) - radius).
        """
        nu, mean_log = 0.0, 0.0
        for s in range(self.starts.size):
            nu = max(nu, self.upper.value(s, 0) - self.lower.value(s, 0))
        for s in range(self.starts.size):
            if self.starts[s]:
                gap = self.upper.value(s, 0) - self.lower.value(s, 0)
                if gap == nu:
                    return nu
                mean_log += self.starts[s] / self.k * math.log(nu - gap)
        return nu - math.exp(mean_log - self.radius(self.k))
