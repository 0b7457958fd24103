"""Leaps of regret agents, under a horizon and of random policies, against stepping. One core."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import fastrl as fr
from bench.harness import Row, seconds
from fastrl.agents import KLUCRL, MVP, PSRL, UCRL2, UCRL2B, FixedPolicy, RMax

STEPS, SEEDS, STEPPED = 10**12, 4, 2 * 10**6
AVERAGE, EPISODES = {"criterion": "average"}, {"horizon": 20}
TIME_LIMIT = {"horizon": 100, "criterion": "discounted"}


def _job(mdp: fr.MDP, agent: fr.Agent, given: dict[str, Any]) -> tuple[Any, str]:
    settings = ", ".join(f"{name}={value}" for name, value in given.items())
    name = f"{agent.label} on {mdp.label}, {settings}"
    return partial(fr.run, mdp, agent, seeds=SEEDS, n_jobs=1, **given), name


def _speed_up(
    mdp: fr.MDP, agent: fr.Agent, given: dict[str, Any], target: float | None = None
) -> Row:
    """The stepping rate is that of a run's second half, where plans are rare."""
    run, name = _job(mdp, agent, given)
    stepped = (partial(run, steps=n * STEPPED, leap=False) for n in (1, 2))
    leapt, short, long = seconds(partial(run, steps=STEPS), *stepped, repeats=2)
    step = (long - short) / STEPPED
    detail = f"{leapt / SEEDS * 1e3:.3g} ms a run; {step / SEEDS * 1e9:.2g} ns a step"
    ratio = STEPS * step / leapt
    return Row(f"10^12 steps of {name}", "stepping", ratio, at_least=target, detail=detail)


def _left_on(mdp: fr.MDP, agent: fr.Agent, given: dict[str, Any], steps: int) -> Row:
    run, name = _job(mdp, agent, given | {"steps": steps})
    on, off = seconds(run, partial(run, leap=False), repeats=2)
    return Row(f"Leaping left on, {name}", "leap=False", off / on, at_least=0.9)


def measure() -> Iterator[Row]:
    """Only the first two rows were looked at while the leaps were written."""
    river, grid = fr.envs.osband_river_swim(), fr.envs.gridworld(5)
    garnet, large = (fr.envs.garnet(n, 4, 5, seed=21, label=f"Garnet {n}x4") for n in (10, 100))
    yield _speed_up(river, UCRL2(), AVERAGE, 1e5)
    yield _speed_up(river, MVP(), EPISODES, 1e4)
    for agent in UCRL2B(), KLUCRL(), PSRL(), FixedPolicy():
        yield _speed_up(river, agent, AVERAGE)
    for mdp in fr.envs.osband_river_swim(12, label="RiverSwim 12"), garnet, grid:
        yield _speed_up(mdp, UCRL2(), AVERAGE)
        yield _speed_up(mdp, MVP(), EPISODES)
    yield _speed_up(garnet, RMax(m=10**9), EPISODES)
    yield _speed_up(garnet, RMax(m=10**9, ties="redraw"), TIME_LIMIT)

    # Leaps begin after 2^20 steps. On the large task they seldom pay this early.
    yield _left_on(river, UCRL2(), AVERAGE, 1_500_000)
    yield _left_on(large, UCRL2(), AVERAGE, 3_000_000)
    yield _left_on(large, MVP(), EPISODES, 3_000_000)
    yield _left_on(large, RMax(m=10_000), EPISODES, 1_500_000)
    yield _left_on(large, RMax(m=10_000, ties="redraw"), TIME_LIMIT, 1_500_000)
    yield _left_on(large, FixedPolicy(), EPISODES | {"checkpoints": 5000}, 3_000_000)
