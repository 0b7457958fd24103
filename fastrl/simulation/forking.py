"""The value of a learning algorithm itself, estimated by forking a run."""

import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.planning import optimal
from fastrl.results import intervals
from fastrl.simulation.engine import new_output
from fastrl.simulation.settings import MOST_STEPS, Epsilon, Settings, epsilon_for
from fastrl.simulation.simulation import Simulation
from fastrl.simulation.tracing import one_seed
from fastrl_kernels.engine.state import LaneMemory
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.scoring.policy import Policy

_LEFT_OUT = (
    1e-9  # Forks stop where the largest gap, discounted, is this share of the state's value.
)
_TRACED_AT_ONCE = 2**21


def algorithm_value(
    mdp: MDP,
    agent: Agent,
    *,
    seed: int = 0,
    steps: int | Iterable[int],
    forks: int = 1000,
    epsilon: Epsilon = None,
    leap: bool = False,
) -> pa.Table:
    """Estimate the left side of Equation 2.16 (Mann, 2012) after each number of `steps`.

    That is the expected discounted reward, up to the episode's end, of the agent as it goes on
    learning. The run of `seed` is copied `forks` times, and each copy goes on with its own random
    stream. A copy's value is V*(s) less its discounted sum of V* - Q*, which has the mean of its
    discounted reward and far less variance.

    Args:
        mdp: The task, with gamma below 1.
        agent: An agent that states its policy.
        seed: The run to fork.
        steps: When to fork it: a number of steps, or several.
        forks: The copies that each estimate averages.
        epsilon: A number or a function of the MDP. Needed only if the agent's parameters use it.
        leap: Whether to reach far larger steps by leaping. Each row then comes from a run of its
            own, with the right distribution.

    Returns:
        A row for each of `steps`, with `step`, `state`, `optimal_value`, `policy_value` (exact, of
        the policy being followed: what `mistakes` judges), and `algorithm_value` with its 95%
        interval `low` to `high`.

    Example:
        >>> import fastrl as fr
        >>> chain, agent = fr.envs.reset_chain(n_states=3), fr.agents.QLearning()
        >>> (row,) = fr.algorithm_value(chain, agent, steps=100, forks=50).to_pylist()
        >>> row["algorithm_value"] <= row["optimal_value"]
        True
    """
    listed = steps if isinstance(steps, Iterable) else [steps]
    times = [checks.count("steps", step, 0, MOST_STEPS // 2) for step in listed]
    forks = checks.count("forks", forks, 2, 10**8)
    settings = Settings.checked(
        steps=max([1, *times]), epsilon=epsilon_for(mdp, epsilon), checkpoints=0, leap=leap
    )
    cell = Simulation(mdp, agent, settings)
    if mdp.gamma == 1 or (solution := optimal(mdp)) is None:
        raise ValueError("algorithm_value needs gamma below 1: forks stop as the discount fades.")
    if not agent.states_policy:
        raise ValueError(f"algorithm_value needs a policy, and {agent.label} states none.")
    if cell.resets:
        raise ValueError(f"{agent.label} ends episodes at will, so its value cannot be measured.")
    rows = []
    for step in times:
        out = new_output(one_seed(seed), mdp.n_states)
        out, lane, memory = cell.engine(steps=step, export_policy=True).run(out)
        state = int(out.runs["state"][0])
        seeds = np.random.default_rng([seed % 2**64, step]).integers(2**63, size=forks)
        best = solution.v[state]
        value = intervals.mean(best - _losses(cell, memory, step, seeds, best))
        rows.append(
            {
                "step": step,
                "state": state,
                "optimal_value": solution.v[state],
                "policy_value": cell.criterion.policy_values(chances_of(mdp, lane.policy))[state],
                "algorithm_value": value.value,
                "low": value.low,
                "high": value.high,
            }
        )
    return pa.Table.from_pylist(rows)


def _losses(
    cell: Simulation, parent: LaneMemory, step: int, seeds: np.ndarray, best: float
) -> np.ndarray:
    """Each fork's discounted sum of V* - Q* to the end of its episode. V* is `best` at first."""
    mdp = cell.mdp
    positive = cell.criterion.gaps[cell.criterion.gaps > 0]
    spread = max(positive.max() / (abs(best) or positive.min()), 1) if positive.size else 1
    length = math.ceil(math.log(max(_LEFT_OUT / spread, 1e-300), mdp.gamma)) if mdp.gamma else 1
    engine = cell.engine(steps=step + length, forked=True, watched=True, first_leap=MOST_STEPS)
    discounts, losses = mdp.gamma ** np.arange(length), []
    for some in np.array_split(seeds, min(-(-seeds.size * length // _TRACED_AT_ONCE), seeds.size)):
        taken = engine.run(new_output(some, mdp.n_states, trace=length), parent=parent)[0].trace
        same_episode = taken["done"].cumsum(axis=1) == taken["done"]
        gaps = cell.criterion.gaps[taken["state"], taken["action"]]
        losses.append((gaps * discounts * same_episode).sum(axis=1))
    return np.concatenate(losses)


def chances_of(mdp: MDP, policy: Policy) -> np.ndarray:
    """The policy as (S, A) probabilities."""
    chances = (policy.actions[:, None] == np.arange(mdp.n_actions)).astype(float)
    mixed = policy.actions == MIXED
    if mixed.any():
        chances[mixed] = policy.mix[mixed]
    return chances
