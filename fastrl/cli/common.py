"""The options and the output that commands share."""

import json
import math
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from fastrl.cli import parsing

SPEC = "NAME[:KEY=VALUE,...]"
ENV_HELP = "A built-in name, a Gymnasium id, a file or file.py:function."


def option(metavar: str, help: str) -> Any:
    """An option that takes a value, which its help calls `metavar`."""
    return typer.Option(metavar=metavar, help=help)


Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]
Jobs = Annotated[
    int | None, typer.Option("--n-jobs", "-j", metavar="N", help="Workers. By default all cores.")
]
Gamma = Annotated[str | None, option("NUMBER", "The discount of each environment that gives none.")]


def environments(specs: Iterable[str], gamma: str | None) -> list[Any]:
    """The MDPs that `--env` and `--gamma` describe."""
    from fastrl.running.experiment import make_envs

    shared = {} if gamma is None else {"gamma": parsing.values(gamma)}
    named = [parsing.named(spec) for spec in specs]
    return [mdp for name, parameters in named for mdp in make_envs(name, shared | parameters)]


def family(specs: Iterable[str], gamma: str | None) -> Any:
    """The function that makes MDPs, which `--env` and `--gamma` describe."""
    from fastrl.running.experiment import make_family

    shared = {} if gamma is None else {"gamma": parsing.values(gamma)}
    return make_family([(name, shared | own) for name, own in map(parsing.named, specs)])


def agents(specs: Iterable[str]) -> list[Any]:
    """The agents that `--agent` describes."""
    from fastrl.running.experiment import make_agents

    named = [parsing.named(spec) for spec in specs]
    return [agent for name, parameters in named for agent in make_agents(name, parameters)]


def to_json(content: Any) -> str:
    """JSON has no infinity, so that becomes the text "inf" or "-inf". NaN becomes null."""
    return json.dumps(_finite(content), allow_nan=False)


def _finite(value: Any) -> Any:
    if hasattr(value, "ndim") and value.ndim:  # An array, which seldom needs a search.
        return value.tolist() if (abs(value) < math.inf).all() else _finite(value.tolist())
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
