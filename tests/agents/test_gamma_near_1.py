"""Plans at gamma .99999, and at accuracies that rounding cannot give.

A Bellman residual of e shows that values are within e / (1 - gamma) of the solution, which the
twins' sweeps would take minutes to find.
"""

import numpy as np
import pytest

import fastrl as fr
from fastrl.agents import toolkit
from fastrl.simulation.settings import Settings
from fastrl.simulation.simulation import Simulation
from fastrl_kernels.compiler.handles import handle
from fastrl_kernels.compiler.interrupts import Stopped, stop_when
from fastrl_kernels.compiler.jit import entry
from fastrl_kernels.compiler.objects import pack
from fastrl_kernels.components.policy_iteration import PolicyIteration
from fastrl_kernels.planning.extended_policy_iteration import extended_policy_iteration
from fastrl_kernels.random.generator import Random
from tests.agents.test_core_twins import first_q, priors
from tests.agents.test_model_based_twins import final_q, trace
from tests.random_mdps import random_mdp
from tests.test_interrupts import ring
from tests.twins import model_based

GAMMA = 0.99999
TINY = 1e-300


def random_rows(rng, n_states, n_actions, width):
    """Next states and their probabilities: mixing, periodic, in closed classes, or on a line."""
    s, shape = np.arange(n_states)[:, None, None], (n_states, n_actions, width)
    next_state = [
        rng.integers(n_states, size=shape),
        (s + 1 + 2 * rng.integers(2, size=shape)) % n_states,
        s // 4 * 4 + rng.integers(4, size=shape),
        s + rng.integers(-1, 2, size=shape),
    ][rng.integers(4)]
    return next_state.clip(0, n_states - 1), rng.dirichlet(np.ones(width), shape[:2])


def filled_solver(v, reward, next_state, prob, radius, v_max, tolerance):
    """State S in `next_state` is the end of the episode."""
    capacity, has_radii = np.full(reward.shape, prob.shape[2]), bool(radius.any())
    solver = PolicyIteration(v, capacity, GAMMA, tolerance, v_max, has_radii)
    for s, a in np.argwhere(~np.isnan(reward)):
        pair, goes_on = solver.set_pair(s, a, reward[s, a]), next_state[s, a] < v.size
        for state, p in zip(next_state[s, a, goes_on], prob[s, a, goes_on], strict=True):
            solver.add_outcome(pair, state, p)
        if has_radii:
            solver.set_radius(pair, radius[s, a], prob[s, a, ~goes_on].sum())
    return solver


@pytest.mark.parametrize("tolerance", [1e-6, TINY])
@pytest.mark.parametrize("has_radii", [False, True])
@pytest.mark.parametrize("v_max", [np.inf, 0.6 / (1 - GAMMA)])
def test_the_solver_leaves_only_rounding(v_max, has_radii, tolerance):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        S, A = rng.choice([1, 4, 12, 80]), rng.integers(1, 4)
        next_state, prob = random_rows(rng, S, A, rng.integers(1, 4))
        next_state[rng.random(prob.shape) < rng.choice([0, 0.02])] = S
        reward = rng.random((S, A)).round(rng.choice([0, 9])) - rng.choice([0, 0, 1])
        reward[rng.random((S, A)) < rng.choice([0, 0.1])] = np.nan
        radius = has_radii * rng.choice([1e-6, 0.05, 3]) * rng.random((S, A))
        first = rng.random((S, A)) / (1 - GAMMA)
        inside = rng.random(S) < rng.choice([0.8, 1])
        inside[0], v, q = True, first.max(axis=1), first.copy()
        solver = filled_solver(v, reward, next_state, prob, radius, v_max, tolerance)
        states = rng.permutation(np.flatnonzero(inside)).astype(np.uint32)
        solver.v[-1] = v[~inside].max(initial=0)
        extended_policy_iteration(*solver._arguments(states, q))

        p, v = np.zeros((S, A, S + 1)), np.append(q.max(axis=1), 0)
        np.add.at(p, (*np.indices(prob.shape)[:2], next_state), prob)
        backup = reward + GAMMA * model_based.best_means(p, v, radius, v.max())
        expected = np.where(inside[:, None] & ~np.isnan(reward), backup.clip(max=v_max), first)
        rounding = 2e-13 * (1 + abs(v).max())
        np.testing.assert_allclose(q, expected, rtol=0, atol=rounding, err_msg=f"seed {seed}")
        np.testing.assert_allclose(solver.v[:S], v[:S], rtol=0, atol=rounding)


def test_the_solver_polls():
    rng, S = np.random.default_rng(0), 50_000
    solver = PolicyIteration(np.zeros(S), np.full((S, 4), 5), GAMMA, 1e-6)
    solver.reward[:], solver.stop[:] = rng.random(4 * S), solver.first + 5
    solver.prob[:], solver.successor[:] = 0.2, rng.integers(S, size=20 * S)
    arguments = solver._arguments(np.arange(S, dtype=np.uint32), np.zeros((S, 4)))
    with pytest.raises(Stopped), stop_when(lambda: True):
        extended_policy_iteration(*arguments)


def counted(mdp, agent, seed, steps, first, m=np.inf):
    """A twin that has the first m samples of each pair in the agent's run."""
    twin = model_based.Planner(first, mdp)
    for row in trace(mdp, agent, seed, steps).to_pylist():
        if twin.n[row["state"], row["action"]] < m:
            twin.count(*row.values())
    return twin


def structured_mdp(seed, gamma):
    rng = np.random.default_rng(seed)
    next_state, prob = random_rows(rng, 16, 2, 2)
    s, a, _ = np.indices(prob.shape)
    columns = s, a, next_state, prob, rng.random(prob.shape)
    return fr.MDP.from_columns(*columns, gamma, done=rng.random(prob.shape) < 0.02)


def tasks(gamma):
    for seed in range(16):
        yield seed, random_mdp(seed, gamma)
        yield seed, structured_mdp(seed, gamma)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("accuracy", [0.1, 1e-4, TINY])
def test_r_max_is_accurate_and_optimistic(accuracy):
    for seed, mdp in tasks(GAMMA):
        given = priors(mdp, seed)
        given.pop("initial_q", None)  # From below v_max, sweeps would not be optimistic.
        agent = fr.agents.RMax(m=3, epsilon1=accuracy, **given)
        twin = counted(mdp, agent, seed, 600, first_q(mdp, given, mdp.value_range[1]), m=3)
        twin.estimate(twin.n == 3)
        allowed, rounding = np.isfinite(twin.first), 1e-9 * np.abs(mdp.value_range).max()
        error = final_q(mdp, agent, seed, 600)[allowed] - twin.solve_exactly()[allowed]
        assert -rounding <= error.min() <= error.max() <= accuracy + rounding, seed


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("accuracy", [0.1, TINY])
@pytest.mark.parametrize("radius", [0.0, 0.05])
def test_mbie_is_accurate(radius, accuracy):
    for seed, mdp in tasks(GAMMA):
        given, v_max = priors(mdp, seed), mdp.value_range[1]
        agent = fr.agents.MBIE(bonus=0.3, radius=radius, epsilon1=accuracy, **given)
        twin = counted(mdp, agent, seed, 400, first_q(mdp, given, v_max))
        twin.estimate(twin.n > 0)
        q, root = final_q(mdp, agent, seed, 400), np.sqrt(twin.n.clip(1))
        rewards = twin.r + 0.3 * twin.scale / root
        backup = twin.backup(np.append(q.max(axis=1), 0), rewards, radius / root, v_max)
        residual = accuracy * (1 - GAMMA) + 1e-13 * np.abs(mdp.value_range).max()
        np.testing.assert_allclose(q, backup, rtol=0, atol=residual, err_msg=f"seed {seed}")


@entry
def _solve_drawn(packed, table, state):
    handle(packed).solve(handle(table), Random(state))


@pytest.mark.slow
@pytest.mark.parametrize("accuracy", [1.0, TINY])
@pytest.mark.parametrize("gamma", [0.99, GAMMA])
def test_a_drawn_mdp_is_solved_accurately(gamma, accuracy):
    for seed in range(24):
        rng, mdp = np.random.default_rng(seed), structured_mdp(0, gamma)
        task = Simulation(mdp, fr.agents.PSRL(), Settings.checked(steps=1))._task
        drawn = toolkit.SampledMDP(
            task, np.full((16, 2), 2), np.zeros((16, 2)), accuracy * (1 - gamma)
        )
        table = toolkit.QTable(np.zeros((16, 2)))
        packed = pack(drawn), pack(table)
        for _ in range(2):  # The second starts from the first's values.
            twin = model_based.Planner(np.zeros((16, 2)), mdp)
            (next_state, prob), ends = (
                random_rows(rng, 16, 2, 2),
                rng.random((16, 2)) < seed % 2 / 9,
            )
            twin.used[:], twin.r[:], prob[ends] = 1, rng.random((16, 2)), prob[ends] / 2
            np.add.at(twin.p, (*np.indices(prob.shape)[:2], next_state), prob)
            drawn.reward[:], drawn.stop[:] = twin.r.ravel(), drawn.first + 2
            drawn.prob[:], drawn.successor[:] = prob.ravel(), next_state.ravel()
            drawn.ends[:] = ends.ravel()
            _solve_drawn(*packed, np.ones(4, np.uint64))
            limit = accuracy + 1e-13 / (1 - gamma) ** 2
            np.testing.assert_allclose(table.q, twin.solve_exactly(), rtol=0, atol=limit)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "gamma", [0.95, 0.99, pytest.param(GAMMA, marks=[pytest.mark.slow, pytest.mark.nojit])]
)
@pytest.mark.parametrize(
    "agent",
    [fr.agents.RMax(m=1, epsilon1=TINY), fr.agents.MBIE(m=1, epsilon1=TINY, bonus=0, radius=0)],
    ids=lambda agent: agent.name,
)
def test_a_change_does_not_circle_on_rounding(agent, gamma):
    for n_states in 2, 4, 10:
        values = np.resize([gamma, 1], n_states) / ((1 - gamma) * (1 + gamma))
        q = final_q(ring(n_states, gamma), agent, 0, 20)
        np.testing.assert_allclose(q[:, 0], values, rtol=1e-10)
