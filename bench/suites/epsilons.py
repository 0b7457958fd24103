"""Eight epsilons against one, through `fastrl.run` on one core."""

import statistics
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrl as fr
from bench.harness import Row, seconds


def _row(name: str, mdp: fr.MDP, agent: Any, largest: float, **settings: Any) -> Row:
    """The epsilons halve from the largest. One alone takes the mean of their eight times."""
    epsilons = (largest / 2.0 ** np.arange(8)).tolist()
    run = partial(fr.run, mdp, agent, seeds=8, n_jobs=1, **settings)
    with warnings.catch_warnings(action="ignore"):
        together, *alone = seconds(
            *(partial(run, epsilon=x) for x in (epsilons, *epsilons)), repeats=1
        )
    one = statistics.mean(alone)
    detail = f"{together * 1e3:.3g} ms against {one * 1e3:.3g}, at most {max(alone) * 1e3:.3g}"
    work = f"Eight epsilons: {agent.label}, {name}"
    return Row(work, "one epsilon, time", together / one, at_most=2, detail=detail)


def measure() -> Iterator[Row]:
    agents, steps = fr.agents, {"steps": 50_000}
    taxi, garnet = fr.envs.taxi(), fr.envs.garnet(50, 4, 5)
    for agent in agents.RMax(m=5), agents.DelayedQ(m=5), agents.QLearning():
        yield _row("Taxi", taxi, agent, 16, **steps)
        yield _row("Garnet 50x4", garnet, agent, 4, **steps)
        yield _row("grid 10x10", fr.envs.gridworld(10), agent, 4, **steps)
    yield _row(
        "chain, leaping", fr.envs.reset_chain(), agents.DelayedQ(m=10**9), 1, until="settled"
    )
    yield _row("Garnet, horizon 20", garnet, agents.PSRL(), 2, horizon=20, episodes=200)
    yield _row("Garnet, average", garnet, agents.QLearning(), 0.4, criterion="average", **steps)
