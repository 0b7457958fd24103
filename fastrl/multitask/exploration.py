"""The domain sample complexity of exploration (Mann 2012, Definition 7.3)."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fastrl import checks
from fastrl.multitask.sampled import AnyDomain, checked_domain
from fastrl.results import Results
from fastrl.running.grids import checked_agent, per_seed
from fastrl.running.seeds import checked_seeds
from fastrl.running.sweep import run


class SampleComplexity(NamedTuple):
    """The number of mistakes that a share 1 - delta of runs do not exceed, and its interval."""

    value: float
    """Infinite if more than a share delta of the runs failed."""
    low: float
    """The lower end of the interval."""
    high: float
    """Its upper end, which is also infinite if there are too few runs to bound it."""
    is_lower_bound: bool
    """Whether runs that met a budget first could have raised the value."""
    failure_rate: float
    """The share of runs that make mistakes for ever."""
    results: Results
    """All the runs."""


def sample_complexity(
    domain: AnyDomain,
    agent: Any,
    *,
    epsilon: float,
    delta: float,
    seeds: int | Iterable[int] | str,
    confidence: float = 0.95,
    **options: Any,
) -> SampleComplexity:
    """Return an agent's sample complexity on a domain, from runs that go on until they settle.

    Each seed draws its own task, so the probability 1 - delta is over the task as well as the run.
    An agent may thus fail on tasks that are rare enough.

    Args:
        agent: One that settles, or a function that makes one, as `fastrl.run` takes. With
            `fastrl.per_seed` it can be trained afresh for each run.
        epsilon: A policy that is more than this below the task's optimum is a mistake.
        delta: The share of runs that may make more mistakes.
        seeds: As for `fastrl.run`. There must be at least 1 / delta.
        confidence: That of the interval, which assumes nothing about the distribution.
        **options: Other keywords of `fastrl.run`, such as `out` or a budget of `steps`.

    >>> domain = fr.multitask.Domain([fr.envs.bandit([1, 0]), fr.envs.bandit([0, 1])])
    >>> agent = fr.agents.RMax(m=5, initial_q=2)
    >>> fr.multitask.sample_complexity(domain, agent, epsilon=0.1, delta=0.1, seeds=50).value
    5.0
    """
    tasks = per_seed(checked_domain(domain).sample, label=domain.label)
    epsilon = checks.number("epsilon", epsilon, 0, above=True)
    delta = checks.number("delta", delta, 0, 1, above=True, below=True)
    checks.number("confidence", confidence, 0, 1, above=True, below=True)
    chosen = checked_seeds(seeds, cells=1)
    if len(chosen) < (needed := math.ceil(round(1 / delta, 9))):
        raise ValueError(f"delta = {delta:g} needs at least {needed:,} seeds, not {len(chosen):,}.")
    if isinstance(options.get("horizon"), Iterable):
        raise TypeError("horizon must be one number. Call sample_complexity once for each.")
    settings: dict[str, Any] = {"until": "settled", "checkpoints": 0} | options
    results = run(tasks, checked_agent(agent), epsilon=epsilon, seeds=chosen, **settings)
    (row,) = results.summary(confidence=confidence, delta=delta).to_pylist()
    parts = "quantile", "low", "high", "is_lower_bound"
    estimate = [row[f"sample_complexity_{part}"] for part in parts]
    return SampleComplexity._make([*estimate, row["failure_rate"], results])
