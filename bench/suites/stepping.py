"""R-MAX, Delayed Q-learning and Q-learning through `fastrl.run`, on one core."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import fastrl as fr
from bench import mdplib_peer, plain_numba, tasks
from bench.harness import Row, loop_for, seconds

GAMMA = 0.95


def _ours(mdp: fr.MDP, agent: object, runs: int, steps: int) -> Callable[[], object]:
    return partial(fr.run, mdp, agent, seeds=runs, steps=steps, leap=False, n_jobs=1)


def _per_step(work: str, against: str, target: float, times: list[float], steps: list[int]) -> Row:
    ours, theirs = (time / count * 1e9 for time, count in zip(times, steps, strict=True))
    detail = f"{ours:.3g} ns a step against {theirs:.3g}"
    return Row(work, against, theirs / ours, at_least=target, detail=detail)


def _against_peers(name: str, transitions: np.ndarray, rewards: np.ndarray) -> Iterator[Row]:
    mdp, cdf, steps = fr.MDP(transitions, rewards, GAMMA), transitions.cumsum(axis=2), 500_000
    plain = partial(plain_numba.delayed_q, cdf, rewards, GAMMA, 20, 0.01, 4, steps)
    mdplib = mdplib_peer.learner("qlearning", mdp, 4, steps)
    for work, agent, against, peer, target in (
        ("Delayed Q", fr.agents.DelayedQ(m=20, epsilon1=0.01), "plain Numba", plain, 8),
        ("Q-learning", fr.agents.QLearning(), "mdplib", mdplib, 2),
    ):
        ours = _ours(mdp, agent, 32, steps)
        general, *times = seconds(loop_for("short")(ours), loop_for("long")(ours), peer)
        row = _per_step(f"{work}, {name}", against, target, times, [32 * steps, 4 * steps])
        short = f"; in the general loop {general / (32 * steps) * 1e9:.3g}"
        yield row._replace(detail=row.detail + short)


def _r_max() -> Row:
    (transitions, rewards), steps, accuracy = tasks.taxi(), 200_000, 2e-5
    times = seconds(
        _ours(
            fr.MDP(transitions, rewards, GAMMA), fr.agents.RMax(m=5, epsilon1=accuracy), 32, steps
        ),
        partial(plain_numba.r_max, transitions.cumsum(2), rewards, GAMMA, 5, accuracy, 1, steps),
        repeats=1,
    )
    return _per_step("R-MAX, rainy Taxi", "plain Numba", 50, times, [32 * steps, steps])


def _many_actions() -> Iterator[Row]:
    wide, narrow = (fr.envs.garnet(20, n_actions, 3) for n_actions in (1024, 4))
    optimist = fr.agents.QLearning(initial_q=20)
    for agent in fr.agents.DelayedQ(m=20, epsilon1=0.01), fr.agents.QLearning(), optimist:
        slow, fast = seconds(_ours(wide, agent, 16, 10**6), _ours(narrow, agent, 16, 10**6))
        detail = f"{slow / 16e-3:.3g} ns a step against {fast / 16e-3:.3g}"
        yield Row(
            f"{agent.label}, 1,024 actions", "4 actions", slow / fast, at_most=5, detail=detail
        )


def measure() -> Iterator[Row]:
    """The first three tasks were used in tuning, and the others were not."""
    yield from _against_peers("chain 15x4", *tasks.chain())
    yield from _against_peers("rainy Taxi", *tasks.taxi())
    yield from _against_peers("Garnet 120x5", *tasks.garnet(120, 5))
    yield from _against_peers("Garnet 200x8", *tasks.garnet(200, 8))
    yield from _against_peers("Garnet 30x3", *tasks.garnet(30, 3, 3, seed=7))
    yield from _against_peers("dense 100x5", *tasks.garnet(100, 5, 100, seed=8))
    yield from _against_peers("Garnet 2,000x6", *tasks.garnet(2000, 6, 4, seed=9))
    yield _r_max()
    yield from _many_actions()
