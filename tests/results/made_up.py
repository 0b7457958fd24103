"""Results whose every number is chosen by the test."""

import hashlib

import numpy as np
import pyarrow as pa

from fastrl.results import Results
from fastrl.results.cell import CellInfo, ids_of
from fastrl.results.chunks import Chunk, ChunkIndex
from fastrl.results.schema import MEASURES, POINTS, Batch
from fastrl.results.tables import RunTables

INF = float("inf")
AWKWARD = ["_hidden", "$5 or $6 \\frac", "[bold]x[/nope] :smile:", "<script>alert(1)</script>"]


def cell(agent="a", env="e", *, seeds=None, curves=None, settings=(), columns=(), **measures):
    """A measure is a value for each run or one for all. `curves` has each run's columns."""
    lists = [
        value for value in (curves, *measures.values()) if isinstance(value, list | np.ndarray)
    ]
    seeds = np.arange(len(lists[0])) if seeds is None else np.array(seeds)
    curves = curves or [{}] * len(seeds)
    given = {"steps": 10, "episodes": 0, "status": "budget", "settled": False} | measures
    if "sample_complexity" in given:
        final = given["sample_complexity"]
        given.setdefault("mistakes", [7 if v in (None, INF) else int(v) for v in final])
        given.setdefault("failed", [None if v is None else bool(v == INF) for v in final])
    runs = {"seed": seeds}
    for field in MEASURES:
        value = given.get(field.name, 0 if field.name in ("reward", "regret", "loss") else None)
        runs[field.name] = pa.array(value if np.ndim(value) else [value] * len(seeds), field.type)
    runs["points"] = [len(curve.get("step", ())) for curve in curves]
    points = [
        pa.array([v for c in curves for v in c.get(f.name, [0] * len(c.get("step", ())))], f.type)
        for f in POINTS
    ]
    described = CellInfo(
        hashlib.sha256(f"{env} {agent}".encode()).hexdigest()[:16],
        env,
        agent,
        seeds,
        {"steps": 10, "checkpoints": 100, "keep": []} | dict(settings),
        {"gamma": 0.9, "epsilon": 0.1, "n_states": 2, "n_actions": 2, "criterion": "discounted"}
        | {"algorithm": agent.partition(":")[0]}
        | dict(columns),
    )
    return described, [Batch(pa.record_batch(runs), pa.record_batch(points, POINTS))]


def walks(agent="a", env="e", *, runs=4, seed=0, **options):
    """A cell of ten steps with a checkpoint at each."""
    totals = np.random.default_rng(seed).random((runs, 10)).cumsum(axis=1)
    curves = [{"step": range(1, 11), "reward": row} for row in totals]
    return cell(agent, env, curves=curves, reward=totals[:, -1], **options)


def suite(scores):
    """Results from each agent's normalised scores, (envs, runs), which are 1 - loss."""
    ends = {"optimal_value": 1.0, "uniform_value": 0.0}
    return results(
        *(
            cell(agent, f"e{i}", loss=1 - np.array(row), **ends)
            for agent, rows in scores.items()
            for i, row in enumerate(rows)
        )
    )


def results(*cells):
    """The results of cells, each given with batches that cover its seeds."""
    index = ChunkIndex(
        Chunk.of(np.full(len(batch.runs), info.run_keys[0]), batch)
        for info, batches in cells
        for batch in batches
    )
    infos = [info for info, _ in cells]
    return Results(RunTables(infos, index, index.find(ids_of(infos))))
