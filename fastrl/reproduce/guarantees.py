"""What the studies of Mann's theorems on prior knowledge share: a task, runs, claims and pictures.

A `Case` is some prior knowledge. `measure` runs R-MAX and Delayed Q-learning with it until they
settle, at the m of their theorems and at an m calibrated to keep the same promise on this task.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

import fastrl as fr
from fastrl.reproduce.claims import Claim, Evidence, check, share, within
from fastrl.reproduce.drawing import colours, explain
from fastrl.results import intervals
from fastrl.results.report.text import TextTable, format_number

GAMMA, EPSILON, DELTA, SEEDS = 0.8, 0.1, 0.1, 200
N_STATES, N_ACTIONS, GAP = 4, 16, 0.04
R_MAX, DELAYED_Q = AGENTS = "R-MAX", "Delayed Q-learning"
THEOREM, CALIBRATED = "theorem's m", "calibrated m"
CHOICES_OF_M: tuple[str, ...] = THEOREM, CALIBRATED

# Each action's place in its state, from the best, and a random order in which to select actions.
RANKS, ORDER = np.random.default_rng(0).random((2, N_STATES, N_ACTIONS)).argsort().argsort()
V_STAR = np.linspace(3.9, 4.1, N_STATES)[:, None]
Q_STAR = V_STAR - GAP * RANKS

SETTINGS = (
    f"A dense random MDP of {N_STATES} states and {N_ACTIONS} actions with Bernoulli rewards, at "
    f"γ = {GAMMA}. In each state the actions' optimal values fall in steps of {GAP}, so a policy "
    f"that is α-good and no better loses exactly α/(1 - γ). ε = {EPSILON} and δ = {DELTA}. Each "
    f"point is {SEEDS} runs, each taken until it has settled, and a run fails if it then makes "
    "mistakes for ever. The theorem's m and epsilon1 are those of fr.theory for ε and the pairs "
    "that are left. The calibrated m is fr.calibrate's at the same epsilon1, judged on new seeds. "
    "Claims that sample complexity falls divide it by the theorem's m, which itself falls a little."
)


def task_with(q: np.ndarray, seed: int = 0) -> fr.MDP:
    """A dense random MDP with these optimal values."""
    dynamics = fr.envs.garnet(*q.shape, branching=len(q), seed=seed, gamma=GAMMA)
    return fr.multitask.task_from_values(dynamics, q, bernoulli=True)


class Case(NamedTuple):
    """An exploration table or a heuristic, and the loss beyond epsilon that its theorem allows."""

    name: str
    table: np.ndarray | None = None
    heuristic: np.ndarray | None = None
    allowance: float = 0.0


class Cell(NamedTuple):
    """One agent's runs in one case. `n_pairs` counts the pairs that are not pruned."""

    case: Case
    agent: str
    choice_of_m: str
    n_pairs: int
    results: fr.Results

    @property
    def failed(self) -> np.ndarray:
        """A run that did not settle counts as failed."""
        return np.array(self.results.runs["failed"].fill_null(True))

    @property
    def heuristic(self) -> np.ndarray:
        return np.asarray(self.case.heuristic)

    @property
    def m(self) -> int:
        return self.results.runs["agent_m"][0].as_py()

    @property
    def median(self) -> intervals.Estimate:
        """That of the sample complexity."""
        return intervals.quantile(self.results.runs["sample_complexity"].fill_null(np.inf), 0.5)


def shortfall(agent: str) -> float:
    """The eta of Theorems 5.20 and 5.21."""
    return EPSILON / 2 if agent == R_MAX else 0.0


def measure(task: fr.MDP, cases: Iterable[Case], *, calibrate: bool = True) -> list[Cell]:
    """The cells of each case. Mistakes are counted at epsilon plus its allowance."""
    cells: list[Cell] = []
    for case in cases:
        for name in AGENTS:
            n_pairs, agent = _at_the_theorem(task, case, name)
            seeds = SEEDS * len(cells) + np.arange(SEEDS)  # So that cells can be pooled.
            given: dict[str, Any] = {"epsilon": EPSILON + case.allowance, "seeds": seeds}
            given |= {"until": "settled", "checkpoints": 0}
            results = fr.run(task, agent, keep=("q", "visits"), **given)
            cells.append(Cell(case, name, THEOREM, n_pairs, results))
            if calibrate and CALIBRATED in CHOICES_OF_M:
                results = fr.calibrate(task, agent.replace(m=None), "m", delta=DELTA, **given)
                cells.append(Cell(case, name, CALIBRATED, n_pairs, results))
    return cells


def _at_the_theorem(task: fr.MDP, case: Case, name: str) -> tuple[int, fr.Agent]:
    n_pairs = int((task.allowed if case.table is None else case.table).sum())
    if case.heuristic is not None:
        n_pairs -= fr.transfer.pruned_pairs(task, case.heuristic, shortfall(name))
    prior: dict[str, Any] = {"exploration_table": case.table, "initial_q": case.heuristic}
    if name == R_MAX:
        found = fr.theory.r_max_parameters(task.n_states, n_pairs, GAMMA, EPSILON, DELTA)
        return n_pairs, fr.agents.RMax(**found._asdict(), **prior, label=name)
    found = fr.theory.delayed_q_parameters(n_pairs, GAMMA, EPSILON, DELTA)
    return n_pairs, fr.agents.DelayedQ(**found._asdict(), **prior, label=name)


def series(cells: Iterable[Cell]) -> dict[tuple[str, str], list[Cell]]:
    """The cells of each agent and choice of m, in the order of their cases."""
    found: dict[tuple[str, str], list[Cell]] = {}
    for cell in cells:
        found.setdefault((cell.agent, cell.choice_of_m), []).append(cell)
    return found


def at(choice_of_m: str, cells: Iterable[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.choice_of_m == choice_of_m]


def seldom(flags: Iterable[np.ndarray], limit: float = DELTA) -> Evidence:
    """In the sample with the most true flags, their share is below the limit."""
    return within(share(max(flags, key=np.mean)), high=limit)


def promises(theorems: str, accuracy: str, cells: Sequence[Cell]) -> list[Claim]:
    """The checks that runs end with the promised accuracy, at each choice of m."""
    text = f"{theorems}: runs end {accuracy}-optimal (share that fail, in the worst cell)"
    claims = [check(text, seldom(cell.failed for cell in at(THEOREM, cells)), published="<= δ")]
    if calibrated := [cell.failed for cell in at(CALIBRATED, cells)]:
        text = "So they do at a calibrated m (share that fail, of all runs)"
        claims.append(check(text, seldom([np.concatenate(calibrated)]), published="<= δ"))
    return claims


def ratio(a: intervals.Estimate, b: intervals.Estimate) -> intervals.Estimate:
    """a / b, with the widest interval that theirs allow. It is NaN if both are 0 or infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return intervals.Estimate(*np.divide(a, (b.value, b.high, b.low)))


def highest(estimates: Iterable[intervals.Estimate]) -> intervals.Estimate:
    """The one whose interval reaches highest, or one that is unknown."""
    return max(estimates, key=lambda estimate: np.nan_to_num(estimate.high, nan=np.inf))


def falls(cells: Iterable[Cell]) -> Evidence:
    """Each series' median is lower in each case than in the next.

    A theorem's m falls with pruning by its formula alone, so there medians are in units of m.
    """

    def cost(cell: Cell) -> intervals.Estimate:
        unit = cell.m if cell.choice_of_m == THEOREM else 1
        return intervals.Estimate(*np.divide(cell.median, unit))

    pairs = (pair for row in series(cells).values() for pair in itertools.pairwise(row))
    return within(highest(ratio(cost(a), cost(b)) for a, b in pairs), high=1)


def exponent(a: intervals.Estimate, b: intervals.Estimate, growth: float) -> intervals.Estimate:
    """The power of `growth` by which b exceeds a."""
    return intervals.Estimate(*np.log(ratio(b, a)) / math.log(growth))


def at_most_linear(cells: Iterable[Cell], size: Callable[[Cell], float]) -> Evidence:
    """Between the last two cases, each series' exponent of `size` rounds to 1 or less.

    The bounds have no constants, so only an exponent can test them, and logarithms add to it.
    """
    ends = (row[-2:] for row in series(cells).values())
    found = (exponent(a.median, b.median, size(b) / size(a)) for a, b in ends)
    return within(highest(found), high=1.5)


def tries(cell: Cell, pairs: np.ndarray) -> np.ndarray:
    """Whether each run tried one of these pairs."""
    return cell.results.array("visits")[:, pairs].sum(axis=1) > 0


def draw(
    ax: Axes, name: str, x: Sequence[float], y: Sequence[intervals.Estimate], **style: Any
) -> None:
    """A line in an agent's colour through some estimates, with their intervals."""
    value, low, high = np.transpose(y)
    style = {"marker": "o", "ms": 4, "capsize": 3, "color": colours([name])[name]} | style
    ax.errorbar(x, value, [value - low, high - value], **style)
    ax.grid(axis="y", alpha=0.25)


def plot(column: Any, cells: Iterable[Cell], x: Callable[[Cell], float], xlabel: str) -> None:
    """The medians at one choice of m, in a panel for each agent."""
    for (name, choice), row in series(cells).items():
        ax = column[AGENTS.index(name)]
        draw(ax, name, list(map(x, row)), [cell.median for cell in row])
        ax.set(title=f"{name}, {choice}", xlabel=xlabel, ylabel="sample complexity", ylim=(0, None))
        explain(ax, "Points: medians. Error bars: their 95% intervals, mostly too small to see.")
        if choice == CALIBRATED:
            explain(ax, "They leave out the chance variation of a calibrated m.")


def pruned(cell: Cell) -> int:
    """The pairs that its table or heuristic prunes."""
    return N_STATES * N_ACTIONS - cell.n_pairs


def slack(cells: Sequence[Cell]) -> list[str]:
    """A note on how far the theorems' m lies above the calibrated one, for each agent."""
    pairs = [(a, b) for a, b in itertools.pairwise(cells) if b.choice_of_m == CALIBRATED]
    return [
        f"The theorem's m for {name} is {min(ratios):,.0f} to {max(ratios):,.0f} times the "
        "calibrated one, which keeps the promise on this task only."
        for name in AGENTS
        if (ratios := [a.m / b.m for a, b in pairs if a.agent == name])
    ]


def table(cells: Iterable[Cell], caption: str) -> TextTable:
    """A row for each cell."""
    header = [
        "case",
        "agent",
        "choice of m",
        "accuracy",
        "pairs left",
        "m",
        "median",
        "failed runs",
    ]
    rows = []
    for cell in cells:
        figures = EPSILON + cell.case.allowance, cell.n_pairs, cell.m, cell.median.value
        numbers = map(format_number, [*figures, int(cell.failed.sum())])
        rows.append([cell.case.name, cell.agent, cell.choice_of_m, *numbers])
    return TextTable(header, rows, caption, labels=3)


def data(cells: Iterable[Cell]) -> pa.Table:
    """Every run."""
    kept = "seed", "epsilon", "agent_m", "steps", "failed", "sample_complexity", "loss"
    parts = []
    for cell in cells:
        runs = cell.results.runs
        labels = dict(zip(Cell._fields, (cell.case.name, *cell[1:4]), strict=False))
        columns = {name: pa.repeat(value, len(runs)) for name, value in labels.items()}
        parts.append(pa.table(columns | {name: runs[name] for name in kept}))
    return pa.concat_tables(parts)
