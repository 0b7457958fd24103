"""Compiling a call's kernels on all cores.

Numba compiles one function at a time in a process. So kernels that are missing from the cache on
disk are shared with short-lived helper processes, which put them there. A helper imports fastrl
alone, never the caller's script. If one fails in any way, the caller compiles what it left.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fastrl import envs
from fastrl.agents import QLearning
from fastrl.agents.base import Agent
from fastrl.simulation.engine import LOOP, SHARED_KERNELS, Engine
from fastrl.simulation.mdp_tables import step_tables
from fastrl.simulation.settings import Settings, criterion_for
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.cache import writable_folder
from fastrl_kernels.compiler.jit import missing_from_cache
from fastrl_kernels.compiler.notice import announce_compiling
from fastrl_kernels.engine.state import LIMIT

MAX_HELPERS = 8  # Each takes about 0.3 GB.
MAX_SENT_BYTES = 2**26  # A larger cell is not copied to helpers.
_HELPER = "from fastrl.simulation.compiling import serve; serve()"
_SLOWEST_FIRST = LOOP, *SHARED_KERNELS

_loaded: set[Hashable] = set()  # The `kernels_key` of cells whose kernels this process has.

_Job = tuple[Simulation, Engine, int]  # The engine only stands for its types.


def load_kernels(cells: Iterable[Simulation], cores: Callable[[], int]) -> None:
    """Load all that these cells run. What must be compiled is shared among `cores()` processes."""
    new = {cell.kernels_key: cell for cell in cells if cell.kernels_key not in _loaded}
    jobs: dict[Any, _Job] = {}
    missing: list[_Job] = []
    for cell in new.values():
        engine = cell.engine(solved=False)
        for index in LOOP, *engine.shared_kernels, *engine.leap_kernels * cell.expects_leaps:
            kernel, args = engine.kernel(index)
            if kernel not in jobs:
                jobs[kernel] = cell, engine, index
                if missing_from_cache(kernel, args) and _is_small(cell):
                    missing.append(jobs[kernel])
    if missing and sys.executable and not hasattr(sys, "frozen") and writable_folder():
        missing.sort(key=lambda job: _SLOWEST_FIRST.index(job[2]))
        if n_helpers := min(cores() - 1, len(missing), MAX_HELPERS):
            _share(deque(missing), n_helpers)
    for _, engine, index in jobs.values():
        engine.load(index)
    _loaded.update(new)


def compile_agents(agents: Iterable[Agent], cores: int) -> Path:
    """Fill the cache with what the agents' runs use, scored or not, and give its folder."""
    if (folder := writable_folder()) is None:
        raise ValueError("No folder for compiled kernels can be written. Set NUMBA_CACHE_DIR.")
    plain: dict[str, Any] = {"steps": LIMIT}
    scored = plain | {"epsilon": 0.1, "until": "settled"}
    cells = []
    for agent in agents:
        mdp = envs.bandit() if agent.one_state else envs.reset_chain()
        for settings in (plain, scored)[: 1 + agent.states_policy]:
            cells.append(
                Simulation(mdp, agent, Settings.checked(**settings, **criterion_for(agent)))
            )
    load_kernels(cells, lambda: cores)
    for gamma, settings in (0.9, scored), (1.0, plain):  # Each has a solver of its own.
        grid = envs.gridworld(2, gamma=gamma)
        _compile_solver(Simulation(grid, QLearning(), Settings.checked(**settings)))
    return folder


def _is_small(cell: Simulation) -> bool:
    return cell.bytes_per_run + sum(x.nbytes for x in cell.mdp.stacked_outcomes) <= MAX_SENT_BYTES


def _share(jobs: deque[_Job], n_helpers: int) -> None:
    """Work through the jobs with the helpers. This process first compiles the solver."""
    announce_compiling()
    first, busy = jobs[0][0], []
    with contextlib.ExitStack() as stack:
        for _ in range(n_helpers):
            with contextlib.suppress(OSError):
                helper = stack.enter_context(_start_helper())
                busy.append(threading.Lock())
                feeder = threading.Thread(target=_feed, args=(helper, jobs, busy[-1]), daemon=True)
                feeder.start()
                stack.callback(feeder.join)
                stack.callback(helper.kill)
        stack.callback(jobs.clear)
        _compile_solver(first)
        while job := _next(jobs):
            job[1].load(job[2])
        for lock in busy:
            while not lock.acquire(timeout=0.25):  # On Windows only a timed wait sees Ctrl-C.
                pass
            lock.release()


def _compile_solver(cell: Simulation) -> None:
    """Ask the criterion for all that the cell's runs will."""
    step_tables(cell.criterion)
    cell.criterion.losses(np.zeros((0, cell.mdp.n_states), np.int32))
    _ = cell.criterion.uniform_value
    if cell.settings.epsilon:
        cell.criterion.allows_mistakes(cell.settings.epsilon)


def _start_helper() -> "subprocess.Popen[bytes]":
    # With -P it finds modules where this process does, and nowhere else.
    paths = os.pathsep.join(str(path) or "." for path in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _HELPER],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": paths},
    )


def _next(jobs: deque[_Job]) -> _Job | None:
    with contextlib.suppress(IndexError):  # Another thread may take the last one.
        return jobs.popleft()
    return None


def _feed(helper: Any, jobs: deque[_Job], busy: threading.Lock) -> None:
    """Hand over a job each time that the helper says it is ready. It is `busy` while it has one."""
    with contextlib.suppress(Exception):  # The helper may die, or the cell may not pickle.
        ready = helper.stdout.read(1)
        with busy, open(helper.stdin.fileno(), "wb", closefd=False) as pipe:
            while ready and (job := _next(jobs)):
                pickle.dump((job[0], job[2]), pipe)
                pipe.flush()
                ready = helper.stdout.read(1)


def serve() -> None:
    """Be a helper: compile each job that arrives, until the input ends."""
    replies = os.dup(1)
    os.dup2(2, 1)  # An agent's `setup` may print.
    with contextlib.suppress(EOFError):
        while os.write(replies, b"."):
            cell, index = pickle.load(sys.stdin.buffer)
            cell.engine(solved=False).load(index)
