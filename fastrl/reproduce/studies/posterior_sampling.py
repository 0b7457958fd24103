"""PSRL against UCRL2: Table 1 of Osband, Russo and Van Roy (2013)."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.agents.toolkit import Task
from fastrl.reproduce.claims import check, covers, means_of, share, within
from fastrl.reproduce.drawing import boxes
from fastrl.reproduce.findings import Finding, panels
from fastrl.results.report.text import TextTable, format_interval, format_number

STEPS, PAPERS_RUNS = 10_000, 20
EPISODES, NO_RESETS = {"horizon": 20}, {"criterion": "average"}
RANDOM = fr.per_seed(lambda seed: fr.envs.osband_random(seed=seed), label="random MDPs")
# Each column of the table: its task, its criterion, and the printed regret of PSRL and of UCRL2.
COLUMNS: dict[str, tuple[Any, dict[str, Any], float, float]] = {
    "RiverSwim, episodes": (fr.envs.osband_river_swim(), EPISODES, 68.8, 1260),
    "RiverSwim, no resets": (fr.envs.osband_river_swim(), NO_RESETS, 106, 3640),
    "Random MDPs, episodes": (RANDOM, EPISODES, 1.04e4, 5.92e4),
    "Random MDPs, no resets": (RANDOM, NO_RESETS, 7.30e3, 1.13e5),
}


class UCRL2AsRun(fr.agents.UCRL2):
    """UCRL2 with the intervals of the authors' code.

    Their L1 radius is sqrt(14 ln(2 S A t / delta) / n), with no factor of S. Their bonus is that
    for rewards in [0, 1] whatever the range, and nothing caps a reward.
    """

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"bonus": math.sqrt(7 / 2) / task.reward_width, "radius": math.sqrt(14)}

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.transition_events, self.r_max = self.reward_events, math.inf


class EpisodicUCRL2AsRun(UCRL2AsRun):
    """In episodes, their code follows the first stage's policy at every stage."""

    def action(self, s: int) -> int:
        return self.q.best(s, 0)


def _agents(episodic: bool) -> list[fr.Agent]:
    return [
        fr.agents.PSRL(reward_mean=1, reward_variance=1, label="PSRL"),
        (EpisodicUCRL2AsRun if episodic else UCRL2AsRun)(label="UCRL2 as they ran it"),
        fr.agents.UCRL2(label="UCRL2 as published"),
    ]


def _papers_means(runs: pa.Table, per: str) -> tuple[float, float, float]:
    """What the paper's 20 runs would give.

    It measures the optimal reward less that received, which is noisier than the sum of the gaps.
    """
    shortfall = runs["optimal_value"].to_numpy() * runs[per].to_numpy() - runs["reward"].to_numpy()
    return means_of(shortfall, PAPERS_RUNS)


def findings() -> Iterator[Finding]:
    seeds = 200
    picture, axes = panels(len(COLUMNS))
    claims, rows, data = [], [], []
    for (column, (env, criterion, *figures)), ax in zip(COLUMNS.items(), axes, strict=True):
        agents = _agents(episodic := criterion is EPISODES)
        results = fr.run(env, agents, seeds=seeds, steps=STEPS, epsilon=0.1, **criterion)
        regrets = [cell.runs["regret"].to_numpy() for cell in results.cells]
        wins = within(share(regrets[0] < regrets[1]), 0.5)
        claims.append(check(f"{column}: PSRL has less regret than UCRL2 (share of runs)", wins))
        for i, printed in enumerate([*figures, None]):
            name, regret = agents[i].label, regrets[i]
            means = _papers_means(results.cells[i].runs, "episodes" if episodic else "steps")
            numbers = map(format_number, (printed, regret.mean(), np.median(regret)))
            rows.append([column, name, *numbers, format_interval(means[1], means[2])])
            if printed and env is not RANDOM:
                text = f"{column}: the regret of {name} (95% of means of 20 runs)"
                claims.append(check(text, covers(means, printed), published=format_number(printed)))
        samples = dict(zip(["PSRL", "UCRL2,\nas run", "UCRL2,\npublished"], regrets, strict=True))
        boxes(ax, samples, title=column, ylabel="regret in 10,000 steps", yscale="log")
        ax.plot(ax.get_xticks()[:2], figures, "k*", ms=11, zorder=3, label="printed mean")
        ax.legend(loc="lower right", fontsize="small")
        data.append(results.runs)
    header = ["task", "agent", "printed", "our mean", "our median", "95% of means of 20 runs"]
    yield Finding(
        name="osband",
        picture=picture,
        data=pa.concat_tables(data, promote_options="default"),
        printed="The mean regret of 20 runs of 10,000 steps, in episodes of 20 steps or without "
        "resets. UCRL2 has δ = .05. PSRL's prior is Dirichlet(1/S) and normal-gamma, with a mean, "
        "a variance and a pseudocount of 1. Random MDPs of 10 states and 5 actions come from it.",
        ours="200 runs, each with its own random MDP. Regret is the sum of the gaps of the actions "
        "taken, but for the means of 20 runs it is the optimal reward less that received, as in "
        "the authors' code. The printed figures are set beside UCRL2 as that code has it.",
        claims=claims,
        tables=[TextTable(header, rows, "Table 1: total regret", labels=2)],
        notes=[
            "The authors' code has narrower intervals than Jaksch et al.: its L1 radius lacks a "
            "factor of √S, and its bonus ignores the range of the rewards.",
            "In episodes, their code follows the first stage's policy at every stage, and so does "
            "our UCRL2 as they ran it. Our PSRL acts by stage. Their code also drops each "
            "episode's last transition, which our agents count.",
            "The random MDPs' mean rewards are Cauchy, so the regret has no finite expectation. A "
            "mean of 20 runs varies more than tenfold, so agreement there would be no "
            "evidence, and is not counted.",
        ],
    )
