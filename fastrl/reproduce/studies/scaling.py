"""Sample complexity at the theorems' m and at the least m that keeps the promise, on hard MDPs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.ticker import NullLocator

import fastrl as fr
from fastrl.reproduce.claims import Claim, Evidence, check, observed, report, share, within
from fastrl.reproduce.drawing import colours, explain
from fastrl.reproduce.findings import Finding, panels
from fastrl.results.plots.scaling import draw_orders
from fastrl.results.report.text import TextTable, format_number

DELTA = 0.1
GAPS = (1.9, 2.0, 2.1)  # Of the instances of each size, in units of epsilon.
THEOREM_RUNS, CALIBRATED_RUNS = 8, 100  # At the theorems' m, runs hardly differ.
DOUBLINGS = 4
SYMBOLS = {"states": "S", "actions": "A", "precision": "1/ε", "horizon": "1/(1-γ)"}
TOLERANCE = 0.25  # In an exponent.
R_MAX, DELAYED_Q = "R-MAX", "Delayed Q-learning"
THEOREM, CALIBRATED = "theorem's m", "calibrated m"
ORDERS = {R_MAX: fr.theory.r_max_order, DELAYED_Q: fr.theory.delayed_q_order}


class Size(NamedTuple):
    """A task's states (but the terminal one) and actions, 1/epsilon and 1/(1 - gamma)."""

    states: int
    actions: int
    precision: float
    horizon: float

    @property
    def epsilon(self) -> float:
        return 1 / self.precision

    @property
    def gamma(self) -> float:
        return 1 - 1 / self.horizon


class Axis(NamedTuple):
    """A field of `Size` that doubles from `first`, and its exponents in the bounds."""

    field: str
    first: Size
    minimax: int
    slides: dict[str, int]

    @property
    def symbol(self) -> str:
        return SYMBOLS[self.field]

    def sizes(self) -> list[Size]:
        values = (getattr(self.first, self.field) * 2**i for i in range(DOUBLINGS + 1))
        return [self.first._replace(**{self.field: value}) for value in values]


AXES = [
    Axis("states", Size(4, 2, 5, 2), 1, {R_MAX: 2, DELAYED_Q: 1}),
    Axis("actions", Size(2, 8, 5, 2), 1, {R_MAX: 1, DELAYED_Q: 1}),
    Axis("precision", Size(2, 2, 1000, 4), 2, {R_MAX: 3, DELAYED_Q: 4}),
    Axis("horizon", Size(2, 2, 50, 8), 3, {R_MAX: 6, DELAYED_Q: 8}),
]


class Line(NamedTuple):
    """One agent's runs along one axis, at one choice of m."""

    axis: Axis
    agent: str
    m: str
    results: fr.Results
    scaling: Any

    @property
    def slope(self) -> np.ndarray:
        """The exponent, and the ends of its interval."""
        return np.array([self.scaling.fits[name][0].as_py() for name in ("slope", "low", "high")])


def findings() -> Iterator[Finding]:
    lines = [line for axis in AXES for line in _measure(axis)]
    picture, axes = panels(2, 2)
    picture.set_size_inches(10, 8.4)
    for axis, ax in zip(AXES, axes.flat, strict=False):
        _draw(ax, axis, [line for line in lines if line.axis is axis])
    data = [
        line.results.runs.append_column("axis", pa.repeat(line.axis.symbol, len(line.results)))
        for line in lines
    ]
    yield Finding(
        name="scaling",
        picture=picture,
        data=pa.concat_tables(data, promote_options="permissive"),
        printed="Without logarithms, Li's slides bound the sample complexity of R-MAX by "
        "S²A / (ε³(1-γ)⁶), that of Delayed Q-learning by SA / (ε⁴(1-γ)⁸), and that of any "
        "algorithm from below by SA / (ε(1-γ)²). With a generative model, Azar, Munos and Kappen "
        "(2013) give the minimax rate SA / (ε²(1-γ)³).",
        ours="The compact form of Azar's family. One quantity at a time grows 16-fold, and each "
        "size has three instances, with gaps of 1.9, 2 and 2.1 ε and their own best actions. δ is "
        f"{DELTA}, and epsilon1 is the theorem's throughout. A point is the median of "
        f"{THEOREM_RUNS} settled runs at the theorem's m, or of {CALIBRATED_RUNS} at the m that "
        "fr.calibrate finds on other seeds.",
        claims=list(_claims(lines)),
        tables=[_table(lines)],
        notes=list(_notes(lines)),
    )


def _instances(size: Size) -> list[fr.MDP]:
    shared = {"compact": True, "gamma": size.gamma, "tags": size._asdict()}
    return [
        fr.envs.azar(size.states, size.actions, gap * size.epsilon, seed, **shared)
        for seed, gap in enumerate(GAPS)
    ]


def _epsilon(mdp: fr.MDP) -> float:
    return 1 / mdp.tags["precision"]


def _delayed_q(mdp: fr.MDP) -> fr.Agent:
    epsilon1 = fr.theory.delayed_q_epsilon1(mdp.gamma, _epsilon(mdp) / 4)
    return fr.agents.DelayedQ(epsilon1=epsilon1, label=DELAYED_Q)


def _r_max(mdp: fr.MDP) -> fr.Agent:
    return fr.agents.RMax(epsilon1=_epsilon(mdp) / 8, label=R_MAX)


def _bounds(mdp: fr.MDP) -> tuple[int, int]:
    """The range of m to search, around the minimax rate. `_notes` says if an end was reached."""
    rate = mdp.tags["horizon"] ** 3 * mdp.tags["precision"] ** 2
    return math.ceil(rate / 128), 2 * rate


def _measure(axis: Axis) -> Iterator[Line]:
    mdps = [mdp for size in axis.sizes() for mdp in _instances(size)]
    shared: dict[str, Any] = {"epsilon": _epsilon, "until": "settled", "checkpoints": 0}
    proven = [
        fr.agents.RMax(delta=DELTA, label=R_MAX),
        fr.agents.DelayedQ(delta=DELTA, label=DELAYED_Q),
    ]
    promise: dict[str, Any] = {"delta": DELTA, "seeds": CALIBRATED_RUNS, "bounds": _bounds}
    measured = {
        THEOREM: fr.run(mdps, proven, seeds=THEOREM_RUNS, **shared),
        CALIBRATED: fr.calibrate(mdps, [_r_max, _delayed_q], **promise | shared),
    }
    follow = ["env_gap", "gamma", "n_states", "n_actions"]
    for agent in (R_MAX, DELAYED_Q):
        for m, results in measured.items():
            own = results.select(agent=agent)
            yield Line(axis, agent, m, own, own.scaling(by=f"env_{axis.field}", ignore=follow))


def _explicit_bound(size: Size) -> float:
    pairs = size.states * size.actions
    return fr.theory.r_max_mistakes(size.states + 1, pairs, size.gamma, size.epsilon, DELTA)


def _with_logarithms(line: Line) -> float:
    """The exponent of the agent's theorem over the line's sizes, with its logarithms."""
    sizes = line.axis.sizes()
    orders = [ORDERS[line.agent](x.states, x.actions, x.gamma, x.epsilon, DELTA) for x in sizes]
    return np.polyfit(np.log(2) * np.arange(len(sizes)), np.log(orders), 1)[0]


def _claims(lines: list[Line]) -> Iterator[Claim]:
    for m in (THEOREM, CALIBRATED):
        rates = [
            share(np.concatenate([_failed(x) for x in lines if (x.agent, x.m) == (agent, m)]))
            for agent in ORDERS
        ]
        text = f"At the {m}, both agents keep the promise (the greater share of failed runs)"
        yield check(text, within(max(rates), high=DELTA), published="<= δ")
    highest = max(
        np.max(cell.runs["sample_complexity"].to_numpy()) / _explicit_bound(_size_of(cell))
        for line in lines
        if (line.agent, line.m) == (R_MAX, THEOREM)
        for cell in line.results.cells
    )
    text = "R-MAX stays under Theorem 5.7 with our constants (its greatest share of that bound)"
    yield check(text, observed(highest, "<= 1", highest <= 1))
    for axis in AXES:
        text = (
            f"At the theorem's m, sample complexity grows no faster in {axis.symbol} than the "
            "theorems' orders with their logarithms (the greater excess of an exponent)"
        )
        published = f"{axis.slides[R_MAX]} for R-MAX and {axis.slides[DELAYED_Q]} for Delayed Q"
        own = [line for line in lines if line.axis is axis and line.m == THEOREM]
        yield check(text, _excess(own), published=published)
    yield report(
        "At the calibrated m it grows no faster either, in any of the four (the greatest excess)",
        _excess([line for line in lines if line.m == CALIBRATED]),
        why="Over these sizes Delayed Q-learning's least m grows faster in S and A than the "
        "logarithm in its theorem's m, which starts from a large constant. That refutes no "
        "theorem, since the cost stays far below that at the theorem's m.",
    )
    for line in lines:
        if (line.agent, line.m) == (R_MAX, CALIBRATED) and (rate := line.axis.minimax) > 1:
            text = f"At the calibrated m, R-MAX has the minimax exponent of {line.axis.symbol}"
            evidence = within(tuple(line.slope), rate - TOLERANCE, rate + TOLERANCE)
            yield check(text, evidence, published=str(rate))


def _excess(lines: list[Line]) -> Evidence:
    excess = max((line.slope - _with_logarithms(line) for line in lines), key=max)
    return within(tuple(excess), high=TOLERANCE)


def _failed(line: Line) -> np.ndarray:
    return line.results.runs["failed"].fill_null(True).to_numpy()


def _size_of(cell: fr.Results) -> Size:
    return Size(*(cell.runs[f"env_{name}"][0].as_py() for name in Size._fields))


def _table(lines: list[Line]) -> TextTable:
    header = ["against", "agent", "m", "exponent", "95% interval", "power law", "local slopes"]
    rows = [
        [
            *(line.axis.symbol, line.agent, line.m),
            f"{line.slope[0]:.2f}",
            f"[{line.slope[1]:.2f}, {line.slope[2]:.2f}]",
            "fits" if line.scaling.fits["power_law"][0].as_py() else "does not fit",
            " ".join(f"{slope:.2f}" for slope in line.scaling.local_slopes["slope"].to_pylist()),
            *map(str, (line.axis.minimax, line.axis.slides[line.agent])),
        ]
        for line in lines
    ]
    return TextTable([*header, "minimax", "slides"], rows, "Fitted exponents", labels=3)


def _notes(lines: list[Line]) -> Iterator[str]:
    def values(agent: str, m: str) -> np.ndarray:
        cells = (c for x in lines if (x.agent, x.m) == (agent, m) for c in x.results.cells)
        return np.array([cell.runs["agent_m"][0].as_py() for cell in cells], float)

    ends = np.array([_bounds(mdp) for axis in AXES for x in axis.sizes() for mdp in _instances(x)])
    for agent in ORDERS:
        ratios = values(agent, THEOREM) / values(agent, CALIBRATED)
        least, most = (format_number(float(f"{x:.2g}")) for x in (ratios.min(), ratios.max()))
        at_ends = (values(agent, CALIBRATED)[:, None] == ends).sum()
        yield (
            f"{agent}: the theorem's m is {least} to {most} times the calibrated one. Of "
            f"{len(ratios)} searches, {at_ends} ended at a bound of their range."
        )
    yield (
        "At the theorem's m, R-MAX's exponents repeat its formula for m. The calibrated m suits "
        "these instances only, and promises nothing on other MDPs. The exponents of S and A "
        "include a logarithm, since more pairs must all be estimated well. S leaves out the "
        "terminal state."
    )


def _draw(ax: Any, axis: Axis, lines: list[Line]) -> None:
    ax.set(xscale="log", yscale="log", xlabel=axis.symbol, ylabel="steps that are not ε-optimal")
    colour, x = colours(ORDERS), [getattr(size, axis.field) for size in axis.sizes()]
    bound = list(map(_explicit_bound, axis.sizes()))
    ax.plot(x, bound, "--", color=colour[R_MAX], lw=1, label="R-MAX's proven upper bound")
    for m, fill in ((THEOREM, "white"), (CALIBRATED, None)):
        pair = {line.agent: line.scaling for line in lines if line.m == m}
        ends = {}
        for agent, scaling in pair.items():
            (fit,), points = scaling.fits.to_pylist(), scaling.points
            fitted = np.exp(fit["intercept"] + fit["slope"] * np.log(x))
            ax.plot(x, fitted, color=colour[agent], lw=1.2)
            style = {"color": colour[agent], "ms": 5, "mfc": fill, "label": f"{agent}, {m}"}
            ax.plot(points["x"], points["value"], "o", **style)
            ends[agent] = fitted[-1], f"{fit['slope']:.2f}"
        for agent, side in zip(sorted(ends, key=ends.__getitem__), ("top", "bottom"), strict=True):
            place = {"xytext": (7, 0), "textcoords": "offset points", "va": side, "size": "small"}
            ax.annotate(ends[agent][1], (x[-1], ends[agent][0]), color=colour[agent], **place)
    ax.set_xticks(x, list(map(format_number, x)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(x[0] / 1.15, x[-1] * 1.4)
    ax.grid(alpha=0.25)
    orders = [(axis.minimax, f"lower bound: {axis.minimax}", "0.3")]
    orders += [
        (x, f"upper, {name.removesuffix('-learning')}: {x}", colour[name])
        for name, x in axis.slides.items()
    ]
    draw_orders(ax, orders)
    fixed = [f"{SYMBOLS[x]} = {n}" for x, n in axis.first._asdict().items() if x != axis.field]
    ax.set_title(", ".join(fixed), size="medium")
    if axis is AXES[0]:
        ax.figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    explain(
        ax,
        "Points: medians, for three instances of each size. Numbers: fitted exponents. The upper "
        "orders are those of Li's slides, and the lower is the minimax rate with a generative "
        "model (Azar et al. 2013).",
    )
