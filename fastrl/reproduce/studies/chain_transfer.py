"""Figure 6.10 of Mann (2012): how much to bias transferred values."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, greater, report, share, weakest, within
from fastrl.reproduce.drawing import baseline, boxes, one_legend
from fastrl.reproduce.findings import Finding, expected_total, panels, totals
from fastrl.reproduce.readings import ALMOST_ALL, FEW, readings_table, with_readings

BETAS = [0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1]
STEPS = 100_000
RICH_CHAIN = 1  # The action that enters it.


def too_small(small: np.ndarray, large: np.ndarray) -> list[Claim]:
    text = "(b) Too small a beta costs more than too large a one (reward at 1, less that at 0)"
    why = "At this length they cost about the same, though only too large a beta stops costing."
    return [report(text, greater(large, small), why=why)]


def findings() -> Iterator[Finding]:
    source, target = fr.envs.reset_chain(), fr.envs.double_reset()
    source_q, good = fr.solve(source).q, fr.transfer.Mapping.nearest(source, target)

    def learner(mapping: fr.transfer.Mapping, beta: float) -> fr.agents.DelayedQ:
        w = fr.transfer.biased_value_transfer(source_q, mapping, target, beta)
        return fr.agents.DelayedQ(m=5, epsilon1=0.01, initial_q=w, ties="redraw")

    def cell(kind: str, beta: float) -> Any:
        label, tags = f"{kind}, {beta}", {"mapping": kind, "beta": beta}
        if kind == "good":
            return learner(good, beta).replace(label=label, tags=tags)
        return fr.per_seed(
            lambda seed, mdp: learner(fr.transfer.Mapping.random(source, mdp, seed=seed), beta),
            label=label,
            tags=tags,
        )

    results = fr.run(
        target,
        [cell(kind, beta) for kind in ("good", "arbitrary") for beta in BETAS],
        seeds=100,
        steps=STEPS,
        checkpoints=0,
        keep="policy",
        leap=False,
    )

    picture, axes = panels(2, sharey=True)
    total = {
        kind: {beta: totals(results, agent_mapping=kind, agent_beta=beta) for beta in BETAS}
        for kind in ("good", "arbitrary")
    }
    for ax, panel, kind in zip(axes, "ab", total, strict=True):
        boxes(ax, total[kind], title=f"({panel}) {kind.capitalize()} mapping", xlabel="beta")
        baseline(ax, expected_total(target, fr.solve(target).policy, STEPS), "The optimal policy")
    axes[0].set_ylabel("total reward")
    one_legend(picture)

    def on_rich_chain(beta: float) -> np.ndarray:
        policy = results.select(agent_mapping="arbitrary", agent_beta=beta).array("policy")
        return policy[:, 0] == RICH_CHAIN

    falls = [greater(total["good"][a], total["good"][b]) for a, b in pairwise([0, 0.05, 0.2, 1])]
    poor = total["arbitrary"]
    costs = too_small(poor[0], poor[1])
    longer = fr.run(
        target,
        [cell("arbitrary", 0), cell("arbitrary", 1)],
        seeds=100,
        steps=5 * STEPS,
        checkpoints=0,
        leap=False,
    )
    others = {
        "beta = .5 as too large": too_small(poor[0], poor[0.5]),
        "runs of 500,000 steps": too_small(*map(totals, longer.cells)),
    }
    claims = [
        check("(a) Reward falls from beta = 0 to .05, .2 and 1 (the least fall)", weakest(falls)),
        check("(b) beta = .05 earns more than 0", greater(poor[0.05], poor[0])),
        check("(b) beta = .05 earns more than 1", greater(poor[0.05], poor[1])),
        *with_readings(costs, others),
        check(
            "(b) At beta = 0, runs often miss the richer chain (share)",
            within(share(~on_rich_chain(0)), FEW),
        ),
        check(
            "(b) From beta = .05 up, they almost always find it (the least share)",
            weakest(within(share(on_rich_chain(b)), ALMOST_ALL) for b in BETAS if b >= 0.05),
        ),
    ]
    yield Finding(
        name="6.10",
        picture=picture,
        data=results.runs,
        printed="Delayed Q-learning on the double reset task (25 states), from the reset task (15 "
        "states), with a good and an arbitrary mapping. The latter turns at beta = .05.",
        ours="The good mapping takes the nearest optimal value; the arbitrary one is drawn for "
        "each run. Four actions, discount .95, m = 5, epsilon1 = .01, ties drawn at every step, "
        "and the values of beta. 100 runs of 100,000 steps.",
        tables=[readings_table(costs, others)],
        claims=claims,
    )
