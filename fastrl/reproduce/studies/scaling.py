"""Sample complexity at the theorems' own parameters, against S, A, 1/epsilon and 1/(1 - gamma)."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import Claim, check, observed, report, share, within
from fastrl.reproduce.findings import Finding, panels
from fastrl.results.report.text import TextTable

DELTA = 0.05
AGENTS = [
    fr.agents.DelayedQ(delta=DELTA, label="Delayed Q"),
    fr.agents.RMax(delta=DELTA, label="R-MAX"),
]
BASE = {"n_states": 6, "n_actions": 2, "gamma": 0.9, "epsilon": 0.1}


class Axis(NamedTuple):
    """One quantity that is varied, and each agent's exponent for it in Li's slides."""

    parameter: str
    values: list[float]
    by: str
    symbol: str
    orders: tuple[int, int]


AXES = [
    Axis("n_states", [4, 6, 8, 12, 16], "n_states", "S", (1, 2)),
    Axis("n_actions", [2, 4, 8, 16], "n_actions", "A", (1, 1)),
    Axis("epsilon", [0.2, 0.1, 0.05, 0.025], "epsilon", "1/ε", (4, 3)),
    Axis("gamma", [0.8, 0.9, 0.95, 0.975], "effective_horizon", "1/(1-γ)", (8, 6)),
]


def bandits(n_states: int, n_actions: int, gamma: float) -> fr.MDP:
    """The lower-bound family, in which all but two states are noisy bandits."""
    mdp = fr.envs.lower_bound(n_states - 2, n_actions, 0.1, [1] * (n_states - 2), gamma=gamma)
    return mdp.replace(label="bandits", tags={})


FAMILIES = {"Reset chain": fr.envs.reset_chain, "Noisy bandits": bandits}


def findings() -> Iterator[Finding]:
    picture, axes = panels(len(AXES), len(FAMILIES))
    claims, rows, data, highest = [], [], [], 0.0
    for (family, factory), row in zip(FAMILIES.items(), axes, strict=True):
        sweeps = [_sweep(factory, axis) for axis in AXES]
        for axis, results, ax in zip(AXES, sweeps, row, strict=True):
            scaling = results.scaling("sample_complexity", by=axis.by)
            scaling.plot(theory=True, ax=ax)
            for fit, order in zip(scaling.fits.to_pylist(), axis.orders, strict=True):
                sign = -1 if axis.by == "epsilon" else 1
                slope = sign * fit["slope"]
                low, high = sorted([sign * fit["low"], sign * fit["high"]])
                text = f"{family}: {fit['agent']}'s exponent of {axis.symbol} is at most {order}"
                claims.append(report(text, within((slope, low, high), high=order)))
                figures = f"{slope:.2f}", f"[{low:.2f}, {high:.2f}]", f"{fit['r_squared']:.3f}"
                rows.append([family, fit["agent"], axis.symbol, *figures, str(order)])
            for point in scaling.points.to_pylist():
                bound = fr.theory.slides_order(point["kind"], *(point[name] for name in BASE))
                highest = max(highest, point["value"] / bound)
            _tidy(ax, axis, family if axis is AXES[0] else "")
            data.append(results.runs.append_column("axis", pa.repeat(axis.by, len(results))))
        claims += _failures(family, sweeps)
    picture.suptitle("Dashed: the exponent of the worst-case bound", fontsize="medium")
    header = ["task", "agent", "against", "exponent", "95% interval", "R²", "slides"]
    yield Finding(
        name="scaling",
        picture=picture,
        data=pa.concat_tables(data, promote_options="default"),
        printed="Li's slides bound the sample complexity of Delayed Q-learning by SA / (ε⁴(1-γ)⁸) "
        "and that of R-MAX by S²A / (ε³(1-γ)⁶), without logarithms, for the worst MDP.",
        ours="Two families of tasks. From S = 6, A = 2, γ = .9 and ε = .1, one quantity is varied "
        "at a time. m and epsilon1 keep the promise of ε and δ = .05. Each point is the median of "
        "80 runs, each taken until it has settled. Dashed lines have the slides' exponents.",
        claims=claims,
        tables=[TextTable(header, rows, "Fitted exponents", labels=3)],
        notes=[
            "The slides' orders are upper bounds, so a smaller exponent does not contradict them. "
            "Nor need a larger one over so short a range: they leave out logarithms, and no median "
            f"here is above {highest:.0%} of its order taken with a constant of 1. An interval "
            "covers the luck of the seeds alone, and is narrow because averages of m samples "
            "hardly vary; R² says how well a power law fits."
        ],
    )


def _sweep(factory: Any, axis: Axis) -> fr.Results:
    given: dict[str, Any] = BASE | {axis.parameter: axis.values}
    epsilon, seeds = given.pop("epsilon"), 80
    mdps = fr.grid(factory, **given)
    return fr.run(mdps, AGENTS, epsilon=epsilon, until="settled", seeds=seeds, checkpoints=0)


def _failures(family: str, sweeps: list[fr.Results]) -> Iterator[Claim]:
    """The cell with the most failures. A run that did not settle counts as one."""
    for agent in AGENTS:
        cells = [cell for sweep in sweeps for cell in sweep.select(agent=agent.label).cells]
        failed = max((np.array(c.runs["failed"].fill_null(True)) for c in cells), key=np.sum)
        text = f"{family}: {agent.label}'s share of failed runs, in its worst cell, is at most δ"
        rate = share(failed)
        evidence = observed(rate.value, f"<= {DELTA}", rate.value <= DELTA)
        yield check(text, evidence._replace(low=float(rate.low), high=float(rate.high)))


def _tidy(ax: Any, axis: Axis, family: str) -> None:
    """Shorter legends than a lone plot has."""
    legend = ax.get_legend()
    entries = list(zip(legend.legend_handles, legend.get_texts(), strict=True))[: len(AGENTS)]
    labels = [text.get_text().split(" [")[0] for _, text in entries]
    ax.legend([line for line, _ in entries], labels, fontsize="small", frameon=False)
    ax.set_xlabel("ε" if axis.by == "epsilon" else axis.symbol)
    ax.set_ylabel(f"{family}: sample complexity" if family else "")
