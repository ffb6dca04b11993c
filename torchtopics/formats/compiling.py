"""Compile small loops as C functions, on first use.

They take bare pointers and allocate nothing, so they compile several times as fast as functions of arrays. They check
no bounds, and run without the GIL.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Annotated, Any

import numba
import numpy as np
from numba.core import cgutils

Bytes = Annotated[Any, np.uint8]
Int32s = Annotated[Any, np.int32]
Int64s = Annotated[Any, np.int64]
UInt64s = Annotated[Any, np.uint64]
Floats = Annotated[Any, np.float32]

intrinsic: Any = numba.extending.intrinsic  # its stubs keep the typing context, which callers do not pass


class Kernel:
    """A function of integers and of contiguous arrays, annotated with the types above, that returns an integer."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> int:
        if self._compiled is None:
            self.load()
        return self._call(*arguments)

    def load(self) -> None:
        """Compile, or read the machine code that an earlier run kept."""
        with self._lock:
            if self._compiled is not None:
                return
            *hints, _ = self._function.__annotations__.values()
            kinds = [None if hint is int else hint.__metadata__[0] for hint in hints]
            types = [numba.types.CPointer(numba.from_dtype(kind)) if kind else numba.int64 for kind in kinds]
            options: dict[str, Any] = {"sig": numba.int64(*types), "error_model": "numpy", "_nrt": False}
            try:
                compiled: Any = numba.cfunc(**options, cache=True)(self._function)
            except RuntimeError:  # a read-only install has nowhere to cache
                compiled = numba.cfunc(**options)(self._function)
            checked = [np.ctypeslib.ndpointer(kind, flags="C") if kind else ctypes.c_int64 for kind in kinds]
            self._call = ctypes.CFUNCTYPE(ctypes.c_int64, *checked)(compiled.address)
            self._compiled = compiled


@intrinsic
def eight(_: Any, content: Any, place: Any) -> Any:
    """`content[place : place + 8]` as one little-endian integer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(numba.int64).as_pointer()
        return builder.load(builder.bitcast(builder.gep(args[0], [args[1]]), kind), align=1)

    return numba.int64(content, numba.int64), generate


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The place of an integer's lowest set bit, or 64."""
    return numba.int64(numba.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.false_bit)
