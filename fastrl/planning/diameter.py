"""The diameter: the longest, over two states, of the least expected steps from one to the other.

Each state in turn is the goal of a task in which a step costs 1. Only the farthest goal matters, so
one is dropped once it is proven to be no farther than another.
"""

import math

import numpy as np

from fastrl.mdp import MDP
from fastrl.mdp.arguments import frozen
from fastrl.planning.average import continuing, with_restart_state
from fastrl.planning.discounted import initial_arrays, iterate_policies
from fastrl.planning.solution import OVERFLOW, check_finite
from fastrl.planning.tables import policy_value, with_rewards
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.finite_policy import finite_policy

_FEWEST_SWEPT_STATES, _GOALS_AT_ONCE, _MOST_SWEEPS, _SWEPT_ACCURACY = 100, 32, 500, 1e-9


def diameter_of(mdp: MDP) -> float:
    """It is infinite if some state cannot reach another. An episode's end leads to the start."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    table, S = with_restart_state(mdp.derived(continuing)), mdp.n_states
    walk = with_rewards(table, np.append(np.full(S, -1.0), 0.0)[:, None])
    edges = np.arange(S + 1).repeat(np.diff(walk.first[:: mdp.n_actions])), walk.next_state
    graph = coo_array((walk.probability, edges), shape=(S + 1, S + 1))
    component = connected_components(graph, connection="strong")[1]
    states = np.flatnonzero(occupied_states(mdp))
    if (component[states] != component[states[0]]).any():
        return math.inf
    goals = states[np.argsort(graph.sum(axis=0)[states], kind="stable")]  # The least entered first.
    longest, sweeping = 0.0, states.size >= _FEWEST_SWEPT_STATES
    for some in np.array_split(goals, math.ceil(goals.size / _GOALS_AT_ONCE)):
        if sweeping:
            longest, some = _sweep(walk, states, some, longest)
            sweeping = not some.size
        for goal in some:
            longest = _solve(walk, states[states != goal], goal, longest)
    return float(longest)


def _solve(walk: Outcomes, sources: np.ndarray, goal: int, longest: float) -> float:
    """The longer of `longest` and the way to this goal, by policy iteration."""
    task = walk._replace(done=frozen(walk.next_state == goal))
    _, q, policy = initial_arrays(task)
    finite_policy(task, policy)
    v = policy_value(task, 1.0, policy)
    check_finite(v, OVERFLOW)
    if -v[sources].min(initial=0.0) <= longest:
        return longest
    return max(longest, -iterate_policies(task, 1.0, (v, q, policy)).v[sources].min())


def _sweep(
    walk: Outcomes, states: np.ndarray, goals: np.ndarray, longest: float
) -> tuple[float, np.ndarray]:
    """The same by relative value iteration. It also gives the goals for which that is too slow.

    If only the goal t pays, 1, then the steps from s are (bias(t) - bias(s)) / gain. Any v in place
    of the bias, and its least change under a sweep in place of the gain, bound them from above.
    Sweeps suit well-connected MDPs, where a direct solve takes time of order S^3.
    """
    from scipy.sparse import csr_array

    n, A = walk.allowed.shape
    P = csr_array((walk.probability, walk.next_state, walk.first), shape=(n * A, n))
    barred, restart = np.where(walk.allowed, 0.0, -np.inf)[..., None], P[[(n - 1) * A]]
    v = np.zeros((n, goals.size))
    for _ in range(_MOST_SWEEPS):
        own, at_goal = v[states], states[:, None] == goals
        change = ((P @ v).reshape(n, A, -1) + barred).max(axis=1)[states] + at_goal - own
        gain, span = change.min(axis=0), v[goals, np.arange(goals.size)] - own.min(axis=0)
        converged = change.max(axis=0) - gain <= _SWEPT_ACCURACY * gain
        longest = (span[converged] / gain[converged]).max(initial=longest)
        left = ~converged & ~((gain > 0) & (span <= longest * gain))
        v[states] += 0.8 * change  # A full step would never settle in a periodic chain.
        v[-1] = restart @ v
        v, goals = v[:, left], goals[left]
        if not goals.size:
            break
    return longest, goals


def occupied_states(mdp: MDP) -> np.ndarray:
    """The mask (S,) without terminal states, and without those entered only as an episode ends."""
    outcomes, occupied = mdp.outcomes, ~mdp.terminal
    occupied[outcomes.next_state[outcomes.done]] = False
    occupied[outcomes.next_state[~outcomes.done]] = occupied[mdp.start > 0] = True
    return occupied
