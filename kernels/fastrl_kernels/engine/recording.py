"""What the loop writes out at a checkpoint, and at the end of a run."""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.intrinsics import copy_bytes
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import AT_END, LIMIT, Copies, Lane, Output, RunConfig, Snapshots
from fastrl_kernels.scoring.policy import MistakeCounter, read_policy, write_mistakes


@inline_kernel
def snapshots_full(snapshots: Snapshots) -> bool:
    """Whether there is no room for the two snapshots of a run's last checkpoint and its end."""
    return 0 < snapshots.place.shape[0] < snapshots.used[0] + 2


@inline_kernel
def ends_early(config: RunConfig, run: Any, out: Output) -> bool:
    """Whether a run that stops now misses a checkpoint, and so gets a row for its last step."""
    if config.every_episode or config.checkpoints[run.points] > LIMIT:
        return False
    return run.points == 0 or out.curves.step[run.index, run.points - 1] < run.steps


@inline_kernel
def record_checkpoint(lane: Lane, lane_bytes: np.ndarray, out: Output) -> None:
    """Add a point to the run's curve."""
    run = lane.run[0]
    curves, at = out.curves, (run.index, run.points)
    curves.step[at], curves.episode[at] = run.steps, run.episodes
    curves.reward[at], curves.regret[at] = run.reward, run.regret
    write_mistakes(lane.counter, curves.mistakes[at])
    if out.snapshots.place.shape[0]:
        _take_snapshot(lane, lane_bytes, out.snapshots, run.points)
    run.points += 1


@inline_kernel
def record_end(lane: Lane, lane_bytes: np.ndarray, out: Output, status: int) -> None:
    """End the run, and write its row."""
    run = lane.run[0]
    _read_greedy_and_q(lane.agent, out.policy, out.q, run.index)
    _write_scores(lane.counter, out, run.index)
    _copy_spans(lane_bytes, out.arrays, run.index)
    if out.snapshots.place.shape[0]:
        _take_snapshot(lane, lane_bytes, out.snapshots, np.int64(AT_END))
    run.status, run.pause = status, 0
    out.runs[run.index] = run


@inline_kernel
def _write_scores(counter: MistakeCounter | None, out: Output, row: int) -> None:
    if counter is not None:
        write_mistakes(counter, out.mistakes[row])
        for k in range(out.failures.shape[1]):
            out.failures[row, k] = counter.failures[k]


@noalloc_kernel
def _take_snapshot(lane: Lane, lane_bytes: np.ndarray, snapshots: Snapshots, point: Any) -> None:
    row, policy = snapshots.used[0], lane.policy
    snapshots.used[0] += 1
    snapshots.place[row, 0], snapshots.place[row, 1] = lane.run[0].index, point
    _read_greedy_and_q(lane.agent, snapshots.greedy, snapshots.q, row)
    _copy_spans(lane_bytes, snapshots.scalars, row)
    if snapshots.actions.shape[1]:
        read_policy(lane.agent, policy, lane.counter, 0, policy.actions.size, 1)
        n_actions = policy.row.size if snapshots.mix.shape[1] else 0
        for s in range(policy.actions.size):
            snapshots.actions[row, s] = policy.actions[s]
            for a in range(n_actions):
                snapshots.mix[row, s * n_actions + a] = policy.mix[s, a]


@noalloc_kernel
def _read_greedy_and_q(agent: Any, greedy: np.ndarray, q: np.ndarray, row: int) -> None:
    """Fill a row of each table. One that is not wanted has no columns."""
    n_actions = agent.scratch.size
    for s in range(greedy.shape[1]):
        greedy[row, s] = agent.greedy(uint32(s))
    for s in range(q.shape[1] // n_actions):
        for a in range(n_actions):
            q[row, s * n_actions + a] = agent.q_value(uint32(s), uint32(a))


@inline_kernel
def _copy_spans(lane_bytes: np.ndarray, copies: Copies, row: int) -> None:
    to = 0
    for i in range(copies.spans.shape[0]):
        copy_bytes(copies.rows[row], to, lane_bytes, copies.spans[i, 0], copies.spans[i, 1])
        to += copies.spans[i, 1]
