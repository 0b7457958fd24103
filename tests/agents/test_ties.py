"""The three rules for ties: what each agent does under them, and that scores stay exact."""

import os

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.agents import DelayedQ, QLearning, RMax
from fastrl.simulation.settings import criterion_for
from tests.twins import core_agents as twins

GREEDY = {name: kind for name, kind in fr.agents.AGENTS.items() if "ties" in kind().parameters}
ARMS = fr.MDP([[[1]] * 3], [[1, 0.5, 0]], 0.5)


def fork(left, right):
    """State 0 leads to state 1 or 2, which pay so much a step for ever."""
    transitions = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    return fr.MDP(transitions, [[0, 0], [left, left], [right, right]], 0.5)


def test_defaults_and_bad_rules():
    for kind in GREEDY.values():
        assert kind().ties == ("redraw" if "explore" in kind().parameters else "keep")
    assert {"softmax", "thompson", "fixed_policy"}.isdisjoint(GREEDY)
    assert {"r_max", "delayed_q", "ucbvi", "ucrl2", "psrl", "ucb1", "e3"} <= GREEDY.keys()
    with pytest.raises(ValueError, match="redraw"):
        RMax(ties="random")


@pytest.mark.nojit
@pytest.mark.skipif("NUMBA_DISABLE_JIT" not in os.environ, reason="Each case compiles a loop.")
@pytest.mark.parametrize(
    "name", sorted(GREEDY.keys() - {"psrl", "rlsvi"})
)  # Their draws never tie.
def test_every_agent_starts_by_its_rule(name):
    """All values start equal. The first step is a mistake unless it surely takes the best arm."""
    kind, found = GREEDY[name], {}
    given = {"explore": 0} if "explore" in kind().parameters else {}
    if name == "adaptive_rtdp":
        given["temperature"] = None
    for ties in "first", "keep", "redraw":
        settings = {"steps": 1, "epsilon": 0.01, "keep": "visits", **criterion_for(kind)}
        results = fr.run(ARMS, kind(ties=ties, **given), seeds=24, n_jobs=1, **settings)
        found[ties] = results.array("visits").sum(axis=(0, 1)), np.array(results.runs["mistakes"])
    assert found["first"][0].tolist() == [24, 0, 0] and not found["first"][1].any()
    assert found["keep"][0].all() and not found["keep"][1].all()
    assert found["redraw"][0].all()
    assert found["redraw"][1].all() or kind.one_state


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [DelayedQ(ties="redraw"), QLearning(ties="keep"), fr.agents.MVP(scale=1e-3, ties="redraw")],
    ids=str,
)
def test_mistakes_are_those_of_the_stated_policy(agent):
    fr.check_agent(agent)


@pytest.mark.slow
@pytest.mark.parametrize("n_actions", [3, 30])
def test_first_is_numpys_argmax(n_actions):
    mdp = fr.envs.garnet(3, n_actions, 2, gamma=0.5)
    agent = DelayedQ(m=2, epsilon1=0.01, v_max=2, ties="first")
    twin = twins.DelayedQ(np.full((3, n_actions), 2.0), 0.5, 0, 2, 0.01)
    for t, step in enumerate(fr.trace(mdp, agent, steps=2000).to_pylist(), 1):
        assert step["action"] == twin.q[step["state"]].argmax()
        twin.observe(t, *step.values())


@pytest.mark.slow
def test_redrawn_ties_are_independent_and_uniform():
    def repeats(ties):
        taken = fr.trace(ARMS, DelayedQ(m=10**6, ties=ties), steps=9001)["action"].to_numpy()
        return stats.chisquare(np.bincount(3 * taken[:-1] + taken[1:], minlength=9)).pvalue

    assert repeats("redraw") > 1e-3 > repeats("keep")


@pytest.mark.slow
def test_a_run_settles_on_a_mixture_only_when_no_tied_action_learns():
    """Delayed Q-learning never lowers an action that is worth v_max, so both stay tied."""
    equal = fr.MDP([[[1], [1]]], [[1, 1]], 0.5)
    agent = DelayedQ(m=50, epsilon1=0.01, v_max=2, ties="redraw")
    with pytest.warns(match="Every policy"):
        results = fr.run(equal, agent, until="settled", epsilon=0.1, seeds=20, keep="visits")
    assert set(results.runs["status"].to_pylist()) == {"settled"}
    assert (results.array("visits").min(axis=2) == 50).all()


@pytest.mark.slow
def test_a_settled_mixture_is_judged_as_a_mixture():
    """A large epsilon1 stops every update, so the agent pulls a bad arm one time in three."""
    agent = DelayedQ(m=5, epsilon1=1, v_max=2, ties="redraw")
    for epsilon, fails in (
        (0.99, True),
        (1.01, False),
    ):  # The mixture is worth 1, and the best arm 2.
        runs = fr.run(ARMS, agent, until="settled", epsilon=epsilon, seeds=20).runs.to_pydict()
        assert runs["status"] == ["settled"] * 20 and runs["failed"] == [fails] * 20
        assert runs["mistakes"] == [steps * fails for steps in runs["steps"]]


@pytest.mark.slow
def test_settling_follows_every_tied_action():
    """Both ways out of state 0 stay tied, and the run must learn the one that it takes."""
    agent = DelayedQ(m=5, epsilon1=1, v_max=2, ties="redraw")
    results = fr.run(fork(1, 0.5), agent, until="settled", epsilon=0.1, seeds=40, keep="visits")
    visits = results.array("visits")
    assert set(results.runs["status"].to_pylist()) == {"settled"}
    assert (visits[:, 1:].min(axis=2).max(axis=1) == 5).all() and visits[:, 0].any(axis=0).all()
