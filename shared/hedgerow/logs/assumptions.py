"""What a user can say about a file that the file does not say itself."""

import codecs
import datetime
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from hedgerow.errors import InputError


class Assumptions(NamedTuple):
    """Each is None until the user or the layout settles it."""

    dates: str | None = None
    decimal: str | None = None
    iv: str | None = None
    rates: str | None = None
    prices: str | None = None
    zone: str | None = None
    expiry_time: datetime.time | None = None
    encoding: str | None = None
    sheet: str | None = None
    footer: str | None = None
    expiry: str | None = None
    underlying: str | None = None

    def over(self, other: "Assumptions") -> "Assumptions":
        """These, with the gaps filled from `other`."""
        return other._replace(**{name: v for name, v in self._asdict().items() if v is not None})


def _choice(*choices: str) -> tuple[Callable[[str], Any], str]:
    return (lambda value: choices[choices.index(value.lower())]), " or ".join(choices)


def _text_encoding(name: str) -> str:
    "".encode(name)
    return codecs.lookup(name).name


_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "dates": _choice("day-first", "month-first"),
    "decimal": _choice("point", "comma"),
    "iv": _choice("fraction", "percent"),
    "rates": _choice("fraction", "percent"),
    "prices": _choice("cash", "coin"),
    "zone": (lambda name: ZoneInfo(name).key, "a time zone such as America/New_York"),
    "expiry-time": (
        lambda clock: datetime.datetime.strptime(clock, "%H:%M").time(),
        "a time of day such as 16:00",
    ),
    "encoding": (_text_encoding, "an encoding such as cp1252"),
    "sheet": (str, "a name"),
    "footer": _choice("totals", "events"),
    "expiry": (str, "a date"),
    "underlying": (str, "a name"),
}


def parse_assumptions(given: Mapping[str, str]) -> Assumptions:
    """
    >>> parse_assumptions({"expiry-time": "16:00"}).expiry_time
    datetime.time(16, 0)
    """
    values = {}
    for name, value in given.items():
        if name.replace("_", "-") not in _READERS:
            raise InputError(f"cannot assume {name!r}: the choices are {', '.join(_READERS)}")
        read, expected = _READERS[name.replace("_", "-")]
        try:
            values[name.replace("-", "_")] = read(str(value))
        except (ValueError, LookupError, OSError):
            raise InputError(f"cannot assume {name}={value}: it must be {expected}") from None
    return Assumptions(**values)
