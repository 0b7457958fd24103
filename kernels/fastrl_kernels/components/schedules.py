"""How far and how often an agent updates."""

import numpy as np

from fastrl_kernels.compiler.intrinsics import index, rarely
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.hooks import FOREVER


class StepSize(Component):
    """The constant `alpha` or, given `decay`, 1 / n^decay at a pair's nth update."""

    def __init__(self, shape: tuple[int, ...], alpha: float | None, decay: float | None) -> None:
        self.alpha, self.decay = float(alpha or 0), float(decay or 0)
        self.updates = np.zeros(shape if decay else (0, 0))

    def next(self, s: int, a: int) -> float:
        """Count an update of the pair, and give its step size."""
        if rarely(self.updates.shape[0] > 0):
            self.updates[index(s), index(a)] = n = self.updates[index(s), index(a)] + 1
            return 1 / n if self.decay == 1 else n**-self.decay
        return self.alpha


class UpdateSchedule(Component):
    """The counts at which an agent takes a pair's new samples into its plans.

    It does so after `first` samples, then whenever they have grown by more than the share `lag`,
    and for the last time at `m`.
    """

    def __init__(self, first: int, lag: float, m: int) -> None:
        self.first, self.lag, self.m = int(first), float(lag), int(m)

    def next(self, last: int) -> int:
        """The count of the next update, if the last one was at the count `last`."""
        return min(max(last + 1 + int(self.lag * last), self.first), self.m)

    def room(self, last: int, count: int) -> int:
        """The hook `room`, for a pair with `count` samples."""
        return FOREVER if count >= self.m else self.next(last) - 1 - count
