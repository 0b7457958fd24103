"""Which kind of leap a cell's runs make, and the memory that it needs."""

from typing import Any

import numpy as np

from fastrl.mdp import MDP
from fastrl_kernels.compiler.jit import records, shared
from fastrl_kernels.engine import state
from fastrl_kernels.engine.state import LIMIT, RunConfig
from fastrl_kernels.leaping.attempt import WORK_SHARE
from fastrl_kernels.leaping.episodes import MOST_MOVES, MOVE_WORK
from fastrl_kernels.leaping.leap import Leaper, new_leaper
from fastrl_kernels.leaping.stationary import extended_sizes
from fastrl_kernels.leaping.stretch import SAMPLE, SUMMARY, Stretch
from fastrl_kernels.outcomes import Outcomes


def leap_arrays(mdp: MDP, agent: Any, config: RunConfig, criterion: str) -> tuple[Leaper, Stretch]:
    """The parts of a lane that leaps use, for an agent's kernel. They are empty if no leap is due.

    Under a horizon, runs leap by whole episodes. If that is only a time limit, and so long that an
    episode's graph may be too large, they may also leap within an episode.
    """
    outcomes, is_random = mdp.stacked_outcomes, agent.has_chances
    continuing = agent.has_begin_episode and criterion == "average" and mdp.episodic
    budget = min(config.steps, config.episodes * config.horizon)
    kernels, chain_kernel, chain, size = [], -1, _sized_like(outcomes, 1, 1), 0
    if budget > config.first_leap:
        widths = np.diff(outcomes.first).reshape(outcomes.allowed.shape)
        moves = policy_moves = int(widths.sum() if is_random else widths.max(axis=1).sum())
        if config.horizon < LIMIT:
            moves = moves * (1 if mdp.n_stages else config.horizon) + outcomes.start_state.size
            affordable = LIMIT if config.must_leap else budget // (WORK_SHARE * MOVE_WORK)
            kernels, size = [state.LEAP_EPISODES], min(moves, MOST_MOVES, affordable)
        if config.horizon == LIMIT or (criterion == "discounted" and moves > MOST_MOVES):
            chain_kernel, chain = state.LEAP_STATES, outcomes
            if is_random or (continuing and outcomes.start_state.size > 1):
                n_nodes, policy_moves = extended_sizes(outcomes, is_random, continuing)
                chain_kernel = state.LEAP_EXTENDED
                chain = _sized_like(outcomes, n_nodes, policy_moves)
            kernels, size = [state.LEAP, chain_kernel, *kernels], max(size, policy_moves)
    n_rows = mdp.n_states * (config.horizon if agent.by_stage else 1)
    return new_leaper(chain), Stretch(
        kernels=shared(kernels, np.int64),
        chain_kernel=chain_kernel,
        sees_arrivals=agent.has_begin_episode,
        sees_cuts=agent.has_begin_episode and agent.stationary,
        continuing=bool(continuing),
        rooms=np.zeros((n_rows if kernels and is_random else 0, mdp.n_actions), np.int64),
        samples=records(size, SAMPLE),
        summary=records(1, SUMMARY),
    )


def _sized_like(outcomes: Outcomes, n_states: int, n_outcomes: int) -> Outcomes:
    """Outcomes of one action for each state, of which only the sizes have a meaning."""
    shapes = (n_states + 1, *[n_outcomes] * 4, *[(n_states, 1)] * 2)
    arrays = (np.zeros(shape, x.dtype) for shape, x in zip(shapes, outcomes, strict=False))
    return Outcomes(*arrays, outcomes.start_state, outcomes.start_probability)  # type: ignore[call-arg]
