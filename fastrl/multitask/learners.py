"""MTQL, LMV, LET1 and LET2 (Mann 2012, Algorithms 10 and 14 to 16): their training phases."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.multitask.domain import Domain
from fastrl.multitask.sampled import AnyDomain, checked_domain
from fastrl.multitask.tables import checked_groups, good_sets, hitting_table, union_table
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl.transfer.arguments import generator

_BATCH_VALUES = 2**22  # Held at a time.
# A domain, n indices of its tasks, their shares (n,) of the training, and their values (n, S, A).
_Batch = tuple[Domain, np.ndarray, np.ndarray, np.ndarray]


class Budget(TypedDict, total=False):
    """The keywords of `fastrl.run` that say how long a learner runs on each task."""

    steps: int | None
    episodes: int | None
    until: str | None
    horizon: int | None
    epsilon: float | None
    leap: bool


def mtql(
    domain: AnyDomain,
    tau: int | None = None,
    *,
    seed: int = 0,
    learner: Agent | None = None,
    **budget: Unpack[Budget],
) -> np.ndarray:
    """Multitask Q-learning. The sum starts at 0 (correction E17).

    Args:
        tau: How many tasks to sample. None takes each of a `Domain` once, by its probability.
        seed: Decides the learner's runs, and the tasks, which `lmv`, `let1` and `let2` share.
        learner: An agent whose final action values stand in for a task's. By default Q* is used.
        **budget: How long the learner runs on each task, as in `fastrl.run`.

    Returns:
        The tasks' mean action values (S, A), for `initial_q`.

    >>> fr.multitask.mtql(fr.multitask.bandit_domain(2))
    array([[0.775, 0.575, 0.375, 0.3  ]])
    """
    mean = np.zeros(checked_domain(domain).usable.shape)
    for *_, weights, q in _train(domain, tau, seed, learner, budget):
        mean += (weights[weights > 0, None, None] * q[weights > 0]).sum(axis=0)
    return mean


def lmv(
    domain: AnyDomain,
    tau: int | None = None,
    *,
    seed: int = 0,
    learner: Agent | None = None,
    **budget: Unpack[Budget],
) -> np.ndarray:
    """Learning Maximum Values, from -inf (correction E17). The arguments are those of `mtql`.

    Returns:
        The tasks' largest action values (S, A), for `initial_q`.

    >>> fr.multitask.lmv(fr.multitask.bandit_domain(2))
    array([[0.9, 0.9, 0.6, 0.6]])
    """
    batches = _train(domain, tau, seed, learner, budget)
    return functools.reduce(np.maximum, (q.max(axis=0) for *_, q in batches))


def let1(
    domain: AnyDomain,
    tau: int | None = None,
    alpha: float = 0.0,
    *,
    seed: int = 0,
    groups: ArrayLike | None = None,
    learner: Agent | None = None,
    **budget: Unpack[Budget],
) -> np.ndarray:
    """Learning Exploration Tables 1.

    Args:
        tau: `theory.let_tasks` gives a number of tasks that is enough.
        alpha: An action is good if Q >= V - alpha, rounding aside (correction E18).
        groups: A number for each state. States with the same one share their actions.
        seed, learner, **budget: As for `mtql`.

    Returns:
        An `exploration_table` (S, A) of the pairs that are alpha-good in any sampled task.

    >>> fr.multitask.let1(fr.multitask.bandit_domain(2))
    array([[ True,  True, False, False]])
    """
    good = _good(domain, alpha, _train(domain, tau, seed, learner, budget))
    return _fill_empty_rows(domain, union_table(good, checked_groups(groups, domain)))


def let2(
    domain: AnyDomain,
    tau: int | None = None,
    alpha: float = 0.0,
    *,
    seed: int = 0,
    groups: ArrayLike | None = None,
    learner: Agent | None = None,
    **budget: Unpack[Budget],
) -> np.ndarray:
    """Learning Exploration Tables 2. The arguments are those of `let1`.

    Returns:
        An `exploration_table` (S, A) with, in each state, a minimum hitting set of the sampled
        tasks' alpha-good actions.

    >>> fr.multitask.let2(fr.multitask.example_domain("union"))
    array([[ True, False, False, False, False, False]])
    """
    good = _good(domain, alpha, _train(domain, tau, seed, learner, budget))
    table = hitting_table(good, checked_groups(groups, domain), domain.n_actions)
    return _fill_empty_rows(domain, table)


def _good(domain: AnyDomain, alpha: float, batches: Iterator[_Batch]) -> Iterator[np.ndarray]:
    checked_domain(domain)
    alpha = checks.number("alpha", alpha, 0)
    return (good_sets(source, tasks, q, alpha) for source, tasks, _, q in batches)


def _fill_empty_rows(domain: AnyDomain, table: np.ndarray) -> np.ndarray:
    """A state that was terminal in every sampled task keeps all that another task allows."""
    table = table & domain.usable
    return np.where(table.any(axis=1, keepdims=True), table, domain.usable)


def _train(
    domain: AnyDomain, tau: int | None, seed: int, learner: Any, budget: Mapping[str, Any]
) -> Iterator[_Batch]:
    """Sample `tau` tasks, or take each once, and give their values in batches of bounded size."""
    domain, rng = checked_domain(domain), generator(seed, "training")
    for name in budget if learner is None else ():
        checks.choice("keyword", name, Budget.__annotations__)
        raise ValueError(f"{name} is a learner's budget. Give learner=, or leave it out.")
    settings = None if learner is None else checked_budget(learner, budget, keep="q")
    size = max(_BATCH_VALUES // domain.usable.size, 1)
    for source, counts, weights in _sampled(domain, tau, seed, rng):
        sampled = np.flatnonzero(counts)
        if settings is None:
            for begin in range(0, len(sampled), size):
                tasks = sampled[begin : begin + size]
                yield source, tasks, weights[tasks], source.optimal_q(tasks)
            continue
        for task in sampled:
            simulation = Simulation(source.tasks[task], learner, settings)
            for begin in range(0, counts[task], size):
                n = min(size, counts[task] - begin)
                runs = simulation.run(rng.integers(2**63, size=n).tolist()).runs
                q = runs["q"].flatten().to_numpy().reshape(n, *domain.usable.shape)
                yield source, np.full(n, task), np.full(n, weights[task] / counts[task]), q


def _sampled(
    domain: AnyDomain, tau: int | None, seed: int, rng: np.random.Generator
) -> Iterator[tuple[Domain, np.ndarray, np.ndarray]]:
    """Domains that hold the tasks to train on, with how often each is met, and its share."""
    if tau is None:
        if not isinstance(domain, Domain):
            raise ValueError("A SampledDomain has no list of tasks. Give tau: how many to sample.")
        yield domain, np.ones(len(domain), int), domain.probabilities
    elif isinstance(domain, Domain):
        counts = rng.multinomial(checks.count("tau", tau), domain.probabilities)
        yield domain, counts, counts / tau
    else:
        for batch in domain.batches(checks.count("tau", tau), seed):
            yield batch, np.ones(len(batch), int), np.full(len(batch), 1 / tau)


def checked_budget(learner: Any, budget: Mapping[str, Any], **more: Any) -> Settings:
    """The settings of a learner's runs, from those keywords of `fastrl.run` that end a run."""
    if not isinstance(learner, Agent):
        raise TypeError(f"learner must be an agent such as fr.agents.RMax(m=5), not {learner!r}.")
    for name in budget:
        checks.choice("keyword", name, Budget.__annotations__)
    return Settings.checked(**budget, checkpoints=0, criterion="discounted", **more)
