"""The Dyna maze: Example 8.1 and Figure 8.2 of Sutton and Barto (2018)."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, covers, greater, observed, report
from fastrl.reproduce.findings import Finding, by_run, panels
from fastrl.results import intervals
from fastrl.results.report.text import TextTable

EPISODES = 50
BOOK = {0: 25, 5: 5, 50: 3}  # Planning steps, and the episodes that the book says they need.
NEAR_OPTIMAL = 28  # Steps: twice the shortest path.


def random_walk_steps(maze: fr.MDP) -> float:
    """The expected length of an episode of uniform actions."""
    costs = fr.MDP(maze.transitions, -1.0 * ~maze.terminal, 1, terminal=maze.terminal)
    return float(-maze.start @ fr.evaluate(costs, np.full(maze.allowed.shape, 1 / 4)))


def findings() -> Iterator[Finding]:
    maze, runs = fr.envs.dyna_maze(), 300
    steps, needed = {}, {}
    picture, ax = panels()
    for n, printed in BOOK.items():
        agent = fr.agents.DynaQ(backups=n)
        curves = fr.run(maze, agent, seeds=runs, episodes=EPISODES, checkpoints="episode").curves
        steps[n] = np.diff(curves["step"].to_numpy().reshape(runs, EPISODES), prepend=0)
        mean = steps[n].mean(0)
        needed[n] = 1 + np.append(mean < NEAR_OPTIMAL, True).argmax()
        (line,) = ax.plot(range(1, EPISODES + 1), mean, label=f"{n} planning steps")
        ax.axvline(printed, color=line.get_color(), ls=":")
    ax.plot([], [], "k:", label="Near optimal from here, by the book")
    ax.set(xlabel="Episode", ylabel="Steps of the episode", ylim=(0, None))
    ax.legend(fontsize="small", frameon=False)

    later = {n: lengths[:, 1:].sum(1) for n, lengths in steps.items()}
    first, walk = intervals.mean(steps[0][:, 0]), random_walk_steps(maze)
    wide = intervals.mean(steps[0][:, 0], 0.999)
    rows = [[f"Episodes with {n} planning steps", f"about {BOOK[n]}", f"{needed[n]}"] for n in BOOK]
    rows.append(["Steps of the first episode", "about 1,700", f"{first[0]:,.0f}"])
    claims = [
        check(
            "After episode 1, 5 planning steps take fewer steps than 0", greater(later[0], later[5])
        ),
        check("And 50 take fewer than 5", greater(later[5], later[50])),
        check("The first episode is as long as a random walk, at 99.9%", covers(wide, walk)),
        report("It takes about 1,700 steps", covers(first, 1700)),
    ]
    for n, printed in BOOK.items():
        margin = max(1, printed // 5)
        near = observed(needed[n], f"{printed} ± {margin}", abs(needed[n] - printed) <= margin)
        claims.append(report(f"{n} planning steps need about {printed} episodes", near))
    yield Finding(
        name="dyna-maze",
        picture=picture,
        data=by_run(steps, "planning_steps", "steps", "episode"),
        printed="Dyna-Q with step size and exploration of .1, gamma .95, values that start at 0 "
        "and random ties, over 30 runs.",
        ours="300 runs. An agent is near optimal from the first episode whose mean length is under "
        "28 steps, twice the shortest path.",
        claims=claims,
        tables=[TextTable(["", "book", "ours"], rows, "", [])],
        notes=[
            "Until the goal is found all values are 0, so the first episode is a random walk. Its "
            f"expected length is {walk:.1f} steps, and single walks vary by nearly as much."
        ],
    )
