"""How a source is read where it is vague: its words as numbers, and its other possible set-ups."""

from collections.abc import Mapping, Sequence

from fastrl.reproduce.claims import Claim, Evidence, within
from fastrl.reproduce.verdicts import cells
from fastrl.results.report.text import TextTable

# Limits on a share. All studies use the same.
FEW, MOST, VAST_MAJORITY, ALMOST_ALL = 0.25, 0.5, 0.75, 0.9
# Limits on a relative difference: "no worse" or "just as well", and "little" or "marginally".
SAME, SLIGHT = 0.02, 0.1

Others = Mapping[str, Sequence[Claim]]  # The same claims, in the same order, under other readings.


def about(estimate: tuple[float, ...], published: float) -> Evidence:
    """The interval of an estimate lies within a tenth of a figure that is given as "about"."""
    return within(estimate, published * (1 - SLIGHT), published * (1 + SLIGHT))


def with_readings(claims: Sequence[Claim], others: Others) -> list[Claim]:
    """The claims. One that does not hold also says under which other readings it does."""
    told = []
    for claim, *twins in zip(claims, *others.values(), strict=True):
        if claim.kind == "report" and not claim.evidence.holds:
            held = [name for name, twin in zip(others, twins, strict=True) if twin.evidence.holds]
            outcome = f"It holds with: {'; '.join(held)}." if held else "No other reading helps."
            claim = claim._replace(why=f"{claim.why} {outcome}".strip())
        told.append(claim)
    return told


def readings_table(claims: Sequence[Claim], others: Others) -> TextTable:
    """What each other reading gives for each claim."""
    rows = [
        [claim.text, name, cells(twin)[2], "yes" if twin.evidence.holds else "no"]
        for claim, *twins in zip(claims, *others.values(), strict=True)
        for name, twin in zip(others, twins, strict=True)
    ]
    title = "Other readings of the text"
    return TextTable(["claim", "reading", "measured", "holds"], rows, title, labels=4)
