"""Two local ways to narrow the bounds: forward push and reverse push, as for PageRank."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import inline_kernel
from fastrl_kernels.scoring.gaps import UNDECIDED, GapSystem, compare, gap_bounds, margin, verdict

VISIT_WORK = 4  # The work of visiting a state, where that of an edge is 1.
_LARGEST_PUSH = 2.0**16  # In thresholds. A larger one would round other residuals away.
PENDING = np.dtype([("tolerance", "f8"), ("length", "i8")])  # Of the queue of large residuals.


@inline_kernel
def push_forward(
    system: GapSystem, mass: np.ndarray, frontier: np.ndarray, s: Any, budget: int
) -> tuple[int, int]:
    """Follow the policy from `s`. Returns the verdict, if the budget lasts, and the work done.

    Throughout, x[s] = collected + sum(mass * x), so bounds on the frontier's gaps bound x[s].

    mass: (S,), all 0 before and after. frontier: (2, S) uint32, scratch for two rounds.
    """
    limits, rows, edges = system.limits[0], system.rows, system.edges
    mass[s], frontier[0, 0] = 1.0, s
    side, size, work = 0, 1, 0
    collected, found = 0.0, UNDECIDED
    while found == UNDECIDED and work < budget:
        reached, before = 0, work
        for k in range(size):
            here = frontier[side, k]
            row, moving = rows[here], mass[here]
            mass[here] = 0.0
            collected += moving * row.cost
            work += VISIT_WORK + row.end - row.first
            for i in range(row.first, row.end):
                edge = edges[uint32(i)]
                arriving = moving * edge.weight
                if mass[edge.target] == 0 and arriving > 0:
                    frontier[1 - side, reached] = edge.target
                    reached += 1
                mass[edge.target] += arriving
        side, size = 1 - side, reached
        check_interrupt(work - before)

        low = high = collected
        for k in range(size):
            here = frontier[side, k]
            least, most = gap_bounds(limits, rows[here], system.estimate[here])
            low += mass[here] * least
            high += mass[here] * most
        found = compare(system, s, low, high)
    for k in range(size):
        mass[frontier[side, k]] = 0.0
    return found, work


@inline_kernel
def clear_queue(pending: Any) -> None:
    """Tolerate any residual, so that no state needs to be queued."""
    pending.tolerance, pending.length = np.inf, 0


@inline_kernel
def enqueue(pending: Any, queue: np.ndarray, row: Any, s: Any) -> None:
    """Queue a state whose residual, over its `stop_prob`, is beyond the tolerance."""
    if not row.queued and abs(row.residual) > pending.tolerance * row.stop_prob:
        row.queued, queue[pending.length] = True, s
        pending.length += 1


@inline_kernel
def push_reverse(
    system: GapSystem, pending: Any, queue: np.ndarray, taken: np.ndarray, s: Any, budget: int
) -> tuple[int, int]:
    """Move large residuals into the estimate, which spreads them over the predecessors.

    Once the queue is empty, every estimate is within the tolerance. That is lowered until it
    decides `s`. Returns the verdict and the work done; without a verdict, the limits are void.

    queue: (S,) uint32. taken: the same, scratch.
    """
    limits, rows, edges, estimate = system.limits[0], system.rows, system.edges, system.estimate
    work = 0
    while work < budget:
        distance, work = margin(system, s), work + VISIT_WORK
        if distance <= pending.tolerance:
            pending.tolerance = max(distance / 2, min(pending.tolerance, limits.threshold) / 4)
            work += rows.size
            for here in range(rows.size):
                enqueue(pending, queue, rows[uint32(here)], uint32(here))
        while pending.length and work < budget:
            size, pending.length, began = pending.length, 0, work
            for k in range(size):
                taken[k] = queue[k]
            for k in range(size):
                row, before = rows[taken[k]], estimate[taken[k]]
                if abs(row.residual) > _LARGEST_PUSH * limits.threshold:
                    return UNDECIDED, work
                estimate[taken[k]] += row.residual
                change = estimate[taken[k]] - before
                row.residual -= change
                row.queued, i = False, row.first_in
                work += VISIT_WORK
                while i:
                    edge = edges[i]
                    rows[edge.source].residual += edge.weight * change
                    enqueue(pending, queue, rows[edge.source], edge.source)
                    i, work = edge.next, work + 2
            check_interrupt(work - began)
        if pending.length == 0:
            limits.below, limits.above = -pending.tolerance, pending.tolerance
            limits.ratio = pending.tolerance / limits.threshold
            found = verdict(system, s)
            if found != UNDECIDED:
                return found, work
    return UNDECIDED, work
