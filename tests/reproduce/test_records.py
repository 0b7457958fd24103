"""The manual's table shows the records in docs/gallery, and the studies still give those."""

import math

import pytest

from fastrl.reproduce import REPRODUCTIONS, records, reproduce
from fastrl.reproduce.registry import STUDIES
from fastrl.reproduce.verdicts import StudyVerdict
from scripts import record_reproductions as manual

RECORDED = {r["name"]: StudyVerdict.from_dict(r) for r in records.read(manual.GALLERY)}
STALE = "Run: python scripts/record_reproductions.py"


def test_the_manuals_table_shows_the_records():
    assert manual.PAGE.read_text(encoding="utf-8") == manual.page(), f"{STALE} --table"


def test_every_reproduction_has_a_passing_record_and_a_picture():
    assert list(RECORDED) == list(REPRODUCTIONS), STALE
    assert all(verdict.passed and verdict.claims for verdict in RECORDED.values())
    pictures = {name for verdict in RECORDED.values() for name in verdict.files}
    assert pictures == {path.name for path in manual.GALLERY.glob("*.png")}


def wording(claim):
    return claim._replace(evidence=claim.evidence.needs)


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_a_study_passes_its_checks_and_gives_its_record(study, tmp_path):
    verdicts = reproduce(STUDIES[study], tmp_path)
    assert verdicts.passed, str(verdicts)
    assert [verdict.name for verdict in verdicts.verdicts] == list(STUDIES[study])
    for verdict in verdicts.verdicts:
        recorded, stale = RECORDED[verdict.name].claims, f"{STALE} {verdict.name}\n{verdict}"
        assert list(map(wording, verdict.claims)) == list(map(wording, recorded)), stale
        for claim, old in zip(verdict.claims, recorded, strict=True):
            value, (before, low, high, _, held) = claim.evidence.value, old.evidence
            # A solver's last digits differ between processors, and may break a tie another way.
            same = low <= value <= high or math.isclose(value, before, rel_tol=1e-6, abs_tol=1e-9)
            same |= math.isnan(before) and not math.isfinite(value)
            assert claim.kind == "timing" or (same and claim.evidence.holds == held), stale
