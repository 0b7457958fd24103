"""The generative sampling model, in which any pair can be sampled (Mann 2012, Table 2.3)."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from fastrl import checks
from fastrl.agents import PhasedQ
from fastrl.mdp import MDP
from fastrl.mdp.arguments import numeric, require
from fastrl.results.limits import check_memory
from fastrl.simulation.engine import Engine, new_output
from fastrl.simulation.generative import tables
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl.transfer.arguments import checked_mdp, generator
from fastrl_kernels.random.generative import count_outcomes, sample_pairs

_STEP_BYTES = 64  # Of a row of samples, with what it takes to make it.
_Steps = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # Pairs, outcomes, and any counts.


class PhasedValues(NamedTuple):
    """Phased Q-learning's action values `q` (S, A), and what they cost.

    Each of the `phases` drew `m` samples of each pair, which makes `calls` samples in all.
    """

    q: np.ndarray
    phases: int
    m: int
    calls: int


def sample(
    mdp: MDP,
    state: ArrayLike | None = None,
    action: ArrayLike | None = None,
    *,
    n: int = 1,
    counts: bool = False,
    seed: int,
) -> pa.Table:
    """Take `n` independent steps from each given pair.

    Args:
        state, action: Indices, broadcast against each other. Leave either out for all that can be
            taken: `sample(mdp, n=100, seed=0)` is a batch for `MDP.estimate`.
        counts: Whether to give a row for each outcome that occurred, with its `count`. The cost
            then does not depend on n. With noise, a row's reward is the mean of its samples.

    Returns:
        An Arrow table with the columns state, action, reward, next_state and done.

    >>> fr.sample(fr.envs.fork(), state=0, action=1, n=2, seed=0)["next_state"].to_pylist()
    [2, 2]
    >>> fr.sample(fr.envs.fork(), 0, 1, n=10**12, counts=True, seed=0)["count"].to_pylist()
    [1000000000000]
    """
    states, actions = _pairs(checked_mdp("mdp", mdp), state, action)
    n = checks.count("n", n)
    draw = _counted_steps if checks.flag("counts", counts) else _single_steps
    rng = generator(seed, "samples").integers(2**64, size=4, dtype=np.uint64)
    with np.errstate(over="ignore"):  # With the jit off, the generator's sums are meant to wrap.
        pairs, drawn, counted = draw(mdp, states * mdp.n_actions + actions, n, rng)
    outcomes, reward = mdp.outcomes, mdp.outcomes.reward[drawn]
    if mdp.noise is not None:
        deviation = mdp.noise.ravel()[pairs] / np.sqrt(counted.get("count", 1))
        reward += generator(seed, "noise").normal(0.0, deviation)
    next_state = outcomes.next_state[drawn].astype(np.int64)
    columns = *divmod(pairs, mdp.n_actions), reward, next_state, outcomes.done[drawn]
    names = "state", "action", "reward", "next_state", "done"
    return pa.table(dict(zip(names, columns, strict=True)) | counted)


def _single_steps(mdp: MDP, pairs: np.ndarray, n: int, rng: np.ndarray) -> _Steps:
    advice = "Lower n, or give counts=True."
    check_memory(f"{pairs.size * n:,} samples", pairs.size * n * _STEP_BYTES, advice)
    pairs, drawn = pairs.repeat(n), np.empty(pairs.size * n, np.int64)
    sample_pairs(*mdp.derived(tables)[1:], pairs, rng, drawn)
    return pairs, drawn, {}


def _counted_steps(mdp: MDP, pairs: np.ndarray, n: int, rng: np.ndarray) -> _Steps:
    ends = mdp.outcomes.first[pairs + 1]
    widths = ends - mdp.outcomes.first[pairs]
    size = int(widths.sum())
    check_memory(f"{size:,} outcomes", size * _STEP_BYTES, "Name fewer pairs.")
    counts = np.empty(size, np.int64)
    count_outcomes(mdp.outcomes, pairs, n, rng, counts)
    drawn, seen = np.arange(size) + (ends - widths.cumsum()).repeat(widths), counts > 0
    return pairs.repeat(widths)[seen], drawn[seen], {"count": counts[seen]}


def _pairs(mdp: MDP, state: Any, action: Any) -> tuple[np.ndarray, np.ndarray]:
    """The flat states and actions that were asked for."""
    usable = mdp.outcomes.allowed
    states = np.arange(mdp.n_states) if state is None else _indices("state", state, mdp.n_states)
    actions = _indices("action", range(mdp.n_actions) if action is None else action, mdp.n_actions)
    if state is None or action is None:
        states, actions = states.reshape(-1, 1), actions.ravel()
    try:
        states, actions = (part.ravel() for part in np.broadcast_arrays(states, actions))
    except ValueError:
        shapes = f"state {states.shape} and action {actions.shape}"
        raise ValueError(f"{shapes} do not pair up.") from None
    for s in states[mdp.terminal[states]] if state is not None else ():
        raise ValueError(f"State {s} is terminal, so no action can be taken in it.")
    kept = usable[states, actions]
    for i in np.flatnonzero(~kept) if state is not None and action is not None else ():
        raise ValueError(f"Action {actions[i]} is forbidden in state {states[i]}.")
    return states[kept], actions[kept]


def _indices(name: str, given: Any, size: int) -> np.ndarray:
    array = numeric(name, given)
    if array.dtype == bool:
        raise TypeError(f"{name} takes indices, not a mask.")
    valid = (array >= 0) & (array < size) & (array == np.floor(array))
    require(name, array, valid, f"be from 0 to {size - 1}")
    return array.astype(np.int64)


def phased_q_learning(
    mdp: MDP,
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    m: int | None = None,
    phases: int | None = None,
    seed: int = 0,
) -> PhasedValues:
    """Phased Q-learning (Kearns and Singh, 1999), as in Mann (2012, Algorithm 9).

    From V = 0, each phase samples every pair m times afresh and sets

        Q(s, a) = the mean of r + gamma V(s'),   and then V = max Q.

    It is one run of `agents.PhasedQ`. A phase draws how often each outcome occurs, so its cost does
    not depend on m.

    Args:
        epsilon, delta: Set m and the phases by Observation 6.2 with correction E16, and add epsilon
            / 2, so that Q* <= q <= Q* + epsilon with probability 1 - delta.
        m, phases: Give these instead to set them yourself.

    Returns:
        The values and their cost. Forbidden pairs get -inf, and terminal states their value.

    >>> fr.phased_q_learning(fr.envs.fork(gamma=0.5), m=1, phases=3).q[0]
    array([0.  , 0.75])
    """
    usable, given = checked_mdp("mdp", mdp).outcomes.allowed, (epsilon, delta, m, phases)
    if [x is None for x in given] not in ([False, False, True, True], [True, True, False, False]):
        raise ValueError("phased_q_learning takes either epsilon and delta, or m and phases.")
    settings = Settings.checked(until="stopped", epsilon=epsilon, checkpoints=0)
    cell = Simulation(mdp, PhasedQ().replace(m=m, phases=phases, delta=delta), settings)
    engine, seeds = cell.engine(), generator(seed, "phases").integers(2**63, size=1)
    # The theorem may ask for more samples than a run can count.
    lane = engine.lane._replace(sampler=engine.lane.sampler._replace(counts_steps=False))
    engine = Engine(engine.env, engine.config, lane, None)
    q = engine.run(new_output(seeds, mdp.n_states, q=usable.size))[0].q.reshape(usable.shape)
    q += (settings.epsilon or 0) / 2 * usable + mdp.terminal_values[:, None]
    m, phases = cell.parameters["m"], cell.parameters["phases"]
    return PhasedValues(q, phases, m, int(usable.sum()) * phases * m)
