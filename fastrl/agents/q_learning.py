"""Q-learning."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    Facts,
    Task,
)


class QLearning(Agent):
    """Q-learning (Watkins 1989; Mann 2012, Algorithm 4).

        Q(s, a) += alpha (r + gamma max Q(s', .) - Q(s, a))

    Args:
        envelope, recovery: They confine it as they do `StarMax`.
        alpha: The step size.
        decay: In its place, the step size of a pair's nth update is 1 / n^decay.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode backs up r alone.
    """

    facts = Facts(
        "Watkins (1989)", "Converges; may explore for exponential time", "O(log A)", "O(SA)"
    )
    checked = False

    envelope: Any = toolkit.mask(by_state=True)
    recovery: Any = toolkit.recovery_rule()
    alpha: float = toolkit.positive(0.1, 1, unless="decay")
    decay: float = toolkit.positive(high=1)
    explore: float = toolkit.number(0.1, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def check(self) -> None:
        toolkit.check_envelope(self)

    def defaults(self, task: Task) -> dict[str, Any]:
        return toolkit.envelope_defaults(self, task)

    def setup(self, task: Task) -> None:
        values = toolkit.initial_values(self, task, 0.0)
        self.q = toolkit.exploring_table(self, values)
        self.policy = toolkit.confined(self, task, self.q)
        self.step_size = toolkit.StepSize(task.shape, self.alpha, self.decay)
        self.gamma = task.gamma

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.policy is not None and self.policy.is_outside(s):
            return self.policy.observe_outside(s, a, s2, done, rng)
        old, target = self.q.get(s, a), r if done else r + self.gamma * self.q.value(s2)
        return self.q.write(s, a, old + self.step_size.next(s, a) * (target - old), rng)
