"""`fastrl calibrate`, `fastrl tune` and `fastrl worst-case`. Each has the options of `run`."""

from typing import Annotated, Any

from typer import Option

import fastrl as fr
from fastrl.cli import parsing
from fastrl.cli.common import option
from fastrl.cli.running import Call, with_run_options

_Metric = Annotated[str | None, option("NAME", "A column of the runs, such as regret or loss.")]
_Stat = Annotated[str | None, option("mean|median|LEVEL", "Of the metric.  [default: mean]")]
_Better = Annotated[
    str | None, option("larger|smaller", "By default larger for reward, and otherwise smaller.")
]


@with_run_options
def calibrate(
    call: Call,
    parameter: Annotated[str | None, option("NAME", "What to vary.  [default: m]")] = None,
    delta: Annotated[
        float | None, option("NUMBER", "The most that the failure rate may be.")
    ] = None,
    bounds: Annotated[str | None, option("LOW,HIGH", "The values to try.")] = None,
    safer: Annotated[
        str | None, option("larger|smaller", "Which values fail less often.  [default: larger]")
    ] = None,
    metric: Annotated[
        str | None, option("NAME", "A run fails if this, such as loss, ends above epsilon.")
    ] = None,
) -> None:
    """Find the boldest value of a parameter that keeps a promise.

    \b
    fastrl calibrate --env azar:gap=0.1 --agent r_max --epsilon 0.05 --delta 0.05 --seeds 2000
    """
    given = {"parameter": parameter, "delta": delta, "safer": safer, "metric": metric}
    keywords = call.keywords("calibrate", bounds=bounds and parsing.values(bounds), **given)
    call.make(fr.calibrate, _with_all(keywords, "epsilon", "delta"))


@with_run_options
def tune(
    call: Call,
    metric: _Metric = None,
    per_env: Annotated[
        bool | None, Option(help="Choose for each environment.  [default: once for all]")
    ] = None,
    stat: _Stat = None,
    better: _Better = None,
) -> None:
    """Find the best setting of each algorithm.

    \b
    fastrl tune --env river_swim --agent 'r_max:m=[2,8,32]' \\
                --agent 'q_learning:alpha=[0.1,0.5]' --steps 5000 --metric reward
    """
    given = {"metric": metric, "per_env": per_env, "better": better}
    keywords = call.keywords("tune", stat=stat and parsing.scalar(stat), **given)
    call.make(fr.tune, _with_all(keywords, "metric"))


@with_run_options
def worst_case(
    call: Call,
    bounds: Annotated[
        list[str] | None, option("NAME=LOW,HIGH", "A parameter to vary. May be repeated.")
    ] = None,
    metric: _Metric = None,
    stat: _Stat = None,
    better: _Better = None,
) -> None:
    """Find the member of a family of MDPs on which an agent does worst.

    The one --env is the family. It may be FILE.py:function.

    \b
    fastrl worst-case --env azar:gamma=0.9 --bounds gap=0.01,1 --agent r_max:m=1000 \\
                      --until settled --metric loss
    """
    given = {"metric": metric, "better": better, "bounds": bounds and _ranges(bounds)}
    keywords = call.keywords("worst_case", stat=stat and parsing.scalar(stat), **given)
    call.make(fr.worst_case, _with_all(keywords, "bounds", "metric"))


def _ranges(texts: list[str]) -> dict[str, Any]:
    ranges = {}
    for text in texts:
        name, _, ends = map(str.strip, text.partition("="))
        if not (name and ends) or name in ranges:
            raise ValueError(
                f"Cannot use --bounds {text}. Write NAME=LOW,HIGH, once for each name."
            )
        ranges[name] = parsing.values(ends)
    return ranges


def _with_all(keywords: dict[str, Any], *needed: str) -> dict[str, Any]:
    for name in needed:
        if name not in keywords:
            raise ValueError(f"Give --{name}, or set {name} in an experiment file.")
    return keywords
