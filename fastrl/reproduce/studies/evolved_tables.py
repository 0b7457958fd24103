"""Figure 7.6 of Mann (2012): evolution finds the actions that a domain needs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, greater, report, share, weakest, within
from fastrl.reproduce.drawing import bars
from fastrl.reproduce.findings import Finding, by_run, panels
from fastrl.reproduce.readings import ALMOST_ALL, MOST, readings_table, with_readings

RUNS, STEPS = 40, 200
OTHER_STEPS = [20, 30]
NEEDED = {1: 1, 2: 2, 3: 3, 4: 4, 5: 2, 6: 2}  # Each domain needs so many of its first actions.


def evolved(steps: int) -> dict[int, np.ndarray]:
    """The best genome of each run, (runs, actions), by domain."""
    learner, bits = fr.agents.RMax(m=10, epsilon1=0.01), {}
    evolve = partial(fr.multitask.eet, learner=learner, steps=steps, leap=False)
    for i in NEEDED:
        domain = fr.multitask.bandit_domain(i)
        bits[i] = np.concatenate([evolve(domain, seed=seed) for seed in range(RUNS)])
    return bits


def claims_about(bits: dict[int, np.ndarray]) -> list[Claim]:
    right = {i: genomes == (np.arange(4) < NEEDED[i]) for i, genomes in bits.items()}
    groups = {"D1 and D2": (1, 2), "D3 and D4": (3, 4), "D5": (5,)}
    early, late = (np.append(right[i].mean(1), right[i + 1].mean(1)) for i in (1, 3))
    return [
        *(
            check(
                f"{name}: most genomes keep the needed actions and no other (the worst bit)",
                weakest(within(share(bit), MOST) for i in domains for bit in right[i].T),
            )
            for name, domains in groups.items()
        ),
        check("D3 and D4 are less clear-cut (share of right bits)", greater(early, late)),
        check(
            "D6: a1 is always kept (share of runs)",
            within(share(bits[6][:, 0]), ALMOST_ALL),
            published="1",
        ),
        report(
            "D6: a2 is seldom kept (share of runs)",
            within(share(bits[6][:, 1]), high=MOST),
            why="In D6, a2 earns far more in the second task than it costs to try in the others.",
        ),
    ]


def findings() -> Iterator[Finding]:
    bits = evolved(STEPS)
    claims = claims_about(bits)
    others = {f"{steps} steps a task": claims_about(evolved(steps)) for steps in OTHER_STEPS}
    picture, axes = panels(3, 2, sharey=True)
    for ax, panel, i in zip(axes.flat, "abcdef", bits, strict=True):
        ticks = ["a1", "a2", "a3", "a4"]
        bars(ax, {"": bits[i].T}, ticks, title=f"({panel}) D{i}", ylim=(0, 1))
    picture.supylabel("share of best genomes that keep the action", fontsize="medium")
    yield Finding(
        name="7.6",
        picture=picture,
        data=by_run({f"D{i}": table for i, table in bits.items()}, "domain", "bit", "action"),
        printed="The six domains. 40 runs, in which each genome is scored on 10 sampled tasks.",
        ours="R-MAX with m = 10, for 200 steps a task. 20 genomes and 20 generations, fair random "
        "first bits, tournaments of two, uniform crossover, and mutation of .05 a bit. The text "
        "suspects that its tasks were too short, hence the other reading.",
        tables=[readings_table(claims, others)],
        claims=with_readings(claims, others),
    )
