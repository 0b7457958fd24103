"""The two solvers of a chain's equations, each on its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from fastrl_kernels.planning.elimination import COLUMNS, NO_SPACE, SOLVED, TOO_COSTLY, eliminate
from fastrl_kernels.planning.linear import LinearSystem, iterate

pytestmark = pytest.mark.nojit


def random_chain(seed):
    """A chain of up to 15 states around a cycle, and its values."""
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 16)
    weights = np.roll(np.eye(n), 1, axis=1) + rng.random((n, n)) * (
        rng.random((n, n)) < seed % 3 / 4
    )
    np.fill_diagonal(weights, 0)
    stop_prob, reward = rng.choice([1e-3, 0.1], n), rng.normal(size=n)
    weights *= ((1 - stop_prob) / weights.sum(axis=1))[:, None]
    rows = csr_array(weights)
    chain = LinearSystem(rows.indptr, rows.indices.astype(np.uint32), rows.data, reward, stop_prob)
    return chain, np.linalg.solve(np.eye(n) - weights, reward)


def eliminated(chain, budget, capacity):
    n = chain.stop_prob.size
    x, states = np.zeros(n), np.empty((n, COLUMNS), np.uint32)
    scratch = states, np.empty(2 * n), np.empty(capacity, np.uint32), np.empty(capacity)
    return eliminate(chain, n, x, budget, *scratch), x


def test_elimination():
    for seed in range(30):
        chain, expected = random_chain(seed)
        status, x = eliminated(chain, 10**6, 2000)
        assert status == SOLVED
        assert_allclose(x, expected, rtol=1e-10)


def test_elimination_keeps_to_its_budget_and_space():
    chain, expected = random_chain(2)
    assert eliminated(chain, 5, 2000)[0] == TOO_COSTLY
    results = [eliminated(chain, 10**6, capacity) for capacity in range(1, 1000, 7)]
    assert {status for status, _ in results} == {NO_SPACE, SOLVED}
    assert all(np.allclose(x, expected) for status, x in results if status == SOLVED)


def test_elimination_of_a_grid_takes_far_less_than_its_band():
    side, rng = 24, np.random.default_rng(0)
    places = np.arange(side**2).reshape(side, side)
    moves = np.stack([np.roll(places, k, axis).ravel() for k in (1, -1) for axis in (0, 1)], 1)
    target = rng.permuted(moves, axis=1)[:, :2].ravel().astype(np.uint32)
    n, first = side**2, np.arange(0, target.size + 1, 2)
    chain = LinearSystem(first, target, np.full(2 * n, 0.45), rng.random(n), np.full(n, 0.1))
    status, x = eliminated(chain, n * side**2 // 20, 10**5)
    assert status == SOLVED
    assert_allclose(x, chain.reward + 0.45 * x[target].reshape(n, 2).sum(axis=1))


@pytest.mark.parametrize("guess", [0.0, -1e20])
def test_iteration(guess):
    for seed in range(30):
        chain, expected = random_chain(seed)
        n = expected.size
        x = np.full(n, guess)
        with np.errstate(all="ignore"):
            assert iterate(chain, n, x, 0.0, 500, np.empty(5 * n)) >= 0
        assert_allclose(x, expected, rtol=1e-9)


def test_iteration_says_when_it_runs_out():
    chain, expected = random_chain(2)
    n = expected.size
    assert iterate(chain, n, np.zeros(n), 0.0, 3, np.empty(5 * n)) < 0
