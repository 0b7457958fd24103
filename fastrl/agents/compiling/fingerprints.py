"""All that a class can reach: its methods, and the functions and globals that they name."""

import dis
import functools
import hashlib
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_OURS = ("fastrl", "fastrl_kernels")


class Mention(NamedTuple):
    """A dotted name that begins with a global or an enclosed variable, such as `np.random.rand`."""

    names: list[str]
    line: int


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType) -> list[Mention]:
    """The dotted names in a function and in those that are nested in it."""
    found: list[Mention] = []
    going_on = False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME"):
            line = step.positions and step.positions.lineno
            found.append(Mention([step.argval], line or code.co_firstlineno))
            going_on = True
        elif going_on and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found[-1].names.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            going_on = False
    return found + [mention for inner in _nested(code) for mention in mentions(inner)]


def attribute_names(code: CodeType) -> list[str]:
    """Every name that a function might look up on a module or a class."""
    return sorted({*code.co_names}.union(*map(attribute_names, _nested(code))))


def _nested(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def outside_values(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function names."""
    names = {mention.names[0] for mention in mentions(function.__code__)}
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # Not yet assigned.
            found.pop(name, None)
    return dict(sorted(found.items()))


def compiled_values(function: FunctionType) -> dict[str, Any]:
    """The same for a compiled method, which sees of fastrl only the agents and the toolkit."""
    found = outside_values(function)
    for name, value in found.items():
        if isinstance(value, ModuleType) and value.__name__ in ("fastrl", "fastrl.agents"):
            agents, found[name] = sys.modules["fastrl.agents"], ModuleType("fr.agents")
            vars(found[name]).update({kind.__name__: kind for kind in agents.AGENTS.values()})
            vars(found[name]).update(agents=found[name], toolkit=agents.toolkit)
    return found


def members(kind: type) -> dict[str, Any]:
    """The methods and constants of an agent's class, inherited ones too, without `Agent`'s."""
    bases = [base for base in kind.__mro__[::-1] if base.__module__ != "fastrl.agents.base"]
    return {name: x for base in bases for name, x in vars(base).items() if name[:2] != "__"}


def is_built_in(kind: type) -> bool:
    """Whether a class is part of fastrl."""
    return _top(kind.__module__) in _OURS


def plain_function(value: Any) -> Any:
    """The Python function behind a jitted one. Anything else stays as it is."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


class CodeFingerprint:
    """A hash of a class or a function, and of every value that its code names.

    fastrl and installed libraries count by name, apart from the numbers and jitted functions that
    are compiled in from them. Comments, line numbers and the names of files do not count.

    With `methods_of`, the value is that agent class's compiled methods. The built-in agents' code
    then counts too, and of a parent class only the members that are named.
    """

    def __init__(self, value: Any, methods_of: type | None = None) -> None:
        self.functions: list[FunctionType] = []
        # The user's modules that hold any of it, each with the names that are looked up on it.
        self.modules: dict[str, set[str]] = defaultdict(set)
        bases = getattr(methods_of or value, "__mro__", [value])
        modules = [getattr(base, "__module__", None) or "builtins" for base in bases]
        self._packages = {*map(_top, modules)} - {*_OURS, "builtins"}
        self._compiled = methods_of is not None
        self._seen: dict[int, tuple[int, Any]] = {}
        self._hash = hashlib.sha256()
        self._add(value, [])
        self.digest = self._hash.hexdigest()

    def covers(self, value: Any) -> bool:
        """Whether the code of a function, class or module counts, and not just its name."""
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
        if isinstance(value, FunctionType):  # A decorator may have given it another's name.
            name = value.__globals__.get("__name__", "")
        if _top(name) in _OURS:
            return self._compiled and _top(name) == "fastrl" and not isinstance(value, ModuleType)
        return _top(name) in self._packages or not _is_library(name)

    def _add(self, value: Any, names: list[str]) -> None:
        """Hash a value. Of a module, only the attributes in `names` count."""
        if (plain := plain_function(value)) is not value:  # Compiled in, whoever wrote it.
            value = plain
            self._packages.add(_top(value.__globals__.get("__name__", "")))
        self._hash.update(f"({type(value).__name__} ".encode())
        if isinstance(value, int | float | complex | str | bytes | np.generic | None):
            self._hash.update(repr(value).encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._hash.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        else:
            for part in self._parts(value, names):
                self._add(part, names)
        self._hash.update(b")")

    def _parts(self, value: Any, names: list[str]) -> Any:
        if isinstance(value, tuple):
            return (*getattr(value, "_fields", ()), *value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_exceptiontable
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, counts
        if isinstance(value, ModuleType) and not self.covers(value):
            return value.__name__, *_settings_of(value, names)
        if isinstance(value, FunctionType | type) and not self.covers(value):
            return value.__name__, vars(value).get("__wrapped__")
        if self._compiled and isinstance(value, type) and hasattr(value, "setup"):
            return [member for member in members(value).items() if member[0] in names]
        key = id(value) if not isinstance(value, ModuleType) else hash((id(value), *names))
        if key in self._seen:
            return (self._seen[key][0],)
        self._seen[key] = len(self._seen), value
        if isinstance(value, ModuleType):
            self.modules[value.__name__].update(names)
            return [(name, vars(value)[name]) for name in names if name in vars(value)]
        if isinstance(value, FunctionType):
            self.functions.append(value)
            self.modules.setdefault(value.__module__, set())
            outside = (compiled_values if self._compiled else outside_values)(value)
            self._add(tuple(outside.items()), attribute_names(value.__code__))
            return (
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                vars(value).get("inlined"),
            )
        if isinstance(value, type):
            self.modules.setdefault(value.__module__, set())
            return *value.__bases__, *sorted(filter(_is_written, vars(value).items()))
        return _contents(value)


def _settings_of(library: ModuleType, names: list[str]) -> list[tuple[str, Any]]:
    """A library's numbers, arrays and jitted functions of these names: they are compiled in."""
    members = [(name, vars(library).get(name)) for name in names]
    constant = int | float | np.generic | np.ndarray
    found = [(n, x) for n, x in members if isinstance(x, constant) or plain_function(x) is not x]
    return [] if _top(library.__name__) in _OURS else found


def _is_written(member: tuple[str, Any]) -> bool:
    """Whether a member of a class is one that its author wrote."""
    name, value = member
    if name in ("_fields", "_alternatives"):  # `Agent` derives them.
        return False
    return name[:2] != "__" or (
        isinstance(value, FunctionType)
        and name in (value.__name__, "__call__")
        and not hasattr(value, "__wrapped__")
        and value.__code__.co_filename != "<string>"
    )


def _contents(value: Any) -> Any:
    """The parts of any other object: those by which it would be pickled."""
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # Such as an open file, which says nothing about what the agent does.
        return ()
    if isinstance(parts, str):
        return parts, getattr(value, "__wrapped__", None)
    return [tuple(part) if isinstance(part, Iterator) else part for part in parts]


def _top(module: str) -> str:
    return module.partition(".")[0]


def _is_library(name: str) -> bool:
    if name in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(name), "__file__", None)
    return name != "__main__" and file is not None and _is_installed(file)


@functools.cache
def _is_installed(file: str) -> bool:
    homes = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return any(map(Path(file).is_relative_to, homes))


def state_digest(kernel: Any) -> str:
    """A hash of the numbers and arrays with which an agent's runs begin."""
    digest, parts = hashlib.sha256(), [kernel]
    while parts:
        if isinstance(part := parts.pop(), tuple):
            parts += part
        elif isinstance(part, np.ndarray):
            parts += [part[name] for name in part.dtype.names or ()]  # Padding is undefined.
            digest.update(b"" if part.dtype.names else part.tobytes())
            digest.update(f"{part.dtype.str}{part.shape}".encode())
        else:
            digest.update(f"{part!r} ".encode())
    return digest.hexdigest()
