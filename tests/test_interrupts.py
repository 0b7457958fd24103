"""Ctrl-C reaches compiled loops. A loop that did not hear it would never end."""

import _thread
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastrl as fr
from fastrl import multitask
from fastrl.criteria import Discounted
from fastrl_kernels.compiler.interrupts import (
    WORK_BETWEEN_POLLS,
    Stopped,
    check_interrupt,
    stop_when,
)
from fastrl_kernels.compiler.jit import entry, noalloc_kernel
from fastrl_kernels.components import policy_iteration
from fastrl_kernels.hooks import MIXED
from fastrl_kernels.leaping.leap import leap, new_leaper
from fastrl_kernels.scoring.scorer import mistake_level
from tests.random_mdps import weakly_joined

FOREVER = 2**62


@noalloc_kernel
def _count(sweeps, work, progress):
    for _ in range(sweeps):
        check_interrupt(work)
        progress[0] += 1


def _kernel(sweeps, work, progress):
    _count(sweeps, work, progress)
    return progress[0]


kernel = entry(_kernel, cache=False)


def count(sweeps, work=1000):
    return kernel(sweeps, work, np.zeros(1, np.int64))


@pytest.mark.nojit
def test_the_main_thread_hears_ctrl_c_and_later_calls_work():
    count(1)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        count(FOREVER)
    assert count(100, WORK_BETWEEN_POLLS) == 100


@pytest.mark.nojit
def test_only_the_thread_that_is_asked_stops():
    def stopping():
        with stop_when(lambda: True):
            count(FOREVER)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(Stopped):
            pool.submit(stopping).result()
        with stop_when(lambda: True):
            assert pool.submit(count, 100, WORK_BETWEEN_POLLS).result() == 100


def test_python_is_called_once_for_so_much_work():
    polls = []
    with stop_when(lambda: polls.append(1)):
        count(10_000, WORK_BETWEEN_POLLS // 1000)
    assert 9 <= len(polls) <= 11


def test_a_kernel_from_the_disk_cache_stops(tmp_path):
    (tmp_path / "spin.py").write_text(
        "import numba\n"
        "from fastrl_kernels.compiler.interrupts import Stopped, check_interrupt, stop_when\n"
        "@numba.njit(cache=True, nogil=True)\n"
        "def spin():\n"
        "    for _ in range(2**62):\n"
        "        check_interrupt(1)\n"
        "try:\n"
        "    with stop_when(lambda: True):\n"
        "        spin()\n"
        "except Stopped:\n"
        "    print(sum(spin.stats.cache_hits.values()))\n"
    )
    command = [sys.executable, tmp_path / "spin.py"]
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert [int(subprocess.check_output(command, env=env)) for _ in range(2)] == [0, 1]


def ring(n_states, gamma):
    """Value iteration needs about 1 / (1 - gamma) sweeps on a periodic chain."""
    states = np.arange(n_states)
    return fr.MDP.from_columns(states, 0 * states, (states + 1) % n_states, 1.0, states % 2, gamma)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_solve_that_would_take_years(n_jobs):
    fr.solve(ring(4, 0.5), "value_iteration")
    mdps = [ring(300_000, 1 - 1e-12)] * 2
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        fr.solve(mdps, "value_iteration", n_jobs=n_jobs)
    assert fr.solve(ring(4, 0.5), "value_iteration").v[0] == pytest.approx(2 / 3)


def dense_mdp(n_states):
    moves = np.random.default_rng(0).dirichlet(np.ones(n_states), (n_states, 2))
    return fr.MDP(moves, moves[:, :, 0], 0.9)


LONG_CALLS = {
    "policy iteration": lambda: fr.solve(fr.envs.gridworld(150), "policy_iteration"),
    "modified": lambda: fr.solve(ring(1000, 0.9999), "modified_policy_iteration"),
    "gamma 1": lambda: fr.solve(fr.envs.gridworld(150, gamma=1)),
    "evaluation": lambda: fr.evaluate(fr.envs.gridworld(150), np.full((150**2, 4), 0.25)),
    "stages": lambda: fr.solve(dense_mdp(100), horizon=2000),
    "a policy's stages": lambda: fr.evaluate(dense_mdp(100), [0] * 100, horizon=2000),
    "average reward": lambda: fr.solve(fr.envs.garnet(50_000, 4, 1), criterion="average"),
    "BLAS": lambda: fr.solve(dense_mdp(200)),
    "hitting sets": lambda: multitask.minimum_hitting_set(
        np.random.default_rng(0).random((600, 120)) < 0.1
    ),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_each_planner_polls(name):
    with pytest.raises(Stopped), stop_when(lambda: True):
        LONG_CALLS[name]()


def test_the_scorer_polls_within_one_verdict():
    mdp = fr.envs.river_swim(3000, gamma=0.99999)
    criterion, uniform = Discounted(mdp), np.full((3000, 2), 0.5)
    gap = criterion.solution.v[0] - criterion.policy_values(uniform)[0]
    args = mdp.outcomes, criterion.new_scorer(gap), np.full(3000, MIXED, np.int32), uniform, 0
    with pytest.raises(Stopped), stop_when(lambda: True):
        mistake_level(*args)


@pytest.mark.parametrize("method", ["elimination", "odometer"])
def test_a_leap_polls_before_it_ends(method):
    mdp = weakly_joined(400, 1e-9) if method == "elimination" else fr.envs.garnet(50_000, 1, 5)
    outcomes, n = mdp.outcomes, mdp.n_states
    args = np.zeros(n, np.int32), np.full(n, 10**12), FOREVER, 0, FOREVER, FOREVER
    with pytest.raises(Stopped), stop_when(lambda: True):
        leap(outcomes, new_leaper(outcomes), *args, np.ones(4, np.uint64))


@pytest.mark.filterwarnings("ignore:.*Every policy")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "agent",
    [
        fr.agents.RMax(m=1, epsilon1=1),
        fr.agents.MoRMax(m=1, epsilon1=1),
        fr.agents.MBIEEB(m=1, epsilon1=1, bonus=0.2),
        fr.agents.PSRL(prior=1e-6, epsilon1=1),
    ],
    ids=repr,
)
def test_ctrl_c_stops_an_agents_plan_that_would_take_years(agent, n_jobs, monkeypatch):
    monkeypatch.setattr(policy_iteration, "_ORDINARY_GAMMA", 1.0)  # So that it only sweeps.

    def run(gamma, steps):
        fr.run(ring(51, gamma), agent, seeds=2, steps=steps, epsilon=1e9, leap=False, n_jobs=n_jobs)

    run(0.5, 100)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        run(1 - 1e-10, 10**12)
