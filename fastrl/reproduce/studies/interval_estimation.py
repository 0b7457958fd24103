"""R-MAX, E3, MBIE and MBIE-EB on RiverSwim and SixArms, after Strehl and Littman (2008)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import greater, report
from fastrl.reproduce.drawing import bars
from fastrl.reproduce.findings import Finding, panels, totals
from fastrl.results import intervals
from fastrl.results.report.text import TextTable

STEPS = 5000
GRIDS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    "E3": (fr.agents.E3, {"m": [4, 8, 16, 32], "threshold": [0.01, 0.03, 0.1, 0.3]}),
    "R-MAX": (fr.agents.RMax, {"m": [2, 4, 6, 8, 12, 16, 24, 32]}),
    "MBIE": (fr.agents.MBIE, {"bonus": [0, 0.1, 0.3, 0.9], "radius": [0, 0.03, 0.1, 0.3]}),
    "MBIE-EB": (fr.agents.MBIEEB, {"bonus": [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]}),
}


def _tuned(mdp: fr.MDP, name: str, seeds: range) -> Any:
    kind, grid = GRIDS[name]
    agents = fr.grid(kind, **grid)
    results = fr.run(mdp, agents, seeds=seeds, steps=STEPS, checkpoints=0)
    best = np.argmax([totals(cell).mean() for cell in results.cells])
    return agents[best].replace(label=name)


def findings() -> Iterator[Finding]:
    tuning, testing = (range(100), range(100, 600))
    picture, axes = panels(2)
    claims, rows, data = [], [], []
    tasks = {"RiverSwim": fr.envs.river_swim(), "SixArms": fr.envs.six_arms()}
    for (task, mdp), ax in zip(tasks.items(), axes, strict=True):
        agents = [_tuned(mdp, name, tuning) for name in GRIDS]
        results = fr.run(mdp, agents, seeds=testing, steps=STEPS, checkpoints=0)
        total = {name: totals(results, agent=name) / 1e6 for name in GRIDS}
        for agent in agents:
            chosen = ", ".join(f"{key} = {getattr(agent, key):g}" for key in GRIDS[agent.label][1])
            mean, low, high = intervals.mean(total[agent.label])
            rows.append([task, agent.label, chosen, f"{mean:.3f}", f"[{low:.3f}, {high:.3f}]"])
        claims += [
            report(f"{task}: {ours} earns more than {other}", greater(total[ours], total[other]))
            for ours in ("MBIE", "MBIE-EB")
            for other in ("E3", "R-MAX")
        ]
        bars(ax, {"": list(total.values())}, list(total), title=task, ylabel="reward, millions")
        data.append(results.runs)
    header = ["task", "agent", "chosen", "reward, millions", "95% interval"]
    yield Finding(
        name="strehl-littman",
        picture=picture,
        data=pa.concat_tables(data, promote_options="default"),
        printed="The tasks, γ = .95 and 5,000 steps follow public reimplementations of the paper.",
        ours="Each agent takes the parameters of a small grid that earn most on seeds 0 to 99, and "
        "is then run on seeds 100 to 599. Error bars are one standard deviation.",
        claims=claims,
        tables=[
            TextTable(header, rows, "Reward in 5,000 steps, on seeds not used in tuning", labels=3)
        ],
    )
