"""The pages of the API reference, and the public names that lack a docstring."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property, reduce
from types import ModuleType
from typing import Any

from sphinx.pycode import ModuleAnalyzer

import fastrl as fr
from fastrl_kernels.components import public as components
from fastrl_kernels.hooks import HOOKS

# Each has a page. So has any module that `fastrl` itself exports.
MODULES = [
    "fastrl",
    "fastrl.agents.toolkit",
    "fastrl.mdp",
    "fastrl.planning",
    "fastrl.reproduce",
    "fastrl.reproduce.claims",
    "fastrl.reproduce.drawing",
    "fastrl.reproduce.findings",
    "fastrl.reproduce.publishing",
    "fastrl.results.curves",
    "fastrl.results.intervals",
    "fastrl.results.maps",
    "fastrl.running.experiment",
]
RETURNED = "Returned objects"


def modules() -> list[ModuleType]:
    """The public modules."""
    exported = filter(inspect.ismodule, (getattr(fr, name) for name in fr.__all__))
    found = {*exported, *map(importlib.import_module, MODULES)}
    return sorted(found, key=lambda module: module.__name__)


def public(module: ModuleType) -> dict[str, Any]:
    """The module's `__all__`, or else what it defines or gathers from its own package."""
    if hasattr(module, "__all__"):
        names = list(module.__all__)
    elif module is fr.agents.toolkit or hasattr(module, "__path__"):
        ours = (
            n
            for n, x in vars(module).items()
            if getattr(x, "__module__", "fastrl").startswith("fastrl")
        )
        names = [name for name in ours if name != "TYPE_CHECKING"]
        names += components.__all__ if module is fr.agents.toolkit else []
    else:
        names = [
            n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__
        ]
    found = {name: getattr(module, name) for name in sorted(names, key=str.lower) if name[0] != "_"}
    return {name: thing for name, thing in found.items() if not inspect.ismodule(thing)}


def members(thing: Any) -> dict[str, Any]:
    """A class's public methods and properties, with those that it inherits from our own classes.

    An agent has none: `Agent` describes its interface, and the hooks wherever they appear.
    """
    if not inspect.isclass(thing) or (issubclass(thing, fr.Agent) and thing is not fr.Agent):
        return {}
    names = sorted({name for base in _bases(thing) for name in vars(base) if name[0] != "_"})
    found = {name: getattr(thing, name) for name in names}
    return {
        name: member
        for name, member in found.items()
        if (inspect.isroutine(member) or isinstance(member, property | cached_property))
        and (name not in HOOKS or inspect.getdoc(member))
    }


def contents(listed: list[ModuleType]) -> dict[str, dict[str, Any]]:
    """Each page's functions and classes by full name. Each is on the first page that has it."""
    pages: dict[str, dict[str, Any]] = {}
    seen: list[Any] = []
    for module in listed:
        page = pages[module.__name__] = {}
        for name, thing in public(module).items():
            if callable(thing) and thing not in seen:
                page[f"{module.__name__}.{name}"] = thing
                seen.append(thing)
    returned = {}
    for thing in seen:  # The list grows, so what a returned object returns is found too.
        for function in (thing, *members(thing).values()):
            for kind in _returned(function):
                if kind not in seen:
                    returned[f"{kind.__module__}.{kind.__name__}"] = kind
                    seen.append(kind)
    return pages | {RETURNED: dict(sorted(returned.items(), key=lambda item: item[1].__name__))}


def _returned(function: Any) -> Iterator[type]:
    """Our classes that its return annotation names. That may be text, so it is read as text."""
    if inspect.isroutine(function) and not isinstance(function, cached_property):
        function = inspect.unwrap(function)
        annotation = getattr(function, "__annotations__", {}).get("return")
        scope = {"fastrl": fr} | getattr(function, "__globals__", {})
        for path in re.findall(r"[\w.]+", str(annotation)):
            first, *rest = path.split(".")
            kind = reduce(lambda owner, name: getattr(owner, name, None), rest, scope.get(first))
            if inspect.isclass(kind) and kind.__module__.startswith("fastrl."):
                yield kind


def undocumented(listed: list[ModuleType]) -> Iterator[str]:
    """Public names that no docstring describes.

    A constant must be named in its module's docstring. A field, or an agent's parameter, must be
    named in its class's or have one of its own.
    """
    for module in listed:
        constants = [name for name, thing in public(module).items() if not callable(thing)]
        if not module.__doc__:
            yield module.__name__
        yield from _unnamed(module.__name__, constants, [module])
    for page in contents(listed).values():
        for path, thing in page.items():
            # A dataclass or named tuple without a docstring is given its signature as one.
            if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):
                yield path
            yield from (f"{path}.{n}" for n, x in members(thing).items() if not inspect.getdoc(x))
            if inspect.isclass(thing):
                fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
                names = [field.name for field in fields] or getattr(thing, "_fields", ())
                yield from _unnamed(
                    path, [n for n in names if n not in _described(thing)], thing.__mro__
                )


def _described(thing: Any) -> list[str]:
    """The attributes of a class under which its source, or a base's, has a docstring."""
    return [
        name
        for base in _bases(thing)
        for owner, name in ModuleAnalyzer.for_module(base.__module__).find_attr_docs()
        if owner == base.__name__ and name[0] != "_"
    ]


def _bases(thing: Any) -> list[type]:
    """A class and those of its bases that are ours."""
    bases = getattr(thing, "__mro__", ())
    return [base for base in bases if base is thing or base.__module__.startswith("fastrl")]


def _unnamed(path: str, names: list[str], owners: Any) -> list[str]:
    texts = (owner.__doc__ or "" for owner in owners)
    words = set(re.findall(r"\w+", " ".join(texts)))
    return [f"{path}.{name}" for name in names if name not in words and name[0] != "_"]


def _signature(thing: Any) -> str:
    """An agent's, with its own parameters first. Sphinx finds the others."""
    if not (inspect.isclass(thing) and issubclass(thing, fr.Agent)):
        return ""
    defaults = {name: field.default for name, field in thing._fields.items()}
    defaults |= {"by_stage": defaults.get("by_stage"), "label": "", "tags": {}}
    return f"(*, {', '.join(f'{name}={value!r}' for name, value in defaults.items())})"


def pages(listed: list[ModuleType]) -> dict[str, str]:
    """The reStructuredText of each page, by file name."""
    written = {}
    for title, things in contents(listed).items():
        lines = [title, "=" * len(title), ""]
        if title == RETURNED:
            lines += ["Functions and methods return these. You need not import them.", ""]
        else:
            lines += [f".. automodule:: {title}", ""]
        for path, thing in things.items():
            module, _, name = path.rpartition(".")
            kind = "class" if inspect.isclass(thing) else "function"
            lines += [f".. currentmodule:: {module}", f".. auto{kind}:: {name}{_signature(thing)}"]
            if names := [*_described(thing), *members(thing)]:
                lines.append(f"   :members: {', '.join(names)}")
            lines.append("")
        written[f"{title.lower().replace(' ', '-')}.rst"] = "\n".join(lines)
    return written
