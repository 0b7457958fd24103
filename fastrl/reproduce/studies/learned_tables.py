"""Figures 7.7 to 7.9 of Mann (2012): learning exploration tables for domains of bandits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import above, check, earns_more, equals, greater, report
from fastrl.reproduce.drawing import bars, boxes
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent

TAU, DOMAINS = 20, (1, 2, 3, 4)


def findings() -> Iterator[Finding]:
    yield tables("7.7", 4, 100)
    yield tables("7.8", 10, 100)
    yield new_tasks(400)


def tables(name: str, n_actions: int, runs: int) -> Finding:
    picture, axes = panels(2, 2, sharey=True)
    claims, bits = [], {}
    for ax, i in zip(axes.flat, DOMAINS, strict=True):
        domain = fr.multitask.bandit_domain(i, n_actions)
        table = np.concatenate([fr.multitask.let1(domain, TAU, seed=seed) for seed in range(runs)])
        bits[domain.label] = table
        bars(ax, {"": table.T}, [f"a{a + 1}" for a in range(n_actions)], title=domain.label)
        claims += [check(f"D{i}: a{a + 1} is kept", above(table[:, a], 0.9)) for a in range(i)]
        if i < n_actions:
            claims.append(check(f"D{i}: other actions kept", equals(table[:, i:].sum(), 0)))
    picture.supylabel("mean bit of the table", fontsize="medium")
    return Finding(
        name=name,
        picture=picture,
        data=by_run(bits, "domain", "bit", "action"),
        printed=f"D1 to D4 with {n_actions} actions, and alpha = 0, at which LET1 and LET2 agree.",
        ours=f"100 runs, each from the exact values of {TAU} sampled tasks."
        + " The six added arms have mean .1." * (n_actions > 4),
        claims=claims,
    )


def compare(domain: fr.multitask.Domain, runs: int) -> fr.Results:
    """Train on sampled tasks, and then run on a new one."""

    def let(seed: int, mdp: fr.MDP) -> fr.agents.RMax:
        table = fr.multitask.let1(domain, TAU, seed=seed)
        return fr.agents.RMax(m=10, epsilon1=0.01, exploration_table=table)

    def mtql(seed: int, mdp: fr.MDP) -> fr.agents.QLearning:
        return fr.agents.QLearning(initial_q=fr.multitask.mtql(domain, TAU, seed=seed))

    agents = [fr.per_seed(let, label="LET"), fr.per_seed(mtql, label="MTQL")]
    tasks = fr.per_seed(domain.sample, label=domain.label)
    return fr.run(tasks, agents, seeds=runs, steps=200, checkpoints=0, leap=False)


def new_tasks(runs: int) -> Finding:
    results = {i: compare(fr.multitask.bandit_domain(i, 10), runs) for i in DOMAINS}
    total = {i: totals_by_agent(results[i]) for i in DOMAINS}
    lead = {i: total[i]["LET"] - total[i]["MTQL"] for i in DOMAINS}
    picture, axes = panels(4, sharey=True)
    for ax, i in zip(axes, DOMAINS, strict=True):
        boxes(ax, total[i], title=f"D{i}")
    axes[0].set_ylabel("total reward on a new task")
    return Finding(
        name="7.9",
        picture=picture,
        data=pa.concat_tables(each.runs for each in results.values()),
        printed="D1 to D4 with ten actions. LET's table is used by R-MAX.",
        ours=f"400 runs of 200 steps. Both learn from the exact values of {TAU} sampled tasks. "
        "R-MAX has m = 10. MTQL's Q-learning has rate .1 and explores with chance .1.",
        claims=[
            *(earns_more(total[i], "LET", "MTQL", f"D{i}: ") for i in (3, 4)),
            report("LET's lead is larger on D4 than on D1", greater(lead[4], lead[1])),
        ],
    )
