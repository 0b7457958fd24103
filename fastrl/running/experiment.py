"""Experiment files, and what else the command line needs to call `run`."""

import functools
import inspect
import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastrl import agents, checks, envs
from fastrl.agents.compiling.files import run_file
from fastrl.mdp import MDP
from fastrl.running import grids
from fastrl.running.seeds import parse_seeds
from fastrl.running.sweep import run

__all__ = ["make_agents", "make_envs", "make_family", "parse_seeds", "read_experiment", "scheduler"]

# How deeply one value of a parameter nests lists, where its annotation cannot say.
_DEPTHS = {"initial_q": 2, "exploration_table": 2, "envelope": 2, "desc": 1, "reward_schedule": 1}


# The keys of each study's own table.
STUDIES = {
    "calibrate": ("parameter", "epsilon", "delta", "bounds", "safer", "metric"),
    "tune": ("metric", "per_env", "stat", "better"),
    "worst_case": ("bounds", "metric", "stat", "better"),
}


def read_experiment(path: str | os.PathLike[str], function: str = "run") -> dict[str, Any]:
    """The keywords that a TOML file gives. Paths in it are relative to its folder.

    Args:
        path: The file. Beside those keywords it holds `[[env]]` and `[[agent]]` tables, each with
            a `name` and any parameters, and optionally a `gamma` for environments that give none.
        function: "run", or "calibrate", "tune" or "worst_case", whose own keywords are in a table
            of that name.

    Returns:
        A dictionary for `run(**keywords)`, or for that study.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "study.toml")
        ...     _ = path.write_text('steps = 100\\nagent = "r_max"')
        ...     read_experiment(path)
        {'steps': 100, 'agents': [RMax()]}
    """
    path = Path(path)
    checks.choice("function", function, ["run", *STUDIES])
    try:
        return _keywords(_parse(path.read_text(encoding="utf-8-sig")), path.parent, function)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except TypeError as error:
        raise TypeError(f"{path}: {error}") from None


def make_envs(name: str, parameters: Mapping[str, Any], folder: Path = Path()) -> list[Any]:
    """The MDPs of a name, a Gymnasium id, a file or `file.py:function`. Lists make a grid."""
    return _grid(_env_factory(name, folder), parameters, envs.ENVIRONMENTS.get(name))


def make_family(
    named: Sequence[tuple[str, Mapping[str, Any]]], folder: Path = Path()
) -> Callable[..., Any]:
    """The one environment's factory, or a `file.py:function`, with these parameters fixed."""
    if len(named) != 1:
        raise ValueError(f"worst_case searches one family of environments, not {len(named)}.")
    ((name, parameters),) = named
    factory = envs.ENVIRONMENTS.get(name) or _env_factory(name, folder)
    return functools.partial(factory, **parameters)


def make_agents(name: str, parameters: Mapping[str, Any], folder: Path = Path()) -> list[Any]:
    """The agents of a built-in name or `file.py:Class`. Lists of values make a grid."""
    source = str(folder / Path(name).expanduser()) if ".py:" in name else name
    return _grid(functools.partial(agents.make, source), parameters, agents.AGENTS.get(name))


def make_epsilons(given: Any, folder: Path = Path()) -> Any:
    """One epsilon or a list, with each `file.py:function` replaced by that function."""
    if isinstance(given, list):
        return [make_epsilons(each, folder) for each in given]
    return _users_function(given, folder) if isinstance(given, str) and ".py:" in given else given


@contextmanager
def scheduler(address: str | None) -> Iterator[None]:
    """Send the runs of this block to the Dask scheduler at an address. None changes nothing."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("A scheduler needs Dask: install fastrl with its dask extra.") from None
    try:
        client = Client(address)
    except OSError as error:
        raise ConnectionError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask", client=client):
        yield


def _parse(text: str) -> dict[str, Any]:
    """The TOML. Text pasted from a page or a word processor may hold look-alike characters."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
            if not found.isascii():
                raise ValueError(
                    f"{error}. That is U+{ord(found):04X}, {unicodedata.name(found, '?').lower()}. "
                    "Outside text, TOML accepts only plain spaces, quotes and signs: type it again."
                ) from None
        raise


def _users_function(name: str, folder: Path) -> Callable[..., Any]:
    """The function of `file.py:function`."""
    file, _, wanted = name.rpartition(":")
    found = run_file(str(folder / Path(file).expanduser()))
    functions = {key: value for key, value in found.items() if callable(value)}
    return functions[checks.choice(f"function of {file}", wanted, functions)]


def _users_factory(name: str, folder: Path) -> Callable[..., Any]:
    """A user's function that makes an MDP. It need not take gamma, or label its MDP."""
    function, wanted = _users_function(name, folder), name.rpartition(":")[2]
    own = inspect.signature(function).parameters

    @functools.wraps(function)
    def factory(**given: Any) -> MDP:
        after = {key: given.pop(key) for key in given.keys() & {"gamma", "label"} - own.keys()}
        if not isinstance(mdp := function(**given), MDP):
            raise TypeError(f"{name} must return an MDP, not {type(mdp).__name__}.")
        if mdp.label == "mdp":
            after.setdefault("label", wanted)
        return mdp.replace(**after)

    return factory


def _env_factory(name: str, folder: Path) -> Callable[..., Any]:
    if ".py:" in name:
        return _users_factory(name, folder)
    if name.endswith(".py"):
        raise ValueError(f"Name the function that returns the MDP, as in {name}:function.")
    source = folder / Path(name).expanduser() if Path(name).suffix[1:].isalpha() else name
    return functools.partial(envs.make, source)


def _keywords(table: dict[str, Any], folder: Path, function: str) -> dict[str, Any]:
    valid = [name for name in inspect.signature(run).parameters if name not in ("envs", "agents")]
    for key in table:
        if key in STUDIES.get(function, ()) and key not in valid:
            raise ValueError(f"{key} belongs in a table [{function}].")
        checks.choice("key", key, ["env", "agent", "gamma", *valid, *STUDIES])
    keywords = {key: value for key, value in table.items() if key in valid}
    keywords |= _study_keywords(table, function)
    if isinstance(keywords.get("seeds"), str):
        keywords["seeds"] = parse_seeds(keywords["seeds"])
    if "epsilon" in keywords:
        keywords["epsilon"] = make_epsilons(keywords["epsilon"], folder)
    if isinstance(keywords.get("out"), str):
        keywords["out"] = folder / Path(keywords["out"]).expanduser()
    gamma = {"gamma": table["gamma"]} if "gamma" in table else {}
    for kind, make, shared in (("env", make_envs, gamma), ("agent", make_agents, {})):
        if kind not in table:
            continue
        entries = [(name, shared | own) for name, own in _entries(kind, table[kind])]
        if (function, kind) == ("worst_case", "env"):
            keywords["family"] = make_family(entries, folder)
        else:
            made = [item for name, parameters in entries for item in make(name, parameters, folder)]
            keywords[kind if function == "worst_case" else f"{kind}s"] = made
    return keywords


def _study_keywords(table: dict[str, Any], function: str) -> dict[str, Any]:
    if function not in table:
        for study in (study for study in STUDIES if study in table):
            command = study.replace("_", "-")
            raise ValueError(f"Its table [{study}] is for `fastrl {command}` and fr.{study}.")
        return {}
    if not isinstance(own := table[function], dict):
        raise ValueError(f"{function} must be one table, which begins with a line [{function}].")
    return {checks.choice(f"key of [{function}]", k, STUDIES[function]): own[k] for k in own}


def _entries(kind: str, given: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and parameters of each table. A bare name will do, and so will a list of names."""
    for number, entry in enumerate(given if isinstance(given, list) else [given], 1):
        parameters = dict(entry) if isinstance(entry, dict) else {"name": entry}
        names = parameters.pop("name", None)
        for name in names if isinstance(names, list) and names else [names]:
            if not isinstance(name, str):
                raise ValueError(f'[[{kind}]] number {number} needs a line like name = "...".')
            yield name, parameters


def _grid(make: Callable[..., Any], parameters: Mapping[str, Any], built_in: Any) -> list[Any]:
    axes = {name: value for name, value in parameters.items() if _is_axis(name, value, built_in)}
    return grids.product(make, parameters, axes)


def _is_axis(name: str, value: Any, built_in: Any) -> bool:
    """Whether a value is a list where one value belongs."""
    if not isinstance(value, list):
        return False
    if name == "initial_q" and not all(isinstance(item, list) for item in value):
        return True  # One value is a number or a table, never a flat list.
    if built_in is None and name in ("terminal", "terminal_values", "state_names", "action_names"):
        return _depth(value) > 1
    of_numbers = all(isinstance(item, int | float | list) for item in value)
    array = of_numbers and built_in is not None and not grids.takes_scalar(built_in, name)
    return _depth(value) > _DEPTHS.get(name, int(array))


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0
