"""The leap by odometer: alone on small chains against plain walks, and as `leap` chooses it."""

import functools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import fastrl as fr
from fastrl_kernels.compiler.jit import entry
from fastrl_kernels.hooks import FOREVER
from fastrl_kernels.leaping import odometer
from fastrl_kernels.leaping.chain import NODE, PolicyModel, find_reachable
from fastrl_kernels.leaping.leap import _draw_start, leap_by_odometer
from fastrl_kernels.leaping.mixing import TOLERANCE, mix, new_graph
from fastrl_kernels.leaping.odometer import forecast
from tests.kernels.test_leap import CASES, LEVEL, LIMIT, Leaps, from_chain, p_against_walks
from tests.random_mdps import random_mdp, weakly_joined


def by_odometer(misled, outcomes, leaper, action, room, _, state, steps, episodes, rng):
    """`leap`, by one odometer whatever it costs. If `misled`, its guesses are far too long."""
    model, nodes = PolicyModel(outcomes, action, leaper.node_of), np.empty(action.size + 2, NODE)
    n, n_outcomes = find_reachable(model, nodes, state, room, episodes - 1)
    graph = new_graph(model, nodes[:n], n_outcomes)
    mixed, sweeps = mix(graph, 0, 10**5)
    plan = forecast(graph, nodes[:n], action.size, sweeps, steps)
    if not mixed or plan.size > 10**4:
        return 0, state, 1
    if misled:
        longer = min(3 * plan.steps, 2.0**62)
        plan = odometer.Forecast(plan.share, plan.timed, plan.room, sweeps, 1.0, longer, 0.0, 0.0)
    _, end, n_visited = leap_by_odometer(graph, plan, model, nodes[:n], leaper, 0, steps, rng)
    for i in range(1, n):
        if nodes[i].state < action.size:
            room[nodes[i].state] -= nodes[i].visits
    state = nodes[end].state
    return n_visited, _draw_start(outcomes, rng) if state == action.size else state, 1


compiled = entry(by_odometer, cache=False)

PERIODIC = np.kron(np.roll(np.eye(3), 1, axis=1), [[0.3, 0.7], [0.9, 0.1]])
LOCK = 0.7 * np.eye(8)[[0] * 8] + 0.3 * np.eye(8)[[1, 2, 3, 4, 5, 6, 7, 0]]
SELDOM_ENTERED = [[0.5, 0.499, 0.001, 0], [0.7, 0.3, 0, 0], [0, 0, 0.2, 0.8], [0.3, 0, 0.7, 0]]
ALL_CASES = CASES | {
    "many edges": (from_chain(np.random.default_rng(0).dirichlet([1] * 11, 11)), 150, {}),
    "periodic": (from_chain(PERIODIC), 400, {}),
    "periodic, steps": (from_chain(PERIODIC), FOREVER, {"steps": 2000}),
    "the end of a lock": (from_chain(LOCK), [FOREVER] * 6 + [2, 0], {}),
    "a rare state or the steps": (from_chain(SELDOM_ENTERED), [FOREVER] * 3 + [6], {"steps": 3000}),
}


@pytest.mark.slow
@pytest.mark.parametrize("misled", [False, True], ids=["own guess", "misled"])
@pytest.mark.parametrize("case", ALL_CASES)
def test_it_has_the_law_of_stepping(case, misled):
    mdp, room, budgets = ALL_CASES[case]
    if case == "two closed classes":  # One leap ends on leaving the transient states.
        room = [FOREVER] * 2 + [200] * 3
    kernel = functools.partial(compiled, misled)
    assert p_against_walks(mdp, room, budgets, kernel, n=1000) > LEVEL / len(ALL_CASES)


@pytest.mark.slow
def test_counts_are_a_path_to_a_limit():
    for seed in range(300):
        mdp, rng = random_mdp(seed), np.random.default_rng(seed)
        action = (rng.random(mdp.allowed.shape) * mdp.allowed).argmax(axis=1)
        leaps = Leaps(mdp, action, seed, functools.partial(compiled, seed % 2 == 1))
        for _ in range(5):
            room = rng.choice([0, 3, 400, 10**6, 2**53, FOREVER, FOREVER], mdp.n_states)
            steps, episodes = rng.choice([1, 500, 10**5, 10**12, LIMIT, LIMIT], 2)
            leaps(room, rng.choice(mdp.outcomes.start_state), steps, episodes)


@pytest.mark.slow
@pytest.mark.parametrize("proof", [True, False])
def test_the_way_back_keeps_the_law_only_with_the_proof(proof, monkeypatch):
    """It runs uncompiled, so that the popping of cycles can be watched or left out."""
    pop_cycles, overshot = odometer.pop_cycles, []

    def watched(graph, stacks, *args):
        overshot.append(stacks.visits.sum() > 600)
        return pop_cycles(graph, stacks, *args) if proof else True

    monkeypatch.setattr(odometer, "pop_cycles", watched)
    cycle = [[0.999, 0.001, 0], [0, 0, 1], [0.05, 0.95, 0]]
    kernel, n = functools.partial(by_odometer, True), 400
    p = p_against_walks(from_chain(cycle), FOREVER, {"steps": 600}, kernel, n)
    assert sum(overshot) > n / 2
    assert p > LEVEL if proof else p < LEVEL**2


def test_the_shares_are_the_stationary_distribution_to_each_states_own_scale():
    P = 0.999 * np.eye(6)[[0] * 6] + 0.001 * np.eye(6)[[1, 2, 3, 4, 5, 0]]
    P[:3, :3] += 0.5 * np.eye(3)[[2, 0, 1]] - 0.5 * np.eye(3)[[0] * 3]
    outcomes, nodes = from_chain(P).outcomes, np.empty(8, NODE)
    model = PolicyModel(outcomes, np.zeros(6, np.int32), np.zeros(7, np.uint32))
    n, n_outcomes = find_reachable(model, nodes, 0, np.full(6, FOREVER), 0)
    graph = new_graph(model, nodes[:n], n_outcomes)
    assert mix(graph, 0, 1000)[0]
    share = forecast(graph, nodes[:n], 6, 0, LIMIT).share[1:]
    exact = np.linalg.matrix_power(P, 4096)[0, nodes["state"][1:n]]
    assert exact.min() < 1e-9
    np.testing.assert_allclose(share, exact, rtol=10 * TOLERANCE)


def garnet_matrix(n_states, seed=0):
    outcomes = fr.envs.garnet(n_states, 1, 5, seed).outcomes
    return sparse.csr_array((outcomes.probability, outcomes.next_state, outcomes.first))


def from_blocks(blocks):
    P = sparse.block_array(blocks).tocoo()
    return fr.MDP.from_columns(P.row, 0, P.col, P.data, 0.0, 0.9)


def work_of(leaps, room, **options):
    """The counts and last state of calls until a limit, and their work for each outcome."""
    total, state, steps, work = 0, 0, options.get("steps", LIMIT), 0
    room = np.full(leaps.action.size, room)
    for _ in range(5):
        counts, state, room, steps, _ = leaps(room, state, steps)
        total, work = total + counts, work + leaps.leaper.work[0]
        if room[state] == 0 or steps == 0:
            return leaps.add_up(total, leaps.source), state, work / total.size
    raise AssertionError("The leaps have stalled.")


@pytest.mark.parametrize("limit", [{"room": 10**10}, {"room": FOREVER, "steps": 2**62}], ids=str)
def test_the_work_is_linear_in_the_edges(limit):
    small, large = (work_of(Leaps(fr.envs.garnet(n, 1, 5)), **limit)[2] for n in (300, 10_000))
    assert large < 3 * small < 1000


def test_a_large_periodic_chain_ends_in_the_right_phase():
    layer = garnet_matrix(1000)
    mdp = from_blocks([[None, layer, None], [None, None, layer], [layer, None, None]])
    for steps in 10**15, 10**15 + 1:
        _, state, work = work_of(Leaps(mdp), FOREVER, steps=steps)
        assert state // 1000 == steps % 3 and work < 1000


def test_a_slow_transient_garnet_leads_to_each_closed_one_at_the_right_time():
    inner, out = garnet_matrix(80), 1e-12 * sparse.eye_array(80)
    blocks = [[(1 - 4e-12) * inner, out, 3 * out], [None, inner, None], [None, None, inner]]
    leaps = Leaps(from_blocks(blocks))
    ends, times = [], []
    for _ in range(150):
        counts, end, *_ = leaps([FOREVER] * 80 + [0] * 160, allowance=3 * 10**6)
        ends.append(end // 80)
        times.append(counts.sum() * 4e-12)
    assert stats.kstest(times, "expon").pvalue > LEVEL
    assert set(ends) == {1, 2} and stats.binomtest(ends.count(1), 150, 0.25).pvalue > LEVEL


def test_large_closed_classes_beyond_a_large_transient_one():
    inner, out = garnet_matrix(2000), 1e-12 * sparse.eye_array(2000)
    blocks = [[(1 - 2e-12) * inner, out, out], [None, inner, None], [None, None, inner]]
    leaps, state, steps = Leaps(from_blocks(blocks)), 0, 10**16
    counts, state, _, steps, _ = leaps(FOREVER, state, steps)
    assert state >= 2000 and 10**9 < counts.sum() < 10**14 and not leaps.leaper.refused[0]


def test_a_chain_that_only_seems_to_mix_is_left_to_elimination():
    """Within each half it mixes at once. A walk across it would take 10^9 steps."""
    visits = work_of(Leaps(weakly_joined(60, 1e-9)), 10**15)[0]
    assert visits[:60].sum() / visits.sum() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("method", ["odometer", "elimination"])
def test_memory_is_in_proportion_and_is_given_back(method):
    mdp = fr.envs.garnet(3000, 1, 5) if method == "odometer" else weakly_joined(60, 1e-9)
    leaps = Leaps(mdp)
    leaps(10**12)
    tracemalloc.start()
    leaps(10**12)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 10**4 and 10**5 < peak < 5 * 10**6
