"""64-bit keys for names and numbers.

Stored state is found by these keys, so the functions can never change. That is why they are
written here: the hashes of Python, polars and Arrow differ between processes or releases.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from hedgerow.compiled import formula, kernel
from hedgerow.engine.columns import characters

_FNV_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@formula
def scramble(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. The top bit is set, which leaves small keys free as markers."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits ^ (bits >> np.uint64(31))) | np.uint64(1 << 63)


@formula
def pair(first: np.uint64, second: np.uint64) -> np.uint64:
    """The key of an ordered pair of keys or small integers."""
    return scramble(scramble(np.uint64(first)) * _GOLDEN + np.uint64(second))


@formula
def number_key(number: float) -> np.uint64:
    """The bits of a float, to `pair` with another key."""
    return np.float64(number).view(np.uint64)


@formula
def text_key(text: np.ndarray) -> np.uint64:
    """The key of a string's UTF-8."""
    bits = _FNV_BASIS
    for at in range(np.uint64(len(text))):
        bits = (bits ^ np.uint64(text[at])) * _FNV_PRIME
    return scramble(bits)


def combine(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """`pair` for Python, element by element."""
    with np.errstate(over="ignore"):
        return pair(np.asarray(first).astype(np.uint64), np.asarray(second).astype(np.uint64))


def text_keys(texts: pa.Array | list[str]) -> np.ndarray:
    """The key of each string. A missing one has the key of the empty string."""
    return _text_keys(
        *characters(pa.array(texts, pa.large_string()) if isinstance(texts, list) else texts)
    )


@kernel
def _text_keys(starts: np.ndarray, data: np.ndarray) -> np.ndarray:
    keys = np.empty(len(starts) - 1, np.uint64)
    for i in range(len(keys)):
        keys[i] = text_key(data[starts[i] : starts[i + 1]])
    return keys
