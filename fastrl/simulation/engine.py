"""Driving the compiled loop over a batch of seeds."""

import functools
import inspect
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl.simulation.layout import StateLayout
from fastrl.simulation.loops import Loops
from fastrl.simulation.settings import MOST_CHECKPOINTS
from fastrl_kernels.compiler.diagnostics import explain_failure
from fastrl_kernels.compiler.function_pointers import pointer_to
from fastrl_kernels.compiler.interrupts import poll
from fastrl_kernels.compiler.jit import compiled, records, shared
from fastrl_kernels.engine import state
from fastrl_kernels.engine.state import (
    Copies,
    Curves,
    EnvTables,
    Lane,
    LaneMemory,
    Output,
    RunConfig,
    Snapshots,
)
from fastrl_kernels.leaping.episodes import leap_episodes
from fastrl_kernels.leaping.leap import leap
from fastrl_kernels.leaping.stationary import leap_extended, leap_states
from fastrl_kernels.scoring.scorer import mistake_level
from fastrl_kernels.scoring.settling import classify_failure, closed_classes, stop_status

SLICE_SECONDS = 0.02  # How long the loop should run between two polls for Ctrl-C.
_MAX_WORK_BUDGET = 2**23

# The kernels that serve all agents, by their rows in a table of function pointers. Each one's own
# parameters declare its signature: see `Engine.kernel`. A criterion may replace `mistake_level`.
SHARED_KERNELS: dict[int, Callable[..., Any]] = {
    state.LEAP: leap,
    state.LEAP_EPISODES: leap_episodes,
    state.LEAP_EXTENDED: leap_extended,
    state.LEAP_STATES: leap_states,
    state.MISTAKE_LEVEL: mistake_level,
    state.CLASSIFY_FAILURE: classify_failure,
    state.STOP_STATUS: stop_status,
    state.CLOSED_CLASSES: closed_classes,
}
LOOP = -1  # Stands for an agent's own loop, beside those rows.


@functools.cache
def function_pointers(mistake_kernel: Any) -> np.ndarray:
    """This process's table for the criteria that use this kernel. It is filled on need."""
    return np.zeros((len(SHARED_KERNELS), 2), np.int64)


def new_output(seeds: Any, n_states: int, **columns: int) -> Output:
    """Rows for these seeds, with so many columns of `points`, `q`, `visits` and `trace`."""
    by_epsilon = len(seeds), columns.get("epsilons", 1)

    def table(name: str, dtype: Any) -> np.ndarray:
        return np.zeros((len(seeds), columns.get(name, 0)), dtype)

    no_copies = Copies(np.zeros((0, 2), np.int64), np.zeros((0, 0), np.uint8))
    no_rows = (np.zeros((0, 0), dtype) for dtype in ("i8", "i4", "f8", "i4", "f8"))
    return Output(
        np.array(seeds, np.int64),
        records(len(seeds), state.RUN),
        np.zeros(by_epsilon, np.int64),
        np.zeros(by_epsilon, np.int64),
        Curves(
            *(table("points", dtype) for dtype in ("i8", "i8", "f8", "f8")),  # type: ignore[call-arg]
            np.zeros((len(seeds), columns.get("points", 0), by_epsilon[1]), np.int64),
        ),
        np.empty((len(seeds), n_states), np.int32),
        table("q", np.float64),
        table("visits", np.int64),
        records((len(seeds), columns.get("trace", 0)), state.STEP),
        no_copies,
        Snapshots(np.zeros(1, np.int64), *no_rows, no_copies),  # type: ignore[call-arg, arg-type]
    )


class Engine:
    """The loop for one type of lane. Its kernels are loaded when it first runs."""

    def __init__(self, env: EnvTables, config: RunConfig, lane: Lane, mistake_kernel: Any) -> None:
        self._kernels = SHARED_KERNELS | {state.MISTAKE_LEVEL: mistake_kernel}
        self.env, self.config, self.layout = env, config, StateLayout(lane)
        self._loops, self.lane, self._work_budget = Loops(env, self.layout, lane), lane, 2**12
        scores = lane.counter is not None and lane.counter.scores
        wanted = {
            state.MISTAKE_LEVEL: scores,
            state.CLASSIFY_FAILURE: scores and config.settles,
            state.STOP_STATUS: config.settles or (config.steps == state.LIMIT and not lane.sampler),
            state.CLOSED_CLASSES: config.until_settled or (scores and config.settles),
        }
        self.shared_kernels = [index for index, needed in wanted.items() if needed]
        # The loop asks for these if a run gets that far.
        self.leap_kernels = [] if lane.stretch is None else lane.stretch.kernels.tolist()

    def kernel(self, index: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """The LOOP or a shared kernel, and arguments of the types that it is called with."""
        env, lane = self.env, self.lane
        if index == LOOP:
            return self._loops.general, (env, self.config, *self.layout.build(1), new_output([], 0))
        policy, scorer = lane.policy, lane.counter and lane.counter.scorer
        named = env._asdict() | lane._asdict() | {"env": env, "config": self.config}
        named |= {"runs": lane.run, "scorer": scorer}
        named |= {"action": policy.actions, "probs": policy.mix, "room": policy.rooms}
        parameters = inspect.signature(self._kernels[index]).parameters.values()
        return self._kernels[index], tuple(
            p.annotation() if p.annotation in (int, bool) else named[p.name] for p in parameters
        )

    def load(self, index: int) -> None:
        """Compile the LOOP or a shared kernel, or take it from the cache."""
        pointers = self.env.function_pointers
        if index == LOOP:
            compiled(*self.kernel(LOOP))
        elif not pointers[index, 0]:
            address, pointers[index, 1] = pointer_to(*self.kernel(index))
            pointers[index, 0] = address  # Last, since other threads call once it is set.

    def run(
        self, out: Output, parent: LaneMemory | None = None, drain: Any = None
    ) -> tuple[Output, Lane, LaneMemory]:
        """Run the output's seeds: afresh, or each from a copy of the parent's first lane.

        If the output has room for snapshots, `drain(snapshots)` must empty it when it is full.
        """
        for index in self.shared_kernels:
            self.load(index)
        lane, memory = self.layout.build(min(self.layout.lanes, max(len(out.seeds), 1)))
        if parent is not None:
            memory = memory._replace(initial=shared(parent.block[: memory.initial.size]))
        control, advance = memory.control[0], self._loops.bound(self.config, lane, memory)
        while control["lanes"]:
            poll()
            control["work_budget"], began = self._work_budget, time.perf_counter()
            try:
                with np.errstate(all="ignore"):  # With the jit off, the generator's sums wrap.
                    need = advance(out)
            except BaseException as error:
                explain_failure(error)
                raise
            if need == state.NEED_LEAP:
                for index in self.leap_kernels:
                    self.load(index)
            elif need == state.NEED_ROWS:
                out = out._replace(curves=_widened(out.curves))
            elif need == state.SNAPSHOTS_FULL:
                drain(out.snapshots)
            elif control["lanes"]:
                growth = min(SLICE_SECONDS / max(time.perf_counter() - began, 1e-9), 16)
                self._work_budget = int(min(max(self._work_budget * growth, 16), _MAX_WORK_BUDGET))
        return out, lane, memory


def _widened(curves: Curves) -> Curves:
    width = curves.step.shape[1]
    if width >= MOST_CHECKPOINTS:
        raise ValueError(
            f'A run ended over {MOST_CHECKPOINTS:,} episodes, too many for checkpoints="episode". '
            "Give a number of checkpoints instead."
        )
    more = min(width + 1, MOST_CHECKPOINTS - width)
    return Curves(
        *(np.pad(column, [(0, 0), (0, more), (0, 0)][: column.ndim]) for column in curves)
    )
