"""Whole runs that leap: against runs that step, and where stepping would never end."""

import functools

import numba
import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.simulation import engine
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.function_pointers import call, pointer_to
from fastrl_kernels.engine.state import LEAP
from fastrl_kernels.scoring.scorer import mistake_level
from tests.running.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*measure nothing")

DelayedQ, RMax = fr.agents.DelayedQ, fr.agents.RMax
LEVEL = 1e-3
POINTERS = engine.function_pointers(mistake_level)
REAL_LEAP = np.zeros(2, np.int64)  # Numba reads it when it compiles `biased_leap`.
SETTLE = {"epsilon": 0.1, "until": "settled"}


def small_task(kind):
    """Three states. The episodic one has two starts, and next states with two rewards."""
    rng = np.random.default_rng(5)
    state, action, way = np.indices((3, 2, 4))
    chance, reward = rng.dirichlet(np.full(4, 3.0), (3, 2)), rng.random(way.shape)
    options = {"bernoulli": "Bernoulli" in kind}
    if "episodic" in kind:
        options |= {"done": (way == 3) & (state > 0), "start": [0.8, 0.2, 0]}
    return fr.MDP.from_columns(state, action, way % 3, chance, reward, 0.5, **options)


AGENTS = {"DelayedQ": DelayedQ(m=10_000, epsilon1=0.06), "RMax": RMax(m=60_000)}
BUDGETS = {"steps": {"steps": 300_000}, "episodes": {"episodes": 50_000}, "settled": SETTLE}
CELLS = [
    (kind, budget)
    for kind in ("continuing", "episodic", "Bernoulli", "episodic Bernoulli")
    for budget in BUDGETS
    if ("episodic" in kind if budget == "episodes" else kind != "episodic Bernoulli")
]


def measures(agent, kind, budget, leap):
    """A row for each run: its totals, those at a checkpoint, its visits and its final Q."""
    unit = 20_000 if budget == "episodes" else 100_000
    results = fr.run(
        small_task(kind),
        AGENTS[agent],
        seeds=range(1000, 1600) if leap else 150,
        **{"epsilon": 0.02} | BUDGETS[budget] | {"checkpoints": [unit]},
        keep=("q", "visits"),
        leap=leap,
        n_jobs=1,
    )
    names, n = ["reward", "regret", "mistakes"], results.runs.num_rows
    columns = [results.runs[name].to_numpy() for name in [*names, "steps", "episodes"]]
    first = np.unique(results.curves["seed"].to_numpy(), return_index=True)[1]
    columns += [results.curves[name].to_numpy()[first] for name in [*names, "step", "episode"]]
    table = np.column_stack([*columns, *(results.array(k).reshape(n, -1) for k in ("q", "visits"))])
    return table.astype(np.float32)  # Sums in another order differ in their last digits.


stepped = functools.cache(functools.partial(measures, leap=False))


def least_p(agent, kind, budget):
    """The least Kolmogorov-Smirnov p-value over the measures, with Bonferroni's factor."""
    leapt, plain = measures(agent, kind, budget, leap=True), stepped(agent, kind, budget)
    assert np.ptp(plain[:, 0]) and np.ptp(plain[:, 2])  # Reward and mistakes do vary.
    return leapt.shape[1] * stats.ks_2samp(leapt, plain).pvalue.min()


def leaped_share(mdp, agent, **settings):
    cell = Simulation(mdp, agent, Settings.checked(**settings))
    out = engine.new_output(np.arange(4), mdp.n_states, points=cell.rows_per_run + 1)
    runs = cell.engine().run(out)[0].runs
    return (runs["leaped"] / runs["steps"]).mean()


def runs_of(mdp, agent, seeds=4, **settings):
    table = fr.run(mdp, agent, seeds=seeds, n_jobs=1, **settings).runs
    return {name: table[name].to_numpy() for name in table.column_names}


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(("kind", "budget"), CELLS)
def test_leaping_matches_stepping_in_distribution(agent, kind, budget):
    settings = {"epsilon": 0.02, "checkpoints": 2} | BUDGETS[budget]
    assert leaped_share(small_task(kind), AGENTS[agent], **settings) > 0.7
    assert least_p(agent, kind, budget) > LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"steps": 3 * 10**6}, {"episodes": 150_000}, SETTLE], ids=str)
def test_leaping_matches_stepping_on_a_chain_too_connected_to_eliminate(budget):
    garnet = fr.envs.garnet(40, 1, 8).outcomes
    state = np.arange(40).repeat(8)
    columns = state, 0, garnet.next_state, garnet.probability, garnet.reward
    mdp = fr.MDP.from_columns(*columns, 0.5, done=np.arange(320) % 21 == 0, start=np.ones(40) / 40)
    agent, settings = RMax(m=15_000), {"epsilon": 0.02} | budget
    settings["checkpoints"] = [50_000 if "episodes" in budget else 10**6]

    def table(seeds, leap):
        results = fr.run(mdp, agent, seeds=seeds, keep="visits", leap=leap, n_jobs=1, **settings)
        totals = [results.runs[name].to_numpy() for name in ("reward", "steps", "episodes")]
        return np.column_stack([*totals, results.array("visits")[:, :, 0]])

    assert leaped_share(mdp, agent, **settings) > 0.2
    p = stats.ks_2samp(table(range(1000, 1060), True), table(30, False)).pvalue
    assert p.size * p.min() > LEVEL


def test_a_well_connected_task_of_many_states_settles():
    mdp = fr.envs.garnet(800, 1, 5, gamma=0.5)
    assert runs_of(mdp, RMax(m=10**9), 1, **SETTLE)["status"] == ["settled"]


@numba.njit
def biased_leap(outcomes, leaper, action, room, allowance, state, steps, episodes, rng):
    """The real leap, after which 1 in 100 of each pair's first outcome becomes its second."""
    args = outcomes, leaper, action, room, allowance, state, steps, episodes, rng
    n_visited, state, wait = call(REAL_LEAP, (0, 0, 0), args)
    for s in leaper.visited[:n_visited]:
        o = outcomes.first[s * outcomes.allowed.shape[1] + action[s]]
        moved = leaper.counts[o] // 100
        leaper.counts[o] -= moved
        leaper.counts[o + 1] += moved
    return n_visited, state, wait


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="It swaps a compiled function.")
@pytest.mark.parametrize("agent", AGENTS)
def test_that_comparison_fails_on_a_biased_leap(agent):
    mdp = small_task("continuing")
    leaped_share(mdp, AGENTS[agent], epsilon=0.02, steps=10**5)
    cell = Simulation(mdp, AGENTS[agent], Settings.checked(steps=1))
    REAL_LEAP[:], args = POINTERS[LEAP], cell.engine().kernel(LEAP)[1]
    POINTERS[LEAP] = pointer_to(biased_leap, args)
    try:
        assert least_p(agent, "continuing", "steps") < LEVEL**2
    finally:
        POINTERS[LEAP] = REAL_LEAP


@pytest.mark.parametrize("agent", [DelayedQ(delta=0.1), RMax(delta=0.1)], ids=AGENTS)
def test_workers_and_batches_change_nothing(agent):
    job = functools.partial(fr.run, small_task("episodic"), agent, keep=("q", "visits"), **SETTLE)
    together = job(seeds=11, n_jobs=1)
    assert_same(job(seeds=11, n_jobs=3), together)
    assert_same(job(seeds=[9], n_jobs=1), together.select(seed=9))


@pytest.mark.parametrize("budget", [{"steps": 10**15}, {"episodes": 10**14}], ids=str)
def test_budgets_checkpoints_and_visits_are_met_exactly(budget):
    ((name, total),) = budget.items()
    mdp, agent = small_task("episodic"), DelayedQ(m=10**12, epsilon1=0.01)
    results = fr.run(mdp, agent, seeds=3, epsilon=0.1, checkpoints=10, keep="visits", **budget)
    assert results.curves[name[:-1]].to_pylist() == [total // 10 * i for i in range(1, 11)] * 3
    assert results.runs[name].to_pylist() == [total] * 3
    visits = results.array("visits")
    np.testing.assert_array_equal(visits.sum(axis=(1, 2)), results.runs["steps"])
    best = fr.solve(mdp, tol=1e-13)
    regret = (visits * (best.v[:, None] - best.q)).sum(axis=(1, 2))
    np.testing.assert_allclose(results.runs["regret"], regret, rtol=1e-8)


def test_ordinary_short_runs_never_ask_for_the_leap():
    address, POINTERS[LEAP] = POINTERS[LEAP].copy(), 0
    try:
        for agent in DelayedQ(m=5), RMax(m=255):
            runs_of(fr.envs.reset_chain(), agent, epsilon=0.1, steps=10**6)
        assert POINTERS[LEAP, 0] == 0
    finally:
        POINTERS[LEAP] = address


@pytest.mark.parametrize("m", [5, 10**6])
def test_a_rare_state_is_learned_after_the_right_wait(m):
    mdp = fr.MDP([[[1 - 1e-9, 1e-9]], [[1, 0]]], [[0], [1]], 0.9)
    runs = runs_of(mdp, RMax(m=m), seeds=60 if m == 5 else 200, until="settled", epsilon=0.1)
    assert set(runs["status"]) == {"settled"} and (runs["reward"] == m).all()
    assert stats.kstest(runs["steps"] * 1e-9, stats.gamma(m).cdf).pvalue > LEVEL


@pytest.mark.parametrize("agent", [DelayedQ(delta=0.05), RMax(delta=0.05)], ids=AGENTS)
@pytest.mark.parametrize(
    ("mdp", "epsilon"),
    [(fr.envs.river_swim(20), 100), (fr.envs.combination_lock(gamma=0.99), 0.03)],
    ids=["river", "lock"],
)
def test_hard_tasks_settle_or_overflow(mdp, epsilon, agent):
    runs = runs_of(mdp, agent, seeds=2, epsilon=epsilon, until="settled")
    assert (runs["status"] == np.where(runs["steps"] == 2**62, "overflow", "settled")).all()
    assert (runs["mistakes"] > 10**9).all() and (runs["mistakes"] <= runs["steps"]).all()
    assert (runs["steps"] <= 2**62).all() and (runs["episodes"] == 0).all()


def test_a_rare_state_on_the_way_to_an_episode_budget():
    """Its returns hold too many episodes for it to be the root of a leap."""
    P = [
        [[(0.5, 0, 0, True), (0.5 - 1e-9, 0, 0, False), (1e-9, 1, 0, False)]],
        [[(1, 0, 1, False)]],
    ]
    budgets = {"episodes": 10**12, "steps": 10**18}
    runs = runs_of(fr.MDP.from_outcomes(P, 0.9), RMax(m=100), epsilon=0.1, **budgets)
    np.testing.assert_allclose(runs["steps"], 2e12, rtol=1e-5)


@pytest.mark.parametrize("agent", [DelayedQ(m=5), RMax(m=5)], ids=AGENTS)
def test_a_huge_budget_after_settling_earns_the_final_policys_gain(agent):
    mdp = fr.envs.garnet(12, 3, 4)
    results = fr.run(mdp, agent, seeds=3, epsilon=0.1, steps=10**18, keep="policy")
    for policy, reward in zip(results.array("policy"), results.runs["reward"], strict=True):
        chosen = np.arange(12), policy
        gain = np.linalg.matrix_power(mdp.transitions[chosen], 4096)[0] @ mdp.rewards[chosen]
        assert reward.as_py() / 1e18 == pytest.approx(gain, rel=1e-7)


@pytest.mark.parametrize("kind", [DelayedQ, RMax])
def test_the_theorems_parameters_keep_their_promise_and_a_small_m_does_not(kind):
    mdp, delta = fr.envs.garnet(4, 2, 3), 0.05
    mdp = fr.MDP(mdp.transitions, mdp.rewards, 0.6, bernoulli=True)
    promised = runs_of(mdp, kind(delta=delta), seeds=200, **SETTLE)
    assert set(promised["status"]) == {"settled"}
    assert (
        promised["failed"].mean() <= delta < runs_of(mdp, kind(m=2), 200, **SETTLE)["failed"].mean()
    )
