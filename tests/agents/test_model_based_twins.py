"""The model-based agents against their twins, on awkward random MDPs."""

import numpy as np
import pytest
from scipy import optimize, stats

import fastrl as fr
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from tests.agents.test_core_twins import first_q, priors
from tests.random_mdps import random_mdp
from tests.twins import incremental, model_based
from tests.twins.core_agents import replay

EPSILON = 1e-3  # Every run here is scored, so that each agent compiles once.
ACCURACY = 1e-8
SEEDS = pytest.mark.parametrize("seed", range(10))


def trace(mdp, agent, seed, steps):
    return fr.trace(mdp, agent, seed=seed, steps=steps, epsilon=EPSILON)


def run(mdp, agent, seeds, steps, **more):
    more |= {"epsilon": EPSILON, "keep": ("q", "visits"), "leap": False}
    settings = Settings.checked(steps=steps, **more)
    runs = Simulation(mdp, agent, settings).run(seeds).runs
    shape = -1, *mdp.allowed.shape
    return [runs[name].flatten().to_numpy().reshape(shape) for name in ("visits", "q")]


def final_q(mdp, agent, seed, steps):
    return run(mdp, agent, [seed], steps)[1][0]


def follow(mdp, agent, twin, seed, steps=120):
    """Require that each action is one the twin may take, and that the values end up the same."""
    rows, done = trace(mdp, agent, seed, steps + 1).to_pylist(), True
    for t, row in enumerate(rows):
        twin.arrive(row["state"], done)
        assert twin.may_take(row["state"])[row["action"]], f"step {t}"
        if t in (steps // 4, steps):
            q = final_q(mdp, agent, seed, t)
            np.testing.assert_allclose(q, twin.q, rtol=0, atol=10 * ACCURACY, err_msg=f"step {t}")
        twin.observe(*row.values())
        done = row["done"]


def without_ties(seed):
    """A random MDP whose rewards all differ, and first values that do too."""
    mdp, rng = random_mdp(seed, gamma=0.6), np.random.default_rng(seed)
    table, (S, A) = mdp.outcomes, mdp.allowed.shape
    s, a = np.divmod(np.arange(S * A).repeat(np.diff(table.first)), A)
    reward = table.reward + rng.random(s.size)
    reward[0] = 2 * reward.max() - reward.min()  # So that one pair at most is clipped to it.
    columns = s, a, table.next_state, table.probability, reward
    known = {"start": mdp.start, "terminal": mdp.terminal, "allowed": mdp.allowed}
    mdp = fr.MDP.from_columns(*columns, 0.6, done=table.done, n_states=S, n_actions=A, **known)
    return mdp, {"initial_q": mdp.value_range[1] + rng.random((S, A))}


@SEEDS
@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (fr.agents.MBIE, {"bonus": 0.1, "radius": 0.5, "m": 30}),
        (fr.agents.MBIE, {"bonus": 0, "radius": 3, "m": 50, "lag": 0.4}),
        (fr.agents.MBIEEB, {"bonus": 0.4, "m": 8}),
    ],
)
def test_mbie(seed, kind, rule):
    mdp = random_mdp(seed, gamma=0.6)
    given = priors(mdp, seed)
    twin = model_based.MBIE(first_q(mdp, given, mdp.value_range[1]), mdp, **rule)
    follow(mdp, kind(epsilon1=ACCURACY, **rule, **given), twin, seed, steps=80)


@pytest.mark.parametrize("radius", [0.0, 0.05])
@pytest.mark.parametrize("seed", range(3))
def test_mbie_plans_as_accurately_where_it_extrapolates(seed, radius):
    mdp, accuracy = fr.envs.garnet(6, 2, 3, seed=seed, gamma=0.99), 1e-4
    agent = fr.agents.MBIE(bonus=0.1, radius=radius, epsilon1=accuracy)
    twin = model_based.Planner(first_q(mdp, {}, mdp.value_range[1]), mdp)
    for row in trace(mdp, agent, seed, 400).to_pylist():
        twin.count(*row.values())
    twin.estimate(twin.n > 0)
    root = np.sqrt(twin.n.clip(1))
    q = twin.solve(twin.r + 0.1 * twin.scale / root, radius / root, mdp.value_range[1])
    np.testing.assert_allclose(final_q(mdp, agent, seed, 400), q, rtol=0, atol=accuracy)


@pytest.mark.parametrize("radius", [0.0, 0.3, 1.1, 2.5])
def test_the_twins_best_mean_is_the_linear_programs(radius):
    rng = np.random.default_rng(0)
    p, v, eye = rng.dirichlet(np.ones(5)) * [1, 1, 0, 1, 1], rng.normal(size=5), np.eye(5)
    p /= p.sum()
    # The unknowns are a distribution, and bounds on its distances from p.
    rows = np.block([[eye, -eye], [-eye, -eye], [np.zeros(5), np.ones(5)]])
    total = [np.repeat([1, 0], 5)]
    best = optimize.linprog(np.r_[-v, np.zeros(5)], rows, np.r_[p, -p, radius], total, [1])
    assert model_based.best_means(p, v, np.array(radius), v.max()) == pytest.approx(-best.fun)


@SEEDS
@pytest.mark.parametrize("threshold", [0.001, 0.31])
def test_e3(seed, threshold):
    mdp = random_mdp(seed, gamma=0.8)
    given = priors(mdp, seed)
    agent = fr.agents.E3(m=3, threshold=threshold, epsilon1=ACCURACY, **given)
    twin = model_based.E3(first_q(mdp, given, mdp.value_range[0]), mdp, 3, threshold)
    follow(mdp, agent, twin, seed, steps=200)


@SEEDS
def test_mor_max(seed):
    mdp, given = without_ties(seed)
    agent = fr.agents.MoRMax(m=3, epsilon1=ACCURACY, epsilon2=0.01, **given)
    follow(mdp, agent, model_based.MoRMax(first_q(mdp, given, None), mdp, 3, 0.01), seed, 200)


@SEEDS
@pytest.mark.parametrize("rule", [{"tries": 1, "explore": 0.3}, {"tries": 3, "explore": 0}])
def test_certainty_equivalence(seed, rule):
    mdp = random_mdp(seed, gamma=0.6)
    given = priors(mdp, seed)
    twin = model_based.CertaintyEquivalence(first_q(mdp, given, 0.0), mdp, **rule)
    follow(mdp, fr.agents.CertaintyEquivalence(epsilon1=ACCURACY, **rule, **given), twin, seed)


@SEEDS
@pytest.mark.parametrize("radius", [0.0, 0.4])
def test_ucrl2(seed, radius):
    mdp, given = without_ties(seed)
    rule = {"bonus": 0.02, "radius": radius, "v_max": mdp.value_range[1] + 1}
    twin = model_based.UCRL2(first_q(mdp, given, None), mdp, **rule)
    follow(mdp, fr.agents.UCRL2(epsilon1=ACCURACY, **rule, **given), twin, seed, steps=300)


@SEEDS
@pytest.mark.parametrize(("bonus", "scale"), [("bernstein", 0.005), ("hoeffding", 0.002)])
def test_ucbvi(seed, bonus, scale):
    mdp = random_mdp(seed, gamma=0.6)
    given, rule = priors(mdp, seed), {"bonus": bonus, "scale": scale, "period": 5}
    twin = model_based.UCBVI(first_q(mdp, given, mdp.value_range[1]), mdp, 120, **rule)
    agent = fr.agents.UCBVI(epsilon1=ACCURACY, **rule, **given)
    done = True  # Its bonus depends on the budget, so `follow` cannot stop it on the way.
    for row in trace(mdp, agent, seed, 120).to_pylist():
        twin.arrive(row["state"], done)
        assert twin.may_take(row["state"])[row["action"]]
        twin.observe(*row.values())
        done = row["done"]
    twin.arrive(0, done)
    np.testing.assert_allclose(final_q(mdp, agent, seed, 120), twin.q, rtol=0, atol=10 * ACCURACY)


def test_following_notices_a_wrong_algorithm():
    mdp = fr.envs.garnet(4, 2, 2, gamma=0.6)
    twin = model_based.MBIE(first_q(mdp, {}, mdp.value_range[1]), mdp, 0.1, 30, radius=0.2)
    with pytest.raises(AssertionError, match="step"):
        follow(mdp, fr.agents.MBIE(bonus=0.1, radius=0.21, m=30, epsilon1=ACCURACY), twin, 0)


@SEEDS
@pytest.mark.parametrize(
    ("name", "twin_kind", "rule"),
    [
        ("rtdp_r_max", "RTDP", {"m": 3, "epsilon1": 0.013}),
        ("rtdp_ie", "RTDP", {"m": 9, "epsilon1": 0.013, "bonus": 0.3}),
        ("dyna_q", "DynaQ", {"tries": 1, "backups": 3}),
        ("dyna_q", "DynaQ", {"tries": 3, "backups": 2, "temperature": 0.7, "decay": 1}),
        ("prioritized_sweeping", "PrioritizedSweeping", {"tries": 1, "backups": 2, "threshold": 0}),
        (
            "prioritized_sweeping",
            "PrioritizedSweeping",
            {"tries": 2, "backups": 6, "threshold": 0.01},
        ),
        ("adaptive_rtdp", "AdaptiveRTDP", {"tries": 1, "temperature": 0.7}),
        ("adaptive_rtdp", "AdaptiveRTDP", {"tries": 3}),
    ],
)
def test_step_for_step(seed, name, twin_kind, rule):
    mdp, steps = random_mdp(seed), 300
    given = priors(mdp, seed)
    if "tries" in rule and "temperature" not in rule:
        rule = rule | {"explore": 0.1}
    agent = fr.agents.make(name, **rule, **given)
    if "bonus" in rule:
        rule = rule | {"bonus": rule["bonus"] * model_based.reward_scale(mdp)}
    q = first_q(mdp, given, 0.0 if name == "dyna_q" else mdp.value_range[1])
    twin = getattr(incremental, twin_kind)(q, mdp.gamma, seed, **rule)
    rows = trace(mdp, agent, seed, steps + 1)
    replay(twin, rows[:steps]).act(rows["state"][steps].as_py())
    np.testing.assert_allclose(final_q(mdp, agent, seed, steps), twin.q, rtol=1e-12)


def test_prioritized_sweeping_with_a_long_queue():
    mdp, rule = fr.envs.garnet(40, 2, 3), {"tries": 1, "backups": 3, "threshold": 1e-6}
    twin = incremental.PrioritizedSweeping(first_q(mdp, {}, 0.0), mdp.gamma, 0, **rule)
    agent = fr.agents.PrioritizedSweeping(initial_q=0, explore=0.1, **rule)
    assert len(replay(twin, trace(mdp, agent, 0, 400)).queue) > 16
    np.testing.assert_allclose(final_q(mdp, agent, 0, 400), twin.q, rtol=1e-12)


def least_p_value(rule, twin_rule, criterion="discounted"):
    """Compare PSRL's visits and drawn values with the dense twin's, pair by pair."""
    rng, shape = np.random.default_rng(0), (3, 2, 3)
    s, a, s2 = np.indices(shape)
    chances, rewards = rng.dirichlet(np.ones(3), shape[:2]), rng.normal(size=shape)
    mdp = fr.MDP.from_columns(s, a, s2, chances, rewards, 0.7, done=(s == 2) & (s2 > 0))
    ours = run(mdp, fr.agents.PSRL(**rule), range(3000), 25, criterion=criterion)
    theirs = model_based.psrl_runs(mdp, 3000, 25, rng, average=criterion == "average", **twin_rule)
    ours[1], theirs = ours[1].round(6), (theirs[0], theirs[1].round(6))  # Relative values may be 0.
    columns = (np.concatenate(side, axis=1).reshape(3000, -1) for side in (ours, theirs))
    return stats.ks_2samp(*columns, method="asymp").pvalue.min()


@pytest.mark.parametrize(
    "rule",
    [
        {"period": 9},
        {"period": 100, "resample": "episode", "prior": 0.3},
        {"period": 12, "resample": "period", "prior": 2.0},
    ],
)
def test_psrl_in_distribution(rule):
    assert least_p_value(rule, rule) > 1e-4


@pytest.mark.slow
def test_psrl_in_distribution_for_the_average_reward():
    assert least_p_value({}, {}, "average") > 1e-4
    assert least_p_value({}, {"prior": 6.0}, "average") < 1e-4


@pytest.mark.parametrize("wrong", [{"prior": 6.0}, {"resample": "period"}])
def test_the_distribution_shows_a_wrong_psrl(wrong):
    assert least_p_value({"period": 9}, {"period": 9} | wrong) < 1e-4
