"""A chain in compressed rows, and Gauss-Seidel iteration on it: how fast it mixes, and to what.

Only the communicating class of HERE is kept. A node outside it, or with no room, ends a leap. Here
it has one edge, back to HERE, so that a guess may overshoot it and the chain stays irreducible.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import alloc_kernel, inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import HERE, PolicyModel, outcome_range, transition
from fastrl_kernels.planning.graphs import strong_components

TOLERANCE = 1e-4  # The relative error of each stationary probability.
NEGLIGIBLE = 1e-22  # No run is long enough to meet a state that is this rare.


class Graph(NamedTuple):
    """A node's edges are its outcomes, in their order."""

    first: np.ndarray  # (n + 1,) int64
    target: np.ndarray  # (edges,) uint32
    probability: np.ndarray  # (edges,) float64
    tail: np.ndarray  # (edges,) float64: the probability of the node's later edges
    holding: np.ndarray  # (n,) float64: the mean visits in a row, by self-loops
    mass: np.ndarray  # (2, n) float64: two measures that the iteration moves
    flow: np.ndarray  # (2, n) float64: the visits that they made in the last sweep


@alloc_kernel
def new_graph(model: PolicyModel, nodes: np.ndarray, n_outcomes: int) -> Graph:
    """Lay out the chain, and take the room from the nodes that cannot lead back to HERE."""
    n, size = nodes.size, n_outcomes + nodes.size
    first, target, roots = np.empty(n + 1, np.int64), np.empty(size, uint32), np.empty(1, uint32)
    measures = np.empty((2, n)), np.empty((2, n))
    graph = Graph(first, target, np.empty(size), np.empty(size), np.empty(n), *measures)
    _write_edges(graph, model, nodes, False)
    roots[0] = HERE
    count, order, bounds, _ = strong_components(first, target, roots)
    for i in range(bounds[count - 1]):
        nodes[order[i]].room = 0
    if count > 1:
        _write_edges(graph, model, nodes, True)
    total = 0.0
    for x in range(n):
        graph.mass[0, x], graph.mass[1, x] = 0.0, 1.0 / (x + 1.0)
        total += graph.mass[1, x]
    graph.mass[0, HERE] = total
    return graph


@noalloc_kernel
def _write_edges(graph: Graph, model: PolicyModel, nodes: np.ndarray, lead_back: bool) -> None:
    size = 0
    for x in range(nodes.size):
        graph.first[x] = size
        if nodes[x].room:
            first, last = outcome_range(model, nodes[x].state)
            for outcome in range(first, last):
                state, graph.probability[size] = transition(model, nodes[x].state, outcome)
                graph.target[size] = model.node_of[state]
                size += 1
        elif lead_back or x < HERE:
            graph.target[size], graph.probability[size] = HERE, 1.0
            size += 1
        tail, leave = 0.0, NEGLIGIBLE
        for edge in range(size - 1, graph.first[x] - 1, -1):
            graph.tail[edge] = tail
            tail += graph.probability[edge]
            leave += graph.probability[edge] * (graph.target[edge] != x)
        graph.holding[x] = 1.0 / leave
    graph.first[nodes.size] = size


@inline_kernel
def edges_of(graph: Graph, x: uint32) -> tuple[uint64, uint64]:
    """The range of a node's edges."""
    return uint64(graph.first[x]), uint64(graph.first[x + uint32(1)])


@noalloc_kernel
def sweep(graph: Graph, mass: np.ndarray, flow: np.ndarray) -> None:
    """Move the mass out of each node in turn. `flow` gets the visits that this takes."""
    check_interrupt(graph.target.size)
    for i in range(mass.size):
        x = uint32(i)
        flow[x] = visits = mass[x] * graph.holding[x]
        first, end = edges_of(graph, x)
        for edge in range(first, end):
            mass[graph.target[edge]] += visits * graph.probability[edge]
        mass[x] = 0.0


@noalloc_kernel
def mix(graph: Graph, sweeps: int, most_sweeps: int) -> tuple[bool, int]:
    """Sweep on until the two measures agree. Returns whether they do, and the sweeps so far.

    One began at HERE and the other everywhere, so they agree only once every start is forgotten.
    Each row of `flow` is then proportional to the stationary distribution. It gives up early if the
    measures approach each other too slowly.
    """
    mass, flow, distance = graph.mass, graph.flow, math.inf
    while sweeps < most_sweeps:
        sweep(graph, mass[0], flow[0])
        sweep(graph, mass[1], flow[1])
        sweeps += 1
        before, distance, total, differing = distance, 0.0, 0.0, 0
        for x in range(graph.holding.size):
            difference = abs(flow[0, x] - flow[1, x])
            distance += difference / graph.holding[x]
            total += flow[0, x] / graph.holding[x]
            differing += difference > TOLERANCE * flow[0, x] + NEGLIGIBLE
        if not differing:
            return True, sweeps
        expected = distance * (distance / before) ** float(most_sweeps - sweeps)
        if 8 * sweeps > most_sweeps and expected > TOLERANCE * total:
            break
    return False, sweeps
