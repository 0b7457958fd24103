"""A leap whose cost is linear in the chain's edges, if it mixes fast.

The stacks fix the whole walk, and so its visit counts, the odometer. Friedrich and Levine (2013)
find an odometer without walking: guess it, balance arrivals and departures move by move, and pop
cycles. The moves then taken are exactly those of a prefix of the walk. This module searches among
such prefixes for the walk's end. Guesses decide the time that this takes, and never the result.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import alloc_kernel, inline_kernel, noalloc_kernel
from fastrl_kernels.leaping.chain import HERE
from fastrl_kernels.leaping.mixing import NEGLIGIBLE, Graph, sweep
from fastrl_kernels.leaping.stacks import (
    TAKEN,
    WAITING,
    Stacks,
    is_full,
    move_cut,
    new_stacks,
    pop,
    step,
    with_space,
)

# In moves for each node: a guess this close is balanced move by move, and an end this near is
# walked to.
CLOSE, NEAR = 64.0, 48.0
MARGIN = 1.5  # The standard deviations by which a last guess stays short of the end.
# The work of finding one prefix: in all, for each edge and node, and for each of those and each
# sweep that mixing took.
FIXED_WORK, PASS_WORK, SWEEP_WORK = 3000, 40, 2
MOST_LOOPS = 2**19  # Self-loops are moves in the stacks, so long holding times take memory.


class Forecast(NamedTuple):
    """What is expected of a walk, before any move is drawn."""

    share: np.ndarray  # (n,) float64: the visits to each node for each step, in the long run
    timed: np.ndarray  # (n,) int64: 1 if a visit is a step, and 0 at the restart
    room: np.ndarray  # (n,) int64, counted down as the walk goes on
    sweeps: int  # Those that the chain needed to mix.
    size: float  # The nodes, each counted by its mean holding time.
    steps: float  # Until the walk ends.
    pass_work: float  # Of finding one prefix.
    work: float  # Of finding the end.


@inline_kernel
def pass_work(n_edges: int, size: float, sweeps: int) -> float:
    """The work of finding one prefix."""
    return FIXED_WORK + (PASS_WORK + SWEEP_WORK * sweeps) * (n_edges + size)


@inline_kernel
def sweeps_within(work: int, n_edges: int, n_nodes: int) -> int:
    """The most sweeps that mixing may take, if a leap is to need no more than this work."""
    return ((work - FIXED_WORK) // (n_edges + n_nodes) - PASS_WORK) // SWEEP_WORK


@alloc_kernel
def forecast(
    graph: Graph, nodes: np.ndarray, restart: int, sweeps: int, max_steps: int
) -> Forecast:
    """Predict a leap's length and cost, on a graph that has mixed in so many sweeps."""
    n, flow = nodes.size, graph.flow[0]
    share, timed, room = np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64)
    total = size = stopping = 0.0
    for x in range(n):
        timed[x], room[x] = nodes[x].state != restart, nodes[x].room
        total += flow[x] * timed[x]
        size += graph.holding[x]
    steps, interval = float(max_steps), 1.0
    for x in range(n):
        share[x] = flow[x] / total + NEGLIGIBLE
        stopping += share[x] * (room[x] == 0)
        if room[x] + 1.0 < steps * share[x]:
            steps, interval = (room[x] + 1.0) / share[x], 1.0 / share[x]
    steps = min(steps, 1.0 / stopping)
    work = pass_work(graph.first[n], size, sweeps) if size < n + MOST_LOOPS else math.inf
    passes = 1.0 + math.log2(1.0 + interval / (NEAR * size))
    return Forecast(share, timed, room, sweeps, size, steps, work, passes * work)


@alloc_kernel
def draw_walk(
    graph: Graph, plan: Forecast, max_steps: int, rng: np.ndarray
) -> tuple[np.ndarray, int, int, int]:
    """Walk from HERE until a node has no room or the steps are spent, and count `plan.room` down.

    Returns each edge's count, the last node, the steps, and the number of prefixes that it took.
    """
    stacks, in_tree = new_stacks(graph), np.empty(plan.room.size, np.bool_)
    change = graph.flow[1]
    for x in range(change.size):
        change[x] = 0.0
    start, left, passes, near = uint32(HERE), max_steps, 0, NEAR * plan.size
    # `goal` and `too_many` count steps from `start`, the end of the last prefix within the limits.
    # The search strides twice as far each time that it goes the same way, and bisects a bracket.
    goal, too_many, forward, backward = plan.steps, math.inf, 1.0, 1.0
    while True:
        passes += 1
        if too_many > near:
            stacks = _guess(graph, stacks, plan, change, left, goal, passes == 1, rng)
            while True:
                end = _balance(graph, stacks, plan, rng)
                if end >= 0 and pop_cycles(graph, stacks, end, in_tree, rng):
                    break
                stacks = with_space(stacks)
            steps = _steps_taken(stacks, plan)
            ahead = _steps_to_end(stacks, plan, left - steps, change)[0]
            if ahead < 0.0:
                near *= 2.0 if steps >= too_many else 1.0  # So that the search is sure to end.
                too_many = min(too_many, float(steps))
                goal = max(too_many + backward * (ahead - near / 4), too_many / 2)
                forward, backward = 1.0, 2 * backward
                continue
            start, left, too_many = uint32(end), left - steps, too_many - steps
        else:
            ahead = too_many
            for x in range(plan.room.size):
                move_cut(graph, stacks, uint32(x), -stacks.visits[x], rng)
        _accept(stacks, plan)
        moves = int(2 * near if min(ahead, too_many) <= near else plan.size)
        start, steps, ended = _walk_on(graph, stacks, plan, start, left, moves, rng)
        left, too_many = left - steps, too_many - steps
        if ended:
            return stacks.counts, int(start), max_steps - left, passes
        goal = min(forward * max(ahead, near), too_many / 2, left - min(near / 4, left / 2))
        forward, backward = 2 * forward, 1.0


@alloc_kernel
def _guess(
    graph: Graph,
    stacks: Stacks,
    plan: Forecast,
    change: np.ndarray,
    left: int,
    goal: float,
    seek_end: bool,
    rng: np.ndarray,
) -> Stacks:
    """Move the cuts to about `goal` steps and then, if `seek_end`, to just short of the walk's end.

    This is Newton's method. Each round's error is the noise of the moves that it shifts, which is
    about the square root of the error before. The end at a rare node is too noisy to be found so.
    `change` is scratch, all 0 between uses.
    """
    close, before = CLOSE * plan.size, math.inf
    shift, share = goal - _steps_taken(stacks, plan), 1.0
    while True:
        distance = 0.0
        for x in range(change.size):
            change[x] += shift * plan.share[x]
            distance += abs(change[x])
        last = distance < close or distance > 0.75 * before
        margin = min(MARGIN * (math.sqrt(distance / share) + plan.size), close / 2)
        stacks, before = with_space(stacks), distance
        check_interrupt(32 * graph.target.size)
        for x in range(change.size):
            wanted = np.floor(change[x] - (last and seek_end) * margin * plan.share[x] + 0.5)
            move_cut(graph, stacks, uint32(x), max(int(wanted), -stacks.visits[x]), rng)
            change[x] = 0.0
        if last:
            return stacks
        _solve_imbalance(graph, stacks, plan, change)
        shift, share = _steps_to_end(stacks, plan, left - _steps_taken(stacks, plan), change)
        seek_end = seek_end and abs(shift) < max(distance / 2, close / 2)
        shift *= seek_end


@noalloc_kernel
def _solve_imbalance(graph: Graph, stacks: Stacks, plan: Forecast, change: np.ndarray) -> None:
    """Add the change in visits that should remove the surpluses and keep the number of steps."""
    mass, flow, imbalance, steps = graph.mass[0], graph.flow[0], 0.0, 0.0
    for x in range(mass.size):
        mass[x] = stacks.surplus[x]
        imbalance += abs(mass[x])
    noise = 1.0 + 0.25 * math.sqrt(imbalance * mass.size)
    for _ in range(2 * plan.sweeps):
        if imbalance <= noise:
            break
        sweep(graph, mass, flow)
        imbalance = 0.0
        for x in range(mass.size):
            change[x] += flow[x]
            steps += flow[x] * plan.timed[x]
            imbalance += abs(mass[x])
    for x in range(mass.size):
        change[x] -= steps * plan.share[x]


@inline_kernel
def _steps_to_end(
    stacks: Stacks, plan: Forecast, left: int, change: np.ndarray
) -> tuple[float, float]:
    """The steps until the first limit should be met, and the share of them that count toward it.

    With no `change`, the steps are negative exactly if the taken moves exceed a limit.
    """
    ahead, share = float(left), 1.0
    for x in range(change.size):
        slack = (plan.room[x] - stacks.visits[x]) - change[x] + 0.5
        if slack < ahead * plan.share[x]:
            ahead, share = slack / plan.share[x], plan.share[x]
    return ahead, share


@noalloc_kernel
def _balance(graph: Graph, stacks: Stacks, plan: Forecast, rng: np.ndarray) -> int:
    """Cancel all surpluses but the walk's own. Returns its node, or -1 if the stacks are full.

    A surplus goes on by taking moves, and a deficit by putting them back. They take turns of
    doubling length, so that neither waits in a rare node or follows the other for ever.
    """
    surplus, deficit, side, turn = stacks.surplus, 0, WAITING, 2
    for amount in surplus:
        deficit += max(-amount, 0)
    while deficit:
        sign = 2 * side - 1
        for origin in range(surplus.size):
            for _ in range(min(sign * surplus[origin], deficit)):
                x = uint32(origin)
                for _ in range(turn):
                    if is_full(stacks):
                        return -1
                    x = step(graph, stacks, x, side, rng)
                    if sign * surplus[x] <= 0:
                        deficit -= 1
                        break
        side, turn = 1 - side, 2 * turn
    x = uint32(0)
    while surplus[x] == 0:
        x = uint32(x + 1)
    while 2 * plan.share[x] * surplus.size < 1.0:  # Popping cycles is slow from a rare node.
        if is_full(stacks):
            return -1
        x = step(graph, stacks, x, WAITING, rng)
    return int(x)


@noalloc_kernel
def pop_cycles(
    graph: Graph, stacks: Stacks, end: int, in_tree: np.ndarray, rng: np.ndarray
) -> bool:
    """Put back cycles until the last moves form a tree toward `end`. False if the stacks are full.

    Balanced counts may hold cycles that the walk has not come to. They are a prefix of the walk
    exactly if there is this tree, by the BEST theorem. As in Wilson's algorithm, follow the last
    moves to the tree, and then take again those that closed no cycle.
    """
    for node in range(in_tree.size):
        in_tree[node] = node == end
    for origin in range(in_tree.size):
        x = y = uint32(origin)
        while not in_tree[x] and stacks.visits[x]:
            if is_full(stacks):
                return False
            x = step(graph, stacks, x, TAKEN, rng)
        while y != x:
            in_tree[y] = True
            y = step(graph, stacks, y, WAITING, rng)
    return True


@inline_kernel
def _steps_taken(stacks: Stacks, plan: Forecast) -> int:
    steps = 0
    for x in range(plan.room.size):
        steps += stacks.visits[x] * plan.timed[x]
    return steps


@inline_kernel
def _accept(stacks: Stacks, plan: Forecast) -> None:
    """Make the taken moves final."""
    for x in range(plan.room.size):
        plan.room[x] -= stacks.visits[x]
        stacks.visits[x] = stacks.heads[x, TAKEN] = 0


@noalloc_kernel
def _walk_on(
    graph: Graph, stacks: Stacks, plan: Forecast, x: uint32, left: int, moves: int, rng: np.ndarray
) -> tuple[uint32, int, bool]:
    """Make up to so many final moves. Returns the node, the steps, and whether the walk is over."""
    steps, stacks.surplus[x] = 0, 0
    while plan.room[x] and steps + plan.timed[x] <= left:
        if moves == 0:
            stacks.surplus[x] = 1
            return x, steps, False
        edge = pop(graph, stacks, x, WAITING, rng)
        stacks.counts[edge] += 1
        plan.room[x] -= 1
        x, steps, moves = graph.target[edge], steps + plan.timed[x], moves - 1
    return x, steps, True
