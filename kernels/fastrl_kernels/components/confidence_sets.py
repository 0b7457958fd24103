"""Confidence sets around each pair's transitions, and the best mean of next values within them.

They work with each state's shortfall from the best value, so that pairs which can reach only best
states tie exactly. A backup costs time in proportion to the next states that the pair has seen.
"""

import math
from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import noalloc_kernel, records, shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.components.models import EmpiricalModel
from fastrl_kernels.hooks import not_inlined

_SET = np.dtype([("count", "i8"), ("radius", "f8"), ("first", "i8"), ("end", "i8")], align=True)
_ENTRY = np.dtype([("prob", "f8"), ("state", "u4")], align=True)
_LAST_STEP = 1e-3  # A Newton step this short leaves an error of its cube, as a share of the bonus.
_TINY = 1e-300


class ConfidenceSets(Component):
    """What the sets share. Each kind adds `best_mean(s, a)`, the largest mean of the next values.

    A set holds distributions over the states that are not terminal and, unless the criterion is
    the average reward, over the end of the episode, which is worth 0. Until `update` names a pair,
    its set holds all of them.

    Args:
        task: The task.
        model: The samples. A `StageModel`'s rows take the place of s in `update` and `best_mean`.
    """

    def __init__(self, task: Any, model: EmpiricalModel) -> None:
        self.model, self.n_states = model, task.n_states
        may_end = task.criterion != "average" and task.reward_range[0] <= 0 <= task.reward_range[1]
        self.possible = shared(np.append(~task.terminal, may_end))  # The end is state S.
        self.shortfall, self.top = np.zeros(task.n_states + 1), 0.0
        sizes = model.capacity.astype(np.int64) + may_end
        self.sets = records(sizes.shape, _SET)  # A set's centre is `centres[first:end]`.
        self.sets["first"] = self.sets["end"] = sizes.cumsum().reshape(sizes.shape) - sizes
        self.centres = records(int(sizes.sum()), _ENTRY)

    def update(self, s: int, a: int, radius: float) -> None:
        """Centre the pair's set on its samples as they stand, and give it this radius."""
        seen, pair = self.model.pairs[index(s), index(a)], self.sets[index(s), index(a)]
        pair.radius = radius
        if pair.count == seen.count:
            return
        pair.count, pair.end, ended = seen.count, pair.first, seen.count
        for i in range(seen.first, seen.first + seen.width):
            edge = self.model.edges[uint64(i)]
            ended -= edge.count
            self._append(pair, edge.state, edge.count)
        self._append(pair, self.n_states, ended)

    def _append(self, pair: Any, state: int, count: int) -> None:
        if count:
            entry = self.centres[index(pair.end)]
            entry.state, entry.prob = state, count / pair.count
            pair.end += 1

    def set_values(self, values: np.ndarray, sign: float) -> None:
        """Take `sign` times these values (S,) as the next ones. A sign of -1 finds lower bounds."""
        top = 0.0 if self.possible[index(self.n_states)] else -np.inf
        for s in range(self.n_states):
            if self.possible[index(s)]:
                top = max(top, sign * values[index(s)])
        for s in range(self.n_states):
            self.shortfall[index(s)] = top - sign * values[index(s)]
        self.shortfall[index(self.n_states)] = self.top = top

    _set_shortfalls = set_values


class L1Sets(ConfidenceSets):
    """The distributions q with |q - p|_1 <= radius (Jaksch et al. 2010, Figure 2)."""

    def best_mean(self, s: int, a: int) -> float:
        """Half the radius moves from the worst next states to the best state of all."""
        pair = self.sets[index(s), index(a)]
        kept, loss = 1 - pair.radius / 2, 0.0
        if kept <= 0:
            return self.top
        _sort(self.centres, pair.first, pair.end, self.shortfall)
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            share = min(kept, entry.prob)
            loss += share * self.shortfall[entry.state]
            kept -= share
        return self.top - loss


class BernsteinSets(ConfidenceSets):
    """The distributions q with, for each next state (Fruit, Pirotta and Lazaric 2020),

        |q - p| <= c1 sqrt(p (1 - p) radius) + c2 radius

    Args:
        task, model: As for `ConfidenceSets`.
        c1, c2: The constants above. With them, a radius is a logarithm over a count.
    """

    def __init__(self, task: Any, model: EmpiricalModel, c1: float, c2: float) -> None:
        super().__init__(task, model)
        self.c1, self.c2 = float(c1), float(c2)
        self.ranking = records(int(self.possible.sum()), _ENTRY)  # The states, best first.
        self.ranking["state"] = np.flatnonzero(self.possible)
        self.rank = np.zeros(task.n_states + 1, np.int64)
        self.sums = np.zeros(self.ranking.size + 1)  # The total shortfall of the best k states.

    def set_values(self, values: np.ndarray, sign: float) -> None:
        """As for `ConfidenceSets`. It also ranks the states."""
        self._set_shortfalls(values, sign)
        _sort(self.ranking, 0, self.ranking.size, self.shortfall)
        for k in range(self.ranking.size):
            state = self.ranking[uint64(k)].state
            self.rank[state] = k
            self.sums[uint64(k + 1)] = self.sums[uint64(k)] + self.shortfall[state]

    def best_mean(self, s: int, a: int) -> float:
        """Each state gets its least probability, and the rest fills the best states first."""
        pair = self.sets[index(s), index(a)]
        unseen = self.c2 * pair.radius  # The most for a state that the pair has not led to.
        if unseen >= 1 or pair.count == 0:
            return self.top
        _sort(self.centres, pair.first, pair.end, self.rank)
        left, loss, k = 0.0, 0.0, 0
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            taken = min(entry.prob, self._width(entry.prob, pair.radius))
            left += taken
            loss += (entry.prob - taken) * self.shortfall[entry.state]
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            rank = self.rank[entry.state]
            if left <= (rank - k) * unseen:
                break
            left -= (rank - k) * unseen
            loss += unseen * (self.sums[index(rank)] - self.sums[index(k)])
            width = self._width(entry.prob, pair.radius)
            share = min(left, min(entry.prob, width) + width)
            loss += share * self.shortfall[entry.state]
            left, k = left - share, rank + 1
        if left > 0:  # It fits in the unseen states from rank k on.
            last = min(k + int(left / unseen), self.ranking.size - 1)
            loss += unseen * (self.sums[index(last)] - self.sums[index(k)])
            loss += (left - (last - k) * unseen) * self.shortfall[self.ranking[index(last)].state]
        return self.top - loss

    def _width(self, p: float, radius: float) -> float:
        return self.c1 * math.sqrt(p * (1 - p) * radius) + self.c2 * radius


class KLSets(ConfidenceSets):
    """The distributions q with KL(p, q) <= radius (Filippi, Cappé and Garivier 2010)."""

    @not_inlined
    def best_mean(self, s: int, a: int) -> float:
        """By duality, the least over nu >= max V of nu - exp(sum p ln(nu - V) - radius).

        It is least at max V, or where the paper's f(nu) equals the radius. Newton's method finds
        that point within a bracket, in ln y, where y is nu less the best value that the pair has
        seen. It starts from the first two terms of f's series for a small radius.
        """
        pair = self.sets[index(s), index(a)]
        least, most, mean, radius = np.inf, 0.0, 0.0, pair.radius
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            x = self.shortfall[entry.state]
            least, most, mean = min(least, x), max(most, x), mean + entry.prob * x
        if most == 0 or radius <= 0:
            return self.top - mean
        if most == least:
            return self.top - least * math.exp(-radius)
        variance, skew = _TINY, 0.0
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            x = (self.shortfall[entry.state] - mean) / most
            variance, skew = variance + entry.prob * x * x, skew + entry.prob * x * x * x
        floor, first_term = max(least, 1e-14 * most), most * math.sqrt(variance / (2 * radius))
        low, high = 0.0, max(floor, (most - least) / (2 * math.sqrt(radius)))
        y = max(first_term - (mean - least) - most * skew / (1.5 * variance), first_term / 8)
        y, excess = min(max(y, floor), high), 0.0
        for _ in range(100):
            mean_log, f, slope = self._divergence(pair, least, y)
            low, high = (y, high) if f > radius else (low, y)
            if high <= max(low, floor) * (1 + 1e-6):
                break
            step = (f - radius) / slope if slope > 0 else np.inf
            if abs(step) < _LAST_STEP and y * (1 + step) >= floor:
                excess = y * step * (f - radius) / 2  # What that step would take off the dual.
                break
            step = f * math.log(f / radius) / slope if f > 0 and slope > 0 else np.inf
            trial = max(y * math.exp(min(step, 100.0)), floor)
            y = trial if low < trial < high else math.sqrt(max(low, floor)) * math.sqrt(high)
        return self.top - max(least + y * math.expm1(mean_log - radius) + excess, 0.0)

    def _divergence(self, pair: Any, least: float, y: float) -> tuple[float, float, float]:
        """sum p ln((nu - V) / y), f(nu), and the rate at which f falls as ln y grows."""
        mean_log, mean, square = 0.0, 0.0, 0.0
        for i in range(pair.first, pair.end):
            entry = self.centres[uint64(i)]
            x = self.shortfall[entry.state] - least
            if x > 0:
                mean_log += entry.prob * math.log1p(x / y)
                share = x / (x + y)
                mean, square = mean + entry.prob * share, square + entry.prob * share * share
        mean = min(mean, 1 - 1e-16)
        return mean_log, mean_log + math.log1p(-mean), (square - mean * mean) / (1 - mean)


@noalloc_kernel
def _sort(entries: np.ndarray, first: int, end: int, keys: np.ndarray) -> None:
    """Shell's sort of `entries[first:end]` by their states' keys. It is quick if little moves."""
    gap = 1
    while 9 * gap < end - first:
        gap = 3 * gap + 1
    while gap:
        for i in range(first + gap, end):
            prob, state, j = entries[uint64(i)].prob, uint32(entries[uint64(i)].state), i
            while j - gap >= first and keys[entries[uint64(j - gap)].state] > keys[state]:
                entries[uint64(j)] = entries[uint64(j - gap)]
                j -= gap
            entries[uint64(j)].prob, entries[uint64(j)].state = prob, state
        gap //= 3
