"""The values of policies, solved one strongly connected component at a time."""

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import alloc_kernel, entry, noalloc_kernel
from fastrl_kernels.outcomes import Outcomes
from fastrl_kernels.planning.elimination import COLUMNS, NO_SPACE, SOLVED, eliminate
from fastrl_kernels.planning.graphs import strong_components
from fastrl_kernels.planning.linear import LinearSystem, iterate

# Nearer to 1 than this, a small residual says little of the error, so elimination is preferred.
_STIFF_GAMMA = 1 - 1e-5
_STIFF_BUDGET = 30_000_000
_MOST_WORDS = 2**29  # Of the scratch for elimination, at 12 bytes each.

Components = tuple[int, np.ndarray, np.ndarray, np.ndarray]  # From `strong_components`.


@alloc_kernel
def empty_system(states: int, edges: int) -> LinearSystem:
    first, target = np.empty(states + 1, np.int64), np.empty(edges, np.uint32)
    reward, stop_prob = np.empty(states, np.float64), np.empty(states, np.float64)
    return LinearSystem(first, target, np.empty(edges, np.float64), reward, stop_prob)


@noalloc_kernel
def _policy_system(mdp: Outcomes, gamma: float, policy: np.ndarray, system: LinearSystem) -> bool:
    """Write a policy's Bellman equations. Returns whether any reward is nonzero."""
    A = mdp.mean_reward.shape[1]
    system.first[0] = size = 0
    any_reward = False
    for s in range(policy.size):
        begin, end = mdp.first[s * A + policy[s]], mdp.first[s * A + policy[s] + 1]
        end_prob = 0.0 if begin < end else 1.0
        for e in range(np.uint64(begin), np.uint64(end)):
            if mdp.done[e]:
                end_prob += mdp.probability[e]
            elif mdp.next_state[e] != s:
                system.target[size] = mdp.next_state[e]
                system.weight[size] = gamma * mdp.probability[e]
                size += 1
        system.first[s + 1] = size
        system.reward[s] = mdp.mean_reward[s, policy[s]]
        system.stop_prob[s] = (1.0 - gamma) + gamma * end_prob
        any_reward |= system.reward[s] != 0.0
    return any_reward


@noalloc_kernel
def _solve_single_states(
    system: LinearSystem, order: np.ndarray, bounds: np.ndarray, c: int, count: int, v: np.ndarray
) -> int:
    """Solve components from c on, for as long as they are single states. Returns the next."""
    while c < count and bounds[c + 1] == bounds[c] + 1:
        s = np.uint64(order[bounds[c]])
        constant, total = system.reward[s], system.stop_prob[s]
        e, end = np.uint64(system.first[s]), np.uint64(system.first[s + np.uint64(1)])
        while e < end:
            constant += system.weight[e] * v[system.target[e]]
            total += system.weight[e]
            e += np.uint64(1)
        v[s] = constant / total if constant != 0.0 else 0.0
        c += 1
    return c


@noalloc_kernel
def _component_system(
    system: LinearSystem,
    order: np.ndarray,
    position: np.ndarray,
    base: int,
    n: int,
    v: np.ndarray,
    component: LinearSystem,
    places: np.ndarray,
) -> float:
    """Write the equations of one component, given the values v of all that it leads to.

    Edges to one state are merged, and rows are scaled so that weights and `stop_prob` sum to 1.
    Returns 0 if all rewards are 0, NaN if the values are not finite, and infinity if they have yet
    to be solved for. The first column of `places` is scratch.
    """
    first, target, weight, reward, stop_prob = system
    component.first[0] = size = 0
    total_reward = total_stop_prob = 0.0
    for i in range(n):
        places[i, 0] = 0
    for i in range(n):
        s = order[base + i]
        constant, exit_prob, inside, begin = reward[s], stop_prob[s], 0.0, size
        for e in range(np.uint64(first[s]), np.uint64(first[s + 1])):
            if position[target[e]] < base:
                constant += weight[e] * v[target[e]]
                exit_prob += weight[e]
            else:
                t, inside = np.uint32(position[target[e]] - base), inside + weight[e]
                if begin <= places[t, 0] < size and component.target[places[t, 0]] == t:
                    component.weight[places[t, 0]] += weight[e]
                else:
                    component.target[size], component.weight[size] = t, weight[e]
                    places[t, 0], size = size, size + 1
        total = exit_prob + inside if exit_prob + inside > 0.0 else 1.0
        for k in range(begin, size):
            component.weight[k] /= total
        component.first[i + 1] = size
        component.reward[i], component.stop_prob[i] = constant / total, exit_prob / total
        total_reward += abs(component.reward[i])
        total_stop_prob += exit_prob
    if total_reward == 0.0:
        return 0.0
    return np.inf if total_stop_prob > 0.0 and total_reward < np.inf else np.nan


@alloc_kernel
def solve_components(
    system: LinearSystem, components: Components, residual: float, stiff: bool, v: np.ndarray
) -> int:
    """Solve the equations into v, which holds a finite guess. Returns the operations spent.

    Components are solved after those that they lead to. In each, elimination and iteration (down
    to `residual`) take turns with growing budgets, so the cost is near that of the faster one.
    `stiff` gives elimination a head start.
    """
    count, order, bounds, position = components
    S = v.size
    work = zero = 0 * S  # Not a literal, for which Numba would compile each callee again.
    c = _solve_single_states(system, order, bounds, zero, count, v)
    if c == count:
        return work
    component = empty_system(S, system.first[S])
    x, floats = np.empty(S, np.float64), np.empty(5 * S, np.float64)
    states = np.empty((S, COLUMNS), np.uint32)
    words, weights = np.empty(1024, np.uint32), np.empty(1024, np.float64)
    while c < count:
        base, n = bounds[c], bounds[c + 1] - bounds[c]
        value = _component_system(system, order, position, base, n, v, component, states)
        for i in range(n):
            x[i] = v[order[base + i]] if value == np.inf else value
        sweep_work, sweeps = component.first[n] + 4 * n, zero + 128
        budget = 3 * sweep_work + (4000 if n <= 32 else 0) + (_STIFF_BUDGET if stiff else 0)
        while value == np.inf:
            status = eliminate(component, n, x, budget, states, floats, words, weights)
            if status == SOLVED:
                break
            if status == NO_SPACE and words.size < _MOST_WORDS:
                size = min(max(4 * words.size, 16 * sweep_work), _MOST_WORDS)
                words, weights = np.empty(size, np.uint32), np.empty(size, np.float64)
                continue
            left = iterate(component, n, x, residual, sweeps, floats)
            work += (sweeps - left) * sweep_work
            if left >= 0:
                break
            budget, sweeps = max(budget, sweeps * sweep_work // 2), 4 * sweeps
        for i in range(n):
            v[order[base + i]] = x[i]
        c = _solve_single_states(system, order, bounds, c + 1, count, v)
    return work


@entry
def policy_values(
    mdp: Outcomes,
    gamma: float,
    policies: np.ndarray,
    roots: np.ndarray,
    residual: float,
    v: np.ndarray,
    at_start: np.ndarray,
) -> int:
    """Solve v = r + gamma P v for each of `policies` (runs, S). Returns the operations spent.

    Only the states that `roots` reach are solved, or all if there are none. v (S,) holds a finite
    guess for the first policy and is left with the last one's values. `at_start` (runs,) gets each
    one's value at the start. At gamma 1, a closed class is worth 0 if its rewards are all 0,
    and is not finite otherwise.
    """
    S, A = mdp.mean_reward.shape
    edges, every = 0, np.empty(S, np.uint32)
    for s in range(S):
        every[s], max_outcomes = s, 0
        for pair in range(s * A, s * A + A):
            max_outcomes = max(max_outcomes, mdp.first[pair + 1] - mdp.first[pair])
        edges += max_outcomes
    system, work = empty_system(S, edges), 0
    for run in range(at_start.size):
        check_interrupt(8 * (edges + S))
        any_reward = _policy_system(mdp, gamma, policies[run], system)
        for s in range(S if run or not any_reward else 0):
            v[s] = 0.0
        at_start[run] = 0.0
        if not any_reward:
            continue
        components = strong_components(system.first, system.target, roots if roots.size else every)
        work += 8 * (system.first[S] + S)
        work += solve_components(system, components, residual, gamma > _STIFF_GAMMA, v)
        for i in range(mdp.start_state.size):
            at_start[run] += mdp.start_probability[i] * v[mdp.start_state[i]]
    return work
