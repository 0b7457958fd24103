"""`worst_case`: the member of a family of MDPs on which an agent does worst."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize
from scipy.stats import qmc

from fastrl.running import grids
from fastrl.running.cells import CellSpec
from fastrl.running.sweep import Agents
from fastrl.studies.families import Family, Member
from fastrl.studies.objective import Objective
from fastrl.studies.search import Row, Search, StudyResults, relabelled, study_results

POPULATION = 12  # For each parameter, rounded up to a power of 2.
GENERATIONS = 6
EVOLVE_SHARE, LEAST_RUNS = 0.25, 16  # Each member's runs during evolution, as a share of the seeds.
RACES = ((16, 0.5), (4, 2.0))  # How many of the worst members run again, and on what share.
_INFINITE = 1000  # Above asinh of any float.


def worst_case(
    family: Callable[..., Any],
    agent: Agents,
    bounds: Mapping[str, tuple[float, float]],
    metric: str,
    *,
    seeds: int | Iterable[int] | str,
    stat: str | float = "mean",
    better: str | None = None,
    **keywords: Any,
) -> StudyResults:
    """Search a family of MDPs for the member on which an agent does worst.

    SciPy's differential evolution searches the bounds, and the worst members that it met then run
    again on new seeds. The result is the worst found: a narrow peak can be missed.

    Args:
        family: A function that makes an MDP, or a `per_seed` one, from keywords.
        agent: As for `run`. With a list of agents, horizons or epsilons, each has its own search.
        bounds: The least and the greatest value of each parameter to vary.
        metric: A numeric column of `runs`. A run in which it is not final counts as the worst.
        seeds: Those of the runs that are returned. For one parameter, the search takes about 40
            times as many.
        stat: "mean", "median", or the level of a quantile.
        better: "larger" or "smaller", for the agent. By default larger for reward, and smaller for
            costs and for an agent's own metrics.
        **keywords: Those of `run`.

    Returns:
        Runs on the worst member, whose parameters are in `chosen` and in the columns `env_<name>`.

    Example:
        >>> import fastrl as fr
        >>> def arms(gap):
        ...     return fr.envs.bandit([0.5, 0.5 + gap], bernoulli=False)
        >>> agent = fr.agents.QLearning()
        >>> worst = fr.worst_case(arms, agent, {"gap": (0, 0.5)}, "regret", seeds=20, steps=5000)
        >>> worst.chosen["gap"][0].as_py() > 0.45
        True
    """
    objective, members = Objective(metric, stat, better), Family(family, bounds)
    search, agents = Search(seeds, metric, keywords), grids.listed("agent", agent)

    def cells_on(member: Member) -> list[CellSpec]:
        return search.given(members.make(member), agents)

    middle = members.member(np.full(len(bounds), 0.5))
    adversaries = [
        _Adversary(search, members, objective, cell, axes)
        for cell, axes in zip(cells_on(middle), itertools.cycle(search.axes))
    ]
    with search:
        advance = search.show_progress(len(adversaries))
        worst = [adversary.find(advance) for adversary in adversaries]
    tried = search.save(row for adversary in adversaries for row in adversary.rows)
    given = [cells_on(member)[i] for i, member in enumerate(worst)]
    final = search.finish(
        [
            search.final(cell, cell.agent, adversary.label, **adversary.axes)
            for cell, adversary in zip(given, adversaries, strict=True)
        ]
    )
    chosen = [
        _named(members.parameters(member)) | objective.estimate(objective.costs(runs))
        for member, runs in zip(worst, final.cells, strict=True)
    ]
    title = f"The worst member found: its {objective.name}, with a 95% interval"
    return study_results(final, title, chosen, tried)


class _Adversary:
    """The search for one agent, at one horizon and epsilon."""

    def __init__(
        self, search: Search, family: Family, objective: Objective, given: CellSpec, axes: Row
    ) -> None:
        self._search, self._family, self._objective = search, family, objective
        self._agent, self.label, self.axes = given.agent, given.info.agent, axes
        self.rows: list[Row] = []

    def find(self, advance: Callable[[int], None]) -> Member:
        """Search, and count that as done."""
        n, size = len(self._search.seeds), len(self._family.names)
        used = max(math.ceil(EVOLVE_SHARE * n), min(n, LEAST_RUNS))
        shared = self._search.unused_seeds(0, used)  # The same for all, so that scores are smooth.
        scores: dict[Member, float] = {}

        def energies(points: np.ndarray) -> np.ndarray:
            members = [self._family.member(point) for point in points.T]
            new = [member for member in dict.fromkeys(members) if member not in scores]
            scores.update(self._scores(new, shared, "evolve"))
            return -np.array([scores[member] for member in members])

        _minimize(energies, size)
        for count, share in RACES:
            seeds = self._search.unused_seeds(used, math.ceil(share * n))
            used += len(seeds)
            leaders = sorted(scores, key=lambda member: -scores[member])[:count]
            scores = self._scores(leaders, seeds, "race")
        advance(1)
        return max(scores, key=scores.__getitem__)

    def _scores(
        self, members: Sequence[Member], seeds: np.ndarray, stage: str
    ) -> dict[Member, float]:
        """A finite number for each member that is the greater, the worse the agent does there."""
        if not members:
            return {}
        cells = self._search.trials(
            map(self._family.make, members), self._agent, seeds, **self.axes
        )
        runs, scores = self._search.run([relabelled(x, agent=self.label) for x in cells]), {}
        for member, cell, own in zip(members, cells, runs, strict=True):
            value, share = self._objective.cost(costs := self._objective.costs(own))
            scores[member] = min(max(math.asinh(value), -_INFINITE), _INFINITE + share)
            self.rows.append(
                {"env": cell.info.env, "agent": self.label, "stage": stage}
                | {name: getattr(cell.settings, name) for name in self.axes}
                | _named(self._family.parameters(member))
                | {"runs": len(seeds), **self._objective.estimate(costs)}
            )
        self._objective.require_final()
        return scores


def _minimize(energies: Callable[[np.ndarray], np.ndarray], size: int) -> None:
    """Evolve points of the unit cube, from its corners and points spread evenly within it."""
    inside = qmc.Sobol(size, rng=0).random_base2(math.ceil(math.log2(POPULATION * size)))
    corners = list(itertools.islice(itertools.product([0, 1], repeat=size), len(inside) // 2))
    try:
        optimize.differential_evolution(
            energies,
            [(0, 1)] * size,
            strategy="randtobest1bin",
            maxiter=GENERATIONS,
            tol=0,
            init=np.vstack([corners, inside]),
            polish=False,
            updating="deferred",
            vectorized=True,
            rng=0,
        )
    except RuntimeError as error:  # SciPy wraps the ValueError or TypeError of a member.
        raise error.__cause__ or error from None


def _named(parameters: Row) -> Row:
    """The parameters as columns. One that has another column's name gains "env_"."""
    taken = ("env", "agent", "stage", "horizon", "epsilon", "runs", "value", "low", "high")
    return {f"env_{name}" if name in taken else name: x for name, x in parameters.items()}
