"""The values of a given policy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrl.mdp import MDP
from fastrl.mdp.arguments import TOLERANCE, numeric
from fastrl.planning.average import continuing, gains
from fastrl.planning.horizons import checked_criterion, evaluate_stages
from fastrl.planning.solution import OVERFLOW, NotFiniteError, check_finite, naming_states
from fastrl.planning.tables import averaged_over_policy, policy_value
from fastrl.planning.traps import solve_with_traps
from fastrl.planning.undiscounted import UNBOUNDED


def evaluate(
    mdp: MDP,
    policy: ArrayLike,
    *,
    criterion: str | None = None,
    horizon: int | None = None,
    final: ArrayLike | None = None,
) -> np.ndarray:
    """The values V = r + gamma P V of a policy, or its gain, as exact as float64 allows.

    Args:
        mdp: The task. At gamma 1, a value may be minus infinity, or an error, as for `solve`.
        policy: Actions (S,), or their probabilities (S, A). Terminal states' entries are ignored.
            With a horizon H, it may differ by stage: integers (H, S), or probabilities (H, S, A).
        criterion, horizon, final: As for `solve`.

    Returns:
        (S,), or (H, S) under a finite horizon, where row t is for H - t steps to go. Under
        "average" it is the reward per step in the long run, from each state.

    Example:
        >>> bandit = MDP([[[1], [1]]], [[1, 3]], gamma=0.5)
        >>> evaluate(bandit, [0]), evaluate(bandit, [[0.5, 0.5]])
        (array([2.]), array([4.]))
    """
    if not isinstance(mdp, MDP):
        raise TypeError(f"mdp must be an MDP, not {type(mdp).__name__}.")
    criterion, stages = checked_criterion(mdp, criterion, horizon, final)
    if stages is not None:
        v = evaluate_stages(mdp, policy_probabilities(mdp, policy, stages), stages, final)
        return v + mdp.terminal_values
    clean, random = _checked(mdp, policy, None)
    if criterion == "average":
        outcomes = mdp.derived(continuing)
        return gains(outcomes, outcomes.mean_reward, clean[None], np.arange(mdp.n_states))[0]
    outcomes = mdp.outcomes
    if random:
        outcomes, clean = averaged_over_policy(outcomes, clean), np.zeros(mdp.n_states, np.int32)
    v = policy_value(outcomes, mdp.gamma, clean)
    if mdp.gamma == 1 and not np.isfinite(v).all():
        chosen = np.arange(outcomes.allowed.shape[1]) == clean[:, None]
        with naming_states(mdp.dynamics.space.state):
            endless = f"under this policy the rewards may go on for ever, {UNBOUNDED}"
            try:
                v = solve_with_traps(averaged_over_policy(outcomes, chosen)).v
            except NotFiniteError as error:
                raise NotFiniteError.at(error.state, endless) from None
    else:
        check_finite(v, OVERFLOW)
    return v + mdp.terminal_values


def policy_probabilities(task: Any, policy: ArrayLike, stages: int | None) -> np.ndarray:
    """A policy for an MDP or an agent's task, checked, as (1, S, A) or (stages, S, A)."""
    clean, random = _checked(task, policy, stages)
    probs = clean if random else 1.0 * (clean[..., None] == np.arange(task.n_actions))
    return probs.reshape(-1, *task.allowed.shape)


def _checked(mdp: MDP, policy: ArrayLike, stages: int | None) -> tuple[np.ndarray, bool]:
    given = numeric("policy", policy)
    random = _is_random(mdp, given, stages)
    return _probabilities(mdp, given) if random else _actions(mdp, given), random


def _is_random(mdp: MDP, policy: np.ndarray, stages: int | None) -> bool:
    """Whether the policy holds probabilities. Only where H = S = A does its type decide."""
    S, A = mdp.allowed.shape
    actions = policy.shape in ((S,), (stages, S))
    probs = policy.shape in ((S, A), (stages, S, A))
    if not (actions or probs):
        staged = f", or by stage {(stages, S)} or {(stages, S, A)}" if stages else ""
        raise ValueError(
            f"policy must hold actions {(S,)} or probabilities {(S, A)}{staged}, "
            f"but has shape {policy.shape}."
        )
    return probs and not (actions and policy.dtype.kind in "iu")


def _actions(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    policy = np.where(mdp.terminal, 0, policy)
    valid = (policy >= 0) & (policy < mdp.n_actions) & (policy == np.floor(policy))
    _require(valid, policy, f"is not an action from 0 to {mdp.n_actions - 1}")
    actions = policy.astype(np.int32, order="C")
    _require(mdp.allowed[np.arange(mdp.n_states), actions], actions, "is forbidden in that state")
    return actions


def _probabilities(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    policy = np.where(mdp.terminal[:, None], 1 / mdp.n_actions, policy.astype(float))
    _require(policy >= 0, policy, "is not a probability")
    _require(mdp.allowed | (policy == 0), policy, "gives probability to a forbidden action")
    sums = policy.sum(axis=-1)
    _require(abs(sums - 1) <= TOLERANCE, sums, "should be 1", ".sum()")
    return np.ascontiguousarray(policy / sums[..., None])


def _require(valid: np.ndarray, values: np.ndarray, fault: str, suffix: str = "") -> None:
    if not valid.all():
        at = tuple(np.argwhere(~valid)[0])
        raise ValueError(f"policy[{', '.join(map(str, at))}]{suffix} = {values[at]} {fault}.")
