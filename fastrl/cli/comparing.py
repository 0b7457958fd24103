"""`fastrl table`, `compare`, `aggregate`, `profile` and `improvement`, on folders of results."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import fastrl as fr
from fastrl.cli import parsing
from fastrl.cli.common import Json, option, to_json
from fastrl.cli.folders import All, Folders, Math

_Metric = Annotated[str, option("NAME", "A column of the runs, such as regret or loss.")]
_Agent = Annotated[str | None, option("LABEL", "An agent. By default each of the others.")]
_Better = Annotated[
    str | None, option("larger|smaller", "By default larger for reward, and otherwise smaller.")
]
_Normalize = Annotated[bool, Option(help="Score the uniform policy 0, and an optimal one 1.")]
_Confidence = Annotated[float, option("NUMBER", "That of the intervals.")]
_Resamples = Annotated[int, option("N", "Those of the bootstrap.")]
_Plot = Annotated[Path | None, option("FILE", "Also draw it, as .pdf, .png or .svg.")]


def table(
    folders: Folders,
    metric: _Metric = "regret",
    better: _Better = None,
    confidence: _Confidence = 0.95,
    everything: All = False,
    json: Json = False,
) -> None:
    """Print a metric's means, environments by agents."""
    found = fr.load(folders, all=everything).table(metric, better=better, confidence=confidence)
    print(to_json({"table": found.values.to_pylist()}) if json else found)


def compare(
    folders: Folders,
    metric: _Metric = "reward",
    a: _Agent = None,
    b: _Agent = None,
    confidence: _Confidence = 0.95,
    everything: All = False,
    json: Json = False,
) -> None:
    """Test differences between agents on each environment."""
    found: Any = fr.load(folders, all=everything).compare(a, b, metric, confidence=confidence)
    if not json:
        print(found)
    elif hasattr(found, "table"):
        print(to_json({"comparisons": found.table.to_pylist()}))
    else:
        row = asdict(found) | {"test": found.test, "uncorrected_p_value": found.p_value}
        print(to_json({"comparisons": [row]}))


def aggregate(
    folders: Folders,
    metric: _Metric,
    stat: Annotated[str, option("iqm|median|mean", "iqm is the interquartile mean.")] = "iqm",
    normalize: _Normalize = True,
    confidence: _Confidence = 0.95,
    resamples: _Resamples = 10_000,
    plot: _Plot = None,
    math: Math = False,
    everything: All = False,
    json: Json = False,
) -> None:
    """Score each agent over all environments."""
    from fastrl.results.report import overall

    results = fr.load(folders, all=everything)
    given: Any = {"metric": metric, "stat": stat, "normalize": normalize, "confidence": confidence}
    found = results.aggregate(**given, resamples=resamples)
    _draw(plot, results.plot_aggregate, **given, resamples=resamples, math=math)
    _show("aggregate", found, overall.aggregate(found, **given), plot, json)


def profile(
    folders: Folders,
    metric: _Metric,
    thresholds: Annotated[
        str | None, option("LIST", "By default ten steps from 0 to 1, or over the raw values.")
    ] = None,
    normalize: _Normalize = True,
    better: _Better = None,
    confidence: _Confidence = 0.95,
    resamples: _Resamples = 2000,
    plot: _Plot = None,
    math: Math = False,
    everything: All = False,
    json: Json = False,
) -> None:
    """Print each agent's share of runs that beat each score."""
    import numpy as np

    from fastrl.results.report import overall

    results = fr.load(folders, all=everything)
    given: Any = {"metric": metric, "normalize": normalize, "confidence": confidence}
    options = given | {"better": better, "resamples": resamples}
    at = thresholds and parsing.values(thresholds)
    shown = np.arange(11) / 10 if at is None else at
    if at is None and not normalize:
        rough = {"confidence": 0.5, "resamples": 4}  # Only its range is wanted.
        covered = results.performance_profile(**options | rough)["threshold"]
        shown = np.linspace(np.min(covered), np.max(covered), 11)
    found = results.performance_profile(thresholds=shown, **options)
    _draw(plot, results.plot_profile, thresholds=at, **options, math=math)
    _show("profile", found, overall.profile(found, **given), plot, json)


def improvement(
    folders: Folders,
    metric: _Metric = "reward",
    a: _Agent = None,
    b: _Agent = None,
    better: _Better = None,
    confidence: _Confidence = 0.95,
    resamples: _Resamples = 2000,
    plot: _Plot = None,
    math: Math = False,
    everything: All = False,
    json: Json = False,
) -> None:
    """Print how likely one agent's run is to beat another's."""
    from fastrl.results.report import overall

    results = fr.load(folders, all=everything)
    given: Any = {"metric": metric, "confidence": confidence}
    options = given | {"a": a, "b": b, "better": better, "resamples": resamples}
    found = results.probability_of_improvement(**options)
    _draw(plot, results.plot_improvement, **options, math=math)
    _show("improvement", found, overall.improvement(found, **given), plot, json)


def _draw(path: Path | None, draw: Callable[..., Any], **options: Any) -> None:
    if path is None:
        return
    from matplotlib.figure import Figure

    from fastrl import checks
    from fastrl.atomic import replacing

    suffix = checks.choice("type of picture", path.suffix.lower(), [".pdf", ".png", ".svg"])
    draw(ax=(picture := Figure()), **options)
    with replacing(path.expanduser()) as file:
        picture.savefig(file, format=suffix[1:])


def _show(name: str, found: Any, shown: Any, plot: Path | None, json: bool) -> None:
    from fastrl.results.report.text import render

    if json:
        print(to_json({name: found.to_pylist(), "plot": plot and str(plot)}))
    else:
        print(render(shown) + f"\n\nWrote {plot}" * bool(plot))
