"""A handle stands for a NamedTuple inside kernels: it has the same fields, and is two words long.

Numba passes a tuple by value, seven words for each array in it. The loop's tuples hold dozens of
arrays, and writing them out at every call would be most of its compile time. A handle also carries
the offset of a lane, which it adds to each writable array that is read through it.
"""

import hashlib
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

T = TypeVar("T")


class Handle(types.Type):
    """The Numba type of a handle on a NamedTuple of type `target`."""

    def __init__(self, target: Any) -> None:
        self.target, self.instance_class = target, target.instance_class
        members = getattr(self.instance_class, "_members", None)
        super().__init__(members.title if members else f"Handle({target})")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> Any:
        """Cached kernels that take different types must not share a symbol."""
        return f"Handle_{hashlib.sha256(str(self.target).encode()).hexdigest()[:16]}", ()

    def field_type(self, position: int) -> Any:
        """The type of a field as a kernel sees it: a NamedTuple is a handle."""
        field = self.target[position]
        return Handle(field) if isinstance(field, types.BaseNamedTuple) else field

    def load_field(self, context: Any, builder: Any, value: Any, position: int) -> Any:
        """Emit the code that reads a field. It takes no reference."""
        field, (whole, offset) = self.target[position], _opened(context, builder, self, value)
        pointer = cgutils.gep_inbounds(builder, whole, 0, position)
        if isinstance(field, types.BaseNamedTuple):
            return _made(builder, pointer, offset)
        value, members = builder.load(pointer), getattr(self.instance_class, "_members", None)
        for array, axis, size in members.sizes if members else ():
            if array == position:
                place = [context.data_model_manager[field].get_field_position("shape"), axis]
                value = builder.insert_value(value, context.get_constant(types.intp, size), place)
        return _moved(context, builder, field, value, offset)


@register_model(Handle)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Handle) -> None:
        members = [("address", types.voidptr), ("offset", types.int64)]
        super().__init__(manager, kind, members)


def handle(tree: T) -> T:
    """A handle on a NamedTuple. It is valid until the calling kernel returns."""
    return tree


@type_callable(handle)
def _type_handle(context: Any) -> Any:
    return lambda tree: Handle(tree)


@lower_builtin(handle, types.BaseNamedTuple)
def _lower_handle(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = cgutils.alloca_once_value(builder, args[0])
    return _made(builder, pointer, ir.IntType(64)(0))


def shifted(tree: T, offset: int) -> T:
    """A handle on the same arrays in the lane that starts at `offset` bytes."""
    assert offset == 0, "With the jit off there is one lane."
    return tree


@type_callable(shifted)
def _type_shifted(context: Any) -> Any:
    return lambda tree, offset: tree


@lower_builtin(shifted, Handle, types.Integer)
def _lower_shifted(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.insert_value(args[0], args[1], 1)


@lower_cast(Handle, types.BaseNamedTuple)
def _lower_whole(context: Any, builder: Any, kind: Handle, target: Any, value: Any) -> Any:
    whole, offset = _opened(context, builder, kind, value)
    return _moved(context, builder, target, builder.load(whole), offset)


def _made(builder: Any, pointer: Any, offset: Any) -> Any:
    return cgutils.make_anonymous_struct(
        builder, [builder.bitcast(pointer, cgutils.voidptr_t), offset]
    )


def _opened(context: Any, builder: Any, kind: Handle, value: Any) -> tuple[Any, Any]:
    address, offset = cgutils.unpack_tuple(builder, value, 2)
    return builder.bitcast(address, context.get_value_type(kind.target).as_pointer()), offset


def _moved(context: Any, builder: Any, kind: Any, value: Any, offset: Any) -> Any:
    """The value with each writable array in it moved by `offset` bytes."""
    if isinstance(kind, types.BaseTuple):
        for i, part in enumerate(kind):
            moved = _moved(context, builder, part, builder.extract_value(value, i), offset)
            value = builder.insert_value(value, moved, i)
    elif isinstance(kind, types.Array) and kind.mutable:
        position = context.data_model_manager[kind].get_field_position("data")
        data = builder.extract_value(value, position)
        moved = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset])
        value = builder.insert_value(value, builder.bitcast(moved, data.type), position)
    return value
