"""A state's value and a run's scores do not depend on huge values that they never meet."""

from fractions import Fraction

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastrl as fr
from fastrl import multitask, transfer
from fastrl.criteria import Discounted
from fastrl.planning import METHODS, dense, losses, optimal
from fastrl_kernels.scoring.scorer import mistake_level, note_change
from tests.random_mdps import random_mdp
from tests.twins import planning as twin

pytestmark = pytest.mark.filterwarnings("ignore:.*proven only to within", "ignore:.*Every policy")
compiled_note_change = numba.njit(note_change)
SIZES = 1e10, 1e16, 1e30, 1e80


def with_pit_and_prize(mdp, size, seed=0, chance=1.0):
    """Two more pairs of states that pay about -size and +size, and lead back with chance .1.

    A new last action enters the pit with `chance`. Nothing leads to the prize.
    """
    rng, table, (S, A) = np.random.default_rng(seed), mdp.outcomes, mdp.allowed.shape
    pair = np.arange(S * A).repeat(np.diff(table.first))
    rows = list(zip(*np.divmod(pair, A), *table[1:5], strict=True))
    for s in np.flatnonzero(~mdp.terminal):
        rows += [(s, A, S, chance, -2.0, False), (s, A, s, 1 - chance, -2.0, False)]
    for k in range(4):
        for a in range(2):
            reward = size * rng.uniform(1, 2) * (-1 if k < 2 else 1)
            targets = S + k, S + (k ^ 1), 0
            probs = *(0.9 * rng.dirichlet([1, 1])), 0.1
            rows += [(S + k, a, t, p, reward, False) for t, p in zip(targets, probs, strict=True)]
    *columns, done = map(np.array, zip(*(row for row in rows if row[3] > 0), strict=True))
    allowed = np.zeros((S + 4, A + 1), bool)
    allowed[columns[0], columns[1]] = True
    terminal, start = np.pad(mdp.terminal, (0, 4)), np.pad(mdp.start, (0, 4))
    return fr.MDP.from_columns(
        *columns, mdp.gamma, done=done, allowed=allowed, terminal=terminal, start=start
    )


def stay_or_fall(pit, gamma, offset=0.0):
    """State 0 pays .5 or 1 and stays, or enters a pit that pays `pit` for ever."""
    moves = [[[1, 0], [1, 0], [0, 1]], [[0, 1]] * 3]
    return fr.MDP(moves, [[offset + 0.5, offset + 1, 0], [pit] * 3], gamma)


def only(action, mdp):
    return fr.agents.RMax(m=1, exploration_table=np.tile(np.arange(3) == action, (mdp.n_states, 1)))


@pytest.mark.parametrize("pit", [-1, -1e10, -1e30, -1e90])
def test_scores_beside_a_pit(pit):
    mdp = stay_or_fall(pit, 0.999)
    runs = fr.run(mdp, only(0, mdp), seeds=1, steps=1000, epsilon=[250, 499.999, 500]).runs
    assert runs["mistakes"].to_pylist() == [1000, 1000, 0]
    assert runs["failed"].to_pylist() == [True, True, False]
    assert_allclose([runs["regret"], runs["loss"]], 500, rtol=1e-12)


def test_a_gap_that_float64_resolves_is_no_tie():
    solution = optimal(stay_or_fall(0, 0.999, offset=1e10))
    assert solution.v[0] - solution.q[0, 0] == pytest.approx(0.5, abs=0.01)


def test_only_a_run_that_meets_an_undecidable_state_is_refused():
    mdp = stay_or_fall(-1e30, 0.999)
    assert fr.run(mdp, only(1, mdp), seeds=1, steps=9, epsilon=1).runs["mistakes"][0].as_py() == 0
    with pytest.raises(ValueError, match="epsilon cannot be told from rounding error"):
        fr.run(mdp, only(2, mdp), seeds=1, steps=9, epsilon=1)


@pytest.mark.parametrize("gamma", [None, 0.999, 1.0])
def test_values_match_exact_arithmetic(gamma):
    checked = 0
    for seed in range(60):
        plain, size = random_mdp(seed, gamma), SIZES[seed % 4]
        mdp = with_pit_and_prize(plain, size, seed, 1.0 if seed % 3 else 1 / size)
        if optimal(plain) is None:
            continue
        v, q = (x.astype(float) for x in twin.exact_optimum(mdp, optimal(mdp).policy))
        atol = 1e-12 * (1 + abs(v[: plain.n_states]).max())
        assert_allclose(optimal(mdp).q, q, rtol=1e-12, atol=atol, err_msg=str(seed))
        for method in METHODS:
            solution = fr.solve(mdp, method)
            assert_allclose(solution.v, v, rtol=1e-12, atol=1e-8, err_msg=str(seed))
            assert_allclose(fr.evaluate(mdp, solution.policy), v, rtol=1e-12, atol=1e-8)
            assert abs(solution.v - v).max() <= solution.error_bound
        checked += 1
    assert checked > 15


def test_mistakes_and_losses_match_exact_arithmetic():
    """One scorer sees policy after policy, so its estimates jump between huge and small."""
    counts = []
    for seed in range(24):
        plain, epsilon = random_mdp(seed, 0.9), 0.3
        mdp = with_pit_and_prize(plain, SIZES[seed % 4], seed, (1e-3, 0.3)[seed % 2])
        (P, R, ending), states = twin.arrays(mdp, exact=True), np.arange(mdp.n_states)
        best = twin.exact_optimum(mdp, optimal(mdp).policy)[0]
        scorer = Discounted(mdp).new_scorer(epsilon)
        for policy in twin.random_weights(mdp, np.random.default_rng(seed), (12,)):
            policy[:, -1] *= 0.5
            policy = policy.argmax(axis=1)
            at = states, policy
            gaps = (best - twin.chain_values(P[at], R[at], ending[at], Fraction(0.9))).astype(float)
            loss = losses(mdp, policy[None])[0]
            assert loss == pytest.approx(mdp.start @ gaps, rel=1e-9, abs=1e-9), seed
            wanted = (gaps > epsilon)[: plain.n_states].tolist()
            for s in range(mdp.n_states):
                compiled_note_change(scorer, s)
            args = mdp.outcomes, scorer, policy.astype(np.int32), np.zeros((0, 0))
            assert [mistake_level(*args, s) for s in range(plain.n_states)] == wanted, seed
            counts += wanted
    assert 0.1 < np.mean(counts) < 0.9


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "plain",
    [fr.envs.garnet(300, 3, 4, gamma=0.99), fr.envs.gridworld(20, 0.6, gamma=1)],
    ids=lambda mdp: mdp.label,
)
def test_larger_tasks_keep_their_values_and_losses(plain, size):
    mdp, S = with_pit_and_prize(plain, size), plain.n_states
    assert_allclose(optimal(mdp).q[:S, :-1], optimal(plain).q, rtol=1e-11)
    assert_allclose(fr.solve(mdp).v[:S], optimal(plain).v, rtol=0, atol=1e-8)
    assert_allclose(fr.solve(mdp, horizon=9).v[:, :S], fr.solve(plain, horizon=9).v, rtol=1e-13)
    policy = optimal(plain).q.argsort(axis=1)[np.arange(S), -1 - (np.arange(S) % 7 == 0)]
    expected = losses(plain, policy[None])
    assert expected > 0
    assert_allclose(losses(mdp, np.pad(policy, (0, 4))[None]), expected, rtol=1e-7)


def test_a_component_that_holds_both_small_and_huge_values():
    """Each step enters the pit with a chance that makes it cost about 1."""
    plain, policy = fr.envs.garnet(300, 3, 4, gamma=0.99), np.full((304, 4), 0.25)
    policy[300:] = 1, 0, 0, 0
    near, far = (
        fr.evaluate(with_pit_and_prize(plain, size, chance=1 / size), policy)[:300]
        for size in (1e20, 1e60)
    )
    assert_allclose(near, far, rtol=1e-11)


@pytest.mark.parametrize(("S", "copies"), [(150, 1), (6, 40)], ids=["BLAS", "a batch"])
def test_dense_arrays_beside_a_pit(S, copies):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(S), (S, 3)), rng.random((S, 3))
    expected = optimal(fr.MDP(moves, rewards, 0.99))
    moves = np.pad(moves, [(0, 1), (0, 1), (0, 1)])
    moves[:, 3, S] = moves[S, :, S] = 1
    mdp = fr.MDP(moves, np.pad(rewards, (0, 1), constant_values=-1e30), 0.99)
    assert dense.suits(mdp) == (copies == 1)
    for method in METHODS:
        solution = fr.solve([mdp] * copies, method)[-1]
        assert_allclose(solution.q[:S, :3], expected.q, rtol=0, atol=1e-8)


def test_a_distant_prize_keeps_its_digits():
    lake = fr.MDP.from_gymnasium("FrozenLake8x8-v1", 0.01)
    v = optimal(lake).v
    assert 0 < v[0] < 1e-30
    q = (lake.rewards + lake.gamma * lake.transitions @ v)[~lake.terminal]
    assert_allclose(q.max(axis=1), v[~lake.terminal], rtol=1e-12)


def test_transfer_beside_a_pit():
    mdp, worse = stay_or_fall(-1e30, 0.9), np.tile([True, False, False], (2, 1))
    assert transfer.good_actions(mdp)[0].tolist() == [False, True, False]
    assert transfer.optimality_loss(mdp, worse) == pytest.approx(5)
    assert not transfer.admissible_states(mdp, 9.9)[0]
    assert transfer.implicit_table(mdp, [[9.6, 10, 0], [0] * 3])[0].tolist() == [False, True, False]
    q = multitask.Domain([mdp, mdp]).optimal_q()
    assert_allclose(q[0, 0, :2], [9.5, 10])
