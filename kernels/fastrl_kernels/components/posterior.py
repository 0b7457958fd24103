"""A posterior over MDPs, and an MDP that is drawn from it."""

import math
from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.components.discount import Discount
from fastrl_kernels.components.policy_iteration import PolicyIteration, needs_policy_iteration
from fastrl_kernels.components.q_table import QTable
from fastrl_kernels.components.stages import StageModel
from fastrl_kernels.hooks import not_inlined
from fastrl_kernels.planning.backups import dot
from fastrl_kernels.random.gamma import gamma, root
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.rng import below, uniform

_ROUNDOFF = 2.0**-53
_TINY = 1e-300  # A floor on gamma variates that may underflow, and are divided by.
_EVALUATION_SWEEPS = 9  # Odd, so that they end in the row of values that they did not begin in.
_MOST_ROUNDS = 2000  # For the average reward.
_STEP = 0.9  # Below 1, so that periodic models converge (Puterman 1994, section 8.5.4).


class Posterior(Component):
    """A Dirichlet posterior over each pair's next state, and a normal-gamma one over its reward.

    Draws are exact. In a large MDP the states seen, with gamma variates as weights, are mixed with
    a draw from the prior. That one is made by stick-breaking (Sethuraman 1994) until what is left
    is below rounding error, so it has about 37 `prior` terms and not S.

    Its methods take `model.row(s, h)` as the state. `capacity` (S, A) bounds a draw's next states.

    Args:
        task: The task.
        prior: The total weight of the Dirichlet prior. It is even over the states, but leaves out
            terminal ones under the average reward.
        mean, variance: The prior guesses of a reward's mean and variance.
        pseudocount: The number of samples that each guess is worth.
    """

    def __init__(
        self, task: Any, prior: float, mean: float, variance: float, pseudocount: float
    ) -> None:
        self.model, self.prior, self.mean = StageModel(task), float(prior), float(mean)
        self.variance, self.pseudocount = float(variance), float(pseudocount)
        self.squares = np.zeros(self.model.pairs.shape)  # The sum of (r - mean)^2.
        targets = np.flatnonzero(~task.terminal | (task.criterion != "average"))
        self.targets = shared(targets, uint32)
        self.places = shared(np.searchsorted(targets, np.arange(task.n_states)), uint32)
        # The number of sticks is Poisson's, and passes `most_sticks` with a chance below 2^-53.
        sticks = -prior * math.log(_ROUNDOFF)
        self.most_sticks = math.ceil(sticks + 9 * math.sqrt(sticks) + 25)
        self.is_dense = bool(targets.size <= sticks)
        sizes = targets.size if self.is_dense else task._out_degrees + np.int64(self.most_sticks)
        self.capacity = shared(np.broadcast_to(sizes, task.shape).copy())
        self.prob = np.zeros(self.capacity.max())  # The last draw, with `states` and `p_end`.
        self.states, self.p_end = np.resize(targets, self.prob.size).astype(uint32), 0.0

    def add(self, s: int, a: int, r: float, s2: int, done: bool) -> int:
        """Condition on a sample, and give the pair's new count."""
        return self.add_many(s, a, r, s2, done, 1)

    def add_many(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> int:
        """The same for `count` equal samples."""
        self.squares[index(s), index(a)] += count * (r - self.mean) * (r - self.mean)
        return self.model.add(s, a, r, s2, done, count)

    def count(self, s: int, a: int) -> int:
        """The pair's samples."""
        return self.model.count(s, a)

    def draw_reward(self, s: int, a: int, scale: float, rng: Random) -> float:
        """A mean reward. `scale` multiplies its distance from the posterior's centre."""
        pair = self.model.pairs[index(s), index(a)]
        excess, weight = pair.reward - pair.count * self.mean, self.pseudocount + pair.count
        shift = excess / weight
        spread = max(self.squares[index(s), index(a)] - excess * shift, 0.0)
        rate = (self.pseudocount * self.variance + spread) / 2
        deviation = math.sqrt(rate / (weight * max(gamma(weight / 2, rng.state), _TINY)))
        return self.mean + shift + scale * deviation * normal(rng.state)

    def draw_transitions(self, s: int, a: int, rng: Random) -> int:
        """Draw into the arrays `prob` and `states`, and give how many of their entries are used.

        A state may appear more than once. `p_end` is the probability that the episode ends.
        """
        pair, prob, states = self.model.pairs[index(s), index(a)], self.prob, self.states
        size, ended = (self.targets.size if self.is_dense else index(pair.width)), pair.count
        share, state = (self.prior / size if self.is_dense else 0.0), rng.state
        for i in range(size):
            prob[index(i)] = share
        for k in range(pair.width):
            edge = self.model.edges[index(pair.first + k)]
            place = index(self.places[edge.state]) if self.is_dense else index(k)
            prob[place] += edge.count
            states[place], ended = edge.state, ended - edge.count
        total = end = self._gamma(float(ended), rng) if ended else 0.0
        for i in range(size):
            prob[index(i)] = x = max(gamma(prob[index(i)], state), _TINY)
            total += x
        if not self.is_dense:
            left = self._gamma(self.prior, rng) if pair.count else 1.0
            total, last = total + left, size + self.most_sticks - 1
            while left > 0:
                goes_on = size < last and left > _ROUNDOFF * total
                kept = left * root(uniform(state), self.prior) if goes_on else 0.0
                states[index(size)] = self.targets[below(state, self.targets.size)]
                prob[index(size)], left, size = left - kept, kept, size + 1
        inverse, i = 1 / total, 0
        while i < size:  # LLVM would unroll a `for`, which slows short rows.
            prob[i] *= inverse
            i = index(i + 1)
        self.p_end = end * inverse
        if size > 32:
            check_interrupt(16 * size)
        return size

    @not_inlined
    def _gamma(self, shape: float, rng: Random) -> float:
        return gamma(shape, rng.state)


class SampledMDP(Component):
    """Space for a drawn MDP, and its solver for the discounted return or the average reward.

    Args:
        task: The task.
        capacity: The most next states of each pair, (S, A).
        untried: Each pair's value until `set_pair` names it, (S, A); -inf if it must not be taken.
        tolerance: `solve` stops when gamma times the span of the Bellman residuals is within it.
    """

    def __init__(self, task: Any, capacity: Any, untried: Any, tolerance: float) -> None:
        self.reward = np.array(untried, np.float64).ravel()
        # Pair i = s A + a has the successors from first[i] up to stop[i].
        self.first = shared(capacity.cumsum() - capacity.ravel(), np.int64)
        self.stop, self.ends = self.first.copy(), self.reward > -np.inf
        self.prob, self.successor = np.zeros(capacity.sum()), np.zeros(capacity.sum(), uint32)
        self.gamma = 1.0 if task.criterion == "average" else float(task.gamma)
        self.tolerance, self.terminal = float(tolerance), shared(task.terminal)
        self.values = np.zeros((2, task.n_states))  # Those of the last solution, and scratch.
        self.best_pair, self.n_actions = np.zeros(task.n_states, uint32), int(task.n_actions)
        self.live_state = int(task.terminal.argmin())  # Relative values are 0 there.
        self.most_rounds = Discount(task, self.gamma).most_rounds
        self.solver: Any = None
        if needs_policy_iteration(task, self.gamma):
            self.solver = solver = PolicyIteration(self.values[0], capacity, self.gamma, tolerance)
            solver.reward, solver.stop, solver.successor = self.reward, self.stop, self.successor
            solver.prob = solver.best_prob = self.prob
            self.states = np.arange(task.n_states, dtype=uint32)

    def set_pair(self, s: int, a: int, reward: float, drawn: Posterior, size: int) -> None:
        """Give the pair this reward, and the transitions that a posterior has just drawn."""
        pair = index(s * self.n_actions + a)
        first = self.first[pair]
        self.reward[pair], self.stop[pair], self.ends[pair] = reward, first + size, drawn.p_end > 0
        for i in range(size):
            self.prob[index(first + i)] = drawn.prob[index(i)]
            self.successor[index(first + i)] = drawn.states[index(i)]

    @not_inlined
    def solve(self, table: QTable, rng: Random) -> None:
        """Write its optimal values or, for the average reward, values relative to a best state."""
        offset = (
            self._iterate_values(table.q) if self.gamma == 1 else self._iterate_policies(table.q)
        )
        for s in range(table.q.shape[0]):
            for a in range(table.q.shape[1]):
                table.q[s, a] += 0.0 if self.terminal[s] else offset
            table.refresh(s, rng)

    def _iterate_policies(self, q: np.ndarray) -> float:
        """Modified policy iteration (Puterman 1994, section 6.6). Gives what `q` still lacks.

        With gamma near 1, policy iteration takes over once this has cost as much as that would.
        """
        values, can_end, rounds = self.values, False, 0
        for pair in range(q.size):
            can_end |= self.ends[pair]
        while True:
            low, high = self._improve(q)
            if can_end:
                low, high = min(low, -high), max(high, -low)
            rounds, tolerance = rounds + 1, max(self.tolerance, 1e-13 * self._largest_value())
            if self.gamma * (high - low) <= tolerance or rounds > self.most_rounds:
                return self.gamma / (1 - self.gamma) * (low + high) / 2
            sweeps = rounds * (1 + _EVALUATION_SWEEPS / self.n_actions)
            if self.solver is not None and self.solver.is_due(sweeps, 1):
                for s in range(self.states.size):
                    self.solver.v[s] = values[1, s]
                self.solver.solve(self.states, q, 0.0)
                for s in range(self.states.size):
                    values[0, s] = self.solver.v[s]
                return 0.0
            for sweep in range(1, _EVALUATION_SWEEPS + 1):
                old, new = values[sweep & 1], values[1 - (sweep & 1)]
                for s in range(new.size):
                    new[uint64(s)] = self._backup(self.best_pair[uint64(s)], old)

    def _iterate_values(self, q: np.ndarray) -> float:
        """Modified policy iteration on relative values (Puterman 1994, section 8.7).

        Where states barely communicate, it stops after _MOST_ROUNDS.
        """
        old, new, top = self.values[0], self.values[1], 0.0
        for s in range(old.size):
            old[s] = 0.0
        for _ in range(_MOST_ROUNDS):
            (low, high), top = self._improve(q), -np.inf
            for s in range(old.size):
                top = max(top, -np.inf if self.terminal[s] else new[s])
            if high - low <= self.tolerance:
                break
            for sweep in range(_EVALUATION_SWEEPS):
                for s in range(old.size if sweep else 0):
                    new[uint64(s)] = self._backup(self.best_pair[uint64(s)], old)
                level = new[self.live_state]
                for s in range(old.size):
                    old[s] += _STEP * (new[s] - level - old[s])
        return -top

    def _improve(self, q: np.ndarray) -> tuple[float, float]:
        """Back up every pair. Gives the least and the greatest change in a state's value."""
        old, new = self.values[0], self.values[1]
        low, high, pair = np.inf, -np.inf, uint32(0)
        for s in range(q.shape[0]):
            best, best_pair = -np.inf, pair
            for a in range(q.shape[1]):
                q[uint64(s), uint64(a)] = x = self._backup(pair, old)
                best, best_pair = max(best, x), (pair if x > best else best_pair)
                pair = uint32(pair + 1)
            new[s], self.best_pair[s] = best, best_pair
            if not self.terminal[s]:
                low, high = min(low, best - old[s]), max(high, best - old[s])
        check_interrupt(self.prob.size)
        return low, high

    def _largest_value(self) -> float:
        largest = 0.0
        for s in range(self.best_pair.size):
            largest = max(largest, abs(self.values[1, s]))
        return largest

    def _backup(self, pair: Any, values: np.ndarray) -> float:
        begin, end = self.first[pair], self.stop[pair]
        return self.reward[pair] + self.gamma * dot(self.prob, self.successor, begin, end, values)
