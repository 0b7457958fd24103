"""Action values and samples for episodes of H steps. Stages count from 0."""

from typing import Any

import numpy as np
from numpy import int64, uint64

from fastrl_kernels.compiler.intrinsics import index, pick, wide_product
from fastrl_kernels.compiler.simd import WIDTH
from fastrl_kernels.components.models import EmpiricalModel
from fastrl_kernels.components.ties import TieBreaker
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import draw


def interleaved(values: np.ndarray) -> np.ndarray:
    """Values (stages, S, A), flat, in slices that each hold one action of four states."""
    stages, n_states, n_actions = values.shape
    padded = np.pad(values, [(0, 0), (0, -n_states % WIDTH), (0, 0)])
    return padded.reshape(stages, -1, WIDTH, n_actions).swapaxes(2, 3).flatten()


class StageTable(TieBreaker):
    """Action values for each stage, with a greedy policy. It suits agents that plan.

    `v[h, s]` is the maximum of Q_h(s, .), and `v[H]` is 0.

    Args:
        task: A task with a horizon.
        values: The first values, (S, A) or (H, S, A), with -inf on pairs that must not be taken.
        ties: As for `QTable`, but "keep" holds until `break_ties`.
    """

    def __init__(self, task: Any, values: Any, *, ties: str = "keep") -> None:
        super().__init__(ties)
        self.hooks = ("action", "q_value", *("chances", "greedy") * self.redraws)
        q = np.broadcast_to(np.asarray(values, np.float64), (task.table_stages(), *task.shape))
        if not np.isfinite(top := q.max(axis=2)).all():
            raise ValueError("A table needs a finite value in each state, and no NaN or +inf.")
        self.q, self.v = interleaved(q), np.pad(top, [(0, 1), (0, -task.n_states % WIDTH)])
        self.n_actions, self.tie_key = int(task.n_actions), np.zeros(1, uint64)

    def break_ties(self, rng: Random) -> None:
        """Draw again among the best actions of every state and stage, in O(1)."""
        self.tie_key[0] = draw(rng.state)

    reset = break_ties

    def place(self, s: int, a: int, h: int) -> int:
        """Where the array `q` holds Q_h(s, a)."""
        if self.checked and not (0 <= s < self.v.shape[1] and 0 <= a < self.n_actions):
            raise IndexError("A table by stage was given a state or an action that it lacks.")
        lane = s & (WIDTH - 1)
        return index((h * self.v.shape[1] + s - lane) * self.n_actions + a * WIDTH + lane)

    def get(self, s: int, a: int, h: int) -> float:
        """Q_h(s, a)."""
        return self.q[self.place(s, a, h)]

    q_value = get

    def value(self, s: int, h: int) -> float:
        """The maximum of Q_h(s, .), or 0 if h is H."""
        return self.v[index(h), index(s)]

    def set(self, s: int, a: int, x: float, h: int) -> None:
        """Assign Q_h(s, a). Call `refresh` after the last of a state's actions."""
        self.q[self.place(s, a, h)] = x

    def refresh(self, s: int, h: int) -> None:
        """Find the maximum of Q_h(s, .) again."""
        top = -np.inf
        for a in range(self.n_actions):
            top = max(top, self.get(s, a, h))
        if self.checked and not abs(top) < np.inf:
            raise ValueError("A table needs a finite value in each state.")
        self.v[index(h), index(s)] = top

    def best(self, s: int, h: int) -> int:
        """A best action."""
        first, top, best, ties, a = self.place(s, 0, h), self.value(s, h), 0, 0, 0
        while a < self.n_actions:
            is_best = self.q[index(first + a * WIDTH)] == top
            best, ties, a = pick(is_best, a, best), ties + is_best, index(a + 1)
        if ties < 2:
            return best
        # Wang Yi's wyrand, as a hash of the place: it gives each state and stage its own draw.
        word = self.tie_key[0] + uint64(first) * uint64(0xA0761D6478BD642F)
        high, low = wide_product(word, word ^ uint64(0xE7037ED1A0B428DB))
        rank, a = 0 if self.takes_first else int64(wide_product(high ^ low, uint64(ties))[0]), 0
        if ties == self.n_actions:
            return int(rank)
        while a < self.n_actions:
            is_best = self.q[index(first + a * WIDTH)] == top
            best, rank, a = pick(is_best & (rank == 0), a, best), rank - is_best, index(a + 1)
        return best

    greedy = best

    def action(self, s: int, h: int) -> int:
        """The action of its policy, or MIXED."""
        return MIXED if self.redraws and self._count_best(s, h) > 1 else self.best(s, h)

    def chances(self, s: int, out: np.ndarray, h: int) -> None:
        """Write equal probabilities for the best actions, where `action` is MIXED."""
        share = 1 / self._count_best(s, h)
        for a in range(self.n_actions):
            out[a] = share * (self.get(s, a, h) == self.value(s, h))

    def _count_best(self, s: int, h: int) -> int:
        count = 0
        for a in range(self.n_actions):
            count += self.get(s, a, h) == self.value(s, h)
        return count


class StageModel(EmpiricalModel):
    """An empirical model that shares its counts between stages, unless the MDP has stages.

    Its methods take `row(s, h)` in place of the state s. Next states are plain states.
    """

    def __init__(self, task: Any) -> None:
        super().__init__(task.unrolled() if task.has_stages else task)
        self.stride = int(task.n_states * task.has_stages)

    def row(self, s: int, h: int) -> int:
        """Where it counts the samples of state s at stage h."""
        return s + h * self.stride
