"""What a sweep costs beyond its kernels: threads, batches, checks and storage."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import fastrl as fr
from bench.harness import Row, seconds
from bench.memory import peak_gigabytes
from fastrl.simulation import loops

Q = fr.agents.QLearning


def measure() -> Iterator[Row]:
    yield from _two_cores()
    yield from _short_runs()
    yield from _stored_grids()
    yield _uneven_cells()
    yield from _small_calls()
    peak, _ = peak_gigabytes(_many_seeds)
    yield Row("10,000 seeds of R-MAX on Taxi, 5,000 steps", "peak memory", peak, "GB", at_most=1)


def _two_cores() -> Iterator[Row]:
    for agent, env, seeds in (
        (Q(), fr.envs.garnet(200, 8), 400),
        (fr.agents.RMax(m=5), fr.envs.taxi(), 400),
    ):
        run = partial(fr.run, env, agent, seeds=seeds, steps=200_000)
        one, two = seconds(partial(run, n_jobs=1), partial(run, n_jobs=2), repeats=2)
        work = f"Two cores: {agent.label} on {env.label}"
        yield Row(work, "one core", one / two, at_least=1.8, detail=f"{two:.2f} s")


def _short_runs() -> Iterator[Row]:
    for agent in (Q(), fr.agents.DelayedQ(m=20, epsilon1=0.01)):
        run = partial(fr.run, fr.envs.reset_chain(), agent, leap=False, n_jobs=1)
        short, long = seconds(
            partial(run, seeds=100_000, steps=1000),
            partial(run, seeds=16, steps=6_250_000),
            repeats=1,
        )
        work = f"100,000 runs of 1,000 steps: {agent.name}"
        yield Row(
            work, "steps a second of long runs", long / short, at_least=0.5, detail=f"{short:.2f} s"
        )


def _stored_grids() -> Iterator[Row]:
    envs = fr.grid(fr.envs.garnet, seed=range(50))
    agents = fr.grid(Q, alpha=[k / 20 for k in range(1, 11)])
    for seeds, steps, limit in ((20, 100_000, 1.15), (100, 10_000, None)):
        wall, kernels, again = _stored(partial(fr.run, envs, agents, seeds=seeds, steps=steps))
        work = f"500 stored cells of {seeds} seeds and {steps:,} steps, two cores"
        detail = f"{wall:.2f} s; {kernels * 2:.1f} ms of kernel a cell"
        yield Row(work, "its kernels", wall / (kernels / 2), at_most=limit, detail=detail)
        yield Row("The same call again", "the first", again / wall, at_most=0.1)


def _uneven_cells() -> Row:
    """Every tenth cell, the last among them, has episodes a hundred times as long."""
    lengths = [10_000 if cell % 10 == 9 else 100 for cell in range(40)]
    envs = [
        fr.MDP([[[1 - 1 / n, 1 / n]] * 2, [[0, 1]] * 2], [[0, i], [0, 0]], 0.9, terminal=[1])
        for i, n in enumerate(lengths)
    ]
    wall, kernels, _ = _stored(partial(fr.run, envs, Q(), seeds=100, episodes=100))
    work = "40 stored cells that differ 100-fold in cost"
    return Row(
        work,
        "two cores always in kernels",
        kernels / 2 / wall,
        at_least=0.9,
        detail=f"{wall:.2f} s",
    )


def _small_calls() -> Iterator[Row]:
    small = partial(fr.run, fr.envs.reset_chain(), Q(), seeds=10, steps=100)
    yield Row("A call of 10 seeds and 100 steps", "", 1e3 * seconds(small, repeats=200)[0], "ms")
    family = fr.per_seed(lambda seed: fr.envs.garnet(seed=seed))
    (whole,) = seconds(partial(fr.run, family, Q(), seeds=1000, steps=1000), repeats=1)
    yield Row("1,000 seeds, each with its own new MDP", "", whole, "s")


def _many_seeds() -> None:
    fr.run(fr.envs.taxi(), fr.agents.RMax(m=5), seeds=10_000, steps=5000).summary()


def _stored(run: Callable[..., object]) -> tuple[float, float, float]:
    """The better of two calls on new folders: its wall time, its kernels' time and a repeat's."""
    found = []
    run(seeds=1)  # Loads its kernels.
    for _ in range(2):
        with tempfile.TemporaryDirectory() as out:
            call = partial(run, n_jobs=2, out=out)
            found.append((*_wall_and_kernels(call), _wall_and_kernels(call)[0]))
    return min(found)


def _wall_and_kernels(work: Callable[[], object]) -> tuple[float, float]:
    """The wall time of some work, and the CPU time that its threads spent in the compiled loop."""
    spent = []

    def timed(loop: Callable[..., int], *arguments: Any) -> int:
        began = time.thread_time()
        need = loop(*arguments)
        spent.append(time.thread_time() - began)
        return need

    timed_loops = {key: partial(timed, loop) for key, loop in loops._LOOPS.items()}
    with mock.patch.dict(loops._LOOPS, timed_loops):
        began = time.perf_counter()
        work()
        return time.perf_counter() - began, sum(spent)
