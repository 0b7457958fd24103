"""A table of environments by agents, for a paper."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.results import Results, report
from fastrl.results.report import markup
from fastrl.results.report.text import TextTable, format_estimate, format_interval, render
from fastrl.results.report.text import format_number as number
from fastrl.results.stats import intervals, metrics

Row = dict[str, Any]
_NOTES = {
    "≥": "≥ marks a lower bound: some runs have no final value.",
    "†": "† Some runs stopped early, and count with their totals up to that point.",
}


class MeansTable:
    """A metric's mean and interval in each cell, with the best in each environment marked.

    It prints as a table of environments by agents, and a notebook shows it as HTML.

    Attributes:
        values: A row for each cell, with `env`, `agent`, `mean`, `low`, `high`, `final` and `best`.
    """

    def __init__(
        self, results: Results, metric: str, better: str | None, confidence: float
    ) -> None:
        cells = metrics.by_labels(results)
        larger = metrics.larger_is_better(metric, better)
        rows: dict[str, dict[str, Row]] = {}
        for (env, agent), cell in cells.items():
            rows.setdefault(env, {})[agent] = _estimate(cell, metric, confidence)
        for entries in rows.values():
            _mark_best(list(entries.values()), larger, metric in metrics.RISING)
        flat = [{"env": env, "agent": agent} | rows[env][agent] for env, agent in cells]
        self.values = pa.Table.from_pylist(flat)
        agents = list(dict.fromkeys(agent for _, agent in cells))
        grid = [[entries.get(agent) for agent in agents] for entries in rows.values()]
        self._best = {
            (i, j) for i, row in enumerate(grid) for j, x in enumerate(row, 1) if x and x["best"]
        }
        mark = "≥" if metric in metrics.RISING else "†"
        body = [
            [env, *(_entry(x, metric, mark) for x in row)]
            for env, row in zip(rows, grid, strict=True)
        ]
        sizes = sorted(set(map(len, cells.values())))
        runs = f"{sizes[0]:,}" + f" to {sizes[-1]:,}" * (len(sizes) > 1)
        name = metrics.axis_label(cells.values(), metric, metric.replace("_", " "))
        title = f"Mean {name} of {runs} run{'s' * (sizes != [1])}"
        title += f", with {100 * confidence:g}% intervals" * (sizes != [1])
        notes = [_NOTES[mark]] * (not all(row["final"] for row in flat))
        self._text = TextTable(["Environment", *agents], body, title, notes)
        self._best_is = f"the {'largest' if larger else 'smallest'} mean in its row."

    def to_latex(self, *, math: bool = False) -> str:
        """Write a `tabular` for the booktabs package, with the best in bold.

        Args:
            math: Whether what stands between dollar signs in a label is mathematics.

        Returns:
            The LaTeX. Its title and notes are comments.

        >>> "\\\\toprule" in results.table("regret").to_latex()
        True
        """
        return markup.latex(self._noted("Bold is"), self._best, checks.flag("math", math))

    def to_markdown(self, *, math: bool = False) -> str:
        """Write a Markdown table, with the best in bold.

        Args:
            math: Whether what stands between dollar signs in a label is mathematics.

        Returns:
            The title, the table and its notes.

        >>> results.table("regret").to_markdown().splitlines()[2]
        '| Environment | slow | fast |'
        """
        return markup.markdown(self._noted("Bold is"), self._best, checks.flag("math", math))

    def __repr__(self) -> str:
        return render(self._starred())

    def _repr_html_(self) -> str:
        return report.page.table(self._starred())

    def _noted(self, mark: str) -> TextTable:
        best = [f"{mark} {self._best_is}"] * bool(self._best)
        return self._text._replace(notes=[*best, *self._text.notes])

    def _starred(self) -> TextTable:
        rows = [
            ["*" * ((i, j) in self._best) + entry for j, entry in enumerate(row)]
            for i, row in enumerate(self._text.rows)
        ]
        return self._noted("* marks")._replace(rows=rows)


def _estimate(cell: Results, metric: str, confidence: float) -> Row:
    values, censored = metrics.read(cell, metric)
    if values.dtype == bool:
        found = intervals.share(values.sum(), len(values), confidence, unknown=censored.sum())
    else:
        found = intervals.mean(values, confidence)
    mean, low, high = (None if math.isnan(x) else float(x) for x in found)
    return {"mean": mean, "low": low, "high": high, "final": not censored.any() or mean == math.inf}


def _mark_best(entries: list[Row], larger: bool, rising: bool) -> None:
    """Mark the best final means, unless one that is not final may yet be better."""
    costs = np.array([entry["mean"] for entry in entries], float) * (-1 if larger else 1)
    final = np.array([entry["final"] for entry in entries])
    least = np.where(final | (rising and not larger), costs, -np.inf).min()
    best = final & np.isfinite(costs) & np.isclose(costs, least, rtol=1e-12, atol=0)
    for entry, own in zip(entries, best.tolist(), strict=True):
        entry["best"] = own and len(entries) > 1


def _entry(entry: Row | None, metric: str, mark: str) -> str:
    if entry is None or entry["mean"] is None:
        return "-"
    mean, low, high = entry["mean"], entry["low"], entry["high"]
    if metric in ("failed", "settled"):
        text = f"{number(mean, 2)} {format_interval(low, high, 2)}"
    else:
        text = format_estimate(mean, 0 if high is None else high - mean)
    return mark * (not entry["final"]) + text
