"""What bandit agents share."""

import numpy as np

from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.components.ties import TieBreaker
from fastrl_kernels.hooks import HERE, QUIET, not_inlined
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import below


class Arms(TieBreaker):
    """Each arm's `pulls` and `mean` reward, the `steps` so far, and the arm to pull `next`.

    `order` lists the allowed arms, shuffled as each run begins. The mean of an arm that was never
    pulled is -inf. As a policy, it recommends the arm that was pulled most.

    Args:
        allowed: The arms that may be pulled, boolean (A,).
        ties: Under "first", the arms are not shuffled, and `choose_best` takes the lowest.
    """

    hooks = ("action", "greedy", "q_value")

    def __init__(self, allowed: np.ndarray, *, ties: str = "keep") -> None:
        super().__init__(ties)
        self.order = np.flatnonzero(allowed).astype(np.uint32)
        self.pulls, self.total = np.zeros(allowed.size, np.int64), np.zeros(allowed.size)
        self.mean = np.full(allowed.size, -np.inf)
        self.steps, self.next = 0, 0

    def reset(self, rng: Random) -> None:
        """Shuffle the arms. It is called for you as each run begins."""
        order = self.order
        for i in range(1, 1 if self.takes_first else order.size):
            j = below(rng.state, i + 1)
            order[i], order[j] = order[j], order[i]
        self.next = order[0]

    def add(self, a: int, r: float, count: int) -> None:
        """Count so many pulls that each paid r."""
        a = index(a)
        self.steps += count
        self.pulls[a] += count
        self.total[a] += count * r
        self.mean[a] = self.total[a] / self.pulls[a]

    def in_first_round(self) -> bool:
        """Whether an agent that first pulls each arm once has yet to finish (correction E5)."""
        return self.steps < self.order.size

    def continue_first_round(self) -> int:
        """Choose the next arm that has not been pulled."""
        return self.choose(index(self.order[self.steps]))

    def choose(self, a: int) -> int:
        """Set the next arm, and give the news."""
        before, self.next = self.next, a
        return HERE if before != a else QUIET

    def choose_best(self, scores: np.ndarray, rng: Random) -> int:
        """Choose an arm with the highest of these scores, which are -inf on forbidden arms."""
        return self.choose(int(np.argmax(scores)) if self.takes_first else rng.argmax(scores))

    @not_inlined
    def leader(self, scores: np.ndarray, size: int) -> int:
        """The arm of `order[:size]` with the highest score; of several, that with the best mean."""
        best = self.order[0]
        for i in range(1, size):
            a = self.order[i]
            if (scores[a], self.mean[a]) > (scores[best], self.mean[best]):
                best = a
        return index(best)

    def action(self, s: int) -> int:
        """The next arm."""
        return self.next

    def greedy(self, s: int) -> int:
        """The arm that was pulled most."""
        return self.leader(self.pulls, self.order.size)

    def q_value(self, s: int, a: int) -> float:
        """The arm's mean reward."""
        return self.mean[index(a)]
