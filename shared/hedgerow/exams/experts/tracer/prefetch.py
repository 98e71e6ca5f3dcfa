"""Asking for a record ahead of its use. On a large course, most are not in the cache."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE_BYTES = 64
# The arguments of llvm.prefetch: for writing, to the nearest cache, as data.
_HINTS = [cgutils.int32_t(hint) for hint in (1, 3, 1)]


def _prefetch(typing: Any, record: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        start = builder.bitcast(args[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, *(hint.type for hint in _HINTS)])
        request = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in (*range(0, record.size, _LINE_BYTES), record.size - 1):
            builder.call(request, [builder.gep(start, [cgutils.int32_t(offset)]), *_HINTS])

    return types.void(record), emit


prefetch: Any = intrinsic(_prefetch)
