"""What every optimality criterion provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastrl.mdp import MDP
from fastrl_kernels.engine.state import NO_STAGES, Stages
from fastrl_kernels.scoring.scorer import Scorer


class Criterion(ABC):
    """A criterion applied to one MDP. Making one solves nothing, and threads may share it.

    A policy has a row for each state or, if it depends on the stage, for each stage and state.
    """

    name: ClassVar[str]
    # The entry that the loop asks for a verdict. It takes the arguments of `scorer.mistake_level`,
    # unless the criterion has `stages`. Wrap it in `staticmethod`.
    mistake_kernel: ClassVar[Callable[..., Any]]

    def __init__(self, mdp: MDP, horizon: int | None = None) -> None:
        mdp.require_start()
        self.mdp, self.horizon = mdp, horizon

    def check(self, epsilon: float | None) -> None:  # noqa: B027
        """Raise a ValueError if runs on this MDP cannot be scored, or their mistakes counted."""

    @property
    @abstractmethod
    def optimal_value(self) -> float | None:
        """The optimal value at the start, or None if it is not finite."""

    @property
    def uniform_value(self) -> float | None:
        """The value at the start of choosing among the allowed actions at random, if finite."""
        return self.mdp.derived(_UniformValue(type(self), self.horizon))

    def start_value(self, probs: np.ndarray) -> float:
        """The value at the start of action probabilities (S, A). It may not be finite."""
        return math.fsum(self.mdp.start * self.policy_values(probs))

    @property
    @abstractmethod
    def gaps(self) -> np.ndarray:
        """The regret (S, A) of one step, read-only.

        It is 0 on pairs that cannot be taken, and everywhere if there is no `optimal_value` or if
        `stages` has the regret.
        """

    @property
    def stages(self) -> Stages:
        """The regret of a step by its stage, if it depends on that."""
        return NO_STAGES

    @abstractmethod
    def policy_values(self, policy: ArrayLike) -> np.ndarray:
        """The values (S,) of a policy, which is actions or their probabilities."""

    @abstractmethod
    def losses(self, policies: np.ndarray) -> np.ndarray:
        """The optimal value less each policy's, at the start: (runs, rows) actions -> (runs,)."""

    def random_losses(self, probs: np.ndarray) -> np.ndarray:
        """The same for probabilities: (runs, rows, A) -> (runs,)."""
        values = np.array([self.start_value(each) for each in probs])
        return np.maximum(np.float64(self.optimal_value) - values, 0.0)

    def check_q(self) -> None:
        """Raise a ValueError if there can be no `optimal_q`."""
        raise ValueError(
            f'The criterion "{self.name}" fixes Q* only up to a constant, so "q_error" has no '
            'meaning. Record "loss".'
        )

    @property
    def optimal_q(self) -> np.ndarray:
        """Q* (stages or 1, S, A), if `check_q` passes and there is an `optimal_value`."""
        raise NotImplementedError

    @abstractmethod
    def new_scorer(self, *epsilons: float) -> Scorer:
        """One run's state for deciding on mistakes, for some rising epsilons or none."""

    @abstractmethod
    def allows_mistakes(self, epsilon: float) -> bool:
        """Whether some policy is worse than epsilon-optimal in a start state."""


@dataclass(frozen=True)
class _UniformValue:
    """A function of the MDP that `mdp.derived` can remember."""

    kind: type[Criterion]
    horizon: int | None

    def __call__(self, mdp: MDP) -> float | None:
        allowed = mdp.allowed | mdp.terminal[:, None]
        value = self.kind(mdp, self.horizon).start_value(allowed / allowed.sum(axis=1)[:, None])
        return value if math.isfinite(value) else None
