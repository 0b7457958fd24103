"""A metric's value in each run, and whether it is censored: not final when the run stopped."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastrl import checks
from fastrl.results import Results
from fastrl.results.schema import MEASURES, RECORDED, TASK_VALUES

METRICS = [field.name for field in MEASURES if field.type != pa.string()]
# These mean the same wherever a run stops.
_NEVER_CENSORED = ("loss", "policy_loss", "q_error", "settled", *TASK_VALUES)
_BY_CRITERION = {"regret", "loss", "mistakes", "failed", "sample_complexity", "optimal_value"}
_BY_CRITERION |= {"uniform_value", "policy_loss", "policy_regret", "q_error"}
# If one of these is not final, it is a lower bound.
RISING = ("steps", "episodes", "regret", "policy_regret", "mistakes", "failed", "sample_complexity")
_LARGER_IS_BETTER = ("reward", "settled", *TASK_VALUES)
_ACTING = "an agent that acts, not one that uses a generative model"
_NEEDS = {
    **dict.fromkeys(("failed", "sample_complexity"), "epsilon="),
    "mistakes": f"epsilon=, and {_ACTING}",
    "reward": f'{_ACTING}. Name another metric, such as "loss"',
    "regret": f"finite optimal values, and {_ACTING}",
    "loss": "finite optimal values",
}


class MetricValues(NamedTuple):
    """A value for each run. A censored one is what the run had reached when it stopped."""

    values: np.ndarray
    censored: np.ndarray


def read(results: Results, metric: str) -> MetricValues:
    """The runs' values of a metric. A null `sample_complexity` is read as its count so far."""
    runs = results.runs
    if not is_measured(results, metric):
        stored = "runs made by a release that has this column"
        asked = f"record=[{metric!r}], and an agent and a task that have it"
        needs = _NEEDS.get(metric, stored if metric in METRICS else asked)
        raise ValueError(f"Not all of these runs measured {metric}: it needs {needs}.")
    values = runs[metric].to_numpy()
    if metric == "failed":
        unknown = runs[metric].is_null().to_numpy()
        return MetricValues(runs[metric].fill_null(False).to_numpy(), unknown)
    if metric == "sample_complexity":
        unknown = np.isnan(values)
        return MetricValues(np.where(unknown, cost_so_far(results), values), unknown)
    if metric in _NEVER_CENSORED:
        return MetricValues(values, np.zeros(len(runs), bool))
    if metric == "mistakes":
        # A run that failed was stopped when it settled, though its mistakes go on for ever.
        early = unfinished(results) | _has_status(runs, "settled")
        return MetricValues(values, early & ~mistakes_are_final(runs))
    return MetricValues(values, unfinished(results))


def final_values(cell: Results, metric: str, *, finite: bool = True) -> np.ndarray:
    """A cell's values of a metric. Refuses those that are not final, or not finite if asked to."""
    values, censored = read(cell, metric)
    faults = {"not final": censored, "not a number": np.isnan(values)}
    for fault, faulty in (faults | ({"infinite": np.isinf(values)} if finite else {})).items():
        if faulty.any():
            raise ValueError(
                f"{name_of(cell)}: {metric} is {fault} in {faulty.sum():,} of {len(cell):,} runs, "
                "so it cannot be compared. summary() gives bounds; under a budget of steps alone, "
                "reward, regret and mistakes can be compared."
            )
    return values


def larger_is_better(metric: str, better: str | None) -> bool:
    """What `better` says. By default costs and an agent's own metrics are better if smaller."""
    if better is None:
        return metric in _LARGER_IS_BETTER
    return checks.choice("value of better", better, ["larger", "smaller"]) == "larger"


def is_measured(results: Results, metric: str) -> bool:
    """Whether every run measured the metric."""
    checks.choice("metric", metric, dict.fromkeys([*METRICS, *RECORDED, *results.recorded]))
    if metric in ("failed", "sample_complexity"):
        return bool(scored(results.runs).all())
    return metric in results.runs.column_names and results.runs[metric].null_count == 0


def generative(runs: pa.Table) -> np.ndarray:
    """Which runs took samples from a generative model. They alone have no reward."""
    return runs["reward"].is_null().to_numpy()


def scored(runs: pa.Table) -> np.ndarray:
    """Which runs were judged against an epsilon."""
    judged = generative(runs) & runs["epsilon"].is_valid().to_numpy()
    return judged | runs["mistakes"].is_valid().to_numpy()


def unfinished(results: Results) -> np.ndarray:
    """Which runs stopped short of what was asked: what `until` names, or else their budget."""
    runs, asked = results.runs, _asked_statuses(results)
    done = _has_status(runs, "stopped")
    for status, which in asked.items():
        done = done | (which & _has_status(runs, status))
    return ~done


def cost_so_far(results: Results) -> np.ndarray:
    """What `sample_complexity` counts: the steps of a run that is to stop, or else its mistakes."""
    steps, mistakes = (results.runs[name].to_numpy() for name in ("steps", "mistakes"))
    to_stop = _asked_statuses(results).get("stopped", False)
    return np.where(to_stop | generative(results.runs), steps, mistakes)


def _asked_statuses(results: Results) -> dict[str, np.ndarray]:
    """For each status that some runs were to end with, which runs those are."""
    tables = results._tables
    asked = [cell.settings.get("until") or "budget" for cell in tables.cells]
    return {status: np.repeat([x == status for x in asked], tables.counts) for status in set(asked)}


def mistakes_are_final(runs: pa.Table) -> np.ndarray:
    """Which runs can make no more mistakes."""
    return np.isfinite(runs["sample_complexity"].to_numpy())


def constant(cell: Results, column: str) -> Any:
    """The value that a column has in all runs of a cell, or None if it has several."""
    held = cell.runs[column].unique()
    return held[0].as_py() if len(held) == 1 else None


def labels(cell: Results) -> tuple[str, str]:
    """The labels of a cell's environment and agent."""
    return cell.runs["env"][0].as_py(), cell.runs["agent"][0].as_py()


def criteria_of(table: pa.Table) -> str:
    """The criteria of some runs or of their summary, in words."""
    first, *others = table["horizon"].unique().to_pylist()
    by_stage = f"horizon {first:,}" if first and not others else "finite horizon"
    words = {"finite_horizon": by_stage, "average": "average reward", None: "several criteria"}
    return " or ".join(words.get(name, name) for name in table["criterion"].unique().to_pylist())


def axis_label(cells: Iterable[Results], metric: str, text: str) -> str:
    """`text`, and the criterion if the metric depends on it."""
    runs = pa.concat_tables(cell.runs.select(["criterion", "horizon"])[:1] for cell in cells)
    return f"{text} ({criteria_of(runs)})" if metric in _BY_CRITERION else text


def name_of(cell: Results) -> str:
    """A cell as messages name it."""
    env, agent = labels(cell)
    return f"{agent} on {env}"


def cells_of(results: Results) -> list[Results]:
    """The cells, of which there must be some."""
    if not len(results):
        raise ValueError("These results hold no finished run.")
    return results.cells


def by_labels(results: Results) -> dict[tuple[str, str], Results]:
    """The cells, by the labels of their environment and agent."""
    return {labels(cell): cell for cell in cells_of(results)}


def _has_status(runs: pa.Table, status: str) -> np.ndarray:
    return pc.equal(runs["status"], status).to_numpy()
