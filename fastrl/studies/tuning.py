"""`tune`: the best setting of each algorithm."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.results.labels import groups
from fastrl.running import grids
from fastrl.running.cells import CellSpec
from fastrl.running.sweep import Agents, Environments
from fastrl.studies.objective import Objective
from fastrl.studies.search import Search, StudyResults, simulation_of, study_results


def tune(
    envs: Environments,
    agents: Agents,
    metric: str,
    *,
    seeds: int | Iterable[int] | str,
    per_env: bool = False,
    stat: str | float = "mean",
    better: str | None = None,
    **keywords: Any,
) -> StudyResults:
    """Choose the best setting of each algorithm, and run it on other seeds.

    Every setting gets the same seeds in the search, as many as `seeds`. Over several environments,
    each one's scores are divided by their standard deviation, so that no unit of reward dominates.

    Args:
        envs: As for `run`. Each horizon and epsilon counts as one more environment.
        agents: The settings, such as some grids. Those of one `algorithm` compete.
        metric: A numeric column of `runs`. A run in which it is not final counts as the worst.
        seeds: Those of the runs that are returned.
        per_env: Whether to choose for each environment, in place of once for all.
        stat: "mean", "median", or the level of a quantile.
        better: "larger" or "smaller". By default larger for reward, and smaller for costs and for
            an agent's own metrics.
        **keywords: Those of `run`.

    Returns:
        Runs of the winners, which `chosen` names. With `per_env` they are labelled by algorithm.

    Example:
        >>> import fastrl as fr
        >>> agents = fr.grid(fr.agents.QLearning, explore=[0.1, 0.9])
        >>> best = fr.tune(fr.envs.bandit([0.1, 0.9]), agents, "regret", seeds=20, steps=1000)
        >>> best.agent().explore
        0.1
    """
    objective, per_env = Objective(metric, stat, better), checks.flag("per_env", per_env)
    search = Search(seeds, metric, keywords)
    envs, agents = grids.listed("envs", envs), grids.listed("agents", agents)
    given = search.given(envs, agents)
    trials = search.trials(envs, agents, search.unused_seeds(0, len(search.seeds)))
    with search:
        costs = [objective.costs(runs) for runs in search.run(trials, shown=True)]
    tried = search.save(
        {"env": cell.info.env, "agent": cell.info.agent, "runs": len(own)} | objective.estimate(own)
        for cell, own in zip(given, costs, strict=True)
    )
    objective.require_final()
    # The place of each cell, by task and agent. A task is an environment, horizon and epsilon.
    by_env = np.arange(len(given)).reshape(len(envs), len(agents), -1)
    places = by_env.transpose(0, 2, 1).reshape(-1, len(agents))
    labels: dict[int, str] = {}
    for settings in groups(simulation_of(given[i]).agent.name for i in places[0]):
        shared = _shared_label([given[i] for i in places[:, settings].flat])
        for tasks in np.split(places[:, settings], len(places) if per_env else 1):
            best = _best(objective, [[costs[i] for i in task] for task in tasks])
            labels |= {i: shared if per_env else given[i].info.agent for i in tasks[:, best]}
    order = [i for i in places.ravel().tolist() if i in labels]
    axes = search.axes * (len(envs) * len(agents))
    final = search.finish(
        [search.final(given[i], given[i].agent, labels[i], **axes[i]) for i in order]
    )
    chosen = [
        ({"setting": given[i].info.agent} if per_env else {})
        | objective.estimate(objective.costs(runs))
        for i, runs in zip(order, final.cells, strict=True)
    ]
    title = f"The best setting of each algorithm: its {objective.name}, with a 95% interval"
    return study_results(final, title, chosen, tried)


def _best(objective: Objective, tasks: Sequence[Sequence[np.ndarray]]) -> int:
    """The setting of least total cost, given its runs' costs in each task. Ties go to the first."""
    totals = np.zeros((len(tasks[0]), 2))  # Shares of infinite costs, and then the finite ones.
    for task in tasks:
        finite = (pooled := np.concatenate(task))[np.isfinite(pooled)]
        unit = (finite.std() if len(finite) else 0) or 1
        values, shares = np.transpose([objective.cost(costs) for costs in task])
        totals += np.transpose([shares, np.where(shares, 0, values / unit)])
    return int(np.lexsort(totals.T[::-1])[0])


def _shared_label(cells: Sequence[CellSpec]) -> str:
    """The one label that the user gave an algorithm's settings, or else its name."""
    labels = {re.sub(r" \[.*| #\d+$", "", cell.info.agent) for cell in cells}
    return labels.pop() if len(labels) == 1 else simulation_of(cells[0]).agent.name
