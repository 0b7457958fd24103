"""The reward per step in the long run, where an episode's end leads to the start."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrl.criteria.base import Criterion
from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning import evaluate
from fastrl.planning.average import continuing, gains, solve_average
from fastrl.planning.tables import with_rewards
from fastrl_kernels.planning.policy_iteration import TIE
from fastrl_kernels.scoring.average import average_mistake_level, new_average_scorer
from fastrl_kernels.scoring.scorer import Scorer

_ROUNDING = 10 * TIE  # Of a gain, as a share of the mean size of the rewards that make it up.
_MOST_ALLOWED = 1e-3  # The share of epsilon that the optimal gain's rounding may take.


class _Reference(NamedTuple):
    gain: float
    rounding: float
    gaps: np.ndarray


class Average(Criterion):
    """A step's regret is g + b(s) - r - P b, for the optimal gain g and the optimal bias b.

    It is a mistake if the gain of the policy, from the step's state, is below g - epsilon.
    """

    name = "average"
    mistake_kernel = staticmethod(average_mistake_level)

    @property
    def _reference(self) -> _Reference:
        return self.mdp.derived(_reference)

    def check(self, epsilon: float | None) -> None:
        if self.mdp.gamma < 1 and self.mdp.terminal_values.any():
            raise ValueError(
                "A run pays each terminal value times gamma, but the average reward counts it in "
                "full. Use gamma=1, or put those values in the rewards."
            )
        rounding = self._reference.rounding
        if epsilon and rounding > _MOST_ALLOWED * epsilon:
            raise ValueError(
                f"epsilon = {epsilon:g} cannot be told from rounding error in the optimal gain of "
                f"{self.mdp.label!r}. Raise it to {2 * rounding / _MOST_ALLOWED:.1g} or more."
            )

    @property
    def optimal_value(self) -> float:
        return self._reference.gain

    @property
    def gaps(self) -> np.ndarray:
        return self._reference.gaps

    def policy_values(self, policy: ArrayLike) -> np.ndarray:
        return evaluate(self.mdp, policy, criterion="average")

    def losses(self, policies: np.ndarray) -> np.ndarray:
        outcomes, (gain, rounding, _) = self.mdp.derived(continuing), self._reference
        rows = np.require(policies, np.int32, ["C", "W"])
        loss = gain - gains(outcomes, outcomes.mean_reward, rows, [self.mdp.n_states])[:, 0]
        return np.where(loss > rounding, loss, 0.0)

    def new_scorer(self, *epsilons: float) -> Scorer:
        limits = np.multiply(epsilons or [np.inf], 1 + _ROUNDING)
        return new_average_scorer(self.mdp.outcomes, self._costs(), limits)

    def allows_mistakes(self, epsilon: float) -> bool:
        costs = self._costs() - epsilon * (1 + _ROUNDING)
        outcomes = with_rewards(self.mdp.derived(continuing), costs)
        highest_cost = solve_average(outcomes, _MOST_ALLOWED * epsilon).gain
        return bool((highest_cost[outcomes.start_state] > 0).any())

    def _costs(self) -> np.ndarray:
        """g - r, less the rounding of each, so that a gap of epsilon is no mistake."""
        rewards, (gain, rounding, _) = self.mdp.derived(continuing).mean_reward, self._reference
        return frozen((gain - rewards) - (rounding + _ROUNDING * abs(rewards)))


def _reference(mdp: MDP) -> _Reference:
    outcomes = mdp.derived(continuing)
    solution = solve_average(outcomes, 1e-8, exact=True)
    states = _reachable(mdp)
    gain = solution.gain[states]
    rounding = (
        _ROUNDING * gains(outcomes, abs(outcomes.mean_reward), solution.policy[None], states)[0]
    )
    best, worst = gain.argmax(), gain.argmin()
    if gain[best] - gain[worst] > rounding[best] + rounding[worst]:
        high, low = (mdp.dynamics.space.state(states[i]) for i in (best, worst))
        raise ValueError(
            f"The optimal gain of {mdp.label!r} is {gain[best]:.12g} in {high} but "
            f"{gain[worst]:.12g} in {low}, and a run can reach both. Average-reward scores need "
            "one optimal gain. Give that state a way out, or use another criterion."
        )
    gaps = solution.v[:, None] - solution.q
    gaps = np.where(outcomes.allowed & (gaps < np.inf), gaps, 0.0)
    return _Reference(float(gain[best]), float(rounding.max()), frozen(gaps))


def _reachable(mdp: MDP) -> np.ndarray:
    """The states in which some run can act."""
    from scipy.sparse import csgraph, csr_array

    outcomes, S = mdp.outcomes, mdp.n_states
    targets = np.where(outcomes.done, outcomes.start_state[0], outcomes.next_state).astype(np.int32)
    first = outcomes.first[:: mdp.n_actions].astype(np.int32)
    graph = csr_array((np.ones(targets.size), targets, first), shape=(S, S))
    steps = csgraph.dijkstra(graph, indices=outcomes.start_state, min_only=True)
    return np.flatnonzero(steps < np.inf)
