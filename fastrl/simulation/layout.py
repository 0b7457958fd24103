"""Laying out the arrays of a run in lanes; `fastrl_kernels.engine.state` says why."""

import itertools
from typing import Any

import numpy as np

from fastrl_kernels.compiler.jit import DISABLED, records, shared, source_hash
from fastrl_kernels.engine.state import CONTROL, Lane, LaneMemory

_CACHE_LINE = 64
_INITIAL_PARTS = 3  # A lane's run, rng and agent are copied for each run. The rest is scratch.


class StateLayout:
    """Where each writable array lies in a lane, and the bytes with which a run begins."""

    def __init__(self, lane: tuple[Any, ...]) -> None:
        initial: dict[int, np.ndarray] = {}  # By `id`, since two components may share one.
        scratch: dict[int, np.ndarray] = {}
        self._lane = lane
        # It differs between lanes whose Numba types or kernel classes differ.
        self.type_key = _walk(lane[:_INITIAL_PARTS], initial), _walk(lane[_INITIAL_PARTS:], scratch)
        arrays = initial | scratch
        sizes = [-(-array.nbytes // 32) * 32 for array in arrays.values()]
        self._offsets = dict(zip(arrays, itertools.accumulate(sizes, initial=0), strict=False))
        self._initial, self.initial_size, self.size = (
            initial,
            sum(sizes[: len(initial)]),
            sum(sizes),
        )
        # An odd number of lines spreads the lanes over the cache's sets.
        self.stride = (self.size // _CACHE_LINE + 1 | 1) * _CACHE_LINE

    @property
    def lanes(self) -> int:
        """How many runs to step in turn: four, which measured best, if memory allows."""
        return 1 if DISABLED or self.size > 2**26 else 4

    def span(self, array: np.ndarray, field: str | None = None) -> tuple[int, int]:
        """The offset in a lane and the size of a writable array, or of a lone record's field."""
        if field is None:
            return self._offsets[id(array)], array.nbytes
        view = array[field]
        return self._offsets[id(array)] + view.ctypes.data - array.ctypes.data, view.itemsize

    def build(self, lanes: int) -> tuple[Lane, LaneMemory]:
        """New memory for so many lanes, and the arrays of the first."""
        block = np.zeros(lanes * self.stride + _CACHE_LINE, np.uint8)
        memory = block[-block.ctypes.data % _CACHE_LINE :]
        initial = np.zeros(self.initial_size, np.uint8)
        for key, array in self._initial.items():
            np.ndarray(array.shape, array.dtype, initial, self._offsets[key])[...] = array
        control = records(1, CONTROL)
        control["lanes"] = lanes
        whole = LaneMemory(memory, shared(initial), self.stride, control)
        return _placed(self._lane, memory, self._offsets), whole

    def by_state(self, n_states: int) -> np.ndarray:
        """The agent's tables that a step is likely to read, for `LaneMemory.by_state`."""
        rows = [
            (self._offsets[key], *(*x.strides, 0)[:2])
            for key, x in self._initial.items()
            if x.shape[:1] == (n_states,) and (x.ndim == 2 or x.dtype.names)
        ]
        return shared(np.reshape(rows, (-1, 3)), np.int64)


def _walk(tree: tuple[Any, ...], writable: dict[int, np.ndarray]) -> tuple[Any, ...]:
    """The types of a tree's parts. Its writable arrays are added to the dict."""
    key: list[Any] = [type(tree)]
    for part in tree:
        if isinstance(part, np.ndarray):
            key.append((part.dtype, part.ndim, is_writable := part.flags.writeable))
            if is_writable:
                writable[id(part)] = part
        else:
            key.append(_walk(part, writable) if isinstance(part, tuple) else type(part))
    return tuple(key)


def type_text(key: Any) -> str:
    """A type key as text that is the same in every process, with a hash of each class's code."""
    if isinstance(key, tuple):
        return f"({','.join(map(type_text, key))})"
    if isinstance(key, type):
        return f"{key.__module__}.{key.__qualname__}:{source_hash(key.__module__)}"
    return str(key)


def _placed(tree: tuple[Any, ...], memory: np.ndarray, offsets: dict[int, int]) -> Any:
    """The same tree, with each writable array at its offset in the memory."""
    parts = list(tree)
    for i, part in enumerate(parts):
        if isinstance(part, tuple):
            parts[i] = _placed(part, memory, offsets)
        elif isinstance(part, np.ndarray) and part.flags.writeable:
            parts[i] = type(part)(part.shape, part.dtype, memory, offsets[id(part)])
    return tuple.__new__(type(tree), parts)
