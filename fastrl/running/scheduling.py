"""Cutting cells into batches and keeping the workers fed.

A run may take microseconds or minutes, so each cell starts with a small batch, and later ones are
sized from the time that it took, or that a like cell took.
Sizes never affect results: a run depends on its seed alone.
"""

import contextlib
import math
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable

import numpy as np

from fastrl.results.tables import DESCRIPTIONS
from fastrl.running.cells import CellSpec
from fastrl.running.requests import Request, Result
from fastrl.running.sharing import parts_of, sharing_groups
from fastrl.running.workers import Workers

BATCH_BYTES = 2**22
FIRST_STEPS = 2**18  # A first batch takes milliseconds with most agents.
GROWTH = 64  # One batch is at most this many times what has been timed of its cell.
LONGEST_SECONDS = 5.0
SHORTEST_SECONDS = 0.002
MOST_RUNS, MOST_PER_SEED_RUNS = 2**16, 128  # In one batch.


class Scheduler:
    """Decides which runs go next. A cell goes by its place in the call, a group by its first."""

    def __init__(
        self, cells: list[CellSpec], rows: dict[int, np.ndarray], workers: Workers
    ) -> None:
        """`rows` holds, for each cell with runs to compute, their indices among its seeds."""
        self._cells, self._groups, self._workers = cells, sharing_groups(cells, rows), workers
        self._rows = rows = {index: rows[index] for index in self._groups}
        self.left = sum(map(len, rows.values()))
        self._waiting, self._n_requests, self._began = deque(rows), 0, time.monotonic()
        self._sent: Counter[int] = Counter()  # Runs handed out, for cells that have more to hand.
        self._timed: dict[int, tuple[int, float]] = {}  # Finished runs, and their seconds.
        self._alike: dict[Hashable, tuple[int, float]] = {}  # Those of each kind's latest cell.

    def next_request(self) -> Request:
        """A batch of a cell whose cost is known, or else the first batch of a new cell."""
        index = next((index for index in self._sent if index in self._timed), None)
        if index is None and self._waiting:
            index = self._waiting.popleft()
        elif index is None:
            index = min(self._sent, key=self._sent.__getitem__)
        cell, size, first = self._cells[index], self._size(index), index not in self._sent
        rows, self._rows[index] = self._rows[index][:size], self._rows[index][size:]
        self._sent[index] += len(rows)
        self.left -= len(rows)
        self._n_requests += 1
        if last := not len(self._rows[index]):
            del self._sent[index]
        return Request(cell.name, parts_of(self._cells, self._groups[index], rows, last), first)

    def record(self, result: Result) -> None:
        index = min(result.chunks)
        runs, seconds = self._timed.get(index, (0, 0.0))
        timed = runs + len(result.chunks[index].keys), seconds + result.seconds
        self._timed[index] = self._alike[self._kind(index)] = timed

    def _kind(self, index: int) -> Hashable:
        """Cells of one kind cost much the same: one agent, size of MDP and number of steps."""
        cell = self._cells[index]
        if cell.varies or cell.settings.episodes or cell.settings.until:
            return index
        return cell.info.agent_id, *map(cell.info.columns.get, DESCRIPTIONS)

    def _size(self, index: int) -> int:
        cell, count, remaining = self._cells[index], self._workers.count, len(self._rows[index])
        share = math.ceil(self.left / (2 * count)) if count > 1 else self.left
        if timed := self._timed.get(index) or self._alike.get(self._kind(index)):
            # Batches lengthen as a sweep goes on, so that one of days has few of them.
            grown = min((time.monotonic() - self._began) / 100, LONGEST_SECONDS)
            rate = timed[0] / max(timed[1], 1e-9)
            wanted = min(max(self._workers.batch_seconds, grown) * rate, GROWTH * timed[0])
            # They shorten near the end, so that the workers finish together.
            share = max(share, int(SHORTEST_SECONDS * rate))
        else:
            wanted = min(FIRST_STEPS // (cell.settings.steps or FIRST_STEPS), GROWTH)
        most = MOST_PER_SEED_RUNS if cell.varies else MOST_RUNS
        run_bytes = cell.run_bytes * len(self._groups[index])
        size = int(min(wanted, share, BATCH_BYTES // run_bytes, most))
        # A kernel steps several runs in turn. Fill its lanes, but so that all workers get as many.
        lanes = min(cell.lanes, max(16 * BATCH_BYTES // run_bytes, 1))
        batches = math.ceil(self.left / lanes)
        lanes = math.ceil(self.left / (batches + -(self._n_requests + batches) % count))
        size = max(size - size % lanes, lanes)
        return remaining if remaining < min(size + lanes, share + 1) else size


def execute(scheduler: Scheduler, workers: Workers, deliver: Callable[[Result], None]) -> None:
    """Run all batches, and deliver each in this thread. On any error, stop all workers."""
    running = 0
    undelivered: list[Result] = []
    try:
        while scheduler.left or running:
            workers.recount()
            while scheduler.left and running < workers.capacity:
                workers.submit(scheduler.next_request())
                running += 1
            with contextlib.suppress(queue.Empty):  # On Windows only a timed wait sees Ctrl-C.
                undelivered.append(workers.finished.get(timeout=0.25)())
                scheduler.record(undelivered[0])
                deliver(undelivered[0])
                undelivered.clear()
                running -= 1
    except BaseException:
        workers.close(abort=True)
        while not workers.finished.empty():  # Keep what did finish, and report the first error.
            with contextlib.suppress(Exception):
                undelivered.append(workers.finished.get()())
        for result in undelivered:
            with contextlib.suppress(Exception):
                deliver(result)
        raise
    workers.close(abort=False)
