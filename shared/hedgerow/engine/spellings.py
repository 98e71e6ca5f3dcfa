"""Reading a column of values, each of which may be spelled in any way that a file may spell it.

Each value is read alone, or the result would depend on how events were batched. So a value that
only the rest of a file could settle, such as `1,234` or `03/04/2024`, is refused. Rare spellings
go to the file readers' own parsers, which are slow to import.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import json

from hedgerow.engine.columns import arrow
from hedgerow.engine.events import ADVICE, MAX_EXTRA, TEXT, TIME
from hedgerow.engine.vocabulary import MISSING, TRUTH, are_plain, folded, normal_name

Faults = dict[int, str]
"""What is wrong with each value that could not be read, by its place."""
Reader = Callable[[list[Any], Faults], Any]
"""Makes a column of values."""

_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*", re.ASCII | re.IGNORECASE)
_FEW = 32
"""Values that Python reads sooner than a call into Arrow or NumPy starts."""
_LONGEST = 100
"""Characters in a number or a time."""
_EPOCH, _EPOCH_IN_NO_ZONE = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
# Arrow reads these as Python does, and far sooner. It is slow to refuse anything else.
_RFC_3339 = r"^[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)$"
_MICROSECOND = timedelta(microseconds=1)
# The year 5138. A larger count is in milliseconds, or a finer unit.
_LAST_SECOND = 1e11
_PACKED_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")


def read_numbers(words: Mapping[str, str], values: list[Any], faults: Faults) -> np.ndarray:
    """Floats, with NaN for each that is missing."""

    def common(text: str) -> float | None:
        text = text if _NUMBER.fullmatch(text) else words.get(folded(text), "")
        return float(text) if text and math.isfinite(float(text)) else None

    if str in set(map(type, values)):
        values = _read_texts(values, common, _rare_numbers, faults)
    return np.array(values, np.float64)


def read_times(values: list[Any], faults: Faults) -> np.ndarray:
    """Times in UTC, with NaT for each that is missing."""
    kinds = set(map(type, values))
    if str not in kinds:
        seconds = np.array(values, np.float64)
        if not (np.abs(seconds) >= _LAST_SECOND).any():
            return np.rint(seconds * 1e6).astype("datetime64[us]")
    if not kinds <= {str, type(None)}:
        values = [None if value is None or value != value else _text(value) for value in values]
    if len(values) > _FEW:
        with suppress(pa.ArrowInvalid, UnicodeError):
            texts = pa.array(values, TEXT)
            if pc.all(pc.match_substring_regex(texts, _RFC_3339)).as_py():
                return texts.cast(TIME).to_numpy(zero_copy_only=False, writable=True)
    return np.array(_read_texts(values, _common_time, _rare_times, faults), "datetime64[us]")


def read_words(meanings: Mapping[str, str], values: list[Any], faults: Faults) -> pa.Array:
    """Each as one of the words that `meanings` leads to."""
    choices = dict.fromkeys(meanings.values())
    if set(values) <= {None, *choices}:
        return pa.array(values, TEXT)
    complaint = [_Complaint(f"not {' or '.join(choices)}")]
    words = _read_texts(
        values, lambda text: meanings.get(folded(text)), lambda rest: complaint * len(rest), faults
    )
    return pa.array(words, TEXT)


def read_truths(values: list[Any], faults: Faults) -> pa.Array:
    numbers = read_numbers(TRUTH, values, faults)
    return pa.array(numbers != 0, mask=np.isnan(numbers))


def read_names(values: list[Any], _: Faults) -> pa.Array:
    """A name may have been sent as a number."""
    if len(values) <= _FEW:
        return pa.array([v if v is None else normal_name(as_name(v)) for v in values], TEXT)
    if not set(map(type, values)) <= {str, type(None)}:
        values = [value if value is None else as_name(value) for value in values]
    return normal_names(pa.array(values, TEXT))


def read_objects(values: list[Any], faults: Faults) -> pa.Array:
    """Each as its JSON, unless it is text already."""
    texts = [v if isinstance(v, str | None) else json.encode(v).decode() for v in values]
    for place, text in enumerate(texts):
        if text and len(text) > MAX_EXTRA:
            faults[place], texts[place] = f"is over {MAX_EXTRA:,} characters", None
    return pa.array(texts, TEXT)


def as_name(value: str | float) -> str:
    """pandas turns whole numbers into floats, so 7.0 is `7`."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def normal_names(names: pa.Array) -> pa.Array:
    if are_plain(names):
        return names
    coded = names.dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    normal = list(map(normal_name, distinct))
    return names if normal == distinct else pa.array(normal, TEXT).take(coded.indices)


def read_lists(item: Reader, separator: str | None, values: list[Any], faults: Faults) -> pa.Array:
    """A list may be text, with its items apart by `separator`."""
    if str in set(map(type, values)):
        values = [_split(v, separator) if isinstance(v, str) else v for v in values]
    inner = Faults()
    items = arrow(item(list(chain.from_iterable(filter(None, values))), inner))
    return _nested(values, items, {at: f"has an item that {f}" for at, f in inner.items()}, faults)


def read_advice(number: Reader, values: list[Any], faults: Faults) -> pa.Array:
    """Arrow reads two flat lists far faster than lists of pairs."""
    given, inner = list(filter(None, values)), Faults()
    names = list(chain.from_iterable(given))
    numbers = number(list(chain.from_iterable(map(dict.values, given))), inner)
    parts = [read_names(names, inner), arrow(numbers)]
    items = pa.StructArray.from_arrays(parts, fields=list(ADVICE.value_type))
    return _nested(
        values, items, {i: f"of {names[i][:40]!r} {f}" for i, f in inner.items()}, faults
    )


def _nested(values: list[Any], items: pa.Array, inner: Faults, faults: Faults) -> pa.Array:
    starts = list(accumulate((len(value) if value else 0 for value in values), initial=0))
    for item, fault in inner.items():
        faults.setdefault(bisect_right(starts, item) - 1, fault)
    absent = pa.array([value is None for value in values]) if None in values else None
    return pa.LargeListArray.from_arrays(pa.array(starts, pa.int64()), items, mask=absent)


def _split(text: str, separator: str | None) -> list[str]:
    if separator is None:
        return [text]
    from hedgerow.files.cells import split

    return split(text, separator)


class _Complaint(str):
    """Stands in the place of a value that could not be read."""


def _read_texts(
    values: list[Any],
    common: Callable[[str], Any],
    rare: Callable[[list[str]], list[Any]],
    faults: Faults,
) -> list[Any]:
    """Read each distinct text by `common`, and those for which it gives None by `rare`."""
    read = {text: common(text) for text in set(values) if type(text) is str}
    others = [text for text, value in read.items() if value is None and folded(text) not in MISSING]
    if others:
        short = [text if len(text) <= _LONGEST else "?" for text in others]
        read |= zip(others, rare(short), strict=True)
    values, given = list(map(read.get, values, values)), values
    for place, value in enumerate(values if others else ()):
        if isinstance(value, _Complaint):
            values[place], faults[place] = None, f"is {given[place][:40]!r}, {value}"
    return values


def _either(first: Any, second: Any, neither: str, both: str) -> Any:
    """The value of a text that has two readings, unless they differ."""
    if first is None or second is None or first == second:
        return next((value for value in (first, second) if value is not None), _Complaint(neither))
    return _Complaint(both)


def _rare_numbers(texts: list[str]) -> list[Any]:
    import polars as pl

    from hedgerow.files.numbers import _finite, _parsed, _tidied

    tidy = _tidied(pl.Series(texts), {})
    point, comma = (_finite(_parsed(tidy, mark)).to_list() for mark in ("point", "comma"))
    both = "in which the mark could be for thousands or for decimals"
    return [
        _either(a, b if "," in text or a is None else None, "not a number", both)
        for text, a, b in zip(texts, point, comma, strict=True)
    ]


def _text(count: float | str) -> str:
    """A number of eight digits is epoch seconds, as a log that counts from its start has them."""
    if isinstance(count, str):
        return count
    return repr(float(count)) if abs(count) < _LAST_SECOND else as_name(count)


def _common_time(text: str) -> int | None:
    """Microseconds from ISO 8601, 20240314153000, or epoch seconds to nanoseconds."""
    if text[4:5] == "-":
        return _iso_time(text)
    packed = _PACKED_DATE.fullmatch(text)
    if packed and (time := _iso_time(f"{packed[1]}T{packed[2] or '00'}")) is not None:
        return time
    if len(text) > _LONGEST or not _NUMBER.fullmatch(text):
        return _iso_time(text)
    count = float(text)
    finer = sum(abs(count) >= _LAST_SECOND * 1000**step for step in range(3))
    return round(count * 1000.0 ** (2 - finer)) if abs(count) < _LAST_SECOND * 1e9 else None


def _iso_time(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
        return (moment - (_EPOCH if moment.tzinfo else _EPOCH_IN_NO_ZONE)) // _MICROSECOND
    except (ValueError, OverflowError):
        return None


def _rare_times(texts: list[str]) -> list[Any]:
    import polars as pl

    from hedgerow.files.times import _spelled, split_times

    dates, clocks = split_times(pl.Series(texts))
    day_first, month_first = (
        _spelled(dates, clocks, order).instants(None).to_physical().to_list()
        for order in ("day-first", "month-first")
    )
    neither, both = "not ISO 8601 or another known time", "which could have its day or month first"
    return [
        # Dates with dots have the day first.
        _either(a, None if "." in date and a is not None else b, neither, both)
        for date, a, b in zip(dates, day_first, month_first, strict=True)
    ]
