"""A finding's record: a JSON file with its claims, its settings and the names of its files."""

import hashlib
import json
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from fastrl.atomic import replacing
from fastrl.reproduce.registry import REPRODUCTIONS
from fastrl.reproduce.verdicts import StudyVerdict

FORMAT = {"format": "fastrl reproduction 1"}  # Tells a record from any other JSON file.


def stem(name: str) -> str:
    """How the names of a finding's files begin."""
    return f"figure-{name}" if name[:1].isdigit() else name


def write(folder: Path, record: dict[str, Any]) -> None:
    """Store a record, whole or not at all."""
    with replacing(folder / f"{stem(record['name'])}.json") as file:
        file.write(json.dumps(FORMAT | record, indent=2).encode() + b"\n")


def read(folder: Path) -> list[dict[str, Any]]:
    """The folder's records in the order of `REPRODUCTIONS`, but for any marked as shrunken."""
    opening, found = json.dumps(FORMAT, indent=2).removesuffix("\n}").encode(), []
    for path in sorted(filter(Path.is_file, folder.glob("*.json"))):
        with path.open("rb") as file:
            ours = file.read(len(opening)) == opening
        if ours and not (record := json.loads(path.read_bytes())).get("quick"):
            found.append(record)
    places = {name: place for place, name in enumerate(REPRODUCTIONS)}
    return sorted(found, key=lambda record: places.get(record["name"], len(places)))


def finished(folder: Path, source: str) -> dict[str, StudyVerdict]:
    """The findings that this `source` made and whose files are all there, by name."""
    return {
        record["name"]: StudyVerdict.from_dict(record)
        for record in read(folder)
        if record.get("source") == source and all((folder / f).is_file() for f in record["files"])
    }


def source_digest() -> str:
    """A hash of fastrl's code, and of the versions of the libraries that a study's numbers need."""
    digest = hashlib.sha256(str([metadata.version(n) for n in ("numpy", "scipy")]).encode())
    for package in "fastrl", "fastrl_kernels":
        for path in sorted(Path(str(resources.files(package))).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
