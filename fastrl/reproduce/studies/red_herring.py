"""Figure 4.4 of Mann (2012): whether dropping states at random from the envelope pays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, greater, report, share, within
from fastrl.reproduce.drawing import baseline, lines
from fastrl.reproduce.findings import Finding, by_run, earned, expected_total, panels
from fastrl.reproduce.readings import MOST, readings_table, with_readings

SHARES = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8]
CLAIMED = 0.1, 0.6  # The ends of the range that is said to gain.
SHORT, EPISODES, HORIZON = 20, 200, 1000
RUNS, FEWER_RUNS = 200, 50
TRAPS = (
    "Algorithm 7 values a dropped state as an endless trap, so the agent never plans to cross one. "
    "Where dropped states wall off the goal, it wanders until the episode is cut."
)
Rewards = dict[float, np.ndarray]  # By share, each run's reward between checkpoints.


def drop(
    mdp: fr.MDP,
    runs: int = FEWER_RUNS,
    shares: Sequence[float] = (0, *CLAIMED),
    rule: Callable[[Any], Any] = lambda _: "learned",
    pairs: bool = False,
    **length: Any,
) -> Rewards:
    """Runs at each share, each with its own envelope, and the recovery `rule(envelope)`."""

    def cell(dropped: float) -> Any:
        def agent(seed: int, mdp: fr.MDP) -> fr.agents.StarMax:
            inside = fr.transfer.random_envelope(mdp, dropped, seed=seed, pairs=pairs)
            return fr.agents.StarMax(m=10, epsilon1=0.01, envelope=inside, recovery=rule(inside))

        return fr.per_seed(agent, label=str(dropped))

    options: dict[str, Any] = {"horizon": HORIZON, "criterion": "discounted", "checkpoints": 4}
    results = fr.run(
        mdp, list(map(cell, shares)), seeds=runs, **options | (length or {"episodes": EPISODES})
    )
    return {dropped: earned(results, agent=str(dropped)) for dropped in shares}


def gains(rewards: Rewards) -> list[Claim]:
    total = {dropped: reward.sum(axis=1) for dropped, reward in rewards.items()}
    return [
        report(
            f"Dropping {dropped:.0%} of the states earns more than dropping none",
            greater(total[dropped], total[0], 0.98),
            published="p < .02",
            why=TRAPS,
        )
        for dropped in CLAIMED
    ]


def findings() -> Iterator[Finding]:
    mdp = fr.envs.red_herring()
    optimal, main = fr.solve(mdp).policy, drop(mdp, RUNS, SHARES)
    by_pair = drop(mdp, shares=SHARES, pairs=True)
    told = drop(mdp, 2 * RUNS, SHARES, lambda _: optimal, episodes=SHORT)
    variants = {
        "pairs dropped, not states": by_pair,
        "runs of 20 episodes": drop(mdp, RUNS, episodes=SHORT),
        "runs of 10,000 steps": drop(mdp, steps=10_000),
        "no slip": drop(fr.envs.red_herring(0)),
        "a discount of .99": drop(mdp.replace(gamma=0.99)),
        "the shortest way back as a given rule": drop(mdp, rule=fr.envs.red_herring_recovery),
        "the optimal policy as a given rule": drop(mdp, rule=lambda _: optimal),
        "the optimal policy as a given rule, in runs of 20 episodes": told,
    }
    claims, others = gains(main), {name: gains(rewards) for name, rewards in variants.items()}
    # Only the goal pays more than 0. This is the last quarter of each run.
    at_goal = {dropped: within(share(main[dropped][:, -1] > 0), MOST) for dropped in (0, 0.6)}

    picture, axes = panels(2)
    shown = {
        "A learned rule, 200 episodes": (
            EPISODES,
            {"States dropped": main, "Pairs dropped": by_pair},
        ),
        "The optimal policy as the rule, 20 episodes": (SHORT, {"States dropped": told}),
    }
    for ax, (title, (episodes, group)) in zip(axes, shown.items(), strict=True):
        series = {
            name: [r.sum(axis=1) for r in rewards.values()] for name, rewards in group.items()
        }
        baseline(ax, episodes * expected_total(mdp, optimal, HORIZON), "The optimal policy alone")
        lines(ax, series, SHARES, title=title, xlabel="share dropped", ylabel="total reward")
    yield Finding(
        name="4.4",
        picture=picture,
        data=by_run({s: r.sum(axis=1) for s, r in main.items()}, "share", "reward"),
        printed="The Red Herring task, m = 10, a recovery rule that is learned online, and a gain "
        "from 10% to 60% with p < .02. The goal stays in the envelope.",
        ours="The map, discount .95, and the method that learns the rule. 200 runs of 200 "
        "episodes, cut at 1,000 steps, each with its own envelope; 50 to 400 for other readings.",
        notes=[
            "Where the optimal policy is the rule, each dropped state is one in which the agent is "
            "told the best action. That policy alone earns more than any of these agents."
        ],
        tables=[readings_table(claims, others)],
        claims=[
            *with_readings(claims, others),
            check(
                "R-MAX comes to prefer the goal to the red herrings (share of runs)",
                at_goal[0],
            ),
            report("So does STAR-MAX with 60% of the states dropped", at_goal[0.6], why=TRAPS),
        ],
    )
