"""Feeding an agent given transitions, to compare its `absorb` with its `observe`."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.jit import inline_kernel
from fastrl_kernels.hooks import FOREVER

LINE = np.dtype(
    [
        ("count", "i8"),
        ("stage", "i8"),
        ("reward", "f8"),
        ("state", "u4"),
        ("action", "u4"),
        ("next_state", "u4"),
        ("absorbed_state", "u4"),  # What `absorb` is given in its place.
        ("start", "u4"),  # The next episode's, if this step ends one.
        ("done", "?"),
        ("cut", "?"),  # By a horizon.
        ("other_row", "u4"),  # The policy's row for the same state at some stage.
    ],
    align=True,
)
ROOM, VALUE, STOP_CHANGED, OTHER_ROOM_CHANGED = range(4)  # The columns of a log.


def replay(
    whole_agent: Any, script: np.ndarray, observed: int, rng: np.ndarray, log: np.ndarray
) -> None:
    """Give the agent each line of the script, up to the first sample that no leap could hold.

    Of the samples before that one it observes `observed` at most, and absorbs the others. A row of
    the log gets the pair's room after the line, its value or else the greedy action, and whether
    those samples changed `stopped` or a room that differed at another stage.
    """
    agent = handle(whole_agent)
    agent.begin_run(0, rng)
    agent.begin_episode(script[0].start, rng)
    for i in range(len(script)):
        x = script[i]
        s, a, r, h, row = x.state, x.action, x.reward, x.stage, _row(agent, x.state, x.stage)
        room, other, stopped = agent.room(row, a), agent.room(x.other_row, a), agent.stopped()
        quiet = min(x.count, room)
        if agent.has_begin_episode:
            quiet = min(x.count, max(room - 1, 0)) if _arrives_with_room(agent, x) else 0
        absorbed = max(quiet - observed, 0)
        if absorbed:
            agent.absorb(s, a, r, x.absorbed_state, x.done, absorbed, h)
        for taken in range(absorbed, quiet + 1):
            if taken == quiet:
                log[i, STOP_CHANGED] = agent.stopped() != stopped
                apart = 0 < other < FOREVER and other != room
                log[i, OTHER_ROOM_CHANGED] = apart and agent.room(x.other_row, a) != other
            if taken < x.count:
                agent.observe(s, a, r, x.next_state, x.done, h, rng)
                if x.done or x.cut:
                    agent.begin_episode(x.start, rng)
        log[i, ROOM] = agent.room(row, a)
        log[i, VALUE] = agent.q_value(row, a) if agent.has_q_value else agent.greedy(row)


@inline_kernel
def _row(agent: Any, s: Any, h: int) -> uint32:
    return uint32(s + h * agent.allowed.shape[0] * agent.by_stage)


@inline_kernel
def _arrives_with_room(agent: Any, x: Any) -> bool:
    if (x.done or x.cut) and agent.room_in(x.start) == 0:
        return False
    if x.done or (x.cut and not agent.stationary):
        return True
    return agent.room_in(_row(agent, x.next_state, 0 if x.cut else x.stage + 1)) > 0
