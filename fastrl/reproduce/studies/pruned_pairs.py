"""Theorems 5.7 and 5.10: sample complexity against the pairs that an exploration table leaves."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce import guarantees as shared
from fastrl.reproduce.claims import check, report
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.guarantees import ORDER, RANKS, THEOREM, Case, Cell, at, seldom

KEPT = [2, 4, 8, 16]  # Actions in each state.
LOST = [1, 3]  # How many of the best actions a table prunes.


def findings() -> Iterator[Finding]:
    task = shared.task_with(shared.Q_STAR)
    best_first = np.where(RANKS == 0, -1, ORDER).argsort().argsort()
    cells = shared.measure(task, [Case(f"{k} actions", best_first < k) for k in KEPT])
    tables = {f"without the best {n}": n <= RANKS for n in LOST}
    losses = {name: fr.transfer.optimality_loss(task, table) for name, table in tables.items()}
    lossy = [Case(name, table, allowance=losses[name]) for name, table in tables.items()]
    allowed = shared.measure(task, lossy, calibrate=False)
    printed = shared.measure(task, [lossy[0]._replace(allowance=0.0)], calibrate=False)
    exact = at(THEOREM, cells)
    delayed_q = [cell for cell in exact if cell.agent == shared.DELAYED_Q]

    picture, axes = panels(2, 2)
    for i, choice in enumerate(shared.CHOICES_OF_M):
        shared.plot(axes[:, i], at(choice, cells), shared.pruned, f"pruned pairs, of {RANKS.size}")
    yield Finding(
        name="pruned-pairs",
        picture=picture,
        data=shared.data(cells + allowed + printed),
        printed="With an exploration table of P pairs, R-MAX (Theorem 5.7) and Delayed Q-learning "
        "(Theorem 5.10) are ε-optimal on all but Õ(P) steps, with probability 1 - δ.",
        ours=f"{shared.SETTINGS} The tables are nested, and keep the best action and others at "
        "random. Two more prune each state's best actions and nothing else.",
        claims=[
            *shared.promises("Theorems 5.7 and 5.10, if the table keeps a best action", "ε", cells),
            check(
                "A sparser table lowers sample complexity (largest ratio of medians as P halves, "
                "at either m)",
                shared.falls(cells),
            ),
            check(
                "Sample complexity is about linear in P (largest exponent, between the two largest "
                "tables)",
                shared.at_most_linear(exact, lambda cell: cell.n_pairs),
                published="1, and logarithms",
            ),
            check(
                "Lemmas 5.13 and 5.14: Delayed Q-learning ends optimistic, with its policy in the "
                "nice set (share that do not, in the worst cell)",
                seldom(_breaks_a_lemma(task, cell) for cell in delayed_q),
                published="<= δ",
            ),
            report(
                "Theorems 5.7 and 5.10 as printed, for any table: runs end ε-optimal in the whole "
                "MDP (share that fail, in the worst cell)",
                seldom(cell.failed for cell in printed),
                published="<= δ",
                why="The theorems print the whole MDP's V*, but their proofs give the pruned "
                "MDP's. A table's optimality loss must be added to ε (correction E14).",
            ),
            check(
                "They do with the table's optimality loss added to ε (share that fail, in the "
                "worst cell)",
                seldom(cell.failed for cell in allowed),
            ),
        ],
        notes=[
            *shared.slack(cells),
            "A sparse table also leaves fewer actions that are nearly best, so its calibrated m is "
            "smaller, and its sample complexity falls faster than P.",
        ],
        tables=[shared.table(cells + allowed + printed, "Sample complexity with each table")],
    )


def _breaks_a_lemma(task: fr.MDP, cell: Cell) -> np.ndarray:
    """Whether each run's last values are below Q*, or its greedy policy leaves the nice set."""
    epsilon1, states = cell.results.runs["agent_epsilon1"][0].as_py(), range(task.n_states)
    return np.array(
        [
            (q < shared.Q_STAR)[cell.case.table].any()
            or not fr.transfer.nice_set(task, q, epsilon1)[states, q.argmax(axis=1)].all()
            for q in cell.results.array("q")
        ]
    )
