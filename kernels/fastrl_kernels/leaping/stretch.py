"""What every kind of leap gives the loop: a list of samples, each with its count.

An agent with `begin_episode` may also react on arriving in a state where it has no room, as UCRL2
does. Only a leap's last step can do that, so the loop passes that one to `observe`.
"""

from typing import Any, NamedTuple

import numpy as np

from fastrl_kernels.compiler.intrinsics import index
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.engine.state import EnvTables
from fastrl_kernels.random import sampling
from fastrl_kernels.scoring.episodes import gap_table

SAMPLE = np.dtype(
    [
        ("count", "i8"),
        ("outcome", "i8"),
        ("state", "u4"),
        ("stage", "u4"),  # 0 unless the criterion is a finite horizon.
        ("action", "u4"),
        ("next_state", "u4"),  # As `absorb` is given it.
    ],
    align=True,
)
SUMMARY = np.dtype(
    [
        ("n_samples", "i8"),
        ("last", "i8"),  # The one that holds the last step.
        ("work", "i8"),  # What the leap cost, in plain steps.
        ("wait", "i8"),  # How many plain steps should come before another.
        ("refused", "i8"),  # 1 if the policy's chain is too large to leap on.
    ]
)


class Stretch(NamedTuple):
    """How a cell's runs leap, and the result of one call."""

    kernels: np.ndarray  # Read-only: the rows of `function_pointers` that its leaps call.
    chain_kernel: int  # The one of them that leaps without regard to stages, or -1.
    sees_arrivals: bool  # The agent has `begin_episode`.
    sees_cuts: bool  # It also ignores stages, and so arrives in the state where a horizon cuts.
    continuing: bool  # It is also run for the average reward: an ending step leads to a start.
    rooms: np.ndarray  # (rows, A) int64, written where the action is MIXED. No rows if it never is.
    samples: np.ndarray  # SAMPLE
    summary: np.ndarray  # (1,) SUMMARY


@noalloc_kernel
def add_sample(
    env: EnvTables, run: Any, stretch: Stretch, s: int, h: int, a: int, outcome: int, count: int
) -> None:
    """List a sample, and add it to the run's steps, reward and regret."""
    summary, outcomes, stages = stretch.summary[0], env.outcomes, env.stages
    sample, pair = stretch.samples[summary.n_samples], s * outcomes.allowed.shape[1] + a
    sample.state, sample.stage, sample.action = s, h if stages.horizon else 0, a
    sample.outcome, sample.count, sample.next_state = outcome, count, outcomes.next_state[outcome]
    if stretch.continuing and outcomes.done[outcome]:
        sample.next_state = outcomes.start_state[0]  # With several, the caller says which.
    summary.n_samples += 1
    run.steps += count
    run.reward += count * outcomes.reward[outcome]
    if stages.horizon:
        run.regret += count * stages.gamma**h * stages.gaps[gap_table(stages, h), pair]
    else:
        run.regret += count * env.pairs[pair].regret


@inline_kernel
def draw_start(env: EnvTables, rng: np.ndarray) -> int:
    """The first state of an episode."""
    return index(sampling.sample(env.slots, env.pairs[env.pairs.size - 1], rng)[0])
