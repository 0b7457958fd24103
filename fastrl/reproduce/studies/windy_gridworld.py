"""The windy gridworld: Example 6.5 of Sutton and Barto (2018)."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, equals, greater, report, share, within
from fastrl.reproduce.drawing import explain
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.readings import MOST, about
from fastrl.results import intervals

STEPS, EVERY = 8000, 100


def findings() -> Iterator[Finding]:
    mdp, runs = fr.envs.windy_gridworld(), 1000
    sarsa = fr.agents.Sarsa(alpha=0.5, explore=0.1, initial_q=0)
    results = fr.run(mdp, sarsa, seeds=runs, steps=STEPS, checkpoints=STEPS // EVERY)
    step = np.arange(0, STEPS + 1, EVERY)
    episodes = np.pad(results.curves["episode"].to_numpy().reshape(runs, -1), ((0, 0), (1, 0)))
    first, *_, last = np.diff(episodes[:, step % 1000 == 0]).T  # Episodes in each 1,000 steps.
    rate = intervals.mean(last)
    length = 1000 / rate[0], 1000 / rate[2], 1000 / rate[1]
    optimal = share(results.runs["loss"].to_numpy() == 0)
    best = fr.solve(mdp)
    shortest = -mdp.start @ best.v
    exploring = -mdp.start @ fr.evaluate(mdp, 0.9 * np.eye(4)[best.policy] + 0.1 / 4)

    picture, ax = panels()
    ax.plot(step, episodes.mean(0), label="Sarsa")
    ax.fill_between(step, *np.percentile(episodes, [5, 95], axis=0), alpha=0.2)
    end = step[step >= 6000]
    slope = episodes[:, -1].mean() - (STEPS - end) / 17
    ax.plot(end, slope, "k:", label="The book's final slope, of 17 steps an episode")
    ax.set(xlabel="steps", ylabel="episodes")
    ax.legend(fontsize="small", frameon=False)
    explain(ax, "The band holds the middle 90% of runs.")
    why = "The book draws one run. Most of ours have not yet found the shortest path by then."
    yield Finding(
        name="windy-gridworld",
        picture=picture,
        data=results.curves,
        printed="Sarsa for 8,000 steps, with exploration .1, step size .5, no discount and values "
        "that start at 0. The book draws one run.",
        ours="1,000 runs. An episode's length is measured over the last 1,000 steps.",
        claims=[
            check("Steps of the shortest path", equals(shortest, 15), published="15"),
            check(
                "Sarsa speeds up (episodes in the last 1,000 steps, less the first)",
                greater(last, first),
            ),
            report(
                "Steps of an episode by step 8,000",
                about(length, 17),
                published="about 17",
                why=why,
            ),
            report(
                "Its greedy policy is then optimal (share of runs)",
                within(optimal, MOST),
                published="its one run",
                why=why,
            ),
        ],
        notes=[f"An optimal policy that explores at .1 takes {exploring:.2f} steps on average."],
    )
