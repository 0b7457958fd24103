"""The Markov chain of a fixed policy, as a sparse graph that can gain edges.

Its nodes are ORIGIN, whose one edge leads to where the run is now; that place, HERE; and all that
can be reached from there. The end of an episode leads to a node of its own, the restart, which has
the state number S, takes no time, and leads on to the start states.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.binomial import binomial

ORIGIN, HERE = 0, 1


def record_type(**fields: type) -> np.dtype:
    """A type of record whose fields read as attributes, with the jit on or off."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


NODE = record_type(
    state=np.int64,
    room=np.int64,  # The most visits that a leap may make to it.
    visits=np.int64,  # The visits in the leap that has been drawn.
    n_in=np.int64,  # Edges from and to other nodes that are not eliminated.
    n_out=np.int64,
    leave=np.float64,  # The sum of those edges out, which is 1 less its self-loop.
    time=np.float64,  # Mean steps along an edge out; if eliminated, until a node that is not.
    rate=np.float64,  # Mean visits from leaving the root until the root or a stop.
    first_in=np.uint32,  # The heads of two linked lists of edges, which end in 0.
    first_out=np.uint32,
    stop=np.bool_,  # The leap ends on arriving here.
    eliminated=np.bool_,
)
EDGE = record_type(
    weight=np.float64,  # Its probability, a sum of terms.
    error=np.float64,  # What rounding has dropped from that sum.
    mean_visits=np.float64,  # To `source`, starting at `target`, until the root or a stop.
    count=np.int64,  # How often the leap takes it.
    terms=np.int32,
    source=np.uint32,
    target=np.uint32,
    next_in=np.uint32,
    next_out=np.uint32,
)


class Chain(NamedTuple):
    """Edge i < n is the self-loop at node i, and is in no list."""

    nodes: np.ndarray  # (n,) NODE
    edges: np.ndarray  # (capacity,) EDGE
    table: np.ndarray  # (2 capacity,) uint32: a hash table of edges by their ends; 0 is empty
    order: np.ndarray  # (n,) uint32: the nodes, the eliminated ones first, in their order
    used: np.ndarray  # (2,) int64: how many edges there are, and how many eliminated nodes


class PolicyModel(NamedTuple):
    """An MDP under a fixed policy."""

    outcomes: Outcomes
    action: np.ndarray  # (S,) int32
    node_of: np.ndarray  # (S + 1,) uint32, right for the chain's states and stale for others


@inline_kernel
def outcome_range(model: PolicyModel, state: int) -> tuple[int, int]:
    """The range of a state's outcomes, or for the restart that of the start states."""
    if state == model.action.size:
        return 0, model.outcomes.start_state.size
    pair = state * model.outcomes.allowed.shape[1] + model.action[state]
    return model.outcomes.first[pair], model.outcomes.first[pair + 1]


@inline_kernel
def transition(model: PolicyModel, state: int, outcome: int) -> tuple[int, float]:
    """Where one of `outcome_range` leads, and its probability."""
    outcomes, restart = model.outcomes, model.action.size
    if state == restart:
        return outcomes.start_state[outcome], outcomes.start_probability[outcome]
    target = restart if outcomes.done[outcome] else outcomes.next_state[outcome]
    return target, outcomes.probability[outcome]


@noalloc_kernel
def find_reachable(
    model: PolicyModel, nodes: np.ndarray, here: int, room: np.ndarray, restarts: int
) -> tuple[int, int]:
    """Number what can be reached through states with room. Returns the nodes and outcomes.

    Until `connect`, each node's `n_in` and `n_out` count outcomes.
    """
    nodes[ORIGIN].state, nodes[ORIGIN].room = -1, 0
    nodes[HERE].state, nodes[HERE].n_in, model.node_of[here] = here, 0, HERE
    i, n, n_outcomes = HERE, HERE + 1, 0
    while i < n:
        state = nodes[i].state
        nodes[i].room = room[state] if state < room.size else restarts
        nodes[i].n_out = 0
        if nodes[i].room > 0:
            first, last = outcome_range(model, state)
            nodes[i].n_out = last - first
            n_outcomes += last - first
            for outcome in range(first, last):
                target = transition(model, state, outcome)[0]
                known = model.node_of[target]
                if known >= n or nodes[known].state != target:
                    nodes[n].state, nodes[n].n_in, model.node_of[target] = target, 0, n
                    n += 1
                nodes[model.node_of[target]].n_in += 1
        i += 1
    return n, n_outcomes


@noalloc_kernel
def connect(chain: Chain, model: PolicyModel) -> None:
    """Lay out the policy's own edges afresh. Stops get none."""
    nodes = chain.nodes
    for slot in range(chain.table.size):
        chain.table[slot] = 0
    for i in range(nodes.size):
        node = nodes[i]
        node.n_in = node.n_out = node.first_in = node.first_out = node.visits = 0
        node.time = 1.0 if node.state < model.action.size else 0.0
        node.rate, node.eliminated = 0.0, False
        chain.order[i] = i
        _clear_edge(chain.edges[i])
    chain.used[0], chain.used[1] = nodes.size, 0
    add(chain, np.uint32(ORIGIN), np.uint32(HERE), 1.0)
    for i in range(HERE, nodes.size):
        if not nodes[i].stop:
            first, last = outcome_range(model, nodes[i].state)
            for outcome in range(first, last):
                target, prob = transition(model, nodes[i].state, outcome)
                add(chain, np.uint32(i), model.node_of[target], prob)


@inline_kernel
def find(chain: Chain, source: np.uint32, target: np.uint32) -> Any:
    """The edge between two nodes, which must be there."""
    return chain.edges[source if source == target else chain.table[_slot(chain, source, target)]]


@inline_kernel
def add(chain: Chain, source: np.uint32, target: np.uint32, term: float) -> None:
    """Add to the weight of an edge, which is made if need be."""
    index = source
    if source != target:
        slot = _slot(chain, source, target)
        if chain.table[slot] == 0:
            chain.table[slot] = _new_edge(chain, source, target)
        index = chain.table[slot]
    _accumulate(chain.edges[index], term)
    chain.edges[index].terms += 1


@inline_kernel
def split_count(edge: Any, term: float, rng: np.ndarray) -> int:
    """Undo an `add`, and draw how much of the edge's count goes with that term."""
    share = edge.count
    if share > 0 and edge.terms > 1:
        _accumulate(edge, -term)
        edge.terms -= 1
        rest = edge.weight + edge.error
        if rest > 0.0:
            share = binomial(share, term, rest, rng)
    edge.count -= share
    return share


@inline_kernel
def _accumulate(edge: Any, term: float) -> None:
    """Knuth's two-sum. With the error kept, taking a large term away leaves a tiny one intact."""
    total = edge.weight + term
    added = total - edge.weight
    edge.error += (edge.weight - (total - added)) + (term - added)
    edge.weight = total


@inline_kernel
def _slot(chain: Chain, source: np.uint32, target: np.uint32) -> np.uint64:
    """Where the table holds an edge, or would."""
    table = chain.table
    mixed = (np.int64(source) * 0x6A09E667 + np.int64(target) * 0x61C88647) & 0xFFFFFFFF
    slot = int(mixed * table.size) >> 32
    while table[np.uint64(slot)] != 0:
        edge = chain.edges[table[np.uint64(slot)]]
        if edge.source == source and edge.target == target:
            break
        slot = slot + 1 if slot + 1 < table.size else 0
    return np.uint64(slot)


@inline_kernel
def _new_edge(chain: Chain, source: np.uint32, target: np.uint32) -> int:
    index = chain.used[0]
    chain.used[0] += 1
    edge, tail, head = chain.edges[index], chain.nodes[source], chain.nodes[target]
    _clear_edge(edge)
    edge.source, edge.target = source, target
    edge.next_out, edge.next_in = tail.first_out, head.first_in
    tail.first_out = head.first_in = index
    tail.n_out += 1
    head.n_in += 1
    return index


@inline_kernel
def _clear_edge(edge: Any) -> None:
    edge.weight = edge.error = edge.mean_visits = 0.0
    edge.count = edge.terms = 0
