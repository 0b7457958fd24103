"""What the studies share: their keywords, the search's own seeds and folder, and their results."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.atomic import holds_results
from fastrl.results import Results, store
from fastrl.results.cell import CellInfo
from fastrl.results.chunks import Chunk
from fastrl.results.report.export import write_batches
from fastrl.results.report.text import TextTable, format_number, render
from fastrl.results.schema import KEPT, RECORDED
from fastrl.results.stats import metrics
from fastrl.results.store.catalog import checked_folder, merge_cells
from fastrl.results.tables import RunTables
from fastrl.running import grids, sweep
from fastrl.running.cells import CellSpec
from fastrl.running.progress import progress_bar
from fastrl.running.seeds import checked_seeds
from fastrl.running.workers import checked_n_jobs
from fastrl.simulation.simulation import Simulation, hash_of

FOLDER = "search"
TRIALS = "trials.csv"
FIRST_SEED = 2**30  # A search's seeds begin below twice this, so that any generator takes them.

Row = dict[str, Any]


class StudyResults(Results):
    """The runs of what a study chose, from seeds that its search never used.

    Attributes:
        chosen: A row for each cell: what was chosen, and how it did in these runs.
        search: A row for each thing that the search tried, and how it did there.
    """

    def __init__(self, tables: RunTables, title: str, chosen: pa.Table, search: pa.Table) -> None:
        super().__init__(tables)
        self.chosen, self.search, self._title = chosen, search, title

    def choices(self) -> str:
        """`chosen`, as it is printed."""
        return render(self._chosen_text())

    def _chosen_text(self) -> TextTable:
        """An environment that all rows share goes in the title."""
        table, title = self.chosen, self._title
        if len(envs := table["env"].unique()) == 1:
            table, title = table.drop_columns("env"), f"{envs[0]}\n{title}"
        rows = [
            [value if isinstance(value, str) else format_number(value) for value in row.values()]
            for row in table.to_pylist()
        ]
        header = [name.replace("_", " ") for name in table.column_names]
        return TextTable(header, rows, title, labels=header.index("agent") + 1)

    def __repr__(self) -> str:
        return f"{self.choices()}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        from fastrl.results.report import page

        return f"{page.table(self._chosen_text())}\n{super()._repr_html_()}"


class Search:
    """Runs a study's trials, within a `with` block, and then its final cells.

    Args:
        seeds: Those of the final runs.
        metric: What the trials are judged by. It is recorded if it has to be.
        keywords: The other keywords of `run`.
    """

    def __init__(self, seeds: Any, metric: str | None, keywords: Mapping[str, Any]) -> None:
        valid = inspect.signature(sweep.run).parameters
        self.options = {checks.choice("keyword", k, valid): v for k, v in keywords.items()}
        self.seeds = checked_seeds(seeds, 1)
        out, progress = self.options.pop("out", None), self.options.pop("progress", None)
        self._out = None if out is None else checked_folder(out)
        self._progress = None if progress is None else checks.flag("progress", progress)
        self._n_jobs = checked_n_jobs(self.options.pop("n_jobs", None))
        for name in ("horizon", "epsilon"):
            self.options[name] = grids.listed(name, self.options.get(name))
        horizons, epsilons = self.options["horizon"], self.options["epsilon"]
        self.axes = [{"horizon": h, "epsilon": value} for h in horizons for value in epsilons]
        if not isinstance(metric, str | None):
            raise TypeError(f"metric must be the name of a column, not {metric!r}.")
        self._metric = metric
        self._recorded = [] if metric is None or metric in metrics.METRICS else [metric]
        self._exits = ExitStack()
        self._folder: store.Store | None = None
        self._stored: dict[int, list[Chunk]] = defaultdict(list)  # By the keys of their runs.
        self._tried: list[CellInfo] = []

    def __enter__(self) -> Self:
        if self._out:
            if not holds_results(self._out):
                with store.Store(self._out, []):  # Refuses a folder that holds something else.
                    pass
            self._folder = self._exits.enter_context(store.Store(self._out / FOLDER, []))
            for chunk in self._folder.chunks:
                for key in np.unique(chunk.keys).tolist():
                    self._stored[key].append(chunk)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stored.clear()
        self._exits.__exit__(*error)

    def show_progress(self, total: int) -> Any:
        """Show a bar until the block ends. Returns a function that counts finished searches."""
        return self._exits.enter_context(progress_bar(self._progress, total, 0, "Searches"))

    def unused_seeds(self, start: int, count: int) -> np.ndarray:
        """A stretch of the search's own seeds, which follow from the first of the final ones."""
        first = FIRST_SEED + hash_of(int(self.seeds[0])) % FIRST_SEED
        later = self.seeds[self.seeds >= first] - first
        ranks = np.arange(start, start + count)
        return first + ranks + np.searchsorted(later - np.arange(len(later)), ranks, side="right")

    def given(self, envs: Any, agents: Any, **changes: Any) -> list[CellSpec]:
        """The cells as the caller gave them, checked on one seed and in the order of `run`."""
        cells = sweep.cells_of(envs, agents, self.seeds[:1], **self.options | changes)
        for cell in cells if self._recorded else ():
            offered = [*metrics.METRICS, *RECORDED, *simulation_of(cell).metrics]
            checks.choice("metric", self._metric, offered)
        return cells

    def trials(self, envs: Any, agents: Any, seeds: Any, **changes: Any) -> list[CellSpec]:
        """Cells without the curves and arrays that only the final runs need."""
        bare = {"checkpoints": 0, "keep": (), "record": self._recorded}
        return sweep.cells_of(envs, agents, seeds, **self.options | bare | changes)

    def final(self, given: CellSpec, agent: Any, label: str, **changes: Any) -> CellSpec:
        """The final cell of an agent in place of a checked cell's, with one horizon and epsilon.

        It leaves out what only other agents have to record or keep.
        """
        own = simulation_of(given)
        record = [*own.settings.record, *self._recorded]
        changes["record"] = [x for x in record if x in (*RECORDED, *own.metrics)]
        changes["keep"] = [x for x in own.settings.keep if x in (*KEPT, *own.own_arrays)]
        (cell,) = sweep.cells_of(given.env, agent, self.seeds, **self.options | changes)
        return relabelled(cell, given.info.env, label)

    def run(self, cells: list[CellSpec], shown: bool = False) -> list[Results]:
        """Each trial's runs. Those that the folder holds are reused. `shown` allows a bar."""
        infos = [cell.info for cell in cells]
        keys = {key for info in infos for key in np.unique(info.run_keys).tolist()}
        chunks = list(dict.fromkeys(c for key in keys for c in self._stored.get(key, ())))
        sweep.compute_missing(cells, chunks, self._folder, self._n_jobs, shown and self._progress)
        if self._folder:
            self._tried = merge_cells(self._tried, infos)
        return Results(sweep.tables_of(infos, chunks)).cells

    def save(self, trials: Iterable[Row]) -> pa.Table:
        """After the block, store the search so that it can be loaded. Returns its table."""
        table = pa.Table.from_pylist(list(trials))
        if self._out:
            with store.Store(self._out / FOLDER, self._tried) as folder:
                folder.finish(sweep.tables_of(self._tried, folder.chunks))
                write_batches(folder.folder / TRIALS, table.schema, table.to_batches(), table)
        return table

    def finish(self, cells: list[CellSpec]) -> Results:
        """The final runs."""
        return sweep.run_cells(cells, self._n_jobs, self._out, self._progress)


def simulation_of(cell: CellSpec) -> Simulation:
    """That of a cell's first seed."""
    return cell.simulations(np.array([0]), last=False)[0][0]


def relabelled(cell: CellSpec, env: str | None = None, agent: str | None = None) -> CellSpec:
    """The cell, under other labels."""
    cell.info = replace(cell.info, env=env or cell.info.env, agent=agent or cell.info.agent)
    return cell


def study_results(
    results: Results, title: str, chosen: Sequence[Row], search: pa.Table
) -> StudyResults:
    """The final runs, with a row of `chosen` for each of their cells."""
    labels = [{"env": cell.env, "agent": cell.agent} for cell in results._tables.cells]
    rows = [own | row for own, row in zip(labels, chosen, strict=True)]
    return StudyResults(results._tables, title, pa.Table.from_pylist(rows), search)
