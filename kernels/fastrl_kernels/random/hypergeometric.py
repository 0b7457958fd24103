"""Drawing without replacement, for counts up to 2^62."""

import numpy as np

from fastrl_kernels.compiler.jit import noalloc_kernel
from fastrl_kernels.random.binomial import binomial


@noalloc_kernel
def hypergeometric(good: int, bad: int, n: int, rng: np.ndarray) -> int:
    """How many good items are among n <= good + bad that are drawn without replacement.

    Each item is marked independently, so that about n are. Too few are all taken, and too many
    become the pool. Either way, the number still in doubt falls to about its square root.
    """
    taken = 0
    while n > 0 and good > 0:
        others = good + bad - n
        if others == 0 or bad == 0:
            return taken + (good if others == 0 else n)
        marked_good = binomial(good, np.float64(n), np.float64(others), rng)
        marked_bad = binomial(bad, np.float64(n), np.float64(others), rng)
        if marked_good + marked_bad > n:
            good, bad = marked_good, marked_bad
        else:
            good, bad = good - marked_good, bad - marked_bad
            taken, n = taken + marked_good, n - marked_good - marked_bad
    return taken
