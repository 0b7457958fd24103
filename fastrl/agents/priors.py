"""Prior knowledge: where values start, and which pairs may be tried (Mann 2012, chapters 4, 5).

These functions read an agent's parameters `initial_q`, `exploration_table`, `envelope` and
`recovery`, if it has them, and check them against the task. On an unrolled task, an array that
has no axis for the stage holds at every stage.
"""

from typing import Any

import numpy as np

from fastrl.agents.task import Task


def allowed_pairs(agent: Any, task: Task) -> np.ndarray:
    """The pairs that the agent may try, boolean (S, A). Terminal states have them all.

    In a state with pairs in the envelope it keeps to those, since the rest could at most tie.
    """
    allowed = _unpruned(agent, task)
    if (pairs := _envelope(agent, task)) is None:
        return allowed
    return allowed & (pairs | (_outside(agent, task) | task.terminal)[:, None])


def initial_values(agent: Any, task: Task, default: Any) -> np.ndarray:
    """The first action values, (S, A): the agent's `initial_q`, or else `default`.

    They are -inf on pairs that it may not try, V_MIN outside its envelope and 0 in terminal states.
    """
    given, allowed = _array(agent, "initial_q", task), allowed_pairs(agent, task)
    q = np.where(allowed, default if given is None else given, -np.inf)
    q[task.terminal] = 0.0
    if isinstance(given, np.ndarray):
        for s, a in np.argwhere(~np.isfinite(q) & allowed):
            place = ", ".join(map(str, np.unravel_index(s, np.shape(agent.initial_q)[:-1])))
            raise ValueError(f"initial_q[{place}, {a}] is {q[s, a]}; it must be finite.")
    if _envelope(agent, task) is not None:
        q[_outside(agent, task)[:, None] & allowed] = task.value_range[0]
    return q


def optimistic_values(agent: Any, task: Task) -> np.ndarray:
    """`initial_values` whose default is the agent's `v_max`, or less where few steps are left."""
    caps = value_caps(task, getattr(agent, "v_max", None))
    return initial_values(agent, task, caps[:, None])


def value_caps(task: Task, v_max: float | None) -> np.ndarray:
    """The most that each state can be worth, (S,). The reward range holds 0 if episodes can end."""
    v_max = task.value_range[1] if v_max is None else v_max
    if not task.states_per_stage:
        return np.full(task.n_states, v_max)
    return np.minimum(task.reward_range[1] * steps_left(task), v_max)


def discounted_steps(task: Task) -> np.ndarray:
    """For each stage, the sum of gamma^k over the steps that are left, (H,)."""
    return np.cumsum(float(task.gamma) ** np.arange(task.table_stages()))[::-1]


def steps_left(task: Task) -> np.ndarray:
    """The same for each state of an unrolled task."""
    return np.append(discounted_steps(task), 0.0).repeat(task.states_per_stage or 0)


def exploring_table(agent: Any, values: np.ndarray) -> Any:
    """The table that follows the agent's `explore`, `explore_decay`, `temperature` and `ties`."""
    from fastrl_kernels.components.public import ExploringQTable

    exploration = agent.explore, agent.temperature, None, agent.explore_decay
    return ExploringQTable(values, *exploration, ties=getattr(agent, "ties", "redraw"))


def confined(agent: Any, task: Task, q: Any) -> Any:
    """The `Envelope` that confines the table `q`, or None if the agent's `envelope` is None."""
    from fastrl_kernels.components.public import Envelope

    if (pairs := _envelope(agent, task)) is None:
        return None
    outside, rule = _outside(agent, task), _array(agent, "recovery", task)
    if outside.sum() == (~task.terminal).sum():
        raise ValueError("envelope holds no pair that the agent may try.")
    if isinstance(rule, np.ndarray):
        usable = (rule[:, None] == np.arange(task.n_actions)) & q.allowed
        for s in np.flatnonzero(outside & ~usable.any(axis=1)):
            raise ValueError(
                f"State {s} is outside the envelope, and recovery[{s}] = {rule[s]} is not an "
                "action that is allowed there."
            )
    goals = pairs.any(axis=1) & ~outside
    left_out = _unpruned(agent, task) & ~pairs & ~task.terminal[:, None]
    return Envelope(task, q, outside, goals, left_out, None if isinstance(rule, str) else rule)


def envelope_defaults(agent: Any, task: Task) -> dict[str, Any]:
    """For `defaults`: a recovery rule is learned unless it is given."""
    if agent.envelope is None:
        return {}
    require_discount(agent, task)
    return {"recovery": "learned"}


def check_envelope(agent: Any) -> None:
    """For `check`: a recovery rule needs an envelope."""
    if agent.recovery is not None and agent.envelope is None:
        raise ValueError(f"{agent.name} follows recovery outside an envelope, and has none.")


def require_discount(agent: Any, task: Task, or_else: str = "") -> None:
    """Refuse gamma = 1 without stages, for an agent that needs a bound on values."""
    if task.gamma == 1 and not task.states_per_stage:
        raise ValueError(
            f"{agent.name} needs gamma below 1{or_else}, or to act by stage under a horizon: it "
            "bounds values by 1 / (1 - gamma)."
        )


def _array(agent: Any, name: str, task: Task) -> Any:
    """A parameter, or None if the agent lacks it. An array must have been made for this task."""
    value = getattr(agent, name, None)
    if not isinstance(value, np.ndarray):
        return value
    shape = task.states_per_stage or task.n_states, task.n_actions
    if (
        value.ndim == 3
        and not task.states_per_stage
        and getattr(agent, "by_stage_default", "") != "own"
    ):
        raise ValueError(
            f"{name} has shape {value.shape}, so it needs a horizon and by_stage=True."
        )
    if value.shape != (
        wanted := (task.horizon, *shape)
        if value.ndim == 3 and task.states_per_stage
        else shape[: value.ndim]
    ):
        raise ValueError(f"{name} has shape {value.shape}, but this MDP needs {wanted}.")
    if value.ndim == 3:  # What it holds after the horizon is never read.
        return np.concatenate([*value, value[-1]])
    return np.concatenate([value] * (task.n_states // shape[0]))


def _unpruned(agent: Any, task: Task) -> np.ndarray:
    if (table := _array(agent, "exploration_table", task)) is None:
        return task.allowed
    allowed = task.allowed & (table | task.terminal[:, None])
    if not (some := allowed.any(axis=1)).all():
        h, s = divmod(int(some.argmin()), task.states_per_stage or task.n_states)
        stage = f" at stage {h}" * (agent.exploration_table.ndim == 3)
        raise ValueError(f"exploration_table leaves no allowed action in state {s}{stage}.")
    return allowed


def _envelope(agent: Any, task: Task) -> Any:
    """The envelope as (S, 1) or (S, A), or None."""
    envelope = _array(agent, "envelope", task)
    return None if envelope is None else envelope.reshape(task.n_states, -1)


def _outside(agent: Any, task: Task) -> np.ndarray:
    """The states in which the recovery rule acts."""
    return ~((_unpruned(agent, task) & _envelope(agent, task)).any(axis=1) | task.terminal)
