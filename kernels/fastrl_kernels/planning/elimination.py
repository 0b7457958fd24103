"""Sparse Gaussian elimination, for x = reward + W x on a strongly connected component.

Each pivot is a sum of probabilities, never a difference (Grassmann, Taksar and Heyman, 1985), so
the answer is accurate however close to 1 gamma is, and in any order. States with few paths through
them go first (Markowitz's rule, by a rising limit), which keeps the rows short.
"""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.planning.linear import LinearSystem

int64: Any = np.int64
SOLVED, NO_SPACE, TOO_COSTLY = range(3)
# The columns of `states`. A state's equation is the entries from _BEGIN up to _END, with space up
# to _LIMIT. _N_IN equations refer to it, and those and some eliminated ones are in the list
# _SOURCES. _PLACE is its entry in the equation at hand. The last column is the order of the states.
_BEGIN, _END, _LIMIT, _N_IN, _SOURCES, _PLACE, _ORDER = range(7)
COLUMNS = 8
_ELIMINATED = 0  # As a `_LIMIT`.
_SMALL = 128  # Among so few states, many paths often join the same two.


@noalloc_kernel
def eliminate(
    system: LinearSystem,
    n: int,
    x: np.ndarray,
    budget: int,
    states: np.ndarray,
    stop_prob: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Solve the first n equations into x, unless that takes over `budget` operations.

    All else is scratch: `states` (n, COLUMNS) uint32, `stop_prob` (2 n,), and the entries' `words`
    (uint32) and `weights`, of one length. A link of a list is two words: a source, and the next.
    """
    first, target = system.first, system.target
    paths = first[n] / n * first[n]  # Through the states now, if all have the mean degree.
    if (paths / 2 if n <= _SMALL else 3 * paths) > budget:
        return TOO_COSTLY
    if words.size <= 4 * first[n] + 2 * n:
        return NO_SPACE
    used, reward = 1, stop_prob[n:]
    for i in range(n):
        states[i, _N_IN], states[i, _SOURCES], states[i, _PLACE], states[i, _ORDER] = 0, 0, 0, i
    for i in range(n):
        row, size = states[uint64(i)], first[i + 1] - first[i]
        row[_BEGIN] = row[_END] = used
        row[_LIMIT] = used = used + 2 * size + 2
        reward[i], stop_prob[i] = system.reward[i], system.stop_prob[i]
        for e in range(uint64(first[i]), uint64(first[i + 1])):
            used = _add(states, words, weights, used, uint32(i), target[e], system.weight[e])

    done, limit = 0, 1
    while done < n:
        least = n * n
        for k in range(done, n):
            j = states[uint64(k), _ORDER]
            size = int64(states[j, _N_IN]) * (int64(states[j, _END]) - int64(states[j, _BEGIN]))
            if size > limit:
                least = min(least, size)
                continue
            used, work = _substitute(states, stop_prob, reward, words, weights, used, j)
            check_interrupt(work)
            budget -= work
            if used < 0 or budget < 0:
                return NO_SPACE if used < 0 else TOO_COSTLY
            states[uint64(k), _ORDER], states[uint64(done), _ORDER] = states[done, _ORDER], j
            done += 1
        if (n - done) * least > 3 * budget:
            return TOO_COSTLY
        limit = max(limit + 1 + limit // 2, least)
    for k in range(n):
        j = states[uint64(n - 1 - k), _ORDER]
        value = reward[j]
        for e in range(states[j, _BEGIN], states[j, _END]):
            value += weights[uint32(e)] * x[words[uint32(e)]]
        x[j] = value
    return SOLVED


@inline_kernel
def _add(
    states: np.ndarray, words: np.ndarray, weights: np.ndarray, used: int, i: Any, t: Any, w: float
) -> int:
    """Add a weight for t to the equation of i, which is at hand. Gives the words now used."""
    place, end = states[t, _PLACE], states[i, _END]
    if states[i, _BEGIN] <= place < end and words[place] == t:
        weights[place] += w
    elif t != i:
        words[end], weights[end], states[t, _PLACE], states[i, _END] = t, w, end, end + 1
        words[uint64(used)], words[uint64(used + 1)] = i, states[t, _SOURCES]
        states[t, _SOURCES], states[t, _N_IN] = used, states[t, _N_IN] + 1
        return used + 2
    return used


@inline_kernel
def _substitute(
    states: np.ndarray,
    stop_prob: np.ndarray,
    reward: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    used: int,
    j: Any,
) -> tuple[int, int]:
    """Put the equation of j into all that refer to it. Gives the words used or -1, and the work."""
    begin, end, pivot, work = uint64(states[j, _BEGIN]), uint64(states[j, _END]), stop_prob[j], 1
    for e in range(begin, end):
        pivot += weights[e]
        states[words[e], _N_IN] -= 1
    for e in range(begin, end):
        weights[e] /= pivot
    reward[j], stop_prob[j] = reward[j] / pivot, stop_prob[j] / pivot
    link, states[j, _LIMIT], size = states[j, _SOURCES], _ELIMINATED, int64(end - begin)
    while link:
        i, link = words[link], words[link + uint32(1)]
        row = states[i]
        if row[_LIMIT] == _ELIMINATED:
            continue
        own = int64(row[_END]) - int64(row[_BEGIN])
        if used + 2 * own + 4 * size >= words.size:
            return -1, work
        if row[_END] + size > row[_LIMIT]:
            for k in range(own):
                old, new = uint64(row[_BEGIN] + k), uint64(used + k)
                words[new], weights[new] = words[old], weights[old]
            row[_BEGIN], row[_END] = used, used + own
            row[_LIMIT] = used = used + 2 * (own + size)
        for e in range(uint64(row[_BEGIN]), uint64(row[_END])):
            states[words[e], _PLACE] = e
        place, last = states[j, _PLACE], uint32(row[_END] - 1)
        share, row[_END] = weights[place], last
        words[place], weights[place] = words[last], weights[last]
        states[words[place], _PLACE] = place
        reward[i] += share * reward[j]
        stop_prob[i] += share * stop_prob[j]
        for e in range(begin, end):
            used = _add(states, words, weights, used, i, words[e], share * weights[e])
        work += size + own // 2
    return used, work
