"""Leaps under a horizon: k episodes are one multinomial draw for each stage and state.

A block of episodes fits if it fills no room, meets no stop and keeps within the budget. One that
fits is taken whole. One that does not is halved, by drawing the first half's moves from the block's
without replacement, until the first episode that does not fit is found. That one is followed to the
very step. So the leap is exact, and the choice of k affects only its cost.
"""

import math

import numpy as np

from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import entry, inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import EnvTables
from fastrl_kernels.hooks import FOREVER
from fastrl_kernels.leaping.episode_graph import (
    COUNTERS,
    END,
    MOVES,
    NODES,
    PROBES,
    ROOT,
    STARTS,
    STEPS,
    STOPS,
    Graph,
    build,
    new_graph,
)
from fastrl_kernels.leaping.stretch import Stretch, add_sample, draw_start
from fastrl_kernels.random.binomial import binomial
from fastrl_kernels.random.hypergeometric import hypergeometric
from fastrl_kernels.scoring.policy import Policy

MOST_MOVES = 2**20  # In a graph, which then takes up to 150 MB.
# In plain steps: the work of a call apart from its graph; of laying out a move and handing it to
# the agent; of drawing its count; and of halving that.
LEAP_WORK, BUILD_WORK, DRAW_WORK, HALVE_WORK = 100, 8, 8, 40
MOVE_WORK = BUILD_WORK + 6 * DRAW_WORK  # What a move usually costs in all.


@entry
def leap_episodes(
    env: EnvTables,
    runs: np.ndarray,
    policy: Policy,
    stretch: Stretch,
    rng: np.ndarray,
    horizon: int,
    max_work: int,
    steps: int,
    episodes: int,
) -> None:
    """Leap from the beginning of an episode, by at most so many steps and episodes."""
    run, summary, tables, listed = runs[0], stretch.summary[0], handle(env), handle(stretch)
    n_states, n_actions = policy.stride or policy.actions.size, policy.row.size
    whole = new_graph(n_states, n_actions, min(stretch.samples.size, max_work // MOVE_WORK))
    graph, least_mass = handle(whole), 1e-6 / min(steps, episodes)
    built = build(tables, handle(policy), listed, graph, horizon, least_mass)
    n_moves, counters = whole.used[MOVES], whole.counters
    summary.work = LEAP_WORK + BUILD_WORK * n_moves + whole.used[PROBES] // 2 + n_states
    summary.refused, summary.wait = not built, summary.work
    if not built:
        return
    counters[STEPS].room, counters[STARTS].room = steps + 1, FOREVER
    origin = _start_node(graph, index(run.state))  # The first episode's start is already drawn.
    ended, pending, last, end = 0, 0, -1, END + 0 * origin
    while ended < episodes:
        k = (pending + 1) // 2 if pending else _block_size(graph, episodes - ended)
        if not pending and k * counters[STEPS].rate < DRAW_WORK * n_moves:
            summary.wait = int(3 * (k + 1) * counters[STEPS].rate) + 1  # Stepping is cheaper.
            break
        k = k if origin == ROOT else 1
        summary.work += n_moves + _draw(graph, origin, k, pending > 0, rng)
        if _fits(graph):
            last, origin = _take(graph), ROOT
            ended, pending = ended + k, max(pending - k, 0)
        elif k > 1:
            pending = k
            for m in range(n_moves):
                whole.moves[m].pending = whole.moves[m].drawn
        else:
            end, last = _follow(graph, origin, last)
            end = END if whole.nodes[end].stage == horizon else end
            ended, summary.wait = ended + (end == END), int(counters[STEPS].rate) + 1
            break
    if last < 0:
        return
    for i in range(ROOT + 1, whole.used[NODES]):
        node = whole.nodes[i]
        for m in range(node.first, node.end):
            move = whole.moves[m]
            summary.last = summary.n_samples if m == last else summary.last
            if move.total:
                a = index(move.action)
                add_sample(tables, run, listed, node.state, node.stage, a, move.outcome, move.total)
    stage = 0 if end == END else whole.nodes[end].stage
    run.state = draw_start(tables, rng) if end == END else whole.nodes[end].state
    run.began, run.discount = run.steps - stage, env.stages.gamma**stage
    run.episodes += ended


@inline_kernel
def _start_node(graph: Graph, s: int) -> int:
    i = ROOT + 1
    while graph.nodes[i].state != s:
        i += 1
    return i


@noalloc_kernel
def _block_size(graph: Graph, most: int) -> int:
    """A number of episodes that will probably fit, with a margin of standard deviations."""
    size, length = np.inf, graph.counters[STEPS].rate
    for c in range(graph.used[COUNTERS]):
        room, rate = np.float64(graph.counters[c].room), graph.counters[c].rate
        aim = max(room - 3 * math.sqrt(room * length), room / 2)
        size = aim / rate if aim < size * rate else size
    return int(size) if size < most else most


@noalloc_kernel
def _draw(graph: Graph, origin: int, k: int, from_pending: bool, rng: np.ndarray) -> int:
    """Draw k episodes from a node: new ones, or the first of those pending. Returns the work."""
    nodes, moves, counters, n_draws = graph.nodes, graph.moves, graph.counters, 0
    for c in range(graph.used[COUNTERS]):
        counters[c].drawn = 0
    nodes[origin].visits = k
    for i in range(graph.used[NODES]):
        node, pool = nodes[i], 0
        left, node.visits = node.visits, 0
        if i != ROOT:
            counters[STEPS if node.first < node.end else STOPS].drawn += left
        check_interrupt(64 * (node.end - node.first))
        for m in range(node.first, node.end if from_pending else node.first):
            pool += moves[m].pending
        for m in range(node.first, node.end):
            move, count = moves[m], left
            pool -= move.pending
            if left and move.rest > 0:
                n_draws += 1
                if from_pending:
                    count = hypergeometric(move.pending, pool, left, rng)
                else:
                    count = binomial(left, move.probability, move.rest, rng)
            move.drawn, left = count, left - count
            counters[move.counter].drawn += count
            if move.target != END:
                nodes[move.target].visits += count
    return n_draws * (HALVE_WORK if from_pending else DRAW_WORK)


@inline_kernel
def _fits(graph: Graph) -> bool:
    fits = True
    for c in range(graph.used[COUNTERS]):
        fits &= graph.counters[c].drawn < graph.counters[c].room
    return fits


@noalloc_kernel
def _take(graph: Graph) -> int:
    """Add the episodes just drawn to the leap. Returns a move that ended one of them."""
    last = -1
    for m in range(graph.used[MOVES]):
        move = graph.moves[m]
        move.total += move.drawn
        move.pending = max(move.pending - move.drawn, 0)
        last = m if move.drawn else last
    for c in range(graph.used[COUNTERS]):
        graph.counters[c].room -= graph.counters[c].drawn
    return last


@noalloc_kernel
def _follow(graph: Graph, i: int, last: int) -> tuple[int, int]:
    """Add the one episode just drawn, as far as it may go. Returns its end, and the last move."""
    counters = graph.counters
    while graph.nodes[i].first < graph.nodes[i].end and (i == ROOT or counters[STEPS].room > 1):
        m = graph.nodes[i].first
        while not graph.moves[m].drawn:
            m += 1
        move = graph.moves[m]
        if i != ROOT:
            move.total, last = move.total + 1, m
            counters[move.counter].room -= 1
            counters[STEPS].room -= 1
        i = index(move.target)
        if i == END or counters[move.counter].room == 0:
            break
    return i, last
