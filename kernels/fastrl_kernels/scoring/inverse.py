"""Correcting the estimate of all gaps at once, by the inverse of a small system.

A change of policy in one state changes one row of I - W, and so its inverse by a matrix of rank
one (Sherman and Morrison 1950). The inverse affects speed only: a verdict is taken from residuals
computed afresh.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.scoring.gaps import (
    GapSystem,
    clear_limits,
    row_product,
    update_residual,
    verdict,
)

MOST_STATES = 64  # Or twice that for several epsilons, which need closer bounds more often.
_LARGEST_GAMMA = 1 - 1e-6  # Above it, rounding would soon spoil the inverse.
_MOST_UPDATES = 64  # For each state. The inverse is then built again, which clears its rounding.
_VECTOR_WORK = 8  # Entries of a dense row that cost as much as one edge.


class Inverse(NamedTuple):
    """The inverse of I - W as it was when last updated. It has no rows if it is not used."""

    columns: np.ndarray  # (S, S): its transpose
    stale: np.ndarray  # (S,) bool: the rows of W that have changed since
    updates_left: np.ndarray  # (1,) int64


def new_inverse(n_states: int, gamma: float, n_epsilons: int) -> Inverse:
    """Allocate one."""
    is_small = n_states <= MOST_STATES * min(n_epsilons, 2)
    size = n_states if is_small and gamma <= _LARGEST_GAMMA else 0
    return Inverse(np.zeros((size, size)), np.zeros(size, bool), np.zeros(1, np.int64))


@noalloc_kernel
def correct(system: GapSystem, inverse: Inverse, s: Any) -> tuple[int, int]:
    """Solve for the gaps. Returns the verdict on `s`, and the work done."""
    columns, estimate, size, dense_rows = inverse.columns, system.estimate, len(inverse.stale), 0
    if inverse.updates_left[0] <= 0:  # Begin from W = 0.
        inverse.updates_left[0] = _MOST_UPDATES * size
        for i in range(size):
            inverse.stale[i] = True
            for j in range(size):
                columns[i, j] = i == j
    for i in range(size):
        if inverse.stale[i]:
            dense_rows += _replace_row(system, columns, i)
            inverse.stale[i] = False
            inverse.updates_left[0] -= 1
    for i in range(size):
        if system.rows[i].residual != 0:
            _add(estimate, system.rows[i].residual, columns[i])
            dense_rows += 1
    for i in range(size):
        estimate[i] = max(estimate[i], 0.0)
    clear_limits(system.limits[0])
    work = dense_rows * size // _VECTOR_WORK
    for i in range(size):
        update_residual(system, uint32(i))
        work += 1 + system.rows[i].end - system.rows[i].first
    return verdict(system, s), work


@inline_kernel
def _replace_row(system: GapSystem, columns: np.ndarray, s: int) -> int:
    """Take in the present row `s` of W. Returns the number of columns that have changed."""
    row, pivot, changed = system.rows[s], columns[s], 1
    scale = 1 / (pivot[s] - row_product(system.edges, row, pivot))
    for i in range(pivot.size):
        pivot[i] *= scale
    for j in range(pivot.size):
        overlap = columns[j, s] - row_product(system.edges, row, columns[j])
        if j != s and overlap != 0:
            _add(columns[j], -overlap, pivot)
            changed += 1
    return changed


@inline_kernel
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(total.size):
        total[i] += factor * values[i]
