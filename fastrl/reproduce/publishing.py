"""Writes findings to a folder: for each its pictures, Arrow data and claims, and one page."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pyarrow as pa
from matplotlib.figure import Figure

from fastrl.atomic import replacing
from fastrl.reproduce import records
from fastrl.reproduce.findings import Finding
from fastrl.reproduce.registry import REPRODUCTIONS
from fastrl.reproduce.verdicts import FAILS, HOLDS, NOT_REPRODUCED, StudyVerdict, Verdicts
from fastrl.results.report import page
from fastrl.results.report.text import TextTable

PAGE, TITLE = "index.html", "Reproductions"
READING = (
    "The numbered figures are from Mann's dissertation (2012). Sources print few of their "
    "settings, so each section says which are printed and which are ours, and a verdict is for "
    "those settings. Intervals are 95% unless stated. Where a claim compares two means, ours is "
    "their difference, with Welch's interval. A claim holds if its whole interval is as it needs."
)


def publish(
    findings: Iterable[Finding | StudyVerdict],
    out: str | os.PathLike[str],
    *,
    each: Callable[[StudyVerdict], object] | None = None,
    source: str = "",
) -> Verdicts:
    """Write each finding's files to the folder `out` as it comes, and then the page.

    The page also shows the findings that earlier calls left there, even after Ctrl-C.

    Args:
        findings: A verdict stands for a finding that is already in the folder.
        each: Called with each verdict as soon as it is written.
        source: Identifies the code that made the findings, for `records.finished`.
    """
    folder, verdicts = Path(out).expanduser(), []
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / PAGE
    if path.exists() and f"<title>{TITLE}</title>".encode() not in path.read_bytes():
        raise FileExistsError(f"{path} is not a page of reproductions. Choose another folder.")
    try:
        for found in findings:
            verdicts.append(_write(found, folder, source) if isinstance(found, Finding) else found)
            if each:
                each(verdicts[-1])
    finally:
        page.write(path, TITLE, _blocks(folder))
    return Verdicts(tuple(verdicts), path)


def _write(finding: Finding, folder: Path, source: str) -> StudyVerdict:
    stem, files = records.stem(finding.name), {}
    for name, picture in _named(stem, finding.picture).items():
        files[f"{name}.png"], files[f"{name}.pdf"] = page.png(picture), _pdf(picture)
    for name, table in _named(stem, finding.data).items():
        files[f"{name}.arrow"] = _arrow(table)
    title = finding.title or REPRODUCTIONS.get(finding.name, "")
    verdict = StudyVerdict(finding.name, title, tuple(finding.claims), tuple(files))
    record = {
        "source": source,
        **verdict.to_dict(),
        "printed": finding.printed,
        "ours": finding.ours,
        "notes": list(finding.notes),
        "tables": [sheet._asdict() for sheet in finding.tables],
    }
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    records.write(folder, record)  # Last, since it marks the finding as finished.
    return verdict


def _pdf(picture: Figure) -> bytes:
    file = io.BytesIO()
    with mpl.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
        picture.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()


def _arrow(table: pa.Table) -> bytes:
    file = io.BytesIO()
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def _named(stem: str, items: Any) -> dict[str, Any]:
    """One item or a mapping of them, by file name without its extension."""
    several = isinstance(items, Mapping)
    parts = {f"{stem}-{key}": item for key, item in items.items()} if several else {stem: items}
    for name in parts:
        if not name or Path(name).name != name:
            raise ValueError(f"A finding's name is part of a file's, so it cannot be {name!r}.")
    return parts


def _blocks(folder: Path) -> Iterator[str]:
    """The page of every finding in the folder, whichever call wrote it."""
    stored = records.read(folder)
    yield from (page.paragraph(READING), page.table(_overview(stored)))
    for record in stored:
        verdict = StudyVerdict.from_dict(record)
        yield page.heading(verdict.heading)
        for name in verdict.files:
            if name.endswith(".png") and (path := folder / Path(name).name).is_file():
                yield page.image(path.read_bytes(), alt=verdict.heading)
        settings = f"Printed: {record['printed']}", f"Ours: {record['ours']}"
        yield from map(page.paragraph, [*settings, *record["notes"]])
        yield from (page.table(TextTable(**fields)) for fields in record["tables"])
        yield page.table(verdict.sheet())


def _overview(stored: list[dict[str, Any]]) -> TextTable:
    words = HOLDS, FAILS, NOT_REPRODUCED
    rows = []
    for record in stored:
        given = [claim["verdict"] for claim in record["claims"]]
        rows.append([record["name"], record["title"], *(str(given.count(w) or "") for w in words)])
    header = ["name", "subject", *map(str.lower, words)]
    return TextTable(header, rows, "Claims by verdict", labels=2)
