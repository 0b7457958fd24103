"""The solver to which the discounted planners turn where their sweeps converge slowly."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.function_pointers import call, pointer_to
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.planning.extended_policy_iteration import extended_policy_iteration

_ORDINARY_GAMMA = 0.99  # Up to here sweeps are quick enough, and the solver is not compiled.
_FIRST_COST = 10.0  # Of a solution, in sweeps. It then follows the work that solutions count.


def needs_policy_iteration(task: Any, gamma: float) -> bool:
    """Whether sweeps, which may take many times 1 / (1 - gamma) rounds, are too slow alone."""
    return bool(_ORDINARY_GAMMA < gamma < 1 and not task.states_per_stage)


class PolicyIteration(Component):
    """A copy of a planner's model and values, on which `extended_policy_iteration` works.

    That kernel is called through a pointer, so it is compiled once for all agents. The planner
    keeps `v` up to date. In it the end of an episode is state S, and S + 1 is `solve`'s `top`.

    Args:
        values: The first values, (S,).
        capacity: The most outcomes of each pair, (S, A).
        gamma, v_max: The discount, and the cap on the pairs that `set_pair` has named.
        tolerance: The residual that the planner accepts.
        has_radii: Whether `set_radius` is used.
    """

    def __init__(
        self,
        values: np.ndarray,
        capacity: np.ndarray,
        gamma: float,
        tolerance: float,
        v_max: float = np.inf,
        has_radii: bool = False,
    ) -> None:
        sizes = capacity.ravel().astype(np.int64) + 2 * has_radii
        self.reward, self.first = np.full(sizes.size, np.nan), shared(sizes.cumsum() - sizes)
        self.stop, self.half_radius = self.first.copy(), np.zeros(sizes.size * has_radii)
        self.prob, self.successor = np.zeros(sizes.sum()), np.zeros(sizes.sum(), uint32)
        self.best_prob = self.prob.copy() if has_radii else self.prob
        self.gamma, self.tolerance, self.v_max = float(gamma), float(tolerance), float(v_max)
        self.v, self.position = np.append(values, [0.0, 0.0]), np.full(values.size + 2, -1)
        self.n_actions, self.cost = capacity.shape[1], _FIRST_COST
        arguments = self._arguments(np.zeros(0, uint32), np.zeros(capacity.shape))
        self.kernel = shared(pointer_to(extended_policy_iteration, arguments), np.int64)

    def set_pair(self, s: int, a: int, reward: float) -> int:
        """Give the pair this reward and no outcomes yet. Gives its number, for the calls below."""
        pair = index(s * self.n_actions + a)
        self.reward[pair], self.stop[pair] = reward, self.first[pair]
        return pair

    def add_outcome(self, pair: int, state: int, prob: float) -> None:
        """Let the pair lead to this state."""
        i = index(self.stop[pair])
        self.successor[i], self.prob[i], self.stop[pair] = state, prob, i + 1

    def set_radius(self, pair: int, radius: float, p_end: float) -> None:
        """Give a pair that has all its next states an L1 radius, and its chance of ending."""
        self.half_radius[pair] = radius / 2
        self.add_outcome(pair, self.v.size - 2, p_end)
        self.add_outcome(pair, self.v.size - 1, 0.0)

    def is_due(self, backups: float, n_states: int) -> bool:
        """Whether so many backups among so many states have cost more than solving them would."""
        return backups > self.cost * n_states

    def solve(self, states: np.ndarray, q: np.ndarray, top: float) -> None:
        """Write `v` and `q` in these states. `top` is the best value elsewhere, for the radii."""
        self.v[self.v.size - 1] = top
        self.cost = (self.cost + call(self.kernel, 0.0, self._arguments(states, q))) / 2

    def _arguments(self, states: np.ndarray, q: np.ndarray) -> tuple[Any, ...]:
        rows = self.reward, self.first, self.stop, self.prob, self.successor
        model = (*rows, self.half_radius, self.best_prob)
        return model, self.gamma, self.v_max, self.tolerance, states, self.position, self.v, q
