"""Ten times the states and steps: building, solving and running sparse MDPs."""

import math
import time
from collections.abc import Iterator
from functools import partial

import fastrl as fr
from bench.harness import Row, loop_for, seconds
from bench.memory import peak_gigabytes

TASKS = {
    "Garnet": lambda n_states: fr.envs.garnet(n_states, 4, 5),
    "grid": lambda n_states: fr.envs.gridworld(round(math.sqrt(n_states))),
}
AGENTS = [fr.agents.QLearning(), fr.agents.DelayedQ(m=5), fr.agents.RMax(m=5, epsilon1=0.2)]


def _seconds(task: str, n_states: int) -> dict[str, float]:
    began = time.perf_counter()
    mdp = TASKS[task](n_states)
    fr.solve(mdp, tol=1e-6)
    fr.run(mdp, AGENTS[0], seeds=1, steps=1)  # It prepares the tables that all runs share.
    taken = {"build, solve and prepare": time.perf_counter() - began}
    for agent in AGENTS:
        began = time.perf_counter()
        fr.run(mdp, agent, seeds=4, steps=50 * n_states, n_jobs=1)
        taken[agent.label] = time.perf_counter() - began
    return taken


def _both_sizes(task: str) -> list[dict[str, float]]:
    with loop_for("long"):
        return [_seconds(task, n_states) for n_states in (10_000, 10_000, 100_000)][1:]


def _exact_r_max() -> Row:
    """On a random MDP each new pair moves most values by more than the default epsilon1."""
    runs = [
        partial(fr.run, TASKS["Garnet"](n), fr.agents.RMax(m=5), seeds=1, steps=50 * n)
        for n in (300, 3000)
    ]
    small, large = seconds(*runs, repeats=1)
    against, detail = "300 states and a tenth of the steps", f"{large:.2f} s"
    return Row(
        "Garnet of 3,000 states: r_max:m=5", against, large / small, at_most=30, detail=detail
    )


def measure() -> Iterator[Row]:
    for task in TASKS:
        peak, (small, large) = peak_gigabytes(_both_sizes, task)
        yield Row(f"{task} of 100,000 states", "peak memory", peak, "GB", at_most=2)
        for work, taken in large.items():
            against, detail = "10,000 states and a tenth of the steps", f"{taken:.2f} s"
            yield Row(f"{task}: {work}", against, taken / small[work], at_most=30, detail=detail)
    yield _exact_r_max()
