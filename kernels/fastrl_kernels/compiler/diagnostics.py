"""Compiling an agent's function so that whatever goes wrong in it names its line.

Numba's compile errors run to pages, and its run-time errors have no place. Here the first are cut
down where they arise. For the second, each exit by an error first tells Python where it is, which
costs nothing until it happens. It gives the function's label and a line counted from its first,
so that cached code holds no address and no file name.
"""

import ctypes
import linecache
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, errors, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.extending import lower_builtin, type_callable

from fastrl_kernels.compiler.handles import Handle
from fastrl_kernels.compiler.interrupts import Stopped
from fastrl_kernels.compiler.methods import MethodCompiler, jit_method

_HOLDS = {
    types.boolean: (types.Boolean,),
    types.int64: (types.Boolean, types.Integer),
    types.float64: (types.Boolean, types.Integer, types.Float),
}
_NO_SUPER = "Compiled methods cannot use super(). Write Parent.method(self, ...)."
_READ_ONLY = "That array is read-only. Give the agent a copy of it in setup."
_HINTS = {
    "name 'super'": _NO_SUPER,
    "LOAD_SUPER_ATTR": _NO_SUPER,  # From Python 3.12.
    "setitem(readonly": _READ_ONLY,
    "cannot modify readonly": _READ_ONLY,
}


class AgentError(ValueError):
    """A mistake in a user's agent."""


class WrongResult(Exception):
    """A hook returned a wrong value, which `note_result` has described."""


class Origin(NamedTuple):
    """What errors say of an agent's function."""

    function: Any  # As it was written.
    result: str  # What it must return, in the words of `HOOKS`, or "" if it is no hook.
    is_users: bool


ORIGINS: dict[str, Origin] = {}  # By label.
_failure = threading.local()


def place(file: str, line: int) -> str:
    """A line of code, as a traceback shows it."""
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def defined_at(function: Any, offset: int = 0) -> str:
    """The first line of a function, or a later one."""
    return place(function.__code__.co_filename, function.__code__.co_firstlineno + offset)


def jit_agent_function(copy: Any, label: str, origin: Origin, checked: bool) -> Callable[..., Any]:
    """The dispatcher of a copy of a function. Its label must change whenever its code does."""
    ORIGINS[label] = origin
    copy.__qualname__, copy.__module__ = label, __name__  # They name its machine code.
    copy.__globals__["__name__"] = __name__
    return jit_method(copy, checked, allocates=checked, pipeline=_AgentCompiler)


def explain_failure(error: BaseException) -> None:
    """Raise an AgentError if the error that has just left a kernel is an agent's mistake."""
    note = vars(_failure).pop("note", None)
    if note is None or isinstance(error, Stopped | KeyboardInterrupt):
        return
    label, text, number, value = note
    function = ORIGINS[label].function
    if isinstance(error, WrongResult):
        fault = text.format(state=number, value=value)
        raise AgentError(f"{function.__qualname__} {fault}{defined_at(function)}") from None
    raise AgentError(f"{type(error).__name__}: {error}{defined_at(function, number)}") from None


def note_result(key: str, text: str, state: Any, value: Any) -> None:
    """Before raising `WrongResult`: `text` is a hook's name, and then a format of its fault."""
    _failure.note = *_split(key, text), state, value


def _split(key: str, text: str) -> tuple[str, str]:
    hook, _, fault = text.partition(" ")
    return f"{hook}_{key}", fault


@type_callable(note_result)
def _type_note_result(context: Any) -> Any:
    def typer(key: Any, text: Any, state: Any, value: Any) -> Any:
        return types.none if isinstance(text, types.StringLiteral) else None

    return typer


@lower_builtin(note_result, types.StringLiteral, types.StringLiteral, types.int64, types.Number)
def _lower_note_result(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    label, fault = _split(*(kind.literal_value for kind in signature.args[:2]))
    value = context.cast(builder, args[3], signature.args[3], types.float64)
    _call_note_failure(context, builder, label, fault, args[2], value)
    return context.get_dummy_value()


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_double)
def _note_failure(label: bytes, text: bytes, number: int, value: float) -> None:
    note = label.decode(), text.decode(), number, value
    vars(_failure).setdefault("note", note)  # The innermost function reports first.


binding.add_symbol("fastrl_note_failure", ctypes.cast(_note_failure, ctypes.c_void_p).value)


def _call_note_failure(context: Any, builder: Any, label: str, text: str, *numbers: Any) -> None:
    args = [*(context.insert_const_string(builder.module, x) for x in (label, text)), *numbers]
    kind = llvm.FunctionType(llvm.VoidType(), [arg.type for arg in args])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "fastrl_note_failure"), args)


class _Lower(lowering.Lower):
    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.SetAttr):
            self._refuse_rounding(inst)
        elif isinstance(inst, ir.Assign) and self.context.enable_boundscheck:
            self._refuse_flat(inst)
        first, known = self.builder.block, len(self.function.blocks)
        super().lower_inst(inst)
        function = self.func_ir.func_id.func
        if isinstance(inst, ir.Return) or not ORIGINS[function.__qualname__].is_users:
            return
        for block in first, *self.function.blocks[known:]:
            if isinstance(block.terminator, llvm.Ret):
                builder = llvm.IRBuilder(block)
                builder.position_before(block.terminator)
                offset = llvm.IntType(64)(inst.loc.line - function.__code__.co_firstlineno)
                numbers = offset, llvm.DoubleType()(0)
                _call_note_failure(self.context, builder, function.__qualname__, "", *numbers)

    def _refuse_rounding(self, inst: Any) -> None:
        target, held = self.fndesc.calltypes[inst].args
        given = types.unliteral(self.typeof(inst.value.name))
        if isinstance(target, Handle) and held in _HOLDS and not isinstance(given, _HOLDS[held]):
            raise errors.TypingError(
                f"self.{inst.attr} began as {held}, and cannot hold this {given}. In setup, start "
                "it at a value of that type, such as 0.0 in place of 0.",
                loc=inst.loc,
            )

    def _refuse_flat(self, inst: Any) -> None:
        if isinstance(self.typeof(inst.target.name), types.NumpyFlatType):
            raise errors.TypingError("Indices into .flat go unchecked. Use .ravel().", loc=inst.loc)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "fastrl_lowering"
    lowering_class = _Lower


class _AgentCompiler(MethodCompiler):
    def adapt_pass(self, step: Any) -> Any:
        return _Lowering if step is typed_passes.NativeLowering else step

    def compile_extra(self, function: Any) -> Any:
        """Raise an AgentError, which Numba lets through without adding to it."""
        origin = ORIGINS[function.__qualname__]
        try:
            compiled = super().compile_extra(function)
        except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
            if not origin.is_users:
                raise
            code, text = function.__code__, re.sub(r"\x1b\[[\d;]*m", "", str(error))
            lines = re.findall(rf"{re.escape(code.co_filename)} \((\d+)\)", text)
            loc = getattr(error, "loc", None)
            line = loc.line if loc and loc.filename == code.co_filename else None
            line = line or int([*lines, code.co_firstlineno][0])
            where = defined_at(origin.function, line - code.co_firstlineno)
            hint = "" if self.state.flags.nrt else " (Under checked = False nothing may allocate.)"
            fault = f"cannot be compiled. {_gist(text)}{hint}{where}"
        else:
            given = types.unliteral(compiled.signature.return_type)
            if _is_result(given, origin.result):
                return compiled
            wanted = origin.result.replace("news", "news such as HERE, or nothing")
            fault = f"must return {wanted}, not {given}.{defined_at(origin.function)}"
        raise AgentError(f"{origin.function.__qualname__} {fault}")


def _is_result(given: Any, wanted: str) -> bool:
    present = given.type if isinstance(given, types.Optional) else given
    return {
        "": True,
        "an integer": isinstance(given, types.Integer),
        "a number": isinstance(given, types.Integer | types.Float),
        "true or false": isinstance(given, types.Boolean),
        "news": isinstance(present, types.Integer | types.NoneType),
        "a state, an action and a count": isinstance(given, types.BaseTuple)
        and [isinstance(part, types.Integer) for part in given] == [True] * 3,
        "nothing": given == types.none,
    }[wanted]


def _gist(text: str) -> str:
    """The first sentence or two of Numba's message, or our own words for a common mistake."""
    for sign, hint in _HINTS.items():
        if sign in text:
            return hint
    text = re.sub(r"Failed in \w+ mode pipeline.*\n", "", text)
    if call := re.match(r"(?:- Resolution .*\s+)?No implementation of .*\s+>>> (.*)", text):
        return f"These arguments do not fit: {call[1]}."
    return re.split(r"\n\s*\n|\nDuring: |\nFile \"", text.strip())[0][:400]
