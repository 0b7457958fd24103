"""Improving the estimate of all gaps until the bounds decide one state.

The method is the generalised conjugate residual one, restarted, and preconditioned by a
Gauss-Seidel sweep. It affects speed only: a verdict is taken from residuals computed afresh.
"""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.scoring.gaps import (
    UNDECIDED,
    GapSystem,
    clear_limits,
    compare,
    row_product,
    update_residual,
    verdict,
    widen_limits,
)

DIRECTIONS = 12
_MOST_SWEEPS = 100  # Sweeps, times 1 / (1 - gamma), that shrink any error to rounding.


@noalloc_kernel
def refine(
    system: GapSystem, directions: np.ndarray, lists: np.ndarray, gamma: float, s: Any
) -> tuple[int, int]:
    """Return the verdict on `s`, and the number of passes over the system that it took.

    directions: (DIRECTIONS, 2, S) float64, scratch. lists: (3 or more, S) uint32, scratch.
    """
    rows, edges, estimate, order = system.rows, system.edges, system.estimate, lists[0]
    passes, sweeps, last = 0, 1, np.inf
    while True:
        for here in range(rows.size):
            estimate[here] = max(estimate[here], 0.0)
        clear_limits(system.limits[0])
        size = 0.0
        for here in range(rows.size):
            update_residual(system, uint32(here))
            size += rows[here].residual * rows[here].residual
        found = verdict(system, s)
        if found == UNDECIDED and sweeps * (1 - gamma) > 2 * _MOST_SWEEPS:
            found = compare(system, s, estimate[s], estimate[s])
        if found != UNDECIDED:
            return found, passes + 1
        if passes == 0:
            _postorder(system, order, lists[1], lists[2])
        if size < last / 4 or last == np.inf:
            passes += 1 + 3 * _gcr_cycle(system, directions, order, s)
            last = size if size < np.inf else 0.0
        else:  # A restarted search can stall. Sweeps cannot, so they get ever more of the work.
            for _ in range(sweeps):
                check_interrupt(edges.size + rows.size)
                for here in order:
                    estimate[here] = rows[here].cost + row_product(edges, rows[here], estimate)
            passes, sweeps, last = passes + 1 + sweeps, 2 * sweeps, np.inf


@inline_kernel
def _gcr_cycle(system: GapSystem, directions: np.ndarray, order: np.ndarray, s: Any) -> int:
    """Shrink the residual along new directions until `s` seems decided. Returns their number.

    A direction is a step in the estimate, and its effect on the residual. Effects are orthonormal.
    """
    rows, edges, limits = system.rows, system.edges, system.limits[0]
    for k in range(DIRECTIONS):
        check_interrupt(2 * edges.size + 4 * k * rows.size)
        step, effect = directions[k, 0], directions[k, 1]
        if k == 0:  # A common shift is what sweeps are slowest to find when gamma is near 1.
            for i in range(rows.size):
                step[i], effect[i] = 1.0, rows[i].stop_prob
        else:
            for i in range(rows.size):
                step[i] = 0.0
            for here in order:
                step[here] = rows[here].residual + row_product(edges, rows[here], step)
            for i in range(rows.size):
                effect[i] = step[i] - row_product(edges, rows[i], step)

        removed = 0.0
        for j in range(k):
            overlap = 0.0
            for i in range(rows.size):
                overlap += effect[i] * directions[j, 1, i]
            for i in range(rows.size):
                step[i] -= overlap * directions[j, 0, i]
                effect[i] -= overlap * directions[j, 1, i]
            removed += overlap * overlap
        left = length = 0.0
        for i in range(rows.size):
            left += effect[i] * effect[i]
            length += effect[i] * rows[i].residual
        if not (left > 1e-20 * removed and left < np.inf):  # Nothing in this direction is new.
            return k + 1

        scale, length = 1 / np.sqrt(left), length / left
        clear_limits(limits)
        for i in range(rows.size):
            system.estimate[i] += length * step[i]
            rows[i].residual -= length * effect[i]
            step[i] *= scale
            effect[i] *= scale
            widen_limits(limits, rows[i])
        if verdict(system, s) != UNDECIDED:
            return k + 1
    return DIRECTIONS


@inline_kernel
def _postorder(system: GapSystem, order: np.ndarray, path: np.ndarray, cursor: np.ndarray) -> None:
    """Order the states so that each follows those that it leads to, except round a cycle.

    A depth-first search, in which `cursor` is the next edge of each state that has been reached.
    """
    for s in range(cursor.size):
        cursor[s] = 0
    placed = 0
    for root in range(cursor.size):
        if cursor[root]:
            continue
        path[0], cursor[root], depth = root, system.rows[root].first, 0
        while depth >= 0:
            here = path[depth]
            if cursor[here] == system.rows[here].end:
                order[placed] = here
                placed, depth = placed + 1, depth - 1
                continue
            there = system.edges[cursor[here]].target
            cursor[here] += 1
            if not cursor[there]:
                depth += 1
                path[depth], cursor[there] = there, system.rows[there].first
