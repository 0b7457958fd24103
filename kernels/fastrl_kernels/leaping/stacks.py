"""A stack of independent moves for each node of a chain, drawn only as far as it is looked at.

A walk that always takes the next move of the node that it is in follows the chain's law. Each stack
is cut in two: the moves TAKEN, and those WAITING. The cut can go either way, and a move that has
been drawn is never drawn again.

Each side is a linked list that begins at the cut. An entry is one move, or a block whose counts are
known and whose order is not. Beyond the last waiting entry nothing has been drawn.
"""

from typing import NamedTuple

import numpy as np
from numpy import int64, uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import wide_product
from fastrl_kernels.compiler.jit import alloc_kernel, inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import HERE
from fastrl_kernels.leaping.mixing import Graph, edges_of
from fastrl_kernels.random.binomial import binomial
from fastrl_kernels.random.rng import draw, uniform

TAKEN, WAITING = 0, 1
# An entry's first word is `next entry << 32 | edge`. A block has _BLOCK for its edge, and goes on
# with its size and a Fenwick tree of its edges' counts, so that drawing from it stays quick however
# many they are. Word 0 of the pool is the first free word.
_BLOCK = 2**32 - 1


class Stacks(NamedTuple):
    """The stacks, and the sums of their taken moves."""

    heads: np.ndarray  # (n, 2) int64: the first entry on each side, or 0
    pool: np.ndarray  # int64: the entries
    counts: np.ndarray  # (edges,) int64
    visits: np.ndarray  # (n,) int64: the moves in each TAKEN list
    surplus: np.ndarray  # (n,) int64: arrivals, the walk's start included, less departures


@alloc_kernel
def new_stacks(graph: Graph) -> Stacks:
    """Stacks with nothing drawn, and a walk at HERE."""
    n, size = graph.holding.size, graph.target.size
    heads, pool = np.empty((n, 2), int64), np.empty(8 * size + 32 * n, int64)
    stacks = Stacks(heads, pool, np.empty(size, int64), np.empty(n, int64), np.empty(n, int64))
    for x in range(n):
        heads[x, TAKEN] = heads[x, WAITING] = stacks.visits[x] = stacks.surplus[x] = 0
    for edge in range(size):
        stacks.counts[edge] = 0
    pool[0] = stacks.surplus[HERE] = 1
    return stacks


@alloc_kernel
def with_space(stacks: Stacks) -> Stacks:
    """The same stacks, with space for one `move_cut` at every node."""
    used = stacks.pool[0]
    if used + 2 * (stacks.counts.size + stacks.visits.size) < stacks.pool.size:
        return stacks
    pool = np.empty(2 * stacks.pool.size, int64)
    for i in range(used):
        pool[i] = stacks.pool[i]
    return Stacks(stacks.heads, pool, stacks.counts, stacks.visits, stacks.surplus)


@inline_kernel
def is_full(stacks: Stacks) -> bool:
    """Whether there is too little space for one `step` at every node."""
    return stacks.pool[0] + stacks.visits.size >= stacks.pool.size


@inline_kernel
def step(graph: Graph, stacks: Stacks, x: uint32, side: int, rng: np.ndarray) -> uint32:
    """Take the next WAITING move of x, or put back the last TAKEN one. Returns its target."""
    pool = stacks.pool
    edge = pop(graph, stacks, x, side, rng)
    entry = pool[0]
    pool[0] = entry + 1
    pool[uint64(entry)] = stacks.heads[x, 1 - side] << 32 | int64(edge)
    stacks.heads[x, 1 - side] = entry
    _tally(graph, stacks, x, edge, 2 * side - 1)
    return graph.target[edge]


@inline_kernel
def pop(graph: Graph, stacks: Stacks, x: uint32, side: int, rng: np.ndarray) -> uint64:
    """Remove the move next to the cut on one side, and give its edge."""
    check_interrupt(16)
    pool, entry = stacks.pool, stacks.heads[x, side]
    first, end = edges_of(graph, x)
    if entry == 0:
        u, among = uniform(rng), end - first
        while among > 1:  # Bisect for the first edge whose tail is at most u.
            half = among >> uint64(1)
            first += half * uint64(u < graph.tail[first + half - uint64(1)])
            among -= half
        return first
    word = pool[uint64(entry)]
    if word & _BLOCK != _BLOCK:
        stacks.heads[x, side] = word >> 32
        return uint64(word & _BLOCK)
    size, width = pool[uint64(entry + 1)], int64(end - first)
    rank, chosen, span = int64(wide_product(draw(rng), uint64(size))[0]), 0, 1
    pool[uint64(entry + 1)] = size - 1
    if size == 1:
        stacks.heads[x, side] = word >> 32
    while 2 * span <= width:
        span *= 2
    while span:
        if chosen + span <= width:
            place = uint64(entry + 1 + chosen + span)
            beyond = int(rank >= pool[place])
            rank -= beyond * pool[place]
            pool[place] -= 1 - beyond
            chosen += beyond * span
        span >>= 1
    return first + uint64(chosen)


@noalloc_kernel
def move_cut(graph: Graph, stacks: Stacks, x: uint32, change: int, rng: np.ndarray) -> None:
    """Take about so many more moves of x, or fewer. Putting back all its `visits` is exact."""
    pool, heads, side, left = stacks.pool, stacks.heads, int(change > 0), abs(change)
    first, width = graph.first[x], graph.first[x + 1] - graph.first[x]
    while left > 0:
        entry = heads[x, side]
        edge = pool[entry] & _BLOCK if entry else _BLOCK
        if edge == _BLOCK and (entry == 0 or pool[entry + 1] > left):
            entry, left = _split(graph, stacks, x, side, left, rng), 0
            if pool[entry + 1] == 0:
                return
        else:
            heads[x, side] = pool[entry] >> 32
            left -= pool[entry + 1] if edge == _BLOCK else 1
        pool[entry], heads[x, 1 - side] = heads[x, 1 - side] << 32 | edge, entry
        if edge == _BLOCK:
            for i in range(width):
                count = pool[uint64(entry + 2 + i)] - _earlier(pool, entry, i)
                _tally(graph, stacks, x, uint64(first + i), (2 * side - 1) * count)
        else:
            _tally(graph, stacks, x, uint64(edge), 2 * side - 1)


@inline_kernel
def _split(graph: Graph, stacks: Stacks, x: uint32, side: int, size: int, rng: np.ndarray) -> int:
    """Remove about `size` moves next to the cut, which lie in one block or are still to be drawn.

    Returns a new block of them. To order a block, give each move an independent uniform key: those
    with keys under any bound come first, and their counts are independent binomials.
    """
    pool, source = stacks.pool, stacks.heads[x, side]
    first, width = graph.first[x], graph.first[x + 1] - graph.first[x]
    block, total = pool[0], 0
    pool[0] += 2 + width
    for i in range(width):
        if source:
            others = float(pool[source + 1] - size)
            among = pool[uint64(source + 2 + i)] - _earlier(pool, source, i)
            count = binomial(among, float(size), others, rng)
        elif i + 1 < width:
            count = binomial(size - total, graph.probability[first + i], graph.tail[first + i], rng)
        else:
            count = size - total
        pool[uint64(block + 2 + i)] = count + _earlier(pool, block, i)
        total += count
    pool[block + 1] = total
    if source:
        for i in range(1, 2 + width):
            pool[uint64(source + i)] -= pool[uint64(block + i)]
        if pool[source + 1] == 0:
            stacks.heads[x, side] = pool[source] >> 32
    return block


@inline_kernel
def _earlier(pool: np.ndarray, block: int, i: int) -> int:
    """The counts of earlier edges that a block's word for its ith edge includes."""
    total, span = 0, 1
    while i & span:
        total += pool[uint64(block + 2 + i - span)]
        span *= 2
    return total


@inline_kernel
def _tally(graph: Graph, stacks: Stacks, x: uint32, edge: uint64, count: int) -> None:
    stacks.counts[edge] += count
    stacks.visits[x] += count
    stacks.surplus[x] -= count
    stacks.surplus[graph.target[edge]] += count
