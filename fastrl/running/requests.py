"""One batch of runs, as a worker receives it and hands it back."""

import dataclasses
import functools
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastrl.results.chunks import Chunk
from fastrl.results.schema import Batch
from fastrl.simulation.compiling import load_kernels
from fastrl.simulation.mdp_tables import step_tables
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import STREAM_VERSION, Simulation
from fastrl_kernels.compiler.interrupts import stop_when


class Result(NamedTuple):
    """The runs of a request, and its warnings, by cell."""

    chunks: dict[int, Chunk]
    seconds: float
    warnings: dict[int, list[str]]


class Scoring(NamedTuple):
    """A cell for which a simulation's runs are scored."""

    cell: int  # Its place among the call's cells.
    key: int
    settings: Settings


class Part(NamedTuple):
    """Seeds that one simulation runs. Its cells differ only in epsilon."""

    simulation: Simulation
    seeds: np.ndarray
    scorings: list[Scoring]


@dataclasses.dataclass
class Request:
    """Seeds of one cell, or of several that share runs. Under `per_seed` each seed is a part."""

    name: str
    parts: list[Part]
    first: bool  # Whether it is its cells' first, which gathers the warnings.
    stream_version: int = STREAM_VERSION

    def run(self, stopped: Callable[[], bool]) -> Result:
        """Run the parts. Each is let go when done, and with it the tables derived from its MDP."""
        done: defaultdict[int, list[tuple[np.ndarray, Batch]]] = defaultdict(list)
        waiting, self.parts = self.parts[::-1], []
        simulation, seeds, scorings = waiting[-1]
        try:
            with stop_when(stopped):
                warned = scorings if self.first else []
                warnings = {x.cell: simulation.warnings(x.settings.epsilon) for x in warned}
                step_tables(simulation.criterion)  # Before the timing, which sizes later batches.
                began = time.perf_counter()
                while waiting:
                    simulation, seeds, scorings = waiting.pop()
                    scorings = sorted(scorings, key=lambda x: x.settings.epsilon or 0)
                    batches = simulation.run_for(seeds, [x.settings for x in scorings])
                    for (cell, key, _), batch in zip(scorings, batches, strict=True):
                        done[cell].append((np.full(len(seeds), key, np.uint64), batch))
        except Exception as error:
            error.add_note(f"While running {self.name}, from seed {seeds[0]}.")
            raise
        chunks = {cell: _joined(*zip(*parts, strict=True)) for cell, parts in done.items()}
        return Result(chunks, time.perf_counter() - began, warnings)

    def run_remotely(self, stopped: Callable[[], bool]) -> Result:
        """Run in another process, on its earlier copy of the cell, whose MDP is solved."""
        if self.stream_version != STREAM_VERSION:
            raise RuntimeError("A worker has another release of fastrl, whose runs would differ.")
        first, *others = self.parts
        simulation = _recent(first.simulation.key).setdefault("simulation", first.simulation)
        load_kernels([simulation], lambda: 1)
        # A copy runs, since Dask runs the same object again if it loses the result.
        parts = [first._replace(simulation=simulation), *others]
        return dataclasses.replace(self, parts=parts).run(stopped)


def _joined(keys: Any, batches: Any) -> Chunk:
    return Chunk.of(np.concatenate(keys), Batch.joined(batches))


@functools.lru_cache(maxsize=4)
def _recent(key: int) -> dict[str, Simulation]:
    return {}
