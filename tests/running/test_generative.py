"""Requests for samples: how they are drawn and cut, and what the results say of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastrl as fr
from fastrl.agents import PlugIn, QLearning, SynchronousQ
from fastrl.agents.toolkit import EVERY, AgentError
from fastrl.running.contract import ContractError
from tests.agents.test_by_stage import UNCOMPILED
from tests.agents.test_generative import agrees
from tests.twins.stream import Stream

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*Every policy")]

# The first pair's outcomes pay 1, 0 and 0.
ROW = [(0.3, 0, 1, False), (0.5, 1, 0, False), (0.2, 0, 0, True)]
TASK = fr.MDP.from_outcomes([[ROW, ROW], [ROW, [ROW[0], (0.7, 1, 2, False)]]], 0.5)


class Tally(fr.Agent):
    """Asks for the same again and again, and sums what it is given."""

    s: int = 0
    a: int = 0
    n: int = 1
    weighs: bool = True
    metrics = ("seen", "paid", "calls")

    def setup(self, task):
        self.seen, self.paid, self.calls = 0, 0.0, 0
        self.sums = np.where(task.allowed, 0.0, -np.inf)

    def request(self, rng):
        return self.s, self.a, self.n

    def receive(self, s, a, r, s2, done, count):
        self.seen, self.paid, self.calls = self.seen + count, self.paid + count * r, self.calls + 1
        self.sums[s, a] += count * r if self.weighs else r

    def q_value(self, s, a):
        return self.sums[s, a]


def tally(mdp=TASK, agent=None, **given):
    return fr.run(mdp, agent, record=Tally.metrics, n_jobs=1, **given)


def curve(results, name):
    return results.curves[name].to_numpy().reshape(len(results.runs), -1)


@pytest.mark.parametrize("unit", [1, 10**11])
def test_cuts_inside_a_request_are_exact_and_have_the_binomial_law(unit):
    points = [unit * x for x in (1, 7, 19, 26, 33)]
    results = tally(agent=Tally(n=20 * unit), seeds=3000, steps=points[-1], checkpoints=points)
    assert (curve(results, "seen") == points).all() and (curve(results, "step") == points).all()
    assert curve(results, "calls").max() <= 3 * 6
    parts = np.diff(curve(results, "paid"), prepend=0).T
    for part, n in zip(parts[1:], np.diff(points), strict=True):
        assert agrees(part, stats.binom(n, 0.3))
        assert not agrees(part, stats.binom(n, 0.3 + 0.1 / n**0.5))
    assert abs(np.corrcoef(parts) - np.eye(5)).max() < 4 / 3000**0.5


@pytest.mark.nojit
@UNCOMPILED
def test_noise_is_cut_as_exactly():
    bandit, agent = fr.envs.bandit([2.0], noise=3), Tally(n=10**6)
    points = [10**5, 7 * 10**5, 10**6]
    cut = tally(bandit, agent, seeds=600, steps=10**6, checkpoints=points)
    whole = tally(bandit, agent, seeds=5, steps=10**6, checkpoints=0)
    assert_allclose(cut.runs["paid"][:5], whole.runs["paid"])
    sizes = np.diff(points, prepend=0)
    scores = (np.diff(curve(cut, "paid"), prepend=0) - 2 * sizes) / (3 * np.sqrt(sizes))
    assert stats.kstest(scores, "norm").pvalue.min() > 1e-3
    assert abs(np.corrcoef(scores.T) - np.eye(3)).max() < 4 / 600**0.5
    single = tally(bandit, Tally(), seeds=1, steps=600, checkpoints=600)
    assert stats.kstest(np.diff(curve(single, "paid")[0]), stats.norm(2, 3).cdf).pvalue > 1e-3


@pytest.mark.parametrize("n", [1, 2, 50, 10**9])
def test_a_run_does_not_depend_on_its_checkpoints_or_budget(n):
    agent, steps = Tally(s=EVERY, a=EVERY, n=n), 9 * n
    plain = tally(agent=agent, seeds=20, steps=steps, checkpoints=0, keep="q")
    cut = tally(agent=agent, seeds=20, steps=steps, checkpoints=37, keep=("q", "visits"))
    longer = tally(agent=agent, seeds=20, steps=2 * steps + 1, checkpoints=[steps])
    assert_array_equal(plain.array("q"), cut.array("q"))
    assert_array_equal(plain.runs["paid"], curve(longer, "paid")[:, 0])
    unseen = fr.run(TASK, agent, seeds=20, steps=steps, checkpoints=37, keep="q", n_jobs=1)
    assert_array_equal(unseen.array("q"), cut.array("q"))
    assert unseen.curves["step"].equals(cut.curves["step"])
    assert (cut.array("visits") == [[3 * n, 2 * n], [2 * n, 2 * n]]).all()


def test_checkpoints_do_not_change_a_budget_that_ends_inside_a_request():
    given = {"agent": Tally(n=10**6), "seeds": 20, "steps": 1_500_000, "keep": "q"}
    plain, cut = (tally(checkpoints=count, **given) for count in (0, 37))
    assert_allclose(plain.array("q"), cut.array("q"), rtol=1e-12)


@pytest.mark.parametrize("branching", [1, 3, 16, 17])
def test_a_sweep_of_single_samples_follows_each_pairs_law(branching):
    """Up to 16 outcomes, the pairs are drawn four at a time."""
    mdp, n = fr.envs.garnet(17, 3, branching), 4000
    taken = fr.trace(mdp, Tally(s=EVERY, a=EVERY), steps=51 * n)
    arrived = taken["next_state"].to_numpy().reshape(n, 51)
    seen = np.array([np.bincount(column, minlength=17) for column in arrived.T])
    law = stats.binom(n, mdp.transitions.reshape(51, 17))
    assert np.minimum(law.cdf(seen), law.sf(seen - 1)).min() > 1e-3 / seen.size
    if branching > 1:
        together = np.corrcoef(np.hstack([arrived[1:], arrived[:-1]]).T) - np.eye(102)
        assert abs(together).max() < 5 / n**0.5


@pytest.mark.nojit
def test_a_sweep_uses_numpys_generator_in_each_lane():
    mdp = fr.envs.garnet(2, 3, 2, seed=1)
    stream, cuts = Stream(0), mdp.outcomes.probability[::2]
    words = np.array([stream.bits() for _ in range(16)], np.uint64).reshape(4, 4)
    lanes = []
    for state in words.T:
        stream.generator.state = {**stream.generator.state, "state": {"state": state}}
        lanes.append(stream.generator.random_raw(2 * 50).view(np.int64) / 2**64 + 0.5)
    second = np.transpose(lanes).reshape(50, 8)[:, :6] > cuts
    taken = fr.trace(mdp, Tally(s=EVERY, a=EVERY), steps=6 * 50)
    assert_array_equal(
        taken["next_state"], mdp.outcomes.next_state[2 * np.arange(6) + second].ravel()
    )


def test_without_leaps_samples_come_one_by_one():
    results = tally(agent=Tally(s=1, a=1, n=40), seeds=1, steps=90, leap=False)
    taken = fr.trace(TASK, Tally(s=1, a=1, n=40), steps=90).to_pydict()
    assert results.runs["calls"][0].as_py() == 90
    assert results.runs["paid"][0].as_py() == sum(taken["reward"])
    assert set(taken["state"]) == set(taken["action"]) == {1}


def test_the_columns_of_learners_beside_an_agent_that_acts(tmp_path):
    agents, mdp = [PlugIn(m=5), SynchronousQ(), QLearning()], fr.envs.garnet(4, 2, 2)
    given = {"seeds": 3, "steps": 101, "epsilon": 0.1, "record": "loss", "n_jobs": 1}
    fr.run(mdp, agents, out=tmp_path / "runs", **given)
    results = fr.load(tmp_path / "runs")
    stopped, cut, acted = (cell.runs.to_pylist()[0] for cell in results.cells)
    for run in stopped, cut:
        assert (run["reward"], run["regret"], run["mistakes"], run["episodes"]) == (*[None] * 3, 0)
    assert (stopped["steps"], stopped["status"]) == (40, "stopped")
    assert stopped["failed"] == (stopped["loss"] > 0.1)
    assert (cut["steps"], cut["status"], cut["failed"]) == (101, "budget", None)
    assert None not in (acted["reward"], acted["mistakes"])
    summary = results.summary().to_pydict()
    assert (summary["unfinished"], summary["undecided"]) == ([0, 0, 0], [0, 3, 3])
    assert results.cells[0].curves["step"][-1].as_py() == 40
    assert "reward" in str(results) and "reward" not in str(results.cells[0])
    assert "loss" in results.plot().get_ylabel()
    results.report(tmp_path / "report.html")
    with pytest.raises(ValueError, match="not one that uses a generative model"):
        results.compare("plug_in:m=5", "synchronous_q")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n": 0}, "request asked for 0 samples"),
        ({"s": 9}, "action 0 in state 9, which cannot be sampled"),
        ({"s": -1}, "state -1, which cannot be sampled"),
        ({"s": 3}, "state 3, which cannot be sampled"),
        ({"s": 1, "a": 1}, "action 1 in state 1, which cannot be sampled"),
        ({"a": EVERY}, "or EVERY for both"),
    ],
)
def test_a_wrong_request_is_named(given, message):
    with pytest.raises(AgentError, match=message):
        tally(fr.envs.azar(), Tally(**given), seeds=1, steps=5)


def test_wrong_hooks_are_named():
    class Acts(Tally):
        def observe(self, s, a, r, s2, done, rng): ...

    class Deaf(fr.Agent):
        def request(self, rng):
            return 0, 0, 1

    class Short(Tally):
        def request(self, rng):
            return 0, 0

    for kind, message in (
        (Acts, "cannot have observe"),
        (Deaf, "needs receive"),
        (Short, "must return a state, an action and a count"),
    ):
        with pytest.raises(AgentError, match=message):
            fr.run(TASK, kind(), seeds=1, steps=5, n_jobs=1)
    with pytest.raises(ValueError, match="never stops"):
        fr.run(TASK, Tally(), seeds=1, until="stopped")


def test_the_contract_catches_a_learner_that_ignores_counts():
    every = Tally(s=EVERY, a=EVERY, n=10)
    fr.check_agent(every, learns=False)
    with pytest.raises(ContractError, match="must weigh a sample by its count"):
        fr.check_agent(every.replace(weighs=False), learns=False)
    with pytest.raises(ContractError, match="has not halved the loss"):
        fr.check_agent(Tally(s=0, a=2, n=10))
