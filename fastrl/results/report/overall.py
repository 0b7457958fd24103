"""How statistics over all environments print."""

import pyarrow as pa

from fastrl.results.report.text import TextTable, format_interval, format_number
from fastrl.results.stats import scores
from fastrl.results.stats.aggregates import STATS

_SCALE = "The uniform policy scores 0, and an optimal one 1."


def aggregate(
    table: pa.Table, metric: str, stat: str, normalize: bool, confidence: float = 0.95
) -> TextTable:
    """The table of `Results.aggregate`."""
    title = f"The {STATS[stat]} of {scores.name_of(metric, normalize)} over all environments"
    return _estimates(table, title, confidence)._replace(notes=[_SCALE] * normalize)


def profile(table: pa.Table, metric: str, normalize: bool, confidence: float = 0.95) -> TextTable:
    """The table of `Results.performance_profile`."""
    title = (
        f"The share of runs whose {scores.name_of(metric, normalize)} is better than a threshold"
    )
    return _estimates(table, title, confidence)._replace(notes=[_SCALE] * normalize)


def improvement(table: pa.Table, metric: str, confidence: float = 0.95) -> TextTable:
    """The table of `Results.probability_of_improvement`."""
    words = scores.name_of(metric, False)
    title = f"The probability that a run of a has a better {words} than a run of b"
    return _estimates(table, title, confidence)


def _estimates(table: pa.Table, title: str, confidence: float) -> TextTable:
    rows = []
    for row in table.to_pylist():
        *entries, low, high = row.values()
        texts = [x if isinstance(x, str) else format_number(x) for x in entries]
        rows.append([*texts, "-" if low is None else format_interval(low, high, 4)])
    header = [*table.column_names[:-2], f"{100 * confidence:g}% interval"]
    return TextTable(header, rows, title, labels=table.schema.types.count(pa.string()))
