import inspect
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

import fastrl as fr
import fastrl.reproduce
from fastrl.cli import app
from fastrl.results.report import page

SMALL = "run --env reset_chain:n_states=3 --agent q_learning --seeds 3"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(page, "PIXELS_PER_INCH", 20)
    monkeypatch.chdir(tmp_path)


def call(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def parsed(line):
    return json.loads(call(f"{line} --json").stdout, parse_constant=pytest.fail)


def python(*arguments):
    path = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | {"PYTHONPATH": path}, **pipes
    )


def test_the_demo_prints_and_saves():
    printed = call("demo").stdout
    assert max(map(len, printed.splitlines())) <= 80
    runs = pd.read_feather("fastrl-demo/runs.arrow")
    labels = ["R-MAX", "Delayed Q", "Q-learning"]
    assert runs["agent"].unique().tolist() == labels
    assert all(label in printed for label in labels)
    assert (runs.groupby("agent")["loss"].mean() < 0.1).all()  # Each of them learns the task.


def test_a_gymnasium_task_gives_what_python_does():
    call(
        "run --env Taxi-v4:is_rainy=true --agent r_max:m=20 --agent delayed_q:m=5,epsilon1=0.1 "
        "--agent q_learning --gamma 0.9 --seeds 2 --steps 4_000 --out results/taxi"
    )
    taxi = fr.MDP.from_gymnasium("Taxi-v4", gamma=0.9, is_rainy=True)
    agents = [fr.agents.RMax(m=20), fr.agents.DelayedQ(m=5, epsilon1=0.1), fr.agents.QLearning()]
    expected = fr.run(taxi, agents, seeds=2, steps=4000)
    for name in ("runs", "curves"):
        found = pd.read_feather(f"results/taxi/{name}.arrow")
        frame = getattr(expected, name).to_pandas()
        pd.testing.assert_frame_equal(found.astype(frame.dtypes), frame)


def test_every_keyword_of_run_has_an_option():
    found = parsed(
        "run --env 'bandit:means=[0.9,0.2],gamma=0.5' --gamma 0.1 --agent 'r_max:m=[1,2]' "
        "--steps 1e3 --episodes 2_0 --until settled --horizon 5 --epsilon .1,.2 --seeds 3:5 "
        "--keep q,visits --keep policy --no-leap --n-jobs 1 --no-progress --out here "
        "--checkpoints 1,20 --criterion discounted --record q_error,loss"
    )
    assert found["settings"] == {
        "steps": 1000,
        "episodes": 20,
        "until": "settled",
        "horizon": 5,
        "epsilon": [0.1, 0.2],
        "checkpoints": [1, 20],
        "keep": ["q", "policy", "visits"],
        "leap": False,
        "criterion": "discounted",
        "record": ["loss", "q_error"],
    }
    cells = [(row["agent_m"], row["gamma"], row["n_actions"]) for row in found["summary"]]
    assert cells == [(1, 0.5, 2)] * 2 + [(2, 0.5, 2)] * 2
    assert found["summary"][0]["sample_complexity_high"] == "inf"
    assert set(fr.load(found["out"]).runs["seed"].to_pylist()) == {3, 4}
    keywords = list(inspect.signature(fr.run).parameters)[2:]
    assert all(f"--{name.replace('_', '-')} " in call("run --help").stdout for name in keywords)


def test_options_override_an_experiment_file(tmp_path):
    (tmp_path / "e.toml").write_text(
        'seeds = 2\nsteps = 9\nleap = false\n[[env]]\nname = "reset_chain"\nn_states = [3, 4]\n'
        '[[agent]]\nname = "q_learning"\n'
    )
    found = parsed("run e.toml --steps 5 --checkpoints 0")
    assert [(row["n_states"], row["runs"]) for row in found["summary"]] == [(3, 2), (4, 2)]
    assert [found["settings"][name] for name in ("steps", "leap", "checkpoints")] == [5, False, 0]


def test_a_users_own_agent(tmp_path):
    (tmp_path / "my_file.py").write_text(
        "import fastrl as fr\n"
        "class Stubborn(fr.Agent):\n"
        "    arm: int = 0\n"
        "    def observe(self, s, a, r, s2, done, rng):\n"
        "        pass\n"
        "    def action(self, s):\n"
        "        return self.arm\n"
    )
    line = "run --env 'bandit:means=[0,1]' --seeds 2 --steps 9 --agent my_file.py:Stubborn:arm="
    assert [row["reward_mean"] for row in parsed(f"{line}[0,1]")["summary"]] == [0, 9]
    assert "Stubborn" in call(f"{line}2", 2).stderr


def test_a_scheduler_does_the_runs():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False}
    no_pages = {"dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local, **no_pages) as cluster:
        remote = parsed(f"{SMALL} --steps 50 --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count > 0
    assert remote == parsed(f"{SMALL} --steps 50")


def test_report_and_export_merge_folders_and_leave_them_usable(tmp_path):
    call(f"{SMALL} --steps 20 --out a")
    call(f"{SMALL} --steps 20 --out b --seeds 3:5")
    assert "5 runs a cell" in call("report a b").stdout
    assert "<img" in (tmp_path / "a" / "report.html").read_text("utf-8")
    assert len(pd.read_parquet(parsed("export a b runs.parquet")["path"])) == 5
    call(f"{SMALL} --steps 30 --out a")
    call("export a all.csv --all --table summary")
    assert pd.read_csv("all.csv")["steps_mean"].tolist() == [20, 30]


def test_solve(tmp_path):
    (tmp_path / "m.csv").write_text(
        "state,action,next_state,probability,reward\n[b]x,go,y,1,0\n[b]x,stay,[b]x,1,.1\ny,stay,y,1,1\n"
    )
    lines = [line.split() for line in call("solve --env m.csv --gamma 0.9").stdout.splitlines()]
    assert ["[b]x", "go", "9"] in lines and ["y", "stay", "10"] in lines
    found = parsed("solve --env m.csv:gamma=0.5 --method policy_iteration")
    assert found["v"] == pytest.approx([1, 2]) and found["q"][1][0] == "-inf"
    assert parsed("solve --env m.csv --gamma 1 --horizon 3")["start_value"] == 2
    assert parsed("solve --env m.csv --gamma 1 --horizon 3 --final 0,10")["start_value"] == 12
    assert parsed("solve --env m.csv --criterion average")["gain"] == [1, 1]
    lines = [
        line.split() for line in call("solve --env m.csv --criterion average").stdout.split("\n")
    ]
    assert ["[b]x", "go", "1", "-1"] in lines and ["state", "action", "gain", "bias"] in lines
    assert "12 more states" in call("solve --env reset_chain --rows 3").stdout


def test_list():
    found, printed = parsed("list"), call("list").stdout
    registries = fr.envs.ENVIRONMENTS, fr.agents.AGENTS, fastrl.reproduce.REPRODUCTIONS
    for entries, registry in zip(found.values(), registries, strict=True):
        assert {entry["name"] for entry in entries} == set(registry)
        assert all(entry["description"] and f"\n{entry['name']} " in printed for entry in entries)
    assert max(map(len, printed.splitlines())) <= 80
    assert list(parsed("list agents")) == ["agents"]


def test_reproduce(monkeypatch, tmp_path):
    assert parsed("reproduce 6.6 --out figures")["passed"]
    assert list(tmp_path.glob("figures/*6.6.png"))
    failing = SimpleNamespace(passed=False, summary=lambda: "A check failed.")
    monkeypatch.setattr(fastrl.reproduce, "reproduce", lambda *_, **__: failing)
    assert "A check failed." in call("reproduce --all", 1).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --env rest_chain --agent r_max --steps 5", "Did you mean 'reset_chain'"),
        ("run --env fork --agent rmax --steps 5", "Did you mean 'r_max'"),
        ("run --env fork --agent r_max:epsilon=1 --steps 5", "Did you mean 'epsilon1'"),
        ("run --env fork --agent r_max:m=five --steps 5", "m must be a whole number"),
        ("run --env fork --agent r_max:m=5,20 --steps 5", "key=[1,2]"),
        ("run --env fork --agent missing.py:Mine --steps 5", "missing.py"),
        ("run --env Taxy-v4 --agent r_max --steps 5", "Taxi"),
        ("run --env missing.csv --gamma .9 --agent r_max --steps 5", "missing.csv"),
        ("run --env fork --steps 5", "--agent"),
        ("run missing.toml", "missing.toml"),
        ("run missing.toml --gamma 0.9", "Set the environments and gamma in missing.toml"),
        (SMALL, "needs a budget"),
        (f"{SMALL} --steps 1.5", "steps must be a whole number"),
        (f"{SMALL} --steps 1e400", "steps must be"),
        (f"{SMALL} --steps 5 --seeds 5:5", "empty range"),
        (f"{SMALL} --steps 5 --seeds 1e15", "fewer seeds"),
        (f"{SMALL} --steps 5 --gamma 2", "gamma must be"),
        (f"{SMALL} --steps 5 --keep visit", "Did you mean 'visits'"),
        (f"{SMALL} --step 5", "--steps"),
        ("solve --env forest --gamma 1", "not finite"),
        ("solve --env forest --gamma .5,.6", "one environment"),
        ("report nowhere", "not a folder of results"),
        ("reproduce 6.77", "Did you mean '6.7'"),
        ("reproduce", "--all"),
        ("list agent", "Did you mean 'agents'"),
        ("rnu", "run"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    result = call(line, 2)
    assert message in result.stderr and result.stderr.lower().count("error:") == 1
    assert not result.stdout


def test_the_traceback_can_be_asked_for():
    with pytest.raises(ValueError, match="needs a budget"):
        call(f"--traceback {SMALL}")


def test_a_warning_is_one_line_beside_the_json():
    result = call("run --env fork --agent r_max --steps 5 --seeds 1 --epsilon 99 --json")
    assert "fastrl: warning: " in result.stderr and ".py" not in result.stderr
    assert json.loads(result.stdout)["summary"][0]["mistakes_mean"] == 0


@pytest.mark.parametrize("argument", ["--help", "--version", "list"])
def test_help_and_list_load_nothing_heavy(argument):
    process = python("-X", "importtime", "-m", "fastrl", argument)
    printed, imports = process.communicate()
    assert process.returncode == 0 and printed
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "scipy", "matplotlib", "gymnasium", "joblib"}


@pytest.mark.skipif(sys.platform == "win32", reason="It sends SIGINT.")
def test_ctrl_c(tmp_path):
    with python("-m", "fastrl", *f"{SMALL} --steps 1e14 -j 1 --out here".split()) as process:
        try:
            while process.poll() is None and not (tmp_path / "here" / "experiment.json").exists():
                time.sleep(0.1)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    # CPython ends by the signal itself if it came inside `exec`. A shell shows 130 for both.
    assert process.returncode in (130, -signal.SIGINT)
    assert "interrupted" in errors and "resume" in errors and "Traceback" not in errors


def test_hardness_has_a_row_for_each_environment():
    line = "hardness --env jaksch_two_state:delta=[0.1,0.25] --criterion average"
    assert [row["diameter"] for row in parsed(line)] == pytest.approx([10, 4])
    assert "sum 1/gap" in call(line).stdout
    (row,) = parsed("hardness --env fork --gamma 1 --horizon 4 --no-diameter")
    assert (row["diameter"], row["bias_span"], row["min_gap"]) == (None, 4, 1)
