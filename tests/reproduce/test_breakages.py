"""Each study can fail: a check that holds in its record does not once the algorithm is broken."""

import importlib

import pytest

from fastrl.reproduce import records
from fastrl.reproduce.registry import STUDIES
from fastrl.reproduce.verdicts import FAILS, HOLDS, word
from scripts.record_reproductions import GALLERY
from tests.reproduce.breakages import BREAKAGES

MODULES = {name: module for module, names in STUDIES.items() for name in names}


def test_every_study_has_a_breakage():
    assert {MODULES[name] for name, *_ in BREAKAGES.values()} == set(STUDIES)


@pytest.mark.slow
@pytest.mark.parametrize("fault", BREAKAGES)
def test_a_broken_algorithm_fails_a_check(fault, monkeypatch):
    name, text, breakage = BREAKAGES[fault]
    (record,) = (record for record in records.read(GALLERY) if record["name"] == name)
    sound = next(claim for claim in record["claims"] if claim["claim"].startswith(text))
    assert sound["verdict"] == HOLDS
    study = importlib.import_module(f"fastrl.reproduce.studies.{MODULES[name]}")
    breakage(monkeypatch, study)
    finding = next(finding for finding in study.findings() if finding.name == name)
    assert word(next(claim for claim in finding.claims if claim.text.startswith(text))) == FAILS
