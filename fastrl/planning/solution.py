"""What planning returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np


class Solution(NamedTuple):
    """An MDP's optimal values and a policy that attains them.

    With a horizon H, each array has a first axis of H stages: row t is for H - t steps to go.
    """

    v: np.ndarray
    """(S,) V*, which is `terminal_values` in terminal states. At gamma 1 it may be -inf."""
    q: np.ndarray
    """(S, A) Q*, which is -inf for forbidden pairs and V* in terminal states."""
    policy: np.ndarray
    """(S,) int32, an action with q[s, policy[s]] == v[s] == max(q[s])."""
    error_bound: float
    """A proven bound on max |v - V*|, rounding included."""
    iterations: int
    """Rounds of the method: backups, policy evaluations or stages."""


class AverageSolution(NamedTuple):
    """An MDP's optimal average reward, and a bias-optimal policy.

    An episode's end leads to the start, so a terminal state has the start's gain and bias.
    """

    v: np.ndarray
    """(S,) the policy's bias: the expected total of reward less gain."""
    q: np.ndarray
    """(S, A) r - gain + P v, or -inf for a pair that is forbidden or lowers the gain."""
    policy: np.ndarray
    """(S,) int32, an action with q[s, policy[s]] == v[s] == max(q[s])."""
    error_bound: float
    """A proven bound on the error in `gain`, rounding included."""
    iterations: int
    """Backups and policy evaluations."""
    gain: np.ndarray
    """(S,) the optimal reward per step in the long run."""


class NotFiniteError(ValueError):
    """A state's value is infinite, undefined, or too large for float64."""

    state: int | None = None

    @classmethod
    def at(cls, state: int | None, reason: str) -> "NotFiniteError":
        error = cls(f"The value of state {state} is not finite: {reason}.")
        error.state = state
        return error


@contextmanager
def naming_states(describe: Callable[[int], str]) -> Iterator[None]:
    """Let a `NotFiniteError` in the block call its state as `describe` does."""
    try:
        yield
    except NotFiniteError as error:
        if error.state is not None:
            error.args = (str(error).replace(f"state {error.state}", describe(error.state), 1),)
        raise


def check_finite(v: np.ndarray, reason: str) -> None:
    """Name the first state whose value is not finite. `v` is (S,) or (stages, S)."""
    finite = np.isfinite(v)
    if not finite.all():
        raise NotFiniteError.at(int(np.argwhere(~finite)[0, -1]), reason)


OVERFLOW = "it overflows float64. Scale the rewards down"
