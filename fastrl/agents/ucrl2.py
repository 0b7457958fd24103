"""UCRL2."""

from __future__ import annotations

import math
from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.toolkit import ANYWHERE, QUIET, Facts, Task
from fastrl.agents.ucrl import UCRL


class UCRL2(UCRL):
    """UCRL2 (Jaksch, Ortner and Auer 2010). `UCRL` has its loop, and its departures.

    After n samples by step t, a pair's mean reward and its transitions, in L1, may be off by

        rho sqrt(7 ln(2 S A t / delta) / (2 n))        sqrt(14 S ln(2 A t / delta) / n)

    where rho is the width of the reward range. The paper maximises the average reward. Under a
    finite horizon it plans by backward induction before each episode (Osband, Russo and Van Roy
    2013). Under the discounted criterion it plans for that, when a count doubles.

    Args:
        bonus, radius: In place of the paper's sqrt(7 / 2) and sqrt(14 S).
        epsilon1: The accuracy of a discounted plan; by default 1e-4 of the value range, and at
            most epsilon / 4.
        v_max, initial_q: Prior knowledge of discounted values; see docs/agents.md.
        delta, scale, exploration_table, ties: As for `UCRL`.
    """

    name = "ucrl2"
    facts = Facts(
        "Jaksch, Ortner and Auer (2010)",
        "Regret Õ(DS√(AT)) for the average reward",
        "O(1), and a plan when a count doubles or for each episode",
        "O(S²A)",
    )
    criteria = ("average", "finite_horizon", "discounted")  # type: ignore[assignment]
    by_stage_default = "own"

    bonus: float = toolkit.number(None, 0)
    radius: float = toolkit.number(None, 0)
    epsilon1: float = toolkit.positive()
    v_max: float = toolkit.number()
    initial_q: Any = toolkit.value_table()

    def defaults(self, task: Task) -> dict[str, Any]:
        found = {"bonus": math.sqrt(7 / 2), "radius": math.sqrt(14 * task.n_states)}
        if task.criterion == "discounted":
            found["v_max"] = toolkit.value_bound(self, task)
            return found | {"epsilon1": toolkit.planning_accuracy(task, 1e-4)}
        for name in ("epsilon1", "v_max", "initial_q"):
            if getattr(self, name) is not None:
                raise ValueError(f'{self.name} takes {name} only with criterion="discounted".')
        return found

    def can_leap(self, task: Task) -> bool:
        return task.criterion != "finite_horizon"

    def set_up_planner(self, task: Task) -> None:
        # Two of these are None, so that the branches of the other forms are not compiled.
        self.average, self.episodic, self.discounted = (
            task.criterion == name or None for name in self.criteria
        )
        stages = (task.has_stages and task.horizon) or 1  # Each has its own pairs.
        self.transition_events = 2 * stages * task.n_actions / self.delta
        self.reward_events = task.n_states * self.transition_events
        if self.discounted:
            self.q = toolkit.QTable(toolkit.initial_values(self, task, self.v_max), ties=self.ties)
            self.model = toolkit.EstimatedModel(task)
            self.planner = toolkit.ExtendedValueIteration(
                task, self.q, self.model, self.epsilon1, self.v_max, has_radii=self.radius > 0
            )
        elif self.episodic:
            self.q = toolkit.StageTable(
                task, toolkit.initial_values(self, task, self.r_max), ties=self.ties
            )
            self.model = toolkit.StageModel(task)
            self.planner = toolkit.OptimisticPlanner(task, self.q, self.confidence_sets(task))
        else:
            super().set_up_planner(task)

    def confidence_sets(self, task: Task) -> Any:
        return toolkit.L1Sets(task, self.model)

    def widths(self, s: int, a: int, n: int) -> tuple[float, float]:
        bonus = self.bonus * self.rho * math.sqrt(math.log(self.reward_events * self.t) / n)
        radius = self.radius * math.sqrt(math.log(self.transition_events * self.t) / n)
        return self.scale * bonus, self.scale * radius

    def observe(  # type: ignore[override]
        self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random, h: int
    ) -> int:
        if self.average is not None:
            return UCRL.observe(self, s, a, r, s2, done, rng)
        self.t += 1
        if self.episodic is not None:
            self.model.add(self.model.row(s, h), a, r, s2, done, 1)
        if self.discounted is not None:
            self.model.add(s, a, r, s2, done, 1)
            return QUIET if done else self.arrive(s2, rng)
        return QUIET

    def begin_episode(self, s: int, rng: toolkit.Random) -> int:
        if self.average is not None or self.discounted is not None:
            return UCRL.begin_episode(self, s, rng)
        self.plan(rng)
        return ANYWHERE

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.average is not None:
            UCRL.absorb(self, s, a, r, s2, done, count)
        if self.discounted is not None:
            self.t += count
            self.model.add(s, a, r, s2, done, count)

    def update(self, s: int, a: int, reward: float, radius: float) -> None:
        if self.average is not None or self.episodic is not None:
            self.planner.update(s, a, reward, radius)
        if self.discounted is not None:
            self.model.estimate(s, a, 0.0)
            self.model.set_reward(s, a, reward)
            self.planner.update_model(s, a, radius)

    def solve(self, rng: toolkit.Random) -> None:
        if self.average is not None:
            UCRL.solve(self, rng)
        if self.episodic is not None:
            self.planner.plan_stages(rng)
        if self.discounted is not None:
            self.planner.plan(rng)
