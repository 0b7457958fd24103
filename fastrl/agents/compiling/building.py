"""From an agent and a task to a kernel. Nothing is compiled until the loop is."""

import functools
import hashlib
import threading
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fastrl.agents.base import PYTHON_METHODS, Agent
from fastrl.agents.compiling import fingerprints, rules
from fastrl.agents.compiling.fingerprints import CodeFingerprint, attribute_names, plain_function
from fastrl.agents.compiling.state import first_state
from fastrl.agents.task import Task
from fastrl_kernels.compiler.diagnostics import ORIGINS, Origin, jit_agent_function
from fastrl_kernels.compiler.objects import ClassCode, Component, assigned_attributes, pack
from fastrl_kernels.engine.adapter import Adapter
from fastrl_kernels.engine.generative import GenerativeAdapter
from fastrl_kernels.hooks import HOOKS, STAGED_HOOKS

_LOCK = threading.Lock()
_CLASS_CODES: dict[Any, ClassCode] = {}


def build_kernel(agent: Agent, task: Task) -> Any:
    """The state of a new run, behind the hooks that the loop calls."""
    kind: Any = type(agent)
    methods = (_built_in_methods if fingerprints.is_built_in(kind) else _Methods)(kind)
    attributes, absent = first_state(agent, task, methods.named, methods.constants)
    # Each hook as the agent calls it: its own method, or that of the component that it follows.
    hooks = {hook: (hook, f) for hook, f in methods.compiled.items() if hook in HOOKS}
    if not hooks.keys() & {"action", "chances", "act"}:
        policies = [attributes.get(name) for name in ("policy", "q")]
        for policy in [x for x in policies if isinstance(x, Component)][:1]:
            supplied = {hook: (f"_policy.{hook}", getattr(policy, hook)) for hook in policy.hooks}
            attributes["_policy"], hooks = policy, supplied | hooks
    rules.check_hooks(kind.__name__, set(hooks))
    if not agent.can_leap(task) or rules.absorb_is_outdated(kind):
        unused = ("absorb",) if kind.settles else ("absorb", "room")
        hooks = {hook: found for hook, found in hooks.items() if hook not in unused}
    rules.check_task(agent, task)
    rules.check_metrics(kind, attributes)
    calls = tuple((hook, call, rules.takes_stage(f)) for hook, (call, f) in hooks.items())
    if unrolled := task.states_per_stage is not None:
        attributes["_stride"] = task.states_per_stage
    parts = {id(x): name for name, x in reversed(attributes.items()) if isinstance(x, Component)}
    resets = tuple(n for n, x in attributes.items() if n in parts.values() and hasattr(x, "reset"))
    with _LOCK:
        if (key := (methods.key, methods.places, calls, unrolled, resets)) not in _CLASS_CODES:
            _CLASS_CODES[key] = methods.class_code(_entry_points(calls, unrolled, resets))
    code = _CLASS_CODES[key]
    state = _AgentState(code, attributes, absent, kind.checked)
    learning = "observe", "absorb", "receive"
    reads_stage = any(staged for hook, _, staged in calls if hook not in learning)
    stationary = not (unrolled or (reads_stage and task.criterion == "finite_horizon"))
    verifies = bool(task.epsilon) if kind.checked else None
    adapter = GenerativeAdapter if agent.generative else Adapter
    return pack(adapter(state, hooks, code.key, task, stationary, verifies))


def _entry_points(calls: Any, unrolled: bool, resets: tuple[str, ...]) -> dict[str, str]:
    """The source of the methods that the adapter calls, by name.

    `_<hook>` always takes the stage, and passes it on as the hook wants it: as `h`, within the
    states of an unrolled task, or not at all. `_reset_components` resets those that have `reset`.
    """
    body = "; ".join([*(f"self.{name}.reset(rng)" for name in resets), "pass"])
    sources = {"_reset_components": f"def _reset_components(self, rng): {body}"}
    states = {"s": "h * self._stride + s", "s2": "(h + 1) * self._stride + s2"} if unrolled else {}
    for hook, call, staged in calls:
        if hook in STAGED_HOOKS:
            names = HOOKS[hook][0].split()
            passed = ", ".join([*(states.get(name, name) for name in names), *["h"] * staged])
            signature = f"_{hook}(self, {', '.join(names)}, h)"
            sources[f"_{hook}"] = f"def {signature}: return self.{call}({passed})"
    return sources


class _AgentState(Component):
    def __init__(self, code: ClassCode, attributes: Any, absent: Any, checked: bool) -> None:
        self.checked, self._parts = checked, (code, attributes, absent)

    def _contents(self, checked: bool) -> Any:
        return self._parts


class _Methods:
    """The hooks of a class, with the methods and functions that they reach."""

    def __init__(self, kind: Any) -> None:
        found = {name: plain_function(x) for name, x in fingerprints.members(kind).items()}
        methods = {name: x for name, x in found.items() if isinstance(x, FunctionType)}
        if not fingerprints.is_built_in(kind):
            rules.check_class(kind, methods)
        self.kind, self.named = kind, set(HOOKS)
        self.compiled: dict[str, FunctionType] = {}
        while True:
            wanted = sorted((self.named & methods.keys()).difference(PYTHON_METHODS))
            self.compiled = {name: methods[name] for name in wanted}
            self.reached = CodeFingerprint(tuple(self.compiled.items()), methods_of=kind)
            codes = [function.__code__ for function in self.reached.functions]
            named = {*HOOKS, *(name for code in codes for name in attribute_names(code))}
            if named == self.named:
                break
            self.named = named
        self.named |= {*kind.metrics}
        # Sorted, since a class that is sent to a worker arrives with its members in another order.
        self.constants = {
            n: found[n] for n in sorted(self.named & found.keys()) if not callable(found[n])
        }
        # Errors count lines from a function's first, so only those offsets are compiled in.
        lines = [[(n or 0) - code.co_firstlineno for *_, n in code.co_lines()] for code in codes]
        # A subclass that adds no compiled method shares its parent's code.
        self.author = next((x for x in kind.__mro__ if vars(x).keys() & self.compiled), kind)
        title = self.author.__name__, fingerprints.is_built_in(self.author), kind.checked
        self.key = f"{self.reached.digest} {title} {lines}{kind.metrics or ''}"
        self.places = tuple((code.co_filename, code.co_firstlineno) for code in codes)

    def class_code(self, sources: dict[str, str]) -> ClassCode:
        """The compiled methods, and further ones that are given as source."""
        key = hashlib.sha256(f"{self.key} {sources}".encode()).hexdigest()[:20]
        freezer = _Freezer(self.reached, key, self.kind.checked)
        compiled = {name: freezer.function(f, name) for name, f in self.compiled.items()}
        for name, source in sources.items():
            scope: dict[str, Any] = {}
            exec(source, scope)
            origin = Origin(FunctionType(scope[name].__code__, {}), "", is_users=False)
            compiled[name] = jit_agent_function(scope[name], f"{name}_{key}", origin, False)
            ORIGINS.setdefault(f"{name[1:]}_{key}", origin)  # For a hook that a component supplies.
        dispatchers = {plain_function(f): f for f in compiled.values()}
        methods = {name: plain_function(f) for name, f in compiled.items()}
        assigned = assigned_attributes(function.__code__ for function in self.reached.functions)
        assigned |= {*self.kind.metrics}  # So that each lies in the run's memory.
        return ClassCode(self.author.__name__, key, methods, assigned, dispatchers.__getitem__)


_built_in_methods = functools.cache(_Methods)


class _Freezer:
    """Copies functions with the values that their globals have now, and makes their dispatchers."""

    def __init__(self, reached: CodeFingerprint, key: str, checked: bool) -> None:
        self._reached, self._key, self._checked = reached, key, checked
        self._done: dict[Any, Any] = {}

    def function(self, function: FunctionType, method: str = "") -> Any:
        """`method` is its name in the class, if it is called as a method."""
        if (function, method) in self._done:
            return self._done[function, method]
        body = function.__code__
        scope: dict[str, Any] = {}
        cells = {name: CellType() for name in body.co_freevars}
        copy = FunctionType(body, scope, None, function.__defaults__, tuple(cells.values()))
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy)["inlined"] = vars(function).get("inlined", True)
        label = f"{method or f'function{len(self._done)}'}_{self._key}"
        is_users = not function.__globals__.get("__name__", "").startswith("fastrl.")
        origin = Origin(function, HOOKS.get(method, ("", ""))[1], is_users)
        self._done[function, method] = jit_agent_function(copy, label, origin, self._checked)
        for name, value in fingerprints.compiled_values(function).items():
            frozen = self._value(value, tuple(attribute_names(body)))
            if name in cells:
                cells[name].cell_contents = frozen
            else:
                scope[name] = frozen
        return self._done[function, method]

    def _value(self, value: Any, names: tuple[str, ...]) -> Any:
        plain = plain_function(value)
        if isinstance(plain, FunctionType) and self._reached.covers(plain):
            return self.function(plain)
        is_parent = isinstance(value, type) and issubclass(value, Agent)
        if is_parent or (isinstance(value, ModuleType) and self._reached.covers(value)):
            return self._namespace(value, names)
        return value.copy() if isinstance(value, np.ndarray) else value

    def _namespace(self, source: Any, names: tuple[str, ...]) -> ModuleType:
        """A module that stands for a module of the user's, or for a parent class."""
        if (source, names) not in self._done:
            module = self._done[source, names] = ModuleType(source.__name__)
            for name in names:
                if hasattr(source, name):
                    setattr(module, name, self._value(getattr(source, name), names))
        return self._done[source, names]
