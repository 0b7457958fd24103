"""The fast path: stepping the lanes in turn."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.handles import shifted
from fastrl_kernels.compiler.intrinsics import rarely
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import EnvTables, Lane, Output, RunConfig
from fastrl_kernels.hooks import ANYWHERE
from fastrl_kernels.leaping.attempt import postpone_leap
from fastrl_kernels.random.distributions import normal
from fastrl_kernels.random.sampling import sample
from fastrl_kernels.scoring.episodes import gap_table
from fastrl_kernels.scoring.policy import MistakeCounter
from fastrl_kernels.scoring.watch import may_have_settled, recall_verdict


@inline_kernel
def next_episode(env: EnvTables, agent: Any, run: Any, rng: np.ndarray) -> int:
    """Count an episode as ended and begin another. Gives the agent's news."""
    run.episodes += 1
    run.began, run.discount = run.steps, 1.0
    run.state = sample(env.slots, env.pairs[uint64(env.pairs.size - 1)], rng)[0]
    return agent.begin_episode(run.state, rng)


@noalloc_kernel
def step_lanes(
    env: EnvTables, config: RunConfig, first: Lane, out: Output, offset: int, stride: int, end: int
) -> int:
    """Act, sample, learn and tally, a step for each lane, until one pauses. Gives its offset.

    Anything rarer than the end of an episode is left to the caller, by setting `run.pause`. That
    includes planning, which is slow and so is taken off the work budget.
    """
    pairs, slots, n_actions = env.pairs, env.slots, uint64(env.outcomes.allowed.shape[1])
    by_stage, noisy = first.agent.counts_stages, first.agent.noisy
    while True:
        lane = shifted(first, offset)
        run, agent, rng = lane.run[0], lane.agent, lane.rng
        if rarely(run.steps >= run.pause):
            return offset
        offset = offset + stride if offset + stride < end else 0
        s, h = run.state, run.steps - run.began if by_stage else 0
        a = uint32(agent.act(s, h, rng))
        row = pair = uint64(s) * n_actions + uint64(a)
        if by_stage:
            stages = env.stages
            row += uint64(h * stages.pair_stride)
            run.regret += run.discount * stages.gaps[uint64(gap_table(stages, h)), pair]
            run.discount *= stages.gamma
        s2, r, done = sample(slots, pairs[row], rng)
        if noisy:
            r = _with_noise(r, env.noise[pair], rng)
        run.state = s2
        run.steps += 1
        run.reward += r
        run.regret += pairs[row].regret
        _tally_watched_step(config, lane, lane.counter, out, pair, h, (s, a, r, s2, done))
        news = agent.observe(s, a, r, s2, done, h, rng)
        if rarely(done or agent.ends_episode(s2)):
            news |= next_episode(env, agent, run, rng)
            if run.episodes >= run.episode_pause:
                run.pause = 0
        if rarely(agent.stopped() and config.until_stopped):
            run.pause = 0
        if news:
            postpone_leap(config, run, lane.leaper)
        if news & ANYWHERE or _must_pause(config, lane, lane.counter, news):
            run.news, run.pause = news, 0


@noalloc_kernel
def _with_noise(r: float, deviation: float, rng: np.ndarray) -> float:
    return r + deviation * normal(rng) if deviation > 0 else r


@inline_kernel
def _must_pause(config: RunConfig, lane: Lane, counter: MistakeCounter | None, news: int) -> bool:
    if counter is None:
        return False
    return news != 0 or not recall_verdict(lane, counter) or may_have_settled(config, lane)


@inline_kernel
def _tally_watched_step(
    config: RunConfig,
    lane: Lane,
    counter: MistakeCounter | None,
    out: Output,
    pair: Any,
    h: int,
    step: tuple[Any, ...],
) -> None:
    if counter is None:
        return
    run = lane.run[0]
    counter.steps_at[uint64(run.level)] += 1
    run.policy_regret += run.episode_loss
    run.acted_in = step[0] if lane.agent.stationary else step[0] + h * lane.policy.stride
    if out.visits.shape[1]:
        out.visits[run.index, pair] += 1
    if out.trace.shape[1]:  # The trace holds the last steps of the budget.
        row = out.trace[run.index, max(run.steps - 1 - config.steps + out.trace.shape[1], 0)]
        row.state, row.action, row.reward, row.next_state, row.done = step
