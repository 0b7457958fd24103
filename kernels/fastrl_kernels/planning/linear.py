"""The equations x = reward + W x of a strongly connected component, and BiCGSTAB for them."""

from typing import NamedTuple

import numpy as np

from fastrl_kernels.compiler.interrupts import check_interrupt
from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel

ROUNDOFF = 2.0**-53
_ROW_ROUNDING = 1e-14  # Rounding explains a residual up to this share of its row's terms.


class LinearSystem(NamedTuple):
    """The equations x[s] = (reward[s] + sum_t weight[s, t] x[t]) / total[s].

    Weights are discounted probabilities, without self-loops. `stop_prob` is the probability that
    discounting or an episode's end stops the chain, and total[s] is that plus the row's weights. It
    is stored because 1 - sum(weight) would lose its digits when gamma is near 1.
    """

    first: np.ndarray  # (states + 1,) int64
    target: np.ndarray  # (edges,) uint32
    weight: np.ndarray  # (edges,) float64
    reward: np.ndarray  # (states,) float64
    stop_prob: np.ndarray  # (states,) float64


@noalloc_kernel
def _sweep_change(
    system: LinearSystem, n: int, reward_factor: float, x: np.ndarray, out: np.ndarray
) -> None:
    """What one Gauss-Seidel sweep would add to x, with the rewards times `reward_factor`."""
    first, target, weight, reward, _ = system
    check_interrupt(first[n] + 8 * n)
    for i in range(n):
        out[i] = x[i]
    for i in range(n):
        value = reward_factor * reward[i]
        for e in range(np.uint64(first[i]), np.uint64(first[i + 1])):
            value += weight[e] * out[target[e]]
        out[i] = value
    for i in range(n):
        out[i] -= x[i]


@inline_kernel
def _drop_rounding(
    system: LinearSystem, n: int, x: np.ndarray, residual: float, r: np.ndarray, size: np.ndarray
) -> tuple[float, float]:
    """Zero each r[i] that is within `residual`, or within the rounding of its own equation.

    Returns the largest that is left, and the scale of the smallest equation that has one.
    """
    worst, least = 0.0, np.inf
    for i in range(n):
        size[i] = abs(x[i])
    for i in range(n):
        size[i] = abs(system.reward[i])
        for e in range(np.uint64(system.first[i]), np.uint64(system.first[i + 1])):
            size[i] += system.weight[e] * size[system.target[e]]
        if abs(r[i]) <= max(residual, _ROW_ROUNDING * size[i], 1e-300):
            r[i] = 0.0
        else:
            worst, least = max(worst, abs(r[i])), min(least, size[i])
    return worst, least


@noalloc_kernel
def iterate(
    system: LinearSystem, n: int, x: np.ndarray, residual: float, sweeps: int, floats: np.ndarray
) -> int:
    """Improve x until no equation is off by more than `residual`, or than its rounding explains.

    A row's weights and `stop_prob` must sum to 1. Returns the sweeps left, or -1 if they ran out.
    The method is BiCGSTAB (van der Vorst, 1992) on the Gauss-Seidel iteration. It restarts from
    the true residual when it breaks down or seems to have converged. `floats` (5 n) is scratch.
    """
    r, p, u, t, shadow = floats[:n], floats[n:], floats[2 * n :], floats[3 * n :], floats[4 * n :]
    before, by_row = np.inf, False
    while sweeps > 0:
        _sweep_change(system, n, np.float64(1.0), x, r)
        sweeps -= 1
        worst = scale = rho = 0.0
        for i in range(n):
            worst, scale = max(worst, abs(r[i])), max(scale, abs(x[i]))
            if not abs(r[i]) < np.inf:  # It diverged: this entry starts again.
                x[i], worst = 0.0, np.inf
        if worst == np.inf:
            continue
        if worst <= residual:
            return sweeps
        if not by_row and (worst <= 4 * ROUNDOFF * scale or before / 2 < worst < 1e-13 * scale):
            before, by_row = np.inf, True
        if by_row:  # The large values are done. Their rounding must not stay in the small ones.
            rounding = 1e-13 * scale
            worst, scale = _drop_rounding(system, n, x, residual, r, u)
            if worst == 0.0 or before / 2 < worst < rounding:
                return sweeps
        before = worst
        for i in range(n):  # Scaled to 1, so that no product overflows or underflows.
            p[i] = r[i] = r[i] / before
            shadow[i] = r[i] + (i * 40503 & 1023) / 4096
            rho += shadow[i] * r[i]
        goal = max(residual, 2 * ROUNDOFF * scale, 1e-13 * before) / before
        while sweeps > 0:
            sweeps -= 2
            _sweep_change(system, n, np.float64(0.0), p, u)
            shadow_dot_u = t_dot_r = 0.0
            for i in range(n):
                shadow_dot_u -= shadow[i] * u[i]
            alpha = rho / shadow_dot_u
            if not abs(alpha) < 1e30:
                break
            for i in range(n):
                r[i] += alpha * u[i]
            _sweep_change(system, n, np.float64(0.0), r, t)
            t_dot_t = 1e-300
            for i in range(n):
                t_dot_r -= t[i] * r[i]
                t_dot_t += t[i] * t[i]
            omega, previous = t_dot_r / t_dot_t, rho
            worst = rho = 0.0
            for i in range(n):
                x[i] += before * (alpha * p[i] + omega * r[i])
                r[i] += omega * t[i]
                rho += shadow[i] * r[i]
                worst = max(worst, abs(r[i]))
            if worst <= goal or omega * previous == 0.0:
                break
            beta = rho * alpha / (previous * omega)
            for i in range(n):
                p[i] = r[i] + beta * (p[i] + omega * u[i])
    return -1
