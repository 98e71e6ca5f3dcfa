"""Turns a caller's scalars and arrays into the flat columns that the pricing kernels read."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.columns import frozen
from hedgerow.compiled import kernel
from hedgerow.errors import InputError
from hedgerow.fastmath import LN2, exp, small_expm1


class Options(NamedTuple):
    """Read-only columns of equal length."""

    strike: np.ndarray
    years: np.ndarray
    is_call: np.ndarray
    forward: np.ndarray
    residue: np.ndarray
    """What rounding took from a forward computed from a spot. It counts near the money."""
    discount: np.ndarray


def flatten(
    name: str,
    given: ArrayLike,
    strike: ArrayLike,
    years: ArrayLike,
    is_call: ArrayLike,
    forward: ArrayLike | None,
    spot: ArrayLike | None,
    rate: ArrayLike,
    dividend_yield: ArrayLike,
) -> tuple[tuple[int, ...], np.ndarray, Options]:
    """The shape that the arguments broadcast to, the column `given` and the options."""
    if (forward is None) == (spot is None):
        raise InputError("give either forward= or spot=")
    underlying = {"forward": forward} if spot is None else {"spot": spot}
    named = {name: given, "strike": strike, "years": years, **underlying}
    named |= {"rate": rate, "dividend_yield": dividend_yield}
    arrays = {key: _numbers(key, value) for key, value in named.items()}
    arrays["is_call"], unknown = _call_flags(is_call)
    shape = _common_shape(arrays)
    if unknown is not None:
        arrays[name] = np.where(unknown, np.nan, arrays[name])
    given, strike, years, level, rate, payout, is_call = (
        _column(array, shape) for array in arrays.values()
    )
    # A forward is a spot that pays out the whole of the interest.
    carried = _carry(level, years, rate, rate if spot is None else payout)
    return shape, given, Options(strike, years, is_call, *map(frozen, carried))


def shaped(column: np.ndarray, shape: tuple[int, ...]) -> Any:
    """A result in the arguments' shape: a Python number if they were all scalars."""
    return column.reshape(shape) if shape else column.item()


def _numbers(name: str, value: ArrayLike | None) -> np.ndarray:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or an array of numbers: {error}") from None


def _call_flags(is_call: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Flags, and where they are missing. "put" and -1 are refused, since both would be true."""
    flags = np.asarray(is_call)
    if flags.dtype == np.bool_:
        return flags, None
    numbers = _numbers("is_call (True or False)", flags)
    unknown = np.isnan(numbers)
    if not (unknown | (numbers == 0) | (numbers == 1)).all():
        raise InputError("is_call must be True or 1 for a call, and False or 0 for a put")
    return numbers == 1, unknown


def _common_shape(arrays: dict[str, np.ndarray]) -> tuple[int, ...]:
    try:
        return np.broadcast(*arrays.values()).shape
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise InputError(f"the arguments' shapes do not match: {shapes}") from None


def _column(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return frozen((array if array.shape == shape else np.full(shape, array)).ravel())


@kernel
def _carry(
    spot: np.ndarray, years: np.ndarray, rate: np.ndarray, payout: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each option's forward, its residue and the discount factor."""
    forward, residue, discount = np.empty(len(spot)), np.empty(len(spot)), np.empty(len(spot))
    for i in range(len(spot)):
        growth = (rate[i] - payout[i]) * years[i]
        small = abs(growth) < LN2 / 2
        gain = spot[i] * small_expm1(growth)
        grown = spot[i] + gain if small else spot[i] * exp(growth)
        forward[i], residue[i] = grown, (spot[i] - grown) + gain if small else 0.0
    for i in range(len(spot)):
        discount[i] = exp(-rate[i] * years[i])
    return forward, residue, discount
