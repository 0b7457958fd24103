"""Deciding exactly whether the policy being followed is worse than epsilon-optimal in a state.

A verdict needs only the side of each epsilon on which the gap V*(s) - V(s) lies. These are tried
in turn, and each gives proven bounds:

1. The policy's mean V* - Q* in `s` alone.
2. The last estimate of all gaps, allowing for every change of policy since (`gaps`).
3. Following the policy forward from `s` (`pushing`).
4. Correcting the estimate where the policy has changed (`pushing`), or on a small MDP by the
   system's inverse (`inverse`).
5. Improving the whole estimate (`refining`).

Steps 3 and 4 each have a budget of half of what the next step last cost.
Memory is O(S + outcomes), and at most 128 KB for the inverse.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler import views  # noqa: F401  It gives handles their attributes.
from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.jit import NOALLOC, entry, inline_kernel, records
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.scoring import gaps, pushing
from fastrl_kernels.scoring.gaps import UNDECIDED, WITHIN_ROUNDING, GapSystem
from fastrl_kernels.scoring.inverse import (
    Inverse,
    correct,
    is_affordable,
    mark_stale,
    new_inverse,
    note_iterating,
    reset_inverse,
)
from fastrl_kernels.scoring.pushing import PENDING, VISIT_WORK, push_forward, push_reverse
from fastrl_kernels.scoring.refining import DIRECTIONS, refine

PROGRESS = np.dtype(
    [
        ("started", "i8"),  # 0 until the run's first policy has been read.
        ("changes", "i8"),  # The length of the list CHANGED.
        ("forward_budget", "i8"),  # The work that the forward push may still do.
        ("reverse_budget", "i8"),  # The same for the reverse push.
    ]
)
UNDECIDABLE = (
    "epsilon cannot be told from rounding error in a state that this run reaches: the values there "
    "are too large for float64 to decide on a mistake. Raise epsilon, or lower gamma or the "
    "largest rewards."
)
CHANGED, QUEUED = 3, 4  # Rows of `Scorer.lists`. The others are scratch.


class Scorer(NamedTuple):
    """What is known of the gaps of one run's policy. Only `reset_scorer` is needed between runs."""

    gap: np.ndarray  # (S, A) read-only: V* - Q*
    gamma: float
    system: GapSystem
    inverse: Inverse
    progress: np.ndarray  # (1,) PROGRESS
    pending: np.ndarray  # (1,) PENDING, of the list QUEUED
    lists: np.ndarray  # (5, S) uint32: lists of states
    scratch: np.ndarray  # (S,) float64, all 0 between uses
    directions: np.ndarray  # (DIRECTIONS, 2, S) float64, scratch


def new_scorer(outcomes: Outcomes, gap: np.ndarray, gamma: float, thresholds: np.ndarray) -> Scorer:
    """Allocate a scorer, for gamma below 1.

    gap: (S, A) read-only, V* - Q*; 0 on forbidden pairs and in terminal states.
    thresholds: (S, epsilons, 2) read-only, for rising epsilons. In each state, a gap up to the
        first is no mistake, and one above the second, which is positive, is a mistake. One between
        them raises a ValueError.
    """
    n_states, n_actions = gap.shape
    n_edges = np.minimum(np.diff(outcomes.first[::n_actions]), n_states).sum()
    return Scorer(
        gap=gap,
        gamma=float(gamma),
        system=gaps.new_gap_system(n_states, n_edges, thresholds),
        inverse=new_inverse(n_states, gamma),
        progress=records(1, PROGRESS),
        pending=records(1, PENDING),
        lists=np.zeros((5, n_states), uint32),
        scratch=np.zeros(n_states),
        directions=np.zeros((DIRECTIONS, 2, n_states)),
    )


@inline_kernel
def reset_scorer(scorer: Scorer) -> None:
    """Begin a new run, with a wholly new policy."""
    scorer.progress[0].started = 0


@inline_kernel
def note_change(scorer: Scorer, s: int) -> None:
    """Record that the policy has changed in `s`."""
    row, progress = scorer.system.rows[s], scorer.progress[0]
    if not row.changed:
        row.changed, scorer.lists[CHANGED, progress.changes] = True, s
        progress.changes += 1


@functools.partial(entry, options=NOALLOC)
def mistake_level(
    outcomes: Outcomes, scorer: Scorer, action: np.ndarray, probs: np.ndarray, s: int
) -> int:
    """How many of the thresholds of `s` V*(s) - V(s) exceeds, where V is the value of the policy.

    action: (S,) int32, the action in each state, or MIXED where it is drawn from `probs[s]`.
    probs: (S, A) float64.
    """
    state, gap = uint32(s), scorer.gap
    cost = 0.0 if action[state] == MIXED else gap[state, action[state]]
    for a in range(gap.shape[1] if action[state] == MIXED else 0):
        cost += probs[state, a] * gap[state, a]
    thresholds = scorer.system.thresholds
    if cost > thresholds[state, thresholds.shape[1] - 1, 1]:
        return thresholds.shape[1]
    smallest = thresholds[state, 0, 0] if thresholds[state, 0, 0] > 0 else thresholds[state, 0, 1]
    scorer_handle, limits = handle(scorer), scorer.system.limits[0]
    _update_rows(handle(outcomes), scorer_handle, action, probs, smallest)
    if smallest < limits.threshold:
        limits.ratio *= limits.threshold / smallest
    limits.threshold = smallest
    level = _decide(scorer_handle, state)
    if level == WITHIN_ROUNDING:
        raise ValueError(UNDECIDABLE)
    return level


@inline_kernel
def _update_rows(
    outcomes: Outcomes, scorer: Scorer, action: np.ndarray, probs: np.ndarray, threshold: float
) -> None:
    """Rewrite the rows that are out of date, and widen the limits to match."""
    system, progress, lists = scorer.system, scorer.progress[0], scorer.lists
    scratch = scorer.scratch
    if not progress.started:
        gaps.reset_rows(system, outcomes.first, scorer.gap.shape[1])
        system.limits[0].threshold = threshold
        gaps.clear_limits(system.limits[0])
        pushing.clear_queue(scorer.pending[0])
        reset_inverse(scorer.inverse)
        for i in range(action.size):
            lists[CHANGED, i] = i
        progress.started, progress.changes = 1, action.size
        progress.forward_budget, progress.reverse_budget = 8 * VISIT_WORK * action.size, 0
    for i in range(progress.changes):
        s = lists[CHANGED, i]
        gaps.write_row(system, outcomes, scorer.gamma, scorer.gap, action[s], probs, scratch, s)
        gaps.update_residual(system, s)
        mark_stale(scorer.inverse, s)
        pushing.enqueue(scorer.pending[0], lists[QUEUED], system.rows[s], s)
    progress.changes = 0


@inline_kernel
def _decide(scorer: Scorer, s: Any) -> int:
    """Narrow the bounds on the gap of `s` until they give a verdict."""
    system, lists = scorer.system, scorer.lists
    progress, pending = scorer.progress[0], scorer.pending[0]
    found = gaps.verdict(system, s)
    if found == UNDECIDED:
        found, work = push_forward(system, scorer.scratch, lists, s, progress.forward_budget)
        progress.forward_budget -= work
    iterating = 0
    if found == UNDECIDED and is_affordable(scorer.inverse):
        found, work = correct(system, scorer.inverse, s)
        progress.forward_budget = work // 8
    elif found == UNDECIDED:
        found, work = push_reverse(
            system, pending, lists[QUEUED], lists[0], s, progress.reverse_budget
        )
        progress.forward_budget, progress.reverse_budget = work // 2, progress.reverse_budget - work
        iterating = work
    if found == UNDECIDED:
        found, passes = refine(system, scorer.directions, lists, scorer.gamma, s)
        pushing.clear_queue(pending)
        work = 0
        for row in system.rows:
            row.queued, work = False, work + VISIT_WORK + row.end - row.first
        progress.forward_budget = progress.reverse_budget = passes * work // 2
        iterating += passes * work
    if iterating:
        note_iterating(scorer.inverse, iterating)
    return found
