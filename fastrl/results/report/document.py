"""One self-contained HTML page about some results."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pyarrow as pa
from matplotlib.figure import Figure

from fastrl.results import Results
from fastrl.results.plots.figures import MAX_PANELS, MAX_ROWS, panel_column
from fastrl.results.plots.maps import KEPT_FOR
from fastrl.results.report import display, overall, page
from fastrl.results.report.text import TextTable
from fastrl.results.stats import metrics

MAX_MAPS = 12
MAX_AGENTS, MAX_RESAMPLED_RUNS = 8, 20_000  # For the statistics over all environments.
_PANELS_A_FIGURE = 12


def write_report(results: Results, target: Path, title: str) -> Path:
    """See `Results.report`."""
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is an HTML page, so its name must end in .html, not {target}.")
    metrics.cells_of(results)
    page.write(target, title, _blocks(results))
    return target


def _blocks(results: Results) -> Iterator[str]:
    table = results.summary()
    yield from map(page.table, display.summary_tables(table))
    column = panel_column(results)
    titles = table[column].unique().to_pylist()
    if len(titles) > MAX_PANELS:
        yield page.paragraph(f"The plots show the first {MAX_PANELS} of {len(titles):,} {column}s.")
    parts = [
        results.select(**{column: titles[first : first + _PANELS_A_FIGURE]})
        for first in range(0, min(len(titles), MAX_PANELS), _PANELS_A_FIGURE)
    ]
    sections = {
        "Over all environments": list(_overall(results)),
        "Learning curves": [block for part in parts for block in _curves(part)],
        "Runs": [block for part in parts for block in _boxes(part, column)],
        "Maps": list(_maps(results)),
        "Settings": [page.table(_settings(results)), page.table(_parameters(table))],
    }
    for heading, blocks in sections.items():
        yield from [page.heading(heading), *blocks] if blocks else ()


def _overall(results: Results) -> Iterator[str]:
    """Scores by the first metric that can be normalised, if there are several environments."""
    envs, agents = (len(results.runs[column].unique()) for column in ("env", "agent"))
    if envs < 2:
        return
    if agents > MAX_AGENTS or len(results) > MAX_RESAMPLED_RUNS:
        limits = f"{MAX_AGENTS} agents and {MAX_RESAMPLED_RUNS:,} runs"
        yield page.paragraph(f"Not computed for more than {limits}. Call aggregate().")
        return
    for metric in ("regret", "loss"):
        try:
            table = results.aggregate(metric)
        except ValueError as error:
            refusal = error
            continue
        yield page.table(overall.aggregate(table, metric, "iqm", normalize=True))
        bands = "With 95% bootstrap intervals."
        yield _figure(f"Performance profiles. {bands}", results.plot_profile, metric)
        if agents > 1:
            caption = f"The probability of improvement. {bands}"
            yield _figure(caption, results.plot_improvement, metric=metric)
        return
    yield page.paragraph(f"Not computed. {refusal}")


def _curves(results: Results) -> Iterator[str]:
    if not (cells := [cell for cell in results.cells if cell.n_points]):
        return
    drawable, band = _joined(results, cells), "The mean over runs, with its 95% interval."
    for metric in _metrics(results, "reward", "regret", "mistakes"):
        yield _figure(f"Cumulative {metric}. {band}", drawable.plot, metric)
        if metric == "reward":
            per = "episode" if all(c.settings.get("episodes") for c in drawable.cells) else "step"
            yield _figure(f"Reward per {per}. {band}", drawable.plot, metric, per=per)
    for metric in drawable.recorded:
        asked = [cell for cell in cells if metric in cell.settings.get("record", ())]
        if having := [cell for cell in asked if metrics.is_measured(cell, metric)]:
            caption = f"The recorded {metric.replace('_', ' ')}. {band}"
            yield _figure(caption, _joined(results, having).plot, metric)


def _boxes(results: Results, column: str) -> Iterator[str]:
    if len(results.cells) > MAX_ROWS * len(results.runs[column].unique()):
        return
    for metric in _metrics(results, "reward", "sample_complexity"):
        caption = f"The {metric.replace('_', ' ')} of each run: quartiles, whiskers and outliers."
        yield _figure(caption, results.boxplot, metric)


def _maps(results: Results) -> Iterator[str]:
    captions = {
        "value": "The final value of each state, as the agent estimates it. The mean over runs.",
        "policy": "The final policy. An arrow is as long as the share of runs that take its move.",
        "visits": "Visits to each square. The mean over runs.",
    }
    for what, caption in captions.items():
        kept = KEPT_FOR[what]
        cells = [c for c in results.cells if c.layout and kept in c.settings.get("keep", ())]
        more = f" The first {MAX_MAPS} of {len(cells):,} cells." * (len(cells) > MAX_MAPS)
        if cells:
            yield _figure(caption + more, _joined(results, cells[:MAX_MAPS]).plot_map, what)


def _metrics(results: Results, *names: str) -> list[str]:
    """Those that were measured. Rewards say little about runs that each end when they settle."""
    skipped = "reward" if results.settings.get("until") == "settled" else None
    return [m for m in names if m != skipped and metrics.is_measured(results, m)]


def _joined(results: Results, cells: list[Results]) -> Results:
    return results.select(cell=[metrics.constant(cell, "cell") for cell in cells])


def _figure(caption: str, draw: Callable[..., Any], *arguments: Any, **options: Any) -> str:
    # Not pyplot's, which would open windows and stay in memory. At this size it grows as needed.
    picture = Figure(mpl.rcParamsDefault["figure.figsize"])
    try:
        draw(*arguments, ax=picture, **options)
    except ValueError as refusal:
        return page.paragraph(f"{caption.partition('.')[0]}: not drawn. {refusal}")
    return page.image(page.png(picture), caption)


def _settings(results: Results) -> TextTable:
    given = {name: value for name, value in results.settings.items() if value not in (None, [])}
    seeds = results.runs["seed"].unique().to_numpy()
    given["seeds"] = f"{len(seeds):,}, from {seeds.min()} to {seeds.max()}"
    rows = [[name, _brief(value)] for name, value in given.items()]
    return TextTable(["setting", "value"], rows, labels=2)


def _parameters(table: pa.Table) -> TextTable:
    def listed(row: dict[str, Any], prefix: str, *others: str) -> str:
        names = [*others, *(name for name in row if name.startswith(prefix))]
        held = {name.removeprefix(prefix): row[name] for name in names if row[name] is not None}
        return ", ".join(f"{name}={_brief(value)}" for name, value in held.items())

    sizes = ("n_states", "n_actions", "gamma")
    rows = [
        [row["env"], listed(row, "env_", *sizes), row["agent"], listed(row, "agent_"), row["cell"]]
        for row in table.to_pylist()
    ]
    return TextTable(["env", "parameters", "agent", "parameters", "cell"], rows, labels=5)


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value[:10]))}{', ...' * (len(value) > 10)}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
