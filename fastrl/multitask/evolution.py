"""Evolving Exploration Tables (Mann 2012, Algorithm 13)."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.agents import DelayedQ, RMax, toolkit
from fastrl.agents.base import Agent
from fastrl.multitask.domain import Domain
from fastrl.multitask.learners import Budget, checked_budget
from fastrl.multitask.sampled import AnyDomain, checked_domain
from fastrl.multitask.tables import checked_groups
from fastrl.results import labels
from fastrl.results.limits import check_memory
from fastrl.simulation.engine import Engine, new_output
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl.transfer.arguments import generator
from fastrl_kernels.compiler.jit import shared

_KEPT_BYTES = 2**28  # Of the engines that wait for their task to be met again.


def eet(
    domain: AnyDomain,
    learner: Agent,
    *,
    population: int = 20,
    generations: int = 20,
    tasks: int = 10,
    mutation: float = 0.05,
    groups: ArrayLike | None = None,
    seed: int = 0,
    **budget: Unpack[Budget],
) -> np.ndarray:
    """Return an `exploration_table` (S, A) with a high reward, found by a genetic algorithm.

    A genome's fitness is the learner's total reward on `tasks` tasks, sampled afresh for it. The
    dissertation leaves the rest open (correction E21). Ours: the first bits are fair coins; each
    parent wins a tournament of two; crossover is uniform; each bit flips independently;
    a state left with no action gets one at random; the fittest of the last generation is returned.

    Args:
        learner: An agent that takes an exploration table.
        population, generations: How many genomes there are, and how often they are scored.
        mutation: The probability that a bit flips.
        seed: Decides the genomes, the tasks and the learner's runs.
        groups: A number for each state. States with the same one share their bits.
        **budget: The learner's `steps`, `episodes`, `horizon` and so on, as in `fastrl.run`.

    >>> domain = fr.multitask.bandit_domain(1)
    >>> bool(fr.multitask.eet(domain, fr.agents.RMax(m=5), steps=100)[0, 0])
    True
    """
    usable, rng = checked_domain(domain).usable, generator(seed, "evolution")
    size, tasks = checks.count("population", population), checks.count("tasks", tasks)
    generations = checks.count("generations", generations)
    mutation, rows = checks.number("mutation", mutation, 0, 1), checked_groups(groups, domain)
    needed = size * (16 * usable.size + tasks * (256 + 4 * domain.n_states))
    check_memory(f"A population of {size:,}", needed, "Use fewer genomes or tasks.")
    settings = checked_budget(learner, budget)
    if isinstance(domain, Domain):
        trials = Trials(domain, learner, settings, size)
    genomes = rng.random((size, rows.max() + 1, domain.n_actions)) < 0.5
    for generation in range(1, generations + 1):
        tables = repaired(genomes, rows, usable, rng)
        if isinstance(domain, Domain):
            sampled = rng.choice(len(domain), (size, tasks), p=domain.probabilities)
        else:
            trials = Trials(domain.draw(size * tasks, rng), learner, settings, size)
            sampled = np.arange(size * tasks).reshape(size, tasks)
        draws = rng.integers(2**63 // size - 1, size=sampled.shape)
        fitness = trials.rewards(tables, sampled, draws).sum(axis=1)
        if generation < generations:
            genomes = offspring(genomes, fitness, mutation, rng)
    return tables[fitness.argmax()]


def repaired(
    genomes: np.ndarray, rows: np.ndarray, usable: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The genomes' tables (n, S, A), once bits are set in them so that each state has an action."""
    while True:
        tables = genomes[:, rows] & usable
        genome, state = np.nonzero(~tables.any(axis=2) & usable.any(axis=1))
        if not genome.size:
            return tables
        # One bit a row at a time, since it may serve the other states that share the row.
        first = np.unique(genome * len(rows) + rows[state], return_index=True)[1]
        genome, state = genome[first], state[first]
        action = (usable[state] + rng.random((len(state), usable.shape[1]))).argmax(axis=1)
        genomes[genome, rows[state], action] = True


def offspring(
    genomes: np.ndarray, fitness: np.ndarray, mutation: float, rng: np.random.Generator
) -> np.ndarray:
    """The next generation."""
    one, other = rng.integers(len(genomes), size=(2, 2, len(genomes)))
    mothers, fathers = genomes[np.where(fitness[one] >= fitness[other], one, other)]
    children = np.where(rng.random(genomes.shape) < 0.5, mothers, fathers)
    return children ^ (rng.random(genomes.shape) < mutation)


def _take_table(self: Any, seed: int) -> None:
    """The hook `take_seed`: prune by table number seed % n. A row with no action is left whole."""
    table = self.tables[seed % self.tables.shape[0]]
    for s in range(table.shape[0]):
        some = False
        for a in range(table.shape[1]):
            some |= table[s, a]
        for a in range(table.shape[1]):
            if some and not table[s, a]:
                self.q.q[s, a], self.q.maxima[s].ties = -np.inf, 0


def _with_tables(kind: type) -> type:
    """The same agent with a table for each run, so that one batch tries many.

    It must start with one value on all pairs, so that a table changes no state's maximum.
    """
    tables = toolkit.parameter(None, lambda name, value: shared(value))  # A view, not a copy.
    members = {"__annotations__": {"tables": Any}, "tables": tables, "take_seed": _take_table}
    return type(f"{kind.__name__}WithTables", (kind,), members | {"__module__": __name__})


_WITH_TABLES: dict[type, Any] = {kind: _with_tables(kind) for kind in (RMax, DelayedQ)}


class Trials:
    """Runs a learner with `size` tables at a time.

    With R-MAX or Delayed Q-learning, all runs on one task are one compiled batch, whatever their
    tables. Other learners build more from their table, and get a batch for each distinct one.
    """

    def __init__(self, domain: Domain, learner: Any, settings: Settings, size: int) -> None:
        if not {"exploration_table", "initial_q"} <= learner.parameters.keys():
            raise TypeError(f"learner must take an exploration table; {learner.label} does not.")
        if learner.exploration_table is not None:
            raise ValueError("learner already has an exploration_table. Leave it out.")
        self._domain, self._learner, self._settings = domain, learner, settings
        self._tables = np.empty((size, *domain.usable.shape), bool)
        self._engines: dict[int, Engine] = {}
        self._room = _KEPT_BYTES
        self._swaps_tables = (
            type(learner) in _WITH_TABLES
            and learner.parameters["delta"] is None
            and not isinstance(learner.initial_q, np.ndarray)
        )

    def rewards(self, tables: np.ndarray, tasks: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The total reward (size, n) of a run with each table on each of its n `tasks`.

        A run of table i has the seed `size * draw + i`, so `draws` must lie below 2^63 / size.
        """
        self._tables[...] = tables
        seeds = (len(tables) * draws + np.arange(len(tables))[:, None]).ravel()
        totals = np.empty(tasks.size)
        run = self._together if self._swaps_tables else self._by_table
        for rows in labels.groups(tasks.ravel().tolist()):
            totals[rows] = run(int(tasks.flat[rows[0]]), seeds[rows])
        return totals.reshape(tasks.shape)

    def _together(self, task: int, seeds: np.ndarray) -> np.ndarray:
        if (engine := self._engines.get(task)) is None:
            learner = self._learner
            agent = _WITH_TABLES[type(learner)](
                **learner.parameters, tables=self._tables, label=learner.label
            )
            engine = Simulation(self._domain.tasks[task], agent, self._settings).engine()
            self._room -= engine.layout.size
            if self._room > 0:
                self._engines[task] = engine
        return engine.run(new_output(seeds, self._domain.n_states))[0].runs["reward"]

    def _by_table(self, task: int, seeds: np.ndarray) -> np.ndarray:
        tables, totals = self._tables[seeds % len(self._tables)], np.empty(len(seeds))
        for rows in labels.groups([table.tobytes() for table in tables]):
            agent = self._learner.replace(exploration_table=tables[rows[0]])
            simulation = Simulation(self._domain.tasks[task], agent, self._settings)
            totals[rows] = simulation.run(seeds[rows].tolist()).runs["reward"].to_numpy()
        return totals
