"""Which points belong on one line of a scaling fit."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl import checks
from fastrl.envs import ENVIRONMENTS
from fastrl.results import Results
from fastrl.results.labels import distinct, groups
from fastrl.results.stats import curves, metrics
from fastrl.results.stats.power_laws import statistic

HORIZON = "effective_horizon"
CURVE_POINTS = 25
_INSTANCE = "env_seed"  # Cells that differ only in it are instances of one size.
_SIZES = {"n_states", "n_actions"}
_SETTINGS = ("steps", "episodes", "until")

Range = tuple[float, float]


class ScalingSeries(NamedTuple):
    """The points of one line, by rising x."""

    name: str
    agent: str
    cells: list[Results]
    x: np.ndarray
    bounds: list[np.ndarray]  # The least and the most that each run's value can be, (2, runs).


def curve_series(
    results: Results, metric: str, by: str, level: float | None, within: Range | None
) -> list[ScalingSeries]:
    """Each cell's checkpoints, thinned to be evenly spaced on a log axis.

    Without a range, they are those that every run reached, after the last that is not positive.
    """
    cells, found = metrics.cells_of(results), []
    one_env = len(results.runs["env"].unique()) == 1
    for cell in cells:
        x = curves.points_of(cell, metric, by)
        low, high = within or (1, curves.known_until(cell, metric, by).min())
        x = x[(x >= max(low, 1)) & (x <= high)]
        if len(x) > CURVE_POINTS:
            wanted = np.log(np.geomspace(x[0], x[-1], CURVE_POINTS))
            x = x[np.unique(abs(np.log(x) - wanted[:, None]).argmin(axis=1))]
        values = curves.values_at(cell, metric, by, x).T
        unknown = np.isnan(values) | (x[:, None] > curves.known_until(cell, metric, by))
        rises = metric in curves.TOTALS and metric != "reward"
        bounds = [_bounds(*point, rises) for point in zip(values, unknown, strict=True)]
        unusable = [i for i, both in enumerate(bounds) if not statistic(both[0], level) > 0]
        first = unusable[-1] + 1 if unusable and not within else 0
        if len(x) - first < 2:
            which = "in that range" if within else f"from which its {metric} stays positive"
            raise ValueError(
                f"A slope needs two checkpoints, and {metrics.name_of(cell)} has "
                f"{len(x) - first} {which}."
            )
        agent = metrics.labels(cell)[1]
        name = agent if one_env else metrics.name_of(cell)
        found.append(ScalingSeries(name, agent, [cell] * len(x[first:]), x[first:], bounds[first:]))
    return found


def series_of(
    results: Results, metric: str, by: str, ignore: Sequence[str], within: Range | None
) -> list[ScalingSeries]:
    """Each agent's cells. Refuses those that differ in something besides `by` and `ignore`."""
    cells, columns = metrics.cells_of(results), results.runs.column_names
    checks.choice("column", by, [*columns, HORIZON, *curves.TIME_AXES])
    if within and not (cells := [c for c in cells if within[0] <= _x(c, by) <= within[1]]):
        raise ValueError(f"No cell has {by} from {within[0]:g} to {within[1]:g}.")
    for name in ignore:
        checks.choice("column or setting", name, [*columns, *_SETTINGS])
    agents = [metrics.labels(cell)[1] for cell in cells]
    if by.startswith("agent_"):
        free = [name.removeprefix("agent_") for name in (by, *ignore)]
        lines = groups(_identity(cell, free) for cell in cells)
        names = [_shared_name([cells[i] for i in line], free) for line in lines]
        names = distinct(names, [{}] * len(names))
    else:
        lines = groups(agents)
        names = [agents[line[0]] for line in lines]
    found = []
    for name, line in zip(names, lines, strict=True):
        own = sorted((cells[i] for i in line), key=lambda cell: _x(cell, by))
        x = np.array([_x(cell, by) for cell in own], float)
        found.append(ScalingSeries(name, name, own, x, [_final(cell, metric) for cell in own]))
        _check(found[-1], by, ignore)
    return found


def kind_of(cell: Results) -> str:
    """The command-line name of a cell's agent, whatever its label."""
    return metrics.constant(cell, "algorithm") or metrics.labels(cell)[1]


def _final(cell: Results, metric: str) -> np.ndarray:
    """The bounds on each run's final value of a metric, or on a parameter of its agent."""
    if isinstance(metric, str) and metric.startswith("agent_"):
        column = cell.runs[checks.choice("metric", metric, cell.runs.column_names)]
        if column.null_count or not isinstance(column[0].as_py(), int | float):
            raise ValueError(f"{metric} is not a number in {metrics.name_of(cell)}.")
        return np.array([column.to_numpy()] * 2, float)
    return _bounds(*metrics.read(cell, metric), rises=metric != "reward")


def _bounds(values: np.ndarray, unknown: np.ndarray, rises: bool) -> np.ndarray:
    """A total that only `rises` is at least what it was when its run stopped."""
    least = values if rises else np.where(unknown, -np.inf, values)
    return np.array([least, np.where(unknown, np.inf, values)], float)


def _agent(cell: Results) -> Any:
    """None if it differs from seed to seed, or is of a class that is not loaded."""
    try:
        return cell.agent()
    except ValueError:
        return None


def _identity(cell: Results, free: Sequence[str]) -> Hashable:
    """An agent's kind, and the parameters that it was given, except those that are free to vary."""
    agent = _agent(cell)
    columns = [name for name in cell.runs.column_names if name.startswith("agent_")]
    given = {name.removeprefix("agent_"): metrics.constant(cell, name) for name in columns}
    given |= {} if agent is None else agent.parameters
    return kind_of(cell), *(
        (name, value.tobytes() if isinstance(value, np.ndarray) else repr(value))
        for name, value in given.items()
        if name not in free
    )


def _shared_name(cells: Sequence[Results], free: Sequence[str]) -> str:
    """What the labels have in common: delayed_q:m=5,epsilon1=0.1 becomes delayed_q:epsilon1=0.1."""
    setting = rf"\b({'|'.join(map(re.escape, free))})=[^,\]]*,? ?"
    labels = {re.sub(setting, "", metrics.labels(cell)[1]) for cell in cells}
    names = {label.removesuffix(" []").rstrip(":,") for label in labels}
    return names.pop() if len(names) == 1 else kind_of(cells[0])


def _x(cell: Results, by: str) -> float:
    value = metrics.constant(cell, "gamma" if by == HORIZON else by)
    if value is None:
        raise ValueError(f"{metrics.name_of(cell)} has no single value of {by}.")
    if by == HORIZON:
        value = 1 / (1 - value) if value < 1 else np.inf
        value = float(f"{value:.10g}")  # So that gamma 0.9 gives 10.
    return checks.number(
        f"For a log-log fit, {by} of {metrics.name_of(cell)}", value, 0, above=True
    )


def _check(series: ScalingSeries, by: str, ignore: Sequence[str]) -> None:
    attributes = [_task_attributes(cell, by) for cell in series.cells]
    values = {name: [own[name] for own in attributes] for name in attributes[0]}
    quantity = values["gamma"] if by == HORIZON else series.x.tolist()
    varying = {name for name, column in values.items() if len(set(column)) > 1}
    same = {name for name in varying if values[name] == quantity}  # Such as env_n_states.
    others = varying - same - {*ignore, _INSTANCE}
    functions = {cell.settings.get("epsilon_function") for cell in series.cells}
    if len(functions) == 1 and None not in functions:
        others -= {"epsilon"}  # It follows from the MDP.
    tags = {name for name in others if name.startswith("env_")}
    if by.startswith("env_") and not same & _SIZES:
        others -= _SIZES  # They follow from the parameter.
    elif by in _SIZES and same == {by} and len(tags) == 1:
        others -= tags  # The parameter from which the size follows.
    if others:
        name = min(others)
        i = next(i for i, value in enumerate(values[name]) if value != values[name][0])
        first, second = (metrics.name_of(series.cells[j]) for j in (0, i))
        raise ValueError(
            f"{first} and {second} differ in {name} ({values[name][0]} and {values[name][i]}), "
            f"so a fit by {by} would mix two effects. Take one value with select(), or pass "
            f"ignore=[{name!r}] if it follows from {by}."
        )
    for i in np.flatnonzero(np.diff(series.x) == 0).tolist():
        if attributes[i] == attributes[i + 1]:
            first, second = map(metrics.name_of, series.cells[i : i + 2])
            raise ValueError(f"{first} and {second} have the same {by}. Take one with select().")
    if series.x[0] == series.x[-1]:
        raise ValueError(f"A slope needs two values of {by}, and {series.agent} has one.")


def _task_attributes(cell: Results, by: str) -> dict[str, Any]:
    """What describes a cell's task."""
    tags = [name for name in cell.runs.column_names if name.startswith("env_")]
    names = "gamma", "epsilon", "criterion", "horizon", *_SIZES, *tags
    attributes = {name: metrics.constant(cell, name) for name in names}
    family = re.sub(r"\(.*| \[.*| #\d+$|[\d.]+", "", metrics.labels(cell)[0])
    # Users name their own environments as they like, so those names may differ with the size.
    informative = family in ENVIRONMENTS or not (by in _SIZES or by.startswith("env_"))
    settings = {name: cell.settings.get(name) for name in _SETTINGS}
    return attributes | settings | {"env": family if informative else None}
