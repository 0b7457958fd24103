"""What the learners with a generative model share: their sizes, where those follow from a task."""

import math
from typing import Any

import numpy as np

from fastrl.agents.task import Task

DEFAULT_M = 100
MOST_SAMPLES = 2**62  # In one request.


def usable_pairs(task: Task) -> np.ndarray:
    """The pairs that can be sampled, boolean (S, A): allowed, and not in a terminal state."""
    return task.allowed & ~task.terminal[:, None]


def share_of_budget(task: Task, n_requests: int) -> int:
    """The samples of each of so many requests that fit the run's steps, or else `DEFAULT_M`."""
    return max(task.steps // n_requests, 1) if task.steps else DEFAULT_M


def iteration_limit(agent: Any, task: Task) -> float:
    """The agent's `iterations`. Without them it never stops, so the run needs steps."""
    if not (agent.iterations or task.steps):
        raise ValueError(f"{agent.label} never stops. Give it iterations, or the run steps.")
    return float(agent.iterations or math.inf)
