"""The ways in which the library compiles a function."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import intrinsic, register_jitable

from hedgerow.kernel_cache import KernelCache

# Kernels allocate megabytes for each batch. glibc would return them to the system every time, and
# faulting them in again can cost more than the kernel. Having once freed a block this large, it
# keeps up to twice as much for reuse (see M_MMAP_THRESHOLD in mallopt(3)).
np.empty(31 << 20, np.uint8)


def _compiler(**options: Any) -> Callable[[Callable], Any]:
    # NumPy's error model drops the zero-division check, which would stop loops from vectorising.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compiled(function: Callable) -> Any:
        dispatcher = njit(**options)(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher

    return compiled


kernel = _compiler()

# For a step of the event loop. It allocates nothing, and so can do without reference counts.
tight = _compiler(_nrt=False)

# For a kernel that allocates, and that a step calls. It would inherit the step's lack of counts.
allocating = _compiler(_nrt=True)

# For a kernel whose sums may be taken in any order, so that they vectorise.
summing = _compiler(fastmath={"reassoc", "contract"})

# For a helper that numba itself must inline, such as one that returns records of several types.
inline = _compiler(inline="always")

# For functions of numbers in a vector loop, which Python may call too.
lanewise = _compiler(forceinline=True)

# For functions that LLVM builds into the kernels that call them. They may return arrays, for which
# numba insists on reference counts; it prunes those, since the arrays own no memory.
formula: Any = register_jitable(
    error_model="numpy", forceinline=True, no_cfunc_wrapper=True, _nrt=True
)

# For what is written in LLVM's own terms. Untyped, since callers do not pass its first parameter.
instructions: Any = intrinsic


class _Notice(event.Listener):
    """Tells a person at a terminal why the first run is slow."""

    given = False

    def on_start(self, compiling: event.Event) -> None:
        # This hears of everyone's kernels, and one made by `exec` has no module.
        ours = (compiling.data["dispatcher"].py_func.__module__ or "").startswith("hedgerow.")
        if ours and not self.given and sys.stderr and sys.stderr.isatty():
            print("Hedgerow is compiling kernels for this kind of job, once.", file=sys.stderr)
            self.given = True

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
