"""The expected discounted reward of an episode, which at gamma 1 is its total reward."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastrl.criteria.base import Criterion
from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning import Solution, evaluate, losses, optimal
from fastrl.planning.reference import exact_solution, random_losses
from fastrl.planning.tables import (
    averaged_over_policy,
    bellman_residuals,
    policy_value,
    with_rewards,
)
from fastrl_kernels.planning.linear import ROUNDOFF
from fastrl_kernels.scoring.scorer import Scorer, mistake_level, new_scorer

# Errors in a policy's gap V* - V, as shares of epsilon.
_SCORER_ROUNDING = 8192 * ROUNDOFF  # The scorer's own, for each step of the effective horizon.
_NEGLIGIBLE = 1e-8  # A common bound for all states serves if it is below this.
_MOST_ALLOWED = 1e-3  # Above this, a gap that is within its error of epsilon is undecidable.


class Discounted(Criterion):
    """A step's regret is V*(s) - Q*(s, a), and it is a mistake if V*(s) - V(s) exceeds epsilon."""

    name = "discounted"
    mistake_kernel = staticmethod(mistake_level)

    def __init__(self, mdp: MDP, horizon: int | None = None) -> None:
        super().__init__(mdp, horizon)
        self._thresholds: dict[float, np.ndarray] = {}

    @property
    def solution(self) -> Solution | None:
        """The reference solution, or None if its values are not finite."""
        return optimal(self.mdp)

    @cached_property
    def optimal_value(self) -> float | None:
        return None if self.solution is None else float((self.mdp.start * self.solution.v).sum())

    @property
    def gaps(self) -> np.ndarray:
        return self.mdp.derived(_gaps)

    def policy_values(self, policy: ArrayLike) -> np.ndarray:
        return evaluate(self.mdp, policy)

    def start_value(self, probs: np.ndarray) -> float:
        mdp, first = self.mdp, np.zeros(self.mdp.n_states, np.int32)
        v = policy_value(averaged_over_policy(mdp.outcomes, probs), mdp.gamma, first)
        starts = mdp.outcomes.start_state
        return sum((mdp.start[starts] * v[starts]).tolist())

    def losses(self, policies: np.ndarray) -> np.ndarray:
        return losses(self.mdp, policies)

    def random_losses(self, probs: np.ndarray) -> np.ndarray:
        return random_losses(self.mdp, probs)

    def check_q(self) -> None:
        pass

    @property
    def optimal_q(self) -> np.ndarray:
        assert self.solution is not None
        return self.solution.q[None]

    def check(self, epsilon: float | None) -> None:
        if epsilon and self.mdp.gamma == 1:
            raise ValueError(
                "epsilon needs gamma below 1, since mistakes compare discounted values. Or give a "
                'horizon, or criterion="average".'
            )

    def new_scorer(self, *epsilons: float) -> Scorer:
        each = [self.thresholds(epsilon) for epsilon in epsilons] or [np.empty((0, 2))]
        thresholds = frozen(np.stack(each, axis=1))
        return new_scorer(self.mdp.outcomes, self.gaps, self.mdp.gamma, thresholds)

    def allows_mistakes(self, epsilon: float) -> bool:
        starts = self.mdp.outcomes.start_state
        limits = self.thresholds(epsilon)[starts, 0]
        if (self.gaps[starts].max(axis=1) > limits).any():
            return True
        return bool((self.mdp.derived(_worst_losses) > limits).any())

    def thresholds(self, epsilon: float) -> np.ndarray:
        """(S, 2): a policy's computed gap is no mistake up to the first, and one above the second.

        The second is epsilon plus a bound on the gap's error. The first is the same, so that a gap
        of exactly epsilon is no mistake, unless that error is large: then it is epsilon less it.
        """
        if epsilon not in self._thresholds:
            errors = self._gap_errors(epsilon)
            low = np.where(errors > _MOST_ALLOWED * epsilon, epsilon - errors, epsilon + errors)
            self._thresholds[epsilon] = frozen(np.column_stack([low, epsilon + errors]))
        return self._thresholds[epsilon]

    def _gap_errors(self, epsilon: float) -> np.ndarray:
        """A bound (S,) on the error in the computed gap of any policy whose gap is near epsilon.

        Let `gaps` be within d of minus the advantages under the computed V*, and let W be the
        optimal values for the rewards d - share * gaps. Then a computed gap x is off by at most
        2 W + share * x. The penalty keeps W clear of states that no good policy enters.
        """
        outcomes, gamma, solution = self.mdp.outcomes, self.mdp.gamma, self.solution
        assert solution is not None and gamma < 1
        advantage, rounding, _ = bellman_residuals(outcomes, gamma, solution.v)
        d, share = abs(self.gaps + advantage) + rounding, _SCORER_ROUNDING / (1 - gamma)
        w = np.full(solution.v.size, d.max() / (1 - gamma))
        if w[0] > _NEGLIGIBLE * epsilon:
            w = exact_solution(with_rewards(outcomes, d - share * self.gaps), gamma).v
        return 2 * w + share * epsilon


def _gaps(mdp: MDP) -> np.ndarray:
    if (solution := optimal(mdp)) is None:
        return frozen(np.zeros(mdp.allowed.shape))
    return frozen(np.where(mdp.outcomes.allowed, solution.v[:, None] - solution.q, 0.0))


def _worst_losses(mdp: MDP) -> np.ndarray:
    """The most that any policy loses in each start state."""
    worst = exact_solution(with_rewards(mdp.outcomes, mdp.derived(_gaps)), mdp.gamma)
    return frozen(worst.v[mdp.outcomes.start_state])
