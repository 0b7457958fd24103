"""Binomial and negative binomial draws, right for huge counts and tiny p.

A probability is given as two weights, of success and of failure, so that neither p nor 1 - p is
formed by a subtraction. Counts go up to 2^62. Every method is exact but for rounding, which is no
worse than changing a weight in its last digits, or a probability by 2^-53.
"""

import math

import numpy as np

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.random.gamma import large_gamma
from fastrl_kernels.random.rng import uniform

MAX_COUNT = 2**62
# A binomial with n = this many trials is within mean / n of Poisson's law, in total variation.
_POISSON_N = 2.0**128
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@inline_kernel
def binomial(n: int, success: float, failure: float, rng: np.ndarray) -> int:
    """Successes in n trials, each with probability success / (success + failure)."""
    rarer = _binomial(
        np.float64(n), (success if success <= failure else failure) / (success + failure), rng
    )
    return rarer if success <= failure else n - rarer


@noalloc_kernel
def negative_binomial(n: int, success: float, failure: float, rng: np.ndarray) -> int:
    """Failures before the n-th success, at most MAX_COUNT: a gamma mixture of Poissons."""
    if n == 0 or failure == 0.0:
        return 0
    mean = large_gamma(np.float64(n), rng) * (failure / success) if success > 0.0 else math.inf
    if mean > 1.5 * MAX_COUNT:
        return MAX_COUNT
    failures = _binomial(_POISSON_N, mean / _POISSON_N, rng)
    return failures if failures < MAX_COUNT else MAX_COUNT


@noalloc_kernel
def _binomial(n: float, p: float, rng: np.ndarray) -> int:
    """Binomial(n, p) for p <= 1/2. From a mean of 10 it is Hörmann's (1993) algorithm BTRS.

    The draw is held as an offset from the mode, so that it keeps its last digits beyond 2^53.
    """
    mean = n * p
    if mean < 10.0:
        return _invert(n, p, rng)
    variance = mean * (1.0 - p)
    std = math.sqrt(variance)
    mode = int(mean + p)
    b = 1.15 + 2.53 * std
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = uniform(rng) - 0.5, uniform(rng)
        edge = 0.5 - abs(u)
        offset = np.floor((2.0 * a / edge + b) * u + (mean - mode + 0.5))
        if edge >= 0.07 and v * b <= 0.92 * b - 4.2:
            return mode + int(offset)
        if -mode <= offset <= n - mode:
            height = v * (2.83 + 5.1 / b) * std / (a / (edge * edge) + b)
            if _under_mass(math.log(height), n, p, np.float64(mode), offset):
                return mode + int(offset)


@inline_kernel
def _invert(n: float, p: float, rng: np.ndarray) -> int:
    """Binomial(n, p) with a small mean, by summing the masses from 0."""
    while True:
        u = uniform(rng)
        if u < 1.0 - n * p:  # Under the mass of 0, which need not be worked out.
            return 0
        mass, odds, k = math.exp(n * math.log1p(-p)), p / (1.0 - p), 0
        while mass > 1e-20:  # If rounding leaves u above all the masses, draw again.
            if u < mass:
                return k
            u -= mass
            mass *= odds * (n - k) / (k + 1)
            k += 1


@inline_kernel
def _under_mass(level: float, n: float, p: float, mode: float, offset: float) -> bool:
    """Whether level <= ln(f(mode + offset) / f(mode)), for the masses f of Binomial(n, p).

    Kachitvichyanukul and Schmeiser's (1988) bounds around the normal curve settle most cases.
    """
    far, variance = abs(offset), n * p * (1.0 - p)
    if 20.0 < far < 0.5 * variance - 1.0:
        curve = -0.5 * far * far / variance
        slack = far / variance * (((far / 3.0 + 0.625) * far + 1.0 / 6.0) / variance + 0.5)
        if abs(level - curve) > slack:
            return level < curve
    slope = math.log((n - mode + 1.0) * p / ((mode + 1.0) * (1.0 - p)))
    return level <= offset * slope - _log_factorial_ratio(mode, offset) - _log_factorial_ratio(
        n - mode, -offset
    )


@noalloc_kernel
def _log_factorial_ratio(x: float, d: float) -> float:
    """ln((x + d)! / x!) - d ln(x + 1), without the cancellation of two huge log factorials."""
    return (x + d + 0.5) * math.log1p(d / (x + 1.0)) - d + _stirling(x + d) - _stirling(x)


@inline_kernel
def _stirling(k: float) -> float:
    """What Stirling's formula for Gamma(k + 1) leaves out of ln k!."""
    z = k + 1.0
    if z < 16.0:
        return math.lgamma(z) - (k + 0.5) * math.log(z) + z - _LOG_ROOT_2PI
    w = 1.0 / (z * z)
    return (1.0 / 12.0 - (1.0 / 360.0 - (1.0 / 1260.0 - w / 1680.0) * w) * w) / z
