"""The list of built-in environments, what their factories share, and finding one by name."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastrl import checks
from fastrl.mdp import MDP, files, limits
from fastrl.mdp.arguments import checked_tags, describe, scalars

GAMMA = 0.95
"""The default discount of an environment whose source gives none."""

ENVIRONMENTS: dict[str, Callable[..., MDP]] = {}

_SHARED_DOC = """Keyword Args:
    gamma, label, tags: As for `MDP`. Scalar parameters are added to the tags.

Returns:
    The task, as an `MDP`."""


class MapError(ValueError):
    """Text that is not the map of a maze."""


def environment(build: Callable[..., MDP]) -> Callable[..., MDP]:
    """List a factory under its name, and give it the keywords `label` and `tags`.

    The scalar parameters, gamma aside, become tags. Those not at their default go in the label.
    The shared keywords and the result are added to its docstring.
    """
    name, signature = build.__name__, inspect.signature(build)
    defaults = {key: parameter.default for key, parameter in signature.parameters.items()}
    default_tags = scalars(defaults)
    kinds = {key: type(value) for key, value in default_tags.items()}  # So 1e3 is tagged as 1000.

    @functools.wraps(build)
    def factory(
        *args: Any, label: str | None = None, tags: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> MDP:
        for key in kwargs.keys() - defaults.keys():
            checks.choice(f"parameter of {name}", key, defaults)
        mdp = build(*args, **kwargs)
        own = scalars(defaults | dict(zip(defaults, args, strict=False)) | kwargs)
        own = {k: kinds.get(k, type(v))(v) for k, v in own.items() if k not in ("gamma", "text")}
        changed = {key: value for key, value in own.items() if value != default_tags.get(key)}
        own = {key: value for key, value in mdp.tags.items() if key in defaults} | own
        return mdp.replace(
            label=describe(name, changed) if label is None else label, tags=own | checked_tags(tags)
        )

    shared = inspect.signature(factory, follow_wrapped=False).parameters
    parameters = [*signature.parameters.values(), shared["label"], shared["tags"]]
    factory.__dict__["__signature__"] = signature.replace(parameters=parameters)
    factory.__doc__ = f"{inspect.getdoc(build)}\n\n{_SHARED_DOC}"
    ENVIRONMENTS[name] = factory
    return factory


def pairs(n_states: int, n_actions: int, outcomes: int) -> tuple[np.ndarray, np.ndarray]:
    """Every state (S, 1, 1) and action (1, A, 1), to broadcast against each pair's outcomes."""
    limits.check_size(n_states, n_actions, n_states * n_actions * outcomes)
    return np.arange(n_states).reshape(-1, 1, 1), np.arange(n_actions).reshape(1, -1, 1)


def make(name: str | os.PathLike[str], /, **parameters: Any) -> MDP:
    """Return the MDP that a name or a path stands for.

    Args:
        name: A built-in name, a Gymnasium id such as `Taxi-v4`, an MDP file or a `.txt` maze.
        **parameters: For its factory or reader. A Gymnasium environment has gamma 0.95 by default.

    >>> fr.envs.make("chain", n_states=3).label
    'chain(n_states=3)'
    """
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"An environment's name must be text or a path, not {name!r}.")
    path = Path(name).expanduser()
    if isinstance(name, str) and re.search(r"-v\d+$", name):
        return MDP.from_gymnasium(name, parameters.pop("gamma", GAMMA), **parameters)
    if path.suffix.lower() == ".txt":
        try:
            text = path.read_text("utf-8-sig")
            return ENVIRONMENTS["maze"](text, **{"label": path.stem} | parameters)
        except (MapError, UnicodeDecodeError) as error:
            raise ValueError(
                f"{path}: A .txt file is read as a maze, in UTF-8, and this is not one. {error} "
                + files.ACCEPTED
            ) from None
    if path.suffix or not isinstance(name, str):
        return MDP.load(path, **parameters)
    try:
        factory = ENVIRONMENTS[checks.choice("environment", name, ENVIRONMENTS)]
    except ValueError as error:
        raise ValueError(f"{error} A Gymnasium id needs its version, as in Taxi-v4.") from None
    return factory(**parameters)
