"""How far a leap may go: its root, its stops, and the number of returns to the root.

Let a counter (the visits to one node, or the steps) gain `rate` on average in one return, and at
most `repeat` on average from any node until the root. By Kac's moment formula and Chernoff's bound,
the way to the root and k returns take it beyond `room` with probability under exp(-tail) if

    repeat + k rate <= (sqrt(room) - sqrt(tail repeat))^2.

The root's own visits are counted exactly, and a stop is never left, so neither needs the bound.

A long leap that exceeds a room is discarded, so its `tail` makes that too rare to matter. A short
one is cut back move by move (`ordering`), so its `tail` need only make that cheap on average.
"""

import math

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import HERE, ORIGIN, Chain

SAFE_TAIL = 35.0
SHORT_LEAP = 2.0**22  # In steps.
CUTTING_STEPS = 1024.0  # The most steps that cutting back may add to a leap, on average.


@noalloc_kernel
def tail_for(chain: Chain, root: int, most_steps: int) -> float:
    """The exponent of the chance with which this leap may exceed a limit."""
    nodes, returns = chain.nodes, float(chain.nodes[root].room)
    for i in range(nodes.size):
        if nodes[i].eliminated and nodes[i].room < returns * nodes[i].rate:
            returns = nodes[i].room / nodes[i].rate
    length = returns * nodes[root].time + _longest_time(chain, root)
    length = length if length < most_steps else most_steps
    return math.log(2 + length / CUTTING_STEPS) if length < SHORT_LEAP else SAFE_TAIL


@inline_kernel
def room_factor(tail: float) -> float:
    """With a room of this many times `repeat`, the bound allows a few returns."""
    root = 1.4 * math.sqrt(tail) + 1.7
    return root * root


@noalloc_kernel
def best_root(chain: Chain, most_steps: int) -> int:
    """The node whose room should run out first, or the most visited if the steps should before.

    The chain's root is HERE.
    """
    nodes = chain.nodes
    nearest, soonest = -1, most_steps / nodes[HERE].time
    most_visited, highest = (
        HERE,
        2.0,
    )  # Moving the root costs an elimination: it must gain something.
    for i in range(HERE, nodes.size):
        node = nodes[i]
        if node.room < soonest * node.rate:
            nearest, soonest = i, node.room / node.rate
        if node.rate > highest:
            most_visited, highest = i, node.rate
    return nearest if nearest >= 0 else most_visited


@noalloc_kernel
def reset_stops(chain: Chain) -> None:
    """Stop only where there is no room."""
    for i in range(chain.nodes.size):
        chain.nodes[i].stop = chain.nodes[i].room == 0


@noalloc_kernel
def add_stops(chain: Chain, root: int, most_steps: int, tail: float) -> bool:
    """Stop at each node where the bound allows too little. Returns whether there was one.

    The mean time to the root is at most the sum of the nodes' `repeat`. So if it is too long, the
    nodes that need more than an equal part of the steps become stops too.
    """
    nodes, added, factor = chain.nodes, False, room_factor(tail)
    slow = factor * _longest_time(chain, root) > most_steps
    for i in range(nodes.size):
        need = factor * chain.edges[i].mean_visits
        if nodes[i].eliminated and (
            need > nodes[i].room or (slow and need * nodes.size > most_steps)
        ):
            nodes[i].stop = added = True
    return added


@inline_kernel
def stops_before_root(chain: Chain, root: int) -> bool:
    """Whether the leap would most likely end at a stop before it ever got to the root."""
    out = chain.nodes[ORIGIN].first_out
    while out and chain.edges[out].target != root:
        out = chain.edges[out].next_out
    return out == 0 or chain.edges[out].weight < 0.25


@noalloc_kernel
def safe_returns(chain: Chain, root: int, most_steps: int, tail: float) -> int:
    """The most returns that should overrun neither a room nor the steps."""
    nodes = chain.nodes
    returns = _allowed(most_steps, nodes[root].time, _longest_time(chain, root), tail)
    for i in range(nodes.size):
        if nodes[i].eliminated and nodes[i].rate > 0.0:
            allowed = _allowed(nodes[i].room, nodes[i].rate, chain.edges[i].mean_visits, tail)
            returns = allowed if allowed < returns else returns
    return int(returns) if returns < nodes[root].room else nodes[root].room


@inline_kernel
def _allowed(room: int, rate: float, repeat: float, tail: float) -> float:
    margin = math.sqrt(room) - math.sqrt(tail * repeat)
    return (margin * margin - repeat) / rate


@inline_kernel
def _longest_time(chain: Chain, root: int) -> float:
    longest = chain.nodes[root].time
    for i in range(chain.nodes.size):
        if chain.nodes[i].eliminated and chain.nodes[i].time > longest:
            longest = chain.nodes[i].time
    return longest
