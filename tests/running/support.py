"""What the tests of sweeps share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import fastrl as fr
from fastrl.simulation.simulation import Simulation

ROOT = Path(__file__).parents[2]
P = [[[1, 0], [0.2, 0.8]], [[0, 1], [0.6, 0.4]]]
R = [[1, 0], [2, 3]]
T = fr.MDP(P, R, 0.9, label="T")
Q = fr.agents.QLearning


@contextmanager
def counting():
    """A list that gathers the seed of each run computed in this process."""
    seeds, original = [], Simulation.run_for

    def run(self, batch, cells):
        made = original(self, batch, cells)
        seeds.extend(int(seed) for _ in cells for seed in batch)
        return made

    with mock.patch.object(Simulation, "run_for", run):
        yield seeds


def assert_same(got, expected):
    assert got.runs.equals(expected.runs)
    assert got.curves.equals(expected.curves)
    for mine, theirs in zip(got.cells, expected.cells, strict=True):
        assert mine.settings == theirs.settings
        for name in theirs.settings["keep"]:
            np.testing.assert_array_equal(mine.array(name), theirs.array(name))


def labels(results):
    return [(cell.runs["env"][0].as_py(), cell.runs["agent"][0].as_py()) for cell in results.cells]


def python(*arguments, **options):
    """Start Python in the repository, with its output piped."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, **options
    )
