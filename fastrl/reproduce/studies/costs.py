"""The table of Li's slides, measured: time for a step, space and sample complexity."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import check, observed
from fastrl.reproduce.drawing import lines
from fastrl.reproduce.findings import Finding, panels
from fastrl.results.report.text import TextTable
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation

# Each agent's time for a step, space and sample complexity in the slides.
SLIDES = {
    "e3": ("Ω(S²A)", "S²A", "polynomial"),
    "r_max": ("Ω(S²A)", "S²A", "S²A / (ε³(1-γ)⁶)"),
    "mbie": ("Ω(S²A)", "S²A", "S²A / (ε³(1-γ)⁶)"),
    "q_learning": ("log A", "SA", "can be exponential"),
    "sarsa": ("log A", "SA", "can be exponential"),
    "delayed_q": ("log A", "SA", "SA / (ε⁴(1-γ)⁸)"),
}
N_ACTIONS = 4


def _step_and_space(name: str, size: int) -> tuple[float, int]:
    """Nanoseconds a step, and the bytes of one run, on a dense MDP with m = S."""
    mdp = fr.envs.garnet(size, N_ACTIONS, size, gamma=0.9)
    agent = fr.agents.make(name, **({"m": size} if "m" in fr.agents.make(name).parameters else {}))
    if name == "mbie":  # At its paper's intervals, m samples would leave it nothing to plan.
        agent = agent.replace(bonus=0.1, radius=0.02)
    steps = 2 * size * size * N_ACTIONS  # Twice what it takes to know every pair.
    cell = Simulation(mdp, agent, Settings.checked(steps=steps, checkpoints=0, leap=False))
    cell.run([0])
    began, runs = time.process_time(), 0
    while runs == 0 or time.process_time() - began < 0.1:
        runs += len(cell.run(range(runs, 2 * runs + 4)).runs)
    return (time.process_time() - began) / (runs * steps) * 1e9, cell.bytes_per_run


def _sample_complexity(name: str, seeds: int) -> str:
    chain = fr.envs.reset_chain(6, 2, gamma=0.9)
    settings: dict[str, Any] = {"epsilon": 0.1, "seeds": seeds, "checkpoints": 0}
    if "delta" not in fr.agents.make(name).parameters:
        runs = fr.run(chain, fr.agents.make(name), steps=10**5, **settings).runs
        return f"{np.median(runs['mistakes']):.3g} in 10⁵ steps; never settles"
    runs = fr.run(chain, fr.agents.make(name, delta=0.05), until="settled", **settings).runs
    return f"{np.median(runs['sample_complexity'].fill_null(np.inf)):.3g}"


def findings() -> Iterator[Finding]:
    sizes = [8, 16, 32, 64, 128]
    costs = {name: np.array([_step_and_space(name, size) for size in sizes]).T for name in SLIDES}
    claims, rows = [], []
    for name, (step, space, complexity) in SLIDES.items():
        times, held = costs[name]
        in_time, in_space = np.polyfit(np.log(sizes), np.log(costs[name].T), 1)[0]
        expected = 2 if "S²" in space else 1
        evidence = observed(in_space, f"nearest {expected}", round(in_space) == expected)
        claims.append(check(f"The exponent of S in the space of {name}", evidence))
        measured = f"{times[-1]:,.0f} ns (S^{in_time:.1f})", f"{held[-1] / 1e3:,.0f} kB"
        counted = _sample_complexity(name, 21)
        rows.append([name, step, measured[0], space, measured[1], complexity, counted])

    picture, axes = panels(2)
    for i, (ax, label) in enumerate(zip(axes, ["ns a step", "bytes a run"], strict=True)):
        series = {name: cost[i] for name, cost in costs.items()}
        lines(ax, series, sizes, xscale="log", yscale="log", xlabel="states", ylabel=label)
    header = ["agent", "step", "measured", "space", "measured", "sample complexity", "measured"]
    yield Finding(
        name="costs",
        picture=picture,
        data=pa.Table.from_pylist(
            [
                {"agent": name, "n_states": size, "step_ns": step, "bytes": int(space)}
                for name, cost in costs.items()
                for size, (step, space) in zip(sizes, cost.T, strict=True)
            ]
        ),
        printed="The slides give the orders in the table, for the worst step and the worst MDP.",
        ours="Time and space: dense random MDPs of 4 actions, with m = S. Time is the mean over "
        "2mSA steps on this computer, with each run's set-up. Sample complexity: the median of 21 "
        "runs on a reset chain of 6 states, at γ = .9, ε = .1 and the parameters for δ = .05.",
        claims=claims,
        tables=[
            TextTable(
                header, rows, f"The slides' orders, and measurements at S = {sizes[-1]}", labels=7
            )
        ],
        notes=[
            "A mean hides the slides' worst step: R-MAX and E3 plan seldom, and every planner here "
            "starts from its last plan."
        ],
    )
