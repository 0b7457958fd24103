"""What the model-based agents do as a whole: learn, settle, leap, and keep their promises."""

import math

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.simulation.engine import new_output
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from tests.random_mdps import random_mdp

PAC = ["e3", "mbie", "mbie_eb", "mor_max", "rtdp_r_max", "rtdp_ie"]
UNDISCOUNTED = ["dyna_q", "prioritized_sweeping", "adaptive_rtdp"]
ALL = [*PAC, *UNDISCOUNTED, "certainty_equivalence", "psrl", "ucrl2", "ucbvi"]

# Settings with which these learn within a few thousand steps. Their papers' take far longer.
SMALL_BONUS = {"bonus": 0.2}
OPTIMISM = {"tries": 20, "explore": 0.1}
QUICK = {"mbie": {"bonus": 0.1, "radius": 0.02}, "mbie_eb": SMALL_BONUS, "rtdp_ie": SMALL_BONUS}
QUICK |= dict.fromkeys([*UNDISCOUNTED, "certainty_equivalence"], OPTIMISM)


def quick(name, mdp):
    rule = QUICK.get(name, {})
    return fr.agents.make(name, **rule, **({"v_max": mdp.value_range[1]} if rule else {}))


def cell(mdp, agent, epsilon=0.1, **settings):
    """Every run here is scored, so that each agent compiles once."""
    settings["criterion"] = "discounted"
    if agent in (fr.agents.UCBVI(), fr.agents.UCRL2()):  # Their papers' widths outlast these runs.
        agent = agent.replace(scale=0.003)
    return Simulation(mdp, agent, Settings.checked(epsilon=epsilon, checkpoints=0, **settings))


def column(runs, name):
    return runs[name].to_numpy(zero_copy_only=False)


def kept(runs, name):
    return runs[name].flatten().to_numpy().reshape(len(runs), -1)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize(
    ("mdp", "epsilon", "steps"),
    [(fr.envs.river_swim(), 500, 6000), (fr.envs.gridworld(4), 0.5, 6000)],
    ids=["river_swim", "gridworld"],
)
def test_learns(name, mdp, epsilon, steps):
    runs = cell(mdp, quick(name, mdp), epsilon, steps=steps).run(range(9)).runs
    assert np.median(column(runs, "loss")) < epsilon


@pytest.mark.parametrize("name", ALL)
def test_defaults_scale_with_the_rewards(name):
    small = fr.envs.garnet(5, 3, 2, gamma=0.8)
    small, large = (fr.MDP(small.transitions, k * (small.rewards - 0.3), 0.8) for k in (1, 2**20))
    agent = fr.agents.make(name)
    visits = [
        kept(cell(mdp, agent, 1e9, steps=2000, keep="visits").run(range(3)).runs, "visits")
        for mdp in (small, large)
    ]
    np.testing.assert_array_equal(*visits)


@pytest.mark.parametrize("name", ALL)
def test_keeps_to_the_table_and_the_range_of_values(name):
    for seed in range(25):
        mdp = random_mdp(seed)
        table = np.random.default_rng(seed).random(mdp.allowed.shape) < 0.6
        table[np.arange(mdp.n_states), mdp.allowed.argmax(axis=1)] = True
        agent = fr.agents.make(name, exploration_table=table)
        runs = cell(mdp, agent, steps=500, horizon=seed % 4 or None, keep=("q", "visits"))
        runs = runs.run([seed]).runs
        usable = (table & mdp.allowed & ~mdp.terminal[:, None]).ravel()
        assert kept(runs, "visits")[0, usable].sum() == 500
        low, high = mdp.value_range
        q = kept(runs, "q")[0, usable]
        within = (q >= min(low, 0) - 0.1).all() and (q <= max(high, 0) + 0.1).all()
        assert within or name == "psrl", seed  # Its drawn rewards are unbounded.


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("rewards", [[0.5, 1], [0, 1e-4], [-2, -1]])
def test_ends_on_the_better_of_two_actions(name, rewards):
    mdp = fr.MDP([[[1], [1]]], [rewards], 0.9)
    runs = cell(mdp, quick(name, mdp), steps=3000, keep="policy").run(range(10)).runs
    assert kept(runs, "policy").all()


@pytest.mark.parametrize("name", ALL)
def test_a_horizon_is_not_the_end_of_an_episode(name):
    runs = cell(fr.MDP([[[1]]], [[1]], 0.9), fr.agents.make(name), steps=500, horizon=1, keep="q")
    assert kept(runs.run([0]).runs, "q") == pytest.approx(10, abs=0.01 if name != "psrl" else 0.2)


@pytest.mark.parametrize("name", ALL)
def test_gamma_1_is_refused_by_agents_that_need_a_bound_on_values(name):
    mdp, agent = fr.envs.gridworld(3, gamma=1), fr.agents.make(name)
    if name in (*UNDISCOUNTED, "certainty_equivalence"):
        assert not cell(mdp, agent, None, steps=10).parameters.get("v_max")
    else:
        with pytest.raises(ValueError, match="gamma below 1"):
            cell(mdp, agent, None, steps=10)


@pytest.mark.parametrize("name", PAC)
def test_delta_keeps_the_promise(name):
    for mdp in fr.envs.reset_chain(4, 2, gamma=0.9), *map(random_mdp, range(8)):
        simulation = cell(mdp, fr.agents.make(name, delta=0.05), until="settled")
        runs = simulation.run(range(2)).runs
        assert set(runs["status"].to_pylist()) == {"settled"}
        assert runs["failed"].to_pylist() == [False, False]


def test_the_intervals_that_delta_sets():
    mdp, delta = fr.envs.garnet(5, 3, 2, gamma=0.8), 0.05
    mdp = fr.MDP(mdp.transitions, mdp.rewards, 0.8, bernoulli=True)

    def found(name):
        return cell(mdp, fr.agents.make(name, delta=delta), steps=1000).parameters

    m = found("mbie")["m"]
    log = math.log(4 * 15 * m / delta)
    assert 1 <= m / (8 * 5**4 * (6 * math.log(2) + log) / 0.1**2) < 1.001
    assert found("mbie")["bonus"] == pytest.approx(math.sqrt(log / 2))
    assert found("mbie")["radius"] == pytest.approx(math.sqrt(2 * (6 * math.log(2) + log)))
    assert found("mbie_eb")["bonus"] == found("rtdp_ie")["bonus"]
    assert found("mbie_eb")["bonus"] == pytest.approx(5 * math.sqrt(log / 2))
    assert found("ucrl2")["radius"] == pytest.approx(math.sqrt(14 * 5))


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("e3", {"delta": 0.1, "threshold": 0.1}, "delta in place of threshold"),
        ("mbie", {"delta": 0.1, "radius": 0}, "delta in place of radius"),
        ("mor_max", {"delta": 0.1, "m": 5}, "delta in place of m"),
        ("ucbvi", {"bonus": "bernstien"}, "Did you mean 'bernstein'"),
        ("mbie_eb", {"bonus": -1}, "bonus must be at least 0"),
        ("dyna_q", {"backups": 10**6}, "backups must be at most 100,000"),
        ("psrl", {"resample": "episodes"}, "Did you mean 'episode'"),
        ("psrl", {"delta": 0.1}, "Unknown psrl parameter 'delta'"),
    ],
)
def test_bad_parameters_are_refused(name, given, message):
    with pytest.raises(ValueError, match=message):
        fr.agents.make(name, **given)


def test_delta_needs_what_its_rule_needs():
    grid = fr.envs.gridworld(3)
    with pytest.raises(ValueError, match="needs the run's epsilon"):
        cell(grid, fr.agents.MBIE(delta=0.1), None, steps=10)
    with pytest.raises(ValueError, match="above the limit of 2\\^53"):
        cell(grid, fr.agents.E3(delta=0.1), 1e-5, steps=10)


@pytest.mark.parametrize("name", ALL)
def test_memory_follows_the_outcomes(name):
    mdp = fr.envs.river_swim(20_000)
    layout = cell(mdp, fr.agents.make(name), None, steps=10).engine().layout
    sticks = 700 * (name == "psrl")  # An exact draw from its prior may need about 100 terms.
    assert layout.size < (200 + sticks) * mdp.outcomes.probability.size


def leaping_task():
    """Two near-equal actions, so that the samples decide much; random rewards; and episodes."""
    s, a, s2 = np.indices((2, 2, 3))
    chances = [[[0.5, 0.4, 0.1], [0.5, 0.4, 0.1]], [[0.3, 0.6, 0.1], [0.6, 0.3, 0.1]]]
    rewards = 0.3 + 0.2 * s + 0.002 * a
    return fr.MDP.from_columns(s, a, s2, chances, rewards, 0.7, terminal=2, bernoulli=True)


def outcomes(name, leap, seeds, m=10_000):
    """Each run's totals and final values, and the share of the steps that were leapt."""
    lag = {"lag": 1.0} if hasattr(fr.agents.AGENTS[name], "lag") else {}
    agent, mdp = fr.agents.make(name, m=m, **lag, **QUICK.get(name, {})), leaping_task()
    simulation = cell(mdp, agent, 0.005, steps=60_000, leap=leap)
    out = new_output(np.array(seeds), mdp.n_states, q=mdp.allowed.size)
    out = simulation.engine().run(out)[0]
    totals = [out.mistakes, *(out.runs[name] for name in ("reward", "regret", "episodes"))]
    return np.column_stack([*totals, out.q[:, :4]]).round(6), out.runs["leaped"].mean() / 60_000


@pytest.mark.parametrize("name", PAC)
def test_leaping_matches_stepping(name):
    stepped, _ = outcomes(name, False, range(400))
    leapt, share = outcomes(name, True, range(400, 800))
    assert share > 0.3
    assert stats.ks_2samp(stepped, leapt, method="asymp").pvalue.min() > 1e-4


def test_that_comparison_shows_a_wrong_count_of_samples():
    stepped, _ = outcomes("rtdp_r_max", False, range(400))
    leapt, _ = outcomes("rtdp_r_max", True, range(400, 800), m=10_500)
    assert stats.ks_2samp(stepped, leapt, method="asymp").pvalue.min() < 1e-4


@pytest.mark.nojit
@pytest.mark.parametrize("name", ALL)
def test_a_tiny_run(name):
    mdp = fr.envs.gridworld(2, gamma=0.5)
    agent = quick(name, mdp)
    agent = agent.replace(**{key: 2 for key in ("m", "tries") if key in agent.parameters})
    runs = cell(mdp, agent, steps=80).run([0]).runs
    assert runs["episodes"][0].as_py() > 5
