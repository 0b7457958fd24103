"""Theorems 5.20 and 5.21: sample complexity against a heuristic's weakness, and what it prunes."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

import fastrl as fr
from fastrl.reproduce import guarantees as shared
from fastrl.reproduce.claims import check, report
from fastrl.reproduce.drawing import explain
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.guarantees import GAMMA, ORDER, RANKS, THEOREM, Case, Cell, at, seldom
from fastrl.results import intervals

HIDDEN = [0, 1, 2, 3]  # How many of the best actions the heuristic underestimates.
OPTIMISM = [0.1, 0.3, 0.5, 0.7]  # The most by which it overestimates the others.
USUAL_HIDDEN, USUAL_OPTIMISM = 1, 0.3
ONLY_BOUNDS = (
    "X and M give upper bounds, which this does not refute. The count itself also depends on which "
    "pairs are left, since steps on the way to them can be mistakes too, so it rises unevenly."
)


def _case(task: fr.MDP, hidden: int, optimism: float) -> Case:
    heuristic = np.where(hidden > RANKS, 0, shared.Q_STAR + optimism * ORDER / ORDER.max())
    alpha = fr.transfer.weakness(task, heuristic)
    allowance = float(fr.theory.pruning_loss(GAMMA, alpha))
    return Case(f"α = {alpha:.2f}, optimism {optimism}", heuristic=heuristic, allowance=allowance)


def _alpha(cell: Cell) -> float:
    return cell.case.allowance * (1 - GAMMA)


def findings() -> Iterator[Finding]:
    task = shared.task_with(shared.Q_STAR)
    weak = shared.measure(task, [_case(task, n, USUAL_OPTIMISM) for n in HIDDEN])
    cases = [_case(task, USUAL_HIDDEN, optimism) for optimism in OPTIMISM]
    loose = shared.measure(task, cases)
    without = shared.measure(task, [Case("none", allowance=cases[0].allowance)], calibrate=False)
    exact = at(THEOREM, weak + loose)

    def size(cell: Cell) -> float:
        """What the agent's bound is linear in."""
        is_r_max = cell.agent == shared.R_MAX
        return cell.n_pairs if is_r_max else fr.transfer.excess(task, cell.heuristic)

    def tries_a_pruned_pair(cell: Cell, printed: bool) -> np.ndarray:
        eta = shared.shortfall(cell.agent)
        table = fr.transfer.implicit_table(task, cell.heuristic, eta, printed=printed)
        return shared.tries(cell, ~table)

    (by_weakness, axes), (by_pruned, more_axes) = panels(3, 2), panels(2, 2)
    for i, choice in enumerate(shared.CHOICES_OF_M):
        shared.plot(axes[:, i], at(choice, weak), _alpha, "weakness α")
        shared.plot(more_axes[:, i], at(choice, loose), shared.pruned, "pruned pairs X, at one α")
    explain(axes[0, 0], "Mistakes are counted at the promised accuracy, ε + α/(1 - γ).")
    for ax, row in zip(axes[:, 2], shared.series(at(THEOREM, weak)).values(), strict=True):
        _plot_losses(ax, row)
    yield Finding(
        name="weak-heuristics",
        picture={"alpha": by_weakness, "pruned": by_pruned},
        data=shared.data(weak + loose + without),
        printed="From an α-weak admissible heuristic W, R-MAX (Theorem 5.20) and Delayed "
        "Q-learning (Theorem 5.21) are (ε + α/(1 - γ))-optimal on all but Õ(SA - X) and Õ(M) "
        "steps, with probability 1 - δ. X counts the pairs that are never tried, and M sums how "
        "far W lies above the threshold for that.",
        ours=f"{shared.SETTINGS} W is 0 for up to three of each state's best actions, which sets "
        f"α. It overestimates the others by up to {USUAL_OPTIMISM}, at random, so that following W "
        "is not enough. At the second α, that optimism is varied. X and M use the corrected "
        "threshold.",
        claims=[
            *shared.promises("Theorems 5.20 and 5.21", "(ε + α/(1 - γ))", weak + loose),
            report(
                "Theorem 5.19 as printed: no pair with W < V* - α - η is tried (share of runs that "
                "try one, in the worst cell)",
                seldom(tries_a_pruned_pair(cell, printed=True) for cell in exact),
                published="<= δ",
                why="A loss of α in each state compounds through the backups, so values fall to "
                "V* - α/(1 - γ). The printed X and M count as pruned some pairs that are tried "
                "(correction E12).",
            ),
            check(
                "No pair with W < V* - α/(1 - γ) - η is tried (share of runs that try one, in the "
                "worst cell)",
                seldom(tries_a_pruned_pair(cell, printed=False) for cell in exact),
            ),
            check(
                "Section 5.3.1: a heuristic that prunes many pairs lowers sample complexity "
                "(larger ratio of medians, of the least optimistic one to none)",
                shared.falls([cell for cell in exact if cell.case is cases[0]] + without),
            ),
            report(
                "Each heuristic that prunes more lowers it further (largest ratio of medians as "
                "optimism falls, at either m)",
                shared.falls(loose),
                why=ONLY_BOUNDS,
            ),
            report(
                "Sample complexity is at most about linear in SA - X for R-MAX, and in M for "
                "Delayed Q-learning (larger exponent, between the two most optimistic heuristics)",
                shared.at_most_linear(at(THEOREM, loose), size),
                published="1, and logarithms",
                why=ONLY_BOUNDS,
            ),
        ],
        notes=shared.slack(weak + loose),
        tables=[shared.table(weak + loose + without, "Sample complexity with each heuristic")],
    )


def _plot_losses(ax: Axes, cells: list[Cell]) -> None:
    name, alphas = cells[0].agent, list(map(_alpha, cells))
    losses = [cell.results.runs["loss"].to_numpy() for cell in cells]
    ranges = [intervals.Estimate(np.median(x), x.min(), x.max()) for x in losses]
    shared.draw(ax, name, alphas, ranges, label="measured")
    promised = [shared.EPSILON + cell.case.allowance for cell in cells]
    ax.plot(alphas, promised, ":", color="0.25", label="promised: ε + α/(1 - γ)")
    ax.set(title=f"{name}, {THEOREM}", xlabel="weakness α", ylabel="loss of the final policy")
    ax.legend(fontsize="small", frameon=False)
    explain(ax, "The bars of the losses span all runs.")
