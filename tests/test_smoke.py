"""One use of each dependency. scripts/test-lowest runs this on their lowest allowed versions."""

import joblib
import numpy as np
import pytest
from typer.testing import CliRunner

import fastrl as fr
from fastrl.cli import app

JOB = {
    "envs": fr.envs.reset_chain(n_states=4, gamma=0.9),
    "agents": fr.agents.RMax(m=10**4),
    "seeds": 8,
    "epsilon": 0.1,
    "until": "settled",
}


class Repeater(fr.Agent):
    """Takes action 0 in every state."""

    def setup(self, task):
        self.seen = 0

    def action(self, s):
        return 0

    def observe(self, s, a, r, s2, done, rng):
        self.seen += 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("smoke")
    fr.run(**JOB, out=out, progress=True)
    return out


def fastrl(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(
    "command", [c.name or c.callback.__name__.replace("_", "-") for c in app.registered_commands]
)
def test_each_command_has_help(command):
    assert "Usage" in fastrl(command, "--help")
    assert command in fastrl("--help")


def test_stored_runs_that_leap_and_are_scored_load_again(folder):
    results = fr.load(folder)
    assert results.runs.equals(fr.run(**JOB).runs)
    assert results.runs["failed"].to_pylist() == [False] * 8
    assert len(results.summary()) == 1


def test_reports_and_exports_are_written(folder, tmp_path):
    fastrl("report", folder, "--out", tmp_path / "report.html")
    assert "r_max" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for name in ("runs.csv", "runs.parquet"):
        fastrl("export", folder, tmp_path / name)
        assert (tmp_path / name).stat().st_size


def test_a_gymnasium_task_is_saved_and_solved(tmp_path):
    mdp = fr.envs.make("FrozenLake-v1", gamma=0.9)
    mdp.save(tmp_path / "lake.csv")
    assert fr.solve(fr.MDP.load(tmp_path / "lake.csv")).v[0] == pytest.approx(0.068891, abs=1e-6)
    assert "0.06889" in fastrl("solve", "--env", tmp_path / "lake.csv")


def test_a_users_agent_compiles():
    steps = fr.trace(JOB["envs"], Repeater(), steps=20)
    np.testing.assert_array_equal(steps["action"], 0)


def test_other_backends_give_the_same_runs(folder):
    from distributed import Client

    expected = fr.load(folder).runs
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert fr.run(**JOB).runs.equals(expected)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    with Client(n_workers=1, **local), joblib.parallel_config(backend="dask"):
        assert fr.run(**JOB).runs.equals(expected)
