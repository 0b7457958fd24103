"""How results print: the summary, as tables that fit a terminal or a notebook."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from fastrl.results import Results, report
from fastrl.results.report.text import (
    TextTable,
    format_interval,
    format_number,
    render,
    with_headings,
)
from fastrl.results.schema import is_reserved
from fastrl.results.stats.metrics import criteria_of

Row = dict[str, Any]
Format = Callable[[Row], str]
MAX_CELLS = 40

_UNFINISHED = (
    "† Some runs stopped early (see their status), and count with their totals up to that point."
)
_AT_LEAST = "≥ marks a lower bound: some runs may make more mistakes, or have failed."


def text(results: Results, *, most: int | None = MAX_CELLS, width: int | None = None) -> str:
    """The summary of the first `most` cells, as wide as the terminal."""
    return render(*map(_with_env_headings, summary_tables(results.summary(), most)), width=width)


def html(results: Results) -> str:
    """The summary, for a notebook."""
    return "\n".join(map(report.page.table, summary_tables(results.summary(), MAX_CELLS)))


def summary_tables(table: pa.Table, most: int | None = None) -> list[TextTable]:
    """A summary's means, and its sample complexities if any run was scored."""
    if not len(table):
        return [TextTable((), (), "No finished runs.")]
    rows = table.slice(0, most).to_pylist()
    envs, agents, counts = (table[name].unique().to_pylist() for name in ("env", "agent", "runs"))
    if len(envs) == 1:
        named, subject = ["agent"], envs[0]
    elif len(agents) == 1:
        named, subject = ["env"], agents[0]
    else:
        named, subject = ["env", "agent"], f"{len(table):,} cells"
    epsilons = table["epsilon"].unique().drop_null().to_pylist()
    if len(counts) == 1:
        subject += f", {counts[0]:,} run{'s' * (counts[0] > 1)} a cell"
    hidden = len(table) - len(rows)
    left_out = [f"{hidden:,} more cells are in summary()."] if hidden else []

    def text_table(title: str, columns: Mapping[str, Format], notes: list[str]) -> TextTable:
        body = [[*map(row.get, named), *(f(row) for f in columns.values())] for row in rows]
        return TextTable([*named, *columns], body, title, notes, len(named))

    means: dict[str, Format] = {}
    if len(counts) > 1:
        means["runs"] = lambda row: f"{row['runs']:,}"
    steps = table.select(["steps_mean", "steps_low", "steps_high"]).to_pylist()
    if len({r["steps_mean"] for r in steps}) == 1 and not any(_varies(r, "steps") for r in steps):
        subject += f", {format_number(rows[0]['steps_mean'])} steps a run"
        if any(row["episodes_mean"] for row in rows):
            means["episodes"] = _mean("episodes")
    else:
        means["steps"] = _mean("steps")
    averaged = [name[:-5] for name in table.column_names if name.endswith("_mean")]
    recorded = [name for name in averaged if not is_reserved(name)]
    acted = any(row["reward_mean"] is not None for row in rows)  # Not with a generative model.
    shown = *("reward", "regret") * acted, "loss", *recorded
    means |= {name.replace("_", " "): _mean(name) for name in shown}
    notes = [_UNFINISHED] * any(row["unfinished"] for row in rows)
    title = f"{subject}\nMeans ({criteria_of(table)}), with 95% intervals"
    made = [text_table(title, means, notes + left_out)]
    if any(row["quantile"] is not None for row in rows):
        levels = sorted({row["quantile"] for row in rows} - {None})
        heading = f"{levels[0]:.10g} quantile" if len(levels) == 1 else "1 - delta quantile"
        columns: dict[str, Format] = {"mistakes": _mistakes} if acted else {}
        columns |= {"share failed": _failures, heading: _quantile}
        notes = [_AT_LEAST] * any(row["mistakes_is_lower_bound"] for row in rows)
        accuracy = f" at epsilon {epsilons[0]:g}" if len(epsilons) == 1 else ""
        made.append(text_table(f"Sample complexity{accuracy}, with 95% intervals", columns, notes))
    return made


def _with_env_headings(table: TextTable) -> TextTable:
    """Environments as headings above their agents, in place of a column of their own."""
    if table.labels < 2:
        return table
    rows = [[f"On {env}:", *rest] for env, *rest in table.rows]
    return with_headings(table._replace(rows=rows))


def _varies(row: Row, name: str) -> bool:
    """Whether a mean has an interval that is wider than rounding."""
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return low is not None and not math.isclose(low, high)


def _with_error(row: Row, name: str) -> str:
    mean = row[f"{name}_mean"]
    error = f" ±{format_number(row[f'{name}_high'] - mean, 2)}" if _varies(row, name) else ""
    return format_number(mean) + error


def _mean(name: str) -> Format:
    marked = name not in ("loss", "policy_loss", "q_error")
    return lambda row: "†" * bool(marked and row["unfinished"]) + _with_error(row, name)


def _mistakes(row: Row) -> str:
    return "≥" * bool(row["mistakes_is_lower_bound"]) + _with_error(row, "mistakes")


def _failures(row: Row) -> str:
    if row["failed"] is None:
        return "-"
    if row["undecided"] == row["runs"]:
        return "not known"
    ends = format_interval(row["failure_rate_low"], row["failure_rate_high"], 2)
    return f"{'≥' * bool(row['undecided'])}{format_number(row['failure_rate'], 2)} {ends}"


def _quantile(row: Row) -> str:
    if row["quantile"] is None:
        return "-"
    ends = format_interval(row["sample_complexity_low"], row["sample_complexity_high"])
    mark = "≥" * row["sample_complexity_is_lower_bound"]
    return f"{mark}{format_number(row['sample_complexity_quantile'])} {ends}"
