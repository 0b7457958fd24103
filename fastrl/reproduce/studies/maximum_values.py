"""Figures 7.3 and 7.4 of Mann (2012): when the largest values of a domain prune actions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

import fastrl as fr
from fastrl.reproduce.claims import check, equals, observed
from fastrl.reproduce.drawing import PALETTE, bars
from fastrl.reproduce.findings import Finding, panels


def pruning(domain: fr.multitask.Domain) -> tuple[np.ndarray, dict[str, Any]]:
    """Which arms LMV's heuristic prunes in each task, (tasks, arms), and how to show it."""
    w, q = fr.multitask.lmv(domain), domain.optimal_q()[:, 0]
    pruned = np.array([~fr.transfer.implicit_table(task, w)[0] for task in domain.tasks])
    picture, axes = panels(len(domain), sharey=True)
    for i, ax in enumerate(axes):
        ticks = [
            f"{arm}\npruned" if out else arm for arm, out in zip("abcd", pruned[i], strict=True)
        ]
        bars(ax, {"": q[i]}, ticks, title=f"Task {i + 1}", ylim=(0, 1.05))
        ax.hlines(w[0], np.arange(4) - 0.4, np.arange(4) + 0.4, PALETTE[2], "dashed")
    axes[0].set_ylabel("Q*, and the maxima W (dashed)")
    task, arm = np.indices(q.shape).reshape(2, -1)
    columns = {"task": task, "arm": arm, "q": q.ravel(), "w": w[0, arm], "pruned": pruned.ravel()}
    ours = "The arms' means. LMV sees every task, and nothing is sampled."
    return pruned, {"picture": picture, "data": pa.table(columns), "ours": ours}


def findings() -> Iterator[Finding]:
    pruned, shown = pruning(fr.multitask.example_domain("maxima"))
    yield Finding(
        name="7.3",
        printed="One state, four actions, and maxima that rule out b and d.",
        claims=[
            check(
                "The maxima prune b and d in every task (tasks)",
                equals(pruned[:, [1, 3]].all(1).sum(), 4),
                published="all",
            )
        ],
        **shown,
    )

    domain = fr.multitask.example_domain("high_task")
    pruned, shown = pruning(domain)
    yield Finding(
        name="7.4",
        printed="Four equally likely tasks, the first with far higher values. Only a and c are "
        "ever optimal.",
        claims=[
            check(
                "The domain's complexity C2 is small",
                equals(fr.multitask.complexity(domain).c2, 2),
                published="2",
            ),
            check(
                "The maxima help in the first task (actions pruned)",
                observed(pruned[0].sum(), "> 0", pruned[0].any()),
            ),
            check(
                "They prune no action in the other tasks",
                equals(pruned[1:].sum(), 0),
                published="0",
            ),
        ],
        **shown,
    )
