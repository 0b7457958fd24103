"""An agent's code: what makes it a new cell, and how it gets to other processes."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import fastrl as fr

SOURCE = """
import numba
import numpy as np
import fastrl as fr

ARM, SHIFTS, OPTIONS = 0, np.array([0]), {"start": 0}

@numba.njit
def jitted():
    return 0

def helper(times=1):
    return times * (ARM + SHIFTS[0] + jitted())

class Fixed(fr.Agent):
    extra = 0

    def setup(self, task):
        self.start = OPTIONS["start"]

    def observe(self, s, a, r, s2, done, rng):
        pass

    def action(self, s):
        return self.start + self.extra + helper()
"""
BANDIT = fr.envs.bandit([0, 0.5, 1], bernoulli=False)


def defined(source=SOURCE):
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 0, np", "= 1, np"),
        ("array([0])", "array([1])"),
        ('"start": 0', '"start": 1'),
        ("return 0", "return 1"),
        ("times=1", "times=2"),
        ("times * (", "times + ("),
        ("extra = 0", "extra = 1"),
        ("extra = 0", "extra = 0; checked = False"),
        ("self.start + ", "self.start - "),
    ],
)
def test_an_edit_is_a_new_agent(old, new):
    assert defined(SOURCE.replace(old, new))["Fixed"]() != defined()["Fixed"]()


def test_comments_and_unused_globals_do_not_count():
    edited = f"# A remark.\nstart = extra = 5\n{SOURCE}"
    assert defined(edited)["Fixed"]() == defined()["Fixed"]()


@pytest.mark.slow
def test_a_changed_global_is_compiled_again_and_is_a_new_cell(tmp_path):
    scope, rewards = defined(), []
    agent = scope["Fixed"]()
    assert pickle.loads(pickle.dumps(agent)) == agent  # Which must not detach it from its globals.
    for scope["ARM"] in 0, 2, 0:
        results = fr.run(BANDIT, agent, seeds=1, steps=10, epsilon=0.1, out=tmp_path)
        rewards += results.runs["reward"].to_pylist()
    assert rewards == [0, 10, 0] and len(fr.load(tmp_path, all=True).cells) == 2


def python(folder, *arguments):
    """A new process, with the jit off to save its compiling."""
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path[1:] if path)
    env = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": paths}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    """An agent whose helpers lie in the files beside it."""
    (folder := tmp_path / "project").mkdir()
    (folder / "unused.py").write_text("def idle(): ...")
    (folder / "tuning.py").write_text("from unused import idle\nARM = 2\ndef arm(): return ARM")
    (folder / "mine.py").write_text(
        "import tuning\n" + SOURCE.replace("helper()", "helper() + tuning.arm()")
    )
    return folder


def test_the_command_line_and_results_without_the_code(project, tmp_path):
    env = "bandit:means=[0,0.5,1],bernoulli=false"
    command = (
        f"-m fastrl run --env {env} --agent project/mine.py:Fixed --seeds 2 --steps 10 --out r"
    )
    python(tmp_path, *command.split())
    (project / "tuning.py").write_text("def arm(): return 1")
    python(tmp_path, *command.split())
    results = fr.load(tmp_path / "r", all=True)
    assert sorted(results.runs["reward"].to_pylist()) == [5, 5, 10, 10]
    with pytest.raises(ValueError, match="a folder holds no code"):
        fr.load(tmp_path / "r").agent("fixed")


def test_workers_need_no_files(project, tmp_path):
    (tmp_path / "script.py").write_text("""
import shutil, sys
import fastrl as fr, joblib
from distributed import Client, LocalCluster

if __name__ == "__main__":
    sys.path.append("project")
    from mine import Fixed
    shutil.rmtree("project")

    class Local(Fixed):
        extra = -1

    def rewards():
        mdp = fr.envs.bandit([0, 0.5, 1], bernoulli=False)
        print(fr.run(mdp, [Fixed(), Local()], seeds=2, steps=10).runs["reward"].to_pylist())

    with joblib.parallel_config(backend="loky", n_jobs=2):
        rewards()
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster, Client(cluster):
        with joblib.parallel_config(backend="dask"):
            rewards()
            sys.modules["tuning"].ARM = 1
            rewards()
""")
    before, after = "[10.0, 10.0, 5.0, 5.0]", "[5.0, 5.0, 0.0, 0.0]"
    assert python(tmp_path, "script.py").splitlines() == [before, before, after]


def test_a_notebook_that_defines_it_again_and_again(tmp_path):
    show = "print(fr.run(fr.envs.bandit([0, .5, 1], False), agent, seeds=1, steps=10).runs[-1:]"
    show += ".to_pylist()[0]['reward'])"
    make = "agent = Fixed()"
    cells = [SOURCE, make, show, "def helper(): return 1", show]
    cells += [SOURCE.replace("extra = 0", "extra = 2"), make, show, SOURCE, make, show]
    script = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance(ipython_dir='.')\n"
        f"for cell in {cells!r}: shell.run_cell(cell).raise_error()"
    )
    assert python(tmp_path, "-c", script).split() == ["0.0", "5.0", "10.0", "0.0"]
