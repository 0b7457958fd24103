"""Figure 6.10 of Mann (2012): how much to bias transferred values."""

from collections.abc import Iterator
from typing import Any

import fastrl as fr
from fastrl.reproduce.claims import check, greater, share, within
from fastrl.reproduce.drawing import boxes
from fastrl.reproduce.findings import Finding, panels, totals

BETAS = [0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1]
RICH_CHAIN = 1  # The action that enters it.


def findings() -> Iterator[Finding]:
    source, target = fr.envs.reset_chain(), fr.envs.double_reset()
    source_q, good = fr.solve(source).q, fr.transfer.Mapping.nearest(source, target)

    def learner(mapping: fr.transfer.Mapping, beta: float) -> fr.agents.DelayedQ:
        w = fr.transfer.biased_value_transfer(source_q, mapping, target, beta)
        return fr.agents.DelayedQ(m=5, epsilon1=0.01, initial_q=w)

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
        steps=100_000,
        checkpoints=0,
        keep="policy",
        leap=False,
    )

    picture, axes = panels(2, sharey=True)
    claims = []
    orders: dict[str, list[tuple[float, float]]] = {
        "good": [(0, 0.05), (0.05, 0.2), (0.2, 1)],
        "arbitrary": [(0.05, 0), (0.05, 1), (0.2, 0)],
    }
    for ax, panel, kind in zip(axes, "ab", orders, strict=True):
        total = {beta: totals(results, agent_mapping=kind, agent_beta=beta) for beta in BETAS}
        boxes(ax, total, title=f"({panel}) {kind.capitalize()} mapping", xlabel="beta")
        claims += [
            check(f"({panel}) beta = {a} earns more than {b}", greater(total[a], total[b]))
            for a, b in orders[kind]
        ]
    axes[0].set_ylabel("total reward")
    for beta, often, limits in (0, "often miss", {"high": 0.8}), (0.05, "find", {"low": 0.9}):
        policy = results.select(agent_mapping="arbitrary", agent_beta=beta).array("policy")
        text = f"(b) At beta = {beta}, runs {often} the richer chain (share that end on it)"
        claims.append(check(text, within(share(policy[:, 0] == RICH_CHAIN), **limits)))
    yield Finding(
        name="6.10",
        picture=picture,
        data=results.runs,
        printed="Delayed Q-learning on the double reset task (25 states), from the reset task (15 "
        "states), with a good and an arbitrary mapping. The latter turns at beta = .05.",
        ours="The good mapping takes the nearest optimal value; the arbitrary one is drawn for "
        "each run. Four actions, discount .95, m = 5, epsilon1 = .01, and the values of beta. 100 "
        "runs of 100,000 steps: that too small a beta costs the most shows only in long runs.",
        claims=claims,
    )
