"""Policy iteration on some states of an agent's model, which may have L1 balls and a cap:

    Q(s, a) = min(v_max, R + gamma max over P' of P' V),  where |P' - P|_1 <= the pair's radius

The choice of P' is part of the policy. The cap is an opponent's choice, and changing both at once
may cycle. So after the first rounds, the capped states change only once the policy is the best for
them (Hoffman and Karp 1966).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import entry, inline_kernel, noalloc_kernel
from fastrl_kernels.planning.backups import dot
from fastrl_kernels.planning.evaluation import empty_system, solve_components
from fastrl_kernels.planning.graphs import strong_components
from fastrl_kernels.planning.linear import ROUNDOFF, LinearSystem
from fastrl_kernels.planning.policy_iteration import TIE

_FREE_ROUNDS = 4


class Model(NamedTuple):
    """Pair i = s A + a has the outcomes from `first[i]` up to `stop[i]`.

    What their probabilities lack of 1 ends the episode. With radii they must lack nothing, and each
    row has one more outcome at its end, of probability 0, which is pointed at the best state.
    """

    reward: np.ndarray  # (pairs,) float64. A pair with NaN keeps the value that it has in q.
    first: np.ndarray  # (pairs,) int64
    stop: np.ndarray  # (pairs,) int64
    prob: np.ndarray  # (outcomes,) float64
    successor: np.ndarray  # (outcomes,) uint32
    half_radius: np.ndarray  # (pairs,) float64, or empty.
    best_prob: np.ndarray  # (outcomes,) float64: scratch for P'. Without radii it is `prob`.
    gamma: float
    v_max: float


class _Choices(NamedTuple):
    """What is chosen in each of the states that are being solved."""

    pair: np.ndarray  # int64: the best pair, or -1 if the state's value is a constant.
    value: np.ndarray  # float64: that pair's backup, or the constant.
    capped: np.ndarray  # bool


@inline_kernel
def _move_to_top(model: Model, pair: Any, v: np.ndarray, top: int) -> None:
    """Write P': half the radius moves from the worst next states to the state `top`."""
    prob, successor = model.prob, model.successor
    first, last = model.first[pair], model.stop[pair] - 1
    for e in range(first + 1, last):  # Insertion sort: the order seldom changes.
        p, state, j = prob[uint64(e)], successor[uint64(e)], e
        while j > first and v[successor[uint64(j - 1)]] > v[state]:
            prob[uint64(j)], successor[uint64(j)] = prob[uint64(j - 1)], successor[uint64(j - 1)]
            j -= 1
        prob[uint64(j)], successor[uint64(j)] = p, state
    left = min(model.half_radius[pair], 1.0)
    model.best_prob[uint64(last)], successor[uint64(last)] = left, top
    for e in range(first, last):
        moved = min(left, prob[uint64(e)])
        model.best_prob[uint64(e)], left = prob[uint64(e)] - moved, left - moved


@noalloc_kernel
def _improve(
    model: Model,
    states: np.ndarray,
    v: np.ndarray,
    q: np.ndarray,
    choices: _Choices,
    direction: int,
    may_cap: bool,
    limits: tuple[float, float],
) -> tuple[bool, bool, bool]:
    """Back up the states into q and `choices`. With a `direction` of 1 or -1, also into v.

    Returns whether v solves the equations, whether it does so with the capped states as they are,
    and whether the residuals are so small beside the largest value that they may be rounding.
    """
    n, A, top = states.size, q.shape[1], v.size - 1
    for s in states[: n if model.half_radius.size else 0]:
        top = int(s) if v[s] > v[top] else top
    tolerance, resolution = limits
    solved, stable, worst, worst_gain, largest = True, True, 0.0, 0.0, 0.0
    for k in range(n):
        i = uint64(n - 1 - k if direction < 0 else k)
        s = states[i]
        best, fixed, best_pair = -np.inf, -np.inf, -1
        for a in range(A):
            pair = uint64(s * A + a)
            if np.isnan(model.reward[pair]):
                fixed = max(fixed, q[s, uint64(a)])
                continue
            if model.half_radius.size:
                _move_to_top(model, pair, v, top)
            ahead = dot(model.best_prob, model.successor, model.first[pair], model.stop[pair], v)
            value = model.reward[pair] + model.gamma * ahead
            q[s, uint64(a)] = min(value, model.v_max)
            best, best_pair = max(best, value), (int(s) * A + a if value > best else best_pair)
        choices.capped[i] = capped = best > model.v_max if may_cap else choices.capped[i]
        choices.value[i] = chosen = max(fixed, model.v_max if capped else best)
        choices.pair[i] = -1 if capped or fixed >= best else best_pair
        residual = abs(max(fixed, min(best, model.v_max)) - v[s])
        gain = abs(chosen - v[s])
        scale = abs(v[s]) + (abs(model.reward[uint64(best_pair)]) if best > fixed else 0.0)
        rounding = max(min(tolerance, TIE * scale), resolution * scale)
        solved &= not residual > rounding
        stable &= not gain > rounding
        worst, worst_gain = max(worst, residual), max(worst_gain, gain)
        largest = max(largest, scale)
        if direction:
            v[s] = chosen
    return solved, stable, (worst if stable else worst_gain) <= 100 * TIE * largest


@noalloc_kernel
def _policy_system(
    model: Model, choices: _Choices, position: np.ndarray, v: np.ndarray, system: LinearSystem
) -> None:
    """Write the Bellman equations of these choices. The values of other states are constants."""
    system.first[0] = size = 0
    for i in range(choices.pair.size):
        pair, reward, inside = choices.pair[i], choices.value[i], 0.0
        if pair >= 0:
            reward = model.reward[pair]
            for e in range(uint64(model.first[pair]), uint64(model.stop[pair])):
                p, j = model.best_prob[e], position[model.successor[e]]
                if p > 0 and j < 0:
                    reward += model.gamma * p * v[model.successor[e]]
                elif p > 0:
                    system.target[size], system.weight[size] = j, model.gamma * p
                    size, inside = size + (j != i), inside + p
        system.first[i + 1], system.reward[i] = size, reward
        system.stop_prob[i] = (1 - model.gamma) + model.gamma * max(1 - inside, 0.0)


@entry
def extended_policy_iteration(
    arrays: tuple[Any, ...],
    gamma: float,
    v_max: float,
    tolerance: float,
    states: np.ndarray,
    position: np.ndarray,
    v: np.ndarray,
    q: np.ndarray,
) -> float:
    """Solve for v and q in `states`, to within rounding. Returns its work, in sweeps of them.

    `arrays` are those of a `Model`. v holds a guess for these states, and the values of the others.
    Its last entry is the best of those others, to which a radius may lead. `position` is scratch,
    as long as v, and holds -1 between calls. Residuals that may be rounding are still worked on
    while they are above `tolerance`, for a few rounds.
    """
    reward, first, stop, prob, successor, half_radius, best_prob = arrays
    model = Model(reward, first, stop, prob, successor, half_radius, best_prob, gamma, v_max)
    n, A = states.size, q.shape[1]
    x, roots = np.empty(n, np.float64), np.empty(n, np.uint32)
    choices = _Choices(np.empty(n, np.int64), np.empty(n, np.float64), np.empty(n, np.bool_))
    edges = sweep_work = rounds = work = zero = 0 * n  # A literal would compile a callee again.
    for i in range(n):
        position[states[i]], roots[i], widest = i, i, 0
        for pair in range(states[i] * A, states[i] * A + A):
            widest = max(widest, stop[pair] - first[pair])
            sweep_work += 4 + stop[pair] - first[pair]
        edges += widest
    system, resolution = empty_system(n, edges), 16 * ROUNDOFF
    while True:
        check_interrupt(3 * sweep_work)
        may_cap, limits = rounds < _FREE_ROUNDS, (tolerance, resolution)
        solved, stable, small = _improve(model, states, v, q, choices, zero, may_cap, limits)
        work += sweep_work
        if solved:
            break
        resolution *= 2 if small else 1  # So that rounding cannot keep it going.
        for sweep in range(2 if rounds else 0):  # They carry a change along a whole path at once.
            _improve(model, states, v, q, choices, 1 - 2 * sweep, may_cap or stable, limits)
            work += sweep_work
        _policy_system(model, choices, position, v, system)
        for i in range(n):
            x[i] = v[states[i]]
        components = strong_components(system.first, system.target, roots)
        work += solve_components(system, components, np.float64(0), zero > 0, x)
        work += 8 * (system.first[n] + n)
        for i in range(n):
            v[states[i]] = x[i]
        rounds += 1
    for i in range(n):
        position[states[i]] = -1
    return work / sweep_work
