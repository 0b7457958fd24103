"""Beta posteriors over the arms' means, and the arm with the largest draw."""

import math
from typing import Any

import numpy as np

from fastrl_kernels.compiler.intrinsics import index, rarely
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel, records
from fastrl_kernels.compiler.objects import Component
from fastrl_kernels.hooks import not_inlined
from fastrl_kernels.random.gamma import large_gamma
from fastrl_kernels.random.generator import Random
from fastrl_kernels.random.rng import uniform

# Beta(successes, failures), and the curve over its tail. The cut is NaN until that is worked out.
_BETA = np.dtype([(name, "f8") for name in ("successes", "failures", "cut", "mass", "rate")])


class BetaPosteriors(Component):
    """Beta(1 + successes, 1 + failures) for each arm, with its `mean`.

    Only the largest draw matters. So an arm whose `cut` lies below the best draw so far is asked
    only whether it passes that cut. These densities are log-concave, so beyond the cut each lies
    under an exponential curve. Proposing from that curve with its total `mass`, and accepting by
    the ratio of the two, gives the tail exactly.
    """

    def __init__(self, n_arms: int) -> None:
        self.betas, self.mean = records(n_arms, _BETA), np.full(n_arms, 0.5)
        self.betas["successes"], self.betas["failures"], self.betas["cut"] = 1, 1, np.nan

    def add(self, a: int, success: bool) -> None:
        """Condition on one trial."""
        beta = self.betas[index(a)]
        beta.successes += success
        beta.failures += not success
        beta.cut, self.mean[index(a)] = np.nan, beta.successes / (beta.successes + beta.failures)

    @not_inlined
    def draw_best(self, arms: np.ndarray, likely: int, rng: Random) -> int:
        """The one of `arms` with the largest draw. It is quickest if that is often `likely`."""
        best, top = likely, _draw(self.betas[index(likely)], rng.state)
        for i in range(arms.size):
            a = index(arms[i])
            x = 0.0 if a == likely else _draw_above(self.betas[a], top, rng.state)
            if x > top:
                best, top = a, x
        return best


@inline_kernel
def _draw_above(beta: Any, top: float, rng: np.ndarray) -> float:
    """A draw, or 0 in place of one that cannot be above `top`."""
    if rarely(np.isnan(beta.cut)):
        _bound_tail(beta)
    if beta.cut > top:
        return _draw(beta, rng)
    return _draw_tail(beta, rng) if rarely(uniform(rng) < beta.mass) else 0.0


@noalloc_kernel
def _draw(beta: Any, rng: np.ndarray) -> float:
    x = large_gamma(beta.successes, rng)
    return x / (x + large_gamma(beta.failures, rng))


@noalloc_kernel
def _bound_tail(beta: Any) -> None:
    """Put the cut two deviations above the mean, or at infinity if that gives no use."""
    a, b = beta.successes, beta.failures
    cut, beta.cut = (a + 2 * math.sqrt(a * b / (a + b + 1))) / (a + b), np.inf
    if cut < 1:
        scale = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
        beta.rate = (b - 1) / (1 - cut) - (a - 1) / cut
        beta.mass = math.exp(scale + (a - 1) * math.log(cut) + (b - 1) * math.log1p(-cut))
        if beta.mass < beta.rate:
            beta.cut, beta.mass = cut, beta.mass / beta.rate


@noalloc_kernel
def _draw_tail(beta: Any, rng: np.ndarray) -> float:
    fall = -math.log1p(-uniform(rng))
    beyond = fall / beta.rate
    if beyond >= 1 - beta.cut:
        return 0.0
    rise = (beta.successes - 1) * math.log1p(beyond / beta.cut)
    rise += (beta.failures - 1) * math.log1p(-beyond / (1 - beta.cut))
    return beta.cut + beyond if uniform(rng) < math.exp(rise + fall) else 0.0
