"""Figure 4.4 of Mann (2012): dropping states at random from the envelope can pay."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import Evidence, check, greater, observed, report
from fastrl.reproduce.drawing import lines
from fastrl.reproduce.findings import Finding, panels, totals

SHARES = [tenths / 10 for tenths in range(10)]
CLAIMED = SHARES[1:7]


def drop(
    name: str, rule: Callable[[np.ndarray], Any], runs: int, episodes: int = 20, pairs: bool = False
) -> fr.Results:
    """Runs at each share, each with its own envelope, and the recovery `rule(envelope)`."""

    def cell(share: float) -> Any:
        def agent(seed: int, mdp: fr.MDP) -> fr.agents.StarMax:
            envelope = fr.transfer.random_envelope(mdp, share, seed=seed, pairs=pairs)
            return fr.agents.StarMax(
                m=10, epsilon1=0.01, envelope=envelope, recovery=rule(envelope)
            )

        return fr.per_seed(agent, label=f"{name}, {share}", tags={"variant": name, "share": share})

    agents, mdp = [cell(share) for share in SHARES], fr.envs.red_herring()
    return fr.run(
        mdp,
        agents,
        seeds=runs,
        episodes=episodes,
        horizon=1000,
        criterion="discounted",
        checkpoints=0,
    )


def gain(results: fr.Results, share: float) -> Evidence:
    return greater(totals(results, agent_share=share), totals(results, agent_share=0), 0.98)


def findings() -> Iterator[Finding]:
    optimal = fr.solve(fr.envs.red_herring()).policy
    many, few = (500, 30)
    main = drop("optimal recovery", lambda _: optimal, many)
    variants = {
        "with the shortest way back as the rule": drop(
            "shortest", fr.envs.red_herring_recovery, few
        ),
        "over 500 episodes": drop("long", lambda _: optimal, few, episodes=500),
        "with pairs dropped, not states": drop("pairs", lambda _: optimal, few, pairs=True),
    }

    claims = [check(f"Dropping {s:.0%} earns more than none", gain(main, s)) for s in CLAIMED]
    last = max((share for share in SHARES if gain(main, share).holds), default=0)
    text = "The gain ends near 60% (the largest share that gains)"
    claims.append(report(text, observed(last, "0.5 to 0.7", 0.5 <= last <= 0.7)))
    for name, results in variants.items():
        weakest = min((gain(results, share) for share in CLAIMED), key=lambda found: found.low)
        claims.append(report(f"Each of 10% to 60% gains {name} (the weakest)", weakest))

    picture, axes = panels(2, 2, sharex=True)
    shown = {"with the optimal policy as the rule": main} | variants
    for ax, (name, results) in zip(axes.flat, shown.items(), strict=True):
        series = {"": [totals(results, agent_share=share) for share in SHARES]}
        lines(ax, series, SHARES, title=name.capitalize(), ylabel="total reward")
    picture.supxlabel("share dropped from the envelope", fontsize="medium")
    yield Finding(
        name="4.4",
        picture=picture,
        data=pa.concat_tables(results.runs for results in shown.values()),
        printed="The Red Herring task, m = 10, and a gain from 10% to 60% with p < .02. The goal "
        "stays in the envelope. The recovery rule and the length of a run are not given.",
        ours="The map. 500 runs of 20 episodes, cut at 1,000 steps, each with its own envelope. "
        "The recovery rule is the optimal policy, which Section 4.2 allows. The other three "
        "panels change one thing each, over 30 runs.",
        notes=[
            "The gain comes from that recovery rule: each dropped state is one in which the agent "
            "is told the best action. Algorithm 7 makes every dropped state look like a trap, so "
            "the policy that the agent ends with is poor, and longer runs lose."
        ],
        claims=claims,
    )
