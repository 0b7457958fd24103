"""Dynamics from dense arrays, or from one SciPy sparse matrix for each action."""

from typing import Any

import numpy as np

from fastrl.mdp import limits, validation
from fastrl.mdp.arguments import numeric
from fastrl.mdp.columns import Columns, from_columns
from fastrl.mdp.dynamics import Dynamics, fill_unused_rows, tabulate
from fastrl.mdp.space import Space
from fastrl.mdp.validation import BuildOptions


def from_matrices(
    transitions: Any,
    rewards: Any,
    action_first: bool,
    names: tuple[Any, Any],
    options: BuildOptions,
) -> Dynamics:
    """Check the arguments of `MDP`. Sparse matrices are never made dense."""
    if _is_sparse(transitions) or (_holds_sparse(transitions) and not action_first):
        raise TypeError(
            "Give SciPy sparse transitions as a list of one (S, S) matrix for each action, "
            "with action_first=True."
        )
    if _holds_sparse(transitions):
        space = Space.checked(np.shape(transitions[0])[0], len(transitions), *names)
        columns = _sparse_columns(space, transitions, rewards)
        return from_columns(space, columns, options)
    given = _state_first(numeric("transitions", transitions), action_first)
    space = Space.checked(given.shape[0], given.shape[1], *names)
    limits.check_dense_size(
        *space.shape, "Give only the outcomes that can happen, through MDP.from_columns."
    )
    if _holds_sparse(rewards):
        rewards = [matrix.toarray() for matrix in _square_matrices("rewards", space, rewards)]
    try:
        return _from_dense(space, given, _rewards(space, rewards, action_first), options)
    except validation.PairError:
        if cure := _other_order(given.swapaxes(0, 1) if action_first else given, action_first):
            raise ValueError(f"The rows of transitions do not sum to 1.{cure}") from None
        raise


def _from_dense(space: Space, P: np.ndarray, R: np.ndarray, options: BuildOptions) -> Dynamics:
    transitions = P.astype(float, order="C")
    rewards = R.astype(float, order="C")
    forbidden = rewards == -np.inf
    if rewards.ndim == 3:
        rewards[forbidden] = 0.0
        forbidden = forbidden.all(axis=2) | (forbidden & (transitions != 0)).any(axis=2)
    terminal = space.terminal(options.terminal)
    usable = space.usable(options.allowed, terminal, forbidden)
    if options.terminal is not None and options.terminal_values is None and rewards[terminal].any():
        listed = usable | terminal[:, None]
        if rewards.ndim == 3:
            listed = listed[..., None] & (transitions != 0)
        validation.check_terminal_rewards(space, terminal, listed.nonzero()[0], R[listed])
    if not usable.all():
        fill_unused_rows(transitions, usable)
        rewards[~usable] = 0.0

    validation.check_probabilities(space, transitions, lambda i: divmod(i, space.n_states))
    validation.check_rewards(space, rewards, options.bernoulli, lambda i: i // rewards[0, 0].size)
    with np.errstate(over="ignore"):
        divisors = validation.divisors(space, transitions.sum(axis=2), options.normalize)
    if divisors is not None:
        transitions /= divisors[..., None]
    table = tabulate(transitions, rewards, terminal, usable) if rewards.ndim == 3 else None
    mean = rewards + 0.0 if table is None else table.mean_reward(usable)
    return Dynamics(space, terminal, usable, mean, options.bernoulli, transitions, table)


def _state_first(transitions: np.ndarray, action_first: bool) -> np.ndarray:
    """A view of `transitions` as (S, A, S)."""
    shape = transitions.shape
    fits = [len(shape) == 3 and shape[axis] == shape[2] for axis in (0, 1)]
    if not fits[action_first]:
        orders, other = ["(S, A, S)", "(A, S, S)"], not action_first
        hint = f" That would fit {orders[other]}: if so, pass action_first={other}."
        raise ValueError(
            f"transitions must have shape {orders[action_first]}, not {shape}."
            + (_other_order(transitions, action_first, not fits[other]) or hint * fits[other])
        )
    return transitions.swapaxes(0, 1) if action_first else transitions


def _other_order(given: np.ndarray, action_first: bool, by_shape: bool = False) -> str:
    """How to reorder the axes, if the next state is not the last. Sums of 1 show which it is.

    Where they do not, `by_shape` lets the first order that fits the shape stand in.
    """
    if given.ndim != 3:
        return ""
    sums_to_1 = [np.allclose(given.sum(axis=axis), 1, rtol=0, atol=1e-3) for axis in range(3)]
    orders = [(0, 2, 1), (2, 0, 1), (2, 1, 0), (1, 2, 0)]  # The axes of state, action, next state.
    if action_first:
        orders.sort(key=lambda order: order[1])
    fitting = [order for order in orders if given.shape[order[0]] == given.shape[order[2]]]
    likely = [order for order in fitting if sums_to_1[order[2]] and not sums_to_1[2]]
    for s, a, t in likely or fitting * by_shape:
        roles = {s: "state", a: "action", t: "next state"}
        shape = ", ".join("A" if axis == a else "S" for axis in range(3))
        return (
            f" It seems to be in the order ({shape}): {', '.join(map(roles.__getitem__, range(3)))}"
            f". If so, pass np.transpose(transitions, {(a, s, t) if action_first else (s, a, t)})"
            ", and likewise rewards that have three axes."
        )
    return ""


def _rewards(space: Space, rewards: Any, action_first: bool) -> np.ndarray:
    """A view of `rewards` as (S, A) or (S, A, S)."""
    array = numeric("rewards", rewards.toarray() if _is_sparse(rewards) else rewards)
    n_states, n_actions = space.shape
    full = (n_actions, n_states, n_states) if action_first else (n_states, n_actions, n_states)
    if array.shape == space.shape:
        return array
    if array.shape == (n_states,):
        return np.broadcast_to(array[:, None], space.shape)
    if array.shape == full:
        return array.swapaxes(0, 1) if action_first else array
    raise ValueError(
        f"rewards must have shape (S, A) = {space.shape}, (S,) = ({n_states},) or that of "
        f"transitions, {full}, not {array.shape}."
        + (" Its transpose would fit." if array.shape == (n_actions, n_states) else "")
    )


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")


def _holds_sparse(value: Any) -> bool:
    of_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return (isinstance(value, list | tuple) or of_objects) and any(map(_is_sparse, value))


def _square_matrices(name: str, space: Space, matrices: Any) -> list[Any]:
    from scipy.sparse import csr_array

    shapes = [np.shape(matrix) for matrix in matrices]
    if shapes != [(space.n_states,) * 2] * space.n_actions:
        raise ValueError(
            f"{name} must be {space.n_actions} matrices of shape {(space.n_states,) * 2}, "
            f"not of shapes {shapes}."
        )
    return [csr_array(matrix) for matrix in matrices]


def _sparse_columns(space: Space, transitions: Any, rewards: Any) -> Columns:
    from scipy.sparse import vstack

    stacked = vstack(_square_matrices("transitions", space, transitions), format="coo")
    # An outcome of probability 0 carries the reward of an empty row, which may forbid its pair.
    empty = np.flatnonzero(np.bincount(stacked.row, minlength=stacked.shape[0]) == 0)
    row = np.append(stacked.row, empty)
    next_state = np.append(stacked.col, empty % space.n_states)
    probability = np.append(stacked.data, np.zeros(empty.size))
    action, state = np.divmod(row, space.n_states)
    if _holds_sparse(rewards):
        reward = vstack(_square_matrices("rewards", space, rewards), format="csr")[row, next_state]
    else:
        array = _rewards(space, rewards, action_first=True)
        reward = array[(state, action, next_state)[: array.ndim]]
    return Columns.checked(state, action, next_state, probability, reward, False)
