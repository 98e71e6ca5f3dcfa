"""64-bit keys for names and numbers.

Stored state is found by these keys, so the functions can never change. That is why they are
written here: the hashes of Python, polars and Arrow differ between processes or releases.
"""

import numpy as np
import pyarrow as pa
from numba import vectorize

from hedgerow.compiled import kernel
from hedgerow.engine.columns import characters

_FNV_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. The top bit is set, which leaves small keys free as markers."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits ^ (bits >> np.uint64(31))) | np.uint64(1 << 63)


@kernel
def pair(first: np.uint64, second: np.uint64) -> np.uint64:
    """The key of an ordered pair of keys or small integers, for use inside kernels."""
    return scramble(scramble(np.uint64(first)) * _GOLDEN + np.uint64(second))


@vectorize(cache=True)
def combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`pair`, element by element."""
    return pair(first, second)  # type: ignore[arg-type, return-value]


def number_keys(numbers: np.ndarray) -> np.ndarray:
    """The bits of each float, to `combine` with another key."""
    return np.ascontiguousarray(numbers, np.float64).view(np.uint64)


def text_keys(texts: pa.Array) -> np.ndarray:
    """The key of each string. A missing one has the key of the empty string."""
    return _hash_texts(*characters(texts))


@kernel
def repeated(starts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Which keys stand earlier in their own list, `keys[starts[i]:starts[i + 1]]`."""
    size = 4
    for i in range(len(starts) - 1):
        while size < 4 * (starts[i + 1] - starts[i]):
            size *= 2
    # One small hash table serves every list: a slot that points before the list's start is empty.
    places, result = np.full(size, -1), np.zeros(len(keys), np.bool_)
    for i in range(len(starts) - 1):
        for place in range(starts[i], starts[i + 1]):
            slot = np.int64(keys[place] & np.uint64(size - 1))
            while places[slot] >= starts[i] and keys[places[slot]] != keys[place]:
                slot = (slot + 1) & (size - 1)
            result[place] = places[slot] >= starts[i]
            places[slot] = place
    return result


@kernel
def _hash_texts(starts: np.ndarray, data: np.ndarray) -> np.ndarray:
    keys = np.empty(len(starts) - 1, np.uint64)
    for i in range(len(keys)):
        bits = _FNV_BASIS
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            bits = (bits ^ np.uint64(data[at])) * _FNV_PRIME
        keys[i] = scramble(bits)
    return keys
