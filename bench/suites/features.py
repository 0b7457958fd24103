"""Each feature of the criteria, the generative model and the studies, through both interfaces.

Each is timed on a small and a large input, on one core. Python's time is that of a warm call, with
the building of its MDP. The command line's is that of a whole process, with kernels in the cache.
"""

import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fastrl as fr
from bench.harness import Row, seconds
from fastrl.cli import common


class Case(NamedTuple):
    """A command, and its options on the small and on the large input."""

    name: str
    command: str
    small: dict[str, Any]
    large: dict[str, Any]


RIVER, AVERAGE = {"env": "osband_river_swim"}, {"criterion": "average"}
HARD = {"env": "azar:gap=0.1,gamma=0.9"}
PROMISE = {"epsilon": 0.05, "delta": 0.05, "seeds": 200}


def _garnet(n_states: int, gamma: float = 1) -> dict[str, str]:
    return {"env": f"garnet:n_states={n_states},branching=4,seed=41,gamma={gamma}"}


def _run(agent: str, small: dict[str, Any], large: dict[str, Any], **both: Any) -> Case:
    words = ", ".join([agent, *(f"{key} {value}" for key, value in both.items())])
    both["agent"] = agent
    return Case(words, "run", {"seeds": 10} | small | both, {"seeds": 2} | large | both)


def _cases() -> Iterator[Case]:
    yield Case(
        "solve, horizon", "solve", RIVER | {"horizon": 20}, _garnet(20_000) | {"horizon": 100}
    )
    yield Case("solve, average", "solve", RIVER | AVERAGE, _garnet(100_000) | AVERAGE)
    yield Case("hardness", "hardness", RIVER | AVERAGE, _garnet(2000) | AVERAGE)
    short, long = {"horizon": 20, "episodes": 1000}, {"horizon": 50, "episodes": 200}
    for agent in "ucbvi", "mvp", "ucbq", "ucrl2", "psrl", "rlsvi", "bpi_ucrl":
        yield _run(agent, RIVER | short, _garnet(500) | long, epsilon=0.1)
    yield _run("q_learning", RIVER | short, _garnet(2000) | long, record="policy_regret")
    small, large = RIVER | {"steps": 10**5}, _garnet(300) | {"steps": 10**5}
    for agent in "ucrl2", "ucrl2b", "kl_ucrl", "psrl", "optimistic_q":
        yield _run(agent, small, large, **AVERAGE, epsilon=0.05)
    small = {"env": "river_swim", "steps": 10**5}
    yield _run("q_learning", small, {"env": "taxi", "steps": 10**5}, **AVERAGE, epsilon=0.3)
    grid = {"env": "gridworld:size=50", "steps": 10**5}
    yield _run("q_learning", small, grid, **AVERAGE, record="loss")
    for agent in "plug_in", "synchronous_q", "speedy_q", "variance_reduced_q", "phased_q":
        small, large = HARD | {"steps": 10**6}, _garnet(5000, 0.9) | {"steps": 10**8}
        yield _run(agent, small, large, record="q_error")
    many_arms = {"env": "azar:n_bandits=4,n_actions=3,gap=0.1,gamma=0.9"}
    for agent in "r_max", "delayed_q:epsilon1=0.005", "plug_in":
        given = PROMISE | {"agent": agent}
        yield Case(f"calibrate, {agent}", "calibrate", HARD | given, many_arms | given)
    given = {"agent": "r_max:m=1000", "until": "settled", "metric": "loss", "seeds": 100}
    given |= {"bounds": "gap=0.02,0.3"}
    small, large = {"env": "azar:gamma=0.75"}, {"env": "azar:n_bandits=4,n_actions=3,gamma=0.75"}
    yield Case("worst_case", "worst-case", small | given, large | given)


def _in_python(command: str, env: str, agent: str = "", **options: Any) -> object:
    if command == "worst-case":
        options["bounds"] = {"gap": (0.02, 0.3)}
        return fr.worst_case(common.family([env], None), common.agents([agent]), **options)
    arguments = [*common.environments([env], None), *(common.agents([agent]) if agent else [])]
    return getattr(fr, command)(*arguments, **options)


def _on_the_command_line(command: str, **options: Any) -> None:
    words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    subprocess.run(
        [sys.executable, "-m", "fastrl", command, *words], capture_output=True, check=True
    )


def _only_in_python() -> Iterator[Row]:
    for size, side, seeds in ("small", 5, 20), ("large", 100, 1000):
        grid = fr.envs.gridworld(side)
        policy = np.random.default_rng(41).integers(4, size=grid.n_states)
        agents = fr.grid(fr.agents.QLearning, alpha=[0.1, 0.2, 0.4])
        results = fr.run(fr.envs.garnet(), agents, steps=2000, seeds=seeds, checkpoints="log")
        for name, work in {
            "evaluate, average": partial(fr.evaluate, grid, policy, criterion="average"),
            "sample, counts": partial(fr.sample, grid, n=10**12, counts=True, seed=0),
            "scaling, by step": partial(results.scaling, "regret", by="step"),
        }.items():
            yield Row(f"{name}: {size}", "", seconds(work, repeats=1)[0] * 1e3, "ms")


def _timed(case: Case, size: str) -> Row:
    options = getattr(case, size) | ({"n_jobs": 1} if "agent" in case.small else {})
    with warnings.catch_warnings(action="ignore"):
        (python,) = seconds(partial(_in_python, case.command, **options), repeats=1)
    began = time.perf_counter()
    _on_the_command_line(case.command, **options)
    detail = f"the command line takes {time.perf_counter() - began - python:.2f} s more"
    return Row(f"{case.name}: {size}", "", python * 1e3, "ms", detail=detail)


def measure() -> Iterator[Row]:
    for case in _cases():
        yield from (_timed(case, size) for size in ("small", "large"))
    yield from _only_in_python()
