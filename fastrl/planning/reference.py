"""The optimal values that runs are scored against, and the loss of their final policies."""

import numpy as np
from numpy.typing import ArrayLike

from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning.discounted import iterate_policies
from fastrl.planning.scales import accurate_in_each_state, pair_scales, state_scales
from fastrl.planning.solution import NotFiniteError, Solution
from fastrl.planning.tables import (
    averaged_over_policy,
    bellman_residuals,
    policy_value,
    with_rewards,
)
from fastrl.planning.undiscounted import solve_undiscounted
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.evaluation import policy_values
from fastrl_kernels.planning.linear import ROUNDOFF
from fastrl_kernels.planning.policy_iteration import TIE

_LOSS_ACCURACY = 1e-10  # As a share of the largest value, or of 10 times the start's scale if less.
_RESOLUTION = 16 * ROUNDOFF  # A gap under this share of its pair's scale is a tie.


def optimal(mdp: MDP) -> Solution | None:
    """The solution as exact as float64 allows, or None at gamma 1 if a value is not finite.

    It is computed once for an MDP, is read-only, and has the same bits whatever the threads.
    Actions that tie within rounding get equal q, so v - q is exactly 0 for each optimal action.

    Args:
        mdp: The task.

    Returns:
        The `Solution` that `regret`, `loss` and `mistakes` are measured against.

    Example:
        >>> optimal(MDP([[[1], [1]]], [[1, 3]], gamma=0.5)).q
        array([[4., 6.]])
    """
    return mdp.derived(_optimal)


def value_scales(mdp: MDP) -> np.ndarray:
    """The size (S, A) of the terms that make up V*(s) and Q*(s, a), which must be finite."""
    solution = optimal(mdp)
    assert solution is not None
    return pair_scales(mdp.outcomes, mdp.gamma, solution)


def exact_solution(outcomes: Outcomes, gamma: float) -> Solution:
    """The solution, with each state's value as exact as float64 allows."""
    if gamma == 1:
        return solve_undiscounted(outcomes)
    rough = iterate_policies(outcomes, gamma)
    return accurate_in_each_state(outcomes, gamma, rough)


def _optimal(mdp: MDP) -> Solution | None:
    outcomes, gamma = mdp.outcomes, mdp.gamma
    try:
        v, q, policy, bound, iterations = solution = exact_solution(outcomes, gamma)
    except NotFiniteError:
        if gamma < 1:
            raise
        return None
    gaps = v[:, None] - q
    largest_scale = abs(outcomes.mean_reward).max() / (1 - gamma) if gamma < 1 else np.inf
    if ((gaps > 0) & (gaps <= 2 * TIE * largest_scale)).any():
        q = np.where(_ties(outcomes, gamma, solution), v[:, None], q)
    return Solution(frozen(v), frozen(q), frozen(policy), bound, iterations)


def _ties(outcomes: Outcomes, gamma: float, solution: Solution) -> np.ndarray:
    """The pairs (S, A) whose gap V* - Q* is only rounding."""
    v, q, policy, *_ = solution
    gaps, scales = v[:, None] - q, pair_scales(outcomes, gamma, solution)
    tied = gaps <= TIE * scales
    unclear = tied & (gaps > _RESOLUTION * scales)
    if unclear.any():  # One step of iterative refinement takes the solver's rounding out of them.
        advantage, rounding, _ = bellman_residuals(outcomes, gamma, v)
        shaped = with_rewards(outcomes, advantage)
        refined_gaps = -bellman_residuals(shaped, gamma, policy_value(shaped, gamma, policy))[0]
        tied &= ~unclear | (refined_gaps <= _RESOLUTION * scales + 2 * rounding)
    return tied


def losses(mdp: MDP, policies: ArrayLike) -> np.ndarray:
    """V* minus each policy's value, at the start.

    Args:
        mdp: The task.
        policies: Actions (runs, S). Rows do not affect each other.

    Returns:
        (runs,), exactly 0 for an optimal policy. At gamma 1, a policy whose total reward is not
        finite loses infinity, and every loss is NaN if V* is not finite.

    Example:
        >>> losses(MDP([[[1], [1]]], [[1, 3]], gamma=0.5), [[0], [1]])
        array([4., 0.])
    """
    policies = np.require(np.asarray(policies), np.int32, ["C", "W"])
    if policies.ndim != 2 or policies.shape[1] != mdp.n_states:
        raise ValueError(f"policies must have shape (runs, {mdp.n_states}), not {policies.shape}.")
    if policies.view(np.uint32).max(initial=0) >= mdp.n_actions:
        raise ValueError(f"policies must hold actions from 0 to {mdp.n_actions - 1}.")
    if (table := mdp.derived(_loss_table)) is None:
        return np.full(len(policies), np.nan)
    return _losses(mdp, policies, *table)


def random_losses(mdp: MDP, probs: np.ndarray) -> np.ndarray:
    """The same for probabilities (runs, S, A) of allowed actions, if V* is finite."""
    table = mdp.derived(_loss_table)
    assert table is not None
    outcomes, only = with_rewards(table[0], table[0].mean_reward), np.zeros((1, mdp.n_states), "i4")
    chains = (averaged_over_policy(outcomes, policy) for policy in probs)
    return np.array([_losses(mdp, only, chain, *table[1:])[0] for chain in chains])


def _losses(
    mdp: MDP, policies: np.ndarray, outcomes: Outcomes, best: float, scale: float
) -> np.ndarray:
    out = np.empty(len(policies))
    roots, residual = outcomes.start_state.copy(), _LOSS_ACCURACY * scale * (1 - mdp.gamma)
    policy_values(outcomes, mdp.gamma, policies, roots, residual, np.zeros(mdp.n_states), out)
    loss, least = (out, 0.0) if mdp.gamma < 1 else (best - out, 10 * TIE * scale)
    return np.where(np.isfinite(out), np.where(loss > least, loss, 0.0), np.inf)


def _loss_table(mdp: MDP) -> tuple[Outcomes, float, float] | None:
    """The table to evaluate policies on, V* at the start, and the scale of its rounding.

    Below gamma 1 its rewards are the gaps V* - Q*, whose discounted sum is the loss. At gamma 1
    they stay as they are, because a loop that never collects the prize has no gap.
    """
    mdp.require_start()
    if (solution := optimal(mdp)) is None:
        return None
    outcomes, gamma, v = mdp.outcomes, mdp.gamma, solution.v
    rewards = v[:, None] - solution.q if gamma < 1 else outcomes.mean_reward
    rewards = np.where(mdp.allowed, rewards, np.inf)
    start_states, start_probs = outcomes.start_state, outcomes.start_probability
    best, scale = (start_probs * v[start_states]).sum(), abs(v).max()
    if gamma == 1 or scale > 10 * abs(best):
        own = (start_probs * state_scales(outcomes, gamma, v, solution.policy)[start_states]).sum()
        scale = min(scale, 10 * own) if gamma < 1 else own
    return outcomes._replace(mean_reward=frozen(rewards)), float(best), float(scale)
