"""The loop's side of leaping: when to try, and passing the samples to the agent.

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
from fastrl_kernels.engine.state import LEAP_EPISODES, LIMIT, EnvTables, Lane, Output, RunConfig
from fastrl_kernels.hooks import ANYWHERE, MIXED, QUIET
from fastrl_kernels.leaping.stretch import Stretch
from fastrl_kernels.scoring.policy import Policy, read_rooms
from fastrl_kernels.scoring.settling import in_final_class, steps_left
from fastrl_kernels.scoring.watch import count_mistakes

BACKOFF = 32
WORK_SHARE = 16  # No leap may cost more than one part in this of the run so far.
LONG_EPISODE = 4096  # A leap within an episode of so many steps may pay.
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
def next_attempt(config: RunConfig, run: Any, stretch: Stretch | None) -> int:
    """The step at which to try a leap. A run that waits for its next episode pauses there."""
    if stretch is None:
        return LIMIT
    if run.steps >= run.leap_at and run.began != run.steps and _by_episodes(config, run, stretch):
        run.episode_pause = run.episodes + 1
        return LIMIT
    return run.leap_at


@inline_kernel
def kernels_missing(env: EnvTables, stretch: Stretch | None) -> bool:
    """Whether Python has yet to load a kernel that the run's leaps call."""
    missing = False
    if stretch is not None:
        for i in range(stretch.kernels.size):
            missing |= env.function_pointers[stretch.kernels[i], 0] == 0
    return missing


@inline_kernel
def attempt_leap(
    env: EnvTables,
    config: RunConfig,
    lane: Lane,
    stretch: Stretch | None,
    out: Output,
    steps: int,
    episodes: int,
) -> int:
    """Leap by at most so many steps and episodes, and time the next attempt. Returns the work."""
    if stretch is None:
        return 0
    run, policy, summary = lane.run[0], lane.policy, stretch.summary[0]
    read_rooms(lane.agent, policy, lane.counter)
    if lane.agent.has_chances:
        _read_pair_rooms(lane.agent, policy, stretch.rooms)
    began, summary.n_samples = run.steps, 0
    max_work = LIMIT if config.must_leap else min(began // WORK_SHARE, steps)
    if _by_episodes(config, run, stretch):
        args = env, lane.run, policy, stretch, lane.rng, config.horizon, max_work, steps, episodes
        call(env.function_pointers[LEAP_EPISODES], None, args)
    else:
        if config.horizon < LIMIT:
            steps, episodes = min(steps, steps_left(config.horizon, run)), 1
        elif config.until_settled:  # This leaves no room in the states where the run must stop.
            in_final_class(env, policy, lane.search, run.state)
        given = env, lane.run, policy, stretch, lane.leaper, lane.rng, max_work, steps, episodes
        call(env.function_pointers[stretch.chain_kernel], None, given)
    _apply_samples(env, lane, stretch, out)

    work = summary.work + ATTEMPT_WORK + STATE_WORK * (policy.actions.size + stretch.rooms.size)
    run.leaped += run.steps - began
    balance = run.leap_credit + (run.steps - began) - work
    run.leap_credit = max(min(balance, max(run.leap_credit, MOST_CREDIT * work)), 0)
    loss = min(max(-balance, 0), run.steps // 16 if config.must_leap else LIMIT)
    run.leap_from = run.steps + BACKOFF * loss
    run.cannot_leap = config.must_leap and summary.refused != 0
    run.leap_at = max(run.steps + summary.wait, run.leap_from)
    if run.news:
        postpone_leap(config, run, stretch)
    return work


@inline_kernel
def _by_episodes(config: RunConfig, run: Any, stretch: Stretch) -> bool:
    """Whether the next leap is of whole episodes: under a horizon, unless they last very long."""
    length = max(run.steps - run.began, run.steps // (run.episodes + 1))
    return stretch.chain_kernel < 0 or (config.horizon < LIMIT and length < LONG_EPISODE)


@inline_kernel
def _read_pair_rooms(agent: Any, policy: Policy, rooms: np.ndarray) -> None:
    for row in range(policy.actions.size):
        for a in range(policy.row.size if policy.actions[row] == MIXED else 0):
            if policy.mix[row, a] > 0:
                rooms[row, a] = agent.room(uint32(row), uint32(a))


@inline_kernel
def _apply_samples(env: EnvTables, lane: Lane, stretch: Stretch, out: Output) -> None:
    """Score a leap's samples, and give them to the agent."""
    run, agent, mdp, summary = lane.run[0], lane.agent, env.outcomes, stretch.summary[0]
    for i in range(summary.n_samples):
        x = stretch.samples[i]
        if x.stage == 0:  # Under a finite horizon only an episode's first step is judged.
            _score(env, lane, lane.counter, x.state, x.count)
        if out.visits.shape[1]:
            out.visits[run.index, np.int64(x.state) * mdp.allowed.shape[1] + x.action] += x.count
        count = x.count - (agent.has_begin_episode and i == summary.last)
        if count:
            r, done = mdp.reward[x.outcome], mdp.done[x.outcome]
            agent.absorb(x.state, x.action, r, x.next_state, done, count, np.int64(x.stage))
    if agent.has_begin_episode and summary.n_samples:
        x = stretch.samples[summary.last]
        r, s2, done = mdp.reward[x.outcome], mdp.next_state[x.outcome], mdp.done[x.outcome]
        news = agent.observe(x.state, x.action, r, s2, done, np.int64(x.stage), lane.rng)
        if run.began == run.steps:
            news |= agent.begin_episode(run.state, lane.rng)
        run.news = ANYWHERE if news else QUIET


@inline_kernel
def _score(env: EnvTables, lane: Lane, counter: Any, s: Any, count: int) -> None:
    if counter is not None:
        count_mistakes(env, lane, counter, s, count)
        lane.run[0].policy_regret += count * counter.losses[s]
