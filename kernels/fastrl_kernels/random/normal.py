"""Normal variates, by table look-up.

The density is covered by layers of equal area (Marsaglia and Tsang 2000, "The ziggurat
method for generating random variables"). The method is exact.
"""

import math

import numpy as np
from numpy import int64, uint64

from fastrl_kernels.compiler.jit import inline_kernel, noalloc_kernel
from fastrl_kernels.random.rng import draw, uniform

_LAYERS, _TAIL = 256, 3.6541528853610088  # The lowest layer holds the tail beyond this.


def _edges() -> np.ndarray:
    """Each layer's half width, from the lowest up, and then 0."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _edges()


@inline_kernel
def normal(rng: np.ndarray) -> float:
    """A standard normal variate."""
    while True:
        bits = draw(rng)
        layer = bits & uint64(_LAYERS - 1)
        x = (int64(bits) >> 11) * 2.0**-52 * _EDGES[layer]
        if abs(x) < _EDGES[layer + uint64(1)]:
            return x
        x = _outside_core(x, int64(layer), rng)
        if x == x:
            return x


@noalloc_kernel
def _outside_core(x: float, layer: int64, rng: np.ndarray) -> float:
    """A variate from the tail in the lowest layer. In the others x, or NaN if it is rejected."""
    while layer == 0:
        excess = -math.log1p(-uniform(rng)) / _TAIL
        if -2 * math.log1p(-uniform(rng)) > excess * excess:
            return math.copysign(_TAIL + excess, x)
    low, high = math.exp(-(_EDGES[layer] ** 2) / 2), math.exp(-(_EDGES[layer + 1] ** 2) / 2)
    return x if low + uniform(rng) * (high - low) < math.exp(-x * x / 2) else math.nan
