"""The quantities in which bounds on regret and sample complexity are stated."""

import math
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning.average import continuing, with_restart_state
from fastrl.planning.reference import exact_solution, optimal
from fastrl.planning.solving import solve
from fastrl.planning.tables import with_rewards
from fastrl_kernels.outcomes import Outcomes

MAX_DIAMETER_WORK = 2 * 10**8  # States times outcomes.
_FEWEST_SWEPT_STATES, _GOALS_AT_ONCE, _MOST_SWEEPS, _SWEPT_ACCURACY = 100, 32, 500, 1e-9
_TIE = 1e-12  # A gap under this share of the values that it is computed from is rounding.


class Hardness(NamedTuple):
    """How hard an MDP is to learn. Under the average reward, V* is the optimal bias."""

    diameter: float
    """The longest, over two states, of the least expected steps from one to the other."""
    bias_span: float
    """max V* - min V*. With a horizon, the largest over the stages."""
    min_gap: float
    """The least gap V*(s) - Q*(s, a) above 0, or infinity if every action is optimal."""
    sum_inverse_gaps: float
    """The sum of 1 / gap over the gaps above 0, and over the stages."""
    max_value_std: float
    """The largest standard deviation of the next state's V* (Maillard, Mann and Mannor 2014)."""


def hardness(
    mdp: MDP, *, criterion: str | None = None, horizon: int | None = None, diameter: bool = True
) -> Hardness:
    """Measure an MDP by its diameter, its gaps and the spread of its optimal values.

    Args:
        mdp: The task.
        criterion, horizon: As for `solve`. They do not affect the diameter.
        diameter: Whether to compute it, which takes one solve for each state. If not, it is NaN.

    Returns:
        A `Hardness`. The diameter (Jaksch, Ortner and Auer 2010) is infinite if some state cannot
        reach another, and NaN for an MDP with stages. An episode's end leads to the start.

    Example:
        >>> hardness(fr.envs.jaksch_two_state(delta=0.25, epsilon=0.5), criterion="average")
        Hardness(diameter=4.0, bias_span=1.0, min_gap=0.5, sum_inverse_gaps=2.0, max_value_std=...)
    """
    if not isinstance(mdp, MDP):
        raise TypeError(f"hardness takes an MDP, not {type(mdp).__name__}.")
    diameter = checks.flag("diameter", diameter) and not mdp.n_stages
    if diameter and (work := mdp.n_states * mdp.outcomes.done.size) > MAX_DIAMETER_WORK:
        raise ValueError(
            f"The diameter takes a solve for each state. States times outcomes is {work:,} here, "
            f"and the limit is {MAX_DIAMETER_WORK:,}. Pass diameter=False for the other measures."
        )
    v, q, *_ = solve(mdp, "policy_iteration", criterion=criterion, horizon=horizon)
    measure = _average if criterion == "average" else _by_stage if v.ndim == 2 else _discounted
    span, gaps, variance = measure(mdp, v, q)
    gaps = gaps[(gaps > 0) & (gaps < np.inf)]
    return Hardness(
        _diameter(mdp) if diameter else math.nan,
        float(span),
        float(gaps.min(initial=np.inf)),
        float((1 / gaps).sum()),
        math.sqrt(variance),
    )


_Measures = tuple[float, np.ndarray, float]  # The span, the gaps and the largest variance.


def _discounted(mdp: MDP, v: np.ndarray, q: np.ndarray) -> _Measures:
    exact = optimal(mdp)  # Its ties are exact, where those of `solve` are only within `tol`.
    if exact is None:
        raise ValueError("hardness needs finite values, and some state is worth minus infinity.")
    v = exact.v + mdp.terminal_values
    variance = _variances(mdp.outcomes, _next_values(mdp, v))
    return np.ptp(v), exact.v[:, None] - exact.q, variance.max()


def _by_stage(mdp: MDP, v: np.ndarray, q: np.ndarray) -> _Measures:
    gaps, variance = v[..., None] - q, 0.0
    for h, later in enumerate([*v[1:], mdp.terminal_values]):
        stage = mdp.stages[h if mdp.n_stages else 0]
        outcomes, ahead = stage.outcomes, _next_values(stage, later)
        variance = max(variance, _variances(outcomes, ahead).max())
        scale = _means(outcomes, abs(outcomes.reward) + mdp.gamma * abs(ahead))
        best = scale[np.arange(mdp.n_states), q[h].argmax(axis=1), None]
        gaps[h, gaps[h] <= _TIE * (scale + best)] = 0.0
    return np.ptp(v, axis=1).max(), gaps, variance


def _average(mdp: MDP, v: np.ndarray, q: np.ndarray) -> _Measures:
    outcomes, occupied, restart = mdp.outcomes, _occupied(mdp), mdp.start @ v
    variance = _variances(outcomes, np.where(outcomes.done, restart, v[outcomes.next_state]))
    variance += _means(outcomes, outcomes.done) * (mdp.start @ (v - restart) ** 2)
    return np.ptp(v[occupied]), (v[:, None] - q)[occupied], variance[occupied].max()


def _next_values(mdp: MDP, v: np.ndarray) -> np.ndarray:
    """The value that follows each outcome."""
    after = mdp.outcomes.next_state
    return np.where(mdp.outcomes.done, mdp.terminal_values[after], v[after])


def _pairs(outcomes: Outcomes) -> np.ndarray:
    return np.arange(outcomes.allowed.size).repeat(np.diff(outcomes.first))


def _means(outcomes: Outcomes, x: np.ndarray) -> np.ndarray:
    """Each pair's mean (S, A) of a number for each outcome."""
    sums = np.bincount(_pairs(outcomes), outcomes.probability * x, outcomes.allowed.size)
    return sums.reshape(outcomes.allowed.shape)


def _variances(outcomes: Outcomes, x: np.ndarray) -> np.ndarray:
    return _means(outcomes, (x - _means(outcomes, x).flat[_pairs(outcomes)]) ** 2)


def _diameter(mdp: MDP) -> float:
    """Each state in turn is the goal of a task in which a step costs 1."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    table, S = with_restart_state(mdp.derived(continuing)), mdp.n_states
    walk = with_rewards(table, np.append(np.full(S, -1.0), 0.0)[:, None])
    edges = _pairs(walk) // mdp.n_actions, walk.next_state
    graph = coo_array((walk.probability, edges), shape=(S + 1, S + 1))
    component = connected_components(graph, connection="strong")[1]
    states = np.flatnonzero(_occupied(mdp))
    if (component[states] != component[states[0]]).any():
        return math.inf
    longest, sweeping = 0.0, states.size >= _FEWEST_SWEPT_STATES
    for goals in np.array_split(states, math.ceil(states.size / _GOALS_AT_ONCE)):
        steps = _swept_steps(walk, states, goals) if sweeping else None
        if steps is None:
            sweeping, steps = False, np.array([_exact_steps(walk, goal) for goal in goals]).T
        steps[goals, np.arange(goals.size)] = 0.0
        longest = max(longest, steps[states].max())
    return float(longest)


def _exact_steps(walk: Outcomes, goal: int) -> np.ndarray:
    return -exact_solution(walk._replace(done=frozen(walk.next_state == goal)), 1.0).v


def _swept_steps(walk: Outcomes, states: np.ndarray, goals: np.ndarray) -> np.ndarray | None:
    """The least steps (S + 1, goals) by relative value iteration, or None if that is slow.

    If only the goal t pays, 1, then the steps from s are (bias(t) - bias(s)) / gain. Sweeps find
    them fast in well-connected MDPs, where a direct solve takes time of order S^3.
    """
    from scipy.sparse import csr_array

    n, A = walk.allowed.shape
    P = csr_array((walk.probability, walk.next_state, walk.first), shape=(n * A, n))
    barred, restart = np.where(walk.allowed, 0.0, -np.inf)[..., None], P[[(n - 1) * A]]
    v, at_goal = np.zeros((n, goals.size)), states[:, None] == goals
    for _ in range(_MOST_SWEEPS):
        change = ((P @ v).reshape(n, A, -1) + barred).max(axis=1)[states] + at_goal - v[states]
        gain = change.min(axis=0)
        if (change.max(axis=0) - gain <= _SWEPT_ACCURACY * gain).all():
            return (v[goals, np.arange(goals.size)] - v) / gain
        v[states] += 0.8 * change  # A full step would never settle in a periodic chain.
        v[-1] = restart @ v
    return None


def _occupied(mdp: MDP) -> np.ndarray:
    """The mask (S,) without terminal states, and without those entered only as an episode ends."""
    outcomes, occupied = mdp.outcomes, ~mdp.terminal
    occupied[outcomes.next_state[outcomes.done]] = False
    occupied[outcomes.next_state[~outcomes.done]] = occupied[mdp.start > 0] = True
    return occupied
