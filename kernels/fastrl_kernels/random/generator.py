"""The `rng` that an agent's hooks are given. Its methods check their arguments."""

import functools
import math

import numpy as np
from numpy import int64

from fastrl_kernels.compiler.intrinsics import wide_product
from fastrl_kernels.compiler.jit import noalloc_kernel
from fastrl_kernels.compiler.methods import compile_method
from fastrl_kernels.compiler.views import Members, wrap_state
from fastrl_kernels.random.choosing import argmax, draw_index
from fastrl_kernels.random.gamma import large_gamma
from fastrl_kernels.random.normal import normal
from fastrl_kernels.random.rng import draw, uniform


class Random:
    """A run's own generator."""

    def __init__(self, state: np.ndarray) -> None:
        self.state = state

    def random(self) -> float:
        """A float in [0, 1)."""
        return uniform(self.state)

    def integers(self, n: int) -> int:
        """An integer in 0..n-1. The bias is under n / 2^64."""
        if n | 0 <= 0:  # A float does not compile.
            raise ValueError("rng.integers(n) needs n from 1 up.")
        return int(int64(wide_product(draw(self.state), np.uint64(n))[0]))

    def normal(self) -> float:
        """A standard normal variate."""
        return normal(self.state)

    def gamma(self, shape: float) -> float:
        """A gamma variate of scale 1."""
        if 1 <= shape < np.inf:
            return large_gamma(float(shape), self.state)
        return math.exp(_log_gamma_variate(float(shape), self.state))

    def beta(self, a: float, b: float) -> float:
        """A beta variate."""
        if 1 <= a < np.inf and 1 <= b < np.inf:
            x = large_gamma(float(a), self.state)
            return x / (x + large_gamma(float(b), self.state))
        x, y = _log_gamma_variate(float(a), self.state), _log_gamma_variate(float(b), self.state)
        return 1 / (1 + np.exp(y - x))

    def dirichlet(self, weights: np.ndarray, out: np.ndarray) -> None:
        """Write a Dirichlet variate to `out`. A weight of 0 gives a probability of 0."""
        top, total = -np.inf, 0.0
        if weights.size != out.size:
            raise ValueError("rng.dirichlet(weights, out) needs two arrays of the same length.")
        for i in range(out.size):
            out[i] = _log_gamma_variate(float(weights[i]), self.state) if weights[i] else -np.inf
            top = max(top, out[i])
        if top == -np.inf:
            raise ValueError("rng.dirichlet needs a positive weight.")
        for i in range(out.size):
            out[i] = math.exp(out[i] - top)
            total += out[i]
        for i in range(out.size):
            out[i] /= total

    def choice(self, weights: np.ndarray, total: float = 0.0) -> int:
        """An index, drawn in proportion to the weights. Giving their `total` saves a pass."""
        if total == 0:
            for weight in weights:
                total += weight if weight >= 0 else np.nan
        if not 0 < total < np.inf:
            raise ValueError("rng.choice needs finite weights, none negative and not all 0.")
        return draw_index(weights, total, self.state)

    def argmax(self, values: np.ndarray) -> int:
        """The index of a largest value, drawn uniformly if several tie."""
        best = argmax(values, self.state)
        if best < 0:
            raise ValueError("rng.argmax was given NaN, or no values.")
        return best


@noalloc_kernel
def _log_gamma_variate(shape: float, rng: np.ndarray) -> float:
    """As a logarithm, since the variates of a small shape underflow."""
    if not 0 < shape < np.inf:
        raise ValueError("rng.gamma, rng.beta and rng.dirichlet need positive, finite shapes.")
    small = shape < 1
    x = math.log(large_gamma(shape + small, rng))
    return x + math.log1p(-uniform(rng)) / shape if small else x


_METHODS = {name: method for name, method in vars(Random).items() if name[0] != "_"}
_COMPILED = functools.partial(compile_method, checked=False)
wrap_state(Random, Members("rng", {}, (), {}, _METHODS, {}, _COMPILED))
