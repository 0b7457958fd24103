"""The linear system that a policy's gaps solve, and proven bounds on its solution.

With D = V* - Q*, the gaps x = V* - V of a policy solve x = d + W x. Here d is the policy's mean D
in each state, its `cost`, and W is gamma times its transitions that do not end an episode. Each row
is stored with its self-loop eliminated, and its `stop_prob` is 1 minus its sum.

Any estimate y has the residual r = d + W y - y, and x - y = (I - W)^-1 r. That inverse has no
negative entry, and maps `stop_prob` to 1 and d to x. So bounds on r / stop_prob bound x - y in
every state. A change of policy in one state changes one residual, and these global bounds, the
`limits`, widen to include it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.jit import inline_kernel, records
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.outcomes import Outcomes

ROUNDING = float(np.finfo(np.float64).eps)
# Limits are widened by this share, which covers the rounding where they cancel a huge estimate.
_CANCELLATION = 2.0**-16
# A verdict is a level: the number of epsilons that a gap exceeds. Or else the bounds are too wide,
# or the gap is within its own rounding error of an epsilon.
UNDECIDED, WITHIN_ROUNDING = -1, -2

ROW = np.dtype(
    [
        ("cost", "f8"),
        ("stop_prob", "f8"),
        ("residual", "f8"),
        ("first", "u4"),  # The row is `edges[first:end]`.
        ("end", "u4"),
        ("first_in", "u4"),  # The first of the edges into this state, or 0.
        ("queued", "?"),  # Its residual may be beyond the tolerance; see `pushing.push_reverse`.
        ("changed", "?"),  # The row is out of date.
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("weight", "f8"),
        ("target", "u4"),
        ("source", "u4"),
        ("next", "u4"),  # The edges into one state form a list, which 0 closes at both ends.
        ("previous", "u4"),
    ],
    align=True,
)
# Everywhere: min_gap <= x <= max_gap, below <= x - y <= above, x - y >= -ratio (x + threshold).
# `threshold` is the smallest of the state that is being decided.
LIMITS = np.dtype(
    [(name, "f8") for name in ("threshold", "min_gap", "max_gap", "below", "above", "ratio")]
)


class GapSystem(NamedTuple):
    """One policy's system, with space for that of any other, and an estimate of its solution."""

    rows: np.ndarray  # (S,) ROW
    edges: np.ndarray  # EDGE; the first is not used
    estimate: np.ndarray  # (S,) y
    limits: np.ndarray  # (1,) LIMITS
    thresholds: np.ndarray  # (S, epsilons, 2) read-only; see `scorer.new_scorer`


def new_gap_system(n_states: int, n_edges: int, thresholds: np.ndarray) -> GapSystem:
    """Allocate a system."""
    rows, edges = records(n_states, ROW), records(1 + n_edges, EDGE)
    return GapSystem(rows, edges, np.zeros(n_states), records(1, LIMITS), thresholds)


@inline_kernel
def row_product(edges: np.ndarray, row: Any, values: np.ndarray) -> float:
    """The row's entry of W values."""
    total = 0.0
    for i in range(row.first, row.end):
        total += edges[uint32(i)].weight * values[edges[uint32(i)].target]
    return total


@inline_kernel
def update_residual(system: GapSystem, s: Any) -> None:
    """Compute the residual of `s`, or 0 if rounding explains it, and widen the limits."""
    row, limits = system.rows[s], system.limits[0]
    residual = row.cost + row_product(system.edges, row, system.estimate) - system.estimate[s]
    noise = (8.0 + row.end - row.first) * ROUNDING * (system.estimate[s] + limits.threshold)
    row.residual = residual if abs(residual) > noise else 0.0
    widen_limits(limits, row)


@inline_kernel
def clear_limits(limits: Any) -> None:
    """Empty the limits. They hold again once they have been widened for every row."""
    limits.min_gap = limits.below = np.inf
    limits.max_gap = limits.above = -np.inf
    limits.ratio = 0.0


@inline_kernel
def widen_limits(limits: Any, row: Any) -> None:
    """Widen the limits to allow for a row's cost and residual."""
    scale = 1 / row.stop_prob
    cost, residual = row.cost * scale, row.residual * scale
    limits.min_gap, limits.max_gap = min(limits.min_gap, cost), max(limits.max_gap, cost)
    slack = _CANCELLATION * abs(residual)
    limits.below = min(limits.below, residual - slack)
    limits.above = max(limits.above, residual + slack)
    if -residual > limits.ratio * (cost + limits.threshold):
        limits.ratio = -residual / (cost + limits.threshold)


@inline_kernel
def gap_bounds(limits: Any, row: Any, estimate: float) -> tuple[float, float]:
    """A lower and an upper bound on a state's gap."""
    scaled = (estimate - limits.ratio * limits.threshold) / (1 + limits.ratio)
    low = max(max(limits.min_gap, row.cost), max(estimate + limits.below, scaled))
    return low, min(limits.max_gap, estimate + limits.above)


@inline_kernel
def compare(system: GapSystem, s: Any, low: float, high: float) -> int:
    """What bounds on the gap of `s` prove."""
    thresholds, possibly, surely = system.thresholds, 0, 0
    for k in range(thresholds.shape[1]):
        first, second = thresholds[s, k, 0], thresholds[s, k, 1]
        if not ((low > first or high <= first) and (low > second or high <= second)):
            return UNDECIDED
        possibly, surely = possibly + (low > first), surely + (low > second)
    return surely if surely == possibly else WITHIN_ROUNDING


@inline_kernel
def verdict(system: GapSystem, s: Any) -> int:
    """What the limits prove of state `s`."""
    low, high = gap_bounds(system.limits[0], system.rows[s], system.estimate[s])
    return compare(system, s, low, high)


@inline_kernel
def margin(system: GapSystem, s: Any) -> float:
    """How far the estimate for `s` is from its nearest threshold."""
    thresholds, nearest = system.thresholds, np.inf
    for k in range(thresholds.shape[1]):
        for side in range(2):
            nearest = min(nearest, abs(system.estimate[s] - thresholds[s, k, side]))
    return nearest


@inline_kernel
def reset_rows(system: GapSystem, first: np.ndarray, n_actions: int) -> None:
    """Empty the system. Each row gets space for its state's outcomes, or for every state."""
    begin = 1
    for s in range(system.rows.size):
        row = system.rows[s]
        row.first, row.end, row.first_in, row.queued = begin, begin, 0, False
        system.estimate[s] = 0.0
        begin += min(first[(s + 1) * n_actions] - first[s * n_actions], system.rows.size)


@inline_kernel
def write_row(
    system: GapSystem,
    outcomes: Outcomes,
    gamma: float,
    gap: np.ndarray,
    action: int,
    probs: np.ndarray,
    merged: np.ndarray,
    s: Any,
) -> None:
    """Store the equation of state `s`, where the policy takes `action` or follows `probs[s]`.

    merged: (S,), all 0 before and after.
    """
    rows, edges, row = system.rows, system.edges, system.rows[s]
    n_actions, mixed = gap.shape[1], action == MIXED
    cost, stop_prob, leaving, end = 0.0, 1 - gamma, 0.0, row.first
    for a in range(0 if mixed else action, n_actions if mixed else action + 1):
        prob, pair = probs[s, a] if mixed else 1.0, s * n_actions + a
        cost += prob * gap[s, a]
        for o in range(uint64(outcomes.first[pair]), uint64(outcomes.first[pair + 1])):
            s2, weight = outcomes.next_state[o], gamma * prob * outcomes.probability[o]
            if outcomes.done[o]:
                stop_prob += weight
            elif s2 != s and weight > 0:
                if merged[s2] == 0:
                    if end >= row.end:
                        _link(rows, edges, end, s, s2)
                    elif edges[end].target != s2:
                        _unlink(rows, edges, end)
                        _link(rows, edges, end, s, s2)
                    end = uint32(end + 1)
                merged[s2] += weight
                leaving += weight
    for i in range(end, row.end):
        _unlink(rows, edges, uint32(i))

    scale = 1 / (stop_prob + leaving)  # The sum is 1 minus the self-loop, without cancellation.
    for i in range(row.first, end):
        edge = edges[uint32(i)]
        edge.weight, merged[edge.target] = merged[edge.target] * scale, 0.0
    row.cost, row.stop_prob, row.end, row.changed = cost * scale, stop_prob * scale, end, False


@inline_kernel
def _link(rows: np.ndarray, edges: np.ndarray, i: Any, source: Any, target: Any) -> None:
    edge = edges[i]
    edge.source, edge.target, edge.previous, edge.next = source, target, 0, rows[target].first_in
    edges[edge.next].previous = rows[target].first_in = i


@inline_kernel
def _unlink(rows: np.ndarray, edges: np.ndarray, i: Any) -> None:
    edge = edges[i]
    edges[edge.next].previous = edge.previous
    if edge.previous:
        edges[edge.previous].next = edge.next
    else:
        rows[edge.target].first_in = edge.next
