"""Definition 7.3: a domain's sample complexity, against its complexity measures."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.multitask import Domain
from fastrl.reproduce import guarantees as shared
from fastrl.reproduce.claims import check, within
from fastrl.reproduce.drawing import explain
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.guarantees import AGENTS, DELTA, EPSILON, SEEDS, highest, ratio, seldom
from fastrl.results import intervals
from fastrl.results.report.text import TextTable, format_number

OMEGA, N_ARMS = 0.05, 10
BANDITS = [1, 2, 3, 4, 5, 6]
CHAINS, CHAIN_STATES, CHAIN_ACTIONS = [2, 4, 8, 16], 4, 16
WHOLE = "no table"


class Point(NamedTuple):
    """An agent on a domain, with the table that matches one of its measures."""

    domain: str
    measure: str
    agent: str
    n_pairs: int
    estimate: intervals.Estimate
    runs: pa.Table

    @property
    def failed(self) -> np.ndarray:
        return np.array(self.runs["failed"].fill_null(True))


def _tables(domain: Domain) -> dict[str, np.ndarray]:
    likely = Domain(domain.tasks[i] for i in domain.likeliest(OMEGA))
    let1, let2 = fr.multitask.let1, fr.multitask.let2
    matching = {"C2": let1(domain), "C3": let2(domain), "C5": let1(likely), "C6": let2(likely)}
    return {WHOLE: domain.usable, **matching}


def _points(domain: Domain) -> Iterator[Point]:
    for name, kind in zip(AGENTS, (fr.agents.RMax, fr.agents.DelayedQ), strict=True):
        known: dict[bytes, Any] = {}  # Measures often share a table.
        for measure, table in _tables(domain).items():
            if (key := table.tobytes()) not in known:
                agent = kind(delta=DELTA, exploration_table=table, label=name)
                given: dict[str, Any] = {"epsilon": EPSILON, "delta": DELTA, "seeds": SEEDS}
                known[key] = fr.multitask.sample_complexity(domain, agent, **given)
            estimate, runs = intervals.Estimate(*known[key][:3]), known[key].results.runs
            yield Point(domain.label, measure, name, int(table.sum()), estimate, runs)


def findings() -> Iterator[Finding]:
    bandits = [fr.multitask.bandit_domain(number, N_ARMS) for number in BANDITS]
    chains = [fr.multitask.reset_domain(n, CHAIN_STATES, CHAIN_ACTIONS, gamma=0.8) for n in CHAINS]
    points = {point[:3]: point for domain in bandits + chains for point in _points(domain)}

    def against(point: Point, measure: str) -> Iterator[intervals.Estimate]:
        """The ratio to another measure's table, if that is larger."""
        other = points[point.domain, measure, point.agent]
        if point.n_pairs < other.n_pairs:
            yield ratio(point.estimate, other.estimate)

    def of(*measures: str) -> list[Point]:
        return [point for point in points.values() if point.measure in measures]

    tighter = {"C3": "C2", "C6": "C3"}
    savings = [x for point in of(*tighter) for x in against(point, tighter[point.measure])]
    largest = ([points[domain.label, "C3", name] for domain in chains[-2:]] for name in AGENTS)
    growth = [shared.exponent(a.estimate, b.estimate, b.n_pairs / a.n_pairs) for a, b in largest]
    picture, axes = panels(2, 2)
    for name, row in zip(AGENTS, axes, strict=True):
        for ax, kind, domains in zip(row, ["D1 to D6", "chains"], [bandits, chains], strict=True):
            labels = [domain.label for domain in domains]
            _plot(ax, kind, [p for p in points.values() if p.agent == name and p.domain in labels])
    yield Finding(
        name="domain-complexity",
        picture=picture,
        data=pa.concat_tables(map(_data, points.values())),
        printed="With the exploration table that matches a complexity measure C, the domain sample "
        "complexity of R-MAX and Delayed Q-learning is Õ(C) (Section 7.3). The table of a "
        "stochastic measure fails with probability at most δ + ω.",
        ours=f"The domains D1 to D6 with {N_ARMS} arms, and domains of reset chains with "
        f"{CHAIN_STATES} states and {CHAIN_ACTIONS} actions at γ = 0.8. ε = {EPSILON}, δ = {DELTA},"
        f" ω = {OMEGA} and α = 0, at the theorems' m. Each point is the 1 - δ quantile of {SEEDS} "
        "runs, each on a task of its own until it has settled. C1 and C4 only bound the size of a "
        "table, so they have no runs.",
        claims=[
            check(
                "With the table of C2 or C3, runs end ε-optimal (share that fail, in the worst "
                "cell)",
                seldom(point.failed for point in of("C2", "C3")),
                published="<= δ",
            ),
            check(
                "So they do with that of C5 or C6 (share that fail, in the worst cell)",
                seldom((point.failed for point in of("C5", "C6")), DELTA + OMEGA),
                published="<= δ + ω",
            ),
            check(
                "A table that prunes lowers the domain sample complexity (largest ratio to none)",
                within(highest(x for p in points.values() for x in against(p, WHOLE)), high=1),
            ),
            check(
                "It is lower where C3 is below C2, or C6 below C3 (largest ratio)",
                within(highest(savings), high=1),
            ),
            check(
                "It is about linear in C (larger exponent, between the two largest domains of "
                "chains)",
                within(highest(growth), high=1.5),
                published="1, and logarithms",
            ),
        ],
        tables=[_table(bandits + chains, points)],
    )


def _plot(ax: Any, kind: str, points: list[Point]) -> None:
    name = points[0].agent
    for label, size, fill in (WHOLE, 10, "none"), ("a measure's table", 4, None):
        part = [point for point in points if (point.measure == WHOLE) == (label == WHOLE)]
        sizes, estimates = [p.n_pairs for p in part], [p.estimate for p in part]
        shared.draw(ax, name, sizes, estimates, ls="", label=label, ms=size, mfc=fill)
    ax.set(title=f"{name}, {kind}", xlabel="pairs in the table: C2, C3, C5 or C6", xlim=(0, None))
    ax.set_ylabel("domain sample complexity")
    ax.legend(fontsize="small", frameon=False)
    explain(ax, "Points: 1 - δ quantiles, one for each domain and table; equal sizes coincide.")
    explain(ax, "Error bars: their 95% intervals, mostly too small to see.")


def _table(domains: list[Domain], points: dict[Any, Point]) -> TextTable:
    measures = [WHOLE, "C2", "C3", "C5", "C6"]
    rows = [
        [domain.label, name, ", ".join(map(str, fr.multitask.complexity(domain, omega=OMEGA)))]
        + [format_number(points[domain.label, m, name].estimate.value) for m in measures]
        for domain in domains
        for name in AGENTS
    ]
    caption = "Domain sample complexity with each measure's table"
    return TextTable(["domain", "agent", "C1 to C6", *measures], rows, caption, labels=3)


def _data(point: Point) -> pa.Table:
    labels = {name: pa.repeat(getattr(point, name), SEEDS) for name in Point._fields[:4]}
    kept = "seed", "agent_m", "steps", "mistakes", "failed", "sample_complexity"
    return pa.table(labels | {name: point.runs[name] for name in kept})
