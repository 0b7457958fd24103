"""A loop that is specialised for a shape of task gives the runs of the general one."""

import pytest

import fastrl as fr
from fastrl.agents import DelayedQ, QLearning
from fastrl.simulation import loops
from fastrl_kernels.compiler.jit import DISABLED
from tests.random_mdps import random_mdp
from tests.running.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


@pytest.fixture(autouse=True)
def no_steps_yet(monkeypatch):
    monkeypatch.setattr(loops, "_STEPS", type(loops._STEPS)())
    monkeypatch.setattr(loops, "_IN_USE", set())


def compare(monkeypatch, mdp, agent, after, large, **given):
    """Returns the shape for which the second call was specialised, after so many steps."""
    general = fr.run(mdp, agent, n_jobs=1, **given)
    assert not loops._IN_USE
    monkeypatch.setattr(loops, "ASK_AFTER", after)
    monkeypatch.setattr(loops, "COMPILE_AFTER", after)
    monkeypatch.setattr(loops, "LARGE_BYTES", 1 if large else 2**60)
    assert_same(fr.run(mdp, agent, n_jobs=1, **given), general)
    ((_, shape),) = loops._IN_USE
    return shape


@pytest.mark.slow
def test_a_run_moves_to_the_specialised_loop_as_it_goes(monkeypatch):
    mdp, given = fr.envs.garnet(7, 3, 1), {"seeds": 9, "steps": 5000}
    shape = compare(monkeypatch, mdp, QLearning(), 1000, False, **given)
    assert shape == loops.Shape(3, True, may_end=False, one_outcome=True, prefetches=False)


@pytest.mark.slow
def test_stepping_in_phases_keeps_scores_episodes_and_leaps(monkeypatch):
    grid = fr.envs.gridworld(4)
    allowed = grid.allowed.copy()
    allowed[:4, 0] = False
    given = {"seeds": 9, "until": "settled", "epsilon": [0.1, 1], "keep": ("q", "visits")}
    mdp, agent = grid.replace(allowed=allowed), DelayedQ(m=3000, epsilon1=0.1)
    shape = compare(monkeypatch, mdp, agent, 1000, True, **given)
    assert shape.prefetches and shape.may_end and not shape.all_allowed


@pytest.mark.nojit
@pytest.mark.skipif(not DISABLED, reason="It would compile.")
@pytest.mark.parametrize("seed", range(12))
def test_no_shape_changes_a_run(monkeypatch, seed):
    given = {"seeds": 2, "steps": 60, "horizon": 5 if seed % 3 == 0 else None}
    shape = compare(monkeypatch, random_mdp(seed), QLearning(), 0, seed % 2, **given)
    assert shape.prefetches == seed % 2


@pytest.mark.nojit
@pytest.mark.skipif(not DISABLED, reason="It would compile.")
@pytest.mark.parametrize("seed", range(4))
def test_no_shape_changes_a_run_with_a_generative_model(monkeypatch, seed):
    agent = fr.agents.SynchronousQ()
    compare(monkeypatch, random_mdp(seed), agent, 0, False, seeds=2, steps=60, keep="q")
