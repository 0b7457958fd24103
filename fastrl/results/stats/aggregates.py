"""Statistics over all environments (Agarwal et al. 2021, Section 4). Each environment counts alike.

The statistics take counts, (runs, resamples), as `bootstrap` describes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.results import Results
from fastrl.results.labels import groups
from fastrl.results.stats import bootstrap, intervals, metrics, scores
from fastrl.results.stats.bootstrap import Statistic
from fastrl.results.stats.comparison import agent_pairs
from fastrl.results.stats.scores import Sample

STATS = {"iqm": "interquartile mean", "median": "median", "mean": "mean"}
THRESHOLDS = 100


def aggregate(
    results: Results, metric: str, stat: str, normalize: bool, confidence: float, resamples: int
) -> pa.Table:
    """See `Results.aggregate`."""
    checks.choice("stat", stat, STATS)
    samples = scores.by_agent(results, metric, normalize)
    make = {"iqm": _interquartile_means, "median": _medians, "mean": _means}[stat]
    found = np.hstack(_for_each_agent(samples, make, confidence, resamples))
    found = intervals.with_infinities(found)
    for agent, value in zip(samples, found[0], strict=True):
        if np.isinf(value):
            raise ValueError(
                f"{agent} has an infinite {metric} in so many runs that its {STATS[stat]} is "
                "infinite. performance_profile() and probability_of_improvement() allow for that."
            )
    return _table({"agent": list(samples)}, found)


def performance_profile(
    results: Results,
    metric: str,
    thresholds: ArrayLike | None,
    normalize: bool,
    better: str | None,
    confidence: float,
    resamples: int,
) -> pa.Table:
    """See `Results.performance_profile`."""
    samples = scores.by_agent(results, metric, normalize)
    sign = direction(metric, normalize, better)
    if thresholds is None:
        pooled = np.concatenate([sample.values for own in samples.values() for sample in own])
        at = np.sort(sign * _thresholds(sign * pooled)) + 0.0
    else:
        given = np.ravel(np.asarray(thresholds, object))
        if not len(at := np.unique([float(checks.number("A threshold", x)) for x in given])):
            raise ValueError("thresholds is empty. Give some scores, or leave it out.")

    def make(agents: list[list[np.ndarray]]) -> Statistic:
        return _shares_above([sign * np.concatenate(own) for own in agents], sign * at)

    found = np.hstack(_for_each_agent(samples, make, confidence, resamples))
    agents = [agent for agent in samples for _ in at]
    return _table({"agent": agents, "threshold": np.tile(at, len(samples))}, found.clip(0, 1))


def probability_of_improvement(
    results: Results,
    metric: str,
    a: Any,
    b: Any,
    better: str | None,
    confidence: float,
    resamples: int,
) -> pa.Table:
    """See `Results.probability_of_improvement`."""
    pairs = agent_pairs(results, a, b)
    chosen = results.select(agent={agent for pair in pairs for agent in pair})
    samples, sign = scores.by_agent(chosen, metric, False), direction(metric, False, better)
    found = []
    for pair in pairs:
        first, second = (samples[agent] for agent in pair)
        both = [*first, *second]
        same_seeds = all(np.array_equal(sample.seeds, both[0].seeds) for sample in both)
        by_seed = same_seeds and any(map(bootstrap.linked_by_seed, (first, second)))
        statistic = _improvement([sign * sample.values for sample in both])
        sizes = [len(sample.seeds) for sample in both]
        found.append(np.array(bootstrap.interval(statistic, sizes, by_seed, confidence, resamples)))
    return _table(dict(zip("ab", zip(*pairs, strict=True), strict=True)), np.hstack(found))


def direction(metric: str, normalize: bool, better: str | None) -> int:
    """1 if larger scores are better, and -1 if smaller ones are."""
    if normalize and better not in (None, "larger"):
        raise ValueError(f"A normalised score is better if larger, so leave out better={better!r}.")
    return 1 if normalize or metrics.larger_is_better(metric, better) else -1


def _table(labels: dict[str, Any], found: np.ndarray) -> pa.Table:
    numbers = (pa.array(row, mask=np.isnan(row)) for row in found)
    return pa.table(labels | dict(zip(intervals.Estimate._fields, numbers, strict=True)))


def _for_each_agent(
    samples: dict[str, list[Sample]],
    make: Callable[[list[list[np.ndarray]]], Statistic],
    confidence: float,
    resamples: int,
) -> list[np.ndarray]:
    """Each agent's values and their intervals' ends, (3, numbers).

    `make` is given some agents' scores by environment, and its statistic lists agent after agent.
    """
    agents = list(samples.values())
    found: dict[int, np.ndarray] = {}
    designs = [(tuple(len(s.seeds) for s in own), bootstrap.linked_by_seed(own)) for own in agents]
    for alike in groups(designs):
        statistic = make([[sample.values for sample in agents[i]] for i in alike])
        estimate = bootstrap.interval(statistic, *designs[alike[0]], confidence, resamples)
        found |= dict(zip(alike, np.hsplit(np.array(estimate), len(alike)), strict=True))
    return [found[i] for i in range(len(agents))]


def _pooled(counts: Sequence[np.ndarray]) -> np.ndarray:
    """All runs' weights. They add up to the number of runs, of which each stratum has one share."""
    each = sum(map(len, counts)) / len(counts)
    return np.concatenate([own * (each / len(own)) for own in counts])


def _interquartile_means(agents: list[list[np.ndarray]]) -> Statistic:
    """The mean of the pooled runs, without a quarter of them, rounded down, at each end."""
    pooled = intervals.without_infinities(np.array([np.concatenate(own) for own in agents]))
    orders, ascending, n = np.argsort(pooled), np.sort(pooled), pooled.shape[1]
    cut = n // 4

    def statistic(counts: list[np.ndarray]) -> np.ndarray:
        weights, found = _pooled(counts), []
        for order, values in zip(orders, ascending, strict=True):
            ranks = _running_totals(weights, order).clip(cut, n - cut)
            found.append(values @ np.diff(ranks, axis=0))
        return np.array(found) / (n - 2 * cut)

    return statistic


def _means_by_env(agents: list[list[np.ndarray]]) -> Statistic:
    """(envs, agents, resamples)."""
    envs = [intervals.without_infinities(np.array(env)) for env in zip(*agents, strict=True)]
    return lambda counts: np.array([x @ n / len(n) for x, n in zip(envs, counts, strict=True)])


def _means(agents: list[list[np.ndarray]]) -> Statistic:
    by_env = _means_by_env(agents)
    return lambda counts: by_env(counts).mean(axis=0)


def _medians(agents: list[list[np.ndarray]]) -> Statistic:
    by_env = _means_by_env(agents)
    return lambda counts: np.median(by_env(counts), axis=0)


def _thresholds(values: np.ndarray) -> np.ndarray:
    """From just below the least finite score to the greatest: even steps, and quantiles."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high, levels = finite.min(), finite.max(), np.linspace(0, 1, THRESHOLDS + 1)
    quantiles = np.quantile(finite, levels, method="nearest")
    even = np.linspace(low, high, THRESHOLDS + 1)
    return np.unique([low - (high - low or abs(low) or 1) / THRESHOLDS, *even, *quantiles])


def _running_totals(weights: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Row k is the weight of the first k runs in that order."""
    totals = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights[order], axis=0, out=totals[1:])
    return totals


def _shares_above(agents: list[np.ndarray], thresholds: np.ndarray) -> Statistic:
    orders = [np.argsort(-values) for values in agents]
    above = [np.searchsorted(np.sort(-values), -thresholds) for values in agents]

    def statistic(counts: list[np.ndarray]) -> np.ndarray:
        weights = _pooled(counts)
        totals = [_running_totals(weights, o)[k] for o, k in zip(orders, above, strict=True)]
        return np.concatenate(totals) / len(weights)

    return statistic


def _improvement(samples: list[np.ndarray]) -> Statistic:
    """The mean over environments of Mann and Whitney's U / (n m). One agent's come first."""
    envs = len(samples) // 2
    orders = [np.argsort(values) for values in samples[envs:]]
    beaten = [
        [np.searchsorted(np.sort(y), x, side) for side in ("left", "right")]
        for x, y in zip(samples[:envs], samples[envs:], strict=True)
    ]

    def statistic(counts: list[np.ndarray]) -> np.ndarray:
        shares = []
        for i, (below, up_to) in enumerate(beaten):
            first, second = counts[i], counts[envs + i]
            totals = _running_totals(second, orders[i])
            wins = (first * (totals[below] + totals[up_to])).sum(axis=0) / 2
            shares.append(wins / (len(first) * len(second)))
        return np.mean(shares, axis=0)[None]

    return statistic
