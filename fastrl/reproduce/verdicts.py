"""Which claims hold: as words, as a table and as JSON."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fastrl.reproduce.claims import Claim, Evidence
from fastrl.results.report.text import TextTable, format_interval, format_number, printable

HOLDS, FAILS, NOT_REPRODUCED = "holds", "FAILS", "not reproduced"
HEADER = ["claim", "published", "ours", "needs", "verdict"]


def word(claim: Claim) -> str:
    """A claim's verdict."""
    return HOLDS if claim.evidence.holds else FAILS if claim.kind == "check" else NOT_REPRODUCED


def reason(claim: Claim) -> str:
    """Why a claim does not hold, if it does not and that is known."""
    return "" if claim.evidence.holds else claim.why


def cells(claim: Claim) -> list[str]:
    """A claim as a row under `HEADER`."""
    value, low, high, needs, _ = claim.evidence
    interval = "" if math.isnan(low) or math.isnan(high) else format_interval(low, high, 4)
    ours = f"{format_number(value)} {interval}".strip()
    return [claim.text, claim.published, ours, needs, word(claim)]


@dataclass(frozen=True)
class StudyVerdict:
    """The claims of one finding, and the names of the files that were written for it."""

    name: str
    title: str
    claims: tuple[Claim, ...]
    files: tuple[str, ...]

    @property
    def heading(self) -> str:
        numbered = self.name[:1].isdigit()
        return f"Figure {self.name}. {self.title}" if numbered else f"{self.name}: {self.title}"

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return FAILS not in map(word, self.claims)

    def to_dict(self) -> dict[str, Any]:
        """For JSON. A number that is not finite is None."""
        claims = [
            {"kind": claim.kind, "claim": claim.text, "verdict": word(claim)}
            | {"published": claim.published, "why": claim.why}
            | {name: _plain(value) for name, value in claim.evidence._asdict().items()}
            for claim in self.claims
        ]
        head = {"name": self.name, "title": self.title, "passed": self.passed}
        return head | {"files": list(self.files), "claims": claims}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`, with NaN for None."""
        claims = []
        for claim in record["claims"]:
            fields: Any = (math.nan if claim[f] is None else claim[f] for f in Evidence._fields)
            texts = claim.get("published", ""), claim.get("why", "")
            claims.append(Claim(claim["kind"], claim["claim"], Evidence(*fields), *texts))
        files = tuple(record["files"])
        return cls(record["name"], record["title"], tuple(claims), files)

    def sheet(self) -> TextTable:
        notes = [f"{claim.text}: {reason(claim)}" for claim in self.claims if reason(claim)]
        return TextTable(HEADER, list(map(cells, self.claims)), "", notes, len(HEADER))

    def __str__(self) -> str:
        """A few lines a claim, since a terminal is too narrow for the table."""
        lines = [self.heading]
        for claim in self.claims:
            text, published, ours, needs, verdict = cells(claim)
            measured = f"{ours}; needs {needs}" + f"; published: {published}" * bool(published)
            lines.append(f"  {verdict:<15}{text}")
            lines += [" " * 17 + line for line in (measured, *textwrap.wrap(reason(claim), 80))]
        return printable("\n".join(lines))


@dataclass(frozen=True)
class Verdicts:
    """The verdicts of one call, and the page that shows them."""

    verdicts: tuple[StudyVerdict, ...]
    page: Path

    @property
    def passed(self) -> bool:
        """Whether every check of every reproduction holds."""
        return all(verdict.passed for verdict in self.verdicts)

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        listed = [verdict.to_dict() for verdict in self.verdicts]
        return {"passed": self.passed, "page": str(self.page), "reproductions": listed}

    def summary(self) -> str:
        """One line: how many claims hold, and where the page is."""
        words = [word(claim) for verdict in self.verdicts for claim in verdict.claims]
        counts = ", ".join(f"{kind}: {words.count(kind)}" for kind in dict.fromkeys(words))
        return f"Verdicts: {counts or 'none'}. See {self.page}"

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.verdicts), self.summary()])


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
