"""Four 64-bit words in one register, with `+`, `^`, `|`, and shifts by a number.

They are to integers what `simd` is to floats. With the jit off they are a NumPy array.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastrl_kernels.compiler.simd import WIDTH, define

_REGISTER = ir.VectorType(ir.IntType(64), WIDTH)


class _WordsType(types.Type):
    pass


@register_model(_WordsType)
class _WordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)


_WORDS = _WordsType("uint64x4")


def load_words(array: np.ndarray, i: int) -> Any:
    """The four words from `i` on, of a flat uint64 array."""
    return array[i : i + WIDTH].copy()


def store_words(array: np.ndarray, i: int, x: Any) -> None:
    """Write four words from `i` on."""
    array[i : i + WIDTH] = x


def repeated(n: int) -> Any:
    """Four copies."""
    return np.full(WIDTH, n, np.uint64)


def count_above(total: Any, x: Any, y: Any) -> Any:
    """`total`, plus 1 in each lane where x is above y as a signed number."""
    return total + (x.view(np.int64) > y.view(np.int64))


def _address(builder: Any, data: Any, i: Any) -> Any:
    return builder.bitcast(builder.gep(data, [i]), _REGISTER.as_pointer())


def _copies(builder: Any, n: Any) -> Any:
    vector = _REGISTER(ir.Undefined)
    for k in range(WIDTH):
        vector = builder.insert_element(vector, n, ir.IntType(32)(k))
    return vector


def _count_above(builder: Any, total: Any, x: Any, y: Any) -> Any:
    return builder.add(total, builder.zext(builder.icmp_signed(">", x, y), _REGISTER))


_AT, _TWO = (types.Array, types.Integer), (_WordsType, _WordsType)
_BY, _define = (_WordsType, types.Integer), partial(define, result=_WORDS)
_define(load_words, _AT, lambda b, data, i: b.load(_address(b, data, i), align=8))
define(
    store_words,
    (*_AT, _WordsType),
    lambda b, data, i, x: b.store(x, _address(b, data, i), 8),
    types.none,
)
_define(repeated, (types.Integer,), _copies)
_define(count_above, (*_TWO, _WordsType), _count_above)
_define(operator.add, _TWO, ir.IRBuilder.add)
_define(operator.xor, _TWO, ir.IRBuilder.xor)
_define(operator.or_, _TWO, ir.IRBuilder.or_)
_define(operator.lshift, _BY, lambda b, x, n: b.shl(x, _copies(b, n)))
_define(operator.rshift, _BY, lambda b, x, n: b.lshr(x, _copies(b, n)))
