"""Whether a run has settled, failed or cannot end its episode, from a copy of its policy.

A settled run is a Markov chain, restarts included, and ends up in one of its closed classes.
"""

import functools
from typing import Any

import numpy as np
from numpy import uint32

from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.jit import NOALLOC, entry, inline_kernel
from fastrl_kernels.engine import state
from fastrl_kernels.engine.state import LIMIT, EnvTables, RunConfig
from fastrl_kernels.hooks import FOREVER, MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.graphs import strong_components
from fastrl_kernels.scoring.policy import MistakeCounter, Policy, level_in
from fastrl_kernels.scoring.reach import (
    ENDING,
    FOUND,
    LEARNING,
    NOTHING,
    STARTS,
    Reachability,
    reach,
)

# A state is in a closed class with no flagged state, in one with some, or in none.
UNREACHED, TRANSIENT, CLEAR, FLAGGED = range(4)


@inline_kernel
def steps_left(horizon: int, run: Any) -> int:
    """Steps before the horizon cuts this episode, or LIMIT."""
    return LIMIT if horizon == LIMIT else horizon - (run.steps - run.began)


@entry
def closed_classes(outcomes: Outcomes, policy: Policy, search: Reachability, s: int) -> None:
    """Set the `kind` of each state in `search.marks`, from their `flagged` and the chain from s."""
    n_states, n_actions = outcomes.allowed.shape
    first = np.empty(n_states + 2, np.int64)  # One more node stands for a restart.
    target = np.empty(outcomes.next_state.size + outcomes.start_state.size, uint32)
    marks, roots, size = search.marks, np.empty(1, uint32), 0
    for x in range(n_states):
        first[x], marks[x].kind = size, UNREACHED
        only = policy.actions[x]
        for a in range(max(only, 0), n_actions if only == MIXED else only + 1):
            if only != MIXED or policy.mix[x, a] > 0:
                pair = x * n_actions + a
                for o in range(outcomes.first[pair], outcomes.first[pair + 1]):
                    target[size] = n_states if outcomes.done[o] else outcomes.next_state[o]
                    size += 1
    first[n_states], first[n_states + 1], roots[0] = size, size + outcomes.start_state.size, s
    for i in range(outcomes.start_state.size):
        target[size + i] = outcomes.start_state[i]
    count, order, bounds, position = strong_components(first, target, roots)
    for c in range(count):
        leaves = flagged = False
        for x in order[bounds[c] : bounds[c + 1]]:
            flagged |= x < n_states and marks[x].flagged
            for edge in range(first[x], first[x + 1]):
                leaves |= position[target[edge]] < bounds[c]
        for x in order[bounds[c] : bounds[c + 1]]:
            if x < n_states:
                marks[x].kind = TRANSIENT if leaves else FLAGGED if flagged else CLEAR


@inline_kernel
def in_final_class(env: EnvTables, policy: Policy, search: Reachability, s: int) -> bool:
    """Whether `s` is in a closed class with no learning pair, where a run ends as settled.

    Such states get room 0, so that a leap stops on arrival. Others that `s` reaches are marked.
    """
    marks, rooms = search.marks, policy.rooms
    for x in range(rooms.size):
        marks[x].flagged = rooms[x] != FOREVER
    call(env.function_pointers[state.CLOSED_CLASSES], None, (env.outcomes, policy, search, s))
    for x in range(rooms.size):
        if marks[x].kind == CLEAR:
            rooms[x] = 0
        elif marks[x].kind != UNREACHED:
            marks[x].continues_at = search.stamps[0].agent_version
    return marks[s].kind == CLEAR


@functools.partial(entry, options=NOALLOC)
def stop_status(
    env: EnvTables,
    config: RunConfig,
    runs: np.ndarray,
    policy: Policy,
    search: Reachability,
    due: bool,
) -> int:
    """Set `settled` for the run, and return SETTLED or ENDLESS if it stops so, or else RUNNING.

    `due` says that it goes on until it has settled, and may just have done so.
    """
    run, outcomes, horizon = runs[0], env.outcomes, config.horizon
    s: Any = run.state + (run.steps - run.began) * policy.stride
    if config.settles and not run.settled:
        run.settled = (
            reach(outcomes, policy, search, s, steps_left(horizon, run), LEARNING) != FOUND
        )
        if run.settled and horizon < LIMIT:
            run.settled = reach(outcomes, policy, search, STARTS, horizon, LEARNING) != FOUND
    if due and (run.settled != 0 if horizon < LIMIT else in_final_class(env, policy, search, s)):
        return state.SETTLED
    stuck = run.steps >= run.end_check_at and (run.settled or not config.settles)
    if stuck and reach(outcomes, policy, search, s, LIMIT, ENDING) != FOUND:
        return state.ENDLESS
    return state.RUNNING


@functools.partial(entry, options=NOALLOC)
def classify_failure(
    env: EnvTables,
    config: RunConfig,
    runs: np.ndarray,
    policy: Policy,
    counter: MistakeCounter,
    search: Reachability,
) -> None:
    """Set whether a settled run will make mistakes for ever, for each epsilon."""
    for k in range(counter.failures.size):
        counter.failures[k] = _failure(env, config.horizon, runs[0], policy, counter, search, k)


@inline_kernel
def _failure(
    env: EnvTables,
    horizon: int,
    run: Any,
    policy: Policy,
    counter: MistakeCounter,
    search: Reachability,
    k: int,
) -> int:
    marks, failure = search.marks, state.FINAL
    s: Any = np.int64(run.state)
    if counter.by_episode:
        for start in env.outcomes.start_state:
            if level_in(env, policy, counter, start) > k:
                failure = state.FAILED
        return failure
    for origin, steps in ((s, steps_left(horizon, run)), (STARTS, horizon)):
        for x in search.queue[: reach(env.outcomes, policy, search, origin, steps, NOTHING)]:
            marks[x].flagged = level_in(env, policy, counter, x) > k
            if marks[x].flagged:  # Under a horizon, whatever a start reaches comes back for ever.
                failure = state.FAILED if origin == STARTS else state.SAFE
        if horizon == LIMIT:
            break
    if horizon == LIMIT and failure == state.SAFE:
        call(env.function_pointers[state.CLOSED_CLASSES], None, (env.outcomes, policy, search, s))
        may_fail = may_pass = False
        for mark in marks:
            may_fail |= mark.kind == FLAGGED
            may_pass |= mark.kind == CLEAR
        if may_fail:
            failure = state.UNKNOWN if may_pass else state.FAILED
    return failure
