"""Cutting a short leap by elimination back to where it first exceeds a room or the steps.

Given how often each edge was taken, every order that forms a walk is equally likely. By the BEST
theorem, such an order is a tree of last moves toward the walk's end, and any order of each node's
other moves. The tree is drawn by Wilson's algorithm.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import wide_product
from fastrl_kernels.compiler.jit import alloc_kernel, inline_kernel
from fastrl_kernels.leaping.chain import HERE, Chain, PolicyModel, find, outcome_range, transition
from fastrl_kernels.random.rng import draw


class _Moves(NamedTuple):
    """The edges that the leap took, in compressed rows."""

    first: np.ndarray  # (nodes + 1,)
    target: np.ndarray
    left: np.ndarray  # The times that an edge has yet to be taken.


@alloc_kernel
def cut_back(
    chain: Chain, model: PolicyModel, end: int, max_steps: int, rng: np.ndarray
) -> tuple[int, int]:
    """Walk the leap that ends in `end` up to its first limit, and lower its counts to those.

    Returns the steps, and the node at which it was stopped.
    """
    nodes, n, size = chain.nodes, chain.nodes.size, 0
    first, last, unordered = np.empty(n + 1, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    moves = _Moves(first, np.empty(chain.used[0], np.int64), np.empty(chain.used[0], np.int64))
    for x in range(n):
        first[x], unordered[x] = size, nodes[x].visits
        begin, stop = outcome_range(model, nodes[x].state) if nodes[x].visits else (0, 0)
        for outcome in range(begin, stop):
            target = model.node_of[transition(model, nodes[x].state, outcome)[0]]
            edge = find(chain, uint32(x), target)
            if edge.count:
                moves.target[size], moves.left[size], edge.count = target, edge.count, 0
                size += 1
        nodes[x].eliminated = x == end or nodes[x].visits == 0  # Here it marks the tree.
    for origin in range(n):
        x = y = origin
        while not nodes[x].eliminated:
            last[x] = _draw_move(moves, x, unordered[x], rng)
            x = moves.target[last[x]]
        while not nodes[y].eliminated:
            nodes[y].eliminated, y = True, moves.target[last[y]]
    for x in range(n):
        if x != end and nodes[x].visits:
            moves.left[last[x]] -= 1
            unordered[x] -= 1
        nodes[x].visits = 0
    x, steps = HERE + 0 * n, 0
    while True:
        node, timed = nodes[x], nodes[x].state < model.action.size
        if node.visits == node.room or steps + timed > max_steps:
            return steps, x
        move = last[x]
        if unordered[x]:
            move = _draw_move(moves, x, unordered[x], rng)
            moves.left[move] -= 1
            unordered[x] -= 1
        find(chain, uint32(x), uint32(moves.target[move])).count += 1
        x, steps, node.visits = moves.target[move], steps + timed, node.visits + 1


@inline_kernel
def _draw_move(moves: _Moves, x: int, total: int, rng: np.ndarray) -> Any:
    """One of a node's edges, in proportion to the moves that are left on it, `total` in all."""
    check_interrupt(8)
    move, rank = moves.first[x], np.int64(wide_product(draw(rng), uint64(total))[0])
    while rank >= moves.left[move]:
        rank, move = rank - moves.left[move], move + 1
    return move
