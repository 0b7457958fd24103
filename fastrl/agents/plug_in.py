"""The plug-in learner, for a generative model."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import Facts, Task


class PlugIn(Agent):
    """The plug-in learner (Azar, Munos and Kappen 2013), for a generative model.

    It draws m samples of each pair, solves the empirical model under the run's criterion, and
    stops. Until then its values are 0.

    Args:
        m: The samples of each pair. By default as many as the run's steps allow, or else 100.

    Departures: the paper knows the rewards, and here they are estimated. Under a finite horizon the
    stages share their samples, unless the MDP has stages. At gamma 1 without a horizon it discounts
    by 1 - 1e-9, since a model's values may not be finite.
    """

    facts = Facts(
        "Azar, Munos and Kappen (2013)",
        "Õ(SA / (ε²(1-γ)³)) samples",
        "O(outcomes) for all m samples of a pair, and one plan",
        "O(SA min(m, S))",
    )
    checked = False
    by_stage_default = "always"

    m: int = toolkit.count(high=toolkit.MOST_SAMPLES)

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"m": toolkit.share_of_budget(task, len(_pairs(task)))}

    def setup(self, task: Task) -> None:
        if task.criterion == "finite_horizon" and not task.states_per_stage:
            raise ValueError(f"{self.name} always plans by stage under a finite horizon.")
        self.q = toolkit.SynchronousTable(toolkit.initial_values(self, task, 0.0))
        self.model = toolkit.EmpiricalModel(task, self.m)
        self.solver = toolkit.ModelSolver(task, self.q, self.model)
        self.pairs, self.asked = _pairs(task), 0

    def request(self, rng: toolkit.Random) -> tuple[int, int, int]:
        self.asked += 1
        if self.stopped():
            self.solver.solve()
        i = min(self.asked, len(self.pairs)) - 1
        return self.pairs[i, 0], self.pairs[i, 1], self.m

    def receive(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        self.model.add(s, a, r, s2, done, count)

    def stopped(self) -> bool:
        return self.asked > len(self.pairs)


def _pairs(task: Task) -> np.ndarray:
    """The state and action of each pair with samples of its own, read-only."""
    rows = None if task.has_stages else task.states_per_stage
    pairs = np.argwhere(toolkit.usable_pairs(task)[:rows]).copy()
    pairs.flags.writeable = False
    return pairs
