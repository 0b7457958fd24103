"""One sample of each of many pairs, four pairs at a time.

A pair's outcome is the number of its cumulative probabilities that a random word exceeds. Each of
the four lanes has an SFC64 generator of its own.
"""

import numpy as np

from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import inline_kernel, shared
from fastrl_kernels.compiler.simd import WIDTH, broadcast, count_above, load, store

MOST_OUTCOMES = 16  # With more for some pair, the alias method is faster.
STATE_WORDS = 4 * WIDTH  # The first word of each lane's generator, then the second, and so on.


def sweep_table(probability: np.ndarray, first: np.ndarray, width: np.ndarray) -> np.ndarray:
    """For each four pairs: their first outcomes, then their first cuts, their second, and so on.

    It is uint64 (groups, most outcomes * 4), and has no rows if a pair has too many outcomes. A cut
    is a cumulative probability, scaled to the range of int64.
    """
    if width.max() > MOST_OUTCOMES:
        return shared(np.zeros((0, 0), np.uint64))
    first, width = (
        np.pad(x.astype(np.int64), (0, -x.size % WIDTH))[:, None] for x in (first, width)
    )
    earlier = np.arange(width.max() - 1)
    total = probability.take(first + earlier, mode="clip").cumsum(axis=1)
    used = (earlier < width - 1) & (total < 1)
    scaled = (np.where(used, total, 0) * 2.0**64).astype(np.uint64)
    cuts = np.where(used, scaled, np.uint64(2**64 - 1)) ^ np.uint64(2**63)
    table = np.hstack([first.astype(np.uint64), cuts]).reshape(-1, WIDTH, earlier.size + 1)
    return shared(table.swapaxes(1, 2).reshape(len(table), -1))


@inline_kernel
def draw_sweep(table: np.ndarray, state: np.ndarray, drawn: np.ndarray) -> None:
    """Write an outcome of each pair of the table."""
    a, b = load(state, 0), load(state, WIDTH)
    c, counter = load(state, 2 * WIDTH), load(state, 3 * WIDTH)
    group = 0
    while group < table.shape[0]:
        bits = a + b + counter
        a, b, c = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits
        counter, row = counter + broadcast(1), table[group]
        outcomes, i = load(row, 0), WIDTH
        while i < table.shape[1]:
            outcomes, i = count_above(outcomes, bits, load(row, i)), index(i + WIDTH)
        store(drawn, group * WIDTH, outcomes)
        group = index(group + 1)
    store(state, 0, a)
    store(state, WIDTH, b)
    store(state, 2 * WIDTH, c)
    store(state, 3 * WIDTH, counter)
