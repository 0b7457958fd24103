"""Cells that differ only in epsilon share their runs, unless the agent depends on it."""

from collections.abc import Hashable

import numpy as np

from fastrl.running.cells import CellSpec
from fastrl.running.requests import Part, Scoring
from fastrl_kernels.scoring.policy import LEVELS

MOST_EPSILONS = LEVELS - 1  # For one simulation.


def sharing_groups(cells: list[CellSpec], rows: dict[int, np.ndarray]) -> dict[int, list[int]]:
    """The cells in `rows`, in groups that need the same runs, by the first of each."""
    alike: dict[Hashable, list[int]] = {}
    for index, missing in rows.items():
        key = cells[index].trajectory_key
        alike.setdefault(index if key is None else (key, missing.tobytes()), []).append(index)
    return {
        members[i]: members[i : i + MOST_EPSILONS]
        for members in alike.values()
        for i in range(0, len(members), MOST_EPSILONS)
    }


def parts_of(cells: list[CellSpec], group: list[int], rows: np.ndarray, last: bool) -> list[Part]:
    """What runs these rows of a group. Under `per_seed`, each seed's cells may share or not."""
    parts: dict[Hashable, Part] = {}
    for index in group:
        for simulation, seeds in cells[index].simulations(rows, last):
            key = (simulation.trajectory_key, seeds.tobytes()) if len(group) > 1 else len(parts)
            scoring = Scoring(index, simulation.key, simulation.settings)
            parts.setdefault(key, Part(simulation, seeds, [])).scorings.append(scoring)
    return list(parts.values())
