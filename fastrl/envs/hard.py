"""The families behind the lower bounds. Their gaps and horizons do not change with S or A.

The discounted ones are built from one loop: a state that pays 1 and stays with probability
p = (4 gamma - 1) / (3 gamma), and otherwise ends the episode. It is worth 3 / (4 (1 - gamma)).
"""

from typing import Any

import numpy as np

from fastrl import checks
from fastrl.envs.registry import GAMMA, environment, pairs
from fastrl.mdp import MDP, limits


@environment
def azar(
    n_bandits: int = 1,
    n_actions: int = 2,
    gap: float = 0.1,
    seed: int = 0,
    compact: bool = False,
    *,
    gamma: float = GAMMA,
) -> MDP:
    """Choose among loops, of which one lasts a little longer (Azar, Munos and Kappen 2013).

    An episode starts in any of the first K states. Action a in state k leads to the loop
    K + k A + a, which has one action. The last state is terminal. Such a pair is worth
    3 gamma / (4 (1 - gamma)), and one in each of the K states is worth `gap` more.

    Args:
        n_bandits, n_actions: K, and the loops that each of those states chooses among.
        gap: What a policy loses by a wrong choice. The paper's is just over 2 epsilon.
        seed: Decides the best action of each state.
        compact: Whether each of the K states is itself the loop, whose action decides how likely it
            is to stay. Then S is K + 1 for any A, and a wrong policy is worth 3 / (4 (1 - gamma)).

    >>> np.sort(fr.solve(fr.envs.azar(gap=0.5, gamma=0.8)).q[0]).round(6)
    array([3. , 3.5])
    """
    n, n_actions = checks.count("n_bandits", n_bandits), checks.count("n_actions", n_actions)
    compact, gamma = checks.flag("compact", compact), _checked_gamma(gamma)
    end = n if compact else n * (1 + n_actions)
    limits.check_size(end + 1, n_actions, 3 * n * n_actions)
    discount = 1.0 if compact else gamma  # Of a loop's value, as seen from the start.
    gap, widest = checks.number("gap", gap, 0), discount / (4 * (1 - gamma))
    if gap >= widest:
        raise ValueError(
            f"gap must be below {widest:g} at gamma {gamma:g}, where the best loop would never "
            f"end, not {gap:g}."
        )
    state, action = pairs(n, n_actions, 2)
    rng = np.random.default_rng(checks.count("seed", seed, 0, 2**128))
    best = action == rng.integers(n_actions, size=state.shape)
    loop = state if compact else n + state * n_actions + action
    rows = [_loop(loop, action if compact else 0, end, gamma, best * gap / discount)]
    if not compact:
        rows.append((state, action, loop, 1.0, 0.0))
    return _joined(rows, (end + 1, n_actions), gamma, state, end)


@environment
def wainwright(n_copies: int = 1, n_actions: int = 2, *, gamma: float = GAMMA) -> MDP:
    """Choose between two equal loops (Wainwright 2019a). Only the values are hard to learn.

    Even actions lead from state 0 to the loop 1, and odd ones to the loop 2. A loop's actions are
    all alike. The loops end in the terminal states 3 and 4.

    Args:
        n_copies: Copy i has the states 5 i to 5 i + 4. An episode starts in the first of any copy.
        n_actions: The actions of every state.

    >>> fr.solve(fr.envs.wainwright(gamma=0.75)).v.round(6)
    array([2.25, 3.  , 3.  , 0.  , 0.  ])
    """
    first, action = _copies(n_copies, 5, n_actions)
    gamma = _checked_gamma(gamma)
    rows = [(first, action, first + 1 + action % 2, 1.0, 0.0)]
    rows += [_loop(first + i, action, first + i + 2, gamma) for i in (1, 2)]
    return _joined(rows, (5 * first.size, action.size), gamma, first, first + np.array([3, 4]))


@environment
def li(n_copies: int = 1, n_actions: int = 2, *, gamma: float = GAMMA) -> MDP:
    """Three loops, on one of which Q-learning is slow whatever its step size (Li et al. 2021).

    State 0 is terminal. State 1 is a loop with several equal actions, whose maximum is biased
    upward. State 2 is a loop with one action. State 3 pays 1 for ever, and no other leads to it.

    Args:
        n_copies: Copy i has the states 4 i to 4 i + 3. An episode starts in state 1 or 2 of any.
        n_actions: The actions of state 1.

    >>> fr.solve(fr.envs.li(gamma=0.75)).v.round(6)
    array([0., 3., 3., 4.])
    """
    first, action = _copies(n_copies, 4, n_actions)
    gamma = _checked_gamma(gamma)
    rows = [_loop(first + 1, action, first, gamma), _loop(first + 2, 0, first, gamma)]
    rows.append((first + 3, 0, first + 3, 1.0, 1.0))
    return _joined(rows, (4 * first.size, action.size), gamma, first + np.array([1, 2]), first)


@environment
def domingues(
    depth: int = 2,
    n_actions: int = 2,
    n_stages: int = 12,
    gap: float = 0.1,
    seed: int = 0,
    *,
    gamma: float = 1.0,
) -> MDP:
    """Find the one stage, leaf and action of a tree that pay more (Domingues et al. 2021).

    With W = H // 3, action 0 waits in state 0 up to stage W - 1. Leaving leads to the root, state
    1. Action a leads from the tree's node i to A (i - 1) + a + 2. From a leaf, each action leads to
    one of the last two states with even odds, and stays there. The very last pays 1 in each of the
    last W stages. So all policies earn W / 2, but for those that make the one best choice.

    Args:
        depth: The levels of the tree, at most W. S is 3 + (A^depth - 1) / (A - 1).
        n_actions, n_stages: A and H.
        gap: How much more the best choice earns at gamma 1. It is at most W / 2.
        seed: Decides that choice.

    >>> round(float(fr.solve(fr.envs.domingues()).v[0, 0]), 6)
    2.1
    """
    n_actions = checks.count("n_actions", n_actions, 2)
    n_stages, depth = checks.count("n_stages", n_stages, 3), checks.count("depth", depth, 1, 64)
    if depth > (third := n_stages // 3):
        raise ValueError(f"A tree of depth {depth} needs n_stages of at least {3 * depth}.")
    n_leaves, bad = n_actions ** (depth - 1), 1 + (n_actions**depth - 1) // (n_actions - 1)
    state, action = pairs(bad + 2, n_actions, 2)
    limits.check_stages(n_stages, state.size * n_actions, 2 * state.size * n_actions)
    limits.check_outcomes(2 * n_stages * state.size * n_actions)
    lead = checks.number("gap", gap, 0, third / 2) / third
    rng = np.random.default_rng(checks.count("seed", seed, 0, 2**128))
    wait, leaf, best = rng.integers([third, n_leaves, n_actions])
    stage, sides = np.arange(n_stages).reshape(-1, 1, 1, 1), np.arange(2)
    next_state = np.select(
        [state == 0, state < bad - n_leaves, state < bad],
        [(action > 0) | (stage >= third - 1), n_actions * (state - 1) + action + 2, bad + sides],
        state,
    )
    probability = np.full(next_state.shape, 0.5)
    probability[wait + depth, bad - n_leaves + leaf, best] = 0.5 - lead, 0.5 + lead
    reward = (state == bad + 1) & (stage >= n_stages - third)
    return MDP.from_columns(state, action, next_state, probability, reward, gamma, stage=stage)


def _checked_gamma(gamma: float) -> float:
    """Those for which the loop's p is a probability."""
    return checks.number("gamma", gamma, 0.25, 1, below=True)


def _copies(n_copies: int, size: int, n_actions: int) -> tuple[np.ndarray, np.ndarray]:
    """The first state of each copy of `size` states, (copies, 1, 1), and the actions (1, A, 1)."""
    n_states = size * checks.count("n_copies", n_copies)
    state, action = pairs(n_states, checks.count("n_actions", n_actions), 1)
    return state[::size], action


def _loop(state: Any, action: Any, end: Any, gamma: float, extra: Any = 0.0) -> tuple[Any, ...]:
    """The outcomes of loops that are worth 3 / (4 (1 - gamma)) + `extra`."""
    value, stays = 0.75 / (1 - gamma) + extra, np.array([True, False])
    leaves = np.clip((1 / value - (1 - gamma)) / gamma, 0, 1)
    return state, action, np.where(stays, state, end), np.where(stays, 1 - leaves, leaves), 1.0


def _joined(
    rows: list[tuple[Any, ...]], shape: tuple[int, int], gamma: float, starts: Any, ends: Any
) -> MDP:
    """The MDP of groups of outcomes. Pairs that have none are forbidden."""
    groups = [np.broadcast_arrays(*row) for row in rows]
    state, action, next_state, probability, reward = (
        np.concatenate([x.ravel() for x in column]) for column in zip(*groups, strict=True)
    )
    allowed, start = np.zeros(shape, bool), np.zeros(shape[0])
    allowed[state, action] = allowed[ends] = True
    start[starts] = 1 / np.size(starts)
    keywords: dict[str, Any] = {"start": start, "terminal": np.ravel(ends), "allowed": allowed}
    keywords |= {"n_states": shape[0], "n_actions": shape[1]}
    return MDP.from_columns(state, action, next_state, probability, reward, gamma, **keywords)
