"""The loop of agents that use a generative model, and so name the pairs to be sampled.

A step is one sample. Many samples of a pair are drawn as one *batch* of counts. A checkpoint or the
budget may fall inside a batch. Its earlier part is then chosen from those counts by a generator of
its own, so the run's stream, and the batch as a whole, do not depend on where it is cut.

Samples do not wait for one another as the steps of a walk do, so runs take turns in one lane.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from fastrl_kernels.compiler.arrays import local_words
from fastrl_kernels.compiler.diagnostics import WrongResult, note_result
from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.intrinsics import copy_bytes, index, rarely
from fastrl_kernels.compiler.jit import (
    NOALLOC,
    entry,
    inline_kernel,
    noalloc_kernel,
    records,
    shared,
)
from fastrl_kernels.engine.adapter import Adapter
from fastrl_kernels.engine.recording import (
    ends_early,
    record_checkpoint,
    record_end,
    snapshots_full,
)
from fastrl_kernels.engine.state import (
    BUDGET,
    GO_ON,
    LIMIT,
    RUNNING,
    SNAPSHOTS_FULL,
    STOPPED,
    EnvTables,
    Lane,
    LaneMemory,
    Output,
    RunConfig,
)
from fastrl_kernels.hooks import EVERY
from fastrl_kernels.random.distributions import normal
from fastrl_kernels.random.generative import hypergeometric, multinomial
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import seed_stream
from fastrl_kernels.random.sampling import sample

# A pair that can be sampled. Its `column` is s A + a. `first` and `width` place its outcomes, and
# its slots in the alias table.
_PAIR = np.dtype(
    [(name, "u4") for name in ("state", "action", "stage", "column", "first", "width")], align=True
)
# n samples of each of `pairs[next:end]`. The first of those has `left` to go.
_REQUEST = np.dtype(
    [("next", "i8"), ("end", "i8"), ("n", "i8"), ("left", "i8"), ("stopped", "?")], align=True
)
_OUTCOME_WORK = 16  # A binomial draw, in single samples.


class Sampler(NamedTuple):
    """The pairs that an agent may name, and the request that is being met."""

    pairs: np.ndarray  # _PAIR, by stage, state and action
    places: np.ndarray  # (stages * S, A) int32: where each is in `pairs`, or -1
    batches: bool  # Whether many samples may be drawn at once.
    counts_steps: bool  # If not, a run may take more than LIMIT samples.
    request: np.ndarray  # (1,) _REQUEST
    counts: np.ndarray  # (most outcomes,) int64: the samples that are left in the batch
    rewards: np.ndarray  # (most outcomes,) float64: their mean rewards
    taken: np.ndarray  # (most outcomes,) int64: the part of a batch that comes before a cut
    scratch: np.ndarray  # (2, most outcomes) int64
    cut_rng: np.ndarray  # (4,) uint64


def new_sampler(usable: np.ndarray, rows: np.ndarray, batches: bool) -> Sampler:
    """`usable` is boolean (stages, S, A), and `rows` are the alias table's in that shape."""
    (h, s, a), n_actions = usable.nonzero(), usable.shape[2]
    pairs, places = records(s.size, _PAIR), np.full(usable.shape, -1, np.int32)
    pairs["state"], pairs["action"], pairs["stage"], pairs["column"] = s, a, h, s * n_actions + a
    pairs["first"], pairs["width"] = rows["first"][usable], rows["width"][usable]
    places[usable], most_outcomes = np.arange(s.size), pairs["width"].max()
    return Sampler(
        pairs=shared(pairs).view(type(pairs)),
        places=shared(places.reshape(-1, n_actions)),
        batches=batches,
        counts_steps=True,
        request=records(1, _REQUEST),
        counts=np.zeros(most_outcomes, np.int64),
        rewards=np.zeros(most_outcomes),
        taken=np.zeros(most_outcomes, np.int64),
        scratch=np.zeros((2, most_outcomes), np.int64),
        cut_rng=np.zeros(4, np.uint64),
    )


class GenerativeAdapter(Adapter):
    """An agent with the hooks `request` and `receive`."""

    def next_request(self, sampler: Sampler, rng: np.ndarray) -> None:
        """Ask for a request, and note it unless the agent has stopped."""
        request, places, named = sampler.request[0], sampler.places, self.agent.request(Random(rng))
        s, a, n = int64(named[0]), int64(named[1]), int64(named[2])
        request.stopped = self.stopped()
        if rarely(request.stopped):
            return
        if rarely(not 0 < n <= LIMIT):
            text = "request asked for {value:.0f} samples, and must ask for 1 to 2^62."
            note_result(self.key, text, s, n)
            raise WrongResult
        request.n = request.left = n
        if s == EVERY and a == EVERY:
            request.next, request.end = 0, sampler.pairs.size
            return
        inside = 0 <= s < places.shape[0] and 0 <= a < places.shape[1]
        if rarely(not inside or places[index(s), index(a)] < 0):
            unusable = (
                "request named action {value:.0f} in state {state}, which cannot be sampled. Name "
                "an allowed pair of a state that is not terminal, or EVERY for both."
            )
            note_result(self.key, unusable, s, a)
            raise WrongResult
        request.next = places[index(s), index(a)]
        request.end = request.next + 1

    def receive(self, pair: Any, r: float, s2: int, done: bool, count: int) -> None:
        s, a, h = int64(pair.state), int64(pair.action), int64(pair.stage)
        self.agent._receive(s, a, r, int64(s2), done, int64(count), h)


def new_generative_loop(key: str) -> Callable[..., int]:
    """A loop with a cache of its own, for one type of lane. `key` must cover that type's code."""
    return entry(advance, key=key, options=NOALLOC)


def advance(
    whole_env: EnvTables,
    whole_config: RunConfig,
    whole_lane: Lane,
    memory: LaneMemory,
    whole_out: Output,
) -> int:
    """Go on until all seeds have run, the work budget is spent, or Python is needed."""
    env, config, out = handle(whole_env), handle(whole_config), handle(whole_out)
    lane, control = handle(whole_lane), memory.control[0]
    run, sampler = lane.run[0], lane.sampler
    while control.work_budget > 0:
        if snapshots_full(out.snapshots):
            return SNAPSHOTS_FULL
        if run.status != RUNNING:
            if control.started == out.seeds.size:
                control.lanes = 0
                break
            copy_bytes(memory.block, 0, memory.initial, 0, memory.initial.size)
            run.index, run.status = control.started, RUNNING
            control.started += 1
            seed_stream(lane.rng, out.seeds[run.index])
            lane.agent.begin_run(out.seeds[run.index], lane.rng)
            request = sampler.request[0]
            request.next, request.end, request.stopped = 0, 0, False
            _meet_requests(
                env, whole_lane, lane, out, run.steps, run.steps
            )  # It asks for the first.
        due, stopped = config.checkpoints[run.points], sampler.request[0].stopped
        ends = stopped or run.steps >= config.steps
        if run.steps >= due or (ends and ends_early(config, run, out)):
            record_checkpoint(lane, memory.block, out)
        elif ends:
            record_end(lane, memory.block, out, STOPPED if stopped else BUDGET)
        else:
            last_step = min(due, config.steps)
            control.work_budget -= _meet_requests(
                env, whole_lane, lane, out, last_step, control.work_budget
            )
        control.work_budget -= out.policy.shape[1]
    return GO_ON


@noalloc_kernel
def _meet_requests(
    env: EnvTables, whole_lane: Lane, lane: Lane, out: Output, last_step: int, budget: int
) -> int:
    """Sample until the last step, the agent's stop or the end of the work budget. Gives the work.

    The next request is asked for as soon as one is met, so that a checkpoint sees what follows.
    Single samples go through local copies of the lane's handle and of its generator, which the
    compiler can then hold in registers.
    """
    local, rng, slots, noise = handle(whole_lane), local_words(), env.slots, env.noise
    agent, sampler, steps, work = local.agent, local.sampler, lane.run[0].steps, 0
    request, pairs = sampler.request[0], sampler.pairs
    watched = out.visits.shape[1] + out.trace.shape[1] > 0
    _copy_words(rng, lane.rng)
    while True:
        if request.next == request.end:
            agent.next_request(sampler, rng)
        if rarely(request.stopped or steps >= last_step or work >= budget):
            break
        if rarely(request.n > 1 or watched):
            _copy_words(lane.rng, rng)
            n, cost = _sample_one_pair(env, lane, out, steps, last_step, budget)
            _copy_words(rng, lane.rng)
            steps, work = steps + n, work + cost
        else:
            begin = request.next
            n = min(request.end - begin, last_step - steps)
            for i in range(uint64(begin), uint64(begin + n)):
                _sample_once(slots, noise, agent, pairs[i], rng)
            request.next, steps, work = begin + n, steps + n, work + n
    _copy_words(lane.rng, rng)
    lane.run[0].steps = steps * sampler.counts_steps
    return work


@inline_kernel
def _copy_words(target: np.ndarray, source: np.ndarray) -> None:
    target[0], target[1], target[2], target[3] = source[0], source[1], source[2], source[3]


@inline_kernel
def _sample_once(
    slots: np.ndarray, noise: np.ndarray, agent: Any, pair: Any, rng: np.ndarray
) -> tuple[Any, float, bool]:
    s2, r, done = sample(slots, pair, rng)
    if agent.noisy:
        r += noise[pair.column] * normal(rng)
    agent.receive(pair, r, s2, done, 1)
    return s2, r, done


@noalloc_kernel
def _sample_one_pair(
    env: EnvTables, lane: Lane, out: Output, steps: int, last_step: int, budget: int
) -> tuple[int, int]:
    """Go on with the request's next pair. Gives the samples, and the work."""
    run, sampler = lane.run[0], lane.sampler
    request = sampler.request[0]
    pair, n = sampler.pairs[request.next], min(request.left, last_step - steps)
    if sampler.batches and request.n > pair.width:
        _sample_batch(env, lane, pair, n)
        work = _OUTCOME_WORK * index(pair.width)
    else:
        n = work = min(n, budget)
        for step in range(steps, steps + n):
            s2, r, done = _sample_once(env.slots, env.noise, lane.agent, pair, lane.rng)
            if out.trace.shape[1]:
                row = out.trace[run.index, step]
                row.state, row.action = pair.state, pair.action
                row.reward, row.next_state, row.done = r, s2, done
    if out.visits.shape[1]:
        out.visits[run.index, pair.column] += n
    request.left -= n
    if request.left == 0:
        request.next, request.left = request.next + 1, request.n
    return n, work


@inline_kernel
def _sample_batch(env: EnvTables, lane: Lane, pair: Any, n: int) -> None:
    """Give the agent the next n samples of the pair's batch, which is drawn when it begins."""
    sampler, mdp, cut_rng = lane.sampler, env.outcomes, lane.sampler.cut_rng
    request, begin, end = sampler.request[0], int64(pair.first), int64(pair.first) + pair.width
    counts, rewards, taken = sampler.counts[: end - begin], sampler.rewards, sampler.taken
    noise = env.noise[pair.column] if lane.agent.noisy else 0.0
    if request.left == request.n:
        multinomial(request.n, mdp.probability[begin:end], rewards, counts, lane.rng)
        for i in range(counts.size):
            rewards[i] = mdp.reward[begin + i]
            if noise and counts[i]:
                rewards[i] += noise * normal(lane.rng) / np.sqrt(counts[i])
    if n < request.left:
        seed_stream(cut_rng, int64(lane.rng[0] >> uint64(1)) ^ request.left)
        hypergeometric(n, counts, sampler.scratch, taken, cut_rng)
    for i in range(counts.size):
        count, r = taken[i] if n < request.left else counts[i], rewards[i]
        rest = counts[i] - count
        if noise and count and rest:  # The mean of a part, given that of the whole.
            shift = noise * normal(cut_rng) * np.sqrt(rest / counts[i] / count)
            r, rewards[i] = r + shift, r - shift * count / rest
        counts[i] = rest
        if count:
            lane.agent.receive(pair, r, mdp.next_state[begin + i], mdp.done[begin + i], count)
