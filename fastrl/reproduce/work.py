"""The work of an agent's steps, counted by running its methods as plain Python."""

from typing import Any

import numpy as np

from fastrl.agents.base import Agent
from fastrl.envs import bandit
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import seed_stream


class _CountedArray:
    """An array that counts the entries which are read or written."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.view(np.recarray) if array.dtype.names else array
        self.shape, self.size, self.accesses = array.shape, array.size, 0

    def __getitem__(self, key: Any) -> Any:
        self.accesses += np.size(entries := self.array[key])
        return entries

    def __setitem__(self, key: Any, value: Any) -> None:
        self.accesses += np.size(self.array[key])
        self.array[key] = value


def accesses(agent: Agent, means: np.ndarray, steps: int) -> np.ndarray:
    """How many array entries each step touches, for an agent with a table `q` on a bandit."""
    cell = Simulation(bandit(means, bernoulli=False), agent, Settings.checked(steps=steps))
    learner, rng = cell.uncompiled_agent(), Random(np.zeros(4, np.uint64))
    parts = [learner, *(x for x in vars(learner).values() if isinstance(x, Component))]
    arrays = []
    for attributes in map(vars, parts):
        attributes["checked"] = agent.checked  # Compiling gives it to each component.
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = _CountedArray(value)
                arrays.append(attributes[name])
    act = getattr(learner, "act", learner.q.act)
    with np.errstate(over="ignore"):  # The generator's sums wrap.
        seed_stream(rng.state, 0)
        learner.q.reset(rng)
        if hasattr(learner, "begin_episode"):
            learner.begin_episode(0, rng)
        totals = [sum(array.accesses for array in arrays)]
        for _ in range(steps):
            a = act(0, rng)
            learner.observe(0, a, means[a], 0, False, rng)
            totals.append(sum(array.accesses for array in arrays))
    return np.diff(totals)
