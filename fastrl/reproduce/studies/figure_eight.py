"""Figure 4.5 of Mann (2012): an envelope taken from a teacher's visits speeds up learning."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, earns_more, greater, observed
from fastrl.reproduce.drawing import squares
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent


def findings() -> Iterator[Finding]:
    runs, lessons, steps = (30, 10**6, 50_000)
    mdp, teacher = fr.envs.figure_eight(), fr.agents.QLearning(initial_q=20)
    taught = fr.run(mdp, teacher, seeds=range(runs, 2 * runs), steps=lessons, keep="visits")
    visits = taught.array("visits").sum(axis=2)
    envelopes = np.array([fr.transfer.envelope_from_visits(counts, 95) for counts in visits])

    def student(seed: int, mdp: fr.MDP) -> fr.agents.StarMax:
        rule = fr.envs.figure_eight_recovery()
        return fr.agents.StarMax(m=5, epsilon1=0.01, envelope=envelopes[seed], recovery=rule)

    agents = [
        fr.per_seed(student, label="STAR-MAX"),
        fr.agents.RMax(m=5, epsilon1=0.01, label="R-MAX"),
        fr.agents.QLearning(label="Q-learning"),
    ]
    results = fr.run(mdp, agents, seeds=runs, steps=steps, checkpoints=100, leap=False)
    total, largest = totals_by_agent(results), envelopes.sum(axis=1).max()
    earned = results.select(agent="Q-learning").curves["reward"].to_numpy().reshape(runs, 100)

    picture, (visited, envelope, curves) = panels(3, width_ratios=[1, 1, 1.8])
    squares(visited, mdp, visits[0], title="(b) One teacher's visits")
    squares(envelope, mdp, envelopes[0], title="(c) Its envelope, in yellow")
    results.plot(per="step", band="std", ax=curves).set_title("(d)")
    yield Finding(
        name="4.5",
        picture=picture,
        data={
            "curves": results.curves,
            "teacher": by_run({"Q-learning": visits}, "agent", "visits", "state"),
        },
        printed="The teacher is epsilon-greedy Q-learning, watched while it learns. The envelope "
        "holds the states with more visits than the 95th percentile.",
        ours="The whole task, and the recovery rule (head for the next waypoint). 30 runs of "
        "50,000 steps, in windows of 500, each with its own teacher, who starts from Q = 20 and "
        "takes a million steps. Discount .95, m = 5, epsilon1 = .01. Q-learning starts from 0, "
        "has rate .1 and explores with chance .1.",
        notes=["A state is a square and the next waypoint, so six states share each square."],
        claims=[
            check("No envelope is large (states)", observed(largest, "<= 37", largest <= 37)),
            earns_more(total, "STAR-MAX", "R-MAX"),
            earns_more(total, "STAR-MAX", "Q-learning"),
            check(
                "Q-learning earns more in the last tenth than in the first",
                greater(earned[:, -1] - earned[:, -11], earned[:, 9]),
            ),
        ],
    )
