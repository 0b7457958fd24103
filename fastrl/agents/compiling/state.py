"""What an agent's `setup` makes, sorted for its compiled methods."""

import copy
import itertools
import traceback
from typing import Any

import numpy as np

from fastrl.agents.compiling.fingerprints import CodeFingerprint
from fastrl.agents.task import Task
from fastrl_kernels.compiler.diagnostics import AgentError, place
from fastrl_kernels.compiler.objects import Component, as_number


def first_state(
    agent: Any, task: Task, named: set[str], constants: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Call `setup` on a copy of the agent, whose class has these `constants`.

    Returns:
        Its components and the `named` attributes that compiled methods can see, and for each
        other named attribute the reason why they cannot.
    """
    draft = set_up(agent, task)
    attributes: dict[str, Any] = {}
    absent = {}
    for name, value in (constants | vars(draft)).items():
        if isinstance(value, Component) or (name in named and _is_visible(value)):
            attributes[name] = np.asarray(value) if isinstance(value, np.ndarray) else value
        elif name in named:
            absent[name] = (
                f"self.{name} is a {type(value).__name__}, and compiled methods see only numbers, "
                "tuples of numbers, NumPy arrays and the toolkit's parts. Turn it into those in "
                "setup."
            )
    _refuse_aliases(vars(draft))
    return attributes, absent


def set_up(agent: Any, task: Task) -> Any:
    """A copy of the agent on which `setup` has been called."""
    draft = copy.copy(agent)
    vars(draft)["_in_setup"] = True
    try:
        draft.setup(task)
    except Exception as error:
        users = {function.__code__ for function in CodeFingerprint(type(agent)).functions}
        frames = traceback.walk_tb(error.__traceback__)
        places = [place(at.f_code.co_filename, line) for at, line in frames if at.f_code in users]
        if not places:
            raise
        raise AgentError(f"setup failed. {type(error).__name__}: {error}{places[-1]}") from None
    return draft


def _is_visible(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufV"
    numbers = value if isinstance(value, tuple) else [value]
    return value is None or all(as_number(x) is not None for x in numbers)


def _refuse_aliases(attributes: dict[str, Any]) -> None:
    """A run gets a copy of each array, so two that share memory in `setup` would drift apart."""
    own = [(name, x) for name, x in attributes.items() if isinstance(x, np.ndarray)]
    parts = [(name, x) for name, x in attributes.items() if isinstance(x, Component)]
    held = [(name, x) for name, part in parts for x in vars(part).values()]
    for (one, x), (other, y) in (*itertools.combinations(own, 2), *itertools.product(held, own)):
        writable = isinstance(x, np.ndarray) and (x.flags.writeable or y.flags.writeable)
        if writable and np.shares_memory(x, y):
            raise AgentError(
                f"self.{one} and self.{other} share memory, and each attribute must have its own. "
                "Use .copy() in setup."
            )
