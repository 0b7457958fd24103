"""The gallery of reproductions, made from their records in docs/gallery."""

import re
from pathlib import Path

from fastrl.reproduce import records
from fastrl.reproduce.verdicts import StudyVerdict, word

INTRODUCTION = """# Gallery

Each picture is a published experiment or theorem, run again with fastrl. Numbered figures are those
of Mann (2012). Choose one to see it at full size with its claims. [Reproductions](reproductions.md)
has the methods and the measured values.
"""


def page(folder: Path) -> str:
    """Markdown with a grid of thumbnails, and then each study's pictures, claims and command."""
    studies = list(map(StudyVerdict.from_dict, records.read(folder)))
    blocks = [INTRODUCTION, "```{container} thumbnails"]
    for study in studies:
        title = _escaped(study.heading)
        blocks.append(f"[![](gallery/{study.files[0]}) {title}](#{label(study.files[0])})")
    blocks.append("```")
    for study in studies:
        blocks += [f"({label(name)})=" for name in study.files]
        blocks.append(f"## {_escaped(study.heading)}")
        blocks += [f"![{_escaped(study.title)}](gallery/{name})" for name in study.files]
        blocks.append(
            "\n".join(f"- **{word(c).capitalize()}:** {_escaped(c.text)}" for c in study.claims)
        )
        blocks.append(f"```sh\nfastrl reproduce {study.name} --out figures\n```")
    return "\n\n".join(blocks) + "\n"


def label(picture: str) -> str:
    """The target in the gallery for a picture's file name."""
    return "picture-" + Path(picture).stem.replace(".", "-")


def _escaped(text: str) -> str:
    return re.sub(r"[\\*_<\[\]$]", r"\\\g<0>", text)
