"""A read-only view of an array, which Numba has no way to make."""

from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import lower_builtin, type_callable


def read_only(array: np.ndarray) -> np.ndarray:
    """The array as a kernel that was compiled for read-only arrays takes it."""
    return array


@type_callable(read_only)
def _type_read_only(context: Any) -> Any:
    return lambda array: array.copy(readonly=True) if isinstance(array, types.Array) else None


@lower_builtin(read_only, types.Array)
def _lower_read_only(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return impl_ret_borrowed(context, builder, signature.return_type, args[0])
