"""Scoring under a finite horizon: each stage's gaps, and the loss of a policy over an episode.

A policy's loss V*_0 - V_0 is the expected sum of gamma^h (V*_h - Q*_h) along its episodes. No term
is negative, so it is found by following the policy's distribution forward, without cancellation,
and a verdict can stop as soon as the sum has passed its threshold.
"""

import functools
from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.intrinsics import index, pick
from fastrl_kernels.compiler.jit import NOALLOC, entry, inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import Stages
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.linear import ROUNDOFF
from fastrl_kernels.scoring.scorer import Scorer

_CROWDED = 8  # With mass in one state of so many, a scan finds the next states sooner than a list.


@inline_kernel
def gap_table(stages: Stages, h: int) -> int:
    """The row of `stages.gaps` for stage h."""
    return min(stages.horizon - 1 - h, stages.gaps.shape[0] - 1)


@functools.partial(entry, options=NOALLOC)
def stage_gaps(
    outcomes: Outcomes,
    gamma: float,
    horizon: int,
    gaps: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
) -> tuple[int, bool]:
    """Backward induction, which fills `gaps` from the last stage on until the values stand still.

    `values` and `scales` are (2, S), and start at 0. Their first rows end as V*_0, and as the same
    sum with each reward's size. A gap within the rounding of its own terms is 0.

    Returns:
        The number of tables, and whether they were enough.
    """
    n_states, n_actions = values.shape[1], outcomes.allowed.shape[1]
    has_stages = outcomes.allowed.shape[0] > n_states
    for k in range(gaps.shape[0]):
        check_interrupt(outcomes.first[n_states * n_actions] + gaps.shape[1])
        base, moved = (horizon - 1 - k) * n_states * has_stages, False
        for s in range(n_states):
            best, best_scale, some = 0.0, 0.0, False
            for a in range(n_actions):
                if outcomes.allowed[base + s, a]:
                    q = gaps[k, s * n_actions + a] = _backup(
                        outcomes, gamma, values[0], base + s, a
                    )
                    if q > best or not some:
                        best, best_scale = q, _scale(outcomes, gamma, scales[0], base + s, a)
                    some = True
            for a in range(n_actions):
                gap = best - gaps[k, s * n_actions + a] if outcomes.allowed[base + s, a] else 0.0
                if 0 < gap < 1e-6 * best_scale:
                    scale = best_scale + _scale(outcomes, gamma, scales[0], base + s, a)
                    gap = gap if gap > 8 * ROUNDOFF * scale else 0.0
                gaps[k, s * n_actions + a] = gap
            values[1, s], scales[1, s] = best, best_scale
            moved |= abs(best - values[0, s]) > ROUNDOFF * best_scale
        for s in range(n_states):
            values[0, s], scales[0, s] = values[1, s], scales[1, s]
        if not (moved or has_stages):
            return k + 1, True
    return gaps.shape[0], gaps.shape[0] == horizon


@inline_kernel
def _ahead(outcomes: Outcomes, gamma: float, v: np.ndarray, row: int, a: int) -> float:
    pair, total = row * outcomes.allowed.shape[1] + a, 0.0
    for o in range(outcomes.first[pair], outcomes.first[pair + 1]):
        if not outcomes.done[o]:
            total += outcomes.probability[o] * v[outcomes.next_state[o]]
    return gamma * total


@inline_kernel
def _backup(outcomes: Outcomes, gamma: float, v: np.ndarray, row: int, a: int) -> float:
    return outcomes.mean_reward[row, a] + _ahead(outcomes, gamma, v, row, a)


@inline_kernel
def _scale(outcomes: Outcomes, gamma: float, scales: np.ndarray, row: int, a: int) -> float:
    return abs(outcomes.mean_reward[row, a]) + _ahead(outcomes, gamma, scales, row, a)


@noalloc_kernel
def _follow(
    outcomes: Outcomes,
    stages: Stages,
    action: np.ndarray,
    probs: np.ndarray,
    mass: np.ndarray,
    lists: np.ndarray,
    size: int,
    accuracy: float,
    least: float,
    limit: float,
) -> float:
    """The loss from the distribution `mass[0]` over the states `lists[0, :size]`.

    It stops once the loss is known to `accuracy`, or to be at most `least`, or above `limit`. It is
    NaN if the stages of `action` run out before that. It leaves `mass` (2, S) at 0.
    """
    n_states, n_actions = mass.shape[1], outcomes.allowed.shape[1]
    stride = n_states if action.size > n_states else 0
    first, next_state = outcomes.first, outcomes.next_state
    probability, done = outcomes.probability, outcomes.done
    loss, now, h, left = 0.0, 0, 0, 1.0  # `mass` includes the discount, and sums to at most `left`.
    steps_ahead = stages.horizon if stages.gamma == 1 else 1 / (1 - stages.gamma)
    while size and h < stages.horizon:
        most = left * stages.largest_gap * min(stages.horizon - h, steps_ahead)
        if loss > limit or most <= accuracy or loss + most <= least:
            break
        if h * stride >= action.size:
            loss = np.nan
            break
        table, next_size, left, work = gap_table(stages, h), 0, 0.0, size
        here, there, listed, reached = mass[now], mass[1 - now], lists[now], lists[1 - now]
        gaps, is_crowded = stages.gaps[table], _CROWDED * size > n_states
        for i in range(size):
            s = index(listed[index(i)])
            row, weight, here[s] = index(h * stride + s), here[s], 0.0
            only, left = action[row], left + stages.gamma * weight  # It bounds the next mass.
            for a in range(max(only, 0), n_actions if only == MIXED else only + 1):
                share = weight * probs[row, index(a)] if only == MIXED else weight
                loss += share * gaps[index(s * n_actions + a)]
                pair = index(h * stages.pair_stride + s * n_actions + a)
                share *= stages.gamma
                o, end = uint64(first[pair]), uint64(first[pair + 1])
                work += first[pair + 1] - first[pair]
                while o < end:
                    flow, s2 = pick(done[o], 0.0, share * probability[o]), next_state[o]
                    if not is_crowded and flow > 0 and there[s2] == 0:
                        reached[index(next_size)], next_size = s2, next_size + 1
                    there[s2] += flow
                    o += uint64(1)
        for s in range(n_states if is_crowded else 0):
            reached[index(next_size)], next_size = s, next_size + (there[index(s)] > 0)
        now, size, h = 1 - now, next_size, h + 1
        check_interrupt(work)
    for i in range(size):
        mass[now, lists[now, i]] = 0.0
    return loss


@functools.partial(entry, options=NOALLOC)
def episode_loss(
    outcomes: Outcomes,
    stages: Stages,
    scorer: Scorer,
    action: np.ndarray,
    probs: np.ndarray,
    s: int,
    exact: bool,
) -> float:
    """The loss of a policy from `s`. Unless `exact`, only its side of each threshold is right."""
    mass, lists = scorer.directions[0], scorer.lists
    mass[0, s], lists[0, 0] = 1.0, s
    row = scorer.system.thresholds[s]
    least, limit = (-1.0, np.inf) if exact else (row[0, 1], row[len(row) - 1, 1])
    return _follow(outcomes, stages, action, probs, mass, lists, 1, row[0, 0], least, limit)


@entry
def start_losses(
    outcomes: Outcomes,
    stages: Stages,
    n_states: int,
    actions: np.ndarray,
    probs: np.ndarray,
    accuracy: float,
    out: np.ndarray,
) -> None:
    """Write each policy's loss from the start distribution."""
    mass, lists = np.zeros((2, n_states)), np.zeros((2, n_states), uint32)
    size: Any = outcomes.start_state.size
    for k in range(out.size):
        for i in range(size):
            lists[0, i] = s = outcomes.start_state[i]
            mass[0, s] = outcomes.start_probability[i]
        out[k] = _follow(
            outcomes, stages, actions[k], probs[k], mass, lists, size, accuracy, -1.0, np.inf
        )


@entry
def can_exceed(outcomes: Outcomes, stages: Stages, limits: np.ndarray) -> bool:
    """Whether the worst policy's loss is above the limit in some start state."""
    n_states, n_actions = limits.size, outcomes.allowed.shape[1]
    worst, older = np.zeros(n_states), np.zeros(n_states)
    for k in range(stages.horizon):
        check_interrupt(outcomes.first[n_states * n_actions] + n_states * n_actions)
        h, moved = stages.horizon - 1 - k, False
        worst, older, base = older, worst, h * stages.pair_stride // n_actions
        for s in range(n_states):
            worst[s] = 0.0
            for a in range(n_actions):
                gap = stages.gaps[gap_table(stages, h), s * n_actions + a]
                worst[s] = max(worst[s], gap + _ahead(outcomes, stages.gamma, older, base + s, a))
            moved |= worst[s] != older[s]
        if h == 0 or k >= stages.gaps.shape[0]:  # From here on the losses only grow.
            for start in outcomes.start_state:
                if worst[start] > limits[start]:
                    return True
            if not moved:
                break
    return False
