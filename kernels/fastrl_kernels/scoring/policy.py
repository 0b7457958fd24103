"""A copy of the agent's policy in plain arrays, for the kernels that serve all agents."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import MISTAKE_LEVEL, EnvTables
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.scoring.gaps import UNDECIDED
from fastrl_kernels.scoring.scorer import Scorer, note_change

LEVEL_BITS = 6
LEVELS = 1 << LEVEL_BITS


class Policy(NamedTuple):
    """The policy as it was last read.

    It has a row for each state or, if the agent or the MDP has stages, the row h S + s for each
    stage and state. Then S below stands for H S.
    """

    stride: int  # The states of a stage, or 0 if there is one row for all stages.
    actions: np.ndarray  # (S,) int32, or MIXED
    mix: np.ndarray  # (S, A) float64, where the action is MIXED. No rows if nothing reads it.
    row: np.ndarray  # (A,) float64, scratch
    rooms: np.ndarray  # (S,) int64, as of the last `read_rooms`
    version: np.ndarray  # (1,) int64. It rises with each change, and never repeats in a lane.
    n_read: np.ndarray  # (1,) int64: under a finite horizon, later rows than so many may be stale


class MistakeCounter(NamedTuple):
    """The scorer, and its verdicts on the current policy.

    A run may be scored for several epsilons at once. A step's *level* is the number of those for
    which it is a mistake, and they are the smallest ones.

    A lane has one if its steps are watched in any way: scored, traced, counted by pair, or
    checked for settling. The loop of a lane without one is compiled without any of that.
    """

    scores: bool  # Whether steps are scored.
    by_episode: bool  # Whether only each episode's first step is, as under a finite horizon.
    exact: bool  # Whether the loss of each episode is wanted, and not only the verdict.
    scorer: Scorer
    verdicts: np.ndarray  # (states,) int64: the policy's version times LEVELS, plus the level
    losses: np.ndarray  # (states,) float64: those of an episode, as of the verdicts
    steps_at: np.ndarray  # (epsilons + 1,) int64: the run's steps, or its episodes, at each level
    failures: np.ndarray  # (epsilons,) int64: whether its mistakes go on for ever; see `state`


def new_policy(n_rows: int, n_actions: int, stride: int, mixed: bool) -> Policy:
    """Allocate a copy."""
    return Policy(
        stride,
        np.zeros(n_rows, np.int32),
        np.zeros((n_rows if mixed else 0, n_actions)),
        np.zeros(n_actions),
        np.zeros(n_rows, np.int64),
        np.zeros(1, np.int64),
        np.zeros(1, np.int64),
    )


@noalloc_kernel
def read_policy(
    agent: Any, policy: Policy, counter: MistakeCounter | None, first: int, stop: int, step: int
) -> bool:
    """Copy the policy in a range of rows, and say whether it has changed."""
    any_changed = False
    for s in range(first, stop, step):
        a = np.int32(agent.action(uint32(s)))
        changed = a != policy.actions[uint32(s)]
        if a == MIXED and policy.mix.shape[0]:
            agent.chances(uint32(s), policy.row)
            for b in range(policy.row.size):
                changed |= policy.mix[s, b] != policy.row[b]
                policy.mix[s, b] = policy.row[b]
        if changed:
            policy.actions[s], any_changed = a, True
            if counter is not None and counter.scores and not counter.by_episode:
                note_change(counter.scorer, s)
    policy.version[0] += any_changed
    return any_changed


@inline_kernel
def read_rooms(agent: Any, policy: Policy, counter: MistakeCounter | None) -> None:
    """Copy the whole policy, and the room in each state."""
    policy.n_read[0] = policy.actions.size
    read_policy(agent, policy, counter, 0, policy.actions.size, 1)
    for s in range(policy.rooms.size):
        policy.rooms[s] = agent.room_in(uint32(s))


@noalloc_kernel
def level_in(env: EnvTables, policy: Policy, counter: MistakeCounter, s: Any) -> int:
    """The level of acting in `s`, or of an episode from there, under the copied policy.

    It is UNDECIDED if it depends on rows that have not been read.
    """
    if counter.verdicts[s] >> LEVEL_BITS != policy.version[0]:
        kernel, scorer, level = env.function_pointers[MISTAKE_LEVEL], counter.scorer, 0
        if counter.by_episode:
            actions = policy.actions[: policy.n_read[0]]
            args = env.outcomes, env.stages, scorer, actions, policy.mix, s, counter.exact
            counter.losses[s] = loss = call(kernel, 0.0, args)
            if np.isnan(loss):
                return UNDECIDED
            for k in range(counter.failures.size):
                level += loss > scorer.system.thresholds[s, k, 1]
        else:
            level = call(kernel, 0, (env.outcomes, scorer, policy.actions, policy.mix, s))
        counter.verdicts[s] = LEVELS * policy.version[0] + level
    return counter.verdicts[s] & (LEVELS - 1)


@inline_kernel
def write_mistakes(counter: MistakeCounter | None, out: np.ndarray) -> None:
    """Write the run's mistakes so far, for each epsilon."""
    if counter is not None:
        total = 0
        for k in range(out.size - 1, -1, -1):
            out[k] = total = total + counter.steps_at[k + 1]
