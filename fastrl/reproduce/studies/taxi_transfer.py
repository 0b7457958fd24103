"""Figure 6.11 of Mann (2012): transfer from Red Herring to Taxi."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import Claim, change, check, greater, report, within
from fastrl.reproduce.drawing import curves, one_legend
from fastrl.reproduce.findings import Finding, by_run, earned, expected_total, panels
from fastrl.reproduce.readings import SAME, SLIGHT, readings_table, with_readings

RUNS, FEWER_RUNS = 20, 5
EPISODES, WINDOW, HORIZON = 5000, 50, 200
BASES = {"RMAX": fr.agents.RMax, "DQL": fr.agents.DelayedQ}
READINGS: dict[str, dict[str, Any]] = {
    "beta = .02": {"beta": 0.02},
    "V_MAX = R_MAX / (1 - gamma) = 400": {"v_max": 400},
}
Rewards = dict[tuple[str, str], np.ndarray]  # By base agent and mapping, (runs, windows).


def transfer(runs: int, beta: float = 0, v_max: float = 20) -> Rewards:
    """An episode pays 20 at most once, so that bounds all values."""
    source, target = fr.envs.red_herring(), fr.envs.taxi()
    source_q, good = fr.solve(source).q, fr.transfer.Mapping.nearest(source, target)

    def cell(name: str, kind: str) -> Any:
        base = BASES[name](m=10, epsilon1=0.1, v_max=v_max, ties="redraw", label=f"{name} {kind}")

        def after(mapping: fr.transfer.Mapping) -> fr.Agent:
            w = fr.transfer.biased_value_transfer(source_q, mapping, target, beta, v_max=v_max)
            return base.replace(initial_q=w)

        def arbitrary(seed: int, mdp: fr.MDP) -> fr.Agent:
            return after(fr.transfer.Mapping.random(source, mdp, seed=seed))

        return {
            "none": base,
            "good": after(good),
            "poor": fr.per_seed(arbitrary, label=base.label),
        }[kind]

    length: dict[str, Any] = {"episodes": EPISODES, "checkpoints": EPISODES // WINDOW}
    length |= {"horizon": HORIZON, "criterion": "discounted"}
    seeds = {"none": runs, "good": runs, "poor": 5 * runs}  # Random mappings vary far more.
    return {
        (name, kind): earned(fr.run(target, cell(name, kind), seeds=seeds[kind], **length))
        for name in BASES
        for kind in seeds
    }


def claims_about(rewards: Rewards) -> list[Claim]:
    total = {key: reward.sum(axis=1) for key, reward in rewards.items()}
    gain = {name: total[name, "good"] - total[name, "none"] for name in BASES}
    poor = {name: change(total[name, "poor"], total[name, "none"]) for name in BASES}
    why = "An arbitrary mapping without bias underestimates good actions, and some are never tried."
    return [
        *(
            check(
                f"(a) With a good mapping, TL({name}) earns more than {name}",
                greater(total[name, "good"], total[name, "none"]),
            )
            for name in BASES
        ),
        check("(a) RMAX earns more than DQL", greater(total["RMAX", "none"], total["DQL", "none"])),
        check("(a) DQL gains more from transfer than RMAX", greater(gain["DQL"], gain["RMAX"])),
        report(
            "(b) With a poor mapping, TL(RMAX) is no worse than RMAX (relative gain)",
            within(poor["RMAX"], -SAME),
            why=why,
        ),
        report(
            "(b) TL(DQL) is only marginally worse than DQL (relative gain)",
            within(poor["DQL"], -SLIGHT, SAME),
            why=why,
        ),
    ]


def findings() -> Iterator[Finding]:
    rewards, taxi = transfer(RUNS), fr.envs.taxi()
    claims = claims_about(rewards)
    others = {name: claims_about(transfer(FEWER_RUNS, **how)) for name, how in READINGS.items()}

    picture, axes = panels(2, sharey=True)
    episodes = np.arange(WINDOW, EPISODES + 1, WINDOW)
    best = expected_total(taxi, fr.solve(taxi).policy, HORIZON)
    for ax, panel, kind in zip(axes, "ab", ("good", "poor"), strict=True):
        shown = {name: rewards[name, "none"] for name in BASES}
        shown |= {f"TL({name})": rewards[name, kind] for name in BASES}
        ax.plot(episodes, best * episodes, color="0.75", linewidth=5, label="The optimal policy")
        series = {name: reward.cumsum(axis=1) for name, reward in shown.items()}
        title = f"({panel}) {kind.capitalize()} mapping"
        curves(ax, series, episodes, title=title, xlabel="episodes", ylabel="cumulative reward")
        ax.label_outer()
    one_legend(picture)
    yield Finding(
        name="6.11",
        picture=picture,
        data=by_run({", ".join(k): r for k, r in rewards.items()}, "condition", "reward", "window"),
        printed="R-MAX (RMAX) and Delayed Q-learning (DQL), alone and after transfer (TL), with "
        "(a) a mapping that pairs similar optimal values and (b) an arbitrary one.",
        ours="20 runs of 5,000 episodes, cut at 200 steps; 5 for other readings. Discount .95, "
        "m = 10, epsilon1 = .1, V_MAX = 20, beta = 0, and ties drawn at every step. In (b) each "
        "run draws its own mapping, and there are five times as many.",
        tables=[readings_table(claims, others)],
        claims=with_readings(claims, others),
    )
