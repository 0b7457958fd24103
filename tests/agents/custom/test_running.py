"""Users' agents in the loop, and the contract suite on broken ones."""

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from bench.own_agents import CopyOfQLearning
from fastrl.agents.compiling import building
from fastrl.agents.toolkit import HERE, AgentError
from fastrl.running.contract import ContractError
from fastrl_kernels.engine.adapter import Adapter
from tests.agents.custom.samples import Batches, Boltzmann
from tests.random_mdps import random_mdp

GARNET = fr.envs.garnet(5, 3, 2, gamma=0.8)
MEASURES = ["steps", "episodes", "reward", "regret", "loss", "mistakes"]

pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


def run(mdp, agent, **settings):
    return fr.run(mdp, agent, **{"seeds": 5, "steps": 300, "epsilon": 0.1, **settings})


@pytest.mark.nojit
@pytest.mark.parametrize("seed", range(6))
def test_a_copy_of_q_learning_gives_the_same_runs(seed):
    mine, built_in = (
        run(random_mdp(seed), kind(alpha=0.5), seeds=2, steps=100, keep="q")
        for kind in (CopyOfQLearning, fr.agents.QLearning)
    )
    assert mine.runs.select(MEASURES).equals(built_in.runs.select(MEASURES))
    np.testing.assert_array_equal(mine.array("q"), built_in.array("q"))
    assert mine.runs["agent_alpha"].to_pylist() == [0.5, 0.5]


@pytest.mark.parametrize("kind", [CopyOfQLearning, Batches, Boltzmann])
@pytest.mark.slow
def test_sound_agents_keep_the_contract(kind):
    fr.check_agent(kind)


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("silent", ContractError, "changes its policy without saying so"),
        (
            "strays",
            AgentError,
            "Batches.act took action . in state 0, off the policy that it states",
        ),
        ("settles", ContractError, "changes its policy after it has settled"),
        ("forbidden", AgentError, "Batches.act gave action 0, which is not allowed in state 0"),
    ],
)
def test_the_contract_catches_a_broken_agent(fault, error, words):
    with pytest.raises(error, match=words):
        fr.check_agent(Batches(fault=fault), learns=False)


@pytest.mark.parametrize("judged", [{"horizon": 5}, {"criterion": "average"}])
@pytest.mark.slow
def test_the_contract_holds_under_each_criterion(judged):
    fr.check_agent(Batches, **judged)
    with pytest.raises(ContractError, match="changes its policy without saying so"):
        fr.check_agent(Batches(fault="silent"), **judged)


def test_the_contract_catches_an_absorb_that_ignores_its_count():
    with pytest.raises(ContractError, match="learns something else from `absorb`"):
        fr.check_agent(Batches(m=5, fault="miscounts"), learns=False)


def test_the_contract_catches_a_straying_agent_that_is_not_checked_as_it_runs(monkeypatch):
    monkeypatch.setattr(building, "Adapter", lambda *args: Adapter(*args[:-1], False))
    with pytest.raises(ContractError, match="leaves the policy that it states"):
        fr.check_agent(Batches(fault="strays"))


def test_the_contract_catches_an_agent_that_does_not_learn():
    with pytest.raises(ContractError, match="has not halved the loss"):
        fr.check_agent(Batches(m=10**6))


def test_the_contract_catches_global_randomness():
    class Unseeded(Boltzmann):
        def act(self, s, rng):
            return np.random.randint(2)  # noqa: NPY002

    with pytest.raises(AgentError, match=r"does not follow the run's seed(.|\n)*randint\(2\)"):
        fr.check_agent(Unseeded)


@pytest.mark.parametrize(
    ("fault", "words", "line"),
    [
        ("1", "IndexError: index is out of bounds", "self.count[s, a + 100] += 1"),
        ("2", "IndexError: index is out of bounds", "return table[s, a]"),
        ("3", "IndexError: index is out of bounds", "self.q.write(s, -1, 0.0, rng)"),
        ("4", "takes finite values", "self.q.write(s, a, np.nan, rng)"),
        ("5", "cannot be given another array", "self.total = self.total[:1]"),
        ("6", "needs n from 1", "rng.integers(0)"),
        ("7", "returned 8, which is not news", "def observe(self, s, a, r, s2, done, rng):"),
    ],
)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fault_at_run_time_names_its_line(fault, words, line, n_jobs):
    with pytest.raises(AgentError, match=words) as caught:
        run(GARNET, Batches(fault=fault), n_jobs=n_jobs)
    _, file, source = str(caught.value).splitlines()
    assert "samples.py" in file and source.strip() == line


def test_chances_must_sum_to_one():
    with pytest.raises(AgentError, match=r"chances that sum to 0\.[45]"):
        run(GARNET, Boltzmann(scale=0.5))


def test_it_settles_and_leaps():
    mdp = fr.envs.bandit([0.5, 0.501], gamma=0.5)
    runs = run(mdp, Batches(m=10**10, rounds=20), steps=None, until="settled", epsilon=1e-4).runs
    assert set(runs["status"].to_pylist()) == {"settled"} and not any(runs["loss"].to_pylist())
    assert min(runs["steps"].to_pylist()) >= 2 * 10**11


def test_the_random_helpers_have_their_laws():
    mdp = fr.envs.bandit([0.5] * 8)
    draws = run(mdp, Boltzmann(), seeds=4000, steps=1, keep="q").array("q")[:, 0].T
    laws = {0: stats.uniform(), 2: stats.norm(), 3: stats.gamma(0.3), 4: stats.gamma(4)}
    for row, law in (laws | {5: stats.beta(0.5, 2)}).items():
        assert stats.kstest(draws[row], law.cdf).pvalue > 0.001
    assert stats.kstest(draws[4], stats.gamma(4.5).cdf).pvalue < 0.001
    for row, weights in {1: [1, 1, 1], 6: [0, 3, 1, 0, 0, 3], 7: [0, 1, 0, 0, 0, 1]}.items():
        shares = np.bincount(draws[row].astype(int)) / 4000
        np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)


@pytest.mark.nojit
def test_an_agent_with_no_stated_policy_and_a_hook_for_episodes():
    class Counter(fr.Agent):
        def setup(self, task):
            self.episodes, self.paid = 0, False

        def begin_episode(self, s, rng):
            self.episodes += 1

        def act(self, s, rng):
            return rng.integers(2)

        def q_value(self, s, a):
            return self.episodes * a * self.paid

        def observe(self, s, a, r, s2, done, rng):
            if r > 0:
                self.paid = True
                return HERE

    mdp = fr.envs.bandit([0, 1], bernoulli=False)
    results = run(mdp, Counter(), steps=29, horizon=3, epsilon=None, keep="q")
    assert (results.array("q") == [0, 10]).all() and not any(results.runs["loss"].to_pylist())


def test_stored_results_resume_and_give_the_agent_back(tmp_path):
    agent = Batches(m=3)
    first = run(GARNET, agent, out=tmp_path)
    assert run(GARNET, agent, out=tmp_path).runs.equals(first.runs)
    assert fr.load(tmp_path).agent("batches:m=3") == agent
