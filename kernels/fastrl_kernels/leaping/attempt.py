"""The loop's side of leaping: when to try, and passing the counts to the run and the agent.

A run counts the steps that its leaps have skipped, less their cost in plain steps. While that
balance is positive, it leaps soon after each change to the agent. After a net loss it steps for
BACKOFF times the loss, so useless leaps add at most one part in BACKOFF to its work. A run that
must leap, as it could never finish by stepping, backs off for less.
"""

from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.jit import inline_kernel
from fastrl_kernels.engine.state import LEAP, LIMIT, EnvTables, Lane, Output, RunConfig
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.scoring.policy import read_rooms
from fastrl_kernels.scoring.settling import in_final_class
from fastrl_kernels.scoring.watch import count_mistakes

BACKOFF = 32
SHORT_WAIT, LONG_WAIT = 32, 2048  # Unchanged steps before an attempt: after a gain, and otherwise.
MOST_CREDIT = 32  # The balance is capped at the cost of this many attempts, so old gains expire.
ATTEMPT_WORK, STATE_WORK = 50, 2  # The cost of an attempt apart from the leap, and of each state.


@inline_kernel
def postpone_leap(config: RunConfig, run: Any, leaper: Any) -> None:
    """After a change to the agent, wait for a stretch without one before trying to leap."""
    if leaper is not None:
        earliest = run.steps + (SHORT_WAIT if run.leap_credit else LONG_WAIT)
        run.leap_at = max(earliest, run.leap_from, config.first_leap)
        run.pause = min(run.pause, run.leap_at)


@inline_kernel
def attempt_leap(
    env: EnvTables,
    config: RunConfig,
    lane: Lane,
    leaper: Any,
    out: Output,
    steps: int,
    episodes: int,
) -> int:
    """Leap by at most so many steps and episodes, and time the next attempt. Returns the work."""
    if leaper is None:
        return 0
    run, policy = lane.run[0], lane.policy
    read_rooms(lane.agent, policy, lane.counter)
    if config.until_settled:  # This leaves no room in the states where the run must stop.
        in_final_class(env, policy, lane.search, run.state)
    actions, rooms, began = policy.actions, policy.rooms, run.steps
    for s in range(rooms.size):
        rooms[s] *= actions[s] != MIXED
    max_work = LIMIT if config.must_leap else min(began // 16, steps)
    args = env.outcomes, leaper, actions, rooms, max_work, run.state, steps, episodes, lane.rng
    n_visited, run.state, wait = call(env.function_pointers[LEAP], (0, 0, 0), args)
    for i in range(n_visited):
        _apply_counts(env, lane, leaper, out, leaper.visited[i])

    work = leaper.work[0] + ATTEMPT_WORK + STATE_WORK * actions.size
    run.leaped += run.steps - began
    balance = run.leap_credit + (run.steps - began) - work
    run.leap_credit = max(min(balance, max(run.leap_credit, MOST_CREDIT * work)), 0)
    loss = min(max(-balance, 0), run.steps // 16 if config.must_leap else LIMIT)
    run.leap_from = run.steps + BACKOFF * loss
    run.cannot_leap = config.must_leap and leaper.refused[0]
    run.leap_at = max(run.steps + wait, run.leap_from)
    return work


@inline_kernel
def _apply_counts(env: EnvTables, lane: Lane, leaper: Any, out: Output, s: Any) -> None:
    """Give the agent the samples that a leap took in `s`, and add them to the run's totals."""
    run, outcomes, a = lane.run[0], env.outcomes, uint32(lane.policy.actions[s])
    pair, visits = np.int64(s) * outcomes.allowed.shape[1] + a, 0
    for o in range(outcomes.first[pair], outcomes.first[pair + 1]):
        count, r, done = leaper.counts[o], outcomes.reward[o], outcomes.done[o]
        if count:
            lane.agent.absorb(s, a, r, outcomes.next_state[o], done, count)
            visits += count
            run.reward += count * r
            run.episodes += count * done
    run.steps += visits
    run.regret += visits * env.pairs[pair].regret
    count_mistakes(env, lane, lane.counter, s, visits)
    if out.visits.shape[1]:
        out.visits[run.index, pair] += visits
