"""Claims, and the evidence that decides them.

    check("R-MAX earns more than Q-learning", greater(r_max_totals, q_learning_totals))

A check must hold. A report is a published claim that need not: its verdict is shown, and fails
nothing. A timing is a report that depends on the computer.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from fastrl.results import intervals
from fastrl.results.report.text import format_number


class Evidence(NamedTuple):
    """A `value`, its interval `low` to `high`, what the claim `needs`, and whether that `holds`."""

    value: float
    low: float
    high: float
    needs: str
    holds: bool


class Claim(NamedTuple):
    """A statement in `text`, its `evidence`, any `published` figure, and `why` it may not hold.

    Its `kind` is the name of the function that made it.
    """

    kind: Literal["check", "report", "timing"]
    text: str
    evidence: Evidence
    published: str = ""
    why: str = ""


def check(text: str, evidence: Evidence, *, published: str = "") -> Claim:
    """A claim that must hold. `published` is the source's figure, such as "about 25"."""
    return Claim("check", text, evidence, published)


def report(text: str, evidence: Evidence, *, published: str = "", why: str = "") -> Claim:
    """A claim whose verdict is only shown, with the reason `why` if it does not hold."""
    return Claim("report", text, evidence, published, why)


def timing(text: str, evidence: Evidence, *, published: str = "") -> Claim:
    """A report about measured times, which differ between computers and between calls."""
    return Claim("timing", text, evidence, published)


def greater(a: ArrayLike, b: ArrayLike, confidence: float = 0.95) -> Evidence:
    """Welch's interval for mean(a) - mean(b) lies above 0."""
    value, low, high, _ = intervals.difference(a, b, confidence)
    needs = "difference > 0" + f" at {confidence:.0%}" * (confidence != 0.95)
    return Evidence(value, low, high, needs, low > 0)


def change(a: ArrayLike, b: ArrayLike) -> intervals.Estimate:
    """How far mean(a) lies above mean(b), as a share of the latter's size, for `within`."""
    return bootstrap(lambda means: (means[0] - means[1]) / abs(means[1]), [a, b])


def weakest(cases: Iterable[Evidence]) -> Evidence:
    """For a claim that something is large in every case: the case whose interval starts lowest."""
    return min(cases, key=lambda case: (case.holds, case.low))


def above(samples: ArrayLike, limit: float) -> Evidence:
    """The 95% interval of the samples' mean lies above `limit`."""
    return within(intervals.mean(samples), low=limit)


def below(samples: ArrayLike, limit: float) -> Evidence:
    """The 95% interval of the samples' mean lies below `limit`."""
    return within(intervals.mean(samples), high=limit)


def within(estimate: tuple[float, ...], low: float = -math.inf, high: float = math.inf) -> Evidence:
    """The interval of an estimate (value, its low end, its high end) lies between the limits."""
    value, start, end, low, high = map(float, (*estimate[:3], low, high))
    limits = [f"> {format_number(low)}"] if low > -math.inf else []
    limits += [f"< {format_number(high)}"] if high < math.inf else []
    holds = (low == -math.inf or start > low) and (high == math.inf or end < high)
    return Evidence(value, start, end, " and ".join(limits), holds)


def covers(estimate: tuple[float, ...], expected: float) -> Evidence:
    """The interval of an estimate (value, its low end, its high end) contains `expected`."""
    value, low, high = map(float, estimate[:3])
    needs = f"interval around {format_number(expected)}"
    return Evidence(value, low, high, needs, low <= expected <= high)


def observed(value: SupportsFloat, needs: str, holds: object) -> Evidence:
    """A single figure without an interval, such as a maximum over runs."""
    return Evidence(float(value), math.nan, math.nan, needs, bool(holds))


def equals(value: float, expected: float) -> Evidence:
    """An exact value is the expected one, within rounding."""
    close = math.isclose(value, expected, rel_tol=1e-9, abs_tol=1e-9)
    return observed(value, f"= {format_number(expected)}", close)


def share(flags: ArrayLike, confidence: float = 0.95) -> intervals.Estimate:
    """The share of true flags, with its exact interval, for `within` and `covers`."""
    return intervals.share(np.count_nonzero(flags), np.size(flags), confidence)


def bootstrap(
    statistic: Callable[[np.ndarray], Any], samples: Sequence[ArrayLike]
) -> intervals.Estimate:
    """A statistic of independent samples' means over their first axis, with its 95% interval."""
    rng, arrays = np.random.default_rng(0), [np.asarray(sample, float) for sample in samples]
    means = [[rng.choice(sample, len(sample)).mean(0) for sample in arrays] for _ in range(999)]
    low, high = np.quantile([statistic(np.array(drawn)) for drawn in means], [0.025, 0.975])
    value = statistic(np.array([sample.mean(0) for sample in arrays]))
    return intervals.Estimate(float(value), float(low), float(high))


def means_of(samples: ArrayLike, runs: int) -> intervals.Estimate:
    """The median and the central 95% of what a source's mean of so few runs would be."""
    means = np.random.default_rng(0).choice(np.asarray(samples), (9999, runs)).mean(axis=1)
    return intervals.Estimate(*map(float, np.quantile(means, [0.5, 0.025, 0.975])))


def resampled(
    statistic: Callable[[np.ndarray], Any],
    samples: Sequence[ArrayLike],
    needs: str,
    holds: Callable[[float], bool],
) -> Evidence:
    """The value of `bootstrap(statistic, samples)` and both ends of its interval pass a test."""
    estimate = bootstrap(statistic, samples)
    return Evidence(estimate.value, estimate.low, estimate.high, needs, all(map(holds, estimate)))
