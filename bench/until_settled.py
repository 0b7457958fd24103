"""Time runs at their theorem's m until they settle, here or with the code of an earlier commit."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import fastrl as fr

Job = tuple[str, int, int]  # The agent's class, and the Garnet's states and seed.


def settle(agent: str, n_states: int, seed: int) -> float:
    """The CPU seconds of one run on a Garnet with four actions and five successors, once warm."""
    for size in 5, n_states:
        mdp = fr.envs.garnet(size, 4, 5, seed, gamma=0.9)
        learner, began = getattr(fr.agents, agent)(delta=0.05), time.process_time()
        runs = fr.run(mdp, learner, seeds=1, epsilon=0.1, until="settled", n_jobs=1).runs
        if runs["status"].to_pylist() != ["settled"]:
            raise RuntimeError(f"{agent} did not settle on {size} states.")
    return time.process_time() - began


def settle_at(commit: str, jobs: list[Job]) -> list[float] | None:
    """`settle` in a process that imports that commit's code. None if git cannot give the commit."""
    command = ["git", "archive", commit, "fastrl", "kernels"]
    try:
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    except (OSError, subprocess.CalledProcessError):
        return None
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        env = os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(Path(folder, "kernels"))])}
        command = [sys.executable, "-P", __file__, json.dumps(jobs)]
        source, times = json.loads(subprocess.check_output(command, env=env))
        if not Path(source).is_relative_to(folder):
            raise RuntimeError(f"The process for {commit} imported {source}.")
    return times


if __name__ == "__main__":
    print(json.dumps([fr.__file__, [settle(*job) for job in json.loads(sys.argv[1])]]))
