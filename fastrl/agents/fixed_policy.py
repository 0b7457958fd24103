"""A policy that is given, and never changes."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import FOREVER, MIXED, QUIET, Facts, Task


class FixedPolicy(Agent):
    """Follows a given policy and learns nothing: a baseline, or a way to simulate a solution.

    It is settled from the start.

    Args:
        policy: As for `fr.evaluate`: actions (S,) or probabilities (S, A) and, under a finite
            horizon, also (H, S) or (H, S, A). By default it is uniform over the allowed actions.
        exploration_table: Narrows the allowed actions; see docs/agents.md.
    """

    facts = Facts("None", "None", "O(1), or O(A) for a draw", "O(SA)")
    checked = False

    policy: Any = None
    exploration_table: Any = toolkit.mask()

    def setup(self, task: Task) -> None:
        from fastrl.planning.evaluation import policy_probabilities

        allowed = toolkit.allowed_pairs(self, task)
        given = allowed / allowed.sum(axis=1, keepdims=True) if self.policy is None else self.policy
        stages = task.horizon if task.criterion == "finite_horizon" else None
        self.pi = policy_probabilities(dataclasses.replace(task, allowed=allowed), given, stages)
        draws = ((self.pi > 0).sum(axis=2) > 1) & ~task.terminal
        self.actions = np.where(draws, MIXED, self.pi.argmax(axis=2))
        self.pi.flags.writeable = self.actions.flags.writeable = False  # Runs then share them.
        self.has_stages = len(self.pi) > 1

    def action(self, s: int, h: int) -> int:
        return self.actions[h * self.has_stages, s]

    def chances(self, s: int, out: np.ndarray, h: int) -> None:
        for a in range(out.size):
            out[a] = self.pi[h * self.has_stages, s, a]

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        return QUIET

    def room(self, s: int, a: int) -> int:
        return FOREVER

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        pass
