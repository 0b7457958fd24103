"""Odd but honest input: each case gives a right result or a clear error, and none hangs."""

import ctypes
import signal
import time

import numpy as np
import pytest
from numba.core.compiler import Compiler

import fastrl as fr
from fastrl_kernels.compiler.jit import entry
from tests.random_mdps import weakly_joined
from tests.running.support import P, Q, R, T

HUGE = fr.agents.RMax(m=10**12)


def runs(mdp, agent, **settings):
    return fr.run(mdp, agent, **{"seeds": 2, "epsilon": 0.1} | settings).runs


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"until": "settled", "leap": False}, ValueError, "too many to take one by one"),
        ({"episodes": 1, "horizon": 10**15}, ValueError, "too long for a table by stage"),
        ({"episodes": 1, "horizon": 10**15, "criterion": "discounted"}, ValueError, "horizon out"),
        ({"steps": 5, "epsilon": 10**400}, ValueError, "epsilon is too large"),
        ({"steps": np.True_}, TypeError, "steps must be a whole number"),
        ({"steps": 5, "leap": np.ones(2, bool)}, TypeError, "leap must be true or false"),
        ({"steps": 5, "keep": True}, ValueError, "Unknown array to keep"),
        ({"steps": 5, "keep": iter(["q"])}, TypeError, "keep must be a list"),
        ({"steps": 5, "checkpoints": iter([1])}, TypeError, "checkpoints must be a list"),
    ],
)
def test_what_cannot_work_is_refused(settings, error, words):
    with pytest.raises(error, match=words):
        runs(T, HUGE, **settings)


def test_numpy_values_serve_as_arguments():
    plain = {"steps": 200, "horizon": 4, "leap": True, "keep": ["q", "policy"], "epsilon": 0.5}
    kinds = np.uint8, np.int32, np.bool_, np.array, np.float32
    odd = {name: kind(plain[name]) for name, kind in zip(plain, kinds, strict=True)}
    first = runs(T, fr.agents.DelayedQ(m=5), **plain)
    assert runs(T, fr.agents.DelayedQ(m=np.int8(5)), **odd).equals(first)


def test_the_order_of_an_array_in_memory_has_no_effect():
    def run(order):
        p, r = (np.array(table, float, order=order) for table in (P, R))
        table = np.array([[True, False], [True, True]], order=order)
        agent = fr.agents.DelayedQ(initial_q=30 * r, exploration_table=table)
        return runs(fr.MDP(p, r, 0.9), agent, steps=500)

    assert run("F").equals(run("C"))


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_rewards_whose_sums_would_not_fit_are_refused(scale):
    with pytest.raises(ValueError, match="Scale the rewards"):
        runs(fr.MDP(P, np.multiply(R, scale), 0.9), HUGE, until="settled", epsilon=scale)


@pytest.mark.parametrize("scale", [2.0**-330, 2.0**330])
@pytest.mark.parametrize("agent", [fr.agents.DelayedQ(m=10**15), HUGE], ids=repr)
def test_rewards_at_the_limits_give_the_same_runs_and_intervals(agent, scale):
    def summary(unit):
        mdp = fr.MDP(P, np.multiply(R, unit), 0.9)
        results = fr.run(mdp, agent, seeds=4, until="settled", epsilon=0.1 * unit)
        row = results.summary().to_pylist()[0]
        return row["mistakes_mean"], row["reward_high"] / unit, row["regret_low"] / unit

    assert summary(scale) == summary(1.0)


@pytest.mark.parametrize("kind", [fr.agents.DelayedQ, fr.agents.RMax])
def test_a_run_that_must_leap_and_cannot_ends(kind):
    large = weakly_joined(2000, 1e-8)  # It mixes slowly, and fills in under elimination.
    results = fr.run(large, kind(m=10**10), seeds=1, until="settled", epsilon=0.1)
    assert results.runs["status"].to_pylist() == ["cannot_leap"]
    assert results.summary()["unfinished"].to_pylist() == [1]
    bounded = runs(large, kind(m=10**10), seeds=1, until="settled", steps=2 * 10**6)
    assert bounded["status"].to_pylist() == ["budget"]


def test_the_largest_budget_is_met_and_is_no_overflow():
    assert set(runs(T, HUGE, steps=2**62)["status"].to_pylist()) == {"budget"}


@pytest.mark.parametrize("kind", [Q, fr.agents.DelayedQ, fr.agents.RMax])
def test_a_table_that_cuts_off_the_goal_gives_an_endless_episode(kind):
    agent = kind(exploration_table=np.tile([True, False, False, False], (9, 1)))
    status = runs(fr.envs.gridworld(3, gamma=0.9), agent, episodes=5)["status"]
    assert set(status.to_pylist()) == {"endless_episode"}


def test_ctrl_c_in_a_callback_of_the_compiler_is_not_lost(monkeypatch):
    def compile_slowly(compiler, function):
        ctypes.CFUNCTYPE(None)(lambda: signal.default_int_handler(signal.SIGINT, None))()
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(Compiler, "compile_extra", compile_slowly)
    with pytest.raises(KeyboardInterrupt):
        entry(lambda: None, cache=False)()
