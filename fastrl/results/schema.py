"""What a batch of runs measures."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastrl_kernels.engine import state

_STATUS_NAMES = np.array([name.encode() for name in state.STATUS_NAMES], object)


class Measure(NamedTuple):
    """A column of `runs`. Without a formula it is the loop's tally of its name.

    The functions are given a batch of runs: each field of the loop's `RUN` as an array, `loss`,
    `criterion`, `settings`, and `generative`, which says that the agent took samples and did not
    act. `null` says which runs have no value, or True for all.
    """

    name: str
    type: pa.DataType
    formula: Callable[[Any], np.ndarray] | None = None
    null: Callable[[Any], Any] | None = None


def _status(runs: Any) -> np.ndarray:
    overflowed = (runs.steps == state.LIMIT) & (runs.status == state.BUDGET)
    unasked = runs.settings.steps != state.LIMIT
    return _STATUS_NAMES[np.where(overflowed & unasked, state.OVERFLOW, runs.status)]


def _no_optimum(runs: Any) -> bool:
    return runs.criterion.optimal_value is None


def _is_to_stop(runs: Any) -> bool:
    return runs.settings.until == "stopped" or runs.generative


def _failure(runs: Any) -> np.ndarray:
    """A run that is to stop is judged by its final policy, and any other by its mistakes."""
    if runs.settings.epsilon is None:
        return np.full(len(runs.steps), state.UNKNOWN)
    if not _is_to_stop(runs):
        return runs.failure
    verdict = np.where(runs.loss > runs.settings.epsilon, state.FAILED, state.FINAL)
    return np.where(runs.status == state.STOPPED, verdict, state.UNKNOWN)


def _sample_complexity(runs: Any) -> np.ndarray:
    cost = runs.steps if _is_to_stop(runs) else runs.mistakes
    return np.where(_failure(runs) == state.FAILED, np.inf, cost)


def _of_the_task(name: str) -> Measure:
    """An attribute of the criterion."""
    return Measure(
        name,
        pa.float64(),
        lambda runs: np.full(len(runs.steps), getattr(runs.criterion, name) or 0.0),
        lambda runs: getattr(runs.criterion, name) is None,
    )


def _reward_bound(name: str, end: int) -> Measure:
    """An end of the range of one step's reward, without noise."""
    return Measure(
        name,
        pa.float64(),
        lambda runs: np.full(len(runs.steps), float(runs.criterion.mdp.reward_range[end])),
    )


TASK_VALUES = ("optimal_value", "uniform_value", "min_reward", "max_reward")

# A new column is one more entry here. Storage, export, statistics and plots follow this list.
COLUMNS = (
    Measure("steps", pa.int64()),
    Measure("episodes", pa.int64()),
    Measure("status", pa.string(), _status),
    Measure("reward", pa.float64(), null=lambda runs: runs.generative),
    Measure("regret", pa.float64(), null=lambda runs: runs.generative or _no_optimum(runs)),
    Measure("loss", pa.float64(), null=_no_optimum),
    Measure("mistakes", pa.int64(), null=lambda runs: runs.generative or not runs.settings.epsilon),
    Measure("settled", pa.bool_(), lambda runs: runs.settled != 0),
    Measure(
        "failed",
        pa.bool_(),
        lambda runs: _failure(runs) == state.FAILED,
        lambda runs: _failure(runs) == state.UNKNOWN,
    ),
    Measure(
        "sample_complexity",
        pa.float64(),
        _sample_complexity,
        lambda runs: (_failure(runs) == state.UNKNOWN) | (_failure(runs) == state.SAFE),
    ),
    _of_the_task("optimal_value"),
    _of_the_task("uniform_value"),
    _reward_bound("min_reward", 0),
    _reward_bound("max_reward", 1),
)
MEASURES = pa.schema([column[:2] for column in COLUMNS])

POINTS = pa.schema(
    [
        ("step", pa.int64()),
        ("episode", pa.int64()),
        ("reward", pa.float64()),
        ("regret", pa.float64()),
        ("mistakes", pa.int64()),
    ]
)

# What `record` may add to both tables, beside an agent's own metrics. Each is a float64 column.
RECORDED = "loss", "policy_loss", "q_error", "policy_regret"

# One flat list a run: q and visits hold S * A values, and policy S. By stage, q and policy hold
# H times as many.
KEPT = {
    "q": pa.large_list(pa.float64()),
    "policy": pa.large_list(pa.int32()),
    "visits": pa.large_list(pa.int64()),
}
# An agent's own array: NumPy's name for its type, its shape, and its bytes in C order.
OWN_ARRAY = pa.struct(
    [("dtype", pa.string()), ("shape", pa.list_(pa.int64())), ("data", pa.large_binary())]
)
_OTHER_NAMES = (  # Those of the columns that describe cells, and of stored and summary tables.
    *("cell", "env", "agent", "algorithm", "seed", "gamma", "epsilon", "n_states", "n_actions"),
    *("criterion", "horizon", "points", "key", "lost"),
    *("unfinished", "undecided", "cost_so_far", "failure_rate"),
)


def is_reserved(name: str) -> bool:
    """Whether an agent's metric may not have this name, since another column does."""
    taken = name in (*MEASURES.names, *POINTS.names, *KEPT, *_OTHER_NAMES)
    return (taken and name not in RECORDED) or name.startswith(("env_", "agent_"))


def with_recorded(schema: pa.Schema, names: Iterable[str]) -> pa.Schema:
    """A schema, followed by those recorded columns that it lacks."""
    added = [(name, pa.float64()) for name in dict.fromkeys(names) if name not in schema.names]
    return pa.schema([*schema, *added]) if added else schema


def kept_column(name: str) -> str:
    """The column that holds a kept array."""
    return name if name in KEPT else f"agent_{name}"


class Batch(NamedTuple):
    """Some runs of one cell, without the columns that describe the cell.

    `runs` has a row for each seed: `seed`, the MEASURES, the arrays that were kept, and `points`,
    its number of rows in `curves`. `curves` holds those POINTS, run after run. Both then have any
    recorded columns.
    """

    runs: pa.RecordBatch
    curves: pa.RecordBatch

    @staticmethod
    def joined(batches: "list[Batch]") -> "Batch":
        """The runs of several batches, in order."""
        return Batch(*map(concatenated, zip(*batches, strict=True)))


def concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """The rows of some batches. A lone batch is not copied."""
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
