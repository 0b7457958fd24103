"""How kernels read the attributes of a packed object (`objects`), and call its methods."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils, errors
from numba.core.imputils import lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from fastrl_kernels.compiler.handles import Handle

REBOUND = "self.{0} cannot be given another array. Write into it: self.{0}[:] = ..."


class Members(NamedTuple):
    """What a packed object shows, by name."""

    title: str
    paths: Mapping[str, tuple[int, ...]]  # The fields that lead to an array, constant or component.
    variables: tuple[str, ...]  # Numbers that can be assigned: a record in the last field.
    statics: Mapping[str, Any]
    methods: Mapping[str, Callable[..., Any]]
    absent: Mapping[str, str]  # Why a name that a user may expect is not there.
    compiled: Callable[[Any], Any]
    sizes: tuple[tuple[int, int, int], ...] = ()  # Compiled in: a field, an axis, and its size.

    def resolve_method(self, owner: Any, name: str) -> Any:
        """The type of a method that is bound to its owner, or an error that lists the members."""
        if name in self.methods:
            return _BoundMethod(self.compiled(self.methods[name]), owner)
        names = [*self.variables, *self.paths, *self.methods]
        known = ", ".join(name for name in names if name[0] != "_")
        unknown = f"{self.title} has no {name!r}. It has: {known}."
        raise errors.TypingError(self.absent.get(name, unknown))


class _BoundMethod(types.BoundFunction):
    """A call goes straight to the dispatcher, so a method is compiled once for all its callers."""

    def __init__(self, dispatcher: Any, this: Any) -> None:
        self.dispatcher, self.this = dispatcher, this
        types.Type.__init__(self, f"{this}.{dispatcher.py_func.__name__}")

    @property
    def key(self) -> Any:
        return self.dispatcher, self.this

    def unify(self, context: Any, other: Any) -> None:
        return None

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        if self.dispatcher.is_compiling:
            raise errors.TypingError(f"{self} calls itself, and a compiled method cannot.")
        args = self.this, *map(types.unliteral, args)
        keywords = {name: types.unliteral(kind) for name, kind in keywords.items()}
        try:
            found = types.Dispatcher(self.dispatcher).get_call_type(context, args, keywords)
        except (errors.TypingError, TypeError) as error:
            call = f"{self.dispatcher.py_func.__name__}({', '.join(map(str, args[1:]))})"
            raise errors.TypingError(f"These arguments do not fit: {call}.\n\n{error}") from None
        return found.as_method()

    def get_impl_key(self, signature: Any) -> Any:
        return self.dispatcher.get_overload(signature.args)


register_model(_BoundMethod)(lambda manager, method: manager.lookup(method.this))


def _members(kind: Any) -> Members | None:
    return getattr(kind.instance_class, "_members", None)


@infer_getattr
class _Members(AttributeTemplate):
    key = Handle

    def generic_resolve(self, kind: Handle, name: str) -> Any:
        members = _members(kind)
        if members is None:
            fields = kind.target.fields
            return kind.field_type(fields.index(name)) if name in fields else None
        if name in members.statics:
            return self.context.resolve_value_type(members.statics[name])
        if name in members.variables:
            return kind.target[-1].dtype.typeof(name)
        if name not in members.paths:
            return members.resolve_method(kind, name)
        for position in members.paths[name]:
            kind = kind.field_type(position)
        return kind


def _follow(context: Any, builder: Any, kind: Any, value: Any, path: Any) -> tuple[Any, Any]:
    for position in path:
        kind, value = kind.field_type(position), kind.load_field(context, builder, value, position)
    return kind, value


@lower_getattr_generic(Handle)
def _lower_get(context: Any, builder: Any, kind: Handle, value: Any, name: str) -> Any:
    members = _members(kind)
    if members is not None and name in members.statics:
        static = members.statics[name]
        found = context.typing_context.resolve_value_type(static)
        return context.get_constant_generic(builder, found, static)
    if members is not None and name in members.variables:
        return context.unpack_value(builder, *_variable(context, builder, kind, value, name))
    path = [kind.target.fields.index(name)] if members is None else members.paths[name]
    found, value = _follow(context, builder, kind, value, path)
    if context.enable_nrt:
        context.nrt.incref(builder, found, value)
    return value


@lower_setattr_generic(Handle)
def _lower_set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    (kind, given), (value, new) = signature.args, args
    members: Any = _members(kind)
    if name in members.variables:
        context.pack_value(builder, given, new, _variable(context, builder, kind, value, name)[1])
        return
    if not isinstance(given, types.Array):
        raise errors.TypingError(f"self.{name} cannot be assigned after setup.")
    old = _follow(context, builder, kind, value, members.paths[name])[1]
    same = context.get_function(operator.is_, types.boolean(given, given))(builder, (old, new))
    with cgutils.if_unlikely(builder, builder.not_(same)):  # `self.x *= 2` assigns the same array.
        context.call_conv.return_user_exc(builder, ValueError, (REBOUND.format(name),))


def _variable(context: Any, builder: Any, kind: Handle, value: Any, name: str) -> tuple[Any, Any]:
    """A variable's type, and a pointer to it."""
    array_type, array = _follow(context, builder, kind, value, [len(kind.target) - 1])
    data, field = context.make_array(array_type)(context, builder, array).data, array_type.dtype
    stored = context.get_data_type(field.typeof(name))
    return field.typeof(name), cgutils.get_record_member(builder, data, field.offset(name), stored)


def wrap_state(kind: Any, members: Members) -> None:
    """Let kernels call `kind(state)`, for an object whose one attribute is four uint64 words.

    It is a bare pointer, which stays in a register where a packed object's field would not.
    """

    class Pointer(types.Type):
        pass

    pointer, array = Pointer(members.title), types.uint64[::1]
    register_model(Pointer)(
        lambda manager, _: models.PointerModel(manager, types.CPointer(types.uint64))
    )
    type_callable(kind)(lambda context: lambda state: pointer)

    @lower_builtin(kind, types.Array)
    def lower_new(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    @infer_getattr
    class Attributes(AttributeTemplate):
        key = Pointer

        def generic_resolve(self, owner: Any, name: str) -> Any:
            return array if name == "state" else members.resolve_method(owner, name)

    @lower_getattr_generic(Pointer)
    def lower_state(context: Any, builder: Any, owner: Any, data: Any, name: str) -> Any:
        state, word = context.make_array(array)(context, builder), cgutils.intp_t(8)
        sizes = {"shape": [cgutils.intp_t(4)], "strides": [word], "itemsize": word}
        context.populate_array(state, data=data, meminfo=None, **sizes)
        return state._getvalue()
