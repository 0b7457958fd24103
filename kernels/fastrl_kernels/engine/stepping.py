"""The fast path: stepping the lanes in turn."""

from typing import Any

import numpy as np
from numpy import uint32, uint64

from fastrl_kernels.compiler.handles import shifted
from fastrl_kernels.compiler.intrinsics import prefetch, rarely
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import EnvTables, Lane, Output, RunConfig
from fastrl_kernels.hooks import ANYWHERE
from fastrl_kernels.leaping.attempt import postpone_leap
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.sampling import draw_slot, outcome_in, sample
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
    env: EnvTables,
    config: RunConfig,
    first: Lane,
    out: Output,
    by_state: np.ndarray | None,
    offset: int,
    stride: int,
    end: int,
) -> int:
    """Act, sample, learn and tally, a step for each lane, until one pauses. Gives its offset.

    Anything rarer than the end of an episode is left to the caller, by setting `run.pause`. That
    includes planning, which is slow and so is taken off the work budget.
    """
    if by_state is not None:
        return _step_in_phases(env, config, first, out, by_state, stride, end)
    tables = _tables(env, first)
    while True:
        lane = shifted(first, offset)
        run, rng = lane.run[0], lane.rng
        if rarely(run.steps >= run.pause):
            return offset
        offset = offset + stride if offset + stride < end else 0
        chosen = _choose(env, tables, lane.agent, run, rng)
        _complete(env, tables, config, lane, run, rng, out, chosen)


@noalloc_kernel
def _step_in_phases(
    env: EnvTables,
    config: RunConfig,
    first: Lane,
    out: Output,
    by_state: np.ndarray,
    stride: int,
    end: int,
) -> int:
    """As `step_lanes`, for tables that the processor's cache cannot hold.

    Each phase asks for the memory that the next one needs, for all lanes, so that they wait for it
    together. A run takes the same steps as it would there.
    """
    tables = _tables(env, first)
    row_bytes = first.agent.allowed.shape[1] * env.pairs.itemsize
    while True:
        for offset in range(0, end, stride):
            run = shifted(first, offset).run[0]
            if rarely(run.steps >= run.pause):
                return offset
        for offset in range(0, end, stride):
            lane = shifted(first, offset)
            run = lane.run[0]
            chosen = _choose(env, tables, lane.agent, run, lane.rng)
            s, run.action, run.slot, run.fraction, run.step_regret = chosen
            prefetch(env.slots, run.slot * uint64(env.slots.itemsize))
            _prefetch_agent(lane, by_state, s, run.action)
        for offset in range(0, end, stride):
            lane = shifted(first, offset)
            s2 = outcome_in(env.slots, lane.run[0].slot, lane.run[0].fraction)[0]
            prefetch(env.pairs, s2 * row_bytes)
            prefetch(env.pairs, (s2 + 1) * row_bytes - 1)
            _prefetch_agent(lane, by_state, s2, uint32(0))
        for offset in range(0, end, stride):
            lane = shifted(first, offset)
            run = lane.run[0]
            chosen = run.state, run.action, run.slot, run.fraction, run.step_regret
            _complete(env, tables, config, lane, run, lane.rng, out, chosen)


@inline_kernel
def _prefetch_agent(lane: Lane, by_state: np.ndarray, s: Any, a: Any) -> None:
    for i in range(by_state.shape[0]):  # The lane begins with its `run`.
        prefetch(lane.run, by_state[i, 0] + s * by_state[i, 1] + a * by_state[i, 2])


@inline_kernel
def _tables(env: EnvTables, lane: Lane) -> tuple[Any, ...]:
    """What each step reads. Loading it once saves the compiler from doing so after every store."""
    return env.pairs, env.slots, uint64(lane.agent.allowed.shape[1])


@inline_kernel
def _choose(env: EnvTables, tables: Any, agent: Any, run: Any, rng: np.ndarray) -> tuple[Any, ...]:
    """The first half of a step: the state, the action, the draw of an outcome, and the regret."""
    pairs, _, n_actions = tables
    s, h = run.state, run.steps - run.began if agent.counts_stages else 0
    a = uint32(agent.act(s, h, rng))
    row = pairs[uint64(s) * n_actions + uint64(a) + uint64(h * env.stages.pair_stride)]
    slot, fraction = draw_slot(row, uint32(1) if agent.one_outcome else row.width, rng)
    return s, a, slot, uint64(0) if agent.one_outcome else fraction, row.regret


@inline_kernel
def _complete(
    env: EnvTables,
    tables: Any,
    config: RunConfig,
    lane: Lane,
    run: Any,
    rng: np.ndarray,
    out: Output,
    chosen: tuple[Any, ...],
) -> None:
    """The second half: tally the outcome, and have the agent learn from it."""
    (_, slots, n_actions), agent = tables, lane.agent
    s, a, slot, fraction, regret = chosen
    h, pair = run.steps - run.began if agent.counts_stages else 0, uint64(s) * n_actions + uint64(a)
    s2, r, done = outcome_in(slots, slot, fraction)
    done = done and agent.may_end
    if agent.counts_stages:
        stages = env.stages
        run.regret += run.discount * stages.gaps[uint64(gap_table(stages, h)), pair]
        run.discount *= stages.gamma
    if agent.noisy:
        r = _with_noise(r, env.noise[pair], rng)
    run.state = s2
    run.steps += 1
    run.reward += r
    run.regret += regret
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
