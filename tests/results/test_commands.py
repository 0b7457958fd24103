"""The commands that compare agents give the numbers of the methods, from a stored folder."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app
from tests.results.made_up import suite


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = np.random.default_rng(0).random((2, 2, 6))
    suite(dict(zip(["a_1", "b"], scores, strict=True))).save("runs")
    return fr.load("runs")


def fastrl(line):
    done = CliRunner().invoke(app, line.split())
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    ("line", "expected", "words"),
    [
        ("table", lambda r: r.table("loss").values, "smallest mean"),
        ("compare --a b", lambda r: r.compare("b", metric="loss").table, "corrected for 2"),
        ("aggregate --stat mean", lambda r: r.aggregate("loss", "mean"), "uniform policy scores 0"),
        ("profile --thresholds 0.5", lambda r: r.performance_profile("loss", 0.5), "share of runs"),
        ("improvement", lambda r: r.probability_of_improvement(metric="loss"), "better loss"),
    ],
)
def test_numbers(line, expected, words, stored):
    rows = next(iter(json.loads(fastrl(f"{line} runs --metric loss --json")).values()))
    assert rows == expected(stored).to_pylist()
    assert words in fastrl(f"{line} runs --metric loss")


def test_files(stored, tmp_path):
    for name in ("aggregate", "profile", "improvement"):
        fastrl(f"{name} runs --metric loss --resamples 40 --plot {name}.pdf")
        assert b"/CIDFontType2" in (tmp_path / f"{name}.pdf").read_bytes()
    fastrl("export runs table.tex --metric loss")
    assert (tmp_path / "table.tex").read_text() == stored.table("loss").to_latex()
