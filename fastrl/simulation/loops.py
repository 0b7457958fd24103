"""Which compiled loop steps a run: the agent's general one, or one for this shape of task.

The general loop serves every MDP. A specialised one has the number of actions compiled in, leaves
out what the MDP never does, and fetches memory ahead if the tables are large. Both take the same
steps on the same memory, so runs move to it as they go, once there is enough work to repay it.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastrl.simulation.layout import StateLayout, type_text
from fastrl_kernels.compiler.jit import NOALLOC, entry, missing_from_cache
from fastrl_kernels.compiler.objects import specialised
from fastrl_kernels.engine import generative, loop
from fastrl_kernels.engine.state import EnvTables, Lane, LaneMemory, Output, RunConfig

LARGE_BYTES = 2**21  # Tables above this size miss the processor's nearer caches.
MOST_WEIGHT = 64  # Below, a step counts once more for each 2 MB of tables, since it gains more.
MOST_ACTIONS = 16  # Longer rows gain nothing from a known length.
# An engine's steps before it asks for the specialised loop. A process's steps on one shape before
# it looks for that loop in the cache, and before it compiles it: about 0.1 s and 10 s of work.
ASK_AFTER, LOAD_AFTER, COMPILE_AFTER = 2**19, 2**23, 2**30

Loop = Callable[..., int]
_LOOPS: dict[Hashable, Loop] = {}  # By type of lane.
_STEPS: Counter[Hashable] = Counter()  # By general loop and shape,
_IN_USE: set[Hashable] = set()  # of which these have their specialised loop.


class Shape(NamedTuple):
    """What a specialised loop assumes. The middle three are flags of the `Adapter`."""

    n_actions: int  # Or -1 for any.
    all_allowed: bool
    may_end: bool
    one_outcome: bool
    prefetches: bool


class Loops:
    """The two loops of one engine."""

    def __init__(self, env: EnvTables, layout: StateLayout, lane: Lane) -> None:
        self._env, self._layout, self._lane = env, layout, lane
        self.general = _loop_for(layout, lane)
        size = env.slots.nbytes + env.pairs.nbytes + layout.lanes * layout.initial_size
        self._is_large, self._uncounted = size > LARGE_BYTES, 0
        self._weight = min(1 + size // LARGE_BYTES, MOST_WEIGHT)
        self._special: Loop | None = None

    def bound(self, config: RunConfig, lane: Lane, memory: LaneMemory) -> Callable[[Output], int]:
        """A function that advances these lanes, by the best loop at the time."""
        control, special = memory.control[0], ()

        def advance(out: Output) -> int:
            nonlocal special
            if self._special is None and self._uncounted >= ASK_AFTER:
                self._ask(config, lane, memory, out)
            if self._special is not None:
                special = special or self._as_specialised(lane, memory)
                return self._special(self._env, config, *special, out)
            need = self.general(self._env, config, lane, memory, out)
            self._uncounted += int(control["stepped"]) * self._weight
            control["stepped"] = 0
            return need

        return advance

    def _ask(self, config: RunConfig, lane: Lane, memory: LaneMemory, out: Output) -> None:
        """Count the latest steps, and take the specialised loop if it is due."""
        before = _STEPS[key := (self.general, self._shape)]
        _STEPS[key] = steps = before + self._uncounted
        self._uncounted = 0
        if key in _IN_USE or before < LOAD_AFTER <= steps or steps >= COMPILE_AFTER:
            lane, memory = self._as_specialised(lane, memory)
            special = _loop_for(StateLayout(lane), lane, self._is_large)
            args = self._env, config, lane, memory, out
            if steps >= COMPILE_AFTER or not missing_from_cache(special, args):
                self._special = special
                _IN_USE.add(key)

    @cached_property
    def _shape(self) -> Shape:
        outcomes, allowed = self._env.outcomes, self._lane.agent.allowed
        return Shape(
            n_actions=allowed.shape[1] if allowed.shape[1] <= MOST_ACTIONS else -1,
            all_allowed=bool(allowed.all()),
            may_end=bool(outcomes.done.any()),
            one_outcome=bool(np.diff(outcomes.first).max() == 1),
            prefetches=self._is_large,
        )

    def _as_specialised(self, lane: Lane, memory: LaneMemory) -> Any:
        flags = self._shape._asdict()
        by_state = (
            self._layout.by_state(len(lane.agent.allowed)) if flags.pop("prefetches") else None
        )
        agent = specialised(lane.agent, flags.pop("n_actions"), **flags)
        return lane._replace(agent=agent), memory._replace(by_state=by_state)


def _loop_for(layout: StateLayout, lane: Lane, prefetches: bool = False) -> Loop:
    """A loop with a cache of its own, for one type of lane."""
    if (key := (layout.type_key, prefetches)) not in _LOOPS:
        advance = generative.advance if lane.sampler else loop.advance
        _LOOPS.setdefault(key, entry(advance, key=type_text(key), options=NOALLOC))
    return _LOOPS[key]
