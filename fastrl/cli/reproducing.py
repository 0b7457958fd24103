"""`fastrl reproduce`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fastrl.cli.common import Json, option, to_json

CHECK_FAILED = 1
FOLDER = Path("figures")


def reproduce(
    names: Annotated[
        list[str] | None, Argument(help="Such as 6.7. `fastrl list reproductions` shows them.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Run every one.")] = False,
    out: Annotated[Path, option("FOLDER", "For the pictures, the data and one page.")] = FOLDER,
    json: Json = False,
) -> None:
    """Run published experiments again, and check their claims.

    Those already in the folder are reused, so it resumes after Ctrl-C. The exit status is 1 if a
    check fails.
    """
    from fastrl import reproduce as studies

    if bool(names) == everything:
        raise ValueError("Give either names or --all. `fastrl list reproductions` shows the names.")
    each = None if json else lambda verdict: print(verdict, end="\n\n", flush=True)
    verdicts = studies.reproduce(
        names or None, out, each=each, progress=partial(print, file=sys.stderr)
    )
    print(to_json(verdicts.to_dict()) if json else verdicts.summary())
    if not verdicts.passed:
        raise typer.Exit(CHECK_FAILED)
