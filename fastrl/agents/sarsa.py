"""Sarsa and Sarsa(lambda)."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastrl.agents import toolkit
from fastrl.agents.base import Agent
from fastrl.agents.toolkit import (
    QUIET,
    Facts,
    Task,
)


class Sarsa(Agent):
    """Sarsa (Rummery and Niranjan 1994; Sutton and Barto 1998, sections 6.4 and 7.5).

        Q += alpha e (r + gamma Q(s', a') - Q(s, a))

    a' is the next action, drawn before the update. Each step multiplies all traces e by gamma
    lambda, and then sets that of (s, a) to 1 or adds 1 to it. They return to 0 when an episode
    begins. So that a' comes from the policy that the agent states, an update that could change
    that policy waits until a' has been taken.

    Args:
        lambda_: The decay of the traces. At 0 it is one-step Sarsa.
        traces: "replacing" or "accumulating".
        alpha: The step size.
        decay: In its place, the step size of a pair's nth update is 1 / n^decay.
        explore: The probability of a uniformly drawn action.
        explore_decay: Makes it explore / n^explore_decay at a state's nth visit.
        temperature: In their place, the temperature of a softmax.
        initial_q, exploration_table: Prior knowledge; see docs/agents.md.
        ties: How it chooses among the best actions; see docs/agents.md.

    Departures: a step that ends an episode backs up r alone; a trace below 1e-5 is dropped, so a
    step costs at most 1 + 11.6 / (1 - gamma lambda) updates. A run's last update may be missing
    from its values, since a' is never taken.
    """

    facts = Facts(
        "Rummery and Niranjan (1994)",
        "Converges at λ = 0 if exploration fades",
        "O(log A / (1-γλ))",
        "O(SA)",
    )
    checked = False

    lambda_: float = toolkit.number(0.0, 0, 1)
    traces: str = toolkit.one_of("replacing", "accumulating")
    alpha: float = toolkit.positive(0.1, 1, unless="decay")
    decay: float = toolkit.positive(high=1)
    explore: float = toolkit.number(0.1, 0, 1, unless="temperature")
    explore_decay: float = toolkit.number(None, 0, unless="temperature")
    temperature: float = toolkit.positive()
    initial_q: Any = toolkit.value_table()
    exploration_table: Any = toolkit.mask()
    ties: str = toolkit.tie_rule("redraw")

    def defaults(self, task: Task) -> dict[str, Any]:
        return {} if self.lambda_ else {"traces": None}

    def setup(self, task: Task) -> None:
        values = toolkit.initial_values(self, task, 0.0)
        self.q = toolkit.exploring_table(self, values)
        self.step_size = toolkit.StepSize(task.shape, self.alpha, self.decay)
        self.gamma, self.next_action = task.gamma, 0
        self.eligibility: Any = None
        if self.lambda_:
            accumulating = self.traces == "accumulating"
            self.eligibility = toolkit.EligibilityTraces(
                task, task.gamma * self.lambda_, accumulating
            )
        # The update that waits. With traces it needs r and s', and without them its new value.
        self.waiting, self.s, self.a, self.r, self.s2, self.new_value = False, 0, 0, 0.0, 0, 0.0

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.eligibility is None:
            news = self.finish_update(rng)
            self.next_action = self.q.draw(s, rng)
            return news
        news = QUIET
        if self.waiting:  # The horizon has cut an episode short.
            news = self.update_traces(self.q.get(self.s2, self.q.draw(self.s2, rng)), rng)
        self.waiting = False
        self.eligibility.clear()
        return news

    def act(self, s: int, rng: toolkit.Random) -> int:
        a = self.next_action if self.eligibility is None else self.q.draw(s, rng)
        self.q.count_visit(s)
        return a

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.eligibility is not None:
            news = self.update_traces(self.q.get(s, a), rng) if self.waiting else QUIET
            news |= self.q.visit_news
            self.waiting, self.s, self.a, self.r, self.s2 = not done, s, a, r, s2
            return news | self.update_traces(0.0, rng) if done else news
        news, target = self.finish_update(rng) | self.q.visit_news, r
        if not done:
            self.next_action = a2 = self.q.draw(s2, rng)
            target += self.gamma * self.q.get(s2, a2)
        old = self.q.get(s, a)
        new = old + self.step_size.next(s, a) * (target - old)
        if s2 == s and not done:
            self.waiting, self.s, self.a, self.new_value = True, s, a, new
            return news
        return news | self.q.write(s, a, new, rng)

    def finish_update(self, rng: toolkit.Random) -> int:
        """Make the one-step update that waits, if there is one."""
        if not self.waiting:
            return QUIET
        self.waiting = False
        return self.q.write(self.s, self.a, self.new_value, rng)

    def update_traces(self, next_value: float, rng: toolkit.Random) -> int:
        """Spread the last step's error over the traces."""
        s, a = self.s, self.a
        error = self.r + self.gamma * next_value - self.q.get(s, a)
        if not abs(error) < 1e150:
            raise ValueError(
                "Sarsa's values diverged. Lower alpha or lambda_, or use replacing traces."
            )
        return self.eligibility.update(self.q, s, a, self.step_size.next(s, a), error, rng)

    def action(self, s: int) -> int:
        return self.q.action(s)

    def chances(self, s: int, out: np.ndarray) -> None:
        self.q.chances(s, out)

    def greedy(self, s: int) -> int:
        return self.q.best(s)

    def q_value(self, s: int, a: int) -> float:
        return self.q.get(s, a)
