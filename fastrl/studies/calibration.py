"""`calibrate`: the boldest value of a parameter at which an agent keeps its promise."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.results import Results
from fastrl.results.labels import distinct, groups
from fastrl.results.stats import intervals, metrics
from fastrl.running.cells import CellSpec, Epsilon
from fastrl.running.grids import Maker
from fastrl.running.sweep import Agents, Environments
from fastrl.simulation.simulation import Simulation
from fastrl.studies.boldest import BoldestSearch, Trial, runs_needed
from fastrl.studies.search import (
    Row,
    Search,
    StudyResults,
    relabelled,
    simulation_of,
    study_results,
)
from fastrl.studies.values import doublings, values_of

DEFAULT_STEPS = 10**8  # The budget of a run that takes its steps one by one, if none is given.
SHOWN_FAULTS = 5


def calibrate(
    envs: Environments,
    agents: Agents,
    parameter: str = "m",
    *,
    epsilon: Epsilon | Iterable[Epsilon],
    delta: float,
    seeds: int | Iterable[int] | str,
    bounds: tuple[float, float] | Callable[[MDP], tuple[float, float]] | None = None,
    safer: str = "larger",
    metric: str | None = None,
    **keywords: Any,
) -> StudyResults:
    """Find the boldest value of a parameter at which at most a share `delta` of runs fail.

    Each agent is calibrated on each environment, at each horizon and epsilon. A value whose failure
    rate exceeds `delta` is returned with probability at most 5%. docs/studies.md has the method.

    Args:
        envs, agents, epsilon: As for `run`.
        parameter: A numeric parameter of every agent.
        delta: The most that the failure rate may be.
        seeds: Those of the runs that are returned. The search uses others, about twice as many.
            More seeds can confirm a rate closer to `delta`, and so a bolder value.
        bounds: The least and the greatest value to try, or a function of the MDP that gives them.
            By default any whole number from 1, or a real one within a factor of 1,024 of the
            agent's own.
        safer: Whether "larger" or "smaller" values fail less often.
        metric: A run fails if this column, such as "loss" or "q_error", ends above `epsilon`. By
            default it fails unless `failed` is false.
        **keywords: Those of `run`. Runs go on until they settle or stop, unless they have both a
            `metric` and a budget.

    Returns:
        Runs at the values found, which are in the column `agent_<parameter>` and in `chosen`.

    Raises:
        ValueError: If no value keeps the promise in some cell. Its `results` holds the other cells.

    Example:
        >>> import fastrl as fr
        >>> arms = fr.envs.bandit([0.3, 0.7])
        >>> found = fr.calibrate(arms, fr.agents.RMax(), epsilon=0.1, delta=0.1, seeds=200)
        >>> 5 <= found.chosen["m"][0].as_py() <= 12
        True
    """
    delta = checks.number("delta", delta, 0, 1, above=True, below=True)
    checks.choice("value of safer", safer, ["larger", "smaller"])
    search = Search(seeds, metric, keywords | {"epsilon": epsilon})
    if any(axes["epsilon"] is None for axes in search.axes):
        raise ValueError("calibrate needs epsilon, the accuracy that the agent is to promise.")
    if len(search.seeds) < runs_needed(delta):
        raise ValueError(
            f"{len(search.seeds):,} seeds cannot show a failure rate of at most {delta:g} with 95% "
            f"confidence, even if none fails. That needs {runs_needed(delta):,} or more."
        )
    budget = {} if _has_budget(search) else {"steps": DEFAULT_STEPS, "checkpoints": 0}
    given = search.given(envs, agents, **budget)
    cells = [
        _Calibration(search, cell, axes, parameter, metric, label)
        for cell, axes, label in zip(given, itertools.cycle(search.axes), _labels(given, parameter))
    ]
    for cell in cells:
        cell.begin(bounds, safer, delta)
    with search:
        advance, active = search.show_progress(len(cells)), cells
        while active:
            trials = [cell.trial for cell in active if cell.trial]
            for cell, runs in zip(active, search.run(trials), strict=True):
                cell.learn(runs)
            advance(len(active) - len(active := [cell for cell in active if cell.trial]))
    tried = search.save(row for cell in cells for row in cell.rows())
    results = None
    if found := [cell for cell in cells if cell.value is not None]:
        final = search.finish([cell.final() for cell in found])
        chosen = [cell.outcome(runs) for cell, runs in zip(found, final.cells, strict=True)]
        title = f"The boldest {parameter} for delta {delta:g}: its failure rate and 95% interval"
        results = study_results(final, title, chosen, tried)
    if faults := [cell.fault() for cell in cells if cell.value is None]:
        more = [f"The same holds for {len(faults) - SHOWN_FAULTS:,} more cells."]
        error = ValueError("\n".join(faults[:SHOWN_FAULTS] + more * (len(faults) > SHOWN_FAULTS)))
        vars(error).update(results=results, search=tried)
        if results:
            error.add_note("The other cells are calibrated: see `out`, or this error's `results`.")
        raise error
    assert results is not None
    return results


class _Calibration:
    """One cell's search, between the runs and the statistics."""

    def __init__(
        self,
        search: Search,
        given: CellSpec,
        axes: Row,
        parameter: str,
        metric: str | None,
        label: str,
    ) -> None:
        self._search, self._given, self._label = search, given, label
        self._parameter, self._metric = parameter, metric
        simulation = simulation_of(given)
        self._agent, self._settings = simulation.agent, axes | self._ending(simulation)
        self._counts: dict[tuple[int, str], Counter[str]] = {}
        self._limit = ""  # Why safer values were not tried.
        self.trial: CellSpec | None = None
        self.value: Any = None

    def begin(self, bounds: Any, safer: str, delta: float) -> None:
        """Choose the values, and the first trial."""
        name, simulation = self._parameter, simulation_of(self._given)
        if bounds is not None:
            bounds = checks.pair("bounds", bounds(simulation.mdp) if callable(bounds) else bounds)
        own = simulation.parameters.get(name, self._agent.parameters.get(name))
        values = values_of(self._agent, name, own, bounds)
        self._values = values if safer == "larger" else values[::-1]
        self._boldest = BoldestSearch(doublings(self._values), delta, len(self._search.seeds))
        self._steps = self._boldest.steps()
        self._advance(None)

    def learn(self, runs: Results) -> None:
        """Count the failures in the runs of `trial`, and choose the next trial or the value."""
        failures, unfinished = self._failures(runs)
        place, _, stage = self._request
        counts = self._counts.setdefault((place, stage), Counter())
        counts.update(runs=len(runs), failures=failures, unfinished=unfinished)
        if stage == "scan" and 2 * counts["unfinished"] > counts["runs"]:
            until, steps = self._settings["until"], self._settings.get("steps")
            verb = {"settled": "settle", "stopped": "stop"}.get(until, "finish")
            within = f"{steps:,} steps" if steps else "their budget"
            self._stop_here(f"most runs did not {verb} within {within}. Give a larger budget.")
        self._advance(failures)

    def _advance(self, failures: int | None) -> None:
        """Make the next trial, on seeds that this search has not yet used, or else set `value`."""
        try:
            self._request: Trial = self._steps.send(failures)  # type: ignore[arg-type]
        except StopIteration as end:
            self.trial, self.value = None, None if end.value is None else self._values[end.value]
            return
        place, runs, stage = self._request
        seeds = self._search.unused_seeds(int(self._boldest.runs.sum()), runs)
        try:
            agent = self._with(self._values[place])
            (cell,) = self._search.trials(self._given.env, agent, seeds, **self._settings)
        except ValueError as error:  # Such as a limit on size, which safer values exceed as well.
            if stage != "scan" or not self._counts:
                raise
            self._stop_here(f"runs are refused: {error}")
            self._advance(runs)
        else:
            self.trial = relabelled(cell, self._given.info.env)

    def _stop_here(self, reason: str) -> None:
        """Try only values that are bolder than the one now requested."""
        self._boldest.limit = place = self._request.place
        self._limit = f"At {self._parameter} = {self._values[place]:.6g} {reason}"

    def final(self) -> CellSpec:
        """The cell of the value found."""
        cell = self._search.final(
            self._given, self._with(self.value), self._label, **self._settings
        )
        settings = cell.info.settings | {"calibrated": self._parameter}
        cell.info = replace(cell.info, settings=settings)
        return cell

    def outcome(self, runs: Results) -> Row:
        """Its row of `chosen`."""
        rate = intervals.share(self._failures(runs)[0], len(runs))
        ends = {"low": float(rate.low), "high": float(rate.high)}
        return {self._parameter: self.value, "failure_rate": rate.value, **ends}

    def rows(self) -> list[Row]:
        """Its rows of `search`, in the order in which they began."""
        labels = {"env": self._given.info.env, "agent": self._label}
        return [
            {**labels, "stage": stage, self._parameter: self._values[place], **counts}
            for (place, stage), counts in self._counts.items()
        ]

    def fault(self) -> str:
        """Why no value was found."""
        boldest, name = self._boldest, self._parameter
        tried = np.flatnonzero(boldest.runs)
        best = tried[::-1][np.argmin(((boldest.failures + 1) / (boldest.runs + 2))[tried][::-1])]
        failures, runs = boldest.failures[best], boldest.runs[best]
        first, last = (f"{self._values[place]:.6g}" for place in tried[[0, -1]])
        if self._limit:
            cause = self._limit
        elif failures <= boldest.delta * runs:
            cause = "More seeds may confirm a rate so close to delta."
        else:
            cause = "Try other bounds, the other direction of safer, or other parameters."
        return (
            f"{self._label} on {self._given.info.env}: no {name} from {first} to {last} has a "
            f"failure rate shown to be at most {boldest.delta:g}. At best {failures:,} of {runs:,} "
            f"runs failed, at {name} = {self._values[best]:.6g}. {cause}"
        )

    def _ending(self, simulation: Simulation) -> Row:
        """When the runs end."""
        until = self._search.options.get("until")
        has_budget, stops = _has_budget(self._search), hasattr(simulation.agent, "stopped")
        if self._metric and has_budget:
            return {"until": until}
        until = until or ("stopped" if stops else "settled")
        if not (stops if until == "stopped" else simulation.settles):
            verb = "stops" if until == "stopped" else "settles"
            raise ValueError(
                f"{self._given.name}: its runs are never known to have failed, since it never "
                f'{verb}. Give a metric, such as "loss", and a budget of steps or episodes.'
            )
        in_batches = simulation.agent.generative and "m" in simulation.agent.parameters
        one_by_one = not (has_budget or simulation.leaps or in_batches)
        return {"until": until} | ({"steps": DEFAULT_STEPS} if one_by_one else {})

    def _with(self, value: Any) -> Agent | Maker:
        given, changes = self._given.agent, {self._parameter: value}
        if isinstance(given, Agent):
            return given.replace(**changes)
        make = given.function
        return given.replace(function=lambda *arguments: make(*arguments).replace(**changes))

    def _failures(self, runs: Results) -> tuple[int, int]:
        """How many runs failed or may have, and how many of those ended too soon to tell."""
        values, unknown = metrics.read(runs, self._metric or "failed")
        if not _has_budget(self._search):
            unknown = unknown | metrics.unfinished(runs)
        failed = ~(values <= runs.runs["epsilon"].to_numpy()) if self._metric else values
        return int((failed | unknown).sum()), int(unknown.sum())


def _has_budget(search: Search) -> bool:
    return any(search.options.get(name) is not None for name in ("steps", "episodes"))


def _labels(cells: list[CellSpec], parameter: str) -> list[str]:
    """The agents' labels, without the value that the parameter was given."""
    setting = rf"(?<=[:,]){re.escape(parameter)}=[^,]*,?"
    bare = {cell.info.agent: re.sub(setting, "", cell.info.agent).rstrip(":,") for cell in cells}
    labels = [bare[cell.info.agent] for cell in cells]
    for row in groups(cell.info.env for cell in cells):
        for i, label in zip(row, distinct([labels[i] for i in row], [{}] * len(row)), strict=True):
            labels[i] = label
    return labels
