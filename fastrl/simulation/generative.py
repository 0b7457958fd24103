"""What a cell needs, and must refuse, if its agent uses a generative model."""

import numpy as np

from fastrl.agents.task import Task
from fastrl.mdp import MDP, limits
from fastrl.mdp.arguments import frozen
from fastrl.simulation.settings import Settings
from fastrl_kernels.engine.generative import new_sampler
from fastrl_kernels.engine.state import EnvTables, Lane
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.random.sampling import alias_tables

Tables = tuple[Outcomes, np.ndarray, np.ndarray]  # With the rows and slots of their alias table.


def check_settings(label: str, settings: Settings) -> None:
    """Refuse what only an agent that acts in the MDP can do."""
    if settings.episodes or settings.checkpoints == "episode":
        raise ValueError(
            f"{label} uses a generative model, so it has no episodes. Count its samples by steps."
        )


def with_sampler(
    env: EnvTables, lane: Lane, mdp: MDP, task: Task, batches: bool
) -> tuple[EnvTables, Lane]:
    """The tables and the lane of an engine that meets requests for samples."""
    restarts = task.criterion == "average" and mdp.episodic
    outcomes, rows, slots = mdp.derived(_tables_with_restarts if restarts else tables)
    n_stages = task.table_stages() if task.states_per_stage or task.has_stages else 1
    usable = np.tile(mdp.allowed & ~mdp.terminal[:, None], (n_stages, 1, 1))
    rows = np.broadcast_to(rows[:-1].reshape(-1, *mdp.allowed.shape), usable.shape)
    lane = lane._replace(
        counter=None, sampler=new_sampler(usable, rows, outcomes.probability, batches)
    )
    return env._replace(outcomes=outcomes, slots=slots), lane


def tables(mdp: MDP) -> Tables:
    """The MDP's outcomes, and an alias table that draws their numbers as its next states."""
    return _with_alias_table(mdp.stacked_outcomes)


def _tables_with_restarts(mdp: MDP) -> Tables:
    """As under the average reward: an outcome that ends an episode leads to each start instead."""
    given = mdp.outcomes
    copies = np.where(given.done, given.start_state.size, 1)
    first = np.append(0, copies.cumsum())
    limits.check_outcomes(int(first[-1]))
    source = np.arange(copies.size).repeat(copies)
    start, done = np.arange(source.size) - first[source], given.done[source]
    share = np.where(done, given.start_probability[start], 1.0)
    outcomes = given._replace(
        first=frozen(first[given.first]),
        next_state=frozen(np.where(done, given.start_state[start], given.next_state[source])),
        probability=frozen(given.probability[source] * share),
        reward=frozen(given.reward[source]),
        done=frozen(np.zeros(source.size, bool)),
    )
    return _with_alias_table(outcomes)


def _with_alias_table(outcomes: Outcomes) -> Tables:
    numbers, never = np.arange(outcomes.done.size, dtype=np.uint32), np.zeros_like(outcomes.done)
    rows, slots = alias_tables(outcomes._replace(next_state=numbers, done=never))
    return outcomes, frozen(rows), slots
