"""The quantities in which bounds on regret and sample complexity are stated."""

import math
from typing import NamedTuple

import numpy as np

from fastrl import checks
from fastrl.mdp import MDP
from fastrl.planning.diameter import diameter_of, occupied_states
from fastrl.planning.reference import optimal
from fastrl.planning.solving import solve
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.advantages import next_value_spreads

MAX_DIAMETER_WORK = 2 * 10**8  # States times outcomes.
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
        diameter_of(mdp) if diameter else math.nan,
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
    variance = _spreads(mdp.outcomes, v, mdp.terminal_values, mdp.gamma)[0]
    return np.ptp(v), exact.v[:, None] - exact.q, variance.max()


def _by_stage(mdp: MDP, v: np.ndarray, q: np.ndarray) -> _Measures:
    gaps, variance = v[..., None] - q, 0.0
    for h, later in enumerate([*v[1:], mdp.terminal_values]):
        stage = mdp.stages[h if mdp.n_stages else 0]
        spread, scale = _spreads(stage.outcomes, later, stage.terminal_values, mdp.gamma)
        variance = max(variance, spread.max())
        best = scale[np.arange(mdp.n_states), q[h].argmax(axis=1), None]
        gaps[h, gaps[h] <= _TIE * (scale + best)] = 0.0
    return np.ptp(v, axis=1).max(), gaps, variance


def _average(mdp: MDP, v: np.ndarray, q: np.ndarray) -> _Measures:
    outcomes, occupied, restart = mdp.outcomes, occupied_states(mdp), mdp.start @ v
    variance = _spreads(outcomes, v, np.full(v.size, restart), 1.0)[0]
    pairs = np.arange(q.size).repeat(np.diff(outcomes.first))
    ending = np.bincount(pairs, outcomes.probability * outcomes.done, q.size)
    variance += ending.reshape(q.shape) * (mdp.start @ (v - restart) ** 2)
    return np.ptp(v[occupied]), (v[:, None] - q)[occupied], variance[occupied].max()


def _spreads(outcomes: Outcomes, v: np.ndarray, final: np.ndarray, gamma: float) -> np.ndarray:
    """(2, S, A): as `next_value_spreads` writes them."""
    out = np.zeros((2, *outcomes.allowed.shape))
    next_value_spreads(outcomes, float(gamma), np.array([v, final]), out)
    return out
