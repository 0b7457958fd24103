"""Backward induction on a sparse model, four states at a time."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler import simd
from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.compiler.simd import WIDTH
from fastrl_kernels.components.stages import StageModel, StageTable, interleaved
from fastrl_kernels.hooks import ANYWHERE, not_inlined
from fastrl_kernels.random.generator import Random


class BackwardInduction(Component):
    """It fills its table `q`, from the last stage to the first, with

        Q_h(s, a) = min(ceiling_h, R(s, a) + gamma P V_{h+1} + W(s, a) sqrt(Var_P V_{h+1}))

    R includes any bonus, and the weight W gives a bonus of Bernstein's kind. What P lacks of 1 ends
    the episode. P is stored as sliced ELLPACK (Monakov et al. 2010), in the order of the table.

    Args:
        task: A task with a horizon.
        model: The samples that `update_model` reads.
        untried: A pair's value until it is given an R, (S, A). It is -inf if the pair must not be
            taken, and may be +inf under a ceiling.
        ceiling: A number, or (H,).
        has_weights: Whether any W will be positive.
        never_rises: Whether each value is also capped at what it was before.
        capacity: If P is given by `set_transitions`, the most next states of each pair, (S, A). All
            stages then share one R and P, which may be replaced between calls of `back_up`.
        ties: The rule of its table.
    """

    static = ("has_weights", "never_rises")

    def __init__(
        self,
        task: Any,
        model: StageModel,
        untried: Any,
        ceiling: Any = np.inf,
        *,
        has_weights: bool = False,
        never_rises: bool = False,
        capacity: Any = None,
        ties: str = "keep",
    ) -> None:
        self.ceiling = shared(np.broadcast_to(ceiling, task.table_stages()).copy(), np.float64)
        self.q = StageTable(task, np.minimum(untried, self.ceiling[:, None, None]), ties=ties)
        self.model, self.gamma = model, float(task.gamma)
        self.has_weights, self.never_rises = bool(has_weights), bool(never_rises)
        self.by_stage = int(task.has_stages and capacity is None)
        sizes = (model.capacity if capacity is None else capacity).reshape(-1, *task.shape)
        self.reward = interleaved(np.broadcast_to(untried, sizes.shape).astype(np.float64))
        self.weight, self.p_end = np.zeros((2, self.reward.size * self.has_weights))
        self.sizes = np.zeros(self.reward.size, uint32)  # Each pair's next states.
        # Slice i has the entries from first[i] up to stop[i], and each pair has every fourth.
        room = WIDTH * interleaved(sizes.astype(np.int64)).reshape(-1, WIDTH).max(axis=1)
        self.first = shared(np.append(0, room.cumsum()))
        self.stop = self.first[:-1].copy()
        self.prob, self.successor = np.zeros(room.sum()), np.zeros(room.sum(), uint32)

    def update_model(self, s: int, a: int, bonus: float, h: int) -> None:
        """Plan with the pair's empirical P, and with its mean reward and this bonus as R."""
        row = self.model.row(s, h)
        self.estimate(s, a, self.model.count(row, a), h)
        self.set_reward(s, a, self.model.mean_reward(row, a) + bonus, h)

    def estimate(self, s: int, a: int, total: float, h: int) -> None:
        """Take the pair's counts of next states, divided by `total`, as its P."""
        pair, i = self.model.pairs[index(self.model.row(s, h)), index(a)], self._place(s, a, h)
        entry, left = self._resize(i, index(pair.width)), total
        for k in range(pair.width):
            edge, e = self.model.edges[index(pair.first + k)], index(entry + k * WIDTH)
            self.prob[e], self.successor[e] = edge.count / total, edge.state
            left -= edge.count
        if self.has_weights:
            self.p_end[i] = left / total

    def set_transitions(
        self, s: int, a: int, prob: np.ndarray, states: np.ndarray, size: int, h: int
    ) -> None:
        """Take the first `size` of these probabilities and next states as the pair's P."""
        i = self._place(s, a, h)
        entry, left = self._resize(i, size), 1.0
        for k in range(size):
            if self.checked and not 0 <= states[k] < self.q.v.shape[1]:
                raise IndexError("set_transitions was given a state that the task lacks.")
            e = index(entry + k * WIDTH)
            self.prob[e], self.successor[e] = prob[index(k)], states[index(k)]
            left -= prob[index(k)]
        if self.has_weights:
            self.p_end[i] = max(left, 0.0)

    def set_reward(self, s: int, a: int, reward: float, h: int) -> None:
        """Replace the pair's R."""
        self.reward[self._place(s, a, h)] = reward

    def set_weight(self, s: int, a: int, weight: float, h: int) -> None:
        """Replace the pair's W, if the planner `has_weights`."""
        if self.has_weights:
            self.weight[self._place(s, a, h)] = weight

    @not_inlined
    def plan(self, rng: Random) -> int:
        """Back up every stage, break ties afresh, and give the news."""
        for h in range(self.ceiling.size - 1, -1, -1):
            self.back_up(h)
        self.q.break_ties(rng)
        return ANYWHERE

    def back_up(self, h: int) -> None:
        """Compute Q_h from V_{h+1}."""
        q, now, ahead = self.q.q, self.q.v[index(h)], self.q.v[index(h + 1)]
        prob, successor, first, stop = self.prob, self.successor, self.first, self.stop
        reward, weight, p_end, n_actions = self.reward, self.weight, self.p_end, self.q.n_actions
        gamma, ceiling = simd.broadcast(self.gamma), simd.broadcast(self.ceiling[index(h)])
        i, out, s, e = self._place(0, 0, h), self.q.place(0, 0, h), 0, 0
        begin = first[index(i // WIDTH)]
        while s < now.size:
            best, last = simd.broadcast(-np.inf), i + n_actions * WIDTH
            while i < last:
                mean, e, end = (
                    simd.broadcast(0.0),
                    first[index(i // WIDTH)],
                    stop[index(i // WIDTH)],
                )
                while e < end:
                    mean = mean + simd.load(prob, e) * simd.gather(ahead, successor, e)
                    e = index(e + WIDTH)
                x = simd.load(reward, i) + gamma * mean
                if self.has_weights:
                    variance, e = simd.load(p_end, i) * mean * mean, first[index(i // WIDTH)]
                    while e < end:
                        deviation = simd.gather(ahead, successor, e) - mean
                        variance = variance + simd.load(prob, e) * deviation * deviation
                        e = index(e + WIDTH)
                    x = x + simd.load(weight, i) * simd.sqrt(variance)
                # With the old value alone, LLVM would make a masked store, which is slow on AMD.
                cap = simd.minimum(simd.load(q, out), ceiling) if self.never_rises else ceiling
                x = simd.minimum(x, cap)
                simd.store(q, out, x)
                best, i, out = simd.maximum(best, x), index(i + WIDTH), out + WIDTH
            simd.store(now, s, best)
            s += WIDTH
        if h & 63 == 0:
            check_interrupt(min(64, self.ceiling.size) * (now.size * n_actions + e - begin))

    def _place(self, s: int, a: int, h: int) -> int:
        return self.q.place(s, a, h * self.by_stage)

    def _resize(self, i: int, size: int) -> int:
        """Give pair i this many next states, and find its first entry."""
        part = index(i // WIDTH)
        entry = self.first[part] + i % WIDTH
        if size != self.sizes[i]:
            if self.checked and not 0 <= size * WIDTH <= self.first[part + 1] - self.first[part]:
                raise ValueError("A pair was given more next states than the planner's capacity.")
            for k in range(size, self.sizes[i]):
                self.prob[index(entry + k * WIDTH)] = 0.0
            self.sizes[i], longest = size, 0
            for lane in range(WIDTH):
                longest = max(longest, index(self.sizes[index(part * WIDTH + lane)]))
            self.stop[part] = self.first[part] + longest * WIDTH
        return entry
