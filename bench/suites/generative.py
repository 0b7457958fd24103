"""The learners with a generative model, through `fastrl.run`, on one core.

The rivals of synchronous Q-learning are vectorised over pairs and seeds, and read sparse tables.
JAX compiles all iterations into one call, and has its default 32-bit floats. It gets the faster of
its two generators, and each rival gets the faster of two numbers of seeds.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrl as fr
from bench.harness import Row, seconds
from fastrl.agents import PlugIn, SynchronousQ
from fastrl.simulation.loops import COMPILE_AFTER

SAMPLES = 10**7  # In each timed call of a rival. fastrl takes ten times as many.
WIDTHS = 2**13, 2**16  # The pairs times the seeds in a rival's arrays.


def _sparse(mdp: fr.MDP) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Next states (A, S, B), their cumulative probabilities (B - 1, A, S, 1) and the rewards.

    Seeds are the last axis of the rivals' arrays, so that they gather and compare whole rows.
    """
    transitions = mdp.transitions.swapaxes(0, 1)
    successors = np.argsort(-transitions, axis=2)[:, :, : (transitions > 0).sum(axis=2).max()]
    cuts = np.take_along_axis(transitions, successors, 2).cumsum(axis=2)[:, :, :-1]
    return successors, np.moveaxis(cuts, 2, 0)[..., None], mdp.rewards.T[..., None]


def _iterate(xp: Any, tables: Any, gamma: float, k: Any, q: Any, u: Any) -> Any:
    """One iteration on q (A, S, seeds), from the uniform variates u."""
    successors, cuts, rewards = tables
    v = q.max(axis=0)
    ahead = v[successors[:, :, 0]]
    for i, cut in enumerate(cuts):
        ahead = xp.where(u >= cut, v[successors[:, :, i + 1]], ahead)
    return q + (rewards + gamma * ahead - q) * (1 / (1 + (1 - gamma) * k))


def _numpy(mdp: fr.MDP, seeds: int, iterations: int) -> Callable[[], np.ndarray]:
    tables, rng = _sparse(mdp), np.random.Generator(np.random.SFC64(0))

    def run() -> np.ndarray:
        q = np.zeros((mdp.n_actions, mdp.n_states, seeds))
        for k in range(1, iterations + 1):
            q = _iterate(np, tables, mdp.gamma, k, q, rng.random(q.shape))
        return q

    return run


def _jax(generator: str, mdp: fr.MDP, seeds: int, iterations: int) -> Callable[[], np.ndarray]:
    import jax
    import jax.numpy as jnp

    tables = _sparse(mdp)

    @jax.jit
    def run(key: Any) -> Any:
        def body(k: Any, q: Any) -> Any:
            u = jax.random.uniform(jax.random.fold_in(key, k), q.shape)
            return _iterate(jnp, tables, mdp.gamma, k, q, u)

        first = jnp.zeros((mdp.n_actions, mdp.n_states, seeds))
        return jax.lax.fori_loop(1, iterations + 1, body, first)

    return lambda: np.asarray(run(jax.random.key(0, impl=generator)))


def _best_pace(rival: Any, mdp: fr.MDP) -> float:
    """Its least seconds a sample. Its values must agree with ours."""
    paces = []
    for width in WIDTHS:
        seeds, iterations = max(width // mdp.allowed.size, 1), SAMPLES // width
        run, agent = rival(mdp, seeds, iterations), SynchronousQ(iterations=iterations)
        ours = fr.run(mdp, agent, seeds=seeds, until="stopped", keep="q", n_jobs=1).array("q")
        assert np.isclose(run().mean(), ours.mean(), rtol=0.02)
        paces.append(seconds(run, repeats=1)[0] / (seeds * iterations * mdp.allowed.size))
    return min(paces)


def measure() -> Iterator[Row]:
    if hasattr(os, "sched_setaffinity"):  # JAX starts a thread for each core that it may use.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    tasks = [fr.envs.garnet(5, 2, 2), fr.envs.garnet(20, 4, 3), fr.envs.garnet(500, 8, 5)]
    for mdp, seeds in zip(tasks, (10_000, 2000, 40), strict=True):
        for checkpoints in 0, 100:
            given = {"seeds": seeds, "until": "stopped", "checkpoints": checkpoints, "n_jobs": 1}
            few, many = seconds(*(partial(fr.run, mdp, PlugIn(m=m), **given) for m in (1e3, 1e12)))
            work = f"PlugIn at m = 10^12, {mdp.label}, {checkpoints} checkpoints"
            detail = f"{many / seeds * 1e6:,.1f} µs a run"
            yield Row(work, "m = 10^3", few / many, at_least=0.5, detail=detail)
    for mdp in tasks:
        run = partial(fr.run, mdp, SynchronousQ(), seeds=10, steps=SAMPLES, n_jobs=1)
        run(steps=COMPILE_AFTER // 9)  # So much work brings in the loop for this shape of task.
        ours = seconds(run)[0] / (10 * SAMPLES)
        jax = min(_best_pace(partial(_jax, name), mdp) for name in ("threefry2x32", "rbg"))
        for name, theirs in ("NumPy", _best_pace(_numpy, mdp)), ("JAX", jax):
            detail = f"{ours * 1e9:.2f} ns a sample, against {theirs * 1e9:.2f}"
            yield Row(f"SynchronousQ, {mdp.label}", name, theirs / ours, at_least=2, detail=detail)
