"""Rules that set an algorithm's parameters. All are explicit.

Numbers of lemmas, algorithms and sections are those of Mann (2012).
"""

import math
from typing import NamedTuple

from fastrl import checks
from fastrl.theory.arguments import formula

LARGEST_M = 2**53  # Beyond it a float no longer tells m samples from m + 1.


class Parameters(NamedTuple):
    """The `m` and the `epsilon1` that `RMax` and `DelayedQ` take."""

    m: int
    epsilon1: float


class Phases(NamedTuple):
    """Phased Q-learning's `phases`, its `m` samples of a pair in each, and its `calls` in all."""

    phases: int
    m: int
    calls: int


@formula
def delayed_q_parameters(
    n_pairs: int, gamma: float, epsilon: float, delta: float, reward_span: float = 1.0
) -> Parameters:
    """Return parameters with which Delayed Q-learning is (epsilon, delta)-PAC.

    Theorem 5.10's proof promises only 4 epsilon, so this is Lemma 5.13 at epsilon / 4 and delta / 4
    (correction E9). `reward_span` is the width of a range that holds every reward, 0 if episodes
    end, and 1 - gamma times every initial value.

    >>> fr.theory.delayed_q_parameters(60, gamma=0.5, epsilon=3, delta=0.05)
    Parameters(m=1965, epsilon1=0.125)
    """
    epsilon1 = delayed_q_epsilon1(gamma, epsilon / 4)
    m = _lemma_5_13(n_pairs, gamma, epsilon1, delta / 4, reward_span)
    return Parameters(_checked_m(m, gamma, epsilon, reward_span), epsilon1)


@formula
def r_max_parameters(
    n_states: int,
    n_pairs: int,
    gamma: float,
    epsilon: float,
    delta: float,
    reward_span: float = 1.0,
) -> Parameters:
    """Return parameters with which R-MAX is (epsilon, delta)-PAC.

        m = 8 span^2 ((S + 1) ln 2 + ln(2 P / delta)) / (epsilon^2 (1 - gamma)^4)
        epsilon1 = epsilon / 8

    Lemma 5.9 gives no constant; docs/theory.md derives this one. `reward_span` is as for
    `delayed_q_parameters`.

    >>> fr.theory.r_max_parameters(15, 60, gamma=0.9, epsilon=0.1, delta=0.05)
    Parameters(m=150988632, epsilon1=0.0125)
    """
    events = (n_states + 1) * math.log(2) + math.log(2 * n_pairs / delta)
    ratio = reward_span / epsilon / (1 - gamma) ** 2
    m = 8 * ratio * ratio * events
    return Parameters(_checked_m(m, gamma, epsilon, reward_span), epsilon / 8)


@formula
def delayed_q_epsilon1(gamma: float, epsilon: float) -> float:
    """Return epsilon (1 - gamma) / 3, as in the proof of Theorem 5.10. The slides invert it (E9).

    >>> fr.theory.delayed_q_epsilon1(gamma=0.5, epsilon=3)
    0.5
    """
    return epsilon * (1 - gamma) / 3


@formula
def delayed_q_m(
    n_pairs: int,
    gamma: float,
    epsilon1: float,
    delta: float,
    reward_span: float = 1.0,
    *,
    form: str = "mann",
) -> int:
    """Return an m that keeps Q >= Q* with probability 1 - 2 delta (Lemma 5.13).

    m = ln(P (1 + P k) / delta) k^2 / 2,  where k = span / (epsilon1 (1 - gamma))

    >>> fr.theory.delayed_q_m(60, gamma=0.9, epsilon1=0.1, delta=0.05)
    78949
    """
    if checks.choice("form", form, ("mann", "strehl")) == "strehl":
        delta /= 3
    return _round_up(_lemma_5_13(n_pairs, gamma, epsilon1, delta, reward_span))


@formula
def hoeffding_samples(epsilon: float, delta: float, reward_span: float = 1.0) -> int:
    """Return how many samples give a mean within epsilon with probability 1 - delta (Theorem 2.1).

    m = span^2 ln(2 / delta) / (2 epsilon^2)

    >>> fr.theory.hoeffding_samples(epsilon=0.1, delta=0.05)
    185
    """
    return _round_up((reward_span / epsilon) ** 2 * math.log(2 / delta) / 2)


@formula
def naive_bandit_pulls(n_arms: int, epsilon: float, delta: float, reward_span: float = 1.0) -> int:
    """Return the pulls of each arm that find an epsilon-optimal one with probability 1 - delta.

    m = 2 span^2 ln(2 K / delta) / epsilon^2: Hoeffding at epsilon / 2 and delta / K.

    >>> fr.theory.naive_bandit_pulls(6, epsilon=0.1, delta=0.05)
    1097
    """
    return hoeffding_samples(epsilon / 2, delta / n_arms, reward_span)


@formula
def median_elimination_pulls(
    n_arms: int, epsilon: float, delta: float, reward_span: float = 1.0
) -> list[int]:
    """Return the pulls of each remaining arm in each round of median elimination (correction E5).

    A round takes (4 span^2 / e^2) ln(3 / d) and keeps the better half, rounded up. e starts at
    epsilon / 4 and shrinks by 3/4; d starts at delta / 2 and halves.

    >>> fr.theory.median_elimination_pulls(4, epsilon=0.5, delta=0.05)
    [1226, 2495]
    """
    epsilon_1, delta_1 = epsilon / 4, delta / 2
    return [
        _round_up(4 * (reward_span / (epsilon_1 * 0.75**k)) ** 2 * math.log(3 * 2**k / delta_1))
        for k in range((n_arms - 1).bit_length())
    ]


@formula
def value_iteration_threshold(gamma: float, epsilon1: float) -> float:
    """Return the change in a sweep below which values are within epsilon1 of V* (correction E6).

    epsilon1 (1 - gamma) / gamma; infinite at gamma 0, where one sweep is enough.

    >>> fr.theory.value_iteration_threshold(gamma=0.5, epsilon1=0.1)
    0.1
    """
    return epsilon1 * (1 - gamma) / gamma if gamma else math.inf


@formula
def phased_q_parameters(
    n_pairs: int,
    gamma: float,
    epsilon: float,
    delta: float,
    reward_span: float = 1.0,
    *,
    printed: bool = False,
) -> Phases:
    """Return Phased Q-learning's parameters for epsilon-accurate action values (Observation 6.2).

        H = log_gamma(epsilon (1 - gamma) / (4 span)), rounded up and at least 1
        m = 32 H^2 span^2 ln(2 P H / delta) / (epsilon^2 (1 - gamma)^2)

    `printed=True` leaves out (1 - gamma)^2, as the dissertation does (correction E16).

    >>> fr.theory.phased_q_parameters(60, gamma=0.9, epsilon=0.1, delta=0.05)
    Phases(phases=57, m=12295541888, calls=42050753256960)
    """
    phases = 1
    if gamma and reward_span:
        exact = math.log(epsilon * (1 - gamma) / (4 * reward_span), gamma)
        phases = _round_up(round(exact, 9))  # A whole number must not be rounded up to the next.
    value_span = reward_span if printed else reward_span / (1 - gamma)
    m = _round_up(
        32 * (phases * value_span / epsilon) ** 2 * math.log(2 * n_pairs * phases / delta)
    )
    return Phases(phases, m, n_pairs * phases * m)


@formula
def let_tasks(n_states: int, n_actions: int, omega: float) -> int:
    """Return how many tasks LET1 and LET2 sample, from the proof of Theorem 7.5 (correction E18).

    tau = (2 S A / omega) ln(2 S / omega)

    >>> fr.theory.let_tasks(15, 4, omega=0.05)
    15353
    """
    return _round_up(2 * n_states * n_actions / omega * math.log(2 * n_states / omega))


def _lemma_5_13(n_pairs: int, gamma: float, epsilon1: float, delta: float, span: float) -> float:
    k = span / epsilon1 / (1 - gamma)
    return math.log(n_pairs * (1 + n_pairs * k) / delta) * k * k / 2


def _round_up(count: float) -> int:
    return max(1, math.ceil(count))


def _checked_m(m: float, gamma: float, epsilon: float, reward_span: float) -> int:
    if m > LARGEST_M:
        raise ValueError(
            f"epsilon={epsilon:g} with a reward range of width {reward_span:g} at gamma={gamma:g} "
            f"needs m = {m:.3g}, above the limit of 2^53. epsilon is in reward units: raise it, "
            "lower gamma, or give m in place of delta."
        )
    return _round_up(m)
