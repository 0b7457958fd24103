"""The table of Li's slides, measured: time for a step, space and sample complexity."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.artist import setp

import fastrl as fr
from fastrl.reproduce.claims import Evidence, check, observed
from fastrl.reproduce.drawing import bars, colours, explain, lines, one_legend
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.work import accesses
from fastrl.results.report.text import TextTable
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation

# Each agent's time for a step, space and sample complexity in the slides.
SLIDES = {
    "e3": ("Ω(S²A)", "S²A", "polynomial"),
    "r_max": ("Ω(S²A)", "S²A", "S²A / (ε³(1-γ)⁶)"),
    "mbie": ("Ω(S²A)", "S²A", "S²A / (ε³(1-γ)⁶)"),
    "q_learning": ("log A", "SA", "can be exponential"),
    "sarsa": ("log A", "SA", "can be exponential"),
    "delayed_q": ("log A", "SA", "SA / (ε⁴(1-γ)⁸)"),
}
NAMES = dict(
    zip(SLIDES, ["E3", "R-MAX", "MBIE", "Q-learning", "Sarsa", "Delayed Q-learning"], strict=True)
)
SIZES, N_ACTIONS = [8, 16, 32, 64, 128], 4
ACTIONS, STEPS = [64, 256, 1024, 4096], 50


def _step_and_space(name: str, size: int) -> tuple[float, int]:
    """Nanoseconds a step, and the bytes of one run, on a dense MDP with m = S."""
    mdp = fr.envs.garnet(size, N_ACTIONS, size, gamma=0.9)
    agent = fr.agents.make(name, **({"m": size} if "m" in fr.agents.make(name).parameters else {}))
    if name == "mbie":  # At its paper's intervals, m samples would leave it nothing to plan.
        agent = agent.replace(bonus=0.1, radius=0.02)
    steps = 2 * size * size * N_ACTIONS  # Twice what it takes to know every pair.
    cell = Simulation(mdp, agent, Settings.checked(steps=steps, checkpoints=0, leap=False))
    cell.run([0])
    began, runs = time.process_time(), 0
    while runs == 0 or time.process_time() - began < 0.1:
        runs += len(cell.run(range(runs, 2 * runs + 4)).runs)
    return (time.process_time() - began) / (runs * steps) * 1e9, cell.bytes_per_run


def _sample_complexity(name: str, seeds: int) -> str:
    chain = fr.envs.reset_chain(6, 2, gamma=0.9)
    settings: dict[str, Any] = {"epsilon": 0.1, "seeds": seeds, "checkpoints": 0}
    if "delta" not in fr.agents.make(name).parameters:
        runs = fr.run(chain, fr.agents.make(name), steps=10**5, **settings).runs
        return f"{np.median(runs['mistakes']):.3g} in 10⁵ steps; never settles"
    runs = fr.run(chain, fr.agents.make(name, delta=0.05), until="settled", **settings).runs
    return f"{np.median(runs['sample_complexity'].fill_null(np.inf)):.3g}"


def _space(name: str, n_actions: int) -> int:
    mdp = fr.envs.garnet(SIZES[0], n_actions, SIZES[0], gamma=0.9)
    return Simulation(mdp, fr.agents.make(name), Settings.checked(steps=1)).bytes_per_run


def _worst_step(name: str, n_actions: int) -> int:
    """Values start high and fall at once, so each greedy step must find another best action."""
    agent = fr.agents.make(name, initial_q=2, **({"m": 1} if name == "delayed_q" else {}))
    return int(accesses(agent, np.random.default_rng(0).random(n_actions), STEPS).max())


def _exponent(sizes: list[int], values: Any) -> float:
    return float(np.polyfit(np.log(sizes), np.log(values), 1)[0])


def _nearest(exponents: Iterable[float], expected: int) -> Evidence:
    """The exponent that is furthest from the expected one still rounds to it."""
    worst = max(exponents, key=lambda exponent: abs(exponent - expected))
    return observed(worst, f"nearest {expected}", round(worst) == expected)


def findings() -> Iterator[Finding]:
    costs = {name: np.array([_step_and_space(name, size) for size in SIZES]).T for name in SLIDES}
    wide = {name: [_space(name, n) for n in ACTIONS] for name in SLIDES}
    model_free = [name for name in SLIDES if SLIDES[name][0] == "log A"]
    work = {name: [_worst_step(name, n) for n in ACTIONS] for name in model_free}
    in_states = {name: _exponent(SIZES, cost[1]) for name, cost in costs.items()}
    added = np.diff(list(work.values()))  # Constant if work is logarithmic, since A is geometric.
    growth = (added[:, 1:] / added[:, :1]).max()
    rows = []
    for name, (step, space, complexity) in SLIDES.items():
        times, held = costs[name]
        timed = f"{times[-1]:,.0f} ns (S^{_exponent(SIZES, times):.1f})"
        size, counted = f"{held[-1] / 1e3:,.0f} kB", _sample_complexity(name, 21)
        rows.append([NAMES[name], step, timed, space, size, complexity, counted])

    picture, axes = panels(3)
    order = dict.fromkeys([*model_free, *costs])
    for i, label in enumerate(["ns a step", "bytes a run"]):
        series = {NAMES[name]: costs[name][i] for name in order}
        lines(axes[i], series, SIZES, xscale="log", yscale="log", xlabel="states", ylabel=label)
    series = {NAMES[name]: np.array(counts) for name, counts in work.items()}
    bars(axes[2], series, ACTIONS, xlabel="actions", ylabel="entries touched in the worst step")
    palette = colours(NAMES[name] for name in order)
    for group in axes[2].containers:  # The legend serves all three panels.
        setp(group, color=palette[group.get_label()])
    explain(axes[2], "On the right, equal rises are a cost of log A.")
    one_legend(picture)
    header = ["agent", "step", "measured", "space", "measured", "sample complexity", "measured"]
    by_states = [
        {"agent": name, "n_states": size, "step_ns": step, "bytes": int(space)}
        for name, cost in costs.items()
        for size, (step, space) in zip(SIZES, cost.T, strict=True)
    ]
    by_actions = [
        {"agent": name, "n_actions": n, "bytes": wide[name][i]}
        | {"accesses": work[name][i] if name in work else None}
        for name in SLIDES
        for i, n in enumerate(ACTIONS)
    ]
    yield Finding(
        name="costs",
        picture=picture,
        data={
            "states": pa.Table.from_pylist(by_states),
            "actions": pa.Table.from_pylist(by_actions),
        },
        printed="The slides give the orders in the table, for the worst step and the worst MDP.",
        ours="Time and space against S: dense random MDPs of 4 actions, with m = S. Time is the "
        "mean over 2mSA steps on this computer, with each run's set-up. Space against A: the same "
        f"at S = {SIZES[0]} and the agents' defaults. Work against A: the array entries that an "
        f"agent reads or writes in the worst of {STEPS} steps on a bandit, where its best action "
        "keeps changing. Sample complexity: the median of 21 runs on a reset chain of 6 states, at "
        "γ = .9, ε = .1 and the parameters for δ = .05.",
        claims=[
            check(
                "The space of E3, R-MAX and MBIE grows as S² (exponent furthest from that)",
                _nearest((x for name, x in in_states.items() if name not in model_free), 2),
                published="2",
            ),
            check(
                "That of Q-learning, Sarsa and Delayed Q-learning grows as S (exponent furthest "
                "from that)",
                _nearest((in_states[name] for name in model_free), 1),
                published="1",
            ),
            check(
                "The space of all six grows as A (exponent furthest from that)",
                _nearest((_exponent(ACTIONS, held) for held in wide.values()), 1),
                published="1",
            ),
            check(
                "A step of Q-learning, Sarsa or Delayed Q-learning costs O(log A) (work that a "
                "fourfold A adds to the worst step: the most, over that at the least A)",
                observed(growth, "<= 1", growth <= 1),
            ),
        ],
        tables=[
            TextTable(
                header, rows, f"The slides' orders, and measurements at S = {SIZES[-1]}", labels=7
            )
        ],
        notes=[
            "A mean time hides the slides' worst step: R-MAX and E3 plan seldom, and every planner "
            "here starts from its last plan."
        ],
    )
