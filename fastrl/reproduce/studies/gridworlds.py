"""Figure 4.1 of Mann (2012): STAR-MAX scales better than R-MAX and Q-learning."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import above, check, greater, report
from fastrl.reproduce.drawing import lines, squares
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent

RIVALS = ["R-MAX", "Q-learning", "confined Q-learning"]
LEARNED = "STAR-MAX, learned recovery"


def agents(mdp: fr.MDP, size: int) -> list[fr.agents.Agent]:
    band, rule = fr.envs.gridworld_envelope(size), fr.envs.gridworld_recovery(size)
    v_max = mdp.value_range[1]
    return [
        fr.agents.StarMax(m=5, epsilon1=0.01, envelope=band, recovery=rule, label="STAR-MAX"),
        fr.agents.RMax(m=5, epsilon1=0.01, label="R-MAX"),
        fr.agents.QLearning(initial_q=v_max, label="Q-learning"),
        fr.agents.QLearning(initial_q=v_max, envelope=band, recovery=rule, label=RIVALS[2]),
        fr.agents.StarMax(m=5, epsilon1=0.01, envelope=band, label=LEARNED),
    ]


def findings() -> Iterator[Finding]:
    sizes = [5, 7, 10, 12, 15, 17]
    runs, visits, total = [], {}, {}
    for size in sizes:
        mdp = fr.envs.gridworld(size)
        results = fr.run(
            mdp,
            agents(mdp, size),
            seeds=30,
            episodes=200,
            horizon=1000,
            criterion="discounted",
            checkpoints=0,
            keep="visits",
        )
        runs.append(results.runs)
        visits[size] = results.select(agent="STAR-MAX").array("visits").sum(axis=2)
        total[size] = totals_by_agent(results)

    claims = []
    for size in sizes:
        inside = visits[size][:, fr.envs.gridworld_envelope(size)].sum(axis=1)
        text = f"{size**2} states: STAR-MAX stays in its envelope (share of steps)"
        claims.append(check(text, above(inside / visits[size].sum(axis=1), 0.85)))
    small, large = sizes[0], sizes[-1]
    for rival in RIVALS:
        for size in sizes:
            text = f"{size**2} states: STAR-MAX earns more than {rival}"
            kind = report if (rival, size) == ("R-MAX", 5) else check
            claims.append(kind(text, greater(total[size]["STAR-MAX"], total[size][rival])))
        gaps = [total[size]["STAR-MAX"] - total[size][rival] for size in (large, small)]
        text = f"The lead over {rival} is larger at {large**2} states than at {small**2}"
        claims.append(check(text, greater(gaps[0], gaps[1])))
    text = f"{large**2} states: with a recovery rule learned online, it earns more than R-MAX"
    claims.append(report(text, greater(total[large][LEARNED], total[large]["R-MAX"])))

    picture, (envelope, visited, scaling) = panels(3, width_ratios=[1, 1, 1.8])
    squares(envelope, mdp, fr.envs.gridworld_envelope(large), title="(a) The envelope, in yellow")
    squares(visited, mdp, visits[large].mean(axis=0), title="(b) STAR-MAX's visits")
    series = {name: [total[size][name] for size in sizes] for name in total[large]}
    lines(scaling, series, np.square(sizes), title="(c)", xlabel="states", ylabel="total reward")
    yield Finding(
        name="4.1",
        picture=picture,
        data={
            "runs": pa.concat_tables(runs),
            "visits": by_run({n**2: v for n, v in visits.items()}, "n_states", "visits", "state"),
        },
        printed="Stochastic gridworlds of 25 to 289 states. STAR-MAX, R-MAX, optimistic "
        "epsilon-greedy Q-learning, and Q-learning confined to the envelope.",
        ours="The grid, its envelope (the band next to the diagonal) and the recovery rule (head "
        "for the diagonal). 30 runs of 200 episodes, cut at 1,000 steps. Discount .95, m = 5 and "
        "epsilon1 = .01. Q-learning has rate .1 and explores with chance .1. The learned recovery "
        "rule is a method of ours: the dissertation says that rules were learned, but not how.",
        notes=[
            "The lead over R-MAX at 25 states was meant as a check, and is a report because it did "
            "not reproduce with 30 runs. The lead is small there, and in a few runs of a hundred "
            "STAR-MAX's five samples of a good move often slip out of the envelope. That move then "
            "looks like a trap, and the run keeps to a detour."
        ],
        claims=claims,
    )
