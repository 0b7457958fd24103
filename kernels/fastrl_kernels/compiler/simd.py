"""Four floats, or four 64-bit words, in one register. With the jit off they are a NumPy array.

Floats have `+`, `-` and `*`. Words have `+`, `^`, `|`, and shifts by a number. Arrays must be flat
and contiguous, and indices are never checked. Each lane is rounded as a single float would be, so
results are the same on every processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 4
_FLOATS, _WORDS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)


class _Vector(types.Type):
    """Of float64, or else of uint64."""

    def __init__(self, of_floats: bool) -> None:
        self.of_floats = of_floats
        super().__init__("float64x4" if of_floats else "uint64x4")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind.of_floats else _WORDS)


def load(array: np.ndarray, i: int) -> Any:
    """The four values from `i` on."""
    return array[i : i + WIDTH].copy()


def store(array: np.ndarray, i: int, x: Any) -> None:
    """Write four values from `i` on."""
    array[i : i + WIDTH] = x


def gather(array: np.ndarray, indices: np.ndarray, i: int) -> Any:
    """The values at the four unsigned indices from `i` on."""
    return array[indices[i : i + WIDTH]]


def broadcast(x: float) -> Any:
    """Four copies: floats of a float, and words of an integer."""
    return np.full(WIDTH, x, np.float64 if isinstance(x, float) else np.uint64)


def minimum(x: Any, y: Any) -> Any:
    """The lesser in each lane."""
    return np.minimum(x, y)


def maximum(x: Any, y: Any) -> Any:
    """The greater in each lane."""
    return np.maximum(x, y)


def sqrt(x: Any) -> Any:
    """The root of each lane."""
    return np.sqrt(x)


def count_above(total: Any, x: Any, y: Any) -> Any:
    """`total`, plus 1 in each lane where the word x is above y as a signed number."""
    return total + (x.view(np.int64) > y.view(np.int64))


def _define(function: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Compile `function` as `emit(builder, *arguments)`, where an array is its data's address.

    It gives a vector of what its first argument holds.
    """

    def typer(first: Any, *others: Any) -> Any:
        if not all(map(isinstance, (first, *others), kinds)):
            return None
        if isinstance(first, _Vector):
            return first
        of_floats = isinstance(getattr(first, "dtype", first), types.Float)
        return types.none if function is store else _Vector(of_floats)

    typers = lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)
    type_callable(function)(lambda context: typers[len(kinds) - 1])

    @lower_builtin(function, *kinds)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, x).data
            if isinstance(kind, types.Array)
            else x
            for kind, x in zip(signature.args, args, strict=True)
        ]
        value = emit(builder, *values)
        return context.get_dummy_value() if function is store else value


def _address(builder: Any, data: Any, i: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(data, [i]), vector.as_pointer())


def _of_lanes(builder: Any, lanes: list[Any]) -> Any:
    vector = ir.VectorType(lanes[0].type, WIDTH)(ir.Undefined)
    for k, x in enumerate(lanes):
        vector = builder.insert_element(vector, x, ir.IntType(32)(k))
    return vector


def _gather(builder: Any, data: Any, indices: Any, i: Any) -> Any:
    first = builder.gep(indices, [i])
    places = [builder.load(builder.gep(first, [i.type(k)])) for k in range(WIDTH)]
    addresses = [builder.gep(data, [builder.zext(place, i.type)]) for place in places]
    return _of_lanes(builder, [builder.load(address) for address in addresses])


def _sqrt(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64"), [x]
    )


def _count_above(builder: Any, total: Any, x: Any, y: Any) -> Any:
    return builder.add(total, builder.zext(builder.icmp_signed(">", x, y), _WORDS))


_AT, _TWO, _BY = (types.Array, types.Integer), (_Vector, _Vector), (_Vector, types.Integer)
_define(load, _AT, lambda b, data, i: b.load(_address(b, data, i), align=8))
_define(store, (*_AT, _Vector), lambda b, data, i, x: b.store(x, _address(b, data, i), align=8))
_define(gather, (types.Array, *_AT), _gather)
_define(broadcast, (types.Number,), lambda b, x: _of_lanes(b, [x] * WIDTH))
_define(minimum, _TWO, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
_define(maximum, _TWO, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define(sqrt, (_Vector,), _sqrt)
_define(count_above, (*_TWO, _Vector), _count_above)
_define(operator.add, _TWO, lambda b, x, y: b.fadd(x, y) if x.type == _FLOATS else b.add(x, y))
_define(operator.sub, _TWO, ir.IRBuilder.fsub)
_define(operator.mul, _TWO, ir.IRBuilder.fmul)
_define(operator.xor, _TWO, ir.IRBuilder.xor)
_define(operator.or_, _TWO, ir.IRBuilder.or_)
_define(operator.lshift, _BY, lambda b, x, n: b.shl(x, _of_lanes(b, [n] * WIDTH)))
_define(operator.rshift, _BY, lambda b, x, n: b.lshr(x, _of_lanes(b, [n] * WIDTH)))
