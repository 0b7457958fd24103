"""The average reward of any MDP, in which an episode's end leads to the start."""

import numpy as np
from numpy.typing import ArrayLike

from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning.solution import OVERFLOW, AverageSolution, NotFiniteError
from fastrl.planning.tables import (
    averaged_over_policy,
    bellman_residuals,
    policy_value,
    with_rewards,
)
from fastrl.planning.undiscounted import upper_margin
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.average import bias_policy_iteration
from fastrl_kernels.planning.gains import policy_gains
from fastrl_kernels.planning.linear import ROUNDOFF
from fastrl_kernels.planning.relative_values import relative_value_iteration

_MOST_PRUNING_ROUNDS = 50


def continuing(mdp: MDP) -> Outcomes:
    """The outcomes with gamma left out of terminal values, and state S after an episode's end."""
    if mdp.dynamics is not mdp.given_dynamics and mdp.gamma < 1:
        mdp = mdp.replace(gamma=1)
    outcomes = mdp.outcomes
    if not mdp.episodic:
        return outcomes
    mdp.require_start()
    restart = np.uint32(mdp.n_states)
    return outcomes._replace(
        next_state=frozen(np.where(outcomes.done, restart, outcomes.next_state))
    )


def solve_average(outcomes: Outcomes, tol: float, exact: bool = False) -> AverageSolution:
    """Sweep while that converges fast, and go on by policy iteration if need be, or if `exact`.

    `outcomes` come from `continuing`.
    """
    S, A = outcomes.allowed.shape
    gain, v, q, policy = np.empty(S + 1), np.empty(S + 1), np.empty((S, A)), np.zeros(S, np.int32)
    bound, iterations = relative_value_iteration(outcomes, tol, gain, v, q, policy)
    if exact or not bound <= tol:
        try:
            bound, rounds = bias_policy_iteration(outcomes, gain, v, q, policy)
        except OverflowError:
            raise NotFiniteError(f"The bias is not finite: {OVERFLOW}.") from None
        iterations += rounds
        if not bound <= tol:
            bound = min(bound, _error_bound(outcomes, gain, v, policy))
    return AverageSolution(v[:S], q, policy, bound, iterations, gain[:S])


def gains(
    outcomes: Outcomes, rewards: np.ndarray, policies: np.ndarray, states: ArrayLike
) -> np.ndarray:
    """The gains (policies, states) in distinct states, of which S stands for the start.

    `policies` holds int32 actions (policies, S), or one policy's probabilities (1, S, A).
    """
    random, roots = policies.ndim == 3, np.array(states, np.uint32)
    actions = np.full(policies.shape[:2], MIXED, np.int32) if random else policies
    probs, out = policies[0] if random else np.empty((0, 0)), np.empty((len(policies), roots.size))
    policy_gains(outcomes, rewards, actions, probs, roots, out)
    return out


def _error_bound(outcomes: Outcomes, gain: np.ndarray, v: np.ndarray, policy: np.ndarray) -> float:
    """A bound on the error in a gain that may differ by state. `gain` and v are (S + 1,).

    No policy earns more than the upper bound, and `policy` earns at least the lower one.
    """
    table = with_restart_state(outcomes)
    policy = np.append(policy, np.int32(0))
    chosen = np.arange(table.allowed.shape[1]) == policy[:, None]
    costs = averaged_over_policy(with_rewards(table, -table.mean_reward), chosen)
    above = _excess(table, gain, v, policy)
    below = _excess(costs, -gain, -v, np.zeros_like(policy))
    return max(above, below) * (1 + 8 * ROUNDOFF)


def with_restart_state(outcomes: Outcomes) -> Outcomes:
    """An ordinary table of S + 1 states. The first action of the last leads to the start."""
    A, starts = outcomes.allowed.shape[1], outcomes.start_state.size
    size = outcomes.done.size + starts
    return outcomes._replace(
        first=frozen(np.append(outcomes.first, np.full(A, size))),
        next_state=frozen(np.append(outcomes.next_state, outcomes.start_state)),
        probability=frozen(np.append(outcomes.probability, outcomes.start_probability)),
        reward=frozen(np.append(outcomes.reward, np.zeros(starts))),
        done=frozen(np.zeros(size, bool)),
        mean_reward=frozen(np.vstack([outcomes.mean_reward, np.zeros(A)])),
        allowed=frozen(np.vstack([outcomes.allowed, np.arange(A) == 0])),
    )


def _excess(table: Outcomes, gain: np.ndarray, v: np.ndarray, policy: np.ndarray) -> float:
    """A bound on how much more than `gain` any policy earns.

    Take u >= gain with P u <= u at all pairs, and let e bound r + P v - v - gain at the pairs that
    can recur. Then no policy earns more than u + e (Puterman, 1994, section 9.1).
    """
    unpaid = with_rewards(table, np.zeros(1))
    drift, rounding, leave_prob = bellman_residuals(unpaid, 1.0, gain)
    slack = 2 * (abs(drift) + rounding) + 4 * ROUNDOFF * leave_prob * abs(gain)[:, None]
    width = policy_value(with_rewards(unpaid, np.where(rounding > 0, slack, 0.0)), 1.0, policy)
    margin = min(upper_margin(unpaid, gain, width), np.ptp(gain))
    advantage, rounding, _ = bellman_residuals(table, 1.0, v)
    excess = advantage - gain[:, None] + rounding + 2 * ROUNDOFF * abs(gain)[:, None]
    recurring = _may_recur(table, gain, 2 * margin)
    # The restart takes no time, and comes at most once a step.
    restart = max(advantage[-1, 0] + rounding[-1, 0], 0.0) if recurring[-1, 0] else 0.0
    return float(margin + excess[:-1][recurring[:-1]].max(initial=0.0) + restart)


def _may_recur(table: Outcomes, gain: np.ndarray, margin: float) -> np.ndarray:
    """A mask (S, A) that holds every pair which some policy takes for ever.

    Such a pair stays within a strongly connected component of such pairs, across which the gain
    differs by at most `margin`.
    """
    from scipy.sparse import csgraph, csr_array

    S, A = table.allowed.shape
    pair = np.arange(S * A).repeat(np.diff(table.first))
    source, target, kept = pair // A, table.next_state, table.allowed.flatten()
    kept[pair[abs(gain[target] - gain[source]) > margin]] = False
    for _ in range(_MOST_PRUNING_ROUNDS):
        edges = kept[pair]
        graph = csr_array((np.ones(edges.sum()), (source[edges], target[edges])), shape=(S, S))
        component = csgraph.connected_components(graph, connection="strong")[1]
        leaving = pair[edges & (component[source] != component[target])]
        if not leaving.size:
            break
        kept[leaving] = False
    return kept.reshape(S, A)
