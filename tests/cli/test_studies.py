"""The commands of the studies, and their experiment files."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app
from fastrl.running.experiment import read_experiment

ARMS = "--env bandit:means=[0.2,0.8]"
FILE = """
seeds = 60
epsilon = 0.1
until = "settled"
leap = false
env = { name = "azar", gamma = 0.5, gap = 0.2 }
agent = { name = "r_max", m = [2, 200] }

[calibrate]
delta = 0.2
bounds = [50, 200]

[tune]
metric = "loss"

[worst_case]
metric = "mistakes"
stat = 0.1
bounds = { n_actions = [2, 4] }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(FILE)


def output(command, status=0):
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("study", ["calibrate", "tune", "worst_case"])
def test_a_file_gives_the_same_from_the_command_and_from_python(study):
    printed = json.loads(output(f"{study.replace('_', '-')} study.toml --json"))
    results = getattr(fr, study)(**read_experiment("study.toml", study))
    assert [row["env"] for row in printed["chosen"]] == results.chosen["env"].to_pylist()
    assert printed["chosen"][-1] == results.chosen.to_pylist()[-1]
    assert len(printed["search"]) == len(results.search)


def test_calibrate_by_options():
    options = "--agent r_max --epsilon 0.1 --delta 0.05 --bounds 1,16 --no-leap --out found"
    assert "The boldest m" in output(f"calibrate {ARMS} {options}")
    assert len(fr.load("found")) == 100 and Path("found/search/trials.csv").exists()


def test_options_override_the_file():
    printed = output("tune study.toml --metric steps --per-env --stat median --seeds 3")
    assert "median steps" in printed and "r_max:m=2 " in printed


def test_a_family_from_a_python_file():
    Path("mine.py").write_text(
        "import fastrl as fr\ndef arms(gap, top): return fr.envs.bandit([top - gap, top], False)"
    )
    options = "--agent r_max:m=1,v_max=2 --epsilon 0.05 --until settled --metric regret --seeds 1"
    printed = output(f"worst-case --env mine.py:arms:top=1 --bounds gap=0.1,0.7 {options} --json")
    assert json.loads(printed)["chosen"][0]["gap"] == 0.7


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run study.toml", "Its table [calibrate] is for `fastrl calibrate`"),
        (f"calibrate {ARMS} --agent r_max --epsilon 0.1", "Give --delta"),
        (f"calibrate {ARMS} --agent r_max --epsilon 0.1 --delta 0.01", "needs 299 or more"),
        (f"tune {ARMS} --agent r_max --steps 9", "Give --metric"),
        ("worst-case --agent r_max", "add --env NAME"),
        ("worst-case --env azar --env li --agent r_max", "one family of environments, not 2"),
        ("worst-case study.toml --bounds 1,2", "Write NAME=LOW,HIGH"),
    ],
)
def test_bad_commands(command, message):
    assert message in output(command, status=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [("delta = 0.1", r"belongs in a table \[calibrate\]"), ("[calibrate]\ndelt = 1", "'delta'")],
)
def test_bad_files(text, message):
    Path("study.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_experiment("study.toml", "calibrate")
