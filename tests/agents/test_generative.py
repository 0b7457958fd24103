"""The learners with a generative model, against their twins and the binomial law."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastrl as fr
from fastrl.agents import PhasedQ, PlugIn, SpeedyQ, SynchronousQ, VarianceReducedQ
from tests.agents.test_by_stage import UNCOMPILED
from tests.random_mdps import random_mdp
from tests.twins import generative as twins

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*Every policy")]

ALLOWED = np.ones((9, 4), bool)
ALLOWED[:3, 0] = ALLOWED[::3, 2] = False
GRID = fr.envs.gridworld(3, gamma=0.7).replace(allowed=ALLOWED)
TASKS = [fr.envs.garnet(5, 3, 3, gamma=0.6), GRID, fr.envs.azar(2, 3, gamma=0.7)]
LEARNERS = [
    ("plug_in", {"m": 7}),
    ("synchronous_q", {"iterations": 9, "initial_q": 2.0}),
    ("speedy_q", {"iterations": 9, "initial_q": 2.0}),
    ("phased_q", {"m": 3, "phases": 4}),
    ("variance_reduced_q", {"epochs": 2, "scale": 0.01, "initial_q": 2.0}),
]


def run(mdp, agent, seeds=1, **given):
    given = {"until": "stopped", "checkpoints": 0, "keep": ("q", "policy")} | given
    return fr.run(mdp, agent, seeds=seeds, n_jobs=1, **given)


def samples(mdp, agent, **given):
    """The values of seed 0 when it draws one sample at a time, and those samples."""
    results = run(mdp, agent, leap=False, **given)
    steps = results.runs["steps"][0].as_py()
    return results.array("q")[0], fr.trace(mdp, agent, steps=steps + 5, **given)


def check_twin(mdp, name, parameters, horizon=None):
    q, taken = samples(mdp, fr.agents.make(name, **parameters), horizon=horizon)
    model = twins.Model(mdp, taken.to_pylist(), horizon)
    expected = getattr(twins, name)(model, **parameters)
    assert_allclose(q.ravel(), expected.ravel()[: q.size], rtol=1e-10, atol=1e-12)
    assert next(model.rows, None) is None


@pytest.mark.nojit
@pytest.mark.parametrize(("name", "parameters"), LEARNERS)
def test_each_learner_equals_its_twin(name, parameters):
    for mdp in TASKS:
        check_twin(mdp, name, parameters)


@pytest.mark.nojit
@UNCOMPILED
@pytest.mark.parametrize(("name", "parameters"), LEARNERS)
def test_each_learner_equals_its_twin_by_stage(name, parameters):
    check_twin(fr.envs.domingues(1, n_stages=4, gap=0.3), name, parameters, horizon=4)
    if name != "plug_in":
        check_twin(GRID, name, parameters, horizon=3)


@pytest.mark.nojit
@UNCOMPILED
@pytest.mark.parametrize("rule", [{"alpha": 0.3}, {"decay": 0.7}])
def test_the_other_step_sizes_equal_their_twin(rule):
    check_twin(GRID.replace(gamma=1), "synchronous_q", {"iterations": 9, **rule})


@pytest.mark.parametrize("judged", [{"horizon": 4}, {"criterion": "average"}, {}], ids=str)
def test_plug_in_solves_its_model_under_each_criterion(judged):
    """One sample a pair gives models with several closed classes."""
    shape = {"n_states": 6, "n_actions": 2, "start": 0}
    for seed, m in np.ndindex(6, 3):
        mdp = fr.envs.garnet(6, 2, 4, seed=seed, gamma=0.9999)
        q, taken = samples(mdp, PlugIn(m=1 + m), **judged)
        assert len(taken) == 12 * (1 + m)
        model = fr.MDP.estimate(taken, mdp.gamma, **shape)
        assert_allclose(q, fr.solve(model, **judged).q, rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("judged", [{"horizon": 3}, {"criterion": "average"}, {}], ids=str)
def test_plug_in_is_all_but_exact_with_many_samples(judged):
    ran, record = 0, () if judged.get("criterion") else "q_error"
    for mdp in map(random_mdp, range(40)):
        try:
            (found,) = run(mdp, PlugIn(m=10**15), record=record, **judged).runs.to_pylist()
        except ValueError as error:
            assert "one optimal gain" in str(error)
            continue
        size, ran = max(map(abs, mdp.reward_range)) / (1 - mdp.gamma) ** 2, ran + 1
        assert found["steps"] == 10**15 * mdp.outcomes.allowed.sum()
        assert max(found["loss"], found.get("q_error", 0)) <= 1e-5 * size, mdp.label
    assert ran >= 25


def test_under_the_average_reward_an_episode_leads_to_the_start():
    """Ending pays 1, but the start may be state 1, which takes two steps to leave."""
    end, back = [(1, 0, 1, True)], [(0.5, 0, 0, False), (0.5, 1, 0, False)]
    for slow, reward in itertools.product([0, 0.9, 1], [0.3, 0.345, 0.4]):
        outcomes = [[[(1, 0, reward, False)], end], [back, back]]
        mdp = fr.MDP.from_outcomes(outcomes, 1, start=np.array([1.0 - slow, slow]))
        policy = run(mdp, PlugIn(m=10**12), criterion="average").array("policy")[0]
        assert policy[0] == (1 / (1 + 2 * slow) > reward)


def test_plug_in_needs_no_discount():
    lake = fr.envs.make("FrozenLake-v1", gamma=1)
    assert run(lake, PlugIn(m=10**15), record="q_error").runs["q_error"][0].as_py() < 1e-5
    assert np.isfinite(run(fr.envs.gridworld(3, gamma=1), PlugIn(m=1), 20).array("q")[:, 0]).all()


def agrees(found, law):
    """Whether whole numbers pass a chi-squared test against a distribution, in 12 bins or fewer."""
    edges = np.unique(law.ppf(np.linspace(0, 1, 13)[1:-1]))
    edges = edges[edges < law.support()[1]]
    shares = np.diff(law.cdf(edges), prepend=0, append=1)
    seen = np.bincount(np.searchsorted(edges, found), minlength=shares.size)
    return stats.chisquare(seen, shares * len(found)).pvalue > 1e-3


@pytest.mark.parametrize("m", [2, 30, 10**12])
def test_plug_ins_error_on_a_loop_follows_the_binomial_law(m):
    gamma, p = 0.9, 0.6
    loop = fr.MDP.from_outcomes([[[(p, 0, 1, False), (1 - p, 0, 1, True)]]], gamma)
    q = run(loop, PlugIn(m=m), 3000).array("q").ravel()
    stays = np.round(m * (1 - 1 / q) / gamma)
    assert agrees(stays, stats.binom(m, p))
    assert not agrees(stays, stats.binom(m, p + 0.1 / m**0.5))


@pytest.mark.parametrize("agent", [PlugIn(m=10), PhasedQ(m=10, phases=1), SpeedyQ(iterations=1)])
def test_failures_on_two_arms_follow_the_binomial_law(agent):
    m, seeds = agent.parameters.get("m", 1), 20_000
    for means in [0.45, 0.55], [0.55, 0.45]:
        runs = run(fr.envs.bandit(means), agent, seeds, epsilon=0.05, keep=()).runs.to_pydict()
        best, worse = stats.binom(m, 0.55), stats.binom(m, 0.45).pmf(k := np.arange(m + 1))
        beaten, tied = worse @ best.cdf(k - 1), worse @ best.pmf(k)
        failed = sum(runs["failed"])
        assert stats.binomtest(failed, seeds, beaten + tied / 2).pvalue > 1e-3
        assert stats.binomtest(failed, seeds, beaten).pvalue < 1e-9
        assert set(zip(runs["failed"], runs["sample_complexity"], strict=True)) == {
            (False, 2 * m),
            (True, np.inf),
        }


def test_the_default_sizes_follow_from_the_run():
    mdp = TASKS[0]  # It has 15 pairs.

    def sizes(agent, *names, **given):
        (found,) = run(mdp, agent, **given).runs.to_pylist()
        return tuple(found[name if name in found else f"agent_{name}"] for name in names)

    assert sizes(PlugIn(), "m", "steps") == (100, 1500)
    assert sizes(PlugIn(), "m", "steps", "status", steps=1000) == (66, 990, "stopped")
    assert sizes(PhasedQ(), "phases", "m", steps=10**4) == (14, 47)  # 0.6^14 < 0.001 < 0.6^13
    promised = fr.theory.phased_q_parameters(15, 0.6, 0.1, 0.05, mdp.reward_range[1])
    assert sizes(PhasedQ(delta=0.05), "phases", "m", "steps", epsilon=0.1) == promised
    assert sizes(VarianceReducedQ(), "status", steps=10**5) == ("budget",)
    epochs, error = sizes(VarianceReducedQ(), "epochs", "q_error", epsilon=0.01, record="q_error")
    assert epochs == 8 and error < 0.01


@pytest.mark.parametrize(
    ("agent", "given", "message"),
    [
        (SynchronousQ(), {}, "never stops. Give it iterations, or the run steps"),
        (SpeedyQ(iterations=2), {"criterion": "average"}, "no form for the average criterion"),
        (SynchronousQ(iterations=2), {"gamma": 1}, "gamma below 1, or alpha or decay"),
        (PhasedQ(), {"gamma": 1}, "gamma below 1, or phases"),
        (PhasedQ(delta=0.1), {}, "needs the run's epsilon"),
        (PhasedQ(delta=0.1), {"horizon": 3, "epsilon": 1}, "needs the discounted criterion"),
        (VarianceReducedQ(), {}, "needs epochs, or the run's epsilon or steps"),
        (VarianceReducedQ(epochs=1), {"gamma": 0.9999}, "one by one"),
        (PlugIn(), {"episodes": 5}, "generative model, so it has no episodes"),
        (PlugIn(), {"checkpoints": "episode"}, "generative model, so it has no episodes"),
        (PlugIn(), {"record": "policy_loss"}, "states no policy"),
        (PlugIn(m=10**12), {"leap": False}, "too many to take one by one"),
        (PlugIn(by_stage=False), {"horizon": 3}, "always plans by stage"),
    ],
)
def test_what_cannot_be_done_is_refused(agent, given, message):
    settings = {name: value for name, value in given.items() if name != "gamma"}
    with pytest.raises(ValueError, match=message):
        run(GRID.replace(gamma=given.get("gamma", 0.9)), agent, **settings)
