"""The object that `run` and `load` return."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.results import plots, report, stats, store
from fastrl.results.cell import CellInfo
from fastrl.results.chunks import POINT_BYTES, with_schema
from fastrl.results.kept import kept_array
from fastrl.results.limits import check_memory
from fastrl.results.schema import KEPT
from fastrl.results.tables import RunTables

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    Target = Axes | Figure | None


class Results:
    """The runs of some cells, ordered by cell and seed. `fr.run` and `fr.load` return one.

    A cell is one environment and one agent at one epsilon. The methods' examples use these:

    >>> maze = fr.envs.maze("S.#\\n..G")
    >>> agents = [fr.agents.QLearning(label="slow"), fr.agents.QLearning(alpha=0.5, label="fast")]
    >>> results = fr.run(maze, agents, seeds=10, steps=1000, keep="q")
    """

    def __init__(self, tables: RunTables) -> None:
        self._tables = tables

    @property
    def runs(self) -> pa.Table:
        """A row for each run."""
        return self._tables.runs

    @cached_property
    def curves(self) -> pa.Table:
        """A row for each checkpoint of each run. `iter_curves` reads it piece by piece."""
        labels = max((len(cell.env) + len(cell.agent) for cell in self._tables.cells), default=0)
        check_memory(
            f"A flat table of {self.n_points:,} curve rows",
            self.n_points * (POINT_BYTES + 8 * len(self.recorded) + 36 + labels),
            "Read it with iter_curves(), or select() fewer runs. Summaries and plots need neither.",
        )
        return pa.Table.from_batches(self.iter_curves(), self.curves_schema)

    @property
    def curves_schema(self) -> pa.Schema:
        """The columns of `curves`, without building it."""
        return self._tables.curves_schema

    @property
    def recorded(self) -> list[str]:
        """The columns that `record=` added. They are null in cells that did not record them."""
        return list(self._tables.recorded)

    @property
    def n_points(self) -> int:
        """The number of rows in `curves`, without building it."""
        return int(self._tables.points.sum())

    @cached_property
    def cells(self) -> list["Results"]:
        """A `Results` for each cell, in order."""
        return list(map(Results, self._tables.by_cell()))

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of `run`. One that differs between cells is a list of its values."""
        found: dict[str, list[Any]] = {}
        for cell in self._tables.cells:
            for name, value in cell.settings.items():
                if value not in found.setdefault(name, []):
                    found[name].append(value)
        return {name: values[0] if len(values) == 1 else values for name, values in found.items()}

    @property
    def layout(self) -> Any:
        """Where the states of the one cell lie on a grid, or None."""
        return self._only_cell("layout").layout

    def iter_curves(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Read `curves` in order, without holding all of it.

        Args:
            columns: Those to read. By default all.

        Returns:
            Batches of whole runs, each of a few megabytes.

        >>> sum(len(batch) for batch in results.iter_curves(["step", "reward"]))
        2000
        """
        whole = self.curves_schema
        names = [checks.choice("column", name, whole.names) for name in columns or whole.names]
        self._refuse_lost("curves", "curves")
        schema = pa.schema(map(whole.field, names))
        batches = (self._tables.curves(rows, names) for rows in self._tables.slices())
        return (with_schema(batch, schema) for batch in batches if len(batch))

    def select(self, **columns: Any) -> "Results":
        """Choose runs by the values in their columns.

        Args:
            **columns: For each, a value, or a list or range of the values allowed.

        Returns:
            The runs that match in every column. There must be some.

        >>> len(results.select(agent="fast", seed=range(3)))
        3
        """
        chosen = np.ones(len(self), bool)
        for name, wanted in columns.items():
            column = self.runs[checks.choice("column", name, self.runs.column_names)]
            chosen &= _matches(name, column, wanted)
        if not chosen.any():
            asked = " and ".join(f"{name}={value!r}" for name, value in columns.items())
            raise ValueError(f"No run has {asked}.")
        return Results(self._tables.take(chosen))

    def array(self, name: str) -> np.ndarray:
        """Read what `keep=` kept of the runs of one cell.

        Args:
            name: "q", "visits", "policy", or one of the agent's own arrays.

        Returns:
            An array of shape (runs, S, A), or (runs, S) for "policy". Values and policies that
            depend on the stage are (runs, H, S, A) and (runs, H, S). An agent's own array has its
            shape and type, after an axis for the runs.

        >>> results.select(agent="fast").array("q").shape
        (10, 5, 4)
        """
        kept = (name for cell in self._tables.cells for name in cell.settings.get("keep", ()))
        checks.choice("array", name, dict.fromkeys([*KEPT, *kept]))
        cell = self._only_cell("array")
        if name not in cell.settings.get("keep", ()):
            raise ValueError(f"These runs did not keep {name!r}. Run them with keep=[{name!r}].")
        self._refuse_lost("kept", "kept arrays")
        return kept_array(self._tables, name)

    def agent(self, label: str | None = None) -> Any:
        """Get back an agent. After `fr.load`, a class of your own must be imported first.

        Args:
            label: The agent's, unless there is only one.

        Returns:
            The agent, with its parameters.

        >>> results.agent("fast").alpha
        0.5
        """
        labels = dict.fromkeys(cell.agent for cell in self._tables.cells)
        if label is None and len(labels) > 1:
            raise ValueError(f"Say which agent: {', '.join(labels)}.")
        label = checks.choice("agent", next(iter(labels), "") if label is None else label, labels)
        cells = [cell for cell in self._tables.cells if cell.agent == label]
        if len({cell.agent_id for cell in cells}) > 1:
            raise ValueError(
                f"Agent {label!r} differs between environments. Choose one with select(env=...)."
            )
        if cells[0].learner is None:
            raise ValueError(f"Agent {label!r} differs from seed to seed. Call its function.")
        return store.agent_from_json(cells[0].learner)

    def summary(self, *, confidence: float = 0.95, delta: float | None = None) -> pa.Table:
        """Compute each cell's means, failure rate and quantile of sample complexity.

        No run is dropped. An unfinished one counts with its totals so far, a failed one as an
        infinite sample complexity, and the `*_is_lower_bound` columns say where that matters.

        Args:
            confidence: That of every interval.
            delta: The quantile is 1 - delta. By default the agent's own `delta`, or else 0.05.

        Returns:
            A row for each cell, with the columns that docs/results.md lists. What was not
            measured is null.

        >>> results.summary().select(["agent", "runs", "steps_mean"]).to_pylist()[0]
        {'agent': 'slow', 'runs': 10, 'steps_mean': 1000.0}
        """
        return stats.summarize(self, confidence, delta)

    def table(
        self, metric: str = "regret", *, better: str | None = None, confidence: float = 0.95
    ) -> "report.MeansTable":
        """Tabulate environments by agents, as mean and interval, with the best in each row marked.

        Args:
            metric: A numeric column of `runs`.
            better: "larger" or "smaller". By default larger for reward, and smaller for costs.
            confidence: That of each interval.

        Returns:
            A table to print, with `to_latex()`, `to_markdown()` and its numbers as `values`.

        >>> results.table("regret").values["best"].to_pylist()
        [False, True]
        """
        return report.MeansTable(self, metric, better, confidence)

    def compare(
        self, a: Any = None, b: Any = None, metric: str = "reward", *, confidence: float = 0.95
    ) -> "stats.Comparison | stats.Comparisons":
        """Test differences of cells' means: paired if they share seeds, or else by Welch.

        Args:
            a, b: Each picks cells: an agent or an environment or its label, a `cell` hash, a dict
                of arguments for `select`, or a `Results`. Several are paired by environment, or
                else by agent. None stands for each of the other agents.
            metric: A numeric column of `runs`. It must be finite and final in every run.
            confidence: That of the intervals, all together.

        Returns:
            The mean in `a` minus that in `b`, with its interval and p-value. For several pairs of
            cells, a sequence of these that is corrected for their number.

        >>> results.compare("fast", "slow", "regret").test
        'paired t-test'
        """
        return stats.compare(self, a, b, metric, confidence)

    def aggregate(
        self,
        metric: str,
        stat: str = "iqm",
        normalize: bool = True,
        *,
        confidence: float = 0.95,
        resamples: int = 10_000,
    ) -> pa.Table:
        """Score each agent over all environments, with a stratified bootstrap interval.

        Args:
            metric: A numeric column of `runs`. It must be final in every run.
            stat: "iqm", the mean of the middle half of all runs, or the "median" or the "mean" of
                the environments' means (Agarwal et al. 2021, Section 4.3).
            normalize: Whether the uniform policy scores 0, and an optimal one 1.
            confidence: That of each interval.
            resamples: Those of the bootstrap.

        Returns:
            A row for each `agent`, with `value`, `low` and `high`.

        >>> results.aggregate("loss").column_names
        ['agent', 'value', 'low', 'high']
        """
        return stats.aggregate(self, metric, stat, normalize, confidence, resamples)

    def performance_profile(
        self,
        metric: str,
        thresholds: "ArrayLike | None" = None,
        normalize: bool = True,
        *,
        better: str | None = None,
        confidence: float = 0.95,
        resamples: int = 2000,
    ) -> pa.Table:
        """Compute each agent's share of runs that score better than each threshold.

        Args:
            metric, normalize, confidence, resamples: As in `aggregate`.
            thresholds: By default up to 200 that cover all scores.
            better: As in `table`. A normalised score is better if larger.

        Returns:
            A row for each `agent` and `threshold`, with `value`, `low` and `high`.

        >>> len(results.performance_profile("loss", [0.5, 0.9]))
        4
        """
        options = normalize, better, confidence, resamples
        return stats.performance_profile(self, metric, thresholds, *options)

    def probability_of_improvement(
        self,
        a: Any = None,
        b: Any = None,
        metric: str = "reward",
        *,
        better: str | None = None,
        confidence: float = 0.95,
        resamples: int = 2000,
    ) -> pa.Table:
        """Compute how likely a run of `a` is to beat a run of `b`, on a random environment.

        Args:
            a, b: Agents, or their labels. None stands for each of the others.
            metric, confidence, resamples: As in `aggregate`.
            better: As in `table`.

        Returns:
            A row for each pair `a` and `b`, with `value`, `low` and `high`. A tie counts as half.

        >>> results.probability_of_improvement("fast", "slow", "steps")["value"].to_pylist()
        [0.5]
        """
        return stats.probability_of_improvement(self, metric, a, b, better, confidence, resamples)

    def scaling(
        self,
        metric: str = "sample_complexity",
        by: str = "n_states",
        stat: str | float = "median",
        *,
        confidence: float = 0.95,
        ignore: Iterable[str] = (),
        within: tuple[float | None, float | None] | None = None,
    ) -> "stats.Scaling":
        """Fit a power law for each agent, by least squares through one point for each cell.

        A point that is not final, infinite or zero is refused by name, and so are cells that differ
        in something besides `by` and `env_seed`.

        Args:
            metric: A numeric column of `runs`, or an agent's parameter such as "agent_m".
            by: A numeric column, or "effective_horizon" for 1 / (1 - gamma). "step" or "episode"
                fits each cell's own curve, through its checkpoints.
            stat: "median", "mean", or the level of a quantile.
            confidence: That of the intervals.
            ignore: Columns or settings that may differ too, such as a tag that follows from `by`.
            within: The least and the greatest value of `by` to use. None leaves an end open.

        Returns:
            The fits, whether each is a power law, their points and the slopes between those.

        >>> results.scaling("episodes", by="agent_alpha").points["x"].to_pylist()
        [0.1, 0.5]
        """
        return stats.fit_scaling(self, metric, by, stat, confidence, ignore, within)

    def plot(
        self,
        metric: str | None = None,
        *,
        per: str | None = None,
        window: int | None = None,
        x: str | None = None,
        stat: str = "mean",
        band: str | tuple[float, float] | None = "interval",
        confidence: float = 0.95,
        xscale: str | None = None,
        yscale: str | None = None,
        math: bool = False,
        ax: "Target" = None,
    ) -> "Axes":
        """Draw each cell's learning curve, with a panel for each environment.

        No run is left out. Where some have stopped, a cumulative curve holds their last totals and
        is dotted, and a rate ends at a cross.

        Args:
            metric: "reward", "regret", "mistakes" or what was recorded. By default mistakes for
                scored runs that went on until settled, and otherwise reward.
            per: "step" or "episode" draws the mean gain in each, in place of the cumulative total.
            window: Takes that mean over so many steps or episodes, not between checkpoints.
            x: "step" or "episode". By default `per`, or else what the budget counts.
            stat: "mean" or "median", over the runs.
            band: "interval" (of that statistic, at each point), "std" (one standard deviation),
                "quartiles", the levels of two quantiles, such as (0.1, 0.9), or None.
            confidence: That of the interval.
            xscale, yscale: "linear", "log" or "symlog". By default they suit the checkpoints.
            math: Whether what stands between dollar signs in a label is mathematics.
            ax: Axes for all cells, or an empty Figure to fill. By default a new pyplot figure.

        Returns:
            The first Axes, whose `.figure` holds all panels.

        >>> results.plot("reward", per="step").get_ylabel()
        'reward per step'
        """
        options = stat, band, confidence, xscale, yscale, math, ax
        return plots.plot_curves(self, metric, per, window, x, *options)

    def boxplot(
        self,
        metric: str = "reward",
        *,
        by: str | None = None,
        xscale: str | None = None,
        math: bool = False,
        ax: "Target" = None,
    ) -> "Axes":
        """Draw a box for each cell, with whiskers to the last runs within 1.5 interquartile ranges.

        A box is hatched if some values are not final, and runs off the axis towards infinite ones.

        Args:
            metric: A numeric column of `runs`.
            by: A column whose values name the boxes, in place of the cells' labels.
            xscale: "linear", "log" or "symlog". By default it suits the values.
            math, ax: As in `plot`.

        Returns:
            The first Axes, whose `.figure` holds all panels.

        >>> results.boxplot("regret").figure.savefig("regret.png")
        """
        return plots.plot_boxes(self, metric, by, xscale, math, ax)

    def plot_map(self, what: str = "value", *, math: bool = False, ax: "Target" = None) -> "Axes":
        """Draw each cell's mean over runs on its task's grid. One environment has one scale.

        Args:
            what: "value" (the largest final Q; needs `keep="q"`), "visits", or "policy": an arrow
                for each move, as long as the share of runs that end on it, and a dot for other
                actions. Where no run acted, the arrows show only how ties were broken.
            math, ax: As in `plot`. One Axes holds one map.

        Returns:
            The first Axes, whose `.figure` holds all panels.

        >>> results.plot_map("value").figure.savefig("values.png")
        """
        return plots.plot_maps(self, what, math, ax)

    def plot_aggregate(
        self,
        metric: str,
        stat: str | Sequence[str] = "iqm",
        normalize: bool = True,
        *,
        math: bool = False,
        ax: "Target" = None,
        **options: Any,
    ) -> "Axes":
        """Draw each agent's `aggregate` as a mark within its interval.

        Args:
            metric, stat, normalize, **options: As in `aggregate`. Several stats get a panel each.
            math, ax: As in `plot`.

        Returns:
            The first Axes, whose `.figure` holds all panels.

        >>> results.plot_aggregate("loss", ["iqm", "mean"]).figure.savefig("scores.pdf")
        """
        return plots.plot_aggregate(self, metric, stat, normalize, math, ax, options)

    def plot_profile(
        self,
        metric: str,
        *,
        normalize: bool = True,
        math: bool = False,
        ax: "Target" = None,
        **options: Any,
    ) -> "Axes":
        """Draw each agent's `performance_profile`, with its interval at each threshold.

        Args:
            metric, normalize, **options: As in `performance_profile`.
            math, ax: As in `plot`.

        Returns:
            The Axes.

        >>> results.plot_profile("loss").get_ylabel()
        'share of runs above it'
        """
        return plots.plot_profile(self, metric, normalize, math, ax, options)

    def plot_improvement(
        self,
        a: Any = None,
        b: Any = None,
        metric: str = "reward",
        *,
        math: bool = False,
        ax: "Target" = None,
        **options: Any,
    ) -> "Axes":
        """Draw each pair's `probability_of_improvement` as a mark within its interval.

        Args:
            a, b, metric, **options: As in `probability_of_improvement`.
            math, ax: As in `plot`.

        Returns:
            The Axes.

        >>> results.plot_improvement(metric="regret").figure.savefig("improvement.pdf")
        """
        return plots.plot_improvement(self, a, b, metric, math, ax, options)

    def report(self, path: str | os.PathLike[str], *, title: str = "fastrl results") -> Path:
        """Write the summary, curves, box plots, maps and settings as one self-contained page.

        Args:
            path: A name that ends in .html.
            title: The page's heading.

        Returns:
            The path.

        >>> results.report("maze.html", title="A small maze").name
        'maze.html'
        """
        return report.write_report(self, Path(path).expanduser(), title)

    def export(
        self,
        path: str | os.PathLike[str],
        table: str | None = None,
        *,
        metric: str | None = None,
        math: bool = False,
    ) -> Path:
        """Write a table for other tools, or `table(metric)` for a paper. Curves are streamed.

        Args:
            path: A name that ends in .parquet, .csv or .arrow, or in .tex or .md. In a CSV, text
                that a spreadsheet would run as a formula gains a leading apostrophe.
            table: "runs", "curves" or "summary". By default the one that the file is named after,
                and otherwise "runs".
            metric: For .tex and .md, in place of `table`. By default "regret".
            math: For those, whether what stands between dollar signs in a label is mathematics.

        Returns:
            The path.

        >>> results.export("curves.csv").read_text().count("\\n")
        2001
        """
        return report.write_table(self, Path(path).expanduser(), table, metric, math)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Store these runs, as if the call that made them had been given `out=`.

        Args:
            folder: A new or empty folder, or one of results, whose earlier runs are kept.

        >>> results.save("study")
        """
        with store.Store(folder, self._tables.cells) as opened:
            opened.finish(self._tables)

    def __len__(self) -> int:
        return len(self._tables.positions)

    def __repr__(self) -> str:
        return report.display.text(self)

    def _repr_html_(self) -> str:
        return report.display.html(self)

    def _refuse_lost(self, table: str, what: str) -> None:
        if count := self._tables.lost(table):
            raise ValueError(
                f"{count:,} of these {len(self):,} runs have no {what}, since {table}.arrow was "
                "deleted or damaged. Repeat the call that made them, to compute them again."
            )

    def _only_cell(self, what: str) -> CellInfo:
        if len(self._tables.cells) != 1:
            raise ValueError(
                f"`{what}` needs one cell, and these results have {len(self._tables.cells)}. "
                "Choose one with select(env=..., agent=...)."
            )
        return self._tables.cells[0]


def _matches(name: str, column: pa.ChunkedArray, wanted: Any) -> np.ndarray:
    """Which rows hold the wanted value, or one of several. A label that none holds is an error."""
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    values = list(wanted) if several else [wanted]
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    present = encoded.dictionary.to_pylist()
    if pa.types.is_string(column.type):
        values = [v if v is None else str(getattr(v, "label", v)) for v in values]
        if name in ("cell", "env", "agent"):
            values = [checks.choice(name, value, present) for value in values]
    allowed = set(values)
    return np.array([value in allowed for value in present], bool)[encoded.indices.to_numpy()]
