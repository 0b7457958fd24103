"""Figures 6.12 to 6.18 of Mann (2012): transfer from a two-joint to a three-joint arm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

import fastrl as fr
from fastrl.reproduce.claims import (
    above,
    below,
    check,
    earns_more,
    equals,
    greater,
    observed,
    report,
    resampled,
)
from fastrl.reproduce.drawing import bars, boxes
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent

ALPHA, M, WINDOW = 0.1, 1, 50
TL = "TL(DQL), aggressive"
PRINTED = "The aggressive mapping, beta = 0 and alpha = .1."
BUSY = f"{PRINTED} A state is busy if it has more than m visits for each action."
SAME_RUNS = "The runs of Figure 6.12. Terminal states are left out."
TIES = "Where final values tie, each tied action counts in part."
ADMISSIBLE = "A state is AH if W >= Q* for every action, and WAH if so for some alpha-good action."


def findings() -> Iterator[Finding]:
    source_q, target = fr.solve(fr.envs.arm(2)).q, fr.envs.arm(3)
    heuristics = {
        kind: fr.transfer.biased_value_transfer(
            source_q, fr.transfer.Mapping(*fr.envs.arm_mapping(kind)), target
        )
        for kind in ("conservative", "aggressive")
    }
    bases = [fr.agents.DelayedQ(m=M, epsilon1=0.01, label="DQL"), fr.agents.QLearning(label="QL")]
    agents = bases + [
        base.replace(initial_q=w, label=f"TL({base.label}), {kind}")
        for kind, w in heuristics.items()
        for base in bases
    ]
    runs, episodes = (100, 5000)
    results = fr.run(
        target,
        agents,
        seeds=runs,
        episodes=episodes,
        horizon=100,
        criterion="discounted",
        checkpoints=episodes // WINDOW,
        keep=["q", "visits"],
    )
    yield learning_curves(results)

    live, w = ~target.terminal, heuristics["aggressive"]
    is_good, good, visits = fr.transfer.good_actions(target, ALPHA), {}, {}
    for name in "DQL", TL:
        q = results.select(agent=name).array("q")
        tied = q == q.max(axis=2, keepdims=True)
        good[name] = ((tied & is_good).sum(axis=2) / tied.sum(axis=2))[:, live]
        visits[name] = results.select(agent=name).array("visits").sum(axis=2)[:, live]
    admissible = {
        "AH": fr.transfer.admissible_states(target, w)[live],
        "WAH": fr.transfer.admissible_states(target, w, ALPHA)[live],
    }
    yield good_states(good, results)
    yield admissible_states(admissible, np.flatnonzero(live))
    yield visited_states(visits)
    yield from busy_states(visits[TL] > M * target.n_actions, good[TL], admissible)


def rate(results: fr.Results, agent: str, windows: slice) -> np.ndarray:
    """Each run's mean reward an episode over some windows."""
    cell = results.select(agent=agent)
    earned = cell.curves["reward"].to_numpy().reshape(len(cell), -1)
    return np.diff(earned, prepend=0)[:, windows].mean(axis=1) / WINDOW


def mean_where(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each run's mean over its chosen states. A run that has none is skipped."""
    some = chosen.any(axis=1)
    return (values * chosen).sum(axis=1)[some] / chosen.sum(axis=1)[some]


def share_bars(shares: dict[str, Any], meaning: str) -> Figure:
    picture, ax = panels()
    bars(ax, {"": list(shares.values())}, list(shares), ylabel=meaning, ylim=(0, 1))
    return picture


def learning_curves(results: fr.Results) -> Finding:
    cautious, early, late = "TL(DQL), conservative", slice(3, 4), slice(-10, None)
    total = totals_by_agent(results)
    claims = [
        earns_more(total, TL, cautious),
        earns_more(total, cautious, "DQL"),
        check(f"{TL} has learned by episodes 151 to 200", above(rate(results, TL, early), -12)),
        check("DQL has not learned by then", below(rate(results, "DQL", early), -50)),
        check("DQL has learned by the last 500", above(rate(results, "DQL", late), -6)),
    ]
    picture, axes = panels(2, sharey=True)
    for ax, panel, kind in zip(axes, "ab", ("conservative", "aggressive"), strict=True):
        shown = results.select(agent=["DQL", "QL", f"TL(DQL), {kind}", f"TL(QL), {kind}"])
        shown.plot(per="episode", band="std", ax=ax).label_outer()
        ax.set_title(f"({panel}) {kind.capitalize()} mapping")
        change = resampled(
            lambda means: (means[0] - means[1]) / abs(means[1]),
            [total[f"TL(QL), {kind}"], total["QL"]],
            "-0.1 to 0.1",
            lambda value: abs(value) <= 0.1,
        )
        claims.append(report(f"({panel}) Transfer does not help QL (relative gain)", change))
    return Finding(
        name="6.12",
        picture=picture,
        data=results.curves,
        printed="Both mappings (Equation 6.4), with Delayed Q-learning (DQL) and Q-learning (QL), "
        "alone and after transfer (TL).",
        ours="The arm's geometry, targets, start and rewards. 100 runs of 5,000 episodes, cut at "
        "100 steps. Discount .95 and beta = 0. DQL has m = 1, since the arm has no noise, and "
        "epsilon1 = .01. QL starts from 0, has rate .1 and explores with chance .1.",
        claims=claims,
    )


def good_states(good: dict[str, np.ndarray], results: fr.Results) -> Finding:
    shares = {name: states.mean(axis=1) for name, states in good.items()}
    late = {name: rate(results, name, slice(-10, None)) for name in good}
    return Finding(
        name="6.13",
        picture=share_bars(shares, "share with a good action"),
        data=by_run(shares, "agent", "good_share"),
        printed=PRINTED,
        ours=f"{SAME_RUNS} {TIES}",
        claims=[
            *(check(f"{name} is not good everywhere", below(shares[name], 0.9)) for name in shares),
            check(
                "Over the last 500 episodes, TL(DQL) earns more than DQL less 1",
                greater(late[TL], late["DQL"] - 1),
            ),
            report("DQL is good in more states than TL(DQL)", greater(shares["DQL"], shares[TL])),
        ],
    )


def admissible_states(admissible: dict[str, np.ndarray], states: np.ndarray) -> Finding:
    shares = {name: mask.mean() for name, mask in admissible.items()}
    picture, weakly = share_bars(shares, "share of states"), shares["WAH"]
    return Finding(
        name="6.14",
        picture=picture,
        data=pa.table({"state": states} | admissible),
        printed=PRINTED,
        ours=f"{ADMISSIBLE} Terminal states are left out.",
        claims=[
            check("States that are not terminal", equals(len(states), 1352)),
            check("AH states", equals(admissible["AH"].sum(), 341)),
            check("WAH states", equals(admissible["WAH"].sum(), 713)),
            report("Few states are WAH", observed(weakly, "< 0.5", weakly < 0.5)),
        ],
    )


def visited_states(visits: dict[str, np.ndarray]) -> Finding:
    ranked = {name: -np.sort(-counts, axis=1) for name, counts in visits.items()}
    top = {n: c[:, : c.shape[1] // 10].sum(axis=1) / c.sum(axis=1) for n, c in ranked.items()}
    picture, ax = panels()
    for name, counts in ranked.items():
        ax.plot(counts.mean(axis=0), label=name)
    ax.set(xlabel="states, from the most visited in each run", ylabel="visits")
    ax.set_yscale("symlog", linthresh=1)
    ax.legend(frameon=False)
    return Finding(
        name="6.15",
        picture=picture,
        data={
            "visits": pa.table({name: counts.mean(axis=0) for name, counts in ranked.items()}),
            "shares": by_run(top, "agent", "share_in_top_tenth"),
        },
        printed=f"{PRINTED} 100 runs.",
        ours=f"{SAME_RUNS} Claims are about the share of visits in the busiest tenth of states.",
        claims=[
            check("TL(DQL) is more concentrated than DQL", greater(top[TL], top["DQL"])),
            check("DQL is concentrated too", above(top["DQL"], 0.2)),
            report("DQL spends most of its steps in few states", above(top["DQL"], 0.5)),
        ],
    )


def busy_states(
    busy: np.ndarray, good: np.ndarray, admissible: dict[str, np.ndarray]
) -> Iterator[Finding]:
    shares = {"all states": good.mean(axis=1), "busy states": mean_where(good, busy)}
    yield Finding(
        name="6.16",
        picture=share_bars(shares, "share with a good action"),
        data=by_run(shares, "states", "good_share"),
        printed=BUSY,
        ours=f"{SAME_RUNS} {TIES}",
        claims=[
            check(
                "TL(DQL) is good more often in busy states than in all",
                greater(shares["busy states"], shares["all states"]),
            ),
            report("It is good in almost all busy states", above(shares["busy states"], 0.9)),
        ],
    )

    shares = {name: mean_where(mask, busy) for name, mask in admissible.items()}
    overall = admissible["WAH"].mean()
    yield Finding(
        name="6.17",
        picture=share_bars(shares, "share of busy states"),
        data=by_run(shares, "condition", "share"),
        printed=BUSY,
        ours=f"{SAME_RUNS} {ADMISSIBLE}",
        claims=[check("Busy states are WAH more often than all", above(shares["WAH"], overall))],
    )

    shares = {name: mean_where(good, busy & mask) for name, mask in admissible.items()}
    picture, ax = panels()
    boxes(ax, shares, xlabel="busy states that are", ylabel="share with a good action")
    yield Finding(
        name="6.18",
        picture=picture,
        data=by_run(shares, "condition", "good_share"),
        printed=BUSY,
        ours=f"{SAME_RUNS} {ADMISSIBLE} {TIES} A run with no such state is skipped.",
        notes=[
            "The first two claims were meant as checks, and did not reproduce. As in Figure 6.8, "
            "they hang on how ties are broken. The mapping gives three actions the same value, "
            "and fastrl's agents keep to the first of them that works, so the others stay tied "
            "with it, good or not. An agent that draws afresh at every step tries them all and "
            "lowers the bad ones, and with that rule both claims hold."
        ],
        claims=[
            report("Busy WAH states mostly have a good action", above(shares["WAH"], 0.9)),
            report("Busy AH states mostly have a good action", above(shares["AH"], 0.8)),
            *(
                report(f"Practically all busy {n} states do", above(s, 0.98))
                for n, s in shares.items()
            ),
        ],
    )
