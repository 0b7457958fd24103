"""From the loop's output to Arrow. The columns are defined in `fastrl.results.schema`."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from fastrl.criteria import Criterion
from fastrl.mdp import MDP
from fastrl.results.schema import COLUMNS, KEPT, OWN_ARRAY, POINTS, Batch, kept_column
from fastrl.simulation.recording import Recorder
from fastrl.simulation.settings import Settings
from fastrl_kernels.engine.state import Output


def measure(
    criterion: Criterion,
    cells: Sequence[Settings],
    out: Output,
    recorder: Recorder,
    generative: bool,
) -> list[Batch]:
    """The rows of finished runs, for each of the settings, which differ only in epsilon."""
    tallies = {name: out.runs[name] for name in out.runs.dtype.names or ()}
    tallies["loss"] = criterion.losses(out.policy)
    width = out.curves.step.shape[1]
    full = (tallies["points"] == width).all()
    written = ... if full else np.arange(width) < tallies["points"][:, None]
    points = {
        name: _arrow(getattr(out.curves, name)[written].ravel(), kind)
        for name, kind in zip(POINTS.names, POINTS.types, strict=True)
        if name != "mistakes"
    }
    others, recorded = _kept_and_recorded(criterion.mdp, cells[0], out, recorder)
    batches = []
    for k, settings in enumerate(cells):
        tallies |= {"mistakes": out.mistakes[:, k], "failure": out.failures[:, k]}
        runs = SimpleNamespace(
            **tallies, criterion=criterion, settings=settings, generative=generative
        )
        columns = {"seed": _arrow(out.seeds, pa.int64())}
        points["mistakes"] = _arrow(out.curves.mistakes[:, :, k][written].ravel(), pa.int64())
        for name, kind, formula, null in COLUMNS:
            is_null = null and null(runs)
            columns[name] = _arrow(formula(runs) if formula else tallies[name], kind, is_null)
            if is_null is True and name in points:
                points[name] = pa.nulls(len(points[name]), kind)
        columns |= {name: column for name, column in others.items() if name not in columns}
        batches.append(Batch(pa.record_batch(columns), pa.record_batch(points | recorded)))
    return batches


def _kept_and_recorded(
    mdp: MDP, settings: Settings, out: Output, recorder: Recorder
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The further columns of the runs, and of their points."""
    columns, points, own, recorded = {}, {}, recorder.arrays(out), recorder.columns(out)
    for name in settings.keep:
        columns[kept_column(name)] = (
            _kept(mdp, name, getattr(out, name))
            if name in KEPT
            else _own_array(own.get(name), len(out.seeds))
        )
    columns["points"] = _arrow(out.runs["points"], pa.int64())
    for name in settings.record:
        if name in recorded:
            columns[name], points[name] = (_arrow(x, pa.float64()) for x in recorded[name])
        else:
            sizes = len(out.seeds), out.runs["points"].sum()
            columns[name], points[name] = (pa.nulls(size, pa.float64()) for size in sizes)
    return columns, points


def _own_array(runs: np.ndarray | None, n_runs: int) -> pa.Array:
    if runs is None:
        return pa.nulls(n_runs, OWN_ARRAY)
    return pa.array([(runs.dtype.str, runs.shape[1:], run.tobytes()) for run in runs], OWN_ARRAY)


def _kept(mdp: MDP, name: str, rows: np.ndarray) -> pa.Array:
    if name == "q":
        by_stage = rows.reshape(len(rows), rows.shape[1] // mdp.allowed.size, *mdp.allowed.shape)
        by_stage[:, :, mdp.terminal] = mdp.terminal_values[mdp.terminal, None]
    offsets = np.arange(len(rows) + 1) * rows.shape[1]
    values = _arrow(rows.ravel(), KEPT[name].value_type)
    return pa.LargeListArray.from_arrays(_arrow(offsets, pa.int64()), values)


def _arrow(array: np.ndarray, kind: pa.DataType, null: Any = None) -> pa.Array:
    """Like `pa.array`, whose first call imports pandas and so takes longer than a small run."""
    if null is True:
        return pa.nulls(len(array), kind)
    if kind == pa.string():
        data = [np.cumsum([0, *map(len, array)], dtype=np.int32), b"".join(array)]
    elif kind == pa.bool_():
        data = [np.packbits(array, bitorder="little")]
    else:
        assert array.itemsize == kind.byte_width
        data = [np.ascontiguousarray(array)]
    masked = isinstance(null, np.ndarray)
    valid = pa.py_buffer(np.packbits(~null, bitorder="little")) if masked else None
    return pa.Array.from_buffers(kind, len(array), [valid, *map(pa.py_buffer, data)])
