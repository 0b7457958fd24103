"""Figure 7.6 of Mann (2012): evolution finds the actions that a domain needs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import above, below, check, greater, report
from fastrl.reproduce.drawing import bars
from fastrl.reproduce.findings import Finding, by_run, panels

# The least mean bit of each action that a domain needs, and the actions that it does not need.
NEEDED = {i: dict.fromkeys(range(i), 0.5) for i in (1, 2, 3, 4)}
NEEDED |= {5: {0: 0.5, 1: 0.5}, 6: {0: 0.8}}
NEEDLESS = {i: range(i, 4) for i in (1, 2, 3, 4)} | {5: range(2, 4), 6: range(2, 4)}


def findings() -> Iterator[Finding]:
    runs, generations = (40, 20)
    learner, bits = fr.agents.RMax(m=10, epsilon1=0.01), {}
    evolve = partial(fr.multitask.eet, generations=generations, steps=200, leap=False)
    for i in NEEDED:
        domain = fr.multitask.bandit_domain(i)
        bits[i] = np.concatenate([evolve(domain, learner, seed=seed) for seed in range(runs)])

    claims = []
    picture, axes = panels(3, 2, sharey=True)
    for ax, i in zip(axes.flat, bits, strict=True):
        bars(ax, {"": bits[i].T}, ["a1", "a2", "a3", "a4"], title=f"D{i}")
        for a, least in NEEDED[i].items():
            claims.append(check(f"D{i}: a{a + 1} is kept", above(bits[i][:, a], least)))
        for a in NEEDLESS[i]:
            claims.append(check(f"D{i}: a{a + 1} is dropped", below(bits[i][:, a], 0.25)))
    picture.supylabel("mean bit of the best genome", fontsize="medium")
    right = {i: (bits[i] == (np.arange(4) < i)).mean(axis=1) for i in (1, 2, 3, 4)}
    claims += [
        report(
            "D1 and D2 are more clear-cut than D3 and D4 (share of right bits)",
            greater(np.append(right[1], right[2]), np.append(right[3], right[4])),
        ),
        report("D6: a2 is seldom kept", below(bits[6][:, 1], 0.5)),
    ]
    yield Finding(
        name="7.6",
        picture=picture,
        data=by_run({f"D{i}": table for i, table in bits.items()}, "domain", "bit", "action"),
        printed="The six domains. 40 runs, in which each genome is scored on 10 sampled tasks.",
        ours="R-MAX with m = 10, for 200 steps a task. 20 genomes and 20 generations, fair random "
        "first bits, tournaments of two, uniform crossover, and mutation of .05 a bit.",
        claims=claims,
    )
