"""The mistakes in an agent that can be seen without compiling it."""

import difflib
import inspect
import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fastrl.agents.base import PYTHON_METHODS
from fastrl.agents.compiling.fingerprints import (
    CodeFingerprint,
    attribute_names,
    mentions,
    outside_values,
)
from fastrl.agents.task import Task
from fastrl_kernels.compiler.diagnostics import AgentError, defined_at, place
from fastrl_kernels.compiler.objects import as_number
from fastrl_kernels.hooks import HOOKS, STAGED_HOOKS


def check_class(kind: type, methods: dict[str, FunctionType]) -> None:
    """Refuse hooks that are misspelt or take the wrong arguments, and global randomness."""
    metrics = getattr(kind, "metrics", ())
    if not (isinstance(metrics, tuple | list) and all(isinstance(x, str) for x in metrics)):
        raise AgentError(f'metrics must be a tuple of names, like ("switches",), not {metrics!r}.')
    functions = CodeFingerprint(kind).functions + list(methods.values())
    called = {name for f in functions for name in attribute_names(f.__code__)}
    for name, method in methods.items():
        if name in HOOKS:
            _check_arguments(name, method)
        elif name not in called and name not in PYTHON_METHODS:
            lacking = {*HOOKS, "setup"} - methods.keys()
            for near in difflib.get_close_matches(name, lacking, n=1, cutoff=0.8):
                raise AgentError(f"Nothing calls {name}. Did you mean {near}?{defined_at(method)}")
    for function in functions:
        _refuse_global_randomness(function)


def check_task(agent: Any, task: Task) -> None:
    """Refuse what cannot be done for an agent that states no policy."""
    if agent.states_policy or agent.generative:
        return
    cure = "Define action(self, s), or chances(self, s, out) if it draws its actions."
    if task.epsilon:
        raise AgentError(f"epsilon needs the agent's policy, and it states none. {cure}")
    if not (task.steps or task.horizon):
        raise AgentError(
            "This agent states no policy, so an episode that it never ends cannot be told. Give "
            f"the run steps or a horizon. Or: {cure}"
        )


def check_metrics(kind: Any, attributes: dict[str, Any]) -> None:
    """Refuse a metric that is not one of the agent's numbers."""
    for name in kind.metrics:
        if as_number(attributes.get(name)) is None:
            raise AgentError(f"metrics names {name!r}, so setup must set self.{name} to a number.")


def absorb_is_outdated(kind: type) -> bool:
    """Whether an agent with `begin_episode` inherits `absorb`, but not the hooks it stands for."""
    hooks = {"observe", "begin_episode", "absorb"}
    latest = next((vars(base) for base in kind.__mro__ if vars(base).keys() & hooks), hooks)
    return hasattr(kind, "begin_episode") and "absorb" not in latest


def takes_stage(hook: Any) -> bool:
    """Whether a hook's last parameter is `h`."""
    return hook.__code__.co_varnames[hook.__code__.co_argcount - 1] == "h"


def _check_arguments(name: str, method: FunctionType) -> None:
    wanted = ["self", *HOOKS[name][0].split()] + ["h"] * (
        name in STAGED_HOOKS and takes_stage(method)
    )
    given = list(inspect.signature(method).parameters)
    if len(given) != len(wanted) or (given != wanted and set(given) == set(wanted)):
        raise AgentError(f"{name} must take ({', '.join(wanted)}).{defined_at(method)}")


def check_hooks(title: str, has: set[str]) -> None:
    """Refuse hooks that are missing or do not go together."""
    stated = has & {"action", "chances"}
    faults = {
        "needs observe(self, s, a, r, s2, done, rng)": "observe" not in has,
        "needs action(self, s), chances(self, s, out), act(self, s, rng) or a table self.q": not (
            stated or "act" in has
        ),
        "needs greedy(self, s) or q_value(self, s, a), for its final policy": not (
            stated or has & {"greedy", "q_value"}
        ),
        "has room, so it needs action(self, s)": "room" in has and "action" not in has,
        "has absorb, so it needs room(self, s, a)": "absorb" in has and "room" not in has,
        "cannot have ends_episode beside room": {"room", "ends_episode"} <= has,
    }
    if has & {"request", "receive"}:
        faults = _generative_faults(has)
    for text in (text for text, holds in faults.items() if holds):
        raise AgentError(f"{title} {text}.")


def _generative_faults(has: set[str]) -> dict[str, bool]:
    acting = "observe", "act", "room", "absorb", "begin_episode", "ends_episode"
    return {
        "has receive, so it needs request(self, rng)": "request" not in has,
        "has request, so it needs receive(self, s, a, r, s2, done, count)": "receive" not in has,
        "needs greedy(self, s), q_value(self, s, a) or a table self.q, for its final policy": not (
            has & {"greedy", "q_value", "action"}
        ),
    } | {f"uses a generative model, so it cannot have {hook}": hook in has for hook in acting}


def _refuse_global_randomness(function: FunctionType) -> None:
    outside = outside_values(function)
    for names, line in mentions(function.__code__):
        value = outside.get(names[0])
        for name in names[1:]:
            value = getattr(value, name, None) if isinstance(value, ModuleType) else value
        source = getattr(value, "__self__", None)
        if isinstance(source, np.random.RandomState | random.Random):
            raise AgentError(
                f"{'.'.join(names)} does not follow the run's seed. Draw from the `rng` that "
                f"reset, act and observe are given.{place(function.__code__.co_filename, line)}"
            )
