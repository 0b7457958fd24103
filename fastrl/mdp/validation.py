"""What probabilities and rewards must satisfy, whether they come dense or as outcomes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.mdp.arguments import ROUNDING, TOLERANCE
from fastrl.mdp.space import Space


class BuildOptions(NamedTuple):
    """The arguments of `MDP` that decide which rows are checked, and how."""

    terminal: Any
    terminal_values: Any
    allowed: Any
    bernoulli: bool
    normalize: bool

    @classmethod
    def checked(
        cls, terminal: Any, terminal_values: Any, allowed: Any, bernoulli: Any, normalize: Any
    ) -> "BuildOptions":
        flags = checks.flag("bernoulli", bernoulli), checks.flag("normalize", normalize)
        return cls(terminal, terminal_values, allowed, *flags)


class PairError(ValueError):
    """A fault in one pair. A reader of files looks its row up from `pair` and `outcome`."""

    def __init__(self, message: str, pair: int = 0, outcome: int | None = None) -> None:
        super().__init__(message)
        self.pair = int(pair)
        self.outcome = outcome


def check_probabilities(
    space: Space, probability: np.ndarray, locate: Callable[[int], tuple[int, int]]
) -> None:
    """Refuse a NaN or a negative. `locate` gives the pair and next state of a flat index."""
    if not probability.min(initial=0.0) >= 0:
        at = int(np.argmin(probability >= 0))
        pair, next_state = locate(at)
        raise PairError(
            f"The probability that {space.pair(pair)} leads to {space.state(next_state)} is "
            f"{probability.flat[at]}. It must be from 0 to 1.",
            pair,
            at,
        )


def check_rewards(
    space: Space, reward: np.ndarray, bernoulli: bool, pair_of: Callable[[int], int]
) -> None:
    """Refuse a reward that cannot be paid. `pair_of` gives the pair of a flat index."""
    valid = (reward >= 0) & (reward <= 1) if bernoulli else np.isfinite(reward)
    if not valid.all():
        at = int(valid.argmin())
        rule = "from 0 to 1, as the mean of a Bernoulli draw" if bernoulli else "finite"
        raise PairError(
            f"The reward of {space.pair(pair_of(at))} is {reward.flat[at]}. "
            f"It must be {rule}, or -inf to forbid the pair.",
            pair_of(at),
            at,
        )


def check_terminal_rewards(
    space: Space, terminal: np.ndarray, state: np.ndarray, reward: np.ndarray
) -> None:
    """Refuse rewards R(s) that put a prize or a penalty on a terminal state, which never pays.

    `state` and `reward` list the rewards of the allowed pairs and of the terminal states. A
    terminal state's reward is a placeholder if it is 0 or what at least half of the others pay.
    """
    finite = np.isfinite(reward)
    state, reward = state[finite], reward[finite]
    by_state = np.zeros(space.n_states)
    by_state[state] = reward
    if (by_state[state] != reward).any():
        return
    paid, counts = np.unique(by_state[~terminal], return_counts=True)
    prizes = terminal & ~np.isin(by_state, [0, *paid[2 * counts >= counts.sum()]])
    if prizes.any():
        s = prizes.argmax()
        raise ValueError(
            f"The reward {by_state[s]:g} of {space.state(s)} would never be paid, because the "
            "state is terminal. Give terminal_values, of shape (S,), for what terminal states "
            "are worth, or terminal_values=0 to ignore their rewards."
        )


def divisors(space: Space, sums: np.ndarray, normalize: bool) -> np.ndarray | None:
    """What to divide each pair's probabilities by, given their sums; None if all sum to 1."""
    error = np.abs(sums - 1)
    worst = error.max()
    if worst <= ROUNDING:
        return None
    if not (valid := (sums > 0) & (sums < np.inf) if normalize else error <= TOLERANCE).all():
        pair = int(valid.argmin())
        raise wrong_sum(space, pair, sums.flat[pair])
    return np.where(error > ROUNDING, sums, 1.0)


def wrong_sum(space: Space, pair: int, total: float) -> PairError:
    hint = " If the action is impossible there, forbid it with allowed=." if total == 0 else ""
    if 0 < total < np.inf:
        hint = (
            " Look for a missing, repeated or misspelled outcome. If they are only rounded, "
            "truncated or counts, normalize=True rescales them."
        )
    message = f"The probabilities of {space.pair(pair)} sum to {total:.10g}, not 1.{hint}"
    return PairError(message, pair)
