"""Machine operations that Numba has no name for. Each has a Python form for when the jit is off."""

import operator
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

T = TypeVar("T")


def wide_product(a: np.uint64, b: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The high and low words of a 128-bit product."""
    high, low = divmod(int(a) * int(b), 2**64)
    return np.uint64(high), np.uint64(low)


@type_callable(wide_product)
def _type_wide_product(context: Any) -> Any:
    return lambda a, b: types.UniTuple(types.uint64, 2)


@lower_builtin(wide_product, types.uint64, types.uint64)
def _lower_wide_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    wide, word = ir.IntType(128), ir.IntType(64)
    product = builder.mul(*(builder.zext(arg, wide) for arg in args))
    halves = builder.lshr(product, wide(64)), product
    words = [builder.trunc(half, word) for half in halves]
    return context.make_tuple(builder, signature.return_type, words)


def rarely(condition: Any) -> bool:
    """The condition, with a hint to keep the code that it guards out of the hot path."""
    return bool(condition)


@type_callable(rarely)
def _type_rarely(context: Any) -> Any:
    return lambda condition: types.boolean


@lower_builtin(rarely, types.Boolean)
def _lower_rarely(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bit = ir.IntType(1)
    kind = ir.FunctionType(bit, [bit, bit])
    expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
    return builder.call(expect, [args[0], bit(0)])


def pick(condition: Any, a: T, b: T) -> T:
    """`a if condition else b`, never by a branch: for a condition that cannot be predicted."""
    return a if condition else b


@type_callable(pick)
def _type_pick(context: Any) -> Any:
    return lambda condition, a, b: context.unify_pairs(types.unliteral(a), types.unliteral(b))


@lower_builtin(pick, types.Boolean, types.Number, types.Number)
def _lower_pick(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    a, b = (
        context.cast(builder, args[i], signature.args[i], signature.return_type) for i in (1, 2)
    )
    chosen = builder.select(args[0], a, b)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def copy_bytes(target: np.ndarray, to: int, source: np.ndarray, start: int, size: int) -> None:
    """Copy between byte arrays at the speed of memmove."""
    target[to : to + size] = source[start : start + size]


@type_callable(copy_bytes)
def _type_copy_bytes(context: Any) -> Any:
    return lambda target, to, source, start, size: types.none


@lower_builtin(copy_bytes, types.Array, types.Integer, types.Array, types.Integer, types.Integer)
def _lower_copy_bytes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    def address(i: int) -> Any:
        array = context.make_array(signature.args[i])(context, builder, args[i])
        return builder.gep(array.data, [args[i + 1]])

    cgutils.raw_memmove(builder, address(0), address(2), args[4], 1)
    return context.get_dummy_value()


def index(i: Any) -> int:
    """An integer, as an index that the compiler knows not to count from the end of an array.

    Under bounds checks a negative or huge one becomes 2^32 - 1, and so is out of bounds.
    """
    return min(operator.index(i) % 2**64, 2**32 - 1)


@type_callable(index)
def _type_index(context: Any) -> Any:
    return lambda i: types.int64 if isinstance(i, types.Integer) else None


@lower_builtin(index, types.Integer)
def _lower_index(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    i = context.cast(builder, args[0], signature.args[0], types.int64)
    most = i.type(2**32 - 1)
    if context.enable_boundscheck:
        return builder.select(builder.icmp_unsigned("<", i, most), i, most)
    return builder.and_(i, most)


def prefetch(array: np.ndarray, offset: Any) -> None:
    """Begin to load the memory so many bytes after an array's start. Any offset is safe."""


@type_callable(prefetch)
def _type_prefetch(context: Any) -> Any:
    return lambda array, offset: types.none


@lower_builtin(prefetch, types.Array, types.Integer)
def _lower_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.int64)
    address, word = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset]), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, word(0), word(3), word(1)])  # Data to read, and to keep.
    return context.get_dummy_value()
