"""`fastrl report` and `fastrl export`, which read folders of results."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fastrl as fr
from fastrl.cli.common import Json, option, to_json

Folders = Annotated[list[Path], Argument(help="What `run` was given as --out. Several are merged.")]
All = Annotated[bool, Option("--all", help="Include the runs of earlier calls.")]
Math = Annotated[bool, Option("--math", help="Read $...$ in labels as mathematics.")]


def report(
    folders: Folders,
    out: Annotated[
        Path | None, option("FILE", "By default report.html in the first folder.")
    ] = None,
    title: Annotated[str | None, option("TEXT", "The page's heading.")] = None,
    everything: All = False,
    json: Json = False,
) -> None:
    """Write one HTML page of tables and plots."""
    results = fr.load(folders, all=everything)
    title = title or ", ".join(folder.resolve().name for folder in folders)
    path = results.report(out or folders[0] / "report.html", title=title)
    if json:
        print(to_json({"path": str(path), "summary": results.summary().to_pylist()}))
    else:
        print(f"{results}\n\nWrote {path}")


def export(
    folders: Folders,
    file: Annotated[
        Path, Argument(help="A name that ends in .parquet, .csv, .arrow, .tex or .md.")
    ],
    table: Annotated[
        str | None,
        option(
            "runs|curves|summary", "By default the one that the file is named after, or else runs."
        ),
    ] = None,
    metric: Annotated[
        str | None, option("NAME", "The means that a .tex or .md file holds.  [default: regret]")
    ] = None,
    math: Math = False,
    everything: All = False,
    json: Json = False,
) -> None:
    """Write a table as Parquet, CSV, Arrow, LaTeX or Markdown."""
    path = fr.load(folders, all=everything).export(file, table, metric=metric, math=math)
    print(to_json({"path": str(path)}) if json else f"Wrote {path}")
