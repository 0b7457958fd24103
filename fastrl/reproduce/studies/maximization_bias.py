"""Maximisation bias: Example 6.7 and Figure 6.5 of Sutton and Barto (2018)."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import above, below, check, greater, report, within
from fastrl.reproduce.findings import Finding, panels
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
        curves = fr.run(mdp, agent, seeds=seeds, episodes=LATE[1], checkpoints=episodes).curves
        # Going left makes an episode one step longer.
        so_far = curves["step"].to_numpy().reshape(len(seeds), -1) - episodes
        parts.append(np.diff(so_far, prepend=0))
    counts = np.concatenate(parts)
    return counts[:, :PLOTTED] == 1, 100 * counts[:, -1] / (LATE[1] - LATE[0])


def findings() -> Iterator[Finding]:
    runs = 10_000
    plain, plain_late = lefts(fr.agents.QLearning(alpha=0.1, explore=0.1, initial_q=0), runs)
    double, double_late = lefts(fr.agents.DoubleQ(alpha=0.1, explore=0.1, initial_q=0), runs)
    curves = {"Q-learning": 100 * plain.mean(0), "Double Q-learning": 100 * double.mean(0)}
    episode = np.arange(1, PLOTTED + 1)

    picture, ax = panels()
    for name, curve in curves.items():
        ax.plot(episode, curve, label=name)
    ax.axhline(10, color="C0", ls=":", label="Q-learning in the limit, by the book")
    ax.axhline(5, color="black", ls="--", lw=1, label="Optimal")
    ax.set(xlabel="Episode", ylabel="Runs that go left (%)", ylim=(0, 100))
    ax.legend(fontsize="small", frameon=False)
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
        data=pa.table({"episode": episode} | curves),
        printed="Exploration and step size of .1, no discount, values that start at 0, random "
        "ties and 10,000 runs. Exploration alone goes left in 5% of episodes.",
        ours="Ten actions after going left. Episodes 1,901 to 2,000 stand for the limit, "
        "and 'about 5 points' is read as 4 to 6.",
        claims=[
            check(
                "Q-learning mostly goes left in episodes 11 to 50",
                above(plain[:, early].mean(1), 0.5),
            ),
            check("Double Q-learning does not", below(double[:, early].mean(1), 0.5)),
            check("Q-learning goes left more often in the limit", greater(plain_late, double_late)),
            report(
                "It then goes left about 5 points more often than is optimal",
                within(intervals.mean(plain_late - 5), 4, 6),
            ),
        ],
        tables=[TextTable(header, rows, "Runs that go left (%)", [])],
    )
