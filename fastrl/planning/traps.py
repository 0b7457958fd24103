"""Values of minus infinity at gamma 1.

A trap is a state from which every policy may go on paying or earning for ever.
"""

import numpy as np

from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.mdp.dynamics import OutcomeTable
from fastrl.planning.discounted import initial_arrays
from fastrl.planning.solution import NotFiniteError, Solution
from fastrl.planning.tables import with_rewards
from fastrl.planning.undiscounted import UNBOUNDED, solve_undiscounted
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.finite_policy import finite_policy, forbid_risky_pairs

_LEAST_LOSS = 1e-9  # A loop that loses a smaller share of its rewards' size counts as cancelling.


def solve_with_traps(outcomes: Outcomes) -> Solution:
    """The solution, in which traps and the pairs that may lead to one are worth minus infinity.

    It is an error if a trap's total may instead rise or have no limit, or if all states are traps.
    """
    safe, trapped = _without_traps(outcomes)
    if not trapped.any() or not safe.allowed.any():
        return solve_undiscounted(outcomes)
    _check_loops_lose(outcomes, trapped)
    v, q, policy, *_ = solution = solve_undiscounted(safe)
    v[trapped] = q[trapped] = -np.inf
    policy[trapped] = outcomes.allowed[trapped].argmax(axis=1)
    return solution


def _without_traps(outcomes: Outcomes) -> tuple[Outcomes, np.ndarray]:
    """The outcomes of the pairs that cannot lead to a trap, and the mask (S,) of the traps."""
    policy, trapped = initial_arrays(outcomes)[2], np.zeros(len(outcomes.allowed), dtype=bool)
    while True:
        finite_policy(outcomes, policy)
        if not (policy < 0).any():
            return outcomes, trapped
        allowed = outcomes.allowed.copy()
        forbid_risky_pairs(outcomes, policy, allowed)
        trapped |= policy < 0
        table = OutcomeTable(*outcomes[:5])
        kept = map(frozen, table.filtered(allowed.ravel().repeat(table.counts())))
        fields = dict(zip(table._fields, kept, strict=True), allowed=frozen(allowed))
        outcomes = with_rewards(outcomes._replace(**fields), outcomes.mean_reward)


def _check_loops_lose(outcomes: Outcomes, trapped: np.ndarray) -> None:
    """Refuse a loop among the traps that does not lose on average.

    With slightly higher rewards such a loop gains, which policy iteration detects once every state
    has one more action that ends the episode.
    """
    (S, A), table = outcomes.allowed.shape, OutcomeTable(*outcomes[:5])
    if not (outcomes.mean_reward[trapped] > 0).any():
        return
    state, action = np.divmod(pair := table.pairs(), A)
    reward = outcomes.mean_reward.ravel()[pair]
    raised, leaves = reward + _LEAST_LOSS * abs(reward), table.done | ~trapped[table.next_state]
    own = state, action, table.next_state, table.probability, raised, leaves
    exits = np.broadcast_arrays(np.arange(S), A, 0, 1.0, 0.0, True)
    s, a, t, p, r, done = (np.append(x[trapped[state]], y) for x, y in zip(own, exits, strict=True))
    try:
        solve_undiscounted(MDP.from_columns(s, a, t, p, r, 1.0, done=done).outcomes)
    except NotFiniteError as error:
        reason = f"a policy's rewards can go on for ever without a net loss, {UNBOUNDED}"
        raise NotFiniteError.at(error.state, reason) from None
