"""Plain Python objects as kernels see them.

An agent or a component is an object whose attributes are numbers, arrays and other components.
`pack` turns it into a NamedTuple, which lanes can lay out and kernels reach through a handle. In a
kernel that handle has the object's attributes and methods (`views`). With the jit off the tuple
itself has them.
"""

import collections
import dis
import functools
import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FunctionType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastrl_kernels.compiler.jit import records, shared, source_hash
from fastrl_kernels.compiler.methods import compile_method
from fastrl_kernels.compiler.views import REBOUND, Members

_LOCK = threading.Lock()
_CLASSES: dict[Any, Any] = {}


class ClassCode(NamedTuple):
    """The compiled side of a class."""

    title: str
    key: str  # It changes whenever the methods' code does.
    methods: Mapping[str, Callable[..., Any]]
    assigned: frozenset[str]  # The attributes that the methods may assign.
    compiled: Callable[[Any], Any]  # Gives the dispatcher of a method.


class Component:
    """A part of an agent's state. `__init__` is Python, and the other methods are compiled.

    An attribute that is None or named in `static` is a constant of the compiled code, so a branch
    on it is removed, and each of its values is compiled apart. So is `checked`, which is the
    agent's: it turns on bounds checks.
    """

    static: ClassVar[tuple[str, ...]] = ()
    hooks: tuple[str, ...] = ()  # Those that it can supply as an agent's policy.
    checked: bool

    def _contents(self, checked: bool) -> tuple[ClassCode, dict[str, Any], dict[str, str]]:
        """Its code, its attributes, and the reason why each other attribute is left out."""
        attributes = {name: x for name, x in vars(self).items() if name != "hooks"}
        kind: Any = type(self)
        return _component_code(kind, checked), attributes, {}


@functools.cache
def _component_code(kind: type, checked: bool) -> ClassCode:
    if not kind.__module__.startswith("fastrl_kernels."):
        raise TypeError(f"{kind.__name__} subclasses a part of the toolkit. Write it in the agent.")
    members = {name: x for base in kind.__mro__[-3::-1] for name, x in vars(base).items()}
    methods = {n: f for n, f in members.items() if isinstance(f, FunctionType) and n != "__init__"}
    assigned = assigned_attributes(method.__code__ for method in methods.values())
    compiled = functools.partial(compile_method, checked=checked)
    return ClassCode(kind.__name__, source_hash(kind.__module__), methods, assigned, compiled)


def assigned_attributes(codes: Iterable[CodeType]) -> frozenset[str]:
    """The names in `x.name = ...`, in these functions and those nested in them."""
    names: set[str] = set()
    for code in codes:
        names |= assigned_attributes(x for x in code.co_consts if isinstance(x, CodeType))
        if dis.opmap["STORE_ATTR"] in code.co_code[::2]:
            names |= {x.argval for x in dis.get_instructions(code) if x.opname == "STORE_ATTR"}
    return frozenset(names)


def as_number(value: Any) -> Any:
    """A bool, an int that fits 64 bits or a float, or None if the value is none of those."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value) if -(2**63) <= int(value) < 2**63 else None
    return float(value) if isinstance(value, float | np.floating) else None


def pack(component: Component) -> Any:
    """The NamedTuple that stands for a component, and shares its arrays."""
    return _pack(component, False, {})[0]


def _pack(component: Component, checked: bool, done: dict[int, Any]) -> tuple[Any, dict[int, Any]]:
    """The tuple, and the path of fields that leads to each component inside it, by `id`."""
    if id(component) in done:
        return done[id(component)]
    checked = vars(component).get("checked", checked)
    code, attributes, absent = component._contents(checked)
    statics: dict[str, Any] = {"checked": checked}
    variables, fields, paths, inner = {}, [], {}, {}

    def field(value: Any) -> tuple[int]:
        fields.append(value)
        return (len(fields) - 1,)

    for name, value in attributes.items():
        if isinstance(value, Component):
            inner[name] = id(value), *_pack(value, checked, done)
        elif value is None or name in component.static:
            statics[name] = value
        elif isinstance(value, np.ndarray):
            paths[name] = field(value if value.flags.writeable else shared(value))
        elif isinstance(value, tuple):
            paths[name] = field(tuple(map(as_number, value)))
        elif name in code.assigned:
            variables[name] = as_number(value)
        else:
            paths[name] = field(as_number(value))
    # Containers come first, so that a table and the planner that holds it are stored once.
    inside: dict[int, Any] = {}
    for name, (key, packed, below) in sorted(inner.items(), key=lambda item: -len(item[1][2])):
        if key not in inside:
            place = inside[key] = field(packed)
            inside = {other: place + path for other, path in below.items()} | inside
        paths[name] = inside[key]
    if variables:
        dtype = np.dtype([(name, type(x)) for name, x in variables.items()], align=True)
        fields.append(record := records(1, dtype))
        record[0] = tuple(variables.values())
    members = Members(
        code.title, paths, tuple(variables), statics, code.methods, absent, code.compiled
    )
    done[id(component)] = tuple.__new__(_class(code.key, members, len(fields)), fields), inside
    return done[id(component)]


def specialised(packed: Any, width: int, **statics: Any) -> Any:
    """The same state, of a class with sizes compiled in: `width` columns, and no rows at all.

    `statics` replace those of the outermost object.
    """
    fields = [specialised(x, width) if hasattr(x, "_members") else x for x in packed]
    sizes = tuple(
        (i, axis, size)
        for i, x in enumerate(fields)
        for axis, size in enumerate((0, width))
        if isinstance(x, np.ndarray) and x.shape[axis : axis + 1] == (size,)
    )
    members = packed._members._replace(sizes=sizes, statics=packed._members.statics | statics)
    return tuple.__new__(_class(type(packed).__name__, members, len(fields)), fields)


def _class(code_key: str, members: Members, n_fields: int) -> Any:
    """The class of such tuples. Its name is the same in every process, as the cache needs."""
    layout = *map(tuple, (members.paths.items(), members.statics.items())), members.variables
    key = code_key, members.title, *layout, tuple(members.absent.items()), members.sizes
    with _LOCK:
        if key not in _CLASSES:
            name = f"Packed_{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
            base = collections.namedtuple(name, [f"field_{i}" for i in range(n_fields)])  # type: ignore[misc]
            body = {**members.methods, **members.statics, "_members": members, "__slots__": ()}
            body |= {name: _attribute(name, path) for name, path in members.paths.items()}
            body |= {name: _variable(name) for name in members.variables}
            _CLASSES[key] = globals()[name] = type(name, (base,), body | {"__module__": __name__})
    return _CLASSES[key]


def _attribute(name: str, path: tuple[int, ...]) -> property:
    def get(packed: Any) -> Any:
        return functools.reduce(tuple.__getitem__, path, packed)

    def keep(packed: Any, value: Any) -> None:
        if value is not get(packed):  # `self.x *= 2` assigns the same array.
            raise ValueError(REBOUND.format(name))

    return property(get, keep)


def _variable(name: str) -> property:
    return property(lambda packed: packed[-1][name][0], lambda packed, x: packed[-1][name].fill(x))
