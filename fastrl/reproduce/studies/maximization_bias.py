"""Maximisation bias: Example 6.7 and Figure 6.5 of Sutton and Barto (2018)."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import above, below, check, greater, report
from fastrl.reproduce.drawing import baseline, curves
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.readings import about
from fastrl.results import intervals
from fastrl.results.report.text import TextTable

PLOTTED = 300
LATE = 1900, 2000
BATCH = 1000  # Runs whose curves are held at once.


def lefts(agent: fr.Agent, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each run went left in each early episode, and its percentage of lefts late on."""
    mdp, episodes, parts = fr.envs.maximization_bias(), [*range(1, PLOTTED + 1), *LATE], []
    for first in range(0, runs, BATCH):
        seeds = range(first, min(first + BATCH, runs))
        ends = fr.run(mdp, agent, seeds=seeds, episodes=LATE[1], checkpoints=episodes).curves
        # Going left makes an episode one step longer.
        so_far = ends["step"].to_numpy().reshape(len(seeds), -1) - episodes
        parts.append(np.diff(so_far, prepend=0))
    counts = np.concatenate(parts)
    return counts[:, :PLOTTED] == 1, 100 * counts[:, -1] / (LATE[1] - LATE[0])


def findings() -> Iterator[Finding]:
    runs = 10_000
    plain, plain_late = lefts(fr.agents.QLearning(alpha=0.1, explore=0.1, initial_q=0), runs)
    double, double_late = lefts(fr.agents.DoubleQ(alpha=0.1, explore=0.1, initial_q=0), runs)
    percent = {"Q-learning": 100 * plain.mean(0), "Double Q-learning": 100 * double.mean(0)}
    episode = np.arange(1, PLOTTED + 1)

    picture, ax = panels()
    baseline(ax, 0.1, "Q-learning in the limit, by the book", "--")
    baseline(ax, 0.05, "Optimal")
    series = {"Q-learning": plain, "Double Q-learning": double}
    curves(ax, series, episode, xlabel="episode", ylabel="share of runs that go left", ylim=(0, 1))
    rows = [
        [
            "Q-learning",
            f"{100 * plain[:, -10:].mean():.1f}",
            f"{plain_late.mean():.1f}",
            "about 10",
        ],
        [
            "Double Q-learning",
            f"{100 * double[:, -10:].mean():.1f}",
            f"{double_late.mean():.1f}",
            "",
        ],
    ]
    header = ["agent", "episodes 291 to 300", "1,901 to 2,000", "the book's limit"]
    early = slice(10, 50)
    yield Finding(
        name="maximization-bias",
        picture=picture,
        data=pa.table({"episode": episode} | percent),
        printed="Exploration and step size of .1, no discount, values that start at 0, random "
        "ties and 10,000 runs. Exploration alone goes left in 5% of episodes.",
        ours="Ten actions after going left. Episodes 1,901 to 2,000 stand for the limit.",
        claims=[
            check(
                "Q-learning mostly goes left in episodes 11 to 50 (share)",
                above(plain[:, early].mean(1), 0.5),
            ),
            check("Double Q-learning does not", below(double[:, early].mean(1), 0.5)),
            check(
                "Q-learning goes left more often in the limit (points)",
                greater(plain_late, double_late),
            ),
            report(
                "How much more often than is optimal it then goes left (points)",
                about(intervals.mean(plain_late - 5), 5),
                published="about 5",
                why="The excess is larger at episode 300, and goes on falling past 5 points.",
            ),
        ],
        tables=[TextTable(header, rows, "Runs that go left (%)", [])],
    )
