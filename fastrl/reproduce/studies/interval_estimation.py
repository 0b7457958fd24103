"""R-MAX, E3, MBIE and MBIE-EB on RiverSwim and SixArms, after Strehl and Littman (2008)."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, greater, means_of
from fastrl.reproduce.drawing import bars, baseline, one_legend
from fastrl.reproduce.findings import (
    Finding,
    by_run,
    expected_total,
    panels,
    totals,
    totals_by_agent,
)
from fastrl.results import intervals
from fastrl.results.report.text import TextTable, format_interval

STEPS, TUNING, TESTING = 5000, range(40), range(100, 300)
TASKS = {"RiverSwim": fr.envs.river_swim, "SixArms": fr.envs.six_arms}
GRIDS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    "E3": (fr.agents.E3, {"m": [4, 8, 16, 32], "threshold": [0.01, 0.03, 0.1, 0.3]}),
    "R-MAX": (fr.agents.RMax, {"m": [2, 4, 6, 8, 12, 16, 24, 32]}),
    "MBIE": (fr.agents.MBIE, {"bonus": [0, 0.1, 0.3, 0.9], "radius": [0, 0.03, 0.1, 0.3]}),
    "MBIE-EB": (fr.agents.MBIEEB, {"bonus": [0.05, 0.1, 0.2, 0.4, 0.8, 1.6]}),
}
# Settings that a public replication credits to the paper, and its mean of 10 runs in millions.
REPLICATED: dict[str, dict[str, tuple[dict[str, float], float]]] = {
    "RiverSwim": {
        "E3": ({"m": 16, "threshold": 0.01}, 2.45),
        "R-MAX": ({"m": 16}, 3.01),
        "MBIE": ({"bonus": 0.3, "radius": 0}, 3.17),
        "MBIE-EB": ({"bonus": 0.4}, 3.08),
    },
    "SixArms": {
        "E3": ({"m": 4, "threshold": 0.09}, 2.15),
        "R-MAX": ({"m": 6}, 2.54),
        "MBIE": ({"bonus": 0.3, "radius": 0.08}, 6.20),
        "MBIE-EB": ({"bonus": 0.8}, 8.29),
    },
}


def _tuned(mdp: fr.MDP, name: str) -> Any:
    kind, grid = GRIDS[name]
    agents = fr.grid(kind, **grid)
    results = fr.run(mdp, agents, seeds=TUNING, steps=STEPS, checkpoints=0)
    best = np.argmax([totals(cell).mean() for cell in results.cells])
    return agents[best].replace(label=name)


def _totals(mdp: fr.MDP, agents: list[fr.Agent]) -> dict[str, np.ndarray]:
    """In millions, on seeds that tuning does not use."""
    results = fr.run(mdp, agents, seeds=TESTING, steps=STEPS, checkpoints=0)
    return {name: total / 1e6 for name, total in totals_by_agent(results).items()}


def _shown(parameters: Mapping[str, float], total: np.ndarray) -> list[str]:
    mean, low, high = intervals.mean(total)
    settings = ", ".join(f"{key} = {value:g}" for key, value in parameters.items())
    return [settings, f"{mean:.3f} [{low:.3f}, {high:.3f}]"]


def findings() -> Iterator[Finding]:
    picture, axes = panels(2)
    claims, rows = [], []
    data: dict[str, np.ndarray] = {}
    for (task, make), ax in zip(TASKS.items(), axes, strict=True):
        mdp, theirs = make(), REPLICATED[task]
        agents = [_tuned(mdp, name) for name in GRIDS]
        tuned = _totals(mdp, agents)
        credited = _totals(mdp, [GRIDS[n][0](**given, label=n) for n, (given, _) in theirs.items()])
        for name, rival in product(("MBIE", "MBIE-EB"), ("E3", "R-MAX")):
            text = f"{task}: {name} earns more than {rival} (millions)"
            lead = f"{theirs[name][1] - theirs[rival][1]:.2f}, in a replication"
            claims.append(check(text, greater(tuned[name], tuned[rival]), published=lead))
        for agent, (name, (given, figure)) in zip(agents, theirs.items(), strict=True):
            chosen = {key: getattr(agent, key) for key in given}
            means = means_of(credited[name], 10)
            rows.append([task, name, *_shown(chosen, tuned[name]), *_shown(given, credited[name])])
            rows[-1] += [format_interval(means.low, means.high), f"{figure:.2f}"]
            data |= {
                f"{task}, {name}, tuned": tuned[name],
                f"{task}, {name}, credited": credited[name],
            }
        series = {"Tuned here": [*tuned.values()], "The paper's settings": [*credited.values()]}
        figures = [figure for _, figure in theirs.values()]
        ax.plot(np.arange(4) + 0.2, figures, "k*", ms=9, zorder=3, label="A replication's 10 runs")
        best = expected_total(mdp, fr.solve(mdp).policy, STEPS) / 1e6
        baseline(ax, best, "The optimal policy")
        bars(ax, series, list(tuned), title=task, ylabel="reward, millions")
    one_legend(picture)
    header = ["task", "agent", "tuned", "reward", "the paper's", "reward"]
    header += ["95% of means of 10 runs", "the replication's"]
    yield Finding(
        name="strehl-littman",
        picture=picture,
        data=by_run(data, "condition", "reward_in_millions"),
        printed="The tasks, γ = .95 and 5,000 steps follow public reimplementations of the paper.",
        ours="Each agent takes the parameters of a small grid that earn most on seeds 0 to 39, and "
        "is then run on seeds 100 to 299.",
        notes=[
            "The paper's own tables were not used. The stars are the totals of a public "
            "replication, at settings that it credits to the paper."
        ],
        claims=claims,
        tables=[TextTable(header, rows, "Reward in 5,000 steps, in millions", labels=2)],
    )
