"""Reads the model of a Gymnasium environment, and refuses one that its table does not describe."""

import copy
import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from fastrl.mdp.arguments import checked_tags, describe, scalars
from fastrl.mdp.layout import Layout
from fastrl.mdp.names import is_number

_PROBE_STEPS = 2000  # Taken on a copy of a user's own class, and compared with its P.
_INSTEAD = "If P is right, use MDP.from_outcomes(P, gamma, start=...)."


def import_gymnasium() -> ModuleType:
    """Gymnasium, which is an optional dependency."""
    try:
        import gymnasium
    except ImportError:
        raise ImportError("This needs Gymnasium. Install it with: pip install gymnasium") from None
    return gymnasium


def arguments(
    id_or_env: Any, own: dict[str, Any], label: str | None, tags: Any, make_kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of `MDP.from_outcomes`, except gamma. `own` holds some, or None for each."""
    own = {key: value for key, value in own.items() if value is not None}
    gymnasium = import_gymnasium()
    if isinstance(id_or_env, str):
        with _make(gymnasium, id_or_env, make_kwargs) as env:
            model = _model(gymnasium, env, id_or_env)
        for key in own.keys() & inspect.signature(type(env.unwrapped)).parameters:
            raise TypeError(
                f"{id_or_env} has its own parameter {key}, and so has fastrl's MDP. Make the "
                "environment with gymnasium.make, and pass that."
            )
        name = describe(id_or_env, scalars(make_kwargs))
    elif not isinstance(id_or_env, gymnasium.Env):
        raise TypeError(f"Expected a Gymnasium id or environment, not {id_or_env!r}.")
    elif make_kwargs:
        raise TypeError(f"{', '.join(make_kwargs)} can be passed only with a Gymnasium id.")
    else:
        name = id_or_env.spec.id if id_or_env.spec else type(id_or_env.unwrapped).__name__
        model = _model(gymnasium, id_or_env, name)
    return model | own | {"label": label or name, "tags": scalars(make_kwargs) | checked_tags(tags)}


def _make(gymnasium: ModuleType, name: str, make_kwargs: dict[str, Any]) -> Any:
    for key, value in make_kwargs.items():
        if isinstance(value, str) and value.lower() in ("false", "no", "off"):
            raise TypeError(f"Gymnasium would take {key}={value!r} for true. Give the flag False.")
    try:
        return gymnasium.make(name, **make_kwargs)
    except (gymnasium.error.Error, KeyError) as error:
        raise ValueError(f"Gymnasium cannot make {name!r}: {error}") from None


def _model(gymnasium: ModuleType, env: Any, name: str) -> dict[str, Any]:
    inner, owner = env.unwrapped, env
    while isinstance(owner, gymnasium.Wrapper) and not hasattr(owner, "P"):
        owner = owner.env
    if not hasattr(owner, "P"):
        raise ValueError(
            f"{name} has no table P of outcomes, so its model is not known. Estimate one from "
            "observed steps with MDP.estimate, or write its rules for MDP.from_function."
        )
    if getattr(inner, "fickle_passenger", False):
        raise ValueError(
            f"{name} with fickle_passenger=True changes the destination outside its table P, "
            "so P does not describe it."
        )
    if not owner.has_wrapper_attr("initial_state_distrib"):
        raise ValueError(f"{name} has no initial_state_distrib. {_INSTEAD}")
    start = _start(owner.P, owner.get_wrapper_attr("initial_state_distrib"))
    _check_wrappers(gymnasium, env, owner)
    if owner is inner:
        _check_overrides(gymnasium, inner, name)
    if owner is not inner or not type(inner).step.__module__.startswith(("gymnasium.", "fastrl.")):
        _check_steps(owner, name, start)
    from fastrl.mdp.to_gym import MDPEnv

    model = {"P": owner.P, "start": start, "layout": _layout(owner)}
    return model | {"noise": inner.mdp.noise if isinstance(inner, MDPEnv) else None}


def _start(P: Any, weights: Any) -> dict[Any, float]:
    """The start by state. An array has an entry for each state in turn, or for each number."""
    if isinstance(weights, Mapping):
        return dict(weights)
    states: Any = list(P) if isinstance(P, Mapping) and len(P) == len(weights) else None
    if states is None or all(map(is_number, states)):
        states = sorted(states or range(len(weights)))
    return {state: weight for state, weight in zip(states, weights, strict=True) if weight}


def _check_wrappers(gymnasium: ModuleType, env: Any, owner: Any) -> None:
    """Around the `owner` of P, accept only wrappers that pass steps on or do not touch them."""
    names = "TimeLimit OrderEnforcing PassiveEnvChecker RecordEpisodeStatistics RenderCollection"
    harmless = [getattr(gymnasium.wrappers, name) for name in names.split()]
    harmless += [gymnasium.wrappers.RecordVideo, gymnasium.wrappers.HumanRendering]
    while env is not owner:
        kind = type(env)
        if vars(env).keys() & {"step", "reset"} or not any(
            kind.step is known.step and kind.reset is known.reset
            for known in (gymnasium.Wrapper, *harmless)
        ):
            raise ValueError(
                f"The wrapper {kind.__name__} may change rewards, actions or observations, which "
                "the table P would not show. Pass the environment inside it, env.env."
            )
        env = env.env


def _check_overrides(gymnasium: ModuleType, env: Any, name: str) -> None:
    """Refuse a `step` or `reset` that replaces the one that came with P."""
    owners = [env, *(kind for kind in type(env).__mro__ if kind is not gymnasium.Env)]
    for method in "step", "reset":
        if sum(method in vars(owner) for owner in owners) > 1:
            raise ValueError(
                f"{name} overrides {method}, so it may change rewards, states or actions in ways "
                f"that its table P would not show. {_INSTEAD}"
            )


def _check_steps(env: Any, name: str, start: Mapping[Any, float]) -> None:
    """Refuse an environment whose random steps contradict its P or its start."""
    probe, rng = copy.deepcopy(env, {id(env.P): env.P}), np.random.default_rng(0)
    probe.unwrapped.render_mode, ended = None, True
    for seed in range(_PROBE_STEPS):
        if ended:
            state, _ = probe.reset(seed=seed)
            if not start.get(state):
                raise ValueError(
                    f"{name} began in state {state}, which its initial_state_distrib rules out. "
                    + _INSTEAD
                )
        actions = env.P[state]
        listed = list(actions if isinstance(actions, Mapping) else range(len(actions)))
        action = listed[rng.integers(len(listed))]
        next_state, reward, done, truncated, _ = probe.step(action)
        if not any(
            p > 0 and (s, d) == (next_state, done) and np.isclose(r, reward)
            for p, s, r, d in actions[action]
        ):
            raise ValueError(
                f"In {name}, action {action} led from state {state} to state {next_state} with "
                f"reward {reward} and terminated={done}, which its table P does not list. "
                + _INSTEAD
            )
        state, ended = next_state, done or truncated


def _layout(inner: Any) -> Layout | None:
    """The grid of Gymnasium's own three grid tasks."""
    from gymnasium.envs import toy_text

    up, down, left, right, stay = (-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)
    if type(inner) is toy_text.FrozenLakeEnv:
        shape, moves = (inner.nrow, inner.ncol), [left, down, right, up]
    elif type(inner) is toy_text.CliffWalkingEnv:
        shape, moves = inner.shape, [up, right, down, left]
    elif type(inner) is toy_text.TaxiEnv:
        shape, moves = (5, 5), [down, up, right, left, stay, stay]
    else:
        return None
    cells = np.indices(shape).reshape(2, -1).T
    return Layout(shape, cells.repeat(len(inner.P) // len(cells), axis=0), np.array(moves))
