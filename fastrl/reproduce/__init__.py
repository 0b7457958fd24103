"""Published experiments, run again, with a verdict on each of their claims.

A study is one module of `fastrl.reproduce.studies` whose `findings()` yields a
`findings.Finding` for each figure. `publishing.publish` writes any findings, a user's too.
`REPRODUCTIONS` maps each reproduction's name to its description.
"""

import importlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fastrl import checks
from fastrl.reproduce.registry import REPRODUCTIONS, STUDIES

if TYPE_CHECKING:
    from fastrl.reproduce.findings import Finding
    from fastrl.reproduce.verdicts import StudyVerdict, Verdicts

__all__ = ["REPRODUCTIONS", "reproduce"]


def reproduce(
    names: str | Iterable[str] | None,
    out: str | os.PathLike[str],
    *,
    each: "Callable[[StudyVerdict], object] | None" = None,
    progress: Callable[[str], object] | None = None,
) -> "Verdicts":
    """Run reproductions, and write their pictures, data, claims and one page to the folder `out`.

    Those that the same code has already written there are reused, so a call resumes after Ctrl-C.

    Args:
        names: Keys of `REPRODUCTIONS`, such as "6.7". None means all.
        each: Called with each reproduction's verdict as soon as it is written.
        progress: Called with a line of text as each study starts.
    """
    from fastrl.reproduce import records
    from fastrl.reproduce.publishing import publish

    given = REPRODUCTIONS if names is None else names if isinstance(names, Iterable) else [names]
    wanted = [_checked(name) for name in ([given] if isinstance(given, str) else given)]
    if not wanted:
        raise ValueError(f"Name at least one reproduction: {', '.join(REPRODUCTIONS)}.")
    source = records.source_digest()
    stored = records.finished(Path(out).expanduser(), source)
    try:
        return publish(_findings(wanted, stored, progress), out, each=each, source=source)
    except KeyboardInterrupt as cause:
        interrupt = KeyboardInterrupt()
        interrupt.add_note(f"What had finished is in {out}. Repeat this to resume.")
        raise interrupt from cause


def _checked(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f'A name must be text, not {name!r}: "6.10" is not the number 6.1.')
    return checks.choice("reproduction", name, REPRODUCTIONS)


def _findings(
    wanted: list[str], stored: "dict[str, StudyVerdict]", progress: Callable[[str], object] | None
) -> Iterator["Finding | StudyVerdict"]:
    """Each study runs once, however many of its figures are wanted, and stops after the last."""
    studies = {module: [n for n in names if n in wanted] for module, names in STUDIES.items()}
    studies = {module: names for module, names in studies.items() if names}
    began = time.monotonic()
    for place, (module, names) in enumerate(studies.items(), 1):
        reused = stored.keys() >= {*names}
        if progress:
            elapsed = timedelta(seconds=round(time.monotonic() - began))
            doing = "reusing" if reused else "running"
            progress(f"[{place}/{len(studies)}, {elapsed}] {doing} {', '.join(names)}")
        if reused:
            yield from (stored[name] for name in names)
        else:
            made = importlib.import_module(f"fastrl.reproduce.studies.{module}").findings()
            yield from islice((finding for finding in made if finding.name in names), len(names))
