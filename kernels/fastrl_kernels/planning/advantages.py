"""Advantages r + gamma P v - v, with rounding that follows differences of v and not its size."""

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import entry, noalloc_kernel
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.backups import backup_rounding
from fastrl_kernels.planning.linear import ROUNDOFF


@noalloc_kernel
def _advantage(
    mdp: Outcomes, gamma: float, v: np.ndarray, s: int, a: int
) -> tuple[float, float, float]:
    """The advantage of one pair, a bound on its rounding, and P(leaving s)."""
    pair = s * mdp.allowed.shape[1] + a
    begin, end = mdp.first[pair], mdp.first[pair + 1]
    total = size = leave_prob = 0.0
    exact = gamma == 1.0 and end - begin == 1 and mdp.probability[begin] == 1.0
    for e in range(begin, end):
        next_value = 0.0 if mdp.done[e] else v[mdp.next_state[e]]
        difference = next_value - v[s]
        exact &= (difference + v[s] == next_value) & (next_value - difference == v[s])
        total += mdp.probability[e] * difference
        size += mdp.probability[e] * abs(difference)
        leave_prob += mdp.probability[e] * (mdp.done[e] | (mdp.next_state[e] != s))
    decay = (1.0 - gamma) * v[s]
    advantage = mdp.mean_reward[s, a] + (gamma * total - decay)
    rounding = 0.0 if exact else backup_rounding(end - begin, size) + 5 * ROUNDOFF * abs(decay)
    return advantage, rounding + 3 * ROUNDOFF * abs(advantage), leave_prob


@entry
def advantages(mdp: Outcomes, gamma: float, v: np.ndarray, out: np.ndarray) -> None:
    """Write into out (3, S, A) the results of `_advantage` at each allowed pair."""
    S, A = mdp.allowed.shape
    for s in range(S):
        for a in range(A):
            if mdp.allowed[s, a]:
                out[0, s, a], out[1, s, a], out[2, s, a] = _advantage(mdp, gamma, v, s, a)


@entry
def prove_upper_bound(mdp: Outcomes, u: np.ndarray, sweeps: int) -> bool:
    """Raise u until r + P u <= u is certain at every pair, or give up after `sweeps` sweeps."""
    S, A = mdp.allowed.shape
    for sweep in range(sweeps):
        check_interrupt(4 * (mdp.done.size + S * A))
        proven = True
        for i in range(S):
            s = S - 1 - i if sweep & 1 else i
            for a in range(A):
                if mdp.allowed[s, a]:
                    advantage, rounding, leave_prob = _advantage(mdp, np.float64(1.0), u, s, a)
                    if not advantage + rounding <= 0.0:
                        # A smaller step could be lost in the rounding of the differences.
                        difference = (advantage + 1.125 * rounding) / leave_prob
                        u[s] = max(u[s] + difference, np.nextafter(u[s], np.inf))
                        proven = False
        if proven:
            return True
    return False


@entry
def next_value_spreads(mdp: Outcomes, gamma: float, values: np.ndarray, out: np.ndarray) -> None:
    """Write each pair's variance of the next value, and its mean of |r| + gamma |that value|.

    `values` is (2, S), and its second row is for outcomes that end the episode. `out` is (2, S, A).
    """
    A = out.shape[2]
    for pair in range(mdp.allowed.size):
        begin, end = np.uint64(mdp.first[pair]), np.uint64(mdp.first[pair + 1])
        mean = variance = size = 0.0
        for e in range(begin, end):
            x = values[np.uint8(mdp.done[e]), mdp.next_state[e]]
            mean += mdp.probability[e] * x
            size += mdp.probability[e] * (abs(mdp.reward[e]) + gamma * abs(x))
        for e in range(begin, end):
            x = values[np.uint8(mdp.done[e]), mdp.next_state[e]] - mean
            variance += mdp.probability[e] * x * x
        out[0, pair // A, pair % A], out[1, pair // A, pair % A] = variance, size
