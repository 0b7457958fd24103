"""STAR-MAX."""

from __future__ import annotations

from typing import Any

from fastrl.agents import toolkit
from fastrl.agents.r_max import RMax
from fastrl.agents.toolkit import (
    Facts,
    Task,
)


class StarMax(RMax):
    """State-targeted R-MAX (Mann 2012, Algorithms 6 and 7).

    It is R-MAX inside the envelope. Everything outside is worth V_MIN and is never learned, so it
    keeps away from there, and if it strays it follows the recovery rule.

    Args:
        envelope: The states or pairs to explore, boolean (S,) or (S, A). Without one it is R-MAX.
        recovery: An action for each state, or "learned" (the default).
        m, epsilon1, delta, v_max, initial_q, exploration_table, ties: As for `RMax`. `delta`
            promises nothing if the best policy can leave the envelope.

    Departures: R-MAX's; terminal states are worth 0 wherever they lie (correction E11); the way in
    which a recovery rule is learned is ours, since the dissertation describes none.
    """

    facts = Facts(
        "Mann (2012)",
        "R-MAX's with Õ(SA) times the envelope's size for S²A, if the recovery rule is optimal",
        "O(1), and a plan for each pair of the envelope",
        "O(SA min(m, S))",
    )
    checked = False

    envelope: Any = toolkit.mask(by_state=True)
    recovery: Any = toolkit.recovery_rule()

    def check(self) -> None:
        toolkit.check_envelope(self)

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | toolkit.envelope_defaults(self, task)

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.policy = toolkit.confined(self, task, self.q)

    def observe(self, s: int, a: int, r: float, s2: int, done: bool, rng: toolkit.Random) -> int:
        if self.policy is not None and self.policy.is_outside(s):
            return self.policy.observe_outside(s, a, s2, done, rng)
        return RMax.observe(self, s, a, r, s2, done, rng)

    def room(self, s: int, a: int) -> int:
        if self.policy is not None and self.policy.is_outside(s):
            return self.policy.room_outside(s, a)
        return RMax.room(self, s, a)

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int) -> None:
        if self.policy is None or not self.policy.is_outside(s):
            RMax.absorb(self, s, a, r, s2, done, count)
