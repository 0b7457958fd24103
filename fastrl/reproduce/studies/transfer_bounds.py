"""Theorems 6.3 and 6.4: sample complexity after transfer, against the pairs that it prunes."""

from collections.abc import Iterator

import numpy as np

import fastrl as fr
from fastrl.reproduce import guarantees as shared
from fastrl.reproduce.claims import check, report, within
from fastrl.reproduce.findings import Finding, panels
from fastrl.reproduce.guarantees import GAMMA, ORDER, RANKS, THEOREM, Case, Cell, at, seldom

MAPPED = [16, 11, 5, 0]  # Actions in each state.
GROUP = 4  # So many target actions share the source action that is as good as the best of them.
ACCURATE, ROUGH = 0.01, 0.3  # The errors of two estimates of the source's values.


def findings() -> Iterator[Finding]:
    task = shared.task_with(shared.Q_STAR)
    source_q = shared.V_STAR - shared.GAP * np.arange(0, shared.N_ACTIONS, GROUP)
    source = shared.task_with(source_q, seed=1)
    learned = fr.phased_q_learning(source, epsilon=ACCURATE, delta=shared.DELTA).q

    def transferred(name: str, q: np.ndarray, actions: np.ndarray, beta: float = 0.0) -> Case:
        """The allowance has the alpha of Equations 6.2 and 6.3, from the true source values."""
        mapping = fr.transfer.Mapping(np.arange(task.n_states), actions)
        ideal = fr.transfer.biased_value_transfer(source_q, mapping, task)
        allowance = float(fr.theory.pruning_loss(GAMMA, fr.transfer.weakness(task, ideal)))
        heuristic = fr.transfer.biased_value_transfer(q, mapping, task, beta)
        return Case(name, heuristic=heuristic, allowance=allowance)

    good, worst = RANKS // GROUP, source.n_actions - 1
    cases = [transferred(f"{n} mapped", learned, np.where(n > ORDER, good, -1)) for n in MAPPED]
    cells = shared.measure(task, cases)
    poor = transferred("the best 2 mapped to the worst", learned, np.where(RANKS < 2, worst, -1))
    scratch = Case("0 mapped", allowance=poor.allowance)
    weak = shared.measure(task, [poor, scratch], calibrate=False)
    low = transferred("source values too low, β = 0", source_q - ROUGH, good)
    raised = transferred("the same, β covers it", source_q - ROUGH, good, ROUGH * (1 - GAMMA))
    unbiased, biased = (shared.measure(task, [case], calibrate=False) for case in (low, raised))
    every = cells + weak + unbiased + biased

    def tries_a_pruned_pair(cell: Cell) -> np.ndarray:
        return shared.tries(cell, cell.heuristic < shared.V_STAR - ACCURATE)

    picture, axes = panels(2, 2)
    for i, choice in enumerate(shared.CHOICES_OF_M):
        shared.plot(
            axes[:, i], at(choice, cells), shared.pruned, "pruned pairs Y (0 is no transfer)"
        )
    against_scratch = [
        shared.ratio(cell.median, row[-1].median)
        for row in [*shared.series(at(THEOREM, cells)).values(), *shared.series(weak).values()]
        for cell in row[:-1]
    ]
    yield Finding(
        name="transfer-bounds",
        picture=picture,
        data=shared.data(every),
        printed="After Biased Value Transfer of ε_src-accurate values, by a mapping that "
        "overestimates or leaves out some α-good action in each state, R-MAX (Theorem 6.3) and "
        "Delayed Q-learning (Theorem 6.4) are (ε + α/(1 - γ))-optimal on all but a number of steps "
        "that falls with Y, the pairs that are never tried. β is not given.",
        ours=f"{shared.SETTINGS} The source has other transitions and {source.n_actions} actions. "
        f"Each is as good as the best of the {GROUP} target actions that map to it, so α = 0, and "
        f"more and more actions are mapped. Phased Q-learning gives its values to within {ACCURATE}"
        ", and β = 0. One more mapping sends each state's two best actions to the source's worst, "
        f"and leaves out the others. One more estimate is too low by ε_src = {ROUGH} everywhere.",
        claims=[
            *shared.promises("Theorems 6.3 and 6.4", "(ε + α/(1 - γ))", cells + weak),
            check(
                "At α = 0, none of the Y pairs is tried (share of runs that try one, in the worst "
                "cell)",
                seldom(map(tries_a_pruned_pair, at(THEOREM, cells))),
                published="<= δ",
            ),
            check(
                "Sample complexity falls as Y rises (largest ratio of medians, at either m)",
                shared.falls(cells),
            ),
            report(
                "Section 6.2.2: sample complexity after transfer is never worse than without "
                "(largest ratio of medians, at equal accuracy)",
                within(shared.highest(against_scratch), high=1),
                published="<= 1",
                why="That is true of the upper bounds only. If a mapping hides the best actions, "
                "Delayed Q-learning's values have further to fall, and its policy is worse while "
                "they do.",
            ),
            report(
                "Theorems 6.3 and 6.4 at β = 0, for any ε_src-accurate values (share that fail, "
                "if those are too low)",
                seldom(cell.failed for cell in unbiased),
                published="<= δ",
                why="The proofs take the transferred values to be weakly admissible, but the "
                "conditions are on the source's true values, and an estimate may be lower. The "
                'theorems\' "appropriate parameters" must include a β that covers its error '
                "(correction E22).",
            ),
            check(
                "They hold once β adds ε_src to the values (share that fail)",
                seldom(cell.failed for cell in biased),
            ),
        ],
        notes=shared.slack(cells),
        tables=[shared.table(every, "Sample complexity after each transfer")],
    )
