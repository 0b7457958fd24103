"""Each model-based agent's time at gamma .99999, as a multiple of its time at .99, on one core.

A row gives the agent's worst task. Where the papers' intervals are so wide that an agent hardly
plans within the budget, it is also run with narrow ones.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import fastrl as fr
from bench.harness import Row
from fastrl import agents, envs

GAMMAS = 0.99, 0.99999
MOST_STEPS, ENOUGH_SECONDS = 256_000, 0.03

AGENTS = {
    "R-MAX": agents.RMax(m=5),
    "STAR-MAX": agents.StarMax(m=5),
    "MoRMax": agents.MoRMax(m=10),
    "E3": agents.E3(m=5),
    "MBIE": agents.MBIE(),
    "MBIE, narrow": agents.MBIE(bonus=0.2, radius=0.05),
    "MBIE-EB": agents.MBIEEB(),
    "MBIE-EB, narrow": agents.MBIEEB(bonus=0.2),
    "Certainty equivalence": agents.CertaintyEquivalence(explore=0.1),
    "Prioritized sweeping": agents.PrioritizedSweeping(),
    "RTDP-RMAX": agents.RTDPRMax(m=5),
    "RTDP-IE, narrow": agents.RTDPIE(bonus=0.2),
    "Adaptive RTDP": agents.AdaptiveRTDP(),
    "Dyna-Q": agents.DynaQ(),
    "PSRL": agents.PSRL(),
    "UCRL2": agents.UCRL2(),
    "UCRL2, narrow": agents.UCRL2(scale=0.01),
    "UCBVI, narrow": agents.UCBVI(scale=1e-7, period=50),
}


def _random_rewards(next_state: np.ndarray, gamma: float) -> fr.MDP:
    """An MDP with these next states, (S, A, outcomes), and random probabilities and rewards."""
    rng, (s, a, _) = np.random.default_rng(7), np.indices(next_state.shape)
    prob = rng.dirichlet(np.ones(s.shape[2]), s.shape[:2])
    return fr.MDP.from_columns(s, a, next_state, prob, rng.random(s.shape[:2])[s, a], gamma)


def _periodic(gamma: float) -> fr.MDP:
    """Seven layers of four states. Every step leads to the next layer."""
    layer = np.arange(28)[:, None, None] // 4
    within = np.random.default_rng(7).integers(4, size=(28, 2, 3))
    return _random_rewards((layer + 1) % 7 * 4 + within, gamma)


def _closed_classes(gamma: float) -> fr.MDP:
    """Blocks of 12 states. The first two seldom lead on, and the last three are closed."""
    rng, block = np.random.default_rng(7), np.arange(60)[:, None, None] // 12
    leaves = (block < 2) & (rng.random((60, 3, 3)) < 0.04)
    block = np.where(leaves, rng.integers(5, size=leaves.shape), block)
    return _random_rewards(12 * block + rng.integers(12, size=leaves.shape), gamma)


def _torus(gamma: float) -> fr.MDP:
    """A 7x7 grid whose edges meet, with no episode ends. A move may slip to one side."""
    places = np.arange(49).reshape(7, 7)
    moves = np.stack([np.roll(places, k, axis).ravel() for k in (1, -1) for axis in (0, 1)], 1)
    return _random_rewards(np.stack([moves, np.roll(moves, 1, axis=1)], 2), gamma)


# The planners were tuned on other instances and sizes, and on no maze, forest or SixArms.
TASKS: dict[str, Callable[..., fr.MDP]] = {
    "Garnet 80x3": partial(envs.garnet, 80, 3, 4, seed=31),
    "RiverSwim 12": partial(envs.river_swim, 12),
    "chain": partial(envs.chain, 9),
    "SixArms": envs.six_arms,
    "forest": partial(envs.forest, 20),
    "Dyna maze": envs.dyna_maze,
    "torus": _torus,
    "periodic": _periodic,
    "closed classes": _closed_classes,
}


def _seconds(mdp: fr.MDP, agent: fr.Agent, steps: int) -> float:
    if isinstance(agent, agents.StarMax):
        agent = agent.replace(envelope=np.arange(mdp.n_states) % 8 != 7)
    began = time.perf_counter()
    fr.run(mdp, agent, seeds=4, steps=steps, leap=False, n_jobs=1)
    return time.perf_counter() - began


def _times(make: Callable[..., fr.MDP], agent: fr.Agent) -> tuple[float, float]:
    """The budget grows until a run at gamma .99 takes far longer than setting it up."""
    ordinary, near_1 = (make(gamma=gamma) for gamma in GAMMAS)
    for mdp in ordinary, near_1:
        _seconds(mdp, agent, 1)
    steps = 250
    while (first := _seconds(ordinary, agent, steps)) < ENOUGH_SECONDS and steps < MOST_STEPS:
        steps *= 4
    return first, _seconds(near_1, agent, steps)


def measure() -> Iterator[Row]:
    for name, agent in AGENTS.items():
        ratios = {}
        for task, make in TASKS.items():
            ordinary, near_1 = _times(make, agent)
            ratios[task] = near_1 / ordinary
        worst = max(ratios, key=ratios.__getitem__)
        detail = f"on {worst}; the median task takes {np.median(list(ratios.values())):.2g} x"
        yield Row(f"{name}, gamma .99999", "gamma .99", ratios[worst], at_most=5, detail=detail)
