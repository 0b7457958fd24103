"""The Dyna maze: Example 8.1 and Figure 8.2 of Sutton and Barto (2018)."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, bootstrap, check, greater, report, weakest
from fastrl.reproduce.drawing import baseline, curves
from fastrl.reproduce.findings import Finding, by_run, panels
from fastrl.reproduce.readings import about, readings_table
from fastrl.results import intervals

EPISODES = 50
BOOK = {0: 25, 5: 5, 50: 3}  # Planning steps, and the episodes that the book says they need.
NEAR_OPTIMAL = 28  # Steps: twice the shortest path.


def random_walk_steps(maze: fr.MDP) -> float:
    """The expected length of an episode of uniform actions."""
    costs = fr.MDP(maze.transitions, -1.0 * ~maze.terminal, 1, terminal=maze.terminal)
    return float(-maze.start @ fr.evaluate(costs, np.full(maze.allowed.shape, 1 / 4)))


def episodes_needed(steps: dict[int, np.ndarray], limit: int) -> list[Claim]:
    def first_under(means: np.ndarray) -> float:
        return 1.0 + np.append(means[0] < limit, True).argmax()

    return [
        check(
            f"Episodes to a near-optimal path, with {n} planning steps",
            about(bootstrap(first_under, [steps[n]]), printed),
            published=f"about {printed}",
        )
        for n, printed in BOOK.items()
    ]


def findings() -> Iterator[Finding]:
    maze, runs = fr.envs.dyna_maze(), 300
    steps = {}
    for n in BOOK:
        agent = fr.agents.DynaQ(backups=n)
        ends = fr.run(maze, agent, seeds=runs, episodes=EPISODES, checkpoints="episode").curves
        steps[n] = np.diff(ends["step"].to_numpy().reshape(runs, EPISODES), prepend=0)
    picture, ax = panels()
    baseline(ax, NEAR_OPTIMAL / 2, "The shortest path")
    series = {f"{n} planning steps": lengths for n, lengths in steps.items()}
    curves(ax, series, range(1, EPISODES + 1), xlabel="episode", ylabel="steps", yscale="log")

    later = [lengths[:, 1:].sum(1) for lengths in steps.values()]
    walk = random_walk_steps(maze)
    claims = [
        check(
            "From 0 planning steps to 5 and 50, learning is faster (steps saved, the least)",
            weakest(greater(a, b) for a, b in pairwise(later)),
        ),
        report(
            "Steps of the first episode",
            about(intervals.mean(steps[0][:, 0]), 1700),
            published="about 1,700",
            why="The first episode is a random walk, whose exact mean is about half of that. "
            "Single walks vary widely.",
        ),
    ]
    needed = episodes_needed(steps, NEAR_OPTIMAL)
    others = {
        f"near optimal under {limit} steps": episodes_needed(steps, limit) for limit in (21, 42)
    }
    yield Finding(
        name="dyna-maze",
        picture=picture,
        data=by_run(steps, "planning_steps", "steps", "episode"),
        printed="Dyna-Q with step size and exploration of .1, gamma .95, values that start at 0 "
        "and random ties, over 30 runs.",
        ours="300 runs. An agent is near optimal from the first episode whose mean length is under "
        "28 steps, twice the shortest path. The book gives no such limit, and "
        "the counts depend on it.",
        claims=claims + needed,
        tables=[readings_table(needed, others)],
        notes=[
            "Until the goal is found all values are 0, so the first episode is a random walk. Its "
            f"expected length is {walk:.1f} steps, and single walks vary by nearly as much."
        ],
    )
