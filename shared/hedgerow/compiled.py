"""The two ways in which the library compiles a function."""

from numba import njit

# NumPy's error model drops the zero-division check, which would stop loops from vectorising.
kernel = njit(cache=True, nogil=True, error_model="numpy")

# For small helpers that take arrays: a real call would pay for reference counts on each of them.
inline = njit(cache=True, nogil=True, error_model="numpy", inline="always")
