"""The samplers against SciPy's distributions, from tiny counts to 2^62."""

import math
from decimal import Decimal, localcontext

import numba
import numpy as np
import pytest
from scipy import stats

from fastrl_kernels.random.binomial import MAX_COUNT, _under_mass, binomial, negative_binomial
from fastrl_kernels.random.hypergeometric import hypergeometric
from fastrl_kernels.random.rng import seed_stream

SIZE = 400_000
LEVEL = 1e-4


@numba.njit
def sample(negative, n, hit, miss, size):
    rng, out = np.zeros(4, np.uint64), np.empty(size, np.int64)
    seed_stream(rng, 1)
    for i in range(size):
        out[i] = negative_binomial(n, hit, miss, rng) if negative else binomial(n, hit, miss, rng)
    return out


def fit(values, law):
    """The p-value of a chi-square test, in bins that reach far into both tails."""
    cuts = np.unique(law.ppf(stats.norm.cdf(np.linspace(-3.9, 3.9, 79))))
    chances = np.diff(law.cdf(cuts), prepend=0, append=1)
    seen = np.bincount(np.searchsorted(cuts, values), minlength=chances.size)
    assert not seen[chances == 0].any()
    return stats.chisquare(seen[chances > 0], values.size * chances[chances > 0]).pvalue


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.3), (5, 0.9), (19, 0.5), (20, 0.5), (21, 0.49), (40, 0.75), (100, 0.099), (1000, 0.0101),
     (1000, 0.3), (20_000, 0.5), (10**6, 0.999), (10**10, 0.2)],
)  # fmt: skip
def test_binomial(n, p):
    assert fit(sample(False, n, p, 1 - p, SIZE), stats.binom(n, p)) > LEVEL


@pytest.mark.parametrize("n", [10**15, 2**53, 2**62])
@pytest.mark.parametrize("mean", [0.01, 3, 9.99, 10, 50, 10_000])
def test_binomial_with_a_tiny_chance_on_either_side(n, mean):
    assert fit(sample(False, n, mean / n, 1.0, SIZE), stats.poisson(mean)) > LEVEL
    assert fit(n - sample(False, n, 1.0, mean / n, SIZE), stats.poisson(mean)) > LEVEL


def test_the_fit_sees_the_bias_that_rounding_one_less_p_would_bring():
    rounded = 1 - (1 - 1e-15)
    assert fit(sample(False, 10**18, rounded, 1.0, SIZE), stats.poisson(1000)) < LEVEL


@pytest.mark.parametrize("n", [2**53 - 1, 2**62])
def test_huge_binomial_is_normal_and_keeps_its_last_digits(n):
    values = sample(False, n, 1.0, 3.0, SIZE)
    assert fit((values - n // 4) / math.sqrt(n * 3 / 16), stats.norm()) > LEVEL
    assert stats.chisquare(np.bincount(values % 64)).pvalue > LEVEL


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.5), (1, 0.01), (2, 0.9), (7, 0.2), (300, 0.99), (10**5, 0.5), (10**9, 0.3)]
)
def test_negative_binomial(n, p):
    assert fit(sample(True, n, p, 1 - p, SIZE), stats.nbinom(n, p)) > LEVEL


def test_negative_binomial_at_its_three_limits():
    assert fit(sample(True, 3, 1e-17, 1.0, SIZE) * 1e-17, stats.gamma(3)) > LEVEL
    assert fit(sample(True, 2**53, 1.0, 5 * 2.0**-53, SIZE), stats.poisson(5)) > LEVEL
    assert fit((sample(True, 2**53, 1.0, 1.0, SIZE) - 2**53) / 2**27, stats.norm()) > LEVEL


@pytest.mark.nojit
@np.errstate(all="ignore")  # With the jit off, the generator warns that its sums wrap.
def test_certain_draws():
    assert not sample(False, 0, 0.5, 0.5, 9).any()
    assert not sample(False, 2**53, 0.0, 1.0, 9).any()
    assert not sample(False, 2**53, 1e-300, 1.0, 9).any()
    assert (sample(False, 2**62 - 1, 1.0, 1e-300, 9) == 2**62 - 1).all()
    assert not sample(True, 0, 1e-300, 1.0, 9).any()
    assert not sample(True, 2**53, 1.0, 1e-300, 9).any()
    assert (sample(True, 1, 1e-300, 1.0, 9) == MAX_COUNT).all()
    assert (sample(True, 1, 0.0, 1.0, 9) == MAX_COUNT).all()


@pytest.mark.parametrize("n", [20, 200, 10**4, 10**9, 2**53])
@pytest.mark.parametrize("mean", [10, 47.3, 1000])
def test_acceptance_agrees_with_exact_masses(n, mean):
    """Faults too small for any sample to show would show here."""
    p = min(mean / n, 0.5)
    mode, reach = int((n + 1) * p), int(8 * math.sqrt(n * p))
    with localcontext(prec=50):
        odds = Decimal(p) / (1 - Decimal(p))
        logs = [Decimal(0)]
        low = max(mode - reach, 0)
        for k in range(low, min(mode + reach, n)):
            logs.append(logs[-1] + (odds * (n - k) / (k + 1)).ln())
    for k, log in enumerate(logs, low):
        level, where = float(log - logs[mode - low]), (float(n), p, float(mode), float(k - mode))
        assert _under_mass(level - 1e-10, *where)
        assert not _under_mass(level + 1e-10, *where)


@numba.njit
def without_replacement(good, bad, n):
    rng, out = np.zeros(4, np.uint64), np.empty(40_000, np.int64)
    seed_stream(rng, 1)
    for i in range(out.size):
        out[i] = hypergeometric(good, bad, n, rng)
    return out


@pytest.mark.parametrize(("good", "bad", "n"), [(1, 9, 5), (3, 4, 6), (40, 70, 55), (900, 50, 100)])
def test_drawing_without_replacement(good, bad, n):
    drawn = without_replacement(good, bad, n)
    assert fit(drawn, stats.hypergeom(good + bad, good, n)) > LEVEL
    assert fit(drawn, stats.binom(n, good / (good + bad))) < LEVEL**2


def test_drawing_half_of_a_huge_pool():
    assert fit(without_replacement(5, 2**62 - 5, 2**61), stats.binom(5, 0.5)) > LEVEL
    drawn = without_replacement(2**61, 2**61, 2**61) - 2**60
    assert stats.kstest(drawn, stats.norm(0, 2**29).cdf).pvalue > LEVEL
