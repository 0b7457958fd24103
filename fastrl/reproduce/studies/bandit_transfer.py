"""Figures 6.6 to 6.9 of Mann (2012): transfer from a bandit of three arms to one of six."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

import fastrl as fr
from fastrl.reproduce.claims import bootstrap, check, equals, greater, report, share, within
from fastrl.reproduce.drawing import bars, baseline, boxes, one_legend
from fastrl.reproduce.findings import Finding, by_run, panels, totals_by_agent
from fastrl.reproduce.readings import FEW, MOST

RUNS, STEPS = 4000, 45  # Each mean is then known to about 1%.
PRINTED = "The arms' means, Bernoulli rewards, discount 0, and 100 runs of 45 steps."
DELAYED_Q = (
    "The mappings of Figure 6.6, and 4,000 runs. Delayed Q-learning (DQL) has m = 3 and epsilon1 = "
    ".01, and draws among tied actions at every step."
)


def findings() -> Iterator[Finding]:
    source, target, mappings = fr.envs.transfer_bandits()
    heuristics = {
        name: fr.transfer.biased_value_transfer(
            fr.solve(source).q, fr.transfer.Mapping(0, arms), target
        )
        for name, arms in mappings.items()
    }
    yield values(target, heuristics)

    base = fr.agents.DelayedQ(m=3, epsilon1=0.01, ties="redraw", label="DQL")
    agents = [base, *(base.replace(initial_q=w, label=name) for name, w in heuristics.items())]
    delayed = fr.run(target, agents, seeds=RUNS, steps=STEPS, checkpoints=0, keep="visits")
    total = totals_by_agent(delayed)
    picture, ax = panels()
    draw_totals(ax, target, total, "DQL")
    yield Finding(
        name="6.7",
        picture=picture,
        data=delayed.runs,
        printed=f"{PRINTED} The text says 20 steps once; both captions say 45.",
        ours=DELAYED_Q,
        claims=[
            check("TL(DQL)/AH earns more than DQL", greater(total["AH"], total["DQL"])),
            check("TL(DQL)/WAH earns more than DQL", greater(total["WAH"], total["DQL"])),
            check("DQL earns more than TL(DQL)/BAD", greater(total["DQL"], total["BAD"])),
        ],
    )
    yield arms_tried({name: delayed.select(agent=name).array("visits") for name in total})
    yield q_learning(target, heuristics, list(total.values()))


def named(condition: str, base: str) -> str:
    """The dissertation's name for an agent, alone or after transfer by a mapping."""
    return base if condition == base else f"TL({base})/{condition}"


def draw_totals(ax: Axes, target: fr.MDP, total: dict[str, np.ndarray], base: str) -> None:
    boxes(ax, {named(name, base): sample for name, sample in total.items()}, ylabel="total reward")
    baseline(ax, STEPS * target.rewards.max(), "The best arm", "--")
    baseline(ax, STEPS * target.rewards.mean(), "Arms at random")
    ax.tick_params(axis="x", labelsize="small")


def values(target: fr.MDP, heuristics: dict[str, np.ndarray]) -> Finding:
    q = fr.solve(target).q[0]
    picture, axes = panels(3, sharey=True)
    claims = []
    for ax, (name, w), alpha in zip(axes, heuristics.items(), (0.68, 0, 0.02), strict=True):
        ticks = [f"b{arm + 1}" for arm in range(len(q))]
        bars(ax, {"Q*": q, "Transferred": w[0]}, ticks, title=name, xlabel="arm", ylim=(0, 1))
        weakness = equals(fr.transfer.weakness(target, w), alpha)
        claims.append(
            check(f"{name} is alpha-weak (the least alpha)", weakness, published=str(alpha))
        )
    one_legend(picture)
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
    tried = {named(n, "DQL"): (counts > 0).sum(axis=(1, 2)) for n, counts in visits.items()}
    picture, ax = panels()
    bars(ax, {"": list(tried.values())}, list(tried), ylabel="arms tried")
    claims = []
    for name, arms in tried.items():
        pruned = name.endswith("AH")
        typical, published = (
            (arms <= 3, "half the arms or fewer") if pruned else (arms == 6, "all six arms")
        )
        text = f"{name} typically tries {published} (share of runs)"
        claims.append(check(text, within(share(typical), MOST)))
    return Finding(
        name="6.8",
        picture=picture,
        data=by_run(tried, "agent", "arms"),
        printed=PRINTED,
        ours=DELAYED_Q,
        claims=claims,
    )


def q_learning(
    target: fr.MDP, heuristics: dict[str, np.ndarray], delayed: list[np.ndarray]
) -> Finding:
    picture, axes = panels(2, sharey=True)
    runs, ratios = [], []
    for ax, alpha in zip(axes, (0.9, 0.1), strict=True):
        base = fr.agents.QLearning(alpha=alpha, tags={"rate": alpha})

        def alone(seed: int, mdp: fr.MDP, base: fr.Agent = base) -> fr.Agent:
            return base.replace(initial_q=np.random.default_rng(seed).random((1, 6)))

        agents = [base.replace(initial_q=w, label=name) for name, w in heuristics.items()]
        everyone = [fr.per_seed(alone, label="QL", tags={"rate": alpha}), *agents]
        results = fr.run(target, everyone, seeds=RUNS // 8, steps=STEPS, checkpoints=0)
        total = totals_by_agent(results)
        runs.append(results.runs)
        ratios.append(
            bootstrap(lambda m: np.ptp(m[:4]) / np.ptp(m[4:]), [*total.values(), *delayed])
        )
        draw_totals(ax, target, total, "QL")
        ax.set_title(f"Learning rate {alpha}")
        ax.label_outer()
    one_legend(picture)
    text = "First values make little difference to QL at rate {} (range of means, over DQL's)"
    return Finding(
        name="6.9",
        picture=picture,
        data=pa.concat_tables(runs),
        printed=f"{PRINTED} The baseline starts from random values.",
        ours="500 runs. Q-learning (QL) explores with chance .1. Its rate is not printed, so both "
        "a high and a low one are shown. The baseline's first values are uniform on [0, 1].",
        claims=[
            check(text.format(".9"), within(ratios[0], high=FEW)),
            report(
                text.format(".1"),
                within(ratios[1], high=FEW),
                why="At a low rate, 45 steps are too few to forget the first values.",
            ),
        ],
    )
