"""Figures 7.7 to 7.9 of Mann (2012): learning exploration tables for domains of bandits."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, greater, report, share, weakest, within
from fastrl.reproduce.drawing import bars, baseline, boxes, one_legend
from fastrl.reproduce.findings import Finding, by_run, earned, panels
from fastrl.reproduce.readings import ALMOST_ALL, readings_table, with_readings

TAU, DOMAINS = 20, (1, 2, 3, 4)
STEPS, LENGTHS = 200, [50, 200, 1000]
Totals = dict[int, dict[str, np.ndarray]]  # By domain and agent.


def findings() -> Iterator[Finding]:
    yield tables("7.7", 4)
    yield tables("7.8", 10)
    yield new_tasks()


def tables(name: str, n_actions: int) -> Finding:
    picture, axes = panels(2, 2, sharey=True)
    least, bits = [], {}
    for ax, i in zip(axes.flat, DOMAINS, strict=True):
        domain = fr.multitask.bandit_domain(i, n_actions)
        table = np.concatenate([fr.multitask.let1(domain, TAU, seed=seed) for seed in range(400)])
        bits[domain.label] = table
        ticks = [f"a{a + 1}" for a in range(n_actions)]
        bars(ax, {"": table.T}, ticks, title=domain.label, ylim=(0, 1))
        least.append(within(share((table == (np.arange(n_actions) < i)).all(axis=1)), ALMOST_ALL))
    picture.supylabel("share of tables that keep the action", fontsize="medium")
    text = f"With {n_actions} actions, LET keeps just those needed (share of runs, worst domain)"
    return Finding(
        name=name,
        picture=picture,
        data=by_run(bits, "domain", "bit", "action"),
        printed=f"D1 to D4 with {n_actions} actions.",
        ours=f"400 runs, each from the exact values of {TAU} sampled tasks, and alpha = 0, at "
        "which LET1 and LET2 agree here." + " The six added arms have mean .1." * (n_actions > 4),
        claims=[check(text, weakest(least))],
    )


def compare(domain: fr.multitask.Domain) -> dict[str, np.ndarray]:
    """Train on sampled tasks. Gives the totals (runs, `LENGTHS`) on a new one."""

    def let(seed: int, mdp: fr.MDP) -> fr.agents.RMax:
        table = fr.multitask.let1(domain, TAU, seed=seed)
        return fr.agents.RMax(m=10, epsilon1=0.01, exploration_table=table)

    def mtql(seed: int, mdp: fr.MDP) -> fr.agents.QLearning:
        return fr.agents.QLearning(initial_q=fr.multitask.mtql(domain, TAU, seed=seed))

    agents = [fr.per_seed(let, label="LET"), fr.per_seed(mtql, label="MTQL")]
    tasks = fr.per_seed(domain.sample, label=domain.label)
    results = fr.run(tasks, agents, seeds=400, steps=LENGTHS[-1], checkpoints=LENGTHS, leap=False)
    return {name: earned(results, agent=name).cumsum(axis=1) for name in ("LET", "MTQL")}


def claims_about(total: Totals) -> list[Claim]:
    lead = {i: total[i]["LET"] - total[i]["MTQL"] for i in DOMAINS}
    return [
        *(
            check(f"D{i}: LET earns more than MTQL", greater(total[i]["LET"], total[i]["MTQL"]))
            for i in (3, 4)
        ),
        report(
            "LET's lead is larger on D4 than on D1",
            greater(lead[4], lead[1]),
            why="LET pays for m pulls of each arm that it keeps, and on D1 it keeps only the best.",
        ),
    ]


def new_tasks() -> Finding:
    domains = {i: fr.multitask.bandit_domain(i, 10) for i in DOMAINS}
    found = {i: compare(domain) for i, domain in domains.items()}
    after = {
        steps: {i: {name: sums[:, k] for name, sums in found[i].items()} for i in DOMAINS}
        for k, steps in enumerate(LENGTHS)
    }
    total = after.pop(STEPS)
    claims = claims_about(total)
    others = {f"runs of {steps:,} steps": claims_about(each) for steps, each in after.items()}
    picture, axes = panels(4, sharey=True)
    for ax, (i, domain) in zip(axes, domains.items(), strict=True):
        boxes(ax, total[i], outliers=False, title=f"D{i}")
        usual = STEPS * fr.multitask.mtql(domain).max()
        baseline(ax, usual, "Always the arm that is best on average")
    one_legend(picture)
    axes[0].set_ylabel("total reward on a new task")
    samples = {f"D{i}, {name}": sample for i in DOMAINS for name, sample in total[i].items()}
    return Finding(
        name="7.9",
        picture=picture,
        data=by_run(samples, "condition", "reward"),
        printed="D1 to D4 with ten actions. LET's table is used by R-MAX.",
        ours=f"400 runs of 200 steps. Both learn from the exact values of the same {TAU} sampled "
        "tasks. R-MAX has m = 10. MTQL's Q-learning has rate .1 and explores with chance .1.",
        tables=[readings_table(claims, others)],
        claims=with_readings(claims, others),
    )
