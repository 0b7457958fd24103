"""An initial policy for policy iteration at gamma 1: one whose total reward is finite."""

import numpy as np

from fastrl_kernels.compiler.jit import alloc_kernel, entry
from fastrl_kernels.outcomes import Outcomes


@alloc_kernel
def _predecessors(mdp: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the pairs that lead to it, in compressed rows. Row S stands for the end."""
    S = mdp.allowed.shape[0]
    first, pairs = np.empty(S + 3, np.int64), np.empty(mdp.done.size, np.int64)
    for row in range(S + 3):
        first[row] = 0
    for e in range(mdp.done.size):
        first[2 + (S if mdp.done[e] else np.int64(mdp.next_state[e]))] += 1
    for row in range(S + 2):
        first[row + 1] += first[row]
    for pair in range(mdp.allowed.size):
        for e in range(mdp.first[pair], mdp.first[pair + 1]):
            t = S if mdp.done[e] else np.int64(mdp.next_state[e])
            pairs[first[t + 1]] = pair
            first[t + 1] += 1
    return first, pairs


@alloc_kernel
def _zero_reward_actions(
    mdp: Outcomes, first: np.ndarray, pairs: np.ndarray, policy: np.ndarray
) -> None:
    """Choose actions after which every reward can be 0, and -1 where there is none."""
    S, A = mdp.allowed.shape
    zero_reward, choices = np.empty(S * A, np.int64), np.empty(S, np.int64)
    queue, size = np.empty(S, np.int64), 0
    for s in range(S):
        choices[s], policy[s] = 0, 0
        actions = 0
        for a in range(A):
            actions += mdp.allowed[s, a]
            zero_reward[s * A + a] = mdp.allowed[s, a] and mdp.mean_reward[s, a] == 0.0
            choices[s] += zero_reward[s * A + a]
        if actions and not choices[s]:
            queue[size], size = s, size + 1
    while size:
        size -= 1
        t = queue[size]
        policy[t] = -1
        for k in range(first[t], first[t + 1]):
            s = pairs[k] // A
            choices[s] -= zero_reward[pairs[k]]
            if zero_reward[pairs[k]] and not choices[s]:
                queue[size], size = s, size + 1
            zero_reward[pairs[k]] = 0
    for pair in range(S * A):
        if zero_reward[pair]:
            policy[pair // A] = pair % A


@entry
def finite_policy(mdp: Outcomes, policy: np.ndarray) -> None:
    """Write a policy (S,) that surely ends, or reaches pairs whose rewards are 0 for ever.

    If there is none, the states from which neither can even be reached get -1.
    """
    S, A = mdp.allowed.shape
    first, pairs = _predecessors(mdp)
    _zero_reward_actions(mdp, first, pairs, policy)
    queue, rank = np.empty(S + 1, np.int64), np.empty(S, np.int64)
    queue[0], head, size = S, 0, 1
    for s in range(S):
        rank[s] = S + 1
        if policy[s] >= 0:
            queue[size], rank[s], size = s, 0, size + 1
    while head < size:
        for k in range(first[queue[head]], first[queue[head] + 1]):
            s = pairs[k] // A
            if rank[s] > S:
                queue[size], rank[s], size = s, size, size + 1
        head += 1
    for s in range(S):  # Take the action most likely to move closer to either.
        best = 0.0
        for a in range(A if 0 < rank[s] <= S else 0):
            closer_prob = 0.0
            for e in range(mdp.first[s * A + a], mdp.first[s * A + a + 1]):
                if mdp.done[e] or rank[mdp.next_state[e]] < rank[s]:
                    closer_prob += mdp.probability[e]
            if closer_prob > best:
                best, policy[s] = closer_prob, a


@entry
def forbid_risky_pairs(mdp: Outcomes, policy: np.ndarray, allowed: np.ndarray) -> None:
    """Clear in `allowed` (S, A) each pair that may lead to a state whose `policy` is -1.

    A state that is left with nothing but to stay in place, at a reward other than 0, gets -1 too.
    """
    S, A = mdp.allowed.shape
    first, pairs = _predecessors(mdp)
    useful, choices = np.empty(S * A, np.int64), np.empty(S, np.int64)
    queue, size = np.empty(S, np.int64), 0
    for s in range(S):
        choices[s] = 0
        for a in range(A):
            pair = s * A + a
            useful[pair] = 0
            for e in range(mdp.first[pair], mdp.first[pair + 1]):
                if mdp.done[e] or mdp.next_state[e] != s or mdp.mean_reward[s, a] == 0.0:
                    useful[pair] = 1
            choices[s] += useful[pair]
        if policy[s] < 0:
            queue[size], size = s, size + 1
    while size:
        size -= 1
        t = queue[size]
        for a in range(A):
            allowed[t, a] = False
        for k in range(first[t], first[t + 1]):
            s, a = pairs[k] // A, pairs[k] % A
            choices[s] -= useful[pairs[k]]
            useful[pairs[k]], allowed[s, a] = 0, False
            if policy[s] >= 0 and not choices[s]:
                policy[s], queue[size], size = -1, s, size + 1
