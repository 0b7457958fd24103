"""Figures 7.10 and 7.11 of Mann (2012): exploration tables for domains of reset chains."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, below, check, greater, report, weakest
from fastrl.reproduce.drawing import PALETTE, baseline, curves, explain, one_legend
from fastrl.reproduce.findings import Finding, by_run, earned, expected_total, panels
from fastrl.reproduce.readings import FEW, readings_table, with_readings

TAU, STEPS, WINDOW = 10, 5000, 200
RUNS, FEWER_RUNS = 400, 50
CHAINS = "Chains of 15 states and 4 actions, equally likely, at discount .95."
R_MAX = fr.agents.RMax(m=5, epsilon1=0.01, label="R-MAX")
# Other ways for both LET and MTQL to get a training task's values.
LEARNERS = {"R-MAX": R_MAX, "Q-learning": fr.agents.QLearning()}
Domains = dict[int, fr.multitask.Domain]
Rates = dict[int, dict[str, np.ndarray]]  # By domain and agent, reward a step: (runs, windows).


def findings() -> Iterator[Finding]:
    domains = {i: fr.multitask.reset_domain(i) for i in (1, 2, 3, 4)}
    yield table_sizes(domains)
    yield new_tasks(domains)


def table_sizes(domains: Domains) -> Finding:
    sizes = {
        f"R{i}": np.array([fr.multitask.let1(domain, TAU, seed=seed).sum() for seed in range(RUNS)])
        for i, domain in domains.items()
    }
    picture, ax = panels()
    for name, sample in sizes.items():
        for size, count in zip(*np.unique(sample, return_counts=True), strict=True):
            ax.scatter(name, size, 10 + 500 * count / RUNS, color=PALETTE[0])
            ax.annotate(f"{count / RUNS:.1%}", (name, size), (15, -3), textcoords="offset points")
    ax.set(xlabel="domain", ylabel="pairs in the table", xlim=(-0.5, 3.6), ylim=(0, 67))
    ax.set_yticks(range(0, 61, 15))
    explain(ax, "Each disc gives the share of runs with a table of that size, of 60 pairs in all.")
    growth = weakest(greater(later, first) for first, later in pairwise(sizes.values()))
    return Finding(
        name="7.10",
        picture=picture,
        data=by_run(sizes, "domain", "pairs"),
        printed="R1 to R4.",
        ours=f"{CHAINS} 400 runs, each from the exact values of {TAU} sampled tasks. alpha = 0.",
        claims=[check("Tables grow from each domain to the next (pairs, the least step)", growth)],
    )


def compare(domain: fr.multitask.Domain, runs: int, **training: Any) -> dict[str, np.ndarray]:
    """LET and MTQL see the same values of the same sampled tasks, and then run on a new one."""

    def let(seed: int, mdp: fr.MDP) -> fr.agents.RMax:
        table = fr.multitask.let1(domain, TAU, seed=seed, **training)
        return R_MAX.replace(exploration_table=table)

    def mtql(seed: int, mdp: fr.MDP) -> fr.agents.QLearning:
        return fr.agents.QLearning(initial_q=fr.multitask.mtql(domain, TAU, seed=seed, **training))

    agents = [R_MAX, fr.per_seed(let, label="LET"), fr.per_seed(mtql, label="MTQL")]
    tasks = fr.per_seed(domain.sample, label=domain.label)
    results = fr.run(
        tasks, agents, seeds=runs, steps=STEPS, checkpoints=STEPS // WINDOW, leap=False
    )
    return {name: earned(results, agent=name) / WINDOW for name in ("R-MAX", "LET", "MTQL")}


def claims_about(rate: Rates, exploring: float) -> list[Claim]:
    total = {i: {name: WINDOW * r.sum(axis=1) for name, r in rate[i].items()} for i in rate}
    unpaid = {i: total[i]["LET"] == 0 for i in rate}  # Its table lacks an action that it needs.
    late = [below(rate[i]["MTQL"][:, -5:].mean(axis=1) / exploring, FEW) for i in rate]
    return [
        *(
            check(f"R{i}: LET earns more than R-MAX", greater(total[i]["LET"], total[i]["R-MAX"]))
            for i in (1, 2)
        ),
        check(
            "LET drops a needed action more often in R4 than in R2 (share of runs never paid)",
            greater(unpaid[4], unpaid[2]),
        ),
        report(
            "MTQL cannot solve the tasks (final reward over an optimal epsilon-greedy policy's, "
            "in its worst domain)",
            min(late, key=lambda evidence: evidence.high),
            why="From the values that LET gets, MTQL learns the chain, and only its random actions "
            "keep it below the optimum.",
        ),
    ]


def new_tasks(domains: Domains) -> Finding:
    chain = domains[1].tasks[0]
    optimal = np.eye(4)[fr.solve(chain).policy]
    best, exploring = (
        expected_total(chain, p, STEPS) / STEPS for p in (optimal, 0.9 * optimal + 0.1 / 4)
    )
    rate = {i: compare(domain, RUNS) for i, domain in domains.items()}
    claims, others = claims_about(rate, exploring), {}
    for name, learner in LEARNERS.items():
        training: dict[str, Any] = {"learner": learner, "steps": STEPS, "leap": False}
        learned = {i: compare(domain, FEWER_RUNS, **training) for i, domain in domains.items()}
        others[f"training values learned by {name}"] = claims_about(learned, exploring)

    picture, axes = panels(2, 2, sharex=True, sharey=True)
    for ax, i in zip(axes.flat, domains, strict=True):
        baseline(ax, best, "The optimal policy")
        baseline(ax, exploring, "The same, epsilon-greedy", "--")
        steps = np.arange(WINDOW, STEPS + 1, WINDOW)
        curves(ax, rate[i], steps, title=f"R{i}", xlabel="steps", ylabel="reward a step")
        ax.label_outer()
    one_legend(picture)
    samples = {f"R{i}, {name}": sample for i in rate for name, sample in rate[i].items()}
    return Finding(
        name="7.11",
        picture=picture,
        data=by_run(samples, "condition", "reward_a_step", "window"),
        printed="R1 to R4. R-MAX alone, R-MAX with LET's table, and MTQL, on a new task.",
        ours=f"{CHAINS} 400 runs of 5,000 steps. LET and MTQL both train on the exact values of "
        f"the same {TAU} sampled tasks. R-MAX has m = 5 and epsilon1 = .01. MTQL's Q-learning has "
        "rate .1 and explores with chance .1. The other readings have 50 runs, in which both "
        "train on what a learner finds in 5,000 steps on each task.",
        tables=[readings_table(claims, others)],
        claims=with_readings(claims, others),
    )
