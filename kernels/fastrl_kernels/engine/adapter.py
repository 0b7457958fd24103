"""An agent as the loop sees it: with every hook, and with what the hooks return checked.

The cache key of every agent follows this module's imports. They must reach each function of the
toolkit that a hook can call by name, such as `rarely`.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy import int64, uint32, uint64

from fastrl_kernels.compiler.diagnostics import WrongResult, note_result
from fastrl_kernels.compiler.intrinsics import rarely
from fastrl_kernels.compiler.jit import inline_kernel, shared
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.hooks import ANYWHERE, FOREVER, HERE, HOOKS, MIXED, QUIET, TURNED
from fastrl_kernels.random.choosing import draw_index
from fastrl_kernels.random.generator import Random

_ALL_NEWS = HERE | ANYWHERE | TURNED


class Adapter(Component):
    """The loop passes states and actions as uint32, and its generator as an array.

    `act`, `observe` and `absorb` take a state and its stage. The others take a row of the policy,
    which is h S + s if `by_stage` and otherwise s. A `stationary` agent ignores the stage.
    `counts_stages` and `noisy` describe the run, so that a loop that needs neither pays nothing.
    The loop for long jobs also has `all_allowed`, `may_end` and `one_outcome` set to suit the MDP.
    They never change a run.

    `has_<hook>` says whether the agent defines a hook. If `verifies` is true, each action is
    compared with the stated policy; None compiles that away. `key` labels the agent's errors.
    """

    static = (
        *(f"has_{hook}" for hook in HOOKS),
        *("key", "any_news", "by_stage", "stationary", "counts_stages", "noisy"),
        *("all_allowed", "may_end", "one_outcome"),
    )
    has_act: bool
    has_action: bool
    has_chances: bool
    has_greedy: bool
    has_q_value: bool
    has_take_seed: bool
    has_reset: bool
    has_begin_episode: bool
    has_room: bool
    has_absorb: bool
    has_stopped: bool
    has_ends_episode: bool

    def __init__(
        self,
        agent: Any,
        hooks: Collection[str],
        key: str,
        task: Any,
        stationary: bool,
        verifies: bool | None,
    ) -> None:
        self.agent, self.key, self.verifies = agent, key, verifies
        self.stationary, self.by_stage = stationary, task.has_stages or not stationary
        self.counts_stages, self.noisy = task.criterion == "finite_horizon", task.noise > 0
        self.all_allowed, self.may_end, self.one_outcome = False, True, False
        self.allowed = shared(task.allowed[: task.states_per_stage])
        self.scratch = np.zeros(task.n_actions)
        self.any_news = ANYWHERE | TURNED * ("room" in hooks)
        vars(self).update({f"has_{hook}": hook in hooks for hook in HOOKS})

    def begin_run(self, seed: int, rng: np.ndarray) -> None:
        if self.has_take_seed:
            self.agent.take_seed(seed)
        self.agent._reset_components(Random(rng))
        if self.has_reset:
            self.agent.reset(Random(rng))

    def begin_episode(self, s: int, rng: np.ndarray) -> int:
        if self.has_begin_episode:
            news = _or_default(self.agent.begin_episode(int64(s), Random(rng)), self.any_news)
            return self.any_news if news else QUIET
        return QUIET

    def act(self, s: int, h: int, rng: np.ndarray) -> uint32:
        if not self.has_act:
            a = self._stated(s, h)
            if self.has_chances and a == MIXED:
                return uint32(draw_index(self.scratch, 1.0, rng))
            return uint32(a)
        stated = int64(MIXED)
        if self.verifies is not None and self.verifies:
            stated = self._stated(s, h)
        a = int64(self.agent._act(int64(s), Random(rng), h))
        if rarely(not self._may_take(s, a)):
            text = "act gave action {value:.0f}, which is not allowed in state {state}."
            note_result(self.key, text, int64(s), a)
            raise WrongResult
        if self.verifies is not None and self.verifies:  # noqa: SIM102
            if rarely(not (self.scratch[a] > 0 if stated == MIXED else a == stated)):
                off = "act took action {value:.0f} in state {state}, off the policy that it states."
                note_result(self.key, off, int64(s), a)
                raise WrongResult
        return uint32(a)

    def observe(
        self, s: int, a: int, r: float, s2: int, done: bool, h: int, rng: np.ndarray
    ) -> int:
        said = self.agent._observe(int64(s), int64(a), r, int64(s2), done, Random(rng), h)
        news = _or_default(said, self.any_news)
        if rarely(news & ~_ALL_NEWS != 0):
            text = "observe returned {value:.0f}, which is not news such as HERE."
            note_result(self.key, text, int64(s), news)
            raise WrongResult
        return news

    def stopped(self) -> bool:
        if self.has_stopped:
            return bool(self.agent.stopped())
        return False

    def ends_episode(self, s: int) -> bool:
        if self.has_ends_episode:
            return bool(self.agent.ends_episode(int64(s)))
        return False

    def action(self, row: int) -> int64:
        s, h = self._state_and_stage(row)
        return self._action(s, h)

    def chances(self, row: int, out: np.ndarray) -> None:
        s, h = self._state_and_stage(row)
        self._chances(s, h, out)

    def _action(self, s: Any, h: int) -> int64:
        if not self.has_action:
            return int64(MIXED)
        a = int64(self.agent._action(int64(s), h))
        if self.has_chances and a == MIXED:
            return a
        if rarely(not self._may_take(s, a)):
            text = "action gave action {value:.0f}, which is not allowed in state {state}."
            note_result(self.key, text, int64(s), a)
            raise WrongResult
        return a

    def _chances(self, s: Any, h: int, out: np.ndarray) -> None:
        if not self.has_chances:
            return
        total = 0.0
        for a in range(out.size):
            out[a] = 0.0
        self.agent._chances(int64(s), out, h)
        for a in range(out.size):
            if out[a] < 0:
                negative = "chances gave action {value:.0f} a negative chance in state {state}."
                note_result(self.key, negative, int64(s), a)
                raise WrongResult
            if out[a] > 0 and not self.allowed[s, a]:
                forbidden = "chances gave forbidden action {value:.0f} a chance in state {state}."
                note_result(self.key, forbidden, int64(s), a)
                raise WrongResult
            total += out[a]
        if not abs(total - 1) < 1e-9:
            text = "chances gave chances that sum to {value} in state {state}."
            note_result(self.key, text, int64(s), total)
            raise WrongResult

    def greedy(self, row: int) -> int64:
        s, h = self._state_and_stage(row)
        if self.has_greedy:
            a = int64(self.agent._greedy(int64(s), h))
            if rarely(not self._may_take(s, a)):
                text = "greedy gave action {value:.0f}, which is not allowed in state {state}."
                note_result(self.key, text, int64(s), a)
                raise WrongResult
            return a
        if self.has_action and not self.has_chances:
            return self._action(s, h)
        if self.has_q_value:
            for b in range(self.scratch.size):
                self.scratch[b] = self.q_value(row, uint32(b))
        else:
            stated = self._stated(s, h)  # Numba cannot type `:=` inside a comparison.
            if stated != MIXED:
                return stated
        best = -1  # The lowest allowed action with the largest value or chance.
        for b in range(self.scratch.size):
            if self.allowed[s, b] and (best < 0 or self.scratch[b] > self.scratch[best]):
                best = b
        return int64(best)

    def q_value(self, row: int, a: Any) -> float:
        s, h = self._state_and_stage(row)
        return (
            np.float64(self.agent._q_value(int64(s), int64(a), h)) if self.has_q_value else np.nan
        )

    def room(self, row: int, a: Any) -> int64:
        if not self.has_room:
            return int64(0)
        s, h = self._state_and_stage(row)
        samples = int64(self.agent._room(int64(s), int64(a), h))
        if rarely(samples < 0):
            text = "room gave {value:.0f} in state {state}: it is below 0."
            note_result(self.key, text, int64(s), samples)
            raise WrongResult
        return samples

    def room_in(self, row: int) -> int64:
        """The least room of the actions that the agent may take in a state."""
        if not self.has_room:
            return int64(0)
        s, h = self._state_and_stage(row)
        a = self._stated(s, h)
        if not (self.has_chances and a == MIXED):
            return self.room(row, uint32(a))
        least = int64(FOREVER)
        for b in range(self.scratch.size):
            if self.scratch[b] > 0:
                least = min(least, self.room(row, uint32(b)))
        return least

    def absorb(self, s: int, a: int, r: float, s2: int, done: bool, count: int, h: int) -> None:
        if self.has_absorb:
            self.agent._absorb(int64(s), int64(a), r, int64(s2), done, int64(count), h)

    def _state_and_stage(self, row: int) -> tuple[uint32, Any]:
        if self.by_stage:
            n_states = uint32(self.allowed.shape[0])
            return uint32(uint32(row) % n_states), int64(uint32(row) // n_states)
        return uint32(row), int64(0)

    def _stated(self, s: Any, h: int) -> int64:
        """The stated action; or MIXED, with its chances left in `scratch`."""
        a = self._action(s, h)
        if self.has_chances and a == MIXED:
            self._chances(s, h, self.scratch)
        return a

    def _may_take(self, s: Any, a: Any) -> bool:
        exists = uint64(a) < uint64(self.allowed.shape[1])
        return bool(exists and (self.all_allowed or self.allowed[s, uint64(a)]))


@inline_kernel
def _or_default(news: Any, default: int) -> int:
    if news is None:
        return default
    return news + 0  # The type of the sum is not optional.
