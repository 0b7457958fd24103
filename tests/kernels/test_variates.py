"""The laws of normal and gamma variates, and of `rng.dirichlet`."""

import numba
import numpy as np
import pytest
from scipy import stats

from fastrl_kernels.random.gamma import gamma
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.rng import seed_stream


@numba.njit
def variates(n, shape, weights):
    state, out = np.zeros(4, np.uint64), np.zeros((n, 2 + weights.size))
    seed_stream(state, 0)
    for row in out:
        row[0], row[1] = normal(state), gamma(shape, state)
        Random(state).dirichlet(weights, row[2:])
    return out


def test_normal_with_its_tails():
    x = variates(10**6, 1.0, np.ones(1))[:, 0]
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 85), np.inf]
    counts = np.histogram(x, edges)[0]
    assert stats.chisquare(counts, x.size * np.diff(stats.norm.cdf(edges))).pvalue > 1e-3
    assert stats.chisquare(counts, x.size * np.diff(stats.norm.cdf(edges, 0, 1.01))).pvalue < 1e-3


@pytest.mark.parametrize("shape", [1 / 37, 1 / 6, 0.3, 1.0, 2.5, 1e9])
def test_gamma(shape):
    x = variates(50_000, shape, np.ones(1))[:, 1]
    assert stats.kstest(x, "gamma", (shape * 1.05,)).pvalue < 1e-3
    assert stats.kstest(x, "gamma", (shape,)).pvalue > 1e-3


def test_dirichlet():
    x = variates(20_000, 1.0, np.array([0.2, 0.0, 3.0, 1.0]))[:, 2:]
    np.testing.assert_allclose(x.sum(axis=1), 1)
    assert not x[:, 1].any()
    for column, weight in (0, 0.2), (2, 3.0), (3, 1.0):
        assert stats.kstest(x[:, column], "beta", (weight, 4.2 - weight)).pvalue > 1e-3
    np.testing.assert_allclose(variates(100, 1.0, np.full(3, 1e-9))[:, 2:].max(axis=1), 1)


@pytest.mark.parametrize("weights", [[0.0, 0.0], [1.0, -1.0], [np.nan, 1.0]])
def test_dirichlet_refuses_bad_weights(weights):
    with pytest.raises(ValueError, match=r"rng\.dirichlet"):
        variates(1, 1.0, np.array(weights))
