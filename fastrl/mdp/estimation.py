"""The maximum-likelihood MDP of a batch of observed transitions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastrl import checks
from fastrl.mdp.columns import Columns
from fastrl.mdp.files.raw_table import RawTable
from fastrl.mdp.space import Space, numbers_to_names

_OBSERVED = ("state", "action", "next_state", "reward", "done")
_LIKE_DONE = re.compile("done|termin|end|final|last|absorb|over")


def arguments(
    table: Any, declared: Sequence[Any], start: Any, terminal_values: Any, unseen_reward: Any
) -> dict[str, Any]:
    """The arguments of `MDP.from_columns` that `MDP.estimate` describes.

    `declared` is the user's n_states, n_actions, state_names and action_names; any may be None.
    """
    n_states, n_actions, state_names, action_names = declared
    space, steps, first = _read_steps(table, *declared)
    if start is None:
        start = np.bincount(first, minlength=space.n_states) / first.size
    given = {"start": start, "terminal_values": terminal_values}
    given = numbers_to_names(space.state_names, given)
    may_start = space.start(given["start"], space.terminal(None)) > 0

    counted = steps.group_by(_OBSERVED).aggregate([("count", "sum")])
    state, action, next_state, reward, done = (counted[name].to_numpy() for name in _OBSERVED)
    count, pair = counted["count_sum"].to_numpy(), state * space.n_actions + action
    visits = np.bincount(pair, count, space.n_states * space.n_actions)
    observed = Columns(state, action, next_state, count / visits[pair], reward, done)

    seen = visits.reshape(space.shape) > 0
    reached = np.zeros(space.n_states, bool)
    reached[state] = reached[next_state[~done]] = True
    if n_states is None and state_names is None and (absent := may_start & ~reached).any():
        raise ValueError(f"start has {space.state(absent.argmax())}, which no step starts from.")
    reached |= may_start
    actions_declared = n_actions is not None or action_names is not None
    loops = ~seen & reached[:, None] & (seen.any(axis=0) | actions_declared)
    if unseen_reward is None:
        loops &= ~seen.any(axis=1, keepdims=True)
        unseen_reward = reward.min()
    s, a = np.nonzero(loops)
    assumed = np.broadcast_arrays(
        s, a, s, 1.0, checks.number("unseen_reward", unseen_reward), False
    )
    columns = Columns(*map(np.concatenate, zip(observed, assumed, strict=True)))
    masks = {"terminal": ~reached, "allowed": seen | loops}
    return columns._asdict() | space._asdict() | given | masks


def _read_steps(
    table: Any, n_states: Any, n_actions: Any, state_names: Any, action_names: Any
) -> tuple[Space, pa.Table, np.ndarray]:
    """The states and actions, the checked steps, and the first state of each episode."""
    try:
        raw = RawTable.of(pa.table(table))
    except (TypeError, pa.ArrowException) as error:
        raise TypeError(f"Expected a table, a data frame or a dict of columns: {error}") from None
    raw.require(_OBSERVED[:-1])
    raw.refuse_misnamed_done(filter(_LIKE_DONE.search, raw.columns))
    (state, next_state), state_names, S = raw.indices("state", "next_state", known=state_names)
    (action,), action_names, A = raw.indices("action", known=action_names)
    (reward,), done = raw.numbers("reward"), raw.flags("done")
    for at in np.flatnonzero(~np.isfinite(reward)):
        raw.fail(at, f"reward is {reward[at]}.")
    S = S if n_states is None else checks.count("n_states", n_states, S)
    A = A if n_actions is None else checks.count("n_actions", n_actions, A)
    begins = np.append(True, done[:-1])
    if "episode" in raw.columns:
        begins[1:] |= np.diff(raw.distinct("episode")[1]) != 0
    count = raw.numbers("count")[0] if "count" in raw.columns else np.ones(done.size)
    for at in np.flatnonzero(~((count > 0) & (count < np.inf))):
        raw.fail(at, f"count is {count[at]:g}. It says how often the step occurred, so is above 0.")
    steps = pa.table([state, action, next_state, reward, done, count], [*_OBSERVED, "count"])
    return Space.checked(S, A, state_names, action_names), steps, state[begins]
