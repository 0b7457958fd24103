"""The loop's side of scoring and settling. `counter` is None in a loop that does neither."""

from typing import Any

import numpy as np

from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.intrinsics import rarely
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import CLASSIFY_FAILURE, LIMIT, UNKNOWN, EnvTables, Lane, RunConfig
from fastrl_kernels.hooks import ANYWHERE, FOREVER, HERE, MIXED
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.scoring.gaps import UNDECIDED
from fastrl_kernels.scoring.policy import LEVEL_BITS, LEVELS, MistakeCounter, level_in, read_policy
from fastrl_kernels.scoring.scorer import reset_scorer

_HOPS = 32
_PATIENCE = 16  # The changes of policy between two tries at reading fewer stages.


@inline_kernel
def begin_scoring(run: Any, counter: MistakeCounter | None) -> None:
    """Reset the scorer for a new run, and have the whole policy read."""
    if counter is not None:
        reset_scorer(counter.scorer)
        for k in range(counter.failures.size):
            counter.steps_at[k + 1], counter.failures[k] = 0, UNKNOWN
    run.news = ANYWHERE


@inline_kernel
def update_policy_copy(lane: Lane, counter: MistakeCounter | None) -> None:
    """Bring the copy of the policy up to date, if mistakes are counted."""
    run = lane.run[0]
    lane.search.stamps[0].agent_version += 1
    if counter is not None and counter.scores and run.news & (HERE | ANYWHERE):
        policy, anywhere = lane.policy, run.news & ANYWHERE
        # A change in one state of an agent that knows no stages is a change at every stage.
        step = policy.stride if lane.agent.stationary and policy.stride else policy.actions.size
        first: Any = 0 if anywhere else np.int64(run.acted_in)
        # The first stages often prove a mistake, so later ones are read when a verdict needs them.
        least = 2 * policy.stride if counter.by_episode and policy.stride else policy.actions.size
        policy.n_read[0] = stop = max(policy.n_read[0], least)
        changed = read_policy(lane.agent, policy, counter, first, stop, 1 if anywhere else step)
        if changed and stop > least and policy.version[0] % _PATIENCE == 0:
            policy.n_read[0] = max(stop // policy.stride * 3 // 4 * policy.stride, least)
    run.news = 0


@inline_kernel
def recall_verdict(lane: Lane, counter: MistakeCounter) -> bool:
    """Set whether the next step is a mistake, if that is already known."""
    if not counter.scores:
        return True
    run = lane.run[0]
    if rarely(counter.by_episode):
        if run.steps != run.began:
            run.level, run.episode_loss = 0, 0.0
            return True
        run.episode_loss = counter.losses[run.state]
    verdict = counter.verdicts[run.state]
    run.level = verdict & (LEVELS - 1)
    return verdict >> LEVEL_BITS == lane.policy.version[0]


@inline_kernel
def judge_next_step(env: EnvTables, lane: Lane, counter: MistakeCounter | None) -> None:
    """Set whether the next step is a mistake, in a scored run."""
    if counter is not None and not recall_verdict(lane, counter):
        policy = lane.policy
        while level_in(env, policy, counter, lane.run[0].state) == UNDECIDED:
            first = policy.n_read[0]
            policy.n_read[0] = min(2 * first, policy.actions.size)
            read_policy(lane.agent, policy, counter, first, policy.n_read[0], 1)
        recall_verdict(lane, counter)


@inline_kernel
def count_mistakes(
    env: EnvTables, lane: Lane, counter: MistakeCounter | None, s: Any, count: int
) -> None:
    """In a scored run, tally so many steps in `s`, or under a finite horizon episodes from it."""
    if counter is not None and counter.scores:
        counter.steps_at[level_in(env, lane.policy, counter, s)] += count


@inline_kernel
def may_have_settled(config: RunConfig, lane: Lane) -> bool:
    """Whether a run that stops on settling must be tested for it before its next step."""
    run, search = lane.run[0], lane.search
    if not config.until_settled or (config.horizon < LIMIT and run.began != run.steps):
        return False
    known_to_go_on = search.marks[run.state].continues_at == search.stamps[0].agent_version
    return not known_to_go_on and lane.agent.room_in(run.state) == FOREVER


@noalloc_kernel
def learns_nearby(outcomes: Outcomes, agent: Any, s: Any, steps: int) -> bool:
    """Whether one short path from `s` meets a learning pair. It usually spares a full search."""
    for hop in range(min(steps, _HOPS)):
        if agent.room_in(s) != FOREVER:
            return True
        a = agent.action(s)
        if a == MIXED:
            return False
        pair = np.int64(s) * outcomes.allowed.shape[1] + a
        first, end = outcomes.first[pair], outcomes.first[pair + 1]
        outcome = first + (hop * 0x9E3779B9 >> 16) % (end - first)
        if outcomes.done[outcome]:
            return False
        s = outcomes.next_state[outcome]
    return False


@inline_kernel
def classify_outcome(
    env: EnvTables, config: RunConfig, lane: Lane, counter: MistakeCounter | None
) -> None:
    """Decide whether a settled, scored run will make mistakes for ever."""
    if counter is not None and counter.scores and lane.run[0].settled:
        args = env, config, lane.run, lane.policy, counter, lane.search
        call(env.function_pointers[CLASSIFY_FAILURE], None, args)
