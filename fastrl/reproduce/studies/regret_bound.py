"""Regret on RiverSwim out to 10^12 steps, beside the bound of Jaksch, Ortner and Auer (2010)."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce.claims import check, greater, observed, within
from fastrl.reproduce.drawing import curves
from fastrl.reproduce.findings import Finding, panels
from fastrl.results import intervals
from fastrl.results.report.text import TextTable, format_interval, format_number

DELTA, SEEDS, LATE = 0.05, 100, 10**9
STEPS = np.geomspace(100, 10**12, 41).round().astype(np.int64)
AGENTS = [
    fr.agents.UCRL2(label="UCRL2"),
    fr.agents.UCRL2B(label="UCRL2B"),
    fr.agents.KLUCRL(label="KL-UCRL"),
    fr.agents.PSRL(label="PSRL"),
]


def _bound(mdp: fr.MDP, diameter: float) -> np.ndarray:
    """Theorem 2: with probability 1 - delta, UCRL2's regret stays below this at every step."""
    return 34 * diameter * mdp.n_states * np.sqrt(mdp.n_actions * STEPS * np.log(STEPS / DELTA))


def findings() -> Iterator[Finding]:
    river = fr.envs.osband_river_swim()
    results = fr.run(
        river, AGENTS, criterion="average", steps=10**12, checkpoints=STEPS.tolist(), seeds=SEEDS
    )

    def curve(agent: str, column: str) -> np.ndarray:
        return results.select(agent=agent).curves[column].to_numpy().reshape(SEEDS, STEPS.size)

    regret = {agent.label: curve(agent.label, "regret") for agent in AGENTS}
    diameter = fr.hardness(river, criterion="average").diameter
    gain, bound = results.runs["optimal_value"][0].as_py(), _bound(river, diameter)
    nearest = ((gain * STEPS - curve("UCRL2", "reward")) / bound).max()
    claims = [
        check(
            "UCRL2's regret is below its bound in every run (its largest share of the bound)",
            observed(nearest, "< 1", nearest < 1),
            published="< 1, with probability 0.95",
        )
    ]
    fits = results.scaling("regret", by="step", stat="mean", within=(LATE, None)).fits.to_pylist()
    slopes = {fit["agent"]: (fit["slope"], fit["low"], fit["high"]) for fit in fits}
    text = (
        "Each agent's late regret grows more slowly than √T (the largest exponent from 10⁹ steps)"
    )
    claims.append(check(text, within(max(slopes.values(), key=lambda x: x[2]), high=0.5)))
    for name in list(regret)[1:]:
        text = f"{name} has less regret than UCRL2 (the difference after 10¹² steps)"
        claims.append(check(text, greater(regret["UCRL2"][:, -1], regret[name][:, -1])))

    picture, ax = panels()
    ax.plot(STEPS, bound, color="0.15", label="UCRL2's bound")
    ax.plot(STEPS, gain * STEPS, color="0.5", linewidth=0.7, label="earning nothing")
    curves(ax, regret, STEPS, xscale="log", yscale="log", xlabel="steps", ylabel="regret")
    rows = []
    for name, runs in regret.items():
        mean, low, high = intervals.mean(runs[:, -1])[:3]
        numbers = map(format_number, (bound[-1] / mean, slopes[name][0]))
        rows.append([name, format_number(mean), format_interval(low, high), *numbers])
    header = ["agent", "mean", "95% interval", "bound / mean", "exponent from 10⁹ steps"]
    yield Finding(
        name="regret-bound",
        picture=picture,
        data=results.curves,
        printed="With probability 1 - δ, UCRL2's regret after any T steps is at most "
        "34 D S √(A T ln(T / δ)), where D is the diameter (Theorem 2). On one MDP its expected "
        "regret grows only as ln T (Theorem 4).",
        ours="The RiverSwim of Osband, Russo and Van Roy (2013), under the average reward. "
        f"{SEEDS} runs of each agent at its paper's constants, with δ = .05. PSRL draws when a "
        "count doubles. The curves are sums of the gaps of the actions taken. The bound is checked "
        "against the theorem's own measure: T times the optimal gain, less the rewards.",
        claims=claims,
        tables=[TextTable(header, rows, "Regret after 10¹² steps")],
        notes=[
            f"The diameter is {diameter:.3g}. The bound is above the regret of earning nothing at "
            f"every checkpoint up to {format_number(STEPS[bound > gain * STEPS].max())} steps.",
            "The runs leap, so they have the distribution of runs that take every step.",
        ],
    )
