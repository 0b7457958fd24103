"""The one loop of all agents. It steps the lanes in turn, and sees to each one that pauses.

`stepping` is the fast path: choose a pair, sample it, learn, tally. Anything rarer pauses the run.
What a checkpoint records is in `recording`, and each reason to stop is in `_status`.
"""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.handles import handle, shifted
from fastrl_kernels.compiler.intrinsics import copy_bytes
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.recording import (
    ends_early,
    record_checkpoint,
    record_end,
    snapshots_full,
)
from fastrl_kernels.engine.state import (
    BUDGET,
    CANNOT_LEAP,
    GO_ON,
    LIMIT,
    NEED_LEAP,
    NEED_ROWS,
    RUNNING,
    SETTLED,
    SNAPSHOTS_FULL,
    STOP_STATUS,
    STOPPED,
    EnvTables,
    Lane,
    LaneMemory,
    Output,
    RunConfig,
)
from fastrl_kernels.engine.stepping import next_episode, step_lanes
from fastrl_kernels.leaping.attempt import attempt_leap, kernels_missing, next_attempt
from fastrl_kernels.random.rng import seed_stream
from fastrl_kernels.scoring.policy import read_rooms
from fastrl_kernels.scoring.settling import steps_left
from fastrl_kernels.scoring.watch import (
    begin_scoring,
    classify_outcome,
    judge_next_step,
    learns_nearby,
    may_have_settled,
    update_policy_copy,
)

MAX_STRETCH = 4096  # The most steps between two pauses.
FIRST_END_CHECK = 1024  # Under `episodes` alone, when to first test that the episode can end.
# An agent that cannot settle may always change its mind. Its episode is called endless if its
# policy cannot end it after this many steps, or 100 for each pair if that is more.
LONG_EPISODE = 2**20


def advance(
    whole_env: EnvTables,
    whole_config: RunConfig,
    first_lane: Lane,
    memory: LaneMemory,
    whole_out: Output,
) -> int:
    """Go on until all seeds have run, the work budget is spent, or Python is needed.

    The work budget bounds the time between returns. It has no effect on any run.
    """
    env, config, out = handle(whole_env), handle(whole_config), handle(whole_out)
    first, control, stride, offset = handle(first_lane), memory.control[0], memory.stride, 0
    while control.lanes:
        end = control.lanes * stride
        offset = step_lanes(env, config, first, out, memory.by_state, offset, stride, end)
        lane = shifted(first, offset)
        if lane.run[0].status != RUNNING:
            if control.started == out.seeds.size:
                control.lanes -= 1
                copy_bytes(memory.block, offset, memory.block, end - stride, stride)
                offset = 0
                continue
            copy_bytes(memory.block, offset, memory.initial, 0, memory.initial.size)
            _begin(config, lane, out, control.started)
            control.started += 1
        need = _handle_pause(env, config, lane, memory.block[offset:], out, control)
        if need != GO_ON or control.work_budget <= 0:
            return need
    return GO_ON


@noalloc_kernel
def _begin(config: RunConfig, lane: Lane, out: Output, index: int) -> None:
    run = lane.run[0]
    seed_stream(lane.rng, out.seeds[index])
    if not config.forked:
        lane.agent.begin_run(out.seeds[index], lane.rng)
        run.episodes = -1  # Beginning the first episode makes it 0.
    run.index, run.status, run.leap_at = index, RUNNING, config.first_leap
    only_episodes = config.steps == config.horizon == LIMIT > config.episodes
    run.end_check_at = FIRST_END_CHECK if only_episodes else LIMIT
    lane.policy.version[0] += 1
    begin_scoring(run, lane.counter)


@noalloc_kernel
def _handle_pause(
    env: EnvTables, config: RunConfig, lane: Lane, lane_bytes: np.ndarray, out: Output, control: Any
) -> int:
    """Do all that is due between two steps, and set the next pause. It may be called again."""
    run, n_states = lane.run[0], out.policy.shape[1]
    control.work_budget -= run.steps - run.counted + 8
    control.stepped += run.steps - run.counted
    if run.episodes < 0 or steps_left(config.horizon, run) == 0:
        run.news |= next_episode(env, lane.agent, run, lane.rng)
    if run.news:
        control.work_budget -= n_states
        update_policy_copy(lane, lane.counter)
    while True:
        run.counted = run.steps
        if snapshots_full(out.snapshots):
            return SNAPSHOTS_FULL
        due = run.points + 1 if config.every_episode else config.checkpoints[run.points]
        reached = (run.episodes if config.by_episode else run.steps) >= due
        status = RUNNING if reached else _status(env, config, lane)
        if reached or (status != RUNNING and ends_early(config, run, out)):
            if run.points == out.curves.step.shape[1]:
                return NEED_ROWS
            record_checkpoint(lane, lane_bytes, out)
            if reached:
                continue
        if status != RUNNING:
            classify_outcome(env, config, lane, lane.counter)
            record_end(lane, lane_bytes, out, status)
            return GO_ON
        last_step = min(config.steps, run.end_check_at, LIMIT if config.by_episode else due)
        run.episode_pause = min(config.episodes, due if config.by_episode else LIMIT)
        break
    leap_at = next_attempt(config, run, lane.stretch)
    if run.steps >= leap_at:
        if kernels_missing(env, lane.stretch):
            return NEED_LEAP
        steps, episodes = last_step - run.steps, run.episode_pause - run.episodes
        control.work_budget -= attempt_leap(env, config, lane, lane.stretch, out, steps, episodes)
        run.counted, run.pause = run.steps, 0
        return GO_ON
    judge_next_step(env, lane, lane.counter)
    stretch = min(max(control.work_budget, 1), steps_left(config.horizon, run), MAX_STRETCH)
    run.pause = min(run.steps + stretch, last_step, leap_at)
    return GO_ON


@inline_kernel
def _status(env: EnvTables, config: RunConfig, lane: Lane) -> int:
    """Why the run stops now, or RUNNING."""
    run, search, status = lane.run[0], lane.search, RUNNING
    if config.until_stopped and lane.agent.stopped():
        return STOPPED
    if run.cannot_leap:
        return CANNOT_LEAP
    over_budget = run.steps >= config.steps or run.episodes >= config.episodes
    end_check_due, maybe_settled = run.steps >= run.end_check_at, may_have_settled(config, lane)
    if not (over_budget or end_check_due or maybe_settled):
        return RUNNING
    if config.settles:
        left = steps_left(config.horizon, run)
        needs_search = lane.policy.stride > 0 or not learns_nearby(
            env.outcomes, lane.agent, run.state, left
        )
    else:
        long_episode = max(LONG_EPISODE, 100 * env.outcomes.allowed.size)
        needs_search = end_check_due and run.steps - run.began >= long_episode
    if needs_search or (over_budget and config.export_policy):
        read_rooms(lane.agent, lane.policy, lane.counter)
    if needs_search:
        args = env, config, lane.run, lane.policy, search, maybe_settled
        status = call(env.function_pointers[STOP_STATUS], 0, args)
    if maybe_settled and status != SETTLED:
        search.marks[run.state].continues_at = search.stamps[0].agent_version
    if end_check_due and status == RUNNING:
        run.end_check_at = min(run.steps + max(FIRST_END_CHECK, run.steps // 4), LIMIT)
    return BUDGET if over_budget and status != SETTLED else status
