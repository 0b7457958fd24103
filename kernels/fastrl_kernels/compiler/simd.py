"""Four floats in one register, with `+`, `-` and `*`. With the jit off they are a NumPy array.

Arrays must be flat and contiguous, and indices are never checked. Each lane is rounded as a single
float would be, so results are the same on every processor.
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
_REGISTER, _LANE = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _REGISTER)


_VECTOR = _VectorType("float64x4")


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
    """Four copies."""
    return np.full(WIDTH, x)


def minimum(x: Any, y: Any) -> Any:
    """The lesser in each lane."""
    return np.minimum(x, y)


def maximum(x: Any, y: Any) -> Any:
    """The greater in each lane."""
    return np.maximum(x, y)


def sqrt(x: Any) -> Any:
    """The root of each lane."""
    return np.sqrt(x)


def define(
    function: Any, kinds: tuple[Any, ...], emit: Callable[..., Any], result: Any = _VECTOR
) -> None:
    """Compile `function` as `emit(builder, *arguments)`, where an array is its data's address."""

    def typer(*given: Any) -> Any:
        return result if all(map(isinstance, given, kinds)) else None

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
        return context.get_dummy_value() if result == types.none else value


def _address(builder: Any, data: Any, i: Any) -> Any:
    return builder.bitcast(builder.gep(data, [i]), _REGISTER.as_pointer())


def _of_lanes(builder: Any, lanes: list[Any]) -> Any:
    vector = _REGISTER(ir.Undefined)
    for k, x in enumerate(lanes):
        vector = builder.insert_element(vector, x, _LANE(k))
    return vector


def _gather(builder: Any, data: Any, indices: Any, i: Any) -> Any:
    first = builder.gep(indices, [i])
    places = [builder.load(builder.gep(first, [i.type(k)])) for k in range(WIDTH)]
    addresses = [builder.gep(data, [builder.zext(place, i.type)]) for place in places]
    return _of_lanes(builder, [builder.load(address) for address in addresses])


def _sqrt(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(_REGISTER, [_REGISTER])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64"), [x]
    )


_AT, _TWO = (types.Array, types.Integer), (_VectorType, _VectorType)
define(load, _AT, lambda b, data, i: b.load(_address(b, data, i), align=8))
define(
    store,
    (*_AT, _VectorType),
    lambda b, data, i, x: b.store(x, _address(b, data, i), align=8),
    types.none,
)
define(gather, (types.Array, *_AT), _gather)
define(broadcast, (types.Float,), lambda b, x: _of_lanes(b, [x] * WIDTH))
define(minimum, _TWO, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
define(maximum, _TWO, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
define(sqrt, (_VectorType,), _sqrt)
define(operator.add, _TWO, ir.IRBuilder.fadd)
define(operator.sub, _TWO, ir.IRBuilder.fsub)
define(operator.mul, _TWO, ir.IRBuilder.fmul)
