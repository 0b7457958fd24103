"""Draw how often each outcome occurs in a long stretch of a fixed policy, without taking its steps.

A call makes leaps for as long as they beat stepping, each by the cheaper of two methods. State
elimination suits chains that stay sparse under it, however slowly they mix. The odometer suits
chains that mix fast, however they are connected. docs/leaping.md gives both in full.

Work is counted, never timed, so that a run depends on its seed alone. Its unit is one plain step.
"""

from typing import NamedTuple

import numpy as np

from fastrl_kernels.compiler.jit import alloc_kernel, entry, inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import (
    EDGE,
    HERE,
    NODE,
    Chain,
    PolicyModel,
    connect,
    find,
    find_reachable,
    outcome_range,
    split_count,
    transition,
)
from fastrl_kernels.leaping.elimination import (
    FINISHED,
    NO_SPACE,
    draw_counts,
    draw_ends,
    eliminate,
    find_mean_visits,
    find_rates,
)
from fastrl_kernels.leaping.limits import (
    SAFE_TAIL,
    add_stops,
    best_root,
    reset_stops,
    safe_returns,
    stops_before_root,
    tail_for,
)
from fastrl_kernels.leaping.mixing import Graph, mix, new_graph
from fastrl_kernels.leaping.odometer import Forecast, draw_walk, forecast, pass_work, sweeps_within
from fastrl_kernels.leaping.ordering import cut_back
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.rng import uniform

# The work of a leap apart from its chain; of a pass over an edge or a path; of a draw; and of a
# step in cutting a leap back.
LEAP_WORK, EDGE_WORK, PATH_WORK, DRAW_WORK, CUT_WORK = 100, 6, 2, 8, 3
LEAST_STEPS = 100  # For each node. A shorter leap is not tried.
MOST_WORK = 2**29  # No leap costs much more.
CALL_WORK = 2**22  # A call begins no further leap once it has spent this.
MOST_EDGES = 2**21  # Elimination fills the graph up to this size, at 64 bytes an edge.
USUAL_SWEEPS = 12  # A chain that mixes fast needs about so many.
HUB = 16  # Times the mean number of outcomes: a node with more leads to a large part.
LARGE_M = 256  # From this m on, leaps may gain within a short run.
STEPS_AFTER_STOP = 32  # A stop is likely to be a rare state, and so a poor root.


class Leaper(NamedTuple):
    """What a call gives back, and its scratch. Nothing that it holds affects the next call."""

    visited: np.ndarray  # (S,) uint32: the states acted in
    counts: np.ndarray  # (outcomes,) int64, written for those states' chosen pairs
    work: np.ndarray  # (1,) int64: what the call cost
    refused: np.ndarray  # (1,) bool: whether it met a chain that needs more than `max_work`
    place: np.ndarray  # (S,) uint32: where in `visited` a state is, if it is
    node_of: np.ndarray  # (S + 1,) uint32


def new_leaper(outcomes: Outcomes) -> Leaper:
    """Allocate the arrays of one lane."""
    n_states = outcomes.allowed.shape[0]
    return Leaper(
        visited=np.zeros(n_states, np.uint32),
        counts=np.zeros(outcomes.probability.size, np.int64),
        work=np.zeros(1, np.int64),
        refused=np.zeros(1, np.bool_),
        place=np.zeros(n_states, np.uint32),
        node_of=np.zeros(n_states + 1, np.uint32),
    )


def first_leap_step(outcomes: Outcomes, m: int = 0) -> int:
    """The steps that a run takes before any leap, for an agent that waits for m samples.

    Under a small m they are so many that an ordinary short run never has the leap compiled.
    """
    return (2**13 if m >= LARGE_M else 2**20) + 64 * outcomes.allowed.shape[0]


@entry
def leap(
    outcomes: Outcomes,
    leaper: Leaper,
    action: np.ndarray,
    room: np.ndarray,
    max_work: int,
    state: int,
    max_steps: int,
    max_episodes: int,
    rng: np.ndarray,
) -> tuple[int, int, int]:
    """Draw a stretch of the trajectory from `state`, restarts included. It may be empty.

    It takes `action[s]` at most `room[s]` times in each state s, and counts `room` down. It takes
    at most `max_steps` <= 2^62 steps and ends at most `max_episodes` >= 1 episodes. No leap is made
    that needs more work than `max_work`.

    Returns the number of states in `leaper.visited`, the state after the stretch, and how many
    plain steps should come before another call.
    """
    model, restart = PolicyModel(outcomes, action, leaper.node_of), action.size
    nodes = np.empty(restart + 2, NODE)
    restarts, n_visited, wait = max_episodes - 1, 0, 0
    max_work = max_work if max_work < MOST_WORK else MOST_WORK
    leaper.work[0] = last_work = 0
    leaper.refused[0] = False
    while not wait:
        n, n_outcomes = find_reachable(model, nodes, state, room, restarts)
        spent = leaper.work[0]
        leaper.work[0] += LEAP_WORK + n_outcomes
        if nodes[HERE].room == 0 or max_steps == 0 or spent > CALL_WORK:
            wait = 1
            break
        if max_steps < LEAST_STEPS * n or max_steps < 2 * last_work:
            wait = max_steps
            break
        steps, end, n_visited = _leap_once(
            model, nodes[:n], n_outcomes, leaper, n_visited, max_steps, max_work, rng
        )
        for i in range(HERE, n if steps or end != HERE else 0):
            if nodes[i].state == restart:
                restarts -= nodes[i].visits
            else:
                room[nodes[i].state] -= nodes[i].visits
        state, max_steps = nodes[end].state, max_steps - steps
        last_work = leaper.work[0] - spent
        if steps < last_work:
            wait = 2 * last_work
        elif nodes[end].stop:
            wait = STEPS_AFTER_STOP
    return n_visited, _draw_start(outcomes, rng) if state == restart else state, wait


@alloc_kernel
def _leap_once(
    model: PolicyModel,
    nodes: np.ndarray,
    n_outcomes: int,
    leaper: Leaper,
    n_visited: int,
    max_steps: int,
    max_work: int,
    rng: np.ndarray,
) -> tuple[int, int, int]:
    """Leap by the cheaper method, if at all. Returns the steps, the last node and `n_visited`.

    Neither's cost is known beforehand, so they take turns at planning within a rising allowance.
    The choice is made before any move is drawn: one that depended on them would bias the run.
    """
    work, sweep_work = leaper.work, n_outcomes + nodes.size
    allowance = min(int(pass_work(n_outcomes, float(nodes.size), USUAL_SWEEPS)), max_work)
    mixed, sweeps, graph = False, 0, None
    likely = _likely_paths(nodes, n_outcomes)
    eliminates = allowance == max_work or likely <= _most_paths(n_outcomes, allowance)
    while True:
        if eliminates:
            chain, root = _plan_leap(model, nodes, n_outcomes, max_steps, allowance, work)
            if root >= 0:
                tail = tail_for(chain, root, max_steps)
                end = draw_ends(chain, root, safe_returns(chain, root, max_steps, tail), rng)
                steps, fits = draw_counts(chain, root, model.action.size, rng)
                if not fits or steps > max_steps:
                    if tail == SAFE_TAIL or steps < 0:
                        return 0, HERE, n_visited
                    steps, end = cut_back(chain, model, end, max_steps, rng)
                    work[0] += CUT_WORK * steps
                return steps, end, _count_outcomes(chain, model, leaper, n_visited, rng)
        if allowance == max_work:
            leaper.refused[0] = True
            return 0, HERE, n_visited
        allowance, eliminates = min(4 * allowance, max_work), True
        if graph is None:
            graph = new_graph(model, nodes, n_outcomes)
            work[0] += 3 * sweep_work
        if not mixed:
            work[0] -= sweeps * sweep_work // 2
            mixed, sweeps = mix(graph, sweeps, sweeps_within(allowance, n_outcomes, nodes.size))
            work[0] += sweeps * sweep_work // 2
        if mixed:
            plan = forecast(graph, nodes, model.action.size, sweeps, max_steps)
            if plan.steps < min(plan.work, allowance):
                return 0, HERE, n_visited
            if plan.work <= allowance:
                return leap_by_odometer(
                    graph, plan, model, nodes, leaper, n_visited, max_steps, rng
                )


@inline_kernel
def _most_paths(n_outcomes: int, max_work: int) -> int:
    return (max_work - EDGE_WORK * n_outcomes) // (3 * PATH_WORK + DRAW_WORK)


@inline_kernel
def _likely_paths(nodes: np.ndarray, n_outcomes: int) -> int:
    """A quick guess at the paths that elimination adds: twice those through each node now.

    The busiest node, such as the restart, is left out: it goes last, when few paths remain. If
    one leads to a large part of the chain, the rest is likely to have few cycles, and little fill.
    """
    n, paths, most, widest = nodes.size, 0, 0, 0
    for i in range(HERE + 1, n):
        own = 2 * nodes[i].n_in * nodes[i].n_out
        paths, most, widest = paths + own, max(most, own), max(widest, nodes[i].n_out)
    paths = (paths - most) // (4 if widest * n > HUB * n_outcomes else 1)
    return min(paths, int(n * 1.0 * n * n / 8))


@alloc_kernel
def _plan_leap(
    model: PolicyModel,
    nodes: np.ndarray,
    n_outcomes: int,
    max_steps: int,
    max_work: int,
    work: np.ndarray,
) -> tuple[Chain, int]:
    """Choose the root and the stops, and eliminate the rest. Too costly a chain gets root -1.

    Each choice needs the means that an elimination gives, and then calls for another.
    """
    most_paths = _most_paths(n_outcomes, max_work)
    chain = _new_chain(nodes, 3 * (n_outcomes + nodes.size))
    root, chosen, stopped = HERE, False, False
    reset_stops(chain)
    while most_paths >= 0:
        connect(chain, model)
        status, n_paths = eliminate(chain, root, most_paths)
        work[0] += EDGE_WORK * n_outcomes + PATH_WORK * n_paths
        if status == NO_SPACE and chain.edges.size < MOST_EDGES:
            chain = _new_chain(nodes, min(4 * chain.edges.size, MOST_EDGES))
            continue
        if status != FINISHED:
            break
        find_rates(chain, root)
        if not chosen:
            root, chosen = best_root(chain, max_steps), True
            if root != HERE:
                reset_stops(chain)
                continue
        if (stopped or nodes[HERE].stop) and stops_before_root(chain, root):
            root, stopped = HERE, False
            reset_stops(chain)
            continue
        find_mean_visits(chain)
        work[0] += PATH_WORK * n_paths
        stopped = add_stops(chain, root, max_steps, tail_for(chain, root, max_steps))
        if not stopped:
            work[0] += DRAW_WORK * (n_outcomes + n_paths)
            return chain, root
    return chain, -1


@alloc_kernel
def _new_chain(nodes: np.ndarray, capacity: int) -> Chain:
    table, order = np.empty(2 * capacity, np.uint32), np.empty(nodes.size, np.uint32)
    return Chain(nodes, np.empty(capacity, EDGE), table, order, np.empty(2, np.int64))


@noalloc_kernel
def _count_outcomes(
    chain: Chain, model: PolicyModel, leaper: Leaper, n_visited: int, rng: np.ndarray
) -> int:
    """Share each edge's count among its outcomes. Returns the number of states visited."""
    for i in range(HERE, chain.nodes.size):
        state = chain.nodes[i].state
        if chain.nodes[i].visits and state < model.action.size:
            n_visited = _list_state(model, leaper, n_visited, state)
            first, last = outcome_range(model, state)
            for o in range(first, last):
                target, prob = transition(model, state, o)
                edge = find(chain, np.uint32(i), model.node_of[target])
                leaper.counts[o] += split_count(edge, prob, rng)
    return n_visited


@alloc_kernel
def leap_by_odometer(
    graph: Graph,
    plan: Forecast,
    model: PolicyModel,
    nodes: np.ndarray,
    leaper: Leaper,
    n_visited: int,
    max_steps: int,
    rng: np.ndarray,
) -> tuple[int, int, int]:
    """Draw the walk, and add up its outcomes. Returns the steps, the last node and `n_visited`."""
    counts, end, steps, passes = draw_walk(graph, plan, max_steps, rng)
    leaper.work[0] += int(passes * plan.pass_work)
    for i in range(HERE, nodes.size):
        state = nodes[i].state
        nodes[i].visits, nodes[i].stop = nodes[i].room - plan.room[i], i == end
        if nodes[i].visits and state < model.action.size:
            n_visited = _list_state(model, leaper, n_visited, state)
            first, last = outcome_range(model, state)
            for o in range(first, last):
                leaper.counts[o] += counts[graph.first[i] + o - first]
    return steps, end, n_visited


@inline_kernel
def _list_state(model: PolicyModel, leaper: Leaper, n_visited: int, state: int) -> int:
    """Put a state in `visited` with counts of 0, unless it is there. Returns the list's length."""
    if leaper.place[state] < n_visited and leaper.visited[leaper.place[state]] == state:
        return n_visited
    leaper.visited[n_visited], leaper.place[state] = state, n_visited
    first, last = outcome_range(model, state)
    for o in range(first, last):
        leaper.counts[o] = 0
    return n_visited + 1


@inline_kernel
def _draw_start(outcomes: Outcomes, rng: np.ndarray) -> int:
    left, i = uniform(rng), 0
    while i + 1 < outcomes.start_state.size and left >= outcomes.start_probability[i]:
        left -= outcomes.start_probability[i]
        i += 1
    return outcomes.start_state[i]
