"""`run`: every agent on every environment, for many seeds."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.results import Results, store
from fastrl.results.cell import CellInfo, ids_of
from fastrl.results.chunks import Chunk, ChunkIndex
from fastrl.results.limits import check_memory
from fastrl.results.tables import RunTables, peak_bytes
from fastrl.running import grids
from fastrl.running.cells import CellSettings, CellSpec, Epsilon, checked_cells
from fastrl.running.progress import progress_bar
from fastrl.running.requests import Result
from fastrl.running.scheduling import Scheduler, execute
from fastrl.running.seeds import TOO_MANY_RUNS, checked_seeds
from fastrl.running.workers import checked_n_jobs, local_cores, start_workers
from fastrl.simulation.compiling import load_kernels

Environments = MDP | grids.PerSeed | Iterable[Any]
Agents = Agent | grids.Maker | Callable[[MDP], Agent] | Iterable[Any]

WARNED_CELLS = 5


def run(
    envs: Environments,
    agents: Agents,
    *,
    seeds: int | Iterable[int] | str,
    steps: int | None = None,
    episodes: int | None = None,
    until: str | None = None,
    horizon: int | Iterable[int] | None = None,
    criterion: str | None = None,
    epsilon: Epsilon | Iterable[Epsilon] = None,
    checkpoints: int | Sequence[int] | str = 100,
    keep: str | Iterable[str] = (),
    record: str | Iterable[str] = (),
    leap: bool = True,
    n_jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Results:
    """Run each agent on each environment at each horizon and epsilon, once for each seed.

    Each combination is a cell, and all are checked before any runs. A run depends on its cell and
    its seed alone: never on `n_jobs`, the backend, the other cells or a resume.

    Args:
        envs: An MDP, `per_seed(f)`, or a list of them.
        agents: An agent, a function of the MDP that returns one, `per_seed(f)`, or a list of them.
        seeds: A count N, meaning 0 to N - 1; a sequence of integers; or text such as "0:1000".
        steps, episodes: Budgets. A run ends at the first that it meets.
        until: "settled" ends a run once its policy can never change again, and "stopped" once
            the agent says that it is done.
        horizon: The most steps in an episode, or a list of such limits.
        criterion: What runs are judged by: "discounted", "finite_horizon" or "average". By default
            the second if there is a horizon or the MDP has stages, and otherwise the first.
        epsilon: A policy that is more than this below optimal is a mistake. It may be a function
            of the MDP, or a list. Several share one simulation if the agent does not use them.
        checkpoints: Where curves are recorded: a count (0 for none), a list, "log" or "episode".
        keep: Which of "q", "policy", "visits" and an agent's own arrays to keep for
            `Results.array`.
        record: Further columns of `curves` and `runs`: "loss", "policy_loss", "q_error",
            "policy_regret", or an agent's own `metrics`. They never change a run.
        leap: Whether an agent that waits for m samples may skip ahead, with the same distribution.
        n_jobs: Workers. By default what `joblib.parallel_config` says, or threads on all cores.
        out: A folder in which to save runs as they finish. Those already there are reused.
        progress: Whether to show a bar. By default on a terminal and in a notebook.

    Returns:
        The runs and their curves, ordered by environment, agent, horizon, epsilon and seed.

    Example:
        >>> import fastrl as fr
        >>> agents = fr.grid(fr.agents.QLearning, alpha=[0.1, 0.5])
        >>> results = fr.run(fr.envs.reset_chain(), agents, seeds=10, steps=1000)
        >>> len(results.cells), len(results.runs)
        (2, 20)
    """
    given: dict[str, Any] = {"steps": steps, "episodes": episodes, "until": until, "leap": leap}
    given |= {"criterion": criterion, "checkpoints": checkpoints, "keep": keep, "record": record}
    n_jobs = checked_n_jobs(n_jobs)
    progress = None if progress is None else checks.flag("progress", progress)
    cells = cells_of(envs, agents, seeds, horizon=horizon, epsilon=epsilon, **given)
    return run_cells(cells, n_jobs, out, progress)


def cells_of(
    envs: Any, agents: Any, seeds: Any, *, horizon: Any = None, epsilon: Any = None, **given: Any
) -> list[CellSpec]:
    """The checked cells for these arguments of `run`."""
    env_list = [grids.checked_env(env) for env in grids.listed("envs", envs)]
    agent_list = [grids.checked_agent(agent) for agent in grids.listed("agents", agents)]
    horizons, epsilons = grids.listed("horizon", horizon), grids.listed("epsilon", epsilon)
    grids.check_cells(n_cells := len(env_list) * len(agent_list) * len(horizons) * len(epsilons))
    settings = [CellSettings(value, horizon=h, **given) for h in horizons for value in epsilons]
    return checked_cells(env_list, agent_list, settings, checked_seeds(seeds, n_cells))


def run_cells(
    cells: list[CellSpec],
    n_jobs: int | None,
    out: str | os.PathLike[str] | None,
    progress: bool | None,
) -> Results:
    """The runs of checked cells, which all have the same seeds."""
    _check_memory(cells, in_memory=out is None)
    infos = [cell.info for cell in cells]
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(store.Store(out, infos))
        chunks = list(folder.chunks) if folder else []
        try:
            compute_missing(cells, chunks, folder, n_jobs, progress)
        except KeyboardInterrupt as interrupt:
            if not folder:
                tables = tables_of(infos, chunks)
                vars(interrupt)["results"] = Results(tables.take(tables.positions >= 0))
                interrupt.add_note("This exception's `results` holds the runs that had finished.")
            raise
        tables = tables_of(infos, chunks)
        return Results(folder.finish(tables) if folder else tables)


def compute_missing(
    cells: list[CellSpec],
    chunks: list[Chunk],
    folder: "store.Store | None",
    n_jobs: int | None,
    progress: bool | None,
) -> None:
    """Add the cells' runs that `chunks` lacks to that list, and to the folder."""
    warned: set[int] = set()

    def deliver(result: Result) -> None:
        for chunk in result.chunks.values():
            chunks.append(folder.add(chunk) if folder else chunk)
            advance(len(chunk.keys))
        for cell, messages in result.warnings.items():
            if messages:
                warned.add(cell)
                _warn(cells[cell], messages, len(warned))

    if rows := _missing_rows([cell.info for cell in cells], chunks):
        total, missing = sum(len(cell.info.seeds) for cell in cells), sum(map(len, rows.values()))
        with progress_bar(progress, total, total - missing) as advance:
            workers = start_workers(n_jobs, missing, cells[0].settings.steps)
            if not workers.remote:
                load_kernels((cells[i].example for i in rows), lambda: local_cores(n_jobs))
            execute(Scheduler(cells, rows, workers), workers, deliver)


def tables_of(cells: list[CellInfo], chunks: list[Chunk]) -> RunTables:
    """The cells' runs, as found in the chunks."""
    index = ChunkIndex(chunks)
    return RunTables(cells, index, index.find(ids_of(cells)))


def _check_memory(cells: list[CellSpec], in_memory: bool) -> None:
    n_seeds, size = len(cells[0].info.seeds), peak_bytes([cell.info for cell in cells])
    check_memory(f"The table of {n_seeds * len(cells):,} runs", size, TOO_MANY_RUNS)
    if in_memory:
        size += n_seeds * sum(cell.run_bytes for cell in cells)
        instead = "Pass out= to keep them on disk, or use fewer checkpoints or kept arrays."
        check_memory("These results", size, instead)


def _missing_rows(cells: list[CellInfo], stored: list[Chunk]) -> dict[int, np.ndarray]:
    """The runs to compute, by cell. One that several cells share is computed once."""
    ids = ids_of(cells)
    wanted = np.zeros(len(ids), bool)
    wanted[np.unique(ids, return_index=True)[1]] = True
    if stored:
        wanted &= ~ChunkIndex(stored).has_whole(ids)
    ends = np.cumsum([len(cell.seeds) for cell in cells])
    rows = (row.nonzero()[0] for row in np.split(wanted, ends[:-1]))
    return {cell: missing for cell, missing in enumerate(rows) if len(missing)}


def _warn(cell: CellSpec, messages: list[str], n_warned: int) -> None:
    more = " Further cells' warnings are not shown." * (n_warned == WARNED_CELLS)
    for message in messages if n_warned <= WARNED_CELLS else ():
        warnings.warn(f"{cell.name}: {message}{more}", stacklevel=7)
