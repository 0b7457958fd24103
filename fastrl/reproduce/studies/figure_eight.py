"""Figure 4.5 of Mann (2012): an envelope taken from a teacher's visits speeds up learning."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import fastrl as fr
from fastrl.reproduce.claims import above, check, greater
from fastrl.reproduce.drawing import PALETTE, baseline, curves, squares
from fastrl.reproduce.findings import Finding, by_run, earned, expected_total, panels
from fastrl.reproduce.readings import ALMOST_ALL

RUNS, STEPS, WINDOW = 100, 50_000, 500
LAP = 24  # Steps of the shortest way round.


def findings() -> Iterator[Finding]:
    mdp, teacher = fr.envs.figure_eight(), fr.agents.QLearning(initial_q=20)
    taught = fr.run(mdp, teacher, seeds=range(RUNS, 2 * RUNS), steps=10**6, keep="visits")
    visits = taught.array("visits").sum(axis=2)
    envelopes = [fr.transfer.envelope_from_visits(counts, 95) for counts in visits]

    def student(seed: int, mdp: fr.MDP) -> fr.agents.StarMax:
        return fr.agents.StarMax(m=5, epsilon1=0.01, envelope=envelopes[seed])

    agents = [
        fr.per_seed(student, label="STAR-MAX"),
        fr.agents.RMax(m=5, epsilon1=0.01, label="R-MAX"),
        fr.agents.QLearning(label="Q-learning"),
    ]
    results = fr.run(mdp, agents, seeds=RUNS, steps=STEPS, checkpoints=STEPS // WINDOW, leap=False)
    rate = {n: earned(results, agent=n) / WINDOW for n in ("STAR-MAX", "R-MAX", "Q-learning")}
    overall = {name: windows.mean(axis=1) for name, windows in rate.items()}
    last = {name: windows[:, -10:].mean(axis=1) for name, windows in rate.items()}
    best = expected_total(mdp, fr.envs.figure_eight_recovery(), LAP) / LAP

    picture, ((task, visited), (envelope, learning)) = panels(2, 2)
    draw_task(task, mdp)
    squares(visited, mdp, visits[0], title="(b) One teacher's visits")
    squares(envelope, mdp, envelopes[0], title="(c) Its envelope, shaded")
    baseline(learning, best, "A given recovery rule alone (optimal)")
    steps = np.arange(WINDOW, STEPS + 1, WINDOW)
    curves(learning, rate, steps, title="(d)", xlabel="steps", ylabel="reward a step")
    yield Finding(
        name="4.5",
        picture=picture,
        data={
            "curves": results.curves,
            "teacher": by_run({"Q-learning": visits}, "agent", "visits", "state"),
        },
        printed="The teacher is epsilon-greedy Q-learning, watched while it learns. The envelope "
        "holds the states with more visits than the 95th percentile. The recovery rule is learned.",
        ours="The whole task, and the method that learns the rule. 100 runs of 50,000 steps, each "
        "with its own teacher, who starts from Q = 20 and takes a million steps. Discount .95, "
        "m = 5, epsilon1 = .01. Q-learning starts from 0, has rate .1 and explores with chance .1.",
        notes=["A state is a square and the next waypoint, so six states share each square."],
        claims=[
            *(
                check(
                    f"STAR-MAX learns sooner than {rival} (reward a step, over the run)",
                    greater(overall["STAR-MAX"], overall[rival]),
                )
                for rival in ("R-MAX", "Q-learning")
            ),
            check(
                "R-MAX settles on a reasonable policy (share of optimal reward, in the last tenth)",
                above(last["R-MAX"] / best, ALMOST_ALL),
            ),
            check(
                "Q-learning improves (reward a step, in the last tenth less the first)",
                greater(last["Q-learning"], rate["Q-learning"][:, :10].mean(axis=1)),
            ),
        ],
    )


def draw_task(ax: Axes, mdp: fr.MDP) -> None:
    """One lap of the optimal policy, with the squares that pay."""
    policy, states = fr.envs.figure_eight_recovery(), [mdp.start.argmax()]
    for _ in range(LAP):
        pair = states[-1] * mdp.n_actions + policy[states[-1]]
        states.append(mdp.outcomes.next_state[mdp.outcomes.first[pair]])
    waypoint, row, column = np.unravel_index(states, (6, 11, 11))
    squares(
        ax, mdp, np.zeros(mdp.n_states, bool), title="(a) The task: visit the waypoints in turn"
    )
    ax.plot(column, row, color=PALETTE[0])
    ax.plot(column[0], row[0], "s", color="green", label="start")
    for number, step in enumerate(np.flatnonzero(np.diff(waypoint)) + 1, 1):
        circle = {"boxstyle": "circle", "facecolor": "white", "edgecolor": PALETTE[0]}
        ax.text(column[step], row[step], str(number), ha="center", va="center", bbox=circle)
    ax.legend(fontsize="small")
