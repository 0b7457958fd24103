"""Leaps under a horizon, of random policies, and of agents that plan when a count doubles."""

import functools
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import fastrl as fr
from fastrl.agents import KLUCRL, MVP, PSRL, UCRL2, UCRL2B, DelayedQ, FixedPolicy, RMax
from fastrl.agents.toolkit import ANYWHERE, QUIET
from fastrl.running import contract
from fastrl.simulation.engine import Engine, new_output
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.interrupts import Stopped, stop_when
from fastrl_kernels.engine.state import LIMIT
from fastrl_kernels.leaping.episodes import leap_episodes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*measure nothing")]

LEVEL = 1e-3
AVERAGE, LIMITED = {"criterion": "average"}, {"criterion": "discounted", "horizon": 4}
STEPS, EPISODES = {"steps": 200_001}, {"episodes": 60_001}


@functools.cache
def task(kind):
    rng = np.random.default_rng(5)
    state, action, way = np.indices((3, 2, 4))
    chance, reward = rng.dirichlet(np.full(4, 3.0), (3, 2)), rng.random(way.shape)
    target, options = way % 3, {}
    if kind == "stages":
        return fr.MDP.from_stages(rng.dirichlet(np.ones(3), (3, 3, 2)), rng.random((3, 3, 2)))
    if kind == "episodic":  # Each of the two starts has a way to end an episode.
        options = {"done": (way == 3) & (state < 2), "start": [0.7, 0.3, 0]}
    if kind == "rare":  # State 2 is met about 10 times.
        chance[:, :, 2] *= 2e-4
    if kind == "periodic":
        target = np.where(state == 0, 1 + way % 2, 0)
    if kind == "classes":  # After thousands of steps, state 0 leads to one of two traps.
        chance[0, :, 1:3] *= 1e-3
        target, options = np.where(state == 0, target, state), {"start": [1, 0, 0]}
    chance /= chance.sum(axis=2, keepdims=True)
    return fr.MDP.from_columns(state, action, target, chance, reward, 0.8, **options)


def simulate(mdp, agent, given, seeds, leap, fault=None):
    """A row of measures for each run, and the share of the steps that were leapt.

    Leaps begin at once, and are tried even where they do not pay. `fault` changes the engine.
    """
    record = "policy_regret" if "horizon" in given and "criterion" not in given else ()
    given = {"epsilon": 0.02, "checkpoints": [20_011], "record": record} | given
    cell = Simulation(mdp, agent, Settings.checked(**given, leap=leap))
    engine = cell.engine(first_leap=1, must_leap=True) if leap else cell.engine()
    if fault:
        env, lane = fault(engine.env, engine.lane)
        engine = Engine(env, engine.config, lane, cell.criterion.mistake_kernel)
    n_rows, n_pairs = cell.n_stages * mdp.n_states, mdp.allowed.size
    out = engine.run(new_output(seeds, n_rows, points=2, visits=n_pairs, q=n_rows * mdp.n_actions))[
        0
    ]
    names = ["steps", "episodes", "state", "reward", "regret", "policy_regret"]
    columns = [
        *(out.runs[name] for name in names),
        out.mistakes,
        *(curve[:, 0] for curve in out.curves),
    ]
    table = np.column_stack([*columns, out.visits, np.nan_to_num(out.q[:, :n_pairs])])
    # Sums in another order differ in their last digits.
    return table.round(7).astype(np.float32), out.runs["leaped"].sum() / out.runs["steps"].sum()


class Doubling(fr.Agent):
    """It turns to the least tried actions on arriving at a pair whose count has doubled."""

    fault: str = ""
    settles = False

    def setup(self, task):
        self.n, self.limit = np.zeros(task.shape, int), np.ones(task.shape, int)
        self.allowed, self.best = task.allowed, task.allowed.argmax(axis=1)
        self.t, self.planned_at, self.missed = 0, 0, False
        self.miscounts, self.stops_early = self.fault == "miscounts", self.fault == "stops"

    def action(self, s):
        return self.best[s]

    def q_value(self, s, a):
        return -1 if self.missed else self.planned_at

    def stopped(self):
        return (self.t if self.stops_early else self.planned_at) > 200_000

    def observe(self, s, a, r, s2, done, rng):
        self.n[s, a] += 1
        self.t += 1
        return QUIET if done else self.begin_episode(s2, rng)

    def begin_episode(self, s, rng):
        if self.room(s, self.best[s]):
            return QUIET
        for x in range(len(self.n)):
            for a in range(self.n.shape[1]):
                self.limit[x, a] = max(2 * self.n[x, a], 1)
                if self.allowed[x, a] and self.n[x, a] < self.n[x, self.best[x]]:
                    self.best[x] = a
        self.planned_at = self.t
        return ANYWHERE

    def room(self, s, a):
        return max(self.limit[s, a] - self.n[s, a], 0)

    def absorb(self, s, a, r, s2, done, count):
        self.missed |= not done and self.room(s2, self.best[s2]) == 0
        self.n[s, a] += count
        self.t += 1 if self.miscounts else count


RANDOM = [[0.3, 0.7], [1, 0], [0.999, 0.001]]
CASES = {
    "UCRL2": ("continuing", UCRL2(scale=0.1), AVERAGE | STEPS),
    "UCRL2, several starts": ("episodic", UCRL2(scale=0.1), AVERAGE | STEPS),
    "UCRL2, by episodes": ("episodic", UCRL2(scale=0.1), AVERAGE | EPISODES),
    "UCRL2, rare": ("rare", UCRL2(), AVERAGE | STEPS),
    "UCRL2, periodic": ("periodic", UCRL2(), AVERAGE | STEPS),
    "UCRL2, discounted": ("episodic", UCRL2(scale=0.1), EPISODES),
    "UCRL2, closed classes": ("classes", UCRL2(scale=0.1), STEPS),
    "UCRL2, time limit": ("rare", UCRL2(scale=0.1), LIMITED | STEPS),
    "UCRL2, ties": ("episodic", UCRL2(ties="redraw"), AVERAGE | STEPS),
    "UCRL2B": ("episodic", UCRL2B(), AVERAGE | STEPS),
    "KL-UCRL": ("continuing", KLUCRL(), AVERAGE | STEPS),
    "PSRL": ("episodic", PSRL(), AVERAGE | STEPS),
    "PSRL, discounted": ("episodic", PSRL(), STEPS),
    "MVP": ("episodic", MVP(scale=0.01), {"horizon": 4} | STEPS),
    "MVP, rare": ("rare", MVP(scale=0.01), {"horizon": 4} | EPISODES),
    "MVP, periodic": ("periodic", MVP(scale=0.01), {"horizon": 5} | STEPS),
    "MVP, stages": ("stages", MVP(scale=0.001), {"horizon": 3} | STEPS),
    "R-MAX, by stage": ("episodic", RMax(m=5000), {"horizon": 4, "until": "settled"}),
    "R-MAX, closed classes": ("classes", RMax(m=9), {"horizon": 4} | STEPS),
    "R-MAX, time limit": ("episodic", RMax(m=5000), LIMITED | {"until": "settled"}),
    "R-MAX, ties": ("episodic", RMax(m=8000, ties="redraw"), {"until": "settled"}),
    "R-MAX, ties, classes": ("classes", RMax(m=8000, ties="redraw"), {"until": "settled"}),
    "R-MAX, ties, time limit": ("episodic", RMax(m=8000, ties="redraw"), LIMITED | EPISODES),
    "Delayed Q": ("episodic", DelayedQ(m=2000, by_stage=True), {"horizon": 3, "steps": 80_001}),
    "a user's": ("episodic", Doubling(), {"until": "stopped"}),
    "a user's, time limit": ("episodic", Doubling(), LIMITED | {"until": "stopped"}),
    "random": ("episodic", FixedPolicy(policy=RANDOM), EPISODES),
    "random, periodic": ("periodic", FixedPolicy(policy=RANDOM), AVERAGE | STEPS),
    "random, closed classes": ("classes", FixedPolicy(policy=RANDOM), STEPS),
    "random, by stage": ("episodic", FixedPolicy(policy=RANDOM), {"horizon": 4} | STEPS),
}


@functools.cache
def stepped(case):
    kind, agent, given = CASES[case]
    return simulate(task(kind), agent, given, range(300), leap=False)[0]


def least_p(case, fault=None):
    """The least Kolmogorov-Smirnov p-value over the measures, with Bonferroni's factor."""
    kind, agent, given = CASES[case]
    leapt, share = simulate(task(kind), agent, given, range(1000, 1600), True, fault)
    assert share > 0.5
    return leapt.shape[1] * stats.ks_2samp(leapt, stepped(case), method="asymp").pvalue.min()


@pytest.mark.parametrize("case", CASES)
def test_leaping_matches_stepping_in_distribution(case):
    assert least_p(case) > LEVEL


def biased(env, lane):
    """Leaps give 2% more weight to each pair's first outcome. Steps use the alias table."""
    first, weights = env.outcomes.first, env.outcomes.probability.copy()
    weights[first[:-1]] *= 1.02
    weights /= np.repeat(np.add.reduceat(weights, first[:-1]), np.diff(first))
    weights.flags.writeable = False
    return env._replace(outcomes=env.outcomes._replace(probability=weights)), lane


def without(flag):
    return lambda env, lane: (env, lane._replace(stretch=lane.stretch._replace(**{flag: False})))


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("R-MAX, by stage", biased),
        ("random", biased),
        ("random, by stage", biased),
        ("UCRL2, several starts", without("continuing")),
    ],
)
def test_that_comparison_fails_on_a_wrong_leap(case, fault):
    assert least_p(case, fault) < LEVEL**2


def ring():
    """Deterministic, so that a leap must give the very run that stepping does."""
    state, action = np.indices((5, 2))
    rewards = np.random.default_rng(1).integers(64, size=(5, 2)) / 64
    target = (state + 1 + action) % 5
    return fr.MDP.from_columns(state, action, target, 1.0, rewards, 0.8, start=np.eye(5)[0])


DISTINCT = {"initial_q": 9 + np.random.default_rng(2).random((5, 2)), "v_max": 10}  # No ties.
SAME_RUNS = {
    "UCRL2": (UCRL2(exploration_table=np.eye(2, dtype=bool)[[0, 1, 0, 0, 1]]), AVERAGE),
    "UCRL2, time limit": (UCRL2(scale=0.01, **DISTINCT), LIMITED | {"horizon": 6}),
    "UCRL2, long time limit": (UCRL2(scale=0.01, **DISTINCT), LIMITED | {"horizon": 300_001}),
    "MVP": (MVP(scale=1e-5, **DISTINCT), {"horizon": 7}),
    "R-MAX": (RMax(m=30_000, **DISTINCT), {"horizon": 7, "until": "settled"}),
    "Delayed Q": (DelayedQ(m=9000, by_stage=True, **DISTINCT), {"horizon": 3}),
    "a user's": (Doubling(), LIMITED | {"until": "stopped"}),
}


@pytest.mark.parametrize("case", SAME_RUNS)
def test_without_chance_a_leap_gives_the_stepped_run(case):
    agent, given = SAME_RUNS[case]
    given = given | {"steps": 1_000_003}
    leapt, share = simulate(ring(), agent, given, [0], True)
    assert share > 0.8
    np.testing.assert_allclose(leapt, simulate(ring(), agent, given, [0], False)[0], rtol=2e-7)


@pytest.mark.parametrize("fault", [None, without("sees_cuts")])
def test_an_agent_sees_its_arrival_where_a_time_limit_cuts(fault):
    """State 1 is acted in seldom, and more often reached at the cut. Misses lower a value."""
    P = [[[0, 1e-6, 1 - 1e-6]], [[1, 0, 0]], [[1 - 1e-4, 1e-4, 0]]]
    mdp = fr.MDP(P, [[0], [1], [0]], 0.9, start=[1, 0, 0])
    table = simulate(mdp, Doubling(), LIMITED | {"horizon": 2, "steps": 10**9}, [0], True, fault)[0]
    assert (table.min() < 0) == bool(fault)


@pytest.mark.parametrize(
    ("fault", "horizon", "message"),
    [
        ("miscounts", None, "something else from `absorb`"),
        ("miscounts", 3, "something else from `absorb`"),
        ("stops", None, "`stopped`"),
    ],
)
def test_check_agent_finds_faults_in_such_an_agent(fault, horizon, message):
    given = {"horizon": horizon, "criterion": "discounted", "learns": False}
    fr.check_agent(Doubling(), **given)
    with pytest.raises(AssertionError, match=message):
        fr.check_agent(Doubling(fault=fault), **given)


def test_check_agent_finds_rooms_that_differ_between_stages_that_share_samples():
    class Staggered(MVP):
        def room(self, s, a, h):
            return MVP.room(self, s, a, h) // (h + 1)

    with pytest.raises(AssertionError, match="between stages"):
        contract._check_absorbing(contract._Case(task("continuing"), Staggered(), 3, None))


@pytest.mark.parametrize("m", [1, 5, 10**6])
def test_a_rare_state_is_learned_after_the_right_number_of_episodes(m):
    mdp = fr.MDP([[[1 - 1e-9, 1e-9]], [[1, 0]]], [[0], [1]], 0.9, start=[1, 0])
    given = {"horizon": 2, "until": "settled", "epsilon": 0.1}
    table = simulate(mdp, RMax(m=m), given, range(400), leap=True)[0]
    assert (table[:, 3] == m).all()
    assert stats.kstest(table[:, 1] * 1e-9, stats.gamma(m).cdf).pvalue > LEVEL


@pytest.mark.parametrize("case", ["UCRL2, several starts", "MVP", "R-MAX, ties", "random"])
@pytest.mark.parametrize("budget", [{"steps": 10**15 + 10}, {"episodes": 10**14}], ids=str)
def test_huge_budgets_are_met_exactly_whatever_the_batch(case, budget):
    (kind, agent, given), ((name, total),) = CASES[case], budget.items()
    given = {x: given[x] for x in ("horizon", "criterion") if x in given} | budget
    run = functools.partial(fr.run, task(kind), agent, epsilon=0.1, checkpoints=5, **given)
    results = run(seeds=6, keep="visits", n_jobs=1)
    assert results.curves[name[:-1]].to_pylist() == [total // 5 * i for i in range(1, 6)] * 6
    np.testing.assert_array_equal(results.array("visits").sum(axis=(1, 2)), results.runs["steps"])
    assert run(seeds=[5], keep="visits", n_jobs=1).runs.equals(results.select(seed=5).runs)


@pytest.mark.parametrize("agent", [UCRL2(), UCRL2B(), KLUCRL(), PSRL()], ids=str)
def test_plans_stay_sound_to_the_longest_run(agent):
    """UCRL2B asks for an accuracy of 1 / t, which float64 does not have."""
    given = AVERAGE | {"seeds": 2, "epsilon": 0.1, "checkpoints": [10**9, 2**62], "n_jobs": 1}
    curves = fr.run(fr.envs.osband_river_swim(), agent, steps=2**62, **given).curves
    early, late = curves["regret"].to_numpy().reshape(2, 2).T
    assert (late < 10 * early).all()


def test_a_leap_of_episodes_polls_and_gives_its_memory_back():
    given = Settings.checked(horizon=100, steps=10**5, epsilon=0.1, checkpoints=0)
    cell = Simulation(fr.envs.garnet(100, 4, 5), FixedPolicy(), given)
    engine = cell.engine(first_leap=1, must_leap=True)
    _, lane, _ = engine.run(new_output([0], 100 * 100))
    args = engine.env, lane.run, lane.policy, lane.stretch, lane.rng, 100, LIMIT, 10**12, LIMIT
    lane.stretch.summary["n_samples"] = 0
    tracemalloc.start()
    leap_episodes(*args)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10**5 and 10**6 < peak < 4 * 10**7
    lane.stretch.summary["n_samples"] = 0
    with pytest.raises(Stopped), stop_when(lambda: True):
        leap_episodes(*args)


def test_a_run_that_must_leap_ends_if_its_episodes_are_too_large():
    mdp, agent = fr.envs.garnet(200, 1, 100, gamma=0.5), RMax(m=10**9)
    runs = fr.run(mdp, agent, horizon=60, until="settled", epsilon=0.1, seeds=1).runs
    assert runs["status"].to_pylist() == ["cannot_leap"]


def test_an_agent_that_leaps_and_never_settles_needs_a_budget():
    with pytest.raises(ValueError, match="never settles"):
        fr.run(task("continuing"), UCRL2(), seeds=1, until="settled", epsilon=0.1, **AVERAGE)


def test_agents_leap_only_where_their_absorb_holds():
    class Watching(UCRL2B):
        def observe(self, s, a, r, s2, done, rng):
            return UCRL2B.observe(self, s, a, r, s2, done, rng)

    def leaps(agent, mdp=None, **given):
        return Simulation(mdp or task("rare"), agent, Settings.checked(steps=1, **given)).leaps

    assert leaps(UCRL2B(), **AVERAGE) and not leaps(Watching(), **AVERAGE)
    assert not leaps(UCRL2(), fr.envs.bandit([0, 1], noise=1.0))
    assert not (leaps(UCRL2(), horizon=3) or leaps(PSRL(), horizon=3))
    assert not (leaps(PSRL(period=100)) or leaps(PSRL(resample="episode")))
