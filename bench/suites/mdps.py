"""Building and loading MDPs, against the work that is really needed."""

import math
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.csv
import pyarrow.ipc
import pyarrow.parquet
from scipy import sparse

import fastrl as fr
from bench.harness import Row, seconds

READERS: dict[str, Callable[[Path], Any]] = {
    ".npz": np.load,
    ".arrow": lambda path: pyarrow.ipc.open_file(path).read_all(),
    ".parquet": pyarrow.parquet.read_table,
    ".csv": pyarrow.csv.read_csv,
}


def measure() -> Iterator[Row]:
    yield from _environments()
    yield from _dense()
    yield from _files()
    yield from _functions()


def _peak_megabytes(build: Callable[[], object]) -> float:
    tracemalloc.start()
    build()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _environments() -> Iterator[Row]:
    builds = {  # The seconds and megabytes that each may take. The arm's dense array is 407 MB.
        "the three-joint arm": (lambda: fr.envs.arm(3).outcomes, 1, 40),
        "Garnet, 100,000 x 4 x 5": (lambda: fr.envs.garnet(100_000, 4, 5).outcomes, 1, 200),
        "a gridworld of 100,489 states": (lambda: fr.envs.gridworld(317).outcomes, 1, 200),
    }
    for name, (build, time, memory) in builds.items():
        yield Row(f"Build {name}", "", seconds(build)[0], "s", at_most=time)
        yield Row(f"Build {name}: peak memory", "", _peak_megabytes(build), "MB", at_most=memory)

    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(10), (10, 3)), rng.random((10, 3))
    tiny = {
        "Garnets, 10 x 3 x 3": lambda: [fr.envs.garnet(10, 3, 3, seed) for seed in range(10_000)],
        "dense MDPs, 10 x 3": lambda: [fr.MDP(transitions, rewards, 0.9) for _ in range(10_000)],
    }
    for name, build_all in tiny.items():
        yield Row(f"Build 10,000 {name}", "", seconds(build_all, repeats=1)[0], "s", at_most=2)


def _dense() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(2000), (2000, 8)), rng.random((2000, 8))
    ours, needed = seconds(
        lambda: fr.MDP(transitions, rewards, 0.9),
        lambda: (transitions.copy(), transitions.min(), transitions.sum(axis=2)),
    )
    against = "NumPy's copy, minimum and row sums"
    yield Row("Time to build from dense 2,000 x 8 x 2,000", against, ours / needed, at_most=1.5)


def _files() -> Iterator[Row]:
    mdp = fr.envs.garnet(50_000, 4, 5)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in READERS:
            mdp.save(path := Path(folder) / f"garnet{suffix}")
            yield _load(path, mdp.n_actions)


def _load(path: Path, n_actions: int) -> Row:
    def by_hand() -> object:
        table = READERS[path.suffix](path)
        names = "state", "action", "next_state", "probability", "reward"
        state, action, next_state, probability, reward = (np.asarray(table[n]) for n in names)
        pair = state * n_actions + action
        transitions = sparse.csr_array((probability, (pair, next_state)))
        return transitions.sum(axis=1), np.bincount(pair, probability * reward)

    ours, needed = seconds(lambda: fr.MDP.load(path), by_hand)
    work = f"Time to load 10^6 outcomes from {path.suffix}"
    against = "the format's reader, then a SciPy matrix, row sums and mean rewards"
    return Row(work, against, ours / needed, at_most=3, detail=f"{ours * 1e3:.0f} ms")


def _grid(state: tuple[int, int], move: tuple[int, int]) -> list[Any]:
    """A slippery grid of 317 x 317 cells."""
    (x, y), (dx, dy) = state, move
    outcomes = []
    for p, (i, j) in (0.8, move), (0.1, (dy, dx)), (0.1, (-dy, -dx)):
        cell = min(max(x + i, 0), 316), min(max(y + j, 0), 316)
        outcomes.append((p, cell, -1.0, cell == (316, 316)))
    return outcomes


def _queues(state: tuple[int, ...], served: int) -> list[Any]:
    """Five queues of up to 9 customers, and one server."""
    outcomes = []
    for queue, change, p in [(i, 1, 0.1) for i in range(5)] + [(served, -1, 0.5)]:
        lengths = list(state)
        lengths[queue] = min(max(lengths[queue] + change, 0), 9)
        outcomes.append((p, tuple(lengths), -sum(state), False))
    return outcomes


class _Shop(NamedTuple):
    day: int
    stock: int


def _inventory(state: _Shop, order: int) -> Iterator[Any]:
    """Binomial demand over 2,000 days, with up to 49 items in stock."""
    stock = state.stock + order
    for demand in range(4):
        sold, p = min(demand, stock), math.comb(3, demand) * 0.4**demand * 0.6 ** (3 - demand)
        yield p, _Shop(state.day + 1, stock - sold), 5 * sold - 2 * order, state.day == 2000


def _words(state: str, digit: str) -> list[Any]:
    """The last five digits typed, one in ten of them wrongly."""
    typed = {digit: 0.9, str((int(digit) + 1) % 10): 0.1}
    return [(p, state[1:] + key, float(key in state), False) for key, p in typed.items()]


def _walk(state: int, move: int) -> list[Any]:
    """About the least that a function can do."""
    return [(0.9, (state + move) % 100_000, 0.0, False), (0.1, state, 1.0, False)]


MODELS: dict[str, tuple[Any, Any, Any]] = {
    "a slippery grid": (_grid, (0, 0), [(0, 1), (1, 0), (0, -1), (-1, 0)]),
    "five queues": (_queues, (0,) * 5, range(5)),
    "an inventory": (_inventory, _Shop(0, 0), lambda state: range(min(50 - state.stock, 4))),
    "typed words": (_words, "00000", list("02468")),
    "a one-line walk": (_walk, 0, [-1, 1]),
}


def _functions() -> Iterator[Row]:
    for name, model in MODELS.items():
        yield _function(name, *model)


def _function(name: str, step: Any, start: Any, actions: Any) -> Row:
    mdp = fr.MDP.from_function(step, start, actions, 0.9)
    states = [s for s, over in zip(mdp.state_names or (), mdp.terminal, strict=True) if not over]

    def calls() -> None:
        for state in states:
            for action in actions(state) if callable(actions) else actions:
                if type(outcomes := step(state, action)) is not list:
                    list(outcomes)

    ours, needed = seconds(
        lambda: fr.MDP.from_function(step, start, actions, 0.9), calls, repeats=1
    )
    detail = f"{mdp.n_states:,} states, {ours:.2f} s"
    work, against = f"Time of from_function on {name}", "the calls of the model's functions"
    return Row(work, against, ours / needed, at_most=2, detail=detail)
