"""Turns a caller's scalars and arrays into the blocks of options that the kernels work on."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from hedgerow.compiled import inline, kernel, lanewise
from hedgerow.engine.columns import frozen
from hedgerow.errors import InputError
from hedgerow.fastmath import LN2, exp, small_expm1

# Options worked on together: few enough for the first-level cache.
BLOCK = 256

Dividends = Collection[tuple[float, float]] | None
"""For each cash dividend, the years until the share goes ex, and the amount."""


class Terms(NamedTuple):
    """Read-only columns. One that is the same for all options need only be a block long."""

    strike: np.ndarray
    years: np.ndarray
    is_call: np.ndarray
    spot: np.ndarray
    rate: np.ndarray
    payout: np.ndarray


class Options(NamedTuple):
    """One block, with the rates applied."""

    strike: np.ndarray
    years: np.ndarray
    is_call: np.ndarray
    forward: np.ndarray
    residue: np.ndarray
    discount: np.ndarray


def spot_and_payout(
    forward: ArrayLike | None, spot: ArrayLike | None, rate: ArrayLike, dividend_yield: ArrayLike
) -> tuple[ArrayLike, ArrayLike]:
    """A forward is priced as a spot that pays out the whole of the interest."""
    if forward is not None and spot is None:
        return forward, rate
    if spot is not None and forward is None:
        return spot, dividend_yield
    raise InputError("give either forward= or spot=")


def is_plain(style: ArrayLike, dividends: Dividends) -> bool:
    """Whether Black's formula is all that is needed."""
    is_european = isinstance(style, str) and style == "european"
    return is_european and (dividends is None or not len(dividends))


def as_scalars(is_call: ArrayLike, *numbers: Any) -> tuple[Any, ...] | None:
    """The arguments as a bool and floats, if they describe one option and need no array."""
    if not isinstance(is_call, bool | np.bool_):
        return None
    for number in numbers:
        if not isinstance(number, float | int):
            return None
    return bool(is_call), *map(float, numbers)


def as_columns(
    is_call: ArrayLike, given: ArrayLike, *numbers: ArrayLike
) -> tuple[tuple[int, ...], np.ndarray, Terms]:
    """The shape that the arguments broadcast to, the whole column `given`, and the terms.

    `given` holds prices or volatilities. `numbers` are the strike, years, spot, rate and payout.
    """
    flags, unknown = _call_flags(is_call)
    first, *rest = map(_numbers, (given, *numbers))
    try:
        shape = np.broadcast(flags, first, *rest).shape
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in (first, *rest, flags) if array.ndim)
        raise InputError(f"the arguments' shapes do not match: {shapes}") from None
    if unknown is not None:
        first = np.where(unknown, np.nan, first)
    flags, strike, years, spot, rate, payout = (
        _column(array, shape if array.ndim else (BLOCK,)) for array in (flags, *rest)
    )
    return shape, _column(first, shape), Terms(strike, years, flags, spot, rate, payout)


def shaped(column: np.ndarray, shape: tuple[int, ...]) -> Any:
    """A result in the arguments' shape: a Python number if they were all scalars."""
    return column.reshape(shape) if shape else column.item()


def _numbers(value: ArrayLike) -> np.ndarray:
    array = np.asarray(value)
    # NumPy would turn a duration into a count of its units, such as nanoseconds.
    if array.dtype.kind in "mM":
        raise InputError("expected numbers, not dates or durations: give years as a number")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected numbers: {error}") from None


def _call_flags(is_call: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Flags, and where they are missing. "put" and -1 are refused, since both would be true."""
    flags = np.asarray(is_call)
    if flags.dtype == np.bool_:
        return flags, None
    if flags.dtype.kind == "O":
        # Arrow knows each library's mark for a missing value.
        with suppress(pa.ArrowException):
            known = pa.array(flags.ravel(), from_pandas=True)
            if not pa.types.is_string(known.type):
                flags = known.cast(pa.float64()).to_numpy(False).reshape(flags.shape)
    if flags.dtype.kind in "iuf":
        calls, unknown = flags == 1, flags != flags
        if np.all(calls | (flags == 0) | unknown):
            return np.asarray(calls), unknown
    raise InputError("is_call must be True or 1 for a call, and False or 0 for a put")


def _column(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return frozen((array if array.shape == shape else np.full(shape, array)).ravel())


@lanewise
def carry(spot: float, years: float, rate: float, payout: float) -> tuple[float, float, float]:
    """The forward, what rounding took from it, and the discount factor.

    The residue counts near the money, where the forward and the strike nearly cancel.
    """
    growth = (rate - payout) * years
    small = (abs(growth) < LN2 / 2) & (abs(spot) < np.inf)
    gain = spot * small_expm1(growth) if small else spot * exp(growth)
    forward = spot + gain if small else gain
    return forward, (spot - forward) + gain if small else 0.0, exp(-rate * years)


@inline
def _window(column: np.ndarray, start: int, count: int) -> np.ndarray:
    return column[start : start + count] if len(column) > BLOCK else column[:count]


@kernel
def block_at(terms: Terms, start: int, count: int) -> Options:
    """`count` options from `start` on."""
    years, spot = _window(terms.years, start, count), _window(terms.spot, start, count)
    rate, payout = _window(terms.rate, start, count), _window(terms.payout, start, count)
    forward, residue, discount = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        forward[i], residue[i], discount[i] = carry(spot[i], years[i], rate[i], payout[i])
    strike, is_call = _window(terms.strike, start, count), _window(terms.is_call, start, count)
    return Options(strike, years, is_call, forward, residue, discount)
