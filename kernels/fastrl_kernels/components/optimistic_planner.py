"""Extended value iteration over any confidence sets, for the average reward or a finite horizon."""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.hooks import ANYWHERE, not_inlined
from fastrl_kernels.random.generator import Random

_STEP = 0.9  # Below 1, so that periodic models converge (Puterman 1994, section 8.5.4).
_RESOLUTION = 2.0**-46  # The span that rounding may leave, as a share of the values' size.


class OptimisticPlanner(Component):
    """Extended value iteration (Jaksch et al. 2010, section 3.1.2). It repeats the backup

        Q(s, a) = R(s, a) + gamma (the largest mean of V(s') within the pair's confidence set)

    A pair that `update` has not named pays the largest reward, and leads to the best state.

    Args:
        task: The task.
        q: The table that it writes: a `QTable` for `plan_average`, or a `StageTable` for
            `plan_stages`.
        sets: `L1Sets`, `BernsteinSets` or `KLSets`. If the MDP has stages, they are those of a
            `StageModel`.
    """

    def __init__(self, task: Any, q: Any, sets: Any) -> None:
        self.q, self.sets, (self.n_states, self.n_actions) = q, sets, task.shape
        self.gamma, self.stride = float(task.gamma), int(task.n_states * task.has_stages)
        if task.has_stages and len(sets.sets) == task.n_states:
            raise ValueError("This MDP has stages, so its confidence sets need a StageModel.")
        self.rewards = np.full(sets.sets.shape, float(task.reward_range[1]))
        self.v = np.zeros(task.n_states)
        self.sweep_work = 8 * (task.allowed.size + sets.centres.size)

    def update(self, s: int, a: int, reward: float, radius: float) -> None:
        """Plan with this reward, and a set of this radius around the pair's samples."""
        self.rewards[index(s), index(a)] = reward
        self.sets.update(s, a, radius)

    @not_inlined
    def plan_average(self, accuracy: float, max_sweeps: int, rng: Random) -> int:
        """Sweep from V = 0 at gamma 1, until the span of max Q - V is below `accuracy`.

        The greedy policy's gain is then within `accuracy` of the best in the sets. Where states
        barely communicate that takes longer than any run, so it also stops after `max_sweeps`, or
        once the span is only rounding. Q is relative to the best V. It gives the news.
        """
        q, v, sets = self.q, self.v, self.sets
        for s in range(self.n_states):
            v[index(s)] = 0.0
        for _ in range(max_sweeps):
            check_interrupt(self.sweep_work)
            sets.set_values(v, 1.0)
            low, high, size = np.inf, -np.inf, 0.0
            for s in range(self.n_states):
                if sets.possible[index(s)]:
                    best = -np.inf
                    for a in range(self.n_actions):
                        if q.allowed[index(s), index(a)]:
                            x = self.rewards[index(s), index(a)] + (sets.best_mean(s, a) - sets.top)
                            q.q[index(s), index(a)], best = x, max(best, x)
                    change = best + sets.shortfall[index(s)]
                    v[index(s)] = _STEP * change - sets.shortfall[index(s)]
                    low, high = min(low, change), max(high, change)
                    size = max(size, abs(change) + sets.shortfall[index(s)])
            if high - low < max(accuracy, _RESOLUTION * size):
                break
        for s in range(self.n_states):
            q.refresh(s, rng)
        return ANYWHERE

    @not_inlined
    def plan_stages(self, rng: Random) -> int:
        """Backward induction from the horizon. It gives the news."""
        q, sets = self.q, self.sets
        for h in range(len(q.v) - 2, -1, -1):
            check_interrupt(self.sweep_work)
            sets.set_values(q.v[h + 1], 1.0)
            for s in range(self.n_states):
                if sets.possible[index(s)]:
                    row = index(h * self.stride + s)
                    for a in range(self.n_actions):
                        if q.get(s, a, h) > -np.inf:
                            ahead = self.gamma * sets.best_mean(row, a)
                            q.set(s, a, self.rewards[row, index(a)] + ahead, h)
                    q.refresh(s, h)
        q.break_ties(rng)
        return ANYWHERE
