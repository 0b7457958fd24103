"""One row of statistics for each cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastrl import checks
from fastrl.results import Results
from fastrl.results.labels import groups
from fastrl.results.schema import MEASURES, TASK_VALUES
from fastrl.results.stats import intervals, metrics

DELTA = 0.05
_AVERAGED = [
    field.name
    for field in MEASURES
    if field.type in (pa.int64(), pa.float64())
    and field.name not in ("sample_complexity", *TASK_VALUES)
]


def summarize(results: Results, confidence: float, delta: float | None) -> pa.Table:
    """See `Results.summary`."""
    intervals.tail_probability(confidence)
    if delta is not None:
        delta = checks.number("delta", delta, 0, 1, above=True, below=True)
    cells, sizes = results._tables.cells, results._tables.counts
    starts = np.cumsum(sizes) - sizes
    runs, averaged = results.runs, [*dict.fromkeys([*_AVERAGED, *results.recorded])]
    by_seed = {name for cell in cells for name, x in cell.columns.items() if type(x) is list}
    by_seed |= set(TASK_VALUES)
    described = {
        name: _per_cell(runs[name], starts) if name in by_seed else runs[name].take(starts)
        for name in runs.column_names
        if name in TASK_VALUES or name not in ("seed", *MEASURES.names, *averaged)
    }
    deltas = described.get("agent_delta", pa.nulls(len(sizes))).to_pylist()
    levels = [1 - (delta or _usable(own)) for own in deltas]
    measured = {name: runs[name].to_numpy() for name in (*averaged, "sample_complexity")}
    measured |= {name: runs[name].fill_null(False).to_numpy() for name in ("settled", "failed")}
    measured["undecided"] = runs["failed"].is_null().to_numpy()
    measured["cost_so_far"] = metrics.cost_so_far(results)
    measured["scored"] = metrics.scored(runs)
    measured["unfinished"] = metrics.unfinished(results)

    # Cells of one size and level are the rows of one array. There is usually one such group.
    alike = groups(zip(sizes.tolist(), levels, strict=True))
    parts = []
    for group in alike:
        rows = slice(None) if len(alike) == 1 else starts[group, None] + np.arange(sizes[group[0]])
        block = {name: values[rows].reshape(len(group), -1) for name, values in measured.items()}
        parts.append(pa.table(dict(_statistics(block, averaged, levels[group[0]], confidence))))
    if not parts:
        block = {name: values.reshape(0, 1) for name, values in measured.items()}
        parts.append(pa.table(dict(_statistics(block, averaged, 1 - DELTA, confidence))))
    order = np.argsort([cell for group in alike for cell in group])
    found = pa.concat_tables(parts).take(order)
    return pa.table(described | dict(zip(found.column_names, found.columns, strict=True)))


def _statistics(
    block: dict[str, np.ndarray], averaged: list[str], level: float, confidence: float
) -> Iterator[tuple[str, pa.Array]]:
    """The columns of some cells, from arrays of shape (cells, runs). Nulls come in as NaN."""
    cells, n = block["steps"].shape
    unscored = ~block["scored"].all(axis=1)
    counts = {name: block[name].sum(axis=1) for name in ("settled", "failed", "undecided")}

    def scored(values: Any) -> pa.Array:
        return pa.array(values, mask=unscored)

    yield "runs", pa.array(np.full(cells, n))
    yield "unfinished", pa.array(block["unfinished"].sum(axis=1))
    yield "settled", pa.array(counts["settled"])
    yield from ((name, scored(counts[name])) for name in ("failed", "undecided"))
    for name in averaged:
        estimate = intervals.mean(block[name], confidence)
        for part, values in zip(("mean", "low", "high"), estimate, strict=True):
            yield f"{name}_{part}", pa.array(values, mask=np.isnan(values))
    final = block["sample_complexity"]
    uncounted = np.isnan(block["mistakes"]).any(axis=1)
    yield "mistakes_is_lower_bound", pa.array(~np.isfinite(final).all(axis=1), mask=uncounted)

    rate = intervals.share(counts["failed"], n, confidence, unknown=counts["undecided"])
    for suffix, values in zip(("", "_low", "_high"), rate, strict=True):
        yield f"failure_rate{suffix}", scored(values)

    censored = np.isnan(final)
    at_least = np.where(censored, block["cost_so_far"], final)
    value, low, high = intervals.quantile(at_least, level, confidence, censored=censored)
    at_most = intervals.order_statistic(np.where(censored, np.inf, final), level)
    yield "quantile", scored(np.full(cells, level))
    yield "sample_complexity_quantile", scored(value)
    yield "sample_complexity_low", scored(np.maximum(low, 0))
    yield "sample_complexity_high", scored(high)
    yield "sample_complexity_is_lower_bound", scored(value < at_most)


def _per_cell(column: pa.ChunkedArray, starts: np.ndarray) -> pa.Array:
    """Each cell's value, or null where it differs from seed to seed."""
    changes = pc.run_end_encode(column.combine_chunks()).run_ends.to_numpy()[:-1]
    varies = np.zeros(len(starts), bool)
    varies[np.searchsorted(starts, np.setdiff1d(changes, starts)) - 1] = True
    return column.take(pa.array(starts, mask=varies))


def _usable(delta: Any) -> float:
    """An agent's delta. A user's agent or tag may mean something else by that name."""
    return delta if isinstance(delta, float) and 0 < 1 - delta < 1 else DELTA
