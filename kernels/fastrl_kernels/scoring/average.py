"""Deciding exactly by how many epsilons a policy's gain from a state is below the optimal one.

Each pair costs the optimal gain less its reward, so a step is a mistake if the mean cost in the
long run is above epsilon. Take any y. If the residual cost + P y - y lies between two neighbouring
epsilons throughout a set of states that the policy never leaves, so does that mean in all of them.
The scorer keeps such a y and such a set, and tries in turn:

1. Checking only the states whose policy has changed or that are new to the set. A residual that is
   out of range is moved into y, and so passes to earlier states, which are checked in turn.
2. Sweeping over all the states that the policy reaches, from the y that it has.
3. Solving for the gain in those states.

That solution is a y whose span follows the time to mix, and which most changes of policy spoil. So
a y is then sought from 0, with the gain to aim at. After a failure, ever more solves go without.

State S is the restart of `planning.gains`. Memory is O(S + outcomes).
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import alloc_kernel, entry, inline_kernel, noalloc_kernel, shared
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.backups import backup_rounding
from fastrl_kernels.planning.gains import (
    action_range,
    closed_classes,
    gain_and_values,
    int64,
    policy_chain,
)
from fastrl_kernels.planning.linear import LinearSystem
from fastrl_kernels.scoring.gaps import new_gap_system
from fastrl_kernels.scoring.scorer import CHANGED, Scorer, new_scorer

# Rows of `Scorer.lists`, beside CHANGED. The last runs on through all further rows.
_STATES, _NUMBER, _QUEUE, _IS_QUEUED, _FIRST_IN, _PAIRS_IN = 0, 1, 2, 4, 5, 6
# Entries of `Scorer.scratch`. The first two only rise, so that marks need no clearing.
_SET, _VERSION, _LEVEL, _BUDGET, _WAIT, _BACKOFF = range(6)
_OF_STATES, _OF_RESTART, _N_NUMBERS = 6, 9, 12  # Each has the least, most and mean residual.
_SLACK = 0.9  # A repaired residual goes this share of the way from its limit to the mean cost.
_FRESH_BUDGET, _LONGEST_WAIT = 16, 64  # For a y from 0: in usual budgets, and in solves.
_VISIT_WORK, _DAMPING, _MOST_SWEEPS = 8, 0.8, 64


class _Proof(NamedTuple):
    """Views of a scorer's arrays. Each has an entry for the restart."""

    y: np.ndarray
    member: np.ndarray  # Equal to `numbers[_SET]` in the states of the set.
    queue: np.ndarray  # A ring of the states to check.
    is_queued: np.ndarray
    first_in: np.ndarray  # The pairs that lead to t are `pairs_in[first_in[t] : first_in[t + 1]]`.
    pairs_in: np.ndarray
    numbers: np.ndarray


def new_average_scorer(outcomes: Outcomes, costs: np.ndarray, epsilons: Any) -> Scorer:
    """A scorer for `average_mistake_level`. `costs` (S, A) is read-only, and `epsilons` rise."""
    thresholds = shared(np.reshape(epsilons, (1, -1, 1)), np.float64)
    width = len(costs) + 3
    rows = _PAIRS_IN + 1 + (outcomes.done.size + outcomes.start_state.size) // width
    return new_scorer(outcomes, costs, 1.0, thresholds)._replace(
        system=new_gap_system(len(costs) + 1, 0, thresholds),
        lists=np.zeros((rows, width), np.uint32),
        scratch=np.zeros(_N_NUMBERS),
        directions=np.zeros((2, 2, width)),
    )


@entry
def average_mistake_level(
    outcomes: Outcomes, scorer: Scorer, action: np.ndarray, probs: np.ndarray, s: int
) -> int:
    """How many epsilons the mean cost from `s` exceeds. The arguments are `mistake_level`'s."""
    epsilons = scorer.system.thresholds
    lists, numbers, progress = scorer.lists, scorer.scratch, scorer.progress[0]
    y, member, solved = scorer.system.estimate, scorer.directions[0, 0], scorer.directions[0, 1]
    levels = scorer.directions[1, 0]  # Of the states that were solved for.
    pairs_in = lists.reshape(lists.size)[_PAIRS_IN * lists.shape[1] :]
    proof = _Proof(y, member, lists[_QUEUE], lists[_IS_QUEUED], lists[_FIRST_IN], pairs_in, numbers)
    queued = 0 * s
    if not progress.started:
        _list_predecessors(outcomes, proof)
        for x in range(y.size):
            y[x], scorer.system.rows[x].changed = 0.0, False
            lists[_NUMBER, x] = lists[_IS_QUEUED, x] = 0
        progress.started, progress.changes = 1, 0
        numbers[_SET], numbers[_VERSION] = numbers[_SET] + 1, numbers[_VERSION] + 1
        numbers[_BUDGET] = numbers[_WAIT] = numbers[_BACKOFF] = 0.0
        _aim(numbers, epsilons, epsilons[0, 0, 0])
    for i in range(progress.changes):
        x = int64(lists[CHANGED, i])
        scorer.system.rows[x].changed = False
        if member[x] == numbers[_SET]:
            queued = _enqueue(proof, queued, x)
    numbers[_VERSION], progress.changes = numbers[_VERSION] + (progress.changes > 0), 0
    if solved[s] == numbers[_VERSION]:
        return int64(levels[s])
    if _prove(outcomes, scorer.gap, action, probs, proof, queued, s):
        return int64(numbers[_LEVEL])

    states, one = lists[_STATES], 1 + 0 * s
    states[0] = s
    chain, restart = policy_chain(outcomes, scorer.gap, action, probs, states, one, lists[_NUMBER])
    n = chain.reward.size
    numbers[_BUDGET] = 3 * (chain.first[n] + 2 * _VISIT_WORK * n)
    mean = _estimate(chain, restart, states, y, epsilons)
    if np.isfinite(mean):
        level = _aim(numbers, epsilons, mean)
        if _prove(outcomes, scorer.gap, action, probs, proof, 0 * s, s):
            return level

    gain, h = gain_and_values(chain, closed_classes(chain, restart), chain.reward, one + one)
    for i in range(n):
        y[states[i]], solved[states[i]] = h[i], numbers[_VERSION]
        levels[states[i]] = _interval(epsilons, gain[i])[0]
    level = _aim(numbers, epsilons, gain[0])
    numbers[_WAIT], budget = numbers[_WAIT] - 1, numbers[_BUDGET]
    if numbers[_WAIT] < 0:
        for x in range(y.size):
            y[x] = 0.0
        numbers[_BUDGET] = _FRESH_BUDGET * budget
        proven = _prove(outcomes, scorer.gap, action, probs, proof, 0 * s, s)
        wait = 0.0 if proven else min(2 * numbers[_BACKOFF] + 1, _LONGEST_WAIT)
        numbers[_BUDGET], numbers[_WAIT], numbers[_BACKOFF] = budget, wait, wait
        for i in range(0 if proven else n):
            y[states[i]] = h[i]
    return level


@inline_kernel
def _interval(epsilons: np.ndarray, mean: float) -> tuple[int, float, float]:
    """The level of a mean cost, and the epsilons below and above it."""
    level, size = 0, epsilons.shape[1]
    for k in range(size):
        level += mean > epsilons[0, k, 0]
    low = epsilons[0, level - 1, 0] if level else -np.inf
    return level, low, epsilons[0, level, 0] if level < size else np.inf


@inline_kernel
def _aim(numbers: np.ndarray, epsilons: np.ndarray, mean: float) -> int:
    """Have the next proofs be of this mean cost's level, and return it.

    A restart takes no time and follows at most each step. So its residual must push the mean away
    from the one limit, or else be within what the states' residuals leave free of both.
    """
    level, low, high = _interval(epsilons, mean)
    numbers[_LEVEL], x, y = level, _OF_STATES, _OF_RESTART
    if high - low < np.inf:
        free = min(mean - low, high - mean) / 4
        numbers[x], numbers[x + 1], numbers[x + 2] = low + free, high - free, mean
        numbers[y], numbers[y + 1], numbers[y + 2] = -free, free, 0.0
    else:
        limit = low if level else high
        numbers[x], numbers[x + 1], numbers[x + 2] = low, high, mean
        numbers[y], numbers[y + 1], numbers[y + 2] = low - limit, high - limit, mean - limit
    return level


@noalloc_kernel
def _list_predecessors(mdp: Outcomes, proof: _Proof) -> None:
    """Sort the pairs by the states that they lead to. The restart's pair is S A."""
    (S, A), first = mdp.allowed.shape, proof.first_in
    for t in range(S + 3):
        first[t] = 0
    for e in range(mdp.done.size):
        first[(S if mdp.done[e] else int64(mdp.next_state[e])) + 2] += 1
    for start in mdp.start_state:
        first[int64(start) + 2] += 1
    for t in range(S + 2):
        first[t + 1] += first[t]
    for pair in range(S * A):
        for e in range(mdp.first[pair], mdp.first[pair + 1]):
            t = S if mdp.done[e] else int64(mdp.next_state[e])
            proof.pairs_in[first[t + 1]] = pair
            first[t + 1] += 1
    for start in mdp.start_state:
        proof.pairs_in[first[int64(start) + 1]] = S * A
        first[int64(start) + 1] += 1


@inline_kernel
def _enqueue(proof: _Proof, end: int, s: int) -> int:
    """Put `s` in the set, and have it checked. Returns the queue's new end."""
    if proof.is_queued[s]:
        return end
    proof.is_queued[s], proof.member[s], proof.queue[end] = 1, proof.numbers[_SET], s
    return end + 1 if end + 1 < proof.queue.size else 0


@noalloc_kernel
def _prove(
    mdp: Outcomes,
    costs: np.ndarray,
    action: np.ndarray,
    probs: np.ndarray,
    proof: _Proof,
    end: int,
    root: int,
) -> bool:
    """Make the set hold `root`, be closed, and have residuals in range; or else empty it."""
    (S, A), y, member, numbers = costs.shape, proof.y, proof.member, proof.numbers
    stamp, budget, head = numbers[_SET], numbers[_BUDGET], 0
    if member[root] != stamp:
        end = _enqueue(proof, end, root)
    while head != end:
        s = int64(proof.queue[head])
        head = head + 1 if head + 1 < proof.queue.size else 0
        residual = size = leave_prob = 0.0
        terms = 0
        low, high = (0, 0) if budget < 0 else (0, 1) if s == S else action_range(action, A, s)
        for a in range(low, high):
            prob = probs[s, a] if s < S and action[s] == MIXED else 1.0
            if prob == 0.0:
                continue
            if s == S:
                target, weight, begin, stop = mdp.start_state, mdp.start_probability, 0, 0
                stop += target.size
            else:
                target, weight = mdp.next_state, mdp.probability
                begin, stop = mdp.first[s * A + a], mdp.first[s * A + a + 1]
                residual, size = residual + prob * costs[s, a], size + prob * abs(costs[s, a])
            for e in range(begin, stop):
                t = S if s < S and mdp.done[e] else int64(target[e])
                term = prob * weight[e] * (y[t] - y[s])
                residual, size = residual + term, size + abs(term)
                leave_prob += prob * weight[e] * (t != s)
                if member[t] != stamp:
                    end = _enqueue(proof, end, t)
            terms += stop - begin + 1
        proof.is_queued[s], work = 0, terms + _VISIT_WORK
        rounding, at = backup_rounding(terms, size), _OF_RESTART if s == S else _OF_STATES
        least, most = numbers[at] + rounding, numbers[at + 1] - rounding
        if terms and not least <= residual <= most:
            limit = most if residual > most else least
            wanted = limit + _SLACK * (numbers[at + 2] - limit)
            step = (residual - wanted) / leave_prob if leave_prob else np.inf
            if abs(step) < 1e200:
                y[s] += step
            else:
                budget = -1.0
            end = _enqueue(proof, end, s)
            for k in range(proof.first_in[s], proof.first_in[s + 1]):
                x, a = divmod(int64(proof.pairs_in[k]), A)
                if member[x] == stamp and (x == S or action[x] == a or action[x] == MIXED):
                    end = _enqueue(proof, end, x)
                work += 1
        budget -= work
        check_interrupt(work)
    numbers[_SET] += budget < 0
    return budget >= 0


@alloc_kernel
def _estimate(
    chain: LinearSystem, restart: int, states: np.ndarray, whole: np.ndarray, epsilons: np.ndarray
) -> float:
    """Sweep over a chain's part of y, `whole`. Returns its mean cost if the level shows, or NaN.

    Damping makes the sweeps converge on a periodic chain (Puterman, 1994, section 8.5.4).
    """
    n = chain.reward.size
    y, residual = np.empty(n, np.float64), np.empty(n, np.float64)
    for i in range(n):
        y[i] = whole[states[i]]
    before, lo, hi, clearance = np.inf, -np.inf, np.inf, 0.0
    for sweep in range(_MOST_SWEEPS):
        check_interrupt(chain.first[n] + 4 * n)
        if restart >= 0:
            y[restart] += _residual(chain, y, restart)
        lo, hi = np.inf, -np.inf
        for i in range(n):
            residual[i] = _residual(chain, y, i)
            if i != restart:
                lo, hi = min(lo, residual[i]), max(hi, residual[i])
        _, low, high = _interval(epsilons, lo)
        clearance = min(lo - low, high - hi)
        if hi - lo <= clearance or (sweep % 4 == 0 and not hi - lo < 0.8 * before):
            break
        before = hi - lo if sweep % 4 == 0 else before
        for i in range(n):
            y[i] += _DAMPING * (residual[i] - (lo + hi) / 2)
    for i in range(n):
        whole[states[i]] = y[i]
    return (lo + hi) / 2 if clearance > 0 else np.nan


@inline_kernel
def _residual(chain: LinearSystem, y: np.ndarray, i: int) -> float:
    total = chain.reward[i]
    for e in range(np.uint64(chain.first[i]), np.uint64(chain.first[i + 1])):
        total += chain.weight[e] * (y[chain.target[e]] - y[i])
    return total
