"""Leaps that pay no regard to stages. They hand a Markov chain to `leap`, and list its counts.

A deterministic policy's chain is part of the MDP. Other runs need a chain with further nodes:

- Where the action is random, each action with a finite room has a node, which has that room.
- If the agent must be told the start that followed each end of an episode, and there are several,
  each outcome that ends one has a node, which leads to the starts.

`leap` takes a visit to such a node for a step, so it never overruns the budget. If it ends at one,
the step that is under way is finished here.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.compiler.arrays import read_only
from fastrl_kernels.compiler.function_pointers import call
from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import NOALLOC, alloc_kernel, entry, inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import LEAP, EnvTables
from fastrl_kernels.hooks import FOREVER, MIXED
from fastrl_kernels.leaping.chain import record_type
from fastrl_kernels.leaping.leap import Leaper
from fastrl_kernels.leaping.stretch import Stretch, add_sample, draw_start
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.choosing import draw_index
from fastrl_kernels.scoring.policy import Policy

NONE = -1
BUILD_WORK = 2  # For each node and edge of an extended chain, in plain steps.
STEPS_TO_RETURN = 32  # Plain steps in which a pair that is all but full is likely to be met again.
# What a node stands for, and the sample that an edge completes, if it has an outcome.
_STEP = record_type(state=np.int64, action=np.int64, outcome=np.int64)


class _Extended(NamedTuple):
    """A chain in compressed rows. Its first nodes are the MDP's states."""

    first: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    done: np.ndarray
    room: np.ndarray
    nodes: np.ndarray  # _STEP
    edges: np.ndarray  # _STEP
    used: np.ndarray  # (2,) int64: how many nodes there are, and how many edges


def extended_sizes(outcomes: Outcomes, is_random: bool, continuing: bool) -> tuple[int, int]:
    """The most nodes and edges of an extended chain."""
    n_starts, pairs = outcomes.start_state.size, outcomes.allowed.size * is_random
    ends = int(outcomes.done.sum()) if continuing and n_starts > 1 else 0
    return len(outcomes.allowed) + pairs + ends, outcomes.done.size + pairs + ends * n_starts


@functools.partial(entry, options=NOALLOC)
def leap_states(
    env: EnvTables,
    runs: np.ndarray,
    policy: Policy,
    stretch: Stretch,
    leaper: Leaper,
    rng: np.ndarray,
    max_work: int,
    steps: int,
    episodes: int,
) -> None:
    """Leap under a deterministic policy, by at most so many steps and episodes."""
    run, outcomes, tables, listed = runs[0], env.outcomes, handle(env), handle(stretch)
    actions, rooms = policy.actions, policy.rooms
    for s in range(rooms.size if stretch.sees_arrivals else 0):
        rooms[s] = _usable(listed, rooms[s])
    args = outcomes, leaper, actions, rooms, max_work, run.state, steps, episodes, rng
    n_visited, end, wait = call(env.function_pointers[LEAP], (0, 0, 0), args)
    for i in range(n_visited):
        s = index(leaper.visited[i])
        a = index(actions[s])
        pair = s * outcomes.allowed.shape[1] + a
        for o in range(outcomes.first[pair], outcomes.first[pair + 1]):
            if leaper.counts[o]:
                add_sample(tables, run, listed, s, 0 * s, a, o, leaper.counts[o])
    _conclude(tables, run, listed, end, episodes, wait)
    stretch.summary[0].work, stretch.summary[0].refused = leaper.work[0], leaper.refused[0]


@entry
def leap_extended(
    env: EnvTables,
    runs: np.ndarray,
    policy: Policy,
    stretch: Stretch,
    leaper: Leaper,
    rng: np.ndarray,
    max_work: int,
    steps: int,
    episodes: int,
) -> None:
    """As `leap_states`, for any policy. The leaper has the `extended_sizes`."""
    run, tables, listed, mdp = runs[0], handle(env), handle(stretch), env.outcomes
    n_nodes = leaper.visited.size
    whole = _new_chain(n_nodes, leaper.counts.size)
    chain = handle(whole)
    _extend(tables, handle(policy), listed, chain, episodes)
    outcomes = Outcomes(
        read_only(whole.first),
        read_only(whole.target),
        read_only(whole.probability),
        read_only(whole.probability),  # A leap reads no rewards.
        read_only(whole.done),
        read_only(np.zeros((n_nodes, 1))),
        read_only(np.ones((n_nodes, 1), np.bool_)),
        mdp.start_state,
        mdp.start_probability,
    )
    actions = np.zeros(n_nodes, np.int32)
    args = outcomes, leaper, actions, whole.room, max_work, run.state, steps, episodes, rng
    n_visited, end, wait = call(env.function_pointers[LEAP], (0, 0, 0), args)
    for i in range(n_visited):
        node = index(leaper.visited[i])
        for e in range(chain.first[node], chain.first[node + 1]):
            _list_edge(tables, run, listed, chain, e, leaper.counts[e])
    while end >= policy.actions.size:
        first = chain.first[end]
        e = first + draw_index(chain.probability[first : chain.first[end + 1]], 1.0, rng)
        _list_edge(tables, run, listed, chain, e, 1 + 0 * e)
        end = draw_start(tables, rng) if chain.done[e] else index(chain.target[e])
    _conclude(tables, run, listed, end, episodes, wait)
    stretch.summary[0].work = leaper.work[0] + BUILD_WORK * (n_nodes + whole.used[1])
    stretch.summary[0].refused = leaper.refused[0]


@inline_kernel
def _usable(stretch: Stretch, room: int) -> int:
    """If the agent sees arrivals, a pair's last sample is left to a plain step.

    A leap then ends in a state without room only if it has not been there before. So its counts
    show which step came last.
    """
    return room - 1 if stretch.sees_arrivals and 0 < room < FOREVER else room


@noalloc_kernel
def _conclude(
    env: EnvTables, run: Any, stretch: Stretch, end: int, episodes: int, wait: int
) -> None:
    """Move the run to `end`, count its episodes, and find a sample that can have come last."""
    summary, ended, direct, restart = stretch.summary[0], 0, NONE, NONE
    for i in range(summary.n_samples):
        sample = stretch.samples[i]
        if env.outcomes.done[sample.outcome]:
            ended += sample.count
            restart = i if sample.next_state == end or not stretch.continuing else restart
        elif sample.next_state == end:
            direct = i
    summary.last = restart if direct == NONE or ended == episodes else direct
    summary.wait = max(wait, STEPS_TO_RETURN) if stretch.sees_arrivals else wait
    if ended:  # The episode may have begun earlier. Only the test for an endless one reads this.
        run.began = run.steps - (summary.last == direct)
    run.state, run.episodes = end, run.episodes + ended


@alloc_kernel
def _new_chain(n_nodes: int, n_edges: int) -> _Extended:
    return _Extended(
        np.zeros(n_nodes + 1, np.int64),
        np.zeros(n_edges, np.uint32),
        np.zeros(n_edges),
        np.zeros(n_edges, np.bool_),
        np.zeros(n_nodes, np.int64),
        np.empty(n_nodes, _STEP),
        np.empty(n_edges, _STEP),
        np.zeros(2, np.int64),
    )


@noalloc_kernel
def _extend(
    env: EnvTables, policy: Policy, stretch: Stretch, chain: _Extended, episodes: int
) -> None:
    """Write the chain's edges, node by node, and its rooms."""
    mdp, n_states, n_ends = env.outcomes, policy.actions.size, 0
    chain.used[0] = n_states
    for s in range(n_states):
        only = policy.actions[s] + 0
        chain.room[s] = _usable(stretch, policy.rooms[s])
        if only != MIXED:
            _add_outcomes(mdp, stretch, chain, s, only, 1.0)
        else:
            chain.room[s] = FOREVER if chain.room[s] else 0
            for a in range(policy.row.size):
                chance, room = policy.mix[s, a], stretch.rooms[s, a]
                if chance > 0 and room == FOREVER:
                    _add_outcomes(mdp, stretch, chain, s, a, chance)
                elif chance > 0:  # One sample is kept for a step that is under way at the end.
                    node = _add_node(chain, s, a, NONE + 0 * s, chance)
                    chain.room[node] = max(_usable(stretch, room) - 1, 0)
        chain.first[s + 1] = chain.used[1]
    for x in range(n_states, chain.room.size):
        node = chain.nodes[x]
        if x < chain.used[0] and node.outcome == NONE:
            _add_outcomes(mdp, stretch, chain, node.state, node.action, 1.0)
        elif x < chain.used[0]:
            n_ends += 1
            for i in range(mdp.start_state.size):
                edge = _add_edge(chain, index(mdp.start_state[i]), mdp.start_probability[i])
                edge.state, edge.action, edge.outcome = node.state, node.action, node.outcome
        chain.first[x + 1] = chain.used[1]
    for x in range(n_states, chain.used[0]):
        if chain.nodes[x].outcome != NONE:  # They share the budget of episodes in the same way.
            chain.room[x] = (episodes - 1) // n_ends


@noalloc_kernel
def _add_outcomes(
    mdp: Outcomes, stretch: Stretch, chain: _Extended, s: int, a: int, chance: float
) -> None:
    pair = s * mdp.allowed.shape[1] + a
    for o in range(mdp.first[pair], mdp.first[pair + 1]):
        probability = chance * mdp.probability[o]
        if probability > 0 and mdp.done[o] and stretch.continuing and mdp.start_state.size > 1:
            _add_node(chain, s, a, o, probability)
        elif probability > 0:
            chain.done[chain.used[1]] = mdp.done[o]
            edge = _add_edge(chain, index(mdp.next_state[o]), probability)
            edge.state, edge.action, edge.outcome = s, a, o


@inline_kernel
def _add_node(chain: _Extended, s: int, a: int, outcome: int, probability: float) -> int:
    """Add a node, and the one edge that leads to it."""
    number = chain.used[0]
    chain.used[0] += 1
    node = chain.nodes[number]
    node.state, node.action, node.outcome = s, a, outcome
    _add_edge(chain, number, probability).outcome = NONE
    return number


@inline_kernel
def _add_edge(chain: _Extended, target: int, probability: float) -> Any:
    e = chain.used[1]
    chain.used[1] += 1
    chain.target[e], chain.probability[e] = target, probability
    return chain.edges[e]


@noalloc_kernel
def _list_edge(
    env: EnvTables, run: Any, stretch: Stretch, chain: _Extended, e: int, count: int
) -> None:
    edge = chain.edges[e]
    if count and edge.outcome != NONE:
        add_sample(env, run, stretch, edge.state, 0 * e, edge.action, edge.outcome, count)
        if not chain.done[e]:
            stretch.samples[stretch.summary[0].n_samples - 1].next_state = chain.target[e]
