"""Undirected exploration: epsilon-greedy and softmax (Mann 2012, section 2.2.2)."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.intrinsics import index, pick, rarely, wide_product
from fastrl_kernels.compiler.jit import records, shared
from fastrl_kernels.components.q_table import RANDOM_POLICY_HOOKS, QTable
from fastrl_kernels.hooks import HERE, MIXED, QUIET, not_inlined
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import draw, uniform

_VISITS = np.dtype([("count", "f8"), ("explore", "f8")])  # So far, and for the next one.


class ExploringQTable(QTable):
    """Action values with a random policy.

    Args:
        values: The first values, (S, A), with -inf on pairs that must not be taken.
        explore: The probability of a uniformly drawn allowed action, a best one included.
        temperature: If given, actions are drawn in proportion to exp(Q / temperature) instead.
        allowed: The pairs that may be taken, if not just those with a finite value.
        explore_decay: If given, that probability is explore / n^explore_decay at a state's nth
            visit. `act` counts the visits, so `observe` must return HERE, as `write` then does.
        ties: As for `QTable`. A softmax has none.
    """

    static = (*QTable.static, "visit_news")

    def __init__(
        self,
        values: Any,
        explore: float | None,
        temperature: float | None,
        allowed: Any = None,
        explore_decay: float | None = None,
        *,
        ties: str = "redraw",
    ) -> None:
        super().__init__(values, allowed, ties=ties)
        self.hooks = RANDOM_POLICY_HOOKS
        self.explore, self.temperature = float(explore or 0), float(temperature or 0)
        if not (0 <= self.explore <= 1 and 0 <= self.temperature < np.inf):
            raise ValueError("A table needs explore from 0 to 1, and a positive temperature.")
        # Empty unless it is a softmax, so that a specialised loop compiles that choice in.
        self.softmax = shared(np.zeros(int(self.temperature > 0)))
        self.visits: Any = None
        self.visit_news = HERE if explore_decay else QUIET  # The news that any step must give.
        if explore_decay:
            if self.temperature or not 0 < explore_decay < np.inf:
                raise ValueError(
                    "A table needs a positive explore_decay, and no temperature with it."
                )
            self.visits, self.explore_decay = records(len(self.q), _VISITS), float(explore_decay)
            self.visits["explore"] = self.explore
        # The bits of explore * 2^64.
        self.threshold = uint64(min(int(self.explore * 2**64), 2**64 - 1)).view(np.int64)
        # Each state's count of allowed actions, and then those. No rows if all are allowed.
        rows = self.allowed[:0] if self.allowed.all() else self.allowed
        actions = np.argsort(~rows, axis=1, kind="stable")
        self.actions = shared(np.column_stack([rows.sum(axis=1), actions]), uint32)

    def act(self, s: int, rng: Random) -> int:
        """Draw an action, and count the visit."""
        a = self.draw(s, rng)
        self.count_visit(s)
        return a

    def count_visit(self, s: int) -> None:
        """Let exploration in `s` fade, if it does."""
        if self.visits is not None:
            visits = self.visits[index(s)]
            visits.count += 1
            visits.explore = self.explore / (visits.count + 1) ** self.explore_decay

    def draw(self, s: int, rng: Random) -> int:
        """Draw an action. One draw gives a uniform action, and also whether to take it."""
        if rarely(self.softmax.shape[0] > 0):
            return self._draw_softmax(s, uniform(rng.state))
        if rarely(self.actions.shape[0] > 0):
            other, fraction = wide_product(draw(rng.state), uint64(self.actions[index(s), 0]))
            other = uint64(self.actions[index(s), other + uint64(1)])
        else:
            other, fraction = wide_product(draw(rng.state), uint64(self.q.shape[1]))
        explores, maximum = fraction < uint64(np.int64(self.threshold)), self.maxima[index(s)]
        if self.visits is not None:
            explores = fraction < self.visits[index(s)].explore * 2.0**64
        if self.redraws and rarely(self.is_tied(s)):
            if explores or maximum.ties == self.q.shape[1]:
                return index(other)
            return self._draw_tied(s, rng)
        return index(pick(explores, uint32(other), maximum.action))

    def action(self, s: int) -> int:
        """MIXED, or the one action that `act` can give."""
        mixed = self.explore > 0 or self.temperature > 0 or (self.redraws and self.is_tied(s))
        return MIXED if mixed else self.best(s)

    def chances(self, s: int, out: np.ndarray) -> None:
        """Write the probability that `act` gives each action."""
        q, maximum, total = self.q, self.maxima[index(s)], 0.0
        softmax, explore = self.temperature > 0, self.explore
        if self.visits is not None:
            explore = self.visits[index(s)].explore
        for a in range(q.shape[1]):
            gap = q[index(s), a] - maximum.value
            out[a] = np.exp(gap / self.temperature) if softmax else 1.0 * (gap > -np.inf)
            total += out[a]
        for a in range(q.shape[1]):
            out[a] *= (1.0 if softmax else explore) / total
            if not softmax:
                out[a] += (1 - explore) * self.greedy_chance(s, a)

    def write(self, s: int, a: int, x: float, rng: Random) -> int:
        """Set Q(s, a). The news is HERE if the probabilities in `s` may have changed."""
        news = self._write_greedy(s, a, x, rng)
        return HERE if self.softmax.shape[0] else news | self.visit_news

    def refresh(self, s: int, rng: Random) -> int:
        """As for `QTable`. Any change of a value moves a softmax."""
        news = self._refresh_greedy(s, rng)
        return HERE if self.softmax.shape[0] else news | self.visit_news

    @not_inlined
    def _draw_softmax(self, s: int, u: float) -> int:
        q, top, total = self.q, self.value(s), 0.0
        for a in range(q.shape[1]):
            total += np.exp((q[index(s), a] - top) / self.temperature)
        goal, total, last = u * total, 0.0, 0
        for a in range(q.shape[1]):
            weight = np.exp((q[index(s), a] - top) / self.temperature)
            total += weight
            last = a if weight > 0 else last
            if total > goal:
                break
        return last
