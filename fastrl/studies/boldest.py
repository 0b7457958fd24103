"""The search for the boldest value whose failure rate is at most delta. It runs nothing itself.

A scan and a fit choose a candidate, and a sequential test on runs that they never saw confirms it.
Only that test bears on the guarantee. The levels of all its attempts sum to `ERROR`, so a value
that misses delta is returned with at most that probability, whatever the failure rates are.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

ERROR = 0.05
LEVELS = ERROR * np.array([0.7, 0.2, 0.06, 0.02, 0.01, 0.01])  # Of each attempt to confirm.
FIRST_RUNS = 12
MARGIN = 4  # The doublings beyond a value at which the scan must find no fault,
LEAST_SCAN = 10  # and the fewest that it covers.
FIT_ROUNDS = 3
BATCH_SHARE = 0.1  # Of the seeds, in each round of the fit and of a confirmation.
POWER = 0.55  # The first candidate is the boldest value that is this likely to be confirmed.
TOLERANCE = math.log2(1.1)
SLOPES = np.geomspace(0.5, 512, 11)[:, None, None]  # Of the log-odds of failure, per doubling.
GIVE_UP = -1.5  # The log-likelihood ratio at which the first confirmation fails.


class Trial(NamedTuple):
    """A request for the number of failures in new runs at one value."""

    place: int  # Among the values.
    runs: int
    stage: str


class RatioTest(NamedTuple):
    """Wald's sequential test of a `good` failure rate against a `bad` one.

    It passes once the log of their likelihood ratio reaches `upper`, and fails at `lower`. At the
    bad rate or any above it, it passes with probability at most exp(-upper) (Ville's inequality).
    """

    good: float
    bad: float
    lower: float
    upper: float

    def log_ratio(self, runs: int, failures: Any) -> Any:
        per_success = math.log((1 - self.good) / (1 - self.bad))
        return (runs - failures) * per_success + failures * math.log(self.good / self.bad)

    def chance(self, rates: np.ndarray) -> np.ndarray:
        """Wald's approximation to the probability of passing at these failure rates."""
        h = np.linspace(5.95, -5.95, 120)  # Each rate has an h at which ratio^-h has a mean of 1.
        success, failure = np.expm1(-h * self.log_ratio(1, 0)), np.expm1(-h * self.log_ratio(1, 1))
        chances = np.expm1(h * self.lower) / np.expm1(h * (self.lower - self.upper))
        return np.interp(rates, success / (success - failure), chances)


def runs_needed(delta: float) -> int:
    """The fewest runs that can show a failure rate below delta: all must succeed."""
    return math.ceil(math.log(ERROR) / math.log1p(-delta))


def provable_rate(delta: float, seeds: int) -> float:
    """A failure rate that so many runs usually tell from delta."""

    def excess(rate: float) -> float:
        divergence = special.rel_entr([rate, 1 - rate], [delta, 1 - delta]).sum()
        return seeds * divergence + 1.3 * math.log(ERROR)

    return optimize.brentq(excess, delta / 4, delta) if excess(delta / 4) > 0 else delta / 4


class BoldestSearch:
    """One cell's search over values in order from bold to safe.

    Args:
        doublings: How far each value lies from the boldest, on a scale of log2.
        delta: The most that the failure rate may be.
        seeds: About how many runs may be spent on confirming a value.
    """

    def __init__(self, doublings: np.ndarray, delta: float, seeds: int) -> None:
        self.doublings, self.delta, self.seeds = doublings, delta, seeds
        self.runs, self.failures = np.zeros((2, len(doublings)), int)
        self.limit = len(doublings)  # The first place that cannot be run. The caller may lower it.
        whole = np.searchsorted(doublings, np.arange(doublings[-1]) - 0.01)
        self._scanned: list[int] = np.unique(np.append(whole, self.limit - 1)).tolist()
        self._screened: dict[int, bool] = {}
        self._most_runs = max(4 * seeds, 10 * runs_needed(delta))  # In one confirmation.
        self._batch = max(math.ceil(BATCH_SHARE * seeds), runs_needed(delta) // 2)

    def steps(self) -> Generator[Trial, int, int | None]:
        """Yields trials, is sent their failures, and returns the place of the value or None."""
        first, good = 0, provable_rate(self.delta, self.seeds)
        for attempt, level in enumerate(LEVELS):
            if not (places := (yield from self._scan(first))):
                break
            test = RatioTest(good, self.delta, GIVE_UP * (attempt + 1), -math.log(level))
            yield from self._fit(places, test, 0 if attempt else FIT_ROUNDS)
            place = self._candidate(places, test, 1 - (1 - POWER) / 2**attempt)
            if (yield from self._confirm(place, test)):
                return (yield from self._go_bolder(range(places.start, place + 1), test))
            first = min(place + 1, self.limit - 1)
        return None

    def _try(self, place: int, runs: int, stage: str) -> Generator[Trial, int, int]:
        failures = yield Trial(place, runs, stage)
        self.runs[place] += runs
        self.failures[place] += failures
        return failures

    def _scan(self, first: int) -> Generator[Trial, int, range]:
        """Double the value from `first` on. Returns the last stretch in which none was rejected."""
        start, since, found = first, None, range(0)
        for place in (place for place in self._scanned if first <= place < self.limit):
            if not (yield from self._screen(place)):
                start, since = place + 1 if place < self.limit else start, None
                continue
            found = range(start, place + 1)
            since = self.doublings[place] if since is None else since
            if self.doublings[place] + 0.01 >= max(since + MARGIN, LEAST_SCAN):
                break
        while not found and start < self.limit:  # Bisect what a lowered limit left untried.
            place = (start + self.limit) // 2
            if (yield from self._screen(place)):
                found = range(start, place + 1)
            elif place < self.limit:
                start = place + 1
        return found

    def _screen(self, place: int) -> Generator[Trial, int, bool]:
        """A quick test of half the odds of delta against twice those odds, slow to reject."""
        good, bad = special.expit(special.logit(self.delta) + np.log([0.5, 2]))
        test = RatioTest(good, bad, -math.log(300), math.log(10))
        while place not in self._screened:
            runs = int(self.runs[place])
            ratio = test.log_ratio(runs, self.failures[place])
            if not test.lower < ratio < test.upper or runs >= 4 * runs_needed(self.delta):
                self._screened[place] = ratio > -test.upper
            else:
                to_pass = math.ceil((test.upper - ratio) / test.log_ratio(1, 0))
                size = max(min(to_pass, runs if ratio > 0 else runs // 2), FIRST_RUNS)
                yield from self._try(place, size, "scan")
        return self._screened[place] and place < self.limit

    def _fit(self, places: range, test: RatioTest, rounds: int) -> Generator[Trial, int, None]:
        """Run where it is least clear whether a value would be confirmed."""
        for done in range(4 * FIT_ROUNDS):
            doubts = abs(self._chances(places, test) - 0.5)
            # A rate that jumps is bisected further, down to neighbouring values.
            jumps = (self.failures[places] > 4 * self.delta * self.runs[places]).any()
            if doubts.min() > 0.4 or (done >= rounds and not jumps):
                return
            yield from self._try(places[doubts.argmin()], self._batch, "fit")

    def _candidate(self, places: range, test: RatioTest, power: float) -> int:
        chances = self._chances(places, test)
        return places[np.argmax(chances >= min(power, 0.99 * chances[-1]))]

    def _chances(self, places: range, test: RatioTest) -> np.ndarray:
        """The posterior probability that each value would pass the test.

        The log-odds of failure are taken to fall along a line, of unknown slope, that crosses delta
        at an unknown value. A rate far above delta only says that the line is at least that high.
        """
        near = range(max(places.start - 1, 0), places.stop)
        x, runs, failures = self.doublings[near], self.runs[near], self.failures[near]
        before = x[0] - np.linspace(4, 0.01, 8 * (places.start == 0))
        crossings = np.concatenate([before, (x[1:] + x[:-1]) / 2, x[-1:] + 0.01])
        rates = special.expit(special.logit(self.delta) - SLOPES * (x - crossings[:, None]))
        rates = rates.clip(self.delta / 100, 0.999)
        tried = runs > 0
        runs, failures = runs[tried], failures[tried]
        ceilings = np.where(failures > 3 * self.delta * runs, failures / runs, 1)
        fitted = np.minimum(rates[..., tried], ceilings)
        logs = (failures * np.log(fitted) + (runs - failures) * np.log1p(-fitted)).sum(axis=-1)
        weights = special.softmax(logs)
        return (weights[..., None] * test.chance(rates[..., -len(places) :])).sum(axis=(0, 1))

    def _confirm(self, place: int, test: RatioTest) -> Generator[Trial, int, bool]:
        """Whether new runs pass the test."""
        ratio, runs = 0.0, 0
        while test.lower < ratio < test.upper and runs < self._most_runs:
            failures = yield from self._try(place, self._batch, "confirm")
            ratio += test.log_ratio(self._batch, failures)
            runs += self._batch
        return ratio >= test.upper

    def _go_bolder(self, places: range, test: RatioTest) -> Generator[Trial, int, int]:
        """From the last place, which has passed, go on while a value over 10% bolder is likely to.

        Tests that stop at the first failure can share one level (fixed-sequence testing).
        """
        while True:
            place = self._candidate(places, test, POWER)
            near = self.doublings[places[-1]] - self.doublings[place] <= TOLERANCE
            if near or not (yield from self._confirm(place, test)):
                return places[-1]
            places = range(places.start, place + 1)
