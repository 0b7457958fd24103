"""What a study yields for each of its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from fastrl.mdp import MDP
from fastrl.planning import evaluate
from fastrl.reproduce.claims import Claim
from fastrl.reproduce.drawing import PALETTE
from fastrl.results import Results
from fastrl.results.plots import figures
from fastrl.results.report.text import TextTable


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One reproduced figure.

    Attributes:
        name: Names its files: "6.7" gives figure-6.7.png, and "cliff" gives cliff.png.
        picture, data: One each, or several by name, which is added to the file's.
        printed: The settings that the source fixes.
        ours: The settings that we chose.
        claims: What the source says of the figure, each with its evidence.
        title: By default, the description in `REPRODUCTIONS`.
        notes, tables: Paragraphs and tables for the page.
    """

    name: str
    picture: Figure | Mapping[str, Figure]
    data: pa.Table | Mapping[str, pa.Table]
    printed: str
    ours: str
    claims: Sequence[Claim]
    title: str = ""
    notes: Sequence[str] = ()
    tables: Sequence[TextTable] = ()


def panels(columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A picture and its Axes, in the studies' palette. `options` go to Matplotlib's `subplots`."""
    picture, axes = figures.panels(columns, rows, **options)
    for ax in picture.axes:
        ax.set_prop_cycle(color=PALETTE)
    return picture, axes


def totals(results: Results, **columns: Any) -> np.ndarray:
    """The total reward of each run that `select(**columns)` gives."""
    return results.select(**columns).runs["reward"].to_numpy()


def totals_by_agent(results: Results) -> dict[str, np.ndarray]:
    """The total reward of each run, by its agent's label."""
    return {name: totals(results, agent=name) for name in results.runs["agent"].unique().tolist()}


def earned(results: Results, **columns: Any) -> np.ndarray:
    """Each selected run's reward between one checkpoint and the next, (runs, checkpoints)."""
    cell = results.select(**columns)
    return np.diff(cell.curves["reward"].to_numpy().reshape(len(cell), -1), prepend=0)


def expected_total(mdp: MDP, policy: np.ndarray, steps: int) -> float:
    """A fixed policy's exact expected reward in an episode of at most so many steps."""
    return float(mdp.start @ evaluate(mdp.replace(gamma=1), policy, horizon=steps)[0])


def by_run(samples: Mapping[Any, Any], key: str, value: str, index: str = "") -> pa.Table:
    """Named samples as one long table, with the columns `key`, "run" and `value`.

    A sample is (runs,), or (runs, n) with its second axis in the column `index`.
    """
    parts = []
    for name, sample in samples.items():
        places = np.indices(np.shape(sample)).reshape(np.ndim(sample), -1)
        columns = dict(zip(["run", index], places, strict=False)) | {value: np.ravel(sample)}
        parts.append(pa.table({key: pa.repeat(name, places.shape[1])} | columns))
    return pa.concat_tables(parts)
