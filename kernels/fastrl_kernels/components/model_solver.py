"""Solving an empirical model from scratch, by the solvers of `fastrl.solve`."""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.arrays import read_only
from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.components.models import EmpiricalModel
from fastrl_kernels.components.synchronous_table import SynchronousTable
from fastrl_kernels.hooks import not_inlined
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.average import bias_policy_iteration
from fastrl_kernels.planning.policy_iteration import policy_iteration

NEARLY_ONE = 1 - 1e-9  # In place of gamma 1, at which a model's values may not be finite.


class ModelSolver(Component):
    """Writes the optimal action values of a model, in which every usable pair has samples.

    On an unrolled task it is backward induction. Otherwise it is policy iteration, for the average
    reward if that is the task's criterion. Each is exact but for rounding.

    Args:
        task: The task.
        q: The table that it writes.
        model: The samples.
    """

    static = ("by_stage", "average")

    def __init__(self, task: Any, q: SynchronousTable, model: EmpiricalModel) -> None:
        self.q: Any = q  # The model reads it as it would a `QTable`.
        self.model = model
        self.by_stage, self.average = bool(task.states_per_stage), task.criterion == "average"
        self.usable = shared(task.allowed & ~task.terminal[:, None])
        self.gamma = float(task.gamma if self.by_stage else min(task.gamma, NEARLY_ONE))
        if not self.by_stage:
            size = model.edges.size  # Its capacity counts the outcomes that end an episode.
            self.first, self.mean_reward = np.zeros(q.q.size + 1, np.int64), np.zeros(task.shape)
            self.next_state, self.done = np.zeros(size, np.uint32), np.zeros(size, bool)
            self.prob, self.reward = np.zeros(size), np.zeros(size)
            # No value depends on the start, since the average reward has no ends of episodes.
            self.start, self.start_prob = shared([task.terminal.argmin()], "u4"), shared([1.0])
            self.policy = self.usable.argmax(axis=1).astype(np.int32)
            self.v, self.gain = (np.zeros(task.n_states + self.average) for _ in range(2))

    @not_inlined
    def solve(self) -> None:
        """Fill the table, and refresh it."""
        if self.by_stage:
            for s in range(self.usable.shape[0] - 1, -1, -1):
                check_interrupt(16 * self.usable.shape[1])
                for a in range(self.usable.shape[1]):
                    if self.usable[s, a]:
                        self.q.set(s, a, self.model.mean_backup(s, a, self.q, self.gamma))
                self.q.refresh_state(s)
        elif self.average:
            bias_policy_iteration(self._outcomes(), self.gain, self.v, self.q.q, self.policy)
            self.q.refresh()
        else:
            sweeps = self.gamma < 1  # A literal True would compile the solver again.
            policy_iteration(
                self._outcomes(), self.gamma, np.float64(0), sweeps, self.v, self.q.q, self.policy
            )
            self.q.refresh()

    def _outcomes(self) -> Outcomes:
        """The model as the solvers read an MDP."""
        (n_states, n_actions), edges, size = self.usable.shape, self.model.edges, 0
        for s in range(n_states):
            for a in range(n_actions):
                pair = self.model.pairs[s, a]
                reward, ended = pair.reward / max(pair.count, 1), pair.count
                for i in range(pair.first, pair.first + pair.width + 1):
                    done = i == pair.first + pair.width
                    count = ended if done else edges[i].count
                    if count:
                        self.next_state[size], self.done[size] = s if done else edges[i].state, done
                        self.prob[size], self.reward[size] = count / pair.count, reward
                        size, ended = size + 1, ended - count
                self.mean_reward[s, a], self.first[s * n_actions + a + 1] = reward, size
        return Outcomes(
            read_only(self.first),
            read_only(self.next_state[:size]),
            read_only(self.prob[:size]),
            read_only(self.reward[:size]),
            read_only(self.done[:size]),
            read_only(self.mean_reward),
            self.usable,
            self.start,
            self.start_prob,
        )
