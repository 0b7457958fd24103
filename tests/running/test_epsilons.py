"""Several epsilons share one simulation, and give what each would alone."""

import pyarrow as pa
import pytest

import fastrl as fr
from fastrl.agents import DelayedQ, QLearning, RMax
from fastrl.simulation.simulation import Simulation

GARNET = fr.envs.garnet(8, 3, 2, gamma=0.9)
EPSILONS = [0.5, 0.01, 2.0, 0.1, 1.0]

pytestmark = pytest.mark.filterwarnings("ignore:.*Every policy")


@pytest.fixture
def simulated(monkeypatch):
    """The number of runs in each batch."""
    sizes, run_for = [], Simulation.run_for

    def counted(self, seeds, cells):
        sizes.append(len(seeds))
        return run_for(self, seeds, cells)

    monkeypatch.setattr(Simulation, "run_for", counted)
    return sizes


def assert_as_alone(together, env, agent, epsilons, **given):
    alone = [fr.run(env, agent, epsilon=x, n_jobs=1, **given) for x in epsilons]
    for name in "runs", "curves":
        tables = [getattr(x, name).drop_columns(["cell", "env"]) for x in (together, *alone)]
        assert tables[0].to_pydict() == pa.concat_tables(tables[1:]).to_pydict()


@pytest.mark.parametrize(
    ("env", "agent", "given"),
    [
        (GARNET, QLearning(), {"steps": 3000, "record": "loss", "keep": "q"}),
        (GARNET, QLearning(), {"steps": 3000, "criterion": "average"}),
        (fr.envs.gridworld(3), QLearning(), {"steps": 500, "checkpoints": "episode"}),
        (GARNET, DelayedQ(m=2), {"until": "settled"}),
        (GARNET, DelayedQ(m=10**7), {"until": "settled"}),
        (GARNET, RMax(m=2), {"until": "settled", "horizon": 5, "criterion": "discounted"}),
        (fr.per_seed(lambda seed: fr.envs.garnet(5, 2, 2, seed=seed)), RMax(m=2), {"steps": 300}),
        pytest.param(GARNET, RMax(m=2), {"until": "settled", "horizon": 5}, marks=pytest.mark.slow),
    ],
)
def test_they_share_runs_and_give_what_each_would_alone(simulated, env, agent, given):
    together = fr.run(env, agent, epsilon=EPSILONS, seeds=12, **given)
    assert sum(simulated) == 12
    assert len(set(together.runs["mistakes"].to_numpy().reshape(-1, 12).sum(axis=1))) > 2
    assert_as_alone(together, env, agent, EPSILONS, seeds=12, **given)


def test_an_agent_that_depends_on_epsilon_is_run_for_each(simulated):
    given = {"seeds": 3, "steps": 200}
    together = fr.run(GARNET, RMax(delta=0.1), epsilon=[0.5, 1.0], **given)
    assert sum(simulated) == 6
    assert_as_alone(together, GARNET, RMax(delta=0.1), [0.5, 1.0], **given)


def test_more_epsilons_than_one_simulation_takes(simulated):
    epsilons, given = [k / 50 for k in range(1, 71)], {"seeds": 2, "steps": 300, "checkpoints": 2}
    together = fr.run(GARNET, QLearning(), epsilon=epsilons, **given)
    assert sum(simulated) == 4
    assert_as_alone(together, GARNET, QLearning(), epsilons, **given)


def test_stored_runs_are_not_computed_again(simulated, tmp_path):
    fr.run(GARNET, QLearning(), epsilon=0.1, seeds=3, steps=300, out=tmp_path)
    together = fr.run(GARNET, QLearning(), epsilon=EPSILONS, seeds=5, steps=300, out=tmp_path)
    assert sum(simulated) == 3 + 2 + 5
    assert_as_alone(together, GARNET, QLearning(), EPSILONS, seeds=5, steps=300)


def test_each_epsilon_gets_its_own_warning():
    with pytest.warns(match="Every policy") as heard:
        fr.run(GARNET, QLearning(), epsilon=[0.1, 100], seeds=1, steps=10)
    assert len(heard) == 1 and "epsilon = 100" in str(heard[0].message)
