"""The ways in which the library compiles a function."""

import sys

import numpy as np
from numba import njit
from numba.core import event

# Kernels allocate megabytes for each batch. glibc would return them to the system every time, and
# faulting them in again can cost more than the kernel. Having once freed a block this large, it
# keeps up to twice as much for reuse (see M_MMAP_THRESHOLD in mallopt(3)).
np.empty(31 << 20, np.uint8)

# NumPy's error model drops the zero-division check, which would stop loops from vectorising.
kernel = njit(cache=True, nogil=True, error_model="numpy")

# For small helpers that take arrays: a real call would pay for reference counts on each of them.
inline = njit(cache=True, nogil=True, error_model="numpy", inline="always")

# For a hot loop that allocates nothing, and so can do without reference counts altogether.
tight = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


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
