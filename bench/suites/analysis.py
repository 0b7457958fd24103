"""What it costs to read results: summaries, aggregates, plots and reports."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import fastrl as fr
from bench.harness import Row, seconds

Q = fr.agents.QLearning


def measure() -> Iterator[Row]:
    from matplotlib.figure import Figure

    envs, agents = (
        fr.grid(fr.envs.garnet, seed=range(50)),
        fr.grid(Q, alpha=[k / 10 for k in range(1, 11)]),
    )
    results = fr.run(envs, agents, seeds=200, steps=100, epsilon=0.1, checkpoints=20)
    frame, measures = (
        results.runs.to_pandas(),
        ["steps", "episodes", "reward", "regret", "loss", "mistakes"],
    )

    def by_pandas() -> None:
        groups = frame.groupby(["env", "agent"], sort=False)
        groups[measures].agg(["mean", "sem"])
        groups["mistakes"].quantile(0.95)

    ours, theirs = seconds(results.summary, by_pandas)
    work = "summary() of 500 cells of 200 seeds"
    against = "pandas: means, errors and a quantile"
    yield Row(work, against, theirs / ours, at_least=1, detail=f"{1e3 * ours:.0f} ms")
    yield _aggregate()
    (drawing,) = seconds(
        lambda: results.plot(ax=Figure()).figure.draw_without_rendering(), repeats=1
    )
    yield Row("plot() of those cells", "", drawing, "s")
    with tempfile.TemporaryDirectory() as out:
        few = results.select(env_seed=0)
        (writing,) = seconds(partial(few.report, Path(out, "report.html")), repeats=1)
    yield Row("report() of 10 of them", "", writing, "s")


def _aggregate() -> Row:
    from rliable import library, metrics

    agents = fr.grid(Q, alpha=[0.1, 0.2, 0.3, 0.4, 0.5])
    with tempfile.TemporaryDirectory() as out:
        # Each environment has seeds of its own, since rliable takes all runs to be independent.
        for i in range(20):
            seeds = range(100 * i, 100 * i + 100)
            budget = {"steps": 1000, "epsilon": 0.1, "checkpoints": 0}
            fr.run(fr.envs.garnet(seed=i), agents, seeds=seeds, **budget, out=out)
        results = fr.load(out, all=True)
    loss, best, uniform = (
        results.runs[name].to_numpy().reshape(20, 5, 100)
        for name in ("loss", "optimal_value", "uniform_value")
    )
    scores = dict(enumerate((1 - loss / (best - uniform)).transpose(1, 2, 0)))

    def by_rliable(resamples: int) -> np.ndarray:
        values, ends = library.get_interval_estimates(
            scores, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=resamples
        )
        return np.array([[*values[i], *ends[i][:, 0]] for i in scores])

    (ours,) = seconds(partial(results.aggregate, "loss", resamples=10_000))
    by_rliable(100)
    began = time.perf_counter()
    expected = by_rliable(10_000)
    theirs = time.perf_counter() - began
    found = np.transpose(results.aggregate("loss").columns[1:])
    np.testing.assert_allclose(found[:, 0], expected[:, 0])
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.05 * np.ptp(expected, axis=1).max())
    work = "aggregate() of 20 environments, 5 agents, 100 seeds, 10,000 resamples"
    return Row(work, "rliable", theirs / ours, at_least=5, detail=f"{ours:.1f} s")
