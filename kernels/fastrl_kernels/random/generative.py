"""Many samples of a pair at once, as the count of each outcome."""

import numpy as np

from fastrl_kernels.compiler.jit import entry, noalloc_kernel
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.binomial import binomial
from fastrl_kernels.random.sampling import sample


@noalloc_kernel
def multinomial(
    n: int, prob: np.ndarray, tails: np.ndarray, counts: np.ndarray, rng: np.ndarray
) -> None:
    """Share n draws among the outcomes, by one binomial draw for each. `tails` is scratch."""
    total = 0.0
    for i in range(prob.size - 1, -1, -1):
        tails[i] = total
        total += prob[i]
    for i in range(prob.size):
        counts[i] = binomial(n, prob[i], tails[i], rng) if n and tails[i] else n
        n -= counts[i]


@noalloc_kernel
def hypergeometric(
    n: int, counts: np.ndarray, scratch: np.ndarray, taken: np.ndarray, rng: np.ndarray
) -> None:
    """Take n items, without replacement, from groups of these sizes. `scratch` has two rows.

    Each item of a pool is marked with the same probability. If too many are, they become the pool.
    Otherwise they are taken. All items are treated alike, so the n taken are a uniform choice. The
    distance from n falls to its square root each time.
    """
    pool, marked, total = scratch[0], scratch[1], 0
    for i in range(counts.size):
        pool[i], taken[i] = counts[i], 0
        total += counts[i]
    while n:
        found = 0
        for i in range(counts.size):
            marked[i] = binomial(pool[i], np.float64(n), np.float64(total - n), rng)
            found += marked[i]
        for i in range(counts.size):
            taken[i] += 0 if found > n else marked[i]
            pool[i] = marked[i] if found > n else pool[i] - marked[i]
        n, total = (n, found) if found > n else (n - found, total - found)


@entry
def sample_pairs(
    rows: np.ndarray, slots: np.ndarray, pairs: np.ndarray, rng: np.ndarray, drawn: np.ndarray
) -> None:
    """Draw a next state for each of `pairs` with the rows and slots of `alias_tables`."""
    for i in range(pairs.size):
        drawn[i] = sample(slots, rows[pairs[i]], rng)[0]


@entry
def count_outcomes(
    mdp: Outcomes, pairs: np.ndarray, n: int, rng: np.ndarray, counts: np.ndarray
) -> None:
    """Draw n steps from each of `pairs`, and write the counts of their outcomes end to end."""
    tails, at = np.empty(counts.size), 0
    for pair in pairs:
        prob = mdp.probability[mdp.first[pair] : mdp.first[pair + 1]]
        multinomial(n, prob, tails, counts[at:], rng)
        at += prob.size
