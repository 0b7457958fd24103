"""The difference between two cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastrl.results import Results
from fastrl.results.report.text import format_interval, format_number, printable
from fastrl.results.stats import intervals, metrics


@dataclass(frozen=True, repr=False)
class Comparison:
    """The mean of a metric in cell `a`, minus that in cell `b`.

    Attributes:
        difference, low, high: The estimate, and its interval at the level `confidence`.
        p_value: Two-sided, for the hypothesis that the means are equal.
        paired: Whether the runs were compared seed by seed.
    """

    a: str
    b: str
    metric: str
    difference: float
    low: float
    high: float
    p_value: float
    paired: bool
    confidence: float

    @property
    def test(self) -> str:
        """The name of the test that was used."""
        return "paired t-test" if self.paired else "Welch's t-test"

    def __repr__(self) -> str:
        return printable(
            f"{self.metric} of {self.a} minus that of {self.b}:\n{format_number(self.difference)}, "
            f"{100 * self.confidence:g}% interval {format_interval(self.low, self.high, 4)}, "
            f"p = {format_number(self.p_value, 2)} ({self.test})"
        )


def compare(results: Results, a: Any, b: Any, metric: str, confidence: float) -> Comparison:
    """See `Results.compare`."""
    cells = _pick(results, a), _pick(results, b)
    paired = cells[0].runs["seed"].equals(cells[1].runs["seed"])
    first, second = (_final_values(cell, metric) for cell in cells)
    found = intervals.difference(first, second, confidence, paired=paired)
    name_a, name_b = map(metrics.name_of, cells)
    return Comparison(name_a, name_b, metric, *found, paired, confidence)


def _pick(results: Results, wanted: Any) -> Results:
    if isinstance(wanted, Results):
        chosen = wanted
    elif isinstance(wanted, Mapping):
        chosen = results.select(**wanted)
    else:
        label = getattr(wanted, "label", wanted)
        if not isinstance(label, str):
            raise TypeError(f"Name a cell by a label or by a dict of columns, not {wanted!r}.")
        named = (c for c in ("agent", "env", "cell") if label in results.runs[c].unique().tolist())
        chosen = results.select(**{next(named, "agent"): label})
    cells = metrics.cells_of(chosen)
    if len(cells) > 1:
        env, agent = metrics.labels(cells[0])
        raise ValueError(
            f"{len(cells)} cells match where one is needed. "
            f"Pick one with a dict, such as {{'env': {env!r}, 'agent': {agent!r}}}."
        )
    return cells[0]


def _final_values(cell: Results, metric: str) -> np.ndarray:
    values, censored = metrics.read(cell, metric)
    for faulty, fault in ((censored, "not final"), (~np.isfinite(values), "infinite")):
        if faulty.any():
            raise ValueError(
                f"{metrics.name_of(cell)}: {metric} is {fault} in {faulty.sum():,} of "
                f"{len(cell):,} runs, so its mean cannot be compared. summary() gives bounds; "
                "under a budget of steps alone, reward, regret and mistakes can be compared."
            )
    return values
