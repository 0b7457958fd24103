"""Run reproductions, keep their records and pictures in docs/gallery, and write the manual's table.

    python scripts/record_reproductions.py [NAME...]    those named, or all
    python scripts/record_reproductions.py --table      only the table, from the records

Full results go to figures/, from which an interrupted call resumes.
"""

import re
import sys
from collections import Counter
from pathlib import Path

from PIL import Image

from fastrl.reproduce import records, reproduce
from fastrl.reproduce.verdicts import HEADER, HOLDS, StudyVerdict, cells, reason, word

ROOT = Path(__file__).parents[1]
GALLERY, PAGE = ROOT / "docs/gallery", ROOT / "docs/reproductions.md"
BEGIN = "<!-- Written by scripts/record_reproductions.py. -->"
END = "<!-- End of what it writes. -->"


def keep(names: list[str], out: Path) -> bool:
    """Run them, and copy each one's record and small pictures. Returns whether all checks hold."""
    verdicts = reproduce(names or None, out, progress=print)
    for record in records.read(out):
        if not names or record["name"] in names:
            pictures = [name for name in record["files"] if name.endswith(".png")]
            for name in pictures:
                picture = Image.open(out / name).convert("RGB").reduce(2)
                small = picture.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
                small.save(GALLERY / name, optimize=True)
            records.write(GALLERY, record | {"files": pictures, "source": ""})
    print(*(verdict for verdict in verdicts.verdicts if not verdict.passed), sep="\n")
    return verdicts.passed


def table() -> str:
    """The count of verdicts, a row for each claim, and the reasons why some do not hold."""
    studies = list(map(StudyVerdict.from_dict, records.read(GALLERY)))
    counts = Counter(word(claim) == HOLDS for study in studies for claim in study.claims)
    lines = [f"**{counts[True]} claims hold, and {counts[False]} do not.**", ""]
    lines += [_row(["Figure", *map(str.capitalize, HEADER)]), "|---" * (len(HEADER) + 1) + "|"]
    notes: dict[str, int] = {}
    for study in studies:
        for i, claim in enumerate(study.claims):
            *shown, verdict = map(_escaped, cells(claim))
            name = study.name if i else f"[{study.name}](gallery/{study.files[0]})"
            verdict = verdict if verdict == HOLDS else f"**{verdict}**"
            if why := reason(claim):
                verdict += (
                    f" ({notes.setdefault(f'**{study.name}.** {_escaped(why)}', len(notes) + 1)})"
                )
            lines.append(_row([name, *shown, verdict]))
    lines += ["", "## Why claims do not reproduce", ""]
    lines += [f"{number}. {note}" for note, number in notes.items()]
    return "\n".join(lines)


def page() -> str:
    """The manual's page with today's table."""
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    return f"{before}{BEGIN}\n\n{table()}\n\n{END}{rest.rpartition(END)[2]}"


def _row(entries: list[str]) -> str:
    return f"| {' | '.join(entries)} |"


def _escaped(text: str) -> str:
    return re.sub(r"[|*\\]|<(?=\w)", r"\\\g<0>", text)


if __name__ == "__main__":
    passed = sys.argv[1:] == ["--table"] or keep(sys.argv[1:], ROOT / "figures")
    PAGE.write_text(page(), encoding="utf-8")
    sys.exit(not passed)
