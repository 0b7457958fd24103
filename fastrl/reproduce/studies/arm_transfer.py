"""Figures 6.12 to 6.18 of Mann (2012): transfer from a two-joint to a three-joint arm."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

import fastrl as fr
from fastrl.reproduce.claims import (
    Claim,
    above,
    below,
    change,
    check,
    greater,
    observed,
    report,
    within,
)
from fastrl.reproduce.drawing import bars, baseline, boxes, curves, one_legend
from fastrl.reproduce.findings import Finding, by_run, earned, expected_total, panels
from fastrl.reproduce.readings import (
    ALMOST_ALL,
    FEW,
    MOST,
    SAME,
    SLIGHT,
    VAST_MAJORITY,
    readings_table,
    with_readings,
)

RUNS, FEWER_RUNS = 100, 5
ALPHA, EPISODES, WINDOWS, HORIZON = 0.1, 5000, 100, 100
MAPPINGS, TL = ("conservative", "aggressive"), "TL(DQL)"
PRINTED = "The aggressive mapping, beta = 0 and alpha = .1."
BUSY = f"{PRINTED} A state is highly visited if it has more than m visits for each action."
SAME_RUNS = (
    "The runs of Figure 6.12, without terminal states. The agent draws among tied actions, so a "
    "state counts by the probability that the action drawn is good."
)
ADMISSIBLE = "A state is AH if W >= Q* for every action, and WAH if so for some alpha-good action."


class Runs(NamedTuple):
    """What the figures need. Arrays by state leave out the terminal ones."""

    target: fr.MDP
    reward: dict[tuple[str, str], np.ndarray]  # By agent and mapping: (runs, windows), an episode.
    good: dict[str, np.ndarray]  # For DQL and TL: (runs, states), the chance of a good action.
    visits: dict[str, np.ndarray]
    busy: np.ndarray  # The states that TL visits more than mK times, (runs, states).
    admissible: dict[str, np.ndarray]  # "AH" and "WAH": (states,).


def starting_anywhere(joints: int) -> fr.MDP:
    arm = fr.envs.arm(joints)
    return arm.replace(start=~arm.terminal / (~arm.terminal).sum())


def with_equal_links(joints: int) -> fr.MDP:
    return fr.envs.arm(joints, [2 / joints] * joints)


# Each runs for long enough that DQL has learned.
READINGS: dict[str, dict[str, Any]] = {
    "a start in any pose": {"arm": starting_anywhere, "episodes": 20_000},
    "links of equal length": {"arm": with_equal_links, "episodes": 10_000},
    "m = 3": {"m": 3, "episodes": 15_000},
    "100,000 episodes": {"episodes": 100_000},
    "QL starting from V_MIN": {"first_q": -20},
}


def simulate(
    runs: int,
    arm: Callable[[int], fr.MDP] = fr.envs.arm,
    m: int = 1,
    episodes: int = EPISODES,
    first_q: float = 0,
) -> Runs:
    source_q, target = fr.solve(arm(2)).q, arm(3)
    starts = {}
    for kind in MAPPINGS:
        mapping = fr.transfer.Mapping(*fr.envs.arm_mapping(kind))
        starts[kind] = fr.transfer.biased_value_transfer(source_q, mapping, target)
    bases = {
        "DQL": fr.agents.DelayedQ(m=m, epsilon1=0.01, ties="redraw"),
        "QL": fr.agents.QLearning(initial_q=first_q),
    }
    examined = {("DQL", "none"): "DQL", ("DQL", "aggressive"): TL}
    length: dict[str, Any] = {"episodes": episodes, "checkpoints": WINDOWS}
    length |= {"horizon": HORIZON, "criterion": "discounted"}
    seeds = {"DQL": runs, "QL": max(runs // 5, 3)}  # QL takes far more steps, and varies little.
    live, is_good = ~target.terminal, fr.transfer.good_actions(target, ALPHA)
    reward, good, visits = {}, {}, {}
    for base, kind in product(bases, ["none", *starts]):
        name, agent = examined.get((base, kind)), bases[base]
        agent = agent.replace(initial_q=starts[kind]) if kind in starts else agent
        results = fr.run(
            target, agent, keep=["q", "visits"] if name else [], seeds=seeds[base], **length
        )
        reward[base, kind] = earned(results) * WINDOWS / episodes
        if name:
            q = results.array("q")
            tied = q == q.max(axis=2, keepdims=True)
            good[name] = ((tied & is_good).sum(axis=2) / tied.sum(axis=2))[:, live]
            visits[name] = results.array("visits").sum(axis=2)[:, live]
    admissible = {
        name: fr.transfer.admissible_states(target, starts["aggressive"], alpha)[live]
        for name, alpha in {"AH": None, "WAH": ALPHA}.items()
    }
    return Runs(target, reward, good, visits, visits[TL] > m * target.n_actions, admissible)


def findings() -> Iterator[Finding]:
    main = simulate(RUNS)
    variants = {name: simulate(FEWER_RUNS, **how) for name, how in READINGS.items()}
    for name, (claims_about, shown) in FIGURES.items():
        claims = claims_about(main)
        others = {reading: claims_about(runs) for reading, runs in variants.items()}
        tables = [readings_table(claims, others)]
        yield Finding(name=name, claims=with_readings(claims, others), tables=tables, **shown(main))


def mean_where(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each run's mean over its chosen states. A run that has none is skipped."""
    some = chosen.any(axis=1)
    return (values * chosen).sum(axis=1)[some] / chosen.sum(axis=1)[some]


def share_bars(shares: dict[str, Any], meaning: str) -> Figure:
    picture, ax = panels()
    bars(ax, {"": list(shares.values())}, list(shares), ylabel=meaning, ylim=(0, 1))
    return picture


def chance_level(picture: Figure, runs: Runs) -> Figure:
    good = fr.transfer.good_actions(runs.target, ALPHA)[~runs.target.terminal]
    baseline(picture.axes[0], good.mean(), "Actions at random, over all states")
    return picture


def learning_claims(runs: Runs) -> list[Claim]:
    mean = {key: reward.mean(axis=1) for key, reward in runs.reward.items()}
    none, cautious, bold = (mean["DQL", kind] for kind in ("none", *MAPPINGS))
    gains = [change(mean["QL", kind], mean["QL", "none"]) for kind in MAPPINGS]
    text = "The {} mapping hardly helps QL (relative gain)"
    return [
        check("The conservative mapping helps DQL (reward an episode)", greater(cautious, none)),
        check("The aggressive one helps it more", greater(bold, cautious)),
        check(text.format(MAPPINGS[0]), within(gains[0], high=SLIGHT)),
        report(
            text.format(MAPPINGS[1]),
            within(gains[1], high=SLIGHT),
            why="On our arm, the transferred values give QL a good policy from the start.",
        ),
    ]


def learning_curves(runs: Runs) -> dict[str, Any]:
    picture, axes = panels(2, sharey=True)
    best = expected_total(runs.target, fr.solve(runs.target).policy, HORIZON)
    for ax, panel, kind in zip(axes, "ab", MAPPINGS, strict=True):
        series = {base: runs.reward[base, "none"] for base in ("DQL", "QL")}
        series |= {f"TL({base})": runs.reward[base, kind] for base in ("DQL", "QL")}
        baseline(ax, best, "The optimal policy")
        x, title = (
            np.arange(1, WINDOWS + 1) * EPISODES / WINDOWS,
            f"({panel}) {kind.capitalize()} mapping",
        )
        curves(ax, series, x, title=title, xlabel="episodes", ylabel="reward an episode")
        ax.label_outer()
    one_legend(picture)
    samples = {", ".join(key): reward for key, reward in runs.reward.items()}
    return {
        "picture": picture,
        "data": by_run(samples, "condition", "reward_an_episode", "window"),
        "printed": "Both mappings (Equation 6.4), with Delayed Q-learning (DQL) and Q-learning "
        "(QL), alone and after transfer (TL).",
        "ours": "The arm's geometry, targets, start and rewards. 100 runs of 5,000 episodes, cut "
        "at 100 steps, and 20 for QL. Other readings have 5 and 3. "
        "Discount .95 and beta = 0. DQL has m = 1, since the "
        "arm has no noise, and epsilon1 = .01, and draws among tied actions at every step. QL "
        "starts from 0, has rate .1 and explores with chance .1.",
    }


def good_claims(runs: Runs) -> list[Claim]:
    shares = {name: states.mean(axis=1) for name, states in runs.good.items()}
    late = [runs.reward["DQL", kind][:, -10:].mean(axis=1) for kind in ("aggressive", "none")]
    return [
        *(
            check(
                f"{name} falls far short of a good action everywhere (share of states)",
                below(shares[name], ALMOST_ALL),
            )
            for name in shares
        ),
        report(
            "DQL is good in more states than TL(DQL)",
            greater(shares["DQL"], shares[TL]),
            why="DQL stops exploring once it has a shortest path, with most states unfinished.",
        ),
        report(
            "TL(DQL) ends up earning just as much as DQL (relative gain, in the last tenth)",
            within(change(*late), -SAME, SAME),
            why="Transferred values that are too low hide the shortest paths from TL(DQL).",
        ),
    ]


def good_states(runs: Runs) -> dict[str, Any]:
    shares = {name: states.mean(axis=1) for name, states in runs.good.items()}
    picture = chance_level(share_bars(shares, "share of states with a good action"), runs)
    data = by_run(shares, "agent", "good_share")
    return {"picture": picture, "data": data, "printed": PRINTED, "ours": SAME_RUNS}


def admissible_claims(runs: Runs) -> list[Claim]:
    weakly = runs.admissible["WAH"].mean()
    why = "It depends on the arm's geometry, which is not printed."
    return [
        report("Few states are WAH (share)", observed(weakly, f"< {FEW}", weakly < FEW), why=why)
    ]


def admissible_states(runs: Runs) -> dict[str, Any]:
    shares = {name: mask.mean() for name, mask in runs.admissible.items()}
    return {
        "picture": share_bars(shares, "share of states"),
        "data": pa.table({"state": np.flatnonzero(~runs.target.terminal)} | runs.admissible),
        "printed": PRINTED,
        "ours": f"{ADMISSIBLE} Terminal states are left out.",
    }


def ranked(runs: Runs) -> dict[str, np.ndarray]:
    return {name: -np.sort(-counts, axis=1) for name, counts in runs.visits.items()}


def visit_claims(runs: Runs) -> list[Claim]:
    top = {n: c[:, : c.shape[1] // 10].sum(axis=1) / c.sum(axis=1) for n, c in ranked(runs).items()}
    text = "{} spends the vast majority of steps in few states (share in the busiest tenth)"
    return [
        report(
            text.format("DQL"),
            above(top["DQL"], VAST_MAJORITY),
            why="Most of its steps go to exploring, which covers the states evenly.",
        ),
        check(text.format(TL), above(top[TL], VAST_MAJORITY)),
        check("TL(DQL) is more concentrated than DQL", greater(top[TL], top["DQL"])),
    ]


def visited_states(runs: Runs) -> dict[str, Any]:
    picture, ax = panels()
    counts, label = ranked(runs), "states, from the most visited in each run"
    curves(ax, counts, range(counts[TL].shape[1]), xlabel=label, ylabel="visits")
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(0)
    data = pa.table({name: each.mean(axis=0) for name, each in counts.items()})
    ours = "The runs of Figure 6.12, without terminal states."
    return {"picture": picture, "data": data, "printed": f"{PRINTED} 100 runs.", "ours": ours}


def busy_claims(runs: Runs) -> list[Claim]:
    text = "TL(DQL) is good in almost all highly visited states (share)"
    why = "It falls short mainly in those that are not WAH, of which our arm has many."
    return [report(text, above(mean_where(runs.good[TL], runs.busy), ALMOST_ALL), why=why)]


def busy_states(runs: Runs) -> dict[str, Any]:
    good = runs.good[TL]
    shares = {"all states": good.mean(axis=1), "highly visited": mean_where(good, runs.busy)}
    picture = chance_level(share_bars(shares, "share with a good action, for TL(DQL)"), runs)
    data = by_run(shares, "states", "good_share")
    return {"picture": picture, "data": data, "printed": BUSY, "ours": SAME_RUNS}


def busy_admissible_claims(runs: Runs) -> list[Claim]:
    weakly = mean_where(runs.admissible["WAH"], runs.busy)
    return [
        check("Most highly visited states are WAH (share)", above(weakly, MOST)),
        check(
            "That is more than among all states", above(weakly - runs.admissible["WAH"].mean(), 0)
        ),
    ]


def busy_admissible_states(runs: Runs) -> dict[str, Any]:
    shares = {name: mean_where(mask, runs.busy) for name, mask in runs.admissible.items()}
    picture = share_bars(shares, "share of highly visited states")
    baseline(picture.axes[0], runs.admissible["WAH"].mean(), "WAH among all states")
    data = by_run(shares, "condition", "share")
    return {"picture": picture, "data": data, "printed": BUSY, "ours": ADMISSIBLE}


def good_where_admissible(runs: Runs) -> dict[str, np.ndarray]:
    return {n: mean_where(runs.good[TL], runs.busy & mask) for n, mask in runs.admissible.items()}


def outcome_claims(runs: Runs) -> list[Claim]:
    text = "Practically all highly visited WAH states end with a good action (share)"
    return [check(text, above(good_where_admissible(runs)["WAH"], ALMOST_ALL))]


def outcomes(runs: Runs) -> dict[str, Any]:
    shares, (picture, ax) = good_where_admissible(runs), panels()
    boxes(ax, shares, xlabel="highly visited states that are", ylabel="share with a good action")
    ours = f"{SAME_RUNS} {ADMISSIBLE} A run with no such state is skipped."
    data = by_run(shares, "condition", "good_share")
    return {"picture": picture, "data": data, "printed": BUSY, "ours": ours}


FIGURES = {
    "6.12": (learning_claims, learning_curves),
    "6.13": (good_claims, good_states),
    "6.14": (admissible_claims, admissible_states),
    "6.15": (visit_claims, visited_states),
    "6.16": (busy_claims, busy_states),
    "6.17": (busy_admissible_claims, busy_admissible_states),
    "6.18": (outcome_claims, outcomes),
}
