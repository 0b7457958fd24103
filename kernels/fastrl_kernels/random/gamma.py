"""Gamma variates, exact for tiny and for huge shapes."""

import math

import numpy as np
from numpy import int64

from fastrl_kernels.compiler.jit import inline_kernel
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.rng import uniform


@inline_kernel
def gamma(shape: float, rng: np.ndarray) -> float:
    """A gamma variate of any positive shape."""
    return _small_gamma(shape, rng) if shape < 1 else large_gamma(shape, rng)


@inline_kernel
def large_gamma(shape: float, rng: np.ndarray) -> float:
    """One of shape >= 1, by the method of Marsaglia and Tsang (2000)."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(rng)
        t, u = c * x, 1.0 - uniform(rng)
        # The first two tests only spare the logarithms. The first is the tighter for a large shape.
        if (t > -0.5 and u < 1.0 - 1.5 * d * (t * t) * (t * t)) or (
            t > -1.0
            and (u < 1.0 - 0.0331 * (x * x) * (x * x) or math.log(u) < 3 * d * _log1p_remainder(t))
        ):
            return d + d * t * (3.0 + t * (3.0 + t))


@inline_kernel
def _log1p_remainder(t: float) -> float:
    """ln(1 + t) less the first three terms of its series."""
    if abs(t) < 1e-3:
        return -(t * t) * (t * t) * (0.25 - t * (0.2 - t * (1.0 / 6.0 - t / 7.0)))
    return math.log1p(t) - t * (1.0 - t * (0.5 - t / 3.0))


@inline_kernel
def _small_gamma(shape: float, rng: np.ndarray) -> float:
    """By algorithm GS of Ahrens and Dieter (1974)."""
    b = 1 + shape * (1 / math.e)
    while True:
        p, u = b * uniform(rng), uniform(rng)
        if p <= 1:
            x = root(p, shape)
            square = x * x
            low = 1 - x + square * (0.5 - x * (1 / 6))  # exp(-x) is at most x^4 / 24 above it.
            if u <= low or (u <= low + square * square * (1 / 24) and u <= math.exp(-x)):
                return x
        elif p < b:
            x = -math.log((b - p) / shape)
            if u * x <= 1 or u <= x ** (shape - 1):
                return x


@inline_kernel
def root(x: float, a: float) -> float:
    """x to the power 1 / a. It is quick if that is a whole number up to 62."""
    power = 1 / a
    whole = int64(min(power, 62.0) + 0.5)
    if abs(power - whole) > 1e-15 * power:
        return x**power
    result = 1.0
    while whole > 1:
        result, x, whole = (result * x if whole & 1 else result), x * x, whole >> 1
    return result * x
