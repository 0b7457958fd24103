"""Action values that are all updated together, as by the learners with a generative model."""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.intrinsics import index, pick
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.random.generator import Random


class SynchronousTable(Component):
    """Action values whose maxima, `value`, stay as they are until `refresh`.

    So all the backups of one iteration read the values of the last. The greedy action is drawn
    uniformly among those that tie.

    Args:
        values: The first values, (S, A), with -inf on pairs that must not be taken.
    """

    hooks: tuple[str, ...] = ("greedy", "q_value")

    def __init__(self, values: Any) -> None:
        self.q = np.array(values, np.float64, order="C")
        if self.q.ndim != 2 or not np.isfinite(self.q.max(axis=1)).all():
            raise ValueError("A table takes values (S, A), with a finite maximum in each state.")
        self.v = np.append(self.q.max(axis=1), 0.0)  # The last is that of an episode's end.
        self.priority = np.zeros(self.q.shape)

    def reset(self, rng: Random) -> None:
        """Draw the order in which ties are broken. It is called for you as each run begins."""
        for s in range(self.q.shape[0]):
            for a in range(self.q.shape[1]):
                self.priority[s, a] = rng.random()

    def get(self, s: int, a: int) -> float:
        """Q(s, a)."""
        return self.q[index(s), index(a)]

    q_value = get

    def set(self, s: int, a: int, x: float) -> None:
        """Assign Q(s, a)."""
        self.q[index(s), index(a)] = x

    def value(self, s: int) -> float:
        """The maximum of Q(s, .), as of the last `refresh`."""
        return self.v[index(s)]

    def ahead(self, s2: int, done: bool) -> float:
        """The value after a sample: that of its next state, or 0 if it ended the episode."""
        return self.v[pick(done, index(self.q.shape[0]), index(s2))]

    def refresh(self) -> None:
        """Find the maximum of every state again."""
        s = 0
        while s < self.q.shape[0]:
            self.refresh_state(s)
            s = index(s + 1)

    def refresh_state(self, s: int) -> None:
        """Find the maximum of one state again."""
        q, top, a = self.q, self.q[index(s), 0], 1
        while a < q.shape[1]:
            x = q[index(s), a]
            top, a = x if x > top else top, index(a + 1)
        self.v[index(s)] = top

    def greedy(self, s: int) -> int:
        """A best action."""
        q, priority, best = self.q[index(s)], self.priority[index(s)], 0
        for a in range(1, q.size):
            if q[a] > q[best] or (q[a] == q[best] and priority[a] > priority[best]):
                best = a
        return best
