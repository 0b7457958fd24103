"""The loop of agents that use a generative model, and so name the pairs to be sampled.

A step is one sample. Many samples of a pair are drawn as one *batch* of counts. A checkpoint or the
budget may fall inside a batch. Its earlier part is then chosen from those counts by a generator of
its own, so the run's stream, and the batch as a whole, do not depend on where it is cut.

Samples do not wait for one another as the steps of a walk do, so runs take turns in one lane.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint64

from fastrl_kernels.compiler.diagnostics import WrongResult, note_result
from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.intrinsics import copy_bytes, index, rarely
from fastrl_kernels.compiler.jit import (
    inline_kernel,
    noalloc_kernel,
    records,
    shared,
)
from fastrl_kernels.compiler.simd import WIDTH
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
from fastrl_kernels.random.generative import hypergeometric, multinomial
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.rng import draw, seed_stream
from fastrl_kernels.random.sampling import sample
from fastrl_kernels.random.sweeps import STATE_WORDS, draw_sweep, sweep_table

# A pair that can be sampled. Its `column` is s A + a. `first` and `width` place its outcomes, and
# its slots in the alias table, whose next states are the numbers of those outcomes.
_PAIR = np.dtype(
    [(name, "u4") for name in ("state", "action", "stage", "column", "first", "width")], align=True
)
# n samples of each of `pairs[next:end]`, of which the first has had `given`. Stopping sets n to 0.
_REQUEST = np.dtype([(name, "i8") for name in ("next", "end", "n", "given")], align=True)
_OUTCOME_WORK = 16  # A binomial draw, in single samples.


class Sampler(NamedTuple):
    """The pairs that an agent may name, and the request that is being met."""

    pairs: np.ndarray  # _PAIR, by stage, state and action
    places: np.ndarray  # (stages * S, A) int32: where each is in `pairs`, or -1
    sweep_table: np.ndarray  # Of `pairs`; see `random.sweeps`.
    batches: bool  # Whether many samples may be drawn at once.
    counts_steps: bool  # If not, a run may take more than LIMIT samples.
    request: np.ndarray  # (1,) _REQUEST
    drawn: np.ndarray  # (pairs, padded) uint64: the outcomes of a request for single samples
    sweep_rng: np.ndarray  # (STATE_WORDS,) uint64
    counts: np.ndarray  # (most outcomes,) int64: the samples that are left in the batch
    rewards: np.ndarray  # (most outcomes,) float64: their mean rewards
    taken: np.ndarray  # (most outcomes,) int64: the part of a batch that comes before a cut
    taken_rewards: np.ndarray  # (most outcomes,) float64
    scratch: np.ndarray  # (2, most outcomes) int64
    cut_rng: np.ndarray  # (4,) uint64


def new_sampler(
    usable: np.ndarray, rows: np.ndarray, probability: np.ndarray, batches: bool
) -> Sampler:
    """`usable` is boolean (stages, S, A), and `rows` are the alias table's in that shape."""
    (h, s, a), n_actions = usable.nonzero(), usable.shape[2]
    pairs, places = records(s.size, _PAIR), np.full(usable.shape, -1, np.int32)
    pairs["state"], pairs["action"], pairs["stage"], pairs["column"] = s, a, h, s * n_actions + a
    pairs["first"], pairs["width"] = rows["first"][usable], rows["width"][usable]
    places[usable], most_outcomes = np.arange(s.size), pairs["width"].max()
    return Sampler(
        pairs=shared(pairs).view(type(pairs)),
        places=shared(places.reshape(-1, n_actions)),
        sweep_table=sweep_table(probability, pairs["first"], pairs["width"]),
        batches=batches,
        counts_steps=True,
        request=records(1, _REQUEST),
        drawn=np.zeros(s.size + WIDTH, np.uint64),
        sweep_rng=np.zeros(STATE_WORDS, np.uint64),
        counts=np.zeros(most_outcomes, np.int64),
        rewards=np.zeros(most_outcomes),
        taken=np.zeros(most_outcomes, np.int64),
        taken_rewards=np.zeros(most_outcomes),
        scratch=np.zeros((2, most_outcomes), np.int64),
        cut_rng=np.zeros(4, np.uint64),
    )


class GenerativeAdapter(Adapter):
    """An agent with the hooks `request` and `receive`."""

    def next_request(self, sampler: Sampler, rng: np.ndarray) -> tuple[Any, Any, Any]:
        """The `next`, `end` and `n` of a new request. If the agent has stopped, n is 0."""
        places, named, zero = sampler.places, self.agent.request(Random(rng)), int64(0)
        s, a, n = int64(named[0]), int64(named[1]), int64(named[2])
        if rarely(self.stopped()):
            return zero, zero, zero
        if rarely(not 0 < n <= LIMIT):
            text = "request asked for {value:.0f} samples, and must ask for 1 to 2^62."
            note_result(self.key, text, s, n)
            raise WrongResult
        if s == EVERY and a == EVERY:
            return zero, sampler.pairs.size, n
        inside = 0 <= s < places.shape[0] and 0 <= a < places.shape[1]
        if rarely(not inside or places[index(s), index(a)] < 0):
            unusable = (
                "request named action {value:.0f} in state {state}, which cannot be sampled. Name "
                "an allowed pair of a state that is not terminal, or EVERY for both."
            )
            note_result(self.key, unusable, s, a)
            raise WrongResult
        place = int64(places[index(s), index(a)])
        return place, place + 1, n

    def receive(self, pair: Any, r: float, s2: int, done: bool, count: int) -> None:
        s, a, h = int64(pair.state), int64(pair.action), int64(pair.stage)
        self.agent._receive(s, a, r, int64(s2), done, int64(count), h)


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
    run, request = lane.run[0], lane.sampler.request[0]
    while control.work_budget > 0:
        if snapshots_full(out.snapshots):
            return SNAPSHOTS_FULL
        begins = run.status != RUNNING
        if begins:
            if control.started == out.seeds.size:
                control.lanes = 0
                break
            copy_bytes(memory.block, 0, memory.initial, 0, memory.initial.size)
            _begin(lane, out, control.started)
            control.started += 1
        due, steps = config.checkpoints[run.points], run.steps
        ends = request.n == 0 or steps >= config.steps
        if begins or not (ends or steps >= due):
            # A checkpoint that does not look at the agent needs no cut.
            last_step = min(due, config.steps) if out.snapshots.place.shape[0] else config.steps
            limits = last_step, config.steps, control.work_budget
            work = _meet_requests(env, whole_lane, lane, out, *limits)
            control.work_budget -= work
            control.stepped += work * (request.n == 1)
        elif steps >= due or ends_early(config, run, out):
            run.steps = min(steps, due)
            record_checkpoint(lane, memory.block, out)
            run.steps = steps
        else:
            record_end(lane, memory.block, out, BUDGET if request.n else STOPPED)
        control.work_budget -= 1 + out.snapshots.q.shape[1] + begins * out.policy.shape[1]
    return GO_ON


@inline_kernel
def _begin(lane: Lane, out: Output, row: int) -> None:
    run, request = lane.run[0], lane.sampler.request[0]
    run.index, run.status = row, RUNNING
    request.next, request.end, request.n, request.given = 0, 0, 1, 0  # As if one had been met.
    seed_stream(lane.rng, out.seeds[row])
    lane.agent.begin_run(out.seeds[row], lane.rng)
    for i in range(STATE_WORDS):
        lane.sampler.sweep_rng[i] = draw(lane.rng)


@noalloc_kernel
def _meet_requests(
    env: EnvTables,
    whole_lane: Lane,
    lane: Lane,
    out: Output,
    last_step: int,
    run_end: int,
    budget: int,
) -> int:
    """Sample until the last step, the agent's stop or the end of the work budget. Gives the work.

    The next request is asked for as soon as one is met, so that a checkpoint sees what follows.
    The lane comes by value too, so that the compiler knows that no store moves its arrays.
    """
    local, run, mdp, work = handle(whole_lane), lane.run[0], env.outcomes, 0
    agent, sampler, rng, steps = local.agent, local.sampler, local.rng, run.steps
    request, pairs, drawn = sampler.request[0], sampler.pairs, sampler.drawn
    columns = mdp.reward, mdp.next_state, mdp.done, env.noise
    watched = out.visits.shape[1] + out.trace.shape[1] > 0
    i, end, n = request.next, request.end, request.n
    while True:
        if i == end:
            i, end, n = agent.next_request(sampler, rng)
            if n == 1:
                _draw_singles(env, sampler, i, end, rng)
        if rarely(n == 0 or steps >= last_step or work >= budget):
            request.next, request.end, request.n = i, end, n
            run.steps = steps * sampler.counts_steps
            return work
        if rarely(n > 1 or watched):
            request.next, request.n = i, n
            count, cost = _sample_one_pair(env, lane, out, steps, last_step, run_end, budget)
            i, steps, work = request.next, steps + count, work + cost
        else:
            count = min(end - i, last_step - steps)
            j, i, steps, work = index(i), i + count, steps + count, work + count
            while not rarely(j >= i):  # So that this loop is first in line for registers.
                _deliver(columns, agent, pairs[j], drawn[j], rng)
                j = index(j + 1)


@inline_kernel
def _draw_singles(env: EnvTables, sampler: Sampler, begin: int, end: int, rng: np.ndarray) -> None:
    """Draw the outcomes of a request for one sample of each of its pairs."""
    if end - begin > 1 and sampler.sweep_table.shape[0]:
        draw_sweep(sampler.sweep_table, sampler.sweep_rng, sampler.drawn)
    else:
        for i in range(begin, end):
            sampler.drawn[index(i)] = sample(env.slots, sampler.pairs[index(i)], rng)[0]


@inline_kernel
def _deliver(columns: Any, agent: Any, pair: Any, outcome: Any, rng: np.ndarray) -> float:
    """Give the agent one sample with this outcome, and give its reward."""
    reward, next_state, done, noise = columns
    r = reward[outcome]
    if agent.noisy:
        r += noise[pair.column] * normal(rng)
    agent.receive(pair, r, next_state[outcome], agent.may_end and done[outcome], 1)
    return r


@noalloc_kernel
def _sample_one_pair(
    env: EnvTables, lane: Lane, out: Output, steps: int, last_step: int, run_end: int, budget: int
) -> tuple[int, int]:
    """Go on with the request's next pair. Gives the samples, and the work."""
    run, sampler, mdp = lane.run[0], lane.sampler, env.outcomes
    request = sampler.request[0]
    pair, n = sampler.pairs[request.next], min(request.n - request.given, last_step - steps)
    if sampler.batches and request.n > pair.width:
        fitting = request.given + (run_end - steps) if sampler.counts_steps else LIMIT
        _sample_batch(env, lane, pair, n, min(request.n, fitting))
        work = _OUTCOME_WORK * index(pair.width)
    else:
        n = work = min(n, budget)
        columns = mdp.reward, mdp.next_state, mdp.done, env.noise
        for step in range(steps, steps + n):
            outcome = sampler.drawn[request.next]
            if request.n > 1:
                outcome = uint64(sample(env.slots, pair, lane.rng)[0])
            r = _deliver(columns, lane.agent, pair, outcome, lane.rng)
            if out.trace.shape[1]:
                row = out.trace[run.index, step]
                row.state, row.action = pair.state, pair.action
                row.reward, row.next_state, row.done = r, mdp.next_state[outcome], mdp.done[outcome]
    if out.visits.shape[1]:
        out.visits[run.index, pair.column] += n
    request.given += n
    if request.given == request.n:
        request.next, request.given = request.next + 1, 0
    return n, work


@inline_kernel
def _sample_batch(env: EnvTables, lane: Lane, pair: Any, n: int, size: int) -> None:
    """Give the agent the next n samples of the pair's batch, which is drawn when it begins.

    Only its first `size` fit in the run. They are chosen first, so that no checkpoint affects them.
    """
    sampler, mdp = lane.sampler, env.outcomes
    request, begin, end = sampler.request[0], int64(pair.first), int64(pair.first) + pair.width
    counts, rewards = sampler.counts[: end - begin], sampler.rewards
    noise, is_last = env.noise[pair.column] if lane.agent.noisy else 0.0, size < request.n
    if request.given == 0:
        multinomial(request.n, mdp.probability[begin:end], rewards, counts, lane.rng)
        for i in range(counts.size):
            rewards[i] = mdp.reward[begin + i]
            if noise and counts[i]:
                rewards[i] += noise * normal(lane.rng) / np.sqrt(counts[i])
        if is_last:
            _cut(lane, counts, size, noise, request.given)
            for i in range(counts.size):
                counts[i], rewards[i] = sampler.taken[i], sampler.taken_rewards[i]
    if request.given + n < size:
        _cut(lane, counts, n, noise, request.given ^ (size * is_last))
        counts, rewards = sampler.taken[: end - begin], sampler.taken_rewards
    for i in range(counts.size):
        if counts[i]:
            s2, done = mdp.next_state[begin + i], mdp.done[begin + i]
            lane.agent.receive(pair, rewards[i], s2, done, counts[i])


@noalloc_kernel
def _cut(lane: Lane, counts: np.ndarray, n: int, noise: float, place: Any) -> None:
    """Move n of a batch's samples to `taken`. Each cut of a batch must have its own `place`."""
    sampler, rng, rewards = lane.sampler, lane.sampler.cut_rng, lane.sampler.rewards
    seed_stream(rng, int64(lane.rng[0] >> uint64(1)) ^ place)
    hypergeometric(n, counts, sampler.scratch, sampler.taken, rng)
    for i in range(counts.size):
        count, mean = sampler.taken[i], rewards[i]
        rest = counts[i] - count
        if noise and count and rest:  # The mean of a part, given that of the whole.
            shift = noise * normal(rng) * np.sqrt(rest / counts[i] / count)
            mean, rewards[i] = mean + shift, mean - shift * count / rest
        counts[i], sampler.taken_rewards[i] = rest, mean
