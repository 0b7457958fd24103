"""The environments and agents of a call: grids, functions that make them, and their checks."""

import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fastrl.agents.base import Agent
from fastrl.mdp import MDP
from fastrl.mdp.arguments import checked_tags, scalars
from fastrl.running.labels import showing

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Maker:
    """A function that makes an agent for each MDP, with the label and tags to give its cells."""

    function: Callable[..., Any]
    label: str | None = None
    tags: Mapping[str, Any] = field(default_factory=dict)

    def replace(self, **changes: Any) -> Self:
        """A copy with the label or the tags changed."""
        return replace(self, **changes)


class PerSeed(Maker):
    """A function that makes an environment or an agent for each seed."""


def per_seed(
    function: Callable[..., Any], *, label: str | None = None, tags: Mapping[str, Any] | None = None
) -> PerSeed:
    """One cell in which each seed has its own environment `f(seed)` or agent `f(seed, mdp)`.

    Runs are identified by what the function returns, so it must return the same whenever it is
    given the same seed. It is called in the calling thread only, and never sent to a worker.

    Args:
        function: `f(seed)` gives an MDP, or `f(seed, mdp)` an agent.
        label: The cell's label. By default the name that its products share.
        tags: Values to add to the columns of each run.

    Returns:
        What `run` takes in place of an MDP or an agent.

    Example:
        >>> import fastrl as fr
        >>> family = fr.per_seed(lambda seed: fr.envs.garnet(5, seed=seed))
        >>> fr.run(family, fr.agents.QLearning(), seeds=3, steps=10).runs["env_seed"].to_pylist()
        [0, 1, 2]
    """
    if not callable(function):
        raise TypeError(f"per_seed takes a function of the seed, not {function!r}.")
    if label is not None and not isinstance(label, str):
        raise TypeError(f"label must be text, not {label!r}.")
    return PerSeed(function, label, checked_tags(tags))


def grid(factory: Callable[..., Any], /, **parameters: Any) -> list[Any]:
    """Call `factory` with each combination of its list-valued parameters, the last varying fastest.

    Each product is tagged with its values of those parameters; a value that is not a number, a
    boolean or text is tagged with its label, or else its place in the list ("#1").

    Args:
        factory: A class or function that makes an MDP or an agent.
        **parameters: Its keywords. Lists and ranges always make a grid: write `means=[[0.1, 0.9]]`
            for one value that is a list. A tuple or a 1-D array does too, unless the parameter's
            annotation says that it takes one.

    Returns:
        The products, as a list for `run`.

    Example:
        >>> import fastrl as fr
        >>> [mdp.n_states for mdp in fr.grid(fr.envs.reset_chain, n_states=[4, 8], gamma=0.9)]
        [4, 8]
    """
    if not callable(factory):
        raise TypeError(f"grid takes a class or function that makes the items, not {factory!r}.")
    axes = {}
    for name, value in parameters.items():
        flat = isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
        if isinstance(value, list | range) or (flat and takes_scalar(factory, name)):
            axes[name] = value.tolist() if isinstance(value, np.ndarray) else value
    return product(factory, parameters, axes)


def product(
    factory: Callable[..., Any], parameters: Mapping[str, Any], axes: Mapping[str, Any]
) -> list[Any]:
    """The factory's tagged products. `axes` lists the values of the parameters that vary."""
    for name, values in axes.items():
        if not len(values):
            raise ValueError(f"The list of values for {name} is empty.")
    check_cells(math.prod(map(len, axes.values())))
    made = []
    for choice in itertools.product(*map(enumerate, axes.values())):
        chosen = dict(zip(axes, choice, strict=True))
        item = factory(**{**parameters, **{name: value for name, (_, value) in chosen.items()}})
        tags = {name: _tag(*chosen[name]) for name in axes if name not in ("label", "tags")}
        if isinstance(item, MDP) and "label" not in parameters:
            item = showing(item, axes)
        made.append(_tagged(item, tags))
    return made


def check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(
            f"This grid has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split it over several "
            "calls, or use per_seed to give each seed of one cell its own environment or agent."
        )


def takes_scalar(factory: Callable[..., Any], name: str) -> bool:
    """Whether a parameter's annotation rules out sequences. Without one, its default decides."""
    parameter = inspect.signature(factory).parameters.get(name)
    if parameter is None or parameter.annotation is parameter.empty:
        return name == "gamma" or isinstance(getattr(parameter, "default", None), int | float | str)
    words = set(re.findall(r"\w+", inspect.formatannotation(parameter.annotation)))
    return words <= {"bool", "int", "float", "str", "None", "Optional", "Union"}


def _tag(index: int, value: Any) -> Any:
    if value is None:
        return None
    return scalars({"": value}).get("", getattr(value, "label", f"#{index + 1}"))


def _tagged(item: Any, tags: dict[str, Any]) -> Any:
    if not hasattr(item, "tags"):
        if not callable(item):
            raise TypeError(f"A grid's factory must return an MDP or an agent, not {item!r}.")
        item = Maker(item)
    new = {
        name: value
        for name, value in tags.items()
        if name not in item.tags or item.tags[name] != value
    }
    return item.replace(tags={**item.tags, **new}) if new else item


def listed(name: str, given: Any) -> list[Any]:
    """One value or several, as a list. Nested lists, such as two grids, are flattened."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping):
        return [given]
    items = [item for part in given for item in listed(name, part)]
    if not items:
        raise ValueError(f"{name} is an empty list.")
    return items


def checked_env(given: Any) -> MDP | PerSeed:
    if isinstance(given, MDP | PerSeed):
        return given
    hint = "Build one with fr.envs, fr.MDP or fr.MDP.from_gymnasium."
    if callable(given):
        hint = "Call it, or pass fr.per_seed(function) to give each seed its own."
    raise TypeError(f"An environment must be an MDP, not {_brief(given)}. {hint}")


def checked_agent(given: Any) -> Agent | Maker:
    if isinstance(given, Agent | Maker):
        return given
    if isinstance(given, type):
        raise TypeError(f"{given.__name__} is a class. Pass an agent: {given.__name__}().")
    if callable(given):
        return Maker(given)
    raise TypeError(
        f"An agent must be one such as fr.agents.QLearning(), or a function of the MDP that "
        f"returns one, not {_brief(given)}."
    )


def _brief(value: Any) -> str:
    return (
        repr(value) if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
    )
