"""An episode of a fixed policy, as an acyclic graph over the stages and states that it can reach.

Node ROOT leads to the start states, and the others follow stage by stage. A move is an action with
one of its outcomes. A node without moves is a stop: a leap ends on arriving there.

Each move counts against a counter, which holds a room. Those stages of a pair that give the same
room share one counter, since the agent may share its samples between them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import alloc_kernel, inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import EnvTables
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.leaping.chain import record_type
from fastrl_kernels.leaping.stretch import Stretch
from fastrl_kernels.scoring.policy import Policy

ROOT = END = 0  # As a move's target, it is the end of the episode.
STEPS, STOPS, STARTS = range(3)  # The counters of the budget, of stops, and of ROOT's moves.
NODES, MOVES, COUNTERS, PROBES = range(4)  # The entries of `Graph.used`.

NODE = record_type(
    mass=np.float64,  # The probability that an episode comes here.
    visits=np.int64,  # By the episodes that are being drawn.
    state=np.int64,
    stage=np.int64,
    first=np.int64,  # Its moves are `first` up to `end`.
    end=np.int64,
)
MOVE = record_type(
    probability=np.float64,
    rest=np.float64,  # The sum of the probabilities of its node's later moves.
    drawn=np.int64,  # Its count in the episodes that were drawn last,
    pending=np.int64,  # in those that are known not to fit,
    total=np.int64,  # and in the leap so far.
    outcome=np.int64,
    action=np.int32,
    target=np.int32,
    counter=np.int64,
)
COUNTER = record_type(
    room=np.int64,  # What is left of it.
    drawn=np.int64,
    rate=np.float64,  # Its mean count in one episode.
    next=np.int64,  # Another counter of the same pair, or 0.
)


class Graph(NamedTuple):
    """The arrays have spare capacity."""

    nodes: np.ndarray  # NODE
    moves: np.ndarray  # MOVE
    counters: np.ndarray  # COUNTER
    used: np.ndarray  # (4,) int64: how many of each there are, and the counters compared
    node_of: np.ndarray  # (S,) int64: each state's latest node
    counter_of: np.ndarray  # (S * A,) int64: each pair's latest counter


@alloc_kernel
def new_graph(n_states: int, n_actions: int, most_moves: int) -> Graph:
    """Allocate a graph."""
    return Graph(
        np.empty(most_moves + 1, NODE),
        np.empty(most_moves, MOVE),
        np.empty(most_moves + STARTS + 1, COUNTER),
        np.zeros(4, np.int64),
        np.zeros(n_states, np.int64),
        np.zeros(n_states * n_actions, np.int64),
    )


@noalloc_kernel
def build(
    env: EnvTables, policy: Policy, stretch: Stretch, graph: Graph, horizon: int, least_mass: float
) -> bool:
    """Lay out the graph, and say whether it fitted.

    The stops are the nodes without room, and later ones whose mass is under `least_mass`. The
    latter bound the graph where episodes end long before the horizon.
    """
    mdp, nodes, used = env.outcomes, graph.nodes, graph.used
    if mdp.start_state.size > graph.moves.size:
        return False
    for _ in range(STARTS + 1):
        _add_counter(graph, 1 + 0 * horizon)
    root, used[NODES] = nodes[ROOT], 1
    root.mass, root.visits, root.stage, root.first = 1.0, 0, -1, 0
    for i in range(mdp.start_state.size):
        move = _add_move(graph, root, mdp.start_probability[i], STARTS + 0 * i)
        _link(graph, root, move, index(mdp.start_state[i]))
    _close(graph, root)
    i = ROOT + 1
    while i < used[NODES]:
        node = nodes[i]
        node.first, row = used[MOVES], node.stage * policy.stride + node.state
        too_rare = node.stage > 0 and node.mass < least_mass
        if node.stage == horizon or policy.rooms[row] == 0 or too_rare:
            graph.counters[STOPS].rate += node.mass
        elif not _add_moves(env, policy, stretch, graph, node, horizon):
            return False
        _close(graph, node)
        i += 1
    return True


@inline_kernel
def _add_moves(
    env: EnvTables, policy: Policy, stretch: Stretch, graph: Graph, node: Any, horizon: int
) -> bool:
    mdp, row = env.outcomes, node.stage * policy.stride + node.state
    only, n_actions = policy.actions[row] + 0, policy.row.size
    graph.counters[STEPS].rate += node.mass
    for a in range(max(only, 0), n_actions if only == MIXED else only + 1):
        chance = policy.mix[row, a] if only == MIXED else 1.0
        if chance == 0:
            continue
        pair = node.state * n_actions + a
        counter = _counter(
            graph, pair, stretch.rooms[row, a] if only == MIXED else policy.rooms[row]
        )
        pair += node.stage * env.stages.pair_stride
        first, end = mdp.first[pair], mdp.first[pair + 1]
        if graph.used[MOVES] + end - first > graph.moves.size:
            return False
        check_interrupt(16 * (end - first))
        for o in range(first, end):
            move = _add_move(graph, node, chance * mdp.probability[o], counter)
            move.action, move.outcome, s2 = a, o, index(mdp.next_state[o])
            goes_on = node.stage + 1 < horizon or (stretch.sees_cuts and policy.rooms[s2] == 0)
            if goes_on and not mdp.done[o]:
                _link(graph, node, move, s2)
    return True


@inline_kernel
def _add_move(graph: Graph, node: Any, probability: float, counter: int) -> Any:
    move = graph.moves[graph.used[MOVES]]
    graph.used[MOVES] += 1
    move.probability, move.counter, move.target = probability, counter, END
    move.drawn = move.pending = move.total = 0
    graph.counters[counter].rate += node.mass * probability
    return move


@inline_kernel
def _link(graph: Graph, node: Any, move: Any, s: int) -> None:
    """Lead a move to the next stage's node for `s`, which is made if need be."""
    if graph.nodes[graph.node_of[s]].stage <= node.stage:
        graph.node_of[s], new = graph.used[NODES], graph.nodes[graph.used[NODES]]
        graph.used[NODES] += 1
        new.mass, new.visits, new.state, new.stage = 0.0, 0, s, node.stage + 1
    move.target = graph.node_of[s]
    graph.nodes[move.target].mass += node.mass * move.probability


@inline_kernel
def _close(graph: Graph, node: Any) -> None:
    node.end, rest = graph.used[MOVES], 0.0
    for m in range(node.end - 1, node.first - 1, -1):
        graph.moves[m].rest = rest
        rest += graph.moves[m].probability


@inline_kernel
def _counter(graph: Graph, pair: int, room: int) -> int:
    """The pair's counter with this room, which is made if need be."""
    number = graph.counter_of[pair]
    while number and graph.counters[number].room != room:
        number = graph.counters[number].next
        graph.used[PROBES] += 1
    if not number:
        number = _add_counter(graph, room)
        graph.counters[number].next, graph.counter_of[pair] = graph.counter_of[pair], number
    return number


@inline_kernel
def _add_counter(graph: Graph, room: int) -> int:
    number = graph.used[COUNTERS]
    graph.used[COUNTERS] += 1
    graph.counters[number].room, graph.counters[number].rate = room, 0.0
    return number
