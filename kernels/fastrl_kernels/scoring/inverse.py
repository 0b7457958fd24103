"""Correcting the estimate of all gaps at once, by the inverse of a small system.

A change of policy in one state changes one row of I - W, and so its inverse by a matrix of rank
one (Sherman and Morrison 1950). The inverse affects speed only: a verdict is taken from residuals
computed afresh.

It loses to iterating where many rows change between verdicts. So it may spend only its credit: a
share of the work of iterating, and the work that it has saved.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel, records
from fastrl_kernels.scoring.gaps import (
    GapSystem,
    clear_limits,
    row_product,
    update_residual,
    verdict,
)

MOST_STATES = 128
_LARGEST_GAMMA = 1 - 1e-6  # Above it, rounding would soon spoil the inverse.
_MOST_UPDATES = 64  # For each state. The inverse is then built again, which clears its rounding.
_VECTOR_WORK = 8  # Entries of a dense row that cost as much as one edge.
_SHARE = 16  # One part in this of the work of iterating goes to the credit.
# `usual_work` is a running mean of what iterating costs a verdict.
_ACCOUNT = np.dtype([(name, "i8") for name in ("updates_left", "n_stale", "credit", "usual_work")])


class Inverse(NamedTuple):
    """The inverse of I - W as it was when last updated. It has no rows if it is not used."""

    columns: np.ndarray  # (S, S): its transpose
    stale: np.ndarray  # (S,) bool: the rows of W that have changed since
    account: np.ndarray  # (1,) _ACCOUNT


def new_inverse(n_states: int, gamma: float) -> Inverse:
    """Allocate one."""
    size = n_states if n_states <= MOST_STATES and gamma <= _LARGEST_GAMMA else 0
    return Inverse(np.zeros((size, size)), np.zeros(size, bool), records(1, _ACCOUNT))


@inline_kernel
def reset_inverse(inverse: Inverse) -> None:
    """Begin a new run."""
    account = inverse.account[0]
    account.updates_left = account.credit = account.usual_work = 0


@inline_kernel
def mark_stale(inverse: Inverse, s: Any) -> None:
    """Note that row `s` of W has changed."""
    if inverse.stale.size and not inverse.stale[s]:
        inverse.stale[s] = True
        inverse.account[0].n_stale += 1


@inline_kernel
def is_affordable(inverse: Inverse) -> bool:
    """Whether its credit covers bringing it up to date."""
    account = inverse.account[0]
    return inverse.stale.size > 0 and account.credit > account.n_stale * _update_work(inverse)


@inline_kernel
def note_iterating(inverse: Inverse, work: int) -> None:
    """Take note of a verdict that was reached without it."""
    account = inverse.account[0]
    account.credit += work // _SHARE
    account.usual_work += (work - account.usual_work) // _SHARE


@inline_kernel
def _update_work(inverse: Inverse) -> int:
    return inverse.stale.size * (inverse.stale.size // _VECTOR_WORK + 8)


@noalloc_kernel
def correct(system: GapSystem, inverse: Inverse, s: Any) -> tuple[int, int]:
    """Solve for the gaps. Returns the verdict on `s`, and the work done."""
    columns, estimate, size, updates = inverse.columns, system.estimate, len(inverse.stale), 0
    account = inverse.account[0]
    if account.updates_left <= 0:  # Begin from W = 0.
        account.updates_left = _MOST_UPDATES * size
        for i in range(size):
            inverse.stale[i] = True
            for j in range(size):
                columns[i, j] = i == j
    for i in range(size):
        if inverse.stale[i]:
            _replace_row(system, columns, i)
            inverse.stale[i], updates = False, updates + 1
    account.updates_left, account.n_stale = account.updates_left - updates, 0
    work = updates * _update_work(inverse)
    for i in range(size):
        if system.rows[i].residual != 0:
            _add(estimate, system.rows[i].residual, columns[i])
            work += size // _VECTOR_WORK
    for i in range(size):
        estimate[i] = max(estimate[i], 0.0)
    clear_limits(system.limits[0])
    for i in range(size):
        update_residual(system, uint32(i))
        work += 1 + system.rows[i].end - system.rows[i].first
    most = 2 * size * _update_work(inverse)
    account.credit = min(account.credit + account.usual_work - work, most)
    return verdict(system, s), work


@inline_kernel
def _replace_row(system: GapSystem, columns: np.ndarray, s: int) -> None:
    """Take in the present row `s` of W."""
    row, pivot = system.rows[s], columns[s]
    scale = 1 / (pivot[s] - row_product(system.edges, row, pivot))
    for i in range(pivot.size):
        pivot[i] *= scale
    for j in range(pivot.size):
        overlap = columns[j, s] - row_product(system.edges, row, columns[j])
        if j != s and overlap != 0:
            _add(columns[j], -overlap, pivot)


@inline_kernel
def _add(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(total.size):
        total[i] += factor * values[i]
