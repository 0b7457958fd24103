"""One run, step by step."""

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.simulation.engine import new_output
from fastrl.simulation.settings import Epsilon, Settings, epsilon_for
from fastrl.simulation.simulation import Simulation

MOST_TRACED_STEPS = 10**8


def trace(
    mdp: MDP,
    agent: Agent,
    *,
    seed: int = 0,
    steps: int,
    horizon: int | None = None,
    criterion: str | None = None,
    epsilon: Epsilon = None,
) -> pa.Table:
    """The `leap=False` run of a seed, a row for each step.

    Args:
        mdp: The task.
        agent: The agent.
        seed: The run to follow.
        steps: Its length, up to 10^8. An agent with a generative model may stop sooner.
        horizon: Cuts each episode short after this many steps. Such a step is not `done`.
        criterion: As for `run`. An agent may take its form from it.
        epsilon: A number or a function of the MDP. Needed only if the agent's parameters use it.

    Returns:
        The columns `state`, `action`, `reward`, `next_state` and `done`.

    Example:
        >>> import fastrl as fr
        >>> taken = fr.trace(fr.envs.reset_chain(), fr.agents.QLearning(), steps=5)
        >>> taken["state"].to_pylist()[1:] == taken["next_state"].to_pylist()[:-1]
        True
    """
    steps = checks.count("steps", steps, 1, MOST_TRACED_STEPS)
    settings = Settings.checked(
        steps=steps,
        horizon=horizon,
        criterion=criterion,
        epsilon=epsilon_for(mdp, epsilon),
        checkpoints=0,
        leap=False,
    )
    cell = Simulation(mdp, agent, settings)
    out = new_output(one_seed(seed), cell.n_stages * mdp.n_states, trace=steps)
    out = cell.engine(watched=True).run(out)[0]
    rows = out.trace[0, : out.runs["steps"][0]]
    kinds = {"state": "i8", "action": "i8", "reward": "f8", "next_state": "i8", "done": "?"}
    return pa.table({name: rows[name].astype(kind) for name, kind in kinds.items()})


def one_seed(seed: int) -> np.ndarray:
    """A checked seed, as an array."""
    return np.array([checks.count("seed", seed, -(2**63), 2**63 - 1)])
