"""Figures 7.10 and 7.11 of Mann (2012): exploration tables for domains of reset chains."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, covers, earns_more, greater, observed, share
from fastrl.reproduce.drawing import boxes
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent

TAU = 10
CHAINS = "Chains of 15 states and 4 actions, equally likely, at discount .95."


def findings() -> Iterator[Finding]:
    domains = {i: fr.multitask.reset_domain(i) for i in (1, 2, 3, 4)}
    runs, steps = (100, 5000)
    yield table_sizes(domains, runs)

    results = {i: compare(domain, runs, steps) for i, domain in domains.items()}
    picture, axes = panels(2, 2, sharex=True, sharey=True)
    claims = []
    for ax, (i, domain) in zip(axes.flat, domains.items(), strict=True):
        results[i].plot(per="step", window=steps // 25, ax=ax).label_outer()
        total = totals_by_agent(results[i])
        for a, b in [("LET", "RMAX")] * (i <= 2) + [("RMAX", "MTQL"), ("LET", "MTQL")]:
            claims.append(earns_more(total, a, b, f"R{i}: "))
        text = f"R{i}: a tenth of RMAX's reward is more than MTQL's"
        claims.append(check(text, greater(total["RMAX"] / 10, total["MTQL"])))
        claims.append(dropping(domain, 4 * runs))
    yield Finding(
        name="7.11",
        picture=picture,
        data=pa.concat_tables(each.curves for each in results.values()),
        printed="R1 to R4. R-MAX alone, R-MAX with LET's table, and MTQL, on a new task.",
        ours=f"{CHAINS} 100 runs of 5,000 steps, after training on {TAU} sampled tasks. R-MAX has "
        "m = 5 and epsilon1 = .01. LET trains on exact values. MTQL trains by 5,000 steps of "
        "Q-learning (rate .1, exploring with chance .1), since the claim is about undirected "
        "exploration. Bands are 95% intervals. Dropped actions are counted over 400 tables, each "
        "from 3 tasks, against (1 - 1/i)^3 in Ri with a 99% interval.",
        claims=claims,
    )


def table_sizes(domains: dict[int, fr.multitask.Domain], runs: int) -> Finding:
    sizes = {
        f"R{i}": np.array([fr.multitask.let1(domain, TAU, seed=seed).sum() for seed in range(runs)])
        for i, domain in domains.items()
    }
    claims = [
        check(f"Tables are larger in {later} than in {first}", greater(sizes[later], sizes[first]))
        for first, later in pairwise(sizes)
    ]
    for i, domain in domains.items():
        largest, limit = sizes[f"R{i}"].max(), i * domain.n_states
        evidence = observed(largest, f"<= {limit}", largest <= limit)
        claims.append(check(f"R{i}: no table exceeds the domain's complexity", evidence))
    picture, ax = panels()
    boxes(ax, sizes, xlabel="domain", ylabel="pairs in the table")
    return Finding(
        name="7.10",
        picture=picture,
        data=by_run(sizes, "domain", "pairs"),
        printed="R1 to R4, and alpha = 0.",
        ours=f"{CHAINS} 100 runs, each from the exact values of {TAU} sampled tasks.",
        claims=claims,
    )


def compare(domain: fr.multitask.Domain, runs: int, steps: int) -> fr.Results:
    """Train on sampled tasks, and then run on a new one."""
    r_max, q_learning = fr.agents.RMax(m=5, epsilon1=0.01, label="RMAX"), fr.agents.QLearning()

    def let(seed: int, mdp: fr.MDP) -> fr.agents.RMax:
        return r_max.replace(exploration_table=fr.multitask.let1(domain, TAU, seed=seed))

    def mtql(seed: int, mdp: fr.MDP) -> fr.agents.QLearning:
        mean = fr.multitask.mtql(domain, TAU, seed=seed, learner=q_learning, steps=steps)
        return q_learning.replace(initial_q=mean)

    agents = [r_max, fr.per_seed(let, label="LET"), fr.per_seed(mtql, label="MTQL")]
    tasks = fr.per_seed(domain.sample, label=domain.label)
    return fr.run(tasks, agents, seeds=runs, steps=steps, leap=False)


def dropping(domain: fr.multitask.Domain, runs: int) -> Claim:
    """A table from three tasks lacks the new task's action if none of the three shared it."""
    lacks = [
        not fr.multitask.let1(domain, 3, seed=seed)[0, domain.sample(seed).tags["good_action"]]
        for seed in range(runs)
    ]
    text = f"{domain.label}: share of tables that lack the new task's action"
    return check(text, covers(share(lacks, 0.99), (1 - 1 / len(domain)) ** 3))
