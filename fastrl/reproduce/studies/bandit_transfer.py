"""Figures 6.6 to 6.9 of Mann (2012): transfer from a bandit of three arms to one of six."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import above, below, check, equals, greater, report, resampled
from fastrl.reproduce.drawing import bars, boxes
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent

PRINTED = "The arms' means, Bernoulli rewards, discount 0, and 100 runs of 45 steps."
TIES = (
    "The reports were meant as checks, and did not reproduce. They hang on how ties are broken, "
    "which the dissertation does not say. fastrl's agents keep their choice until a value is "
    "written, so one that meets a good arm early stays on it. An agent that draws afresh at every "
    "step tries every tied arm. With that rule these claims held, over 400 simulated runs."
)
DELAYED_Q = "The mappings of Figure 6.6. Delayed Q-learning (DQL) has m = 3 and epsilon1 = .01."


def findings() -> Iterator[Finding]:
    source, target, mappings = fr.envs.transfer_bandits()
    heuristics = {
        name: fr.transfer.biased_value_transfer(
            fr.solve(source).q, fr.transfer.Mapping(0, arms), target
        )
        for name, arms in mappings.items()
    }
    yield values(target, heuristics)

    runs = 100
    starts = {"DQL": None} | heuristics
    base = fr.agents.DelayedQ(m=3, epsilon1=0.01)
    agents = [base.replace(initial_q=w, label=name) for name, w in starts.items()]
    delayed = fr.run(target, agents, seeds=runs, steps=45, checkpoints=0, keep="visits")
    total = totals_by_agent(delayed)
    picture, ax = panels()
    boxes(ax, total, xlabel="Delayed Q-learning, alone and after transfer", ylabel="total reward")
    yield Finding(
        name="6.7",
        picture=picture,
        data=delayed.runs,
        printed=f"{PRINTED} The text says 20 steps once; both captions say 45.",
        ours=DELAYED_Q,
        notes=[TIES],
        claims=[
            check("AH earns more than DQL", greater(total["AH"], total["DQL"])),
            report("WAH earns more than DQL", greater(total["WAH"], total["DQL"])),
            check("DQL earns more than BAD", greater(total["DQL"], total["BAD"])),
        ],
    )
    yield arms_tried({name: delayed.select(agent=name).array("visits") for name in starts})
    yield q_learning(target, heuristics, list(total.values()))


def values(target: fr.MDP, heuristics: dict[str, np.ndarray]) -> Finding:
    q = fr.solve(target).q[0]
    picture, axes = panels(3, sharey=True)
    claims = []
    for ax, (name, w), alpha in zip(axes, heuristics.items(), (0.68, 0, 0.02), strict=True):
        ticks = [f"b{arm + 1}" for arm in range(len(q))]
        bars(ax, {"Q*": q, "W": w[0]}, ticks, title=name, xlabel="arm", ylim=(0, 1.1))
        admissible = bool(fr.transfer.admissible_states(target, w).all())
        claims.append(check(f"{name}'s alpha", equals(fr.transfer.weakness(target, w), alpha)))
        text = f"{name} is admissible" if name == "AH" else f"{name} is not admissible"
        claims.append(check(text, equals(admissible, name == "AH")))
    axes[0].set_ylabel("action value")
    return Finding(
        name="6.6",
        picture=picture,
        data=pa.table({"arm": range(len(q)), "q": q} | {n: w[0] for n, w in heuristics.items()}),
        printed="The arms' means, and each mapping's alpha.",
        ours="The three mappings, reconstructed from the text of Section 6.3.1.",
        claims=claims,
    )


def arms_tried(visits: dict[str, np.ndarray]) -> Finding:
    tried = {name: (counts > 0).sum(axis=(1, 2)) for name, counts in visits.items()}
    picture, ax = panels()
    bars(ax, {"": list(tried.values())}, list(tried), ylabel="arms tried")
    return Finding(
        name="6.8",
        picture=picture,
        data=by_run(tried, "agent", "arms"),
        printed=PRINTED,
        ours=DELAYED_Q,
        notes=[TIES],
        claims=[
            report("DQL tries nearly all arms", above(tried["DQL"], 5.5)),
            report("BAD tries nearly all arms", above(tried["BAD"], 5)),
            check("AH tries about half", below(tried["AH"], 3.5)),
            check("WAH tries about half", below(tried["WAH"], 3.5)),
        ],
    )


def q_learning(
    target: fr.MDP, heuristics: dict[str, np.ndarray], delayed: list[np.ndarray]
) -> Finding:
    def baseline(seed: int, mdp: fr.MDP) -> fr.agents.QLearning:
        return fr.agents.QLearning(alpha=0.9, initial_q=np.random.default_rng(seed).random((1, 6)))

    agents = [fr.agents.QLearning(alpha=0.9, initial_q=w, label=n) for n, w in heuristics.items()]
    everyone = [fr.per_seed(baseline, label="QL"), *agents]
    results = fr.run(target, everyone, seeds=len(delayed[0]), steps=45, checkpoints=0)
    total = totals_by_agent(results)
    ratio = resampled(
        lambda means: np.ptp(means[:4]) / np.ptp(means[4:]),
        [*total.values(), *delayed],
        "< 0.5",
        lambda value: value < 0.5,
    )
    picture, ax = panels()
    boxes(ax, total, xlabel="Q-learning, alone and after transfer", ylabel="total reward")
    return Finding(
        name="6.9",
        picture=picture,
        data=results.runs,
        printed=f"{PRINTED} The baseline starts from random values.",
        ours="Q-learning (QL) has rate .9 and explores with chance .1. The baseline's first "
        "values are uniform on [0, 1].",
        notes=["The claim needs a high rate. At rate .1 the first values decide the outcome."],
        claims=[check("The start hardly matters (range of the means, over Figure 6.7's)", ratio)],
    )
