"""Double Q-learning."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    Facts,
    Task,
)


class DoubleQ(Agent):
    """Double Q-learning (van Hasselt 2010, Algorithm 1).

    A fair coin says which of two estimates is A and which is B. Then

        A(s, a) += alpha (r + gamma B(s', argmax A(s', .)) - A(s, a))

    It acts by the mean of the two, which is also what `keep="q"` holds.

    Args:
        alpha: The step size.
        decay: In its place, the step size of an estimate's nth update is 1 / n^decay.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode backs up r alone.
    """

    facts = Facts(
        "van Hasselt (2010)", "Converges; may explore for exponential time", "O(log A)", "O(SA)"
    )
    checked = False

    alpha: float = toolkit.positive(0.1, 1, unless="decay")
    decay: float = toolkit.positive(high=1)
    explore: float = toolkit.number(0.1, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def setup(self, task: Task) -> None:
        values = toolkit.initial_values(self, task, 0.0)
        self.q = toolkit.exploring_table(self, values)
        # Its rows 2s and 2s + 1 are the two estimates for state s.
        self.estimates = toolkit.QTable(values.repeat(2, axis=0), ties=self.ties)
        self.step_size = toolkit.StepSize(self.estimates.q.shape, self.alpha, self.decay)
        self.gamma = task.gamma

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        estimates, coin = self.estimates, rng.integers(2)
        row, next_row = 2 * s + coin, 2 * s2 + coin
        ahead = estimates.get(next_row ^ 1, estimates.act(next_row, rng))
        old, target = estimates.get(row, a), r if done else r + self.gamma * ahead
        new = old + self.step_size.next(row, a) * (target - old)
        estimates.write(row, a, new, rng)
        return self.q.write(s, a, 0.5 * (new + estimates.get(row ^ 1, a)), rng)
