"""`epsilon` as a function of the MDP, from the command line and an experiment file."""

import pytest
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app

OPTIONS = "--env reset_chain:n_states=[4,5] --agent q_learning --epsilon rule.py:share"
EXPERIMENT = """
epsilon = "rule.py:share"
agent = "q_learning"
env = { name = "reset_chain", n_states = [4, 5] }
"""


@pytest.mark.parametrize("given", [OPTIONS.split(), ["study.toml"]])
def test_a_file_gives_epsilon_for_each_mdp(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rule.py").write_text("def share(mdp):\n    return 1 / mdp.n_states\n")
    (tmp_path / "study.toml").write_text(EXPERIMENT)
    call = "--seeds 1 --steps 10 --out runs"
    done = CliRunner().invoke(app, ["run", *given, *call.split()], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert fr.load("runs").runs["epsilon"].to_pylist() == [0.25, 0.2]
