"""State elimination on a Markov chain, and its reversal to draw how often each edge was taken.

Censored to the nodes other than j, a chain is again a chain, with the probabilities

    P'[x, y] = P[x, y] + P[x, j] P[j, y] / leave[j],    leave[j] = sum over y != j of P[j, y].

Nothing is subtracted, so tiny ones keep their digits (Grassmann, Taksar and Heyman, 1985). A move
of the censored chain from x to y took the path through j with the second term's share of P'[x, y],
and then looped at j a geometric number of times. An eliminated node keeps the edges that it had
then, which is all that the reversal needs.
"""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import ORIGIN, Chain, add, find, split_count
from fastrl_kernels.random.binomial import MAX_COUNT, negative_binomial
from fastrl_kernels.random.rng import uniform

FINISHED, NO_SPACE, TOO_COSTLY = 0, 1, 2
_ABSORBING = 1e-30  # No run lasts long enough to leave a node at this rate.
_TINY = 1e-300  # Weights stay positive, so that infinite means give no NaN.


@noalloc_kernel
def eliminate(chain: Chain, root: int, most_paths: int) -> tuple[int, int]:
    """Eliminate all but the origin, the root and the stops. Returns a status and the paths added.

    Nodes with few paths through them go first (Markowitz's rule, by a rising limit), which keeps
    the graph sparse. A node that cannot be left, the last of a closed class, becomes a stop. It
    gives up once the paths so far, and a fair part of those through the rest, exceed `most_paths`.
    """
    nodes, order = chain.nodes, chain.order
    n_paths, limit, waiting = 0, 1, 1
    while waiting:
        waiting = 0
        for i in range(chain.used[1], nodes.size):
            j = order[i]
            node = nodes[j]
            if node.stop or j == root:
                continue
            size = node.n_in * node.n_out
            if size > limit:
                waiting += 1
                continue
            if n_paths + size > most_paths:
                return TOO_COSTLY, n_paths
            if chain.used[0] + size > chain.edges.size:
                return NO_SPACE, n_paths
            _prune_edges(chain, node)
            if node.leave < _ABSORBING:
                node.stop = True
                continue
            check_interrupt(16 * size)
            _eliminate_node(chain, node)
            n_paths += size
            order[i], order[chain.used[1]] = order[chain.used[1]], j
            chain.used[1] += 1
        if n_paths + waiting * limit // 4 > most_paths:
            return TOO_COSTLY, n_paths
        limit += 1 + limit // 3
    _prune_edges(chain, nodes[ORIGIN])
    _prune_edges(chain, nodes[root])
    return FINISHED, n_paths


@noalloc_kernel
def find_rates(chain: Chain, root: int) -> None:
    """Set each node's `rate`, and finish the `time` of the eliminated ones."""
    nodes, edges = chain.nodes, chain.edges
    nodes[root].rate = 1.0
    for i in range(chain.used[1] - 1, -1, -1):
        node = nodes[chain.order[i]]
        into, out = node.first_in, node.first_out
        while into:
            node.rate += nodes[edges[into].source].rate * edges[into].weight / node.leave
            into = edges[into].next_in
        while out:
            if nodes[edges[out].target].eliminated:
                node.time += nodes[edges[out].target].time * edges[out].weight / node.leave
            out = edges[out].next_out


@noalloc_kernel
def find_mean_visits(chain: Chain) -> None:
    """Set each edge's `mean_visits`. On a self-loop, that is the mean visits once at its node.

    These are entries of (I - P)^-1, by the recurrence of Erisman and Tinney (1975).
    """
    edges = chain.edges
    for i in range(chain.used[1] - 1, -1, -1):
        j = chain.order[i]
        node = chain.nodes[j]
        stay, returns, into = 1.0 / node.leave, 0.0, node.first_in
        while into:
            first, out = edges[into], node.first_out
            while out:
                second = edges[out]
                mean_visits = find(chain, first.source, second.target).mean_visits * stay
                first.mean_visits += second.weight * mean_visits
                second.mean_visits += first.weight * mean_visits
                out = second.next_out
            returns += first.mean_visits * first.weight
            into = first.next_in
        edges[j].mean_visits = (1.0 + returns) * stay


@noalloc_kernel
def draw_ends(chain: Chain, root: int, returns: int, rng: np.ndarray) -> int:
    """Go to the root and return to it so many times, unless a stop comes first. Returns the end."""
    end = _take_edge(chain, chain.nodes[ORIGIN], rng)
    if end == root:
        node, loop = chain.nodes[root], chain.edges[root]
        failures = negative_binomial(1, node.leave, loop.weight, rng)
        node.visits = loop.count = failures if failures < returns else returns
        if failures < returns:
            node.visits += 1
            end = _take_edge(chain, node, rng)
    return end


@noalloc_kernel
def draw_counts(chain: Chain, root: int, restart: int, rng: np.ndarray) -> tuple[int, bool]:
    """Reverse the elimination, drawing counts and visits.

    Returns the steps, or -1 if they overflow, and whether the visits are within every room.
    """
    nodes, edges, fits = chain.nodes, chain.edges, True
    steps = 0 if nodes[root].state == restart else nodes[root].visits
    for i in range(chain.used[1] - 1, -1, -1):
        j = chain.order[i]
        node = nodes[j]
        check_interrupt(32 * node.n_in * node.n_out)
        entries, into = 0, node.first_in
        while into:
            first, out = edges[into], node.first_out
            while out:
                second = edges[out]
                direct = find(chain, first.source, second.target)
                count = split_count(direct, _path_weight(first, second, node), rng)
                first.count += count
                second.count += count
                out = second.next_out
            entries += first.count
            into = first.next_in
        edges[j].count = negative_binomial(entries, node.leave, edges[j].weight, rng)
        node.visits = entries + edges[j].count
        taken = 0 if node.state == restart else node.visits
        if not 0 <= node.visits <= MAX_COUNT or taken > MAX_COUNT - steps:
            return -1, False
        steps, fits = steps + taken, fits and node.visits <= node.room
    return steps, fits


@inline_kernel
def _path_weight(first: Any, second: Any, node: Any) -> float:
    prob = first.weight * (second.weight / node.leave)
    return prob if prob > _TINY else _TINY


@noalloc_kernel
def _prune_edges(chain: Chain, node: Any) -> None:
    """Drop a node's edges with eliminated nodes, and sum those that leave it."""
    nodes, edges = chain.nodes, chain.edges
    into, out = node.first_in, node.first_out
    node.first_in, node.first_out, node.leave = 0, 0, 0.0
    while into:
        edge, following = edges[into], edges[into].next_in
        if not nodes[edge.source].eliminated:
            edge.next_in, node.first_in = node.first_in, into
        into = following
    while out:
        edge, following = edges[out], edges[out].next_out
        if not nodes[edge.target].eliminated:
            edge.next_out, node.first_out = node.first_out, out
            node.leave += edge.weight
        out = following


@inline_kernel
def _eliminate_node(chain: Chain, node: Any) -> None:
    """Join each edge into a node with each edge out of it. Its lists must be up to date."""
    nodes, edges = chain.nodes, chain.edges
    node.eliminated = True
    node.time /= node.leave
    into = node.first_in
    while into:
        first, out = edges[into], node.first_out
        nodes[first.source].n_out -= 1
        nodes[first.source].time += first.weight * node.time
        while out:
            add(chain, first.source, edges[out].target, _path_weight(first, edges[out], node))
            out = edges[out].next_out
        into = first.next_in
    out = node.first_out
    while out:
        nodes[edges[out].target].n_in -= 1
        out = edges[out].next_out


@noalloc_kernel
def _take_edge(chain: Chain, node: Any, rng: np.ndarray) -> int:
    """Draw one edge out of a node whose lists are up to date. Returns its target."""
    edge, left = chain.edges[node.first_out], uniform(rng) * node.leave
    while edge.next_out and left >= edge.weight:
        left -= edge.weight
        edge = chain.edges[edge.next_out]
    edge.count = 1
    return edge.target
