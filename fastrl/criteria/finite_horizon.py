"""The expected reward of an episode of at most H steps, with the MDP's discount."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastrl.criteria.base import Criterion
from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning import evaluate
from fastrl.planning.horizons import checked_horizon, solve_stages
from fastrl_kernels.engine.state import Stages
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.planning.linear import ROUNDOFF
from fastrl_kernels.scoring.episodes import can_exceed, episode_loss, stage_gaps, start_losses
from fastrl_kernels.scoring.scorer import Scorer, new_scorer
from fastrl_kernels.scoring.stationary import stationary_losses

MAX_GAPS = 2**27  # Entries in the tables of gaps, 1 GB.
MAX_WORK = 2**30  # Outcomes that are backed up to fill them, a few seconds.
MAX_FLAT_HORIZON = 2**11  # `stationary_losses` may pass over a state at each stage after its last.


class _Solved(NamedTuple):
    stages: Stages
    values: np.ndarray  # (S,): V* at the first stage
    scales: np.ndarray  # (S,): the sum of the sizes of its terms, which bounds its rounding


@dataclass(frozen=True)
class _Solver:
    """A function of the MDP that `mdp.derived` can remember, for one horizon."""

    horizon: int

    def __call__(self, mdp: MDP) -> _Solved:
        outcomes, n_pairs = mdp.stacked_outcomes, mdp.allowed.size
        gaps = np.empty((min(self.horizon, _most_tables(mdp)), n_pairs))
        values, scales = np.zeros((2, 2, mdp.n_states))
        n_tables, complete = stage_gaps(outcomes, mdp.gamma, self.horizon, gaps, values, scales)
        if not complete:
            raise _too_long(mdp, self.horizon)
        gaps = frozen(gaps if n_tables == len(gaps) else gaps[:n_tables].copy())
        stride = n_pairs if mdp.n_stages else 0
        stages = Stages(self.horizon, float(mdp.gamma), stride, gaps, float(gaps.max()))
        return _Solved(stages, values[0], scales[0])


class FiniteHorizon(Criterion):
    """A step's regret is gamma^h (V*_h(s) - Q*_h(s, a)), at stage h.

    A mistake is an episode that begins with a policy worth less than V*_0(s) - epsilon. Stages far
    enough from the end have the same gaps to rounding, and share one table.
    """

    name = "finite_horizon"
    mistake_kernel = staticmethod(episode_loss)
    horizon: int

    def check(self, epsilon: float | None) -> None:
        mdp, most = self.mdp, _most_tables(self.mdp)
        if self.horizon > most and mdp.n_stages is None:
            discounted_away = mdp.gamma < 1 and mdp.gamma**most < ROUNDOFF
            if not (discounted_away or mdp.episodic):
                raise _too_long(mdp, self.horizon)
            _ = self._solved  # It refuses now if the gaps do not converge in time.
        if epsilon:
            starts = mdp.stacked_outcomes.start_state
            largest = max(map(abs, mdp.reward_range)) * min(self.horizon, most) ** 2
            may_blur = 8 * ROUNDOFF * largest > 1e-3 * epsilon
            if may_blur and self._rounding[starts].max() > 1e-3 * epsilon:
                raise ValueError(
                    "epsilon cannot be told from the rounding error of the values at the start. "
                    "Raise epsilon, or lower the horizon or the largest rewards."
                )

    @property
    def optimal_value(self) -> float:
        return math.fsum(self.mdp.start * self._solved.values)

    @property
    def gaps(self) -> np.ndarray:
        return frozen(np.zeros(self.mdp.allowed.shape))

    @property
    def stages(self) -> Stages:
        return self._solved.stages

    def policy_values(self, policy: ArrayLike) -> np.ndarray:
        return evaluate(self.mdp, policy, horizon=self.horizon)[0]

    def start_value(self, probs: np.ndarray) -> float:
        return self.optimal_value - float(self.random_losses(probs[None])[0])

    def losses(self, policies: np.ndarray) -> np.ndarray:
        return self.mixed_losses(policies, np.zeros((len(policies), 0, self.mdp.n_actions)))

    def random_losses(self, probs: np.ndarray) -> np.ndarray:
        return self.mixed_losses(np.full(probs.shape[:2], MIXED, np.int32), probs)

    def check_q(self) -> None:
        checked_horizon(self.mdp, self.horizon)

    @cached_property
    def optimal_q(self) -> np.ndarray:
        return solve_stages(self.mdp, self.horizon).q

    def mixed_losses(self, actions: np.ndarray, probs: np.ndarray) -> np.ndarray:
        """The same, where an action may be MIXED, and is then drawn by `probs` (runs, rows, A)."""
        solved, out = self._solved, np.empty(len(actions))
        accuracy = 64 * ROUNDOFF * math.fsum(self.mdp.start * solved.scales)
        actions = np.require(actions, np.int32, ["C", "W"])
        probs = np.require(probs, float, ["C", "W"])
        outcomes, n_states = self.mdp.stacked_outcomes, self.mdp.n_states
        stationary = actions.shape[1] == n_states and not self.mdp.n_stages
        if stationary and self.horizon <= MAX_FLAT_HORIZON:
            stationary_losses(outcomes, solved.stages, actions, probs, accuracy, out)
        else:
            start_losses(outcomes, solved.stages, n_states, actions, probs, accuracy, out)
        return out

    def new_scorer(self, *epsilons: float) -> Scorer:
        """Its thresholds are the accuracy that a loss needs, and the loss that is a mistake."""
        accuracy = 64 * ROUNDOFF * self._solved.scales
        each = [np.column_stack([accuracy, self._limits(x)]) for x in epsilons or [np.inf]]
        limits = frozen(np.stack(each, axis=1))
        return new_scorer(self.mdp.stages[0].outcomes, self.gaps, self.mdp.gamma, limits)

    def allows_mistakes(self, epsilon: float) -> bool:
        outcomes, limits = self.mdp.stacked_outcomes, self._limits(epsilon)
        return can_exceed(outcomes, self.stages, limits)

    @property
    def _solved(self) -> _Solved:
        return self.mdp.derived(_Solver(self.horizon))  # type: ignore[arg-type]

    @property
    def _rounding(self) -> np.ndarray:
        """A bound (S,) on the error in the loss of a policy that is nearly optimal."""
        return 8 * ROUNDOFF * len(self.stages.gaps) * self._solved.scales

    def _limits(self, epsilon: float) -> np.ndarray:
        """The largest computed loss that is no mistake, so that one of exactly epsilon is none."""
        return epsilon * (1 + 1e-12) + self._rounding


def _most_tables(mdp: MDP) -> int:
    if mdp.n_stages:
        return mdp.n_stages
    work = mdp.outcomes.probability.size + mdp.allowed.size
    return max(min(MAX_GAPS // mdp.allowed.size, MAX_WORK // work), 1)


def _too_long(mdp: MDP, horizon: int) -> ValueError:
    return ValueError(
        f"A horizon of {horizon:,} is too long to score by stage on this MDP, whose limit is "
        f'{_most_tables(mdp):,}. Use a shorter one, or criterion="discounted" to keep it as a time '
        'limit that scores ignore, or criterion="average" without a horizon.'
    )
