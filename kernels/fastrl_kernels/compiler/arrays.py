"""Arrays that Numba has no way to make: a read-only view, and one that can live in registers."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array


def read_only(array: np.ndarray) -> np.ndarray:
    """The array as a kernel that was compiled for read-only arrays takes it."""
    return array


@type_callable(read_only)
def _type_read_only(context: Any) -> Any:
    return lambda array: array.copy(readonly=True) if isinstance(array, types.Array) else None


@lower_builtin(read_only, types.Array)
def _lower_read_only(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, args[0])


def local_words() -> np.ndarray:
    """Four uint64 words on the caller's stack. No store to another array can change them."""
    return np.empty(4, np.uint64)


@type_callable(local_words)
def _type_local_words(context: Any) -> Any:
    return lambda: types.uint64[::1]


@lower_builtin(local_words)
def _lower_local_words(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    data = cgutils.alloca_once(builder, context.get_data_type(types.uint64), size=4)
    size, stride = (context.get_constant(types.intp, n) for n in (4, 8))
    populate_array(array, data, [size], [stride], stride, meminfo=None)
    return array._getvalue()
