"""A layout says what the columns of a file mean."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from hedgerow.errors import InputError
from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.sheet import plain


@dataclass(frozen=True)
class Layout:
    """Names are matched without case, spaces or punctuation. `bid#2` is the second `bid`."""

    name: str
    kind: str
    columns: Mapping[str, str]
    """For each role, the names that its column may have, with spaces between, best first."""
    needs: tuple[str, ...]
    """Each is a list of roles, with spaces between, of which one must have a column."""
    marks: str = ""
    """Names that a file must have to be of this layout."""
    assume: Assumptions = field(default_factory=Assumptions)
    title: str = "(?!)"
    """A pattern for the file's name and title, whose named groups are roles."""
    remark: str = ""
    ragged: bool = False
    """Whether rows may be longer than the header."""
    style: str | None = None
    us_listed: bool = False
    """Whether the underlying is an OCC root, which tells the style and time of settlement."""
    skips: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each reason why a row is not an event: a role, and a pattern for its cell."""
    tag_separator: str = r"~~|[;|]"
    tag_columns: str = "(?!)"
    """A pattern for the names of columns of tags. Those with the first such name are read."""

    def places(
        self, names: Sequence[str], keys: Sequence[str], chosen: Mapping[str, str]
    ) -> dict[str, int]:
        """The place of each role's column, given the user's own choices of role to name."""
        places = {
            role: place_of(name, names)
            for role, name in chosen.items()
            if role in self.columns and role != "advice" and name
        }
        free = {key: place for place, key in enumerate(keys) if place not in places.values()}
        for key, role in self._aliases:
            if key in free and role not in chosen:
                places.setdefault(role, free[key])
        return places

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        return [
            (_key(name), role) for role, names in self.columns.items() for name in names.split()
        ]

    def lacks(self, roles: Set[str]) -> list[str]:
        return [need for need in self.needs if roles.isdisjoint(need.split())]

    def fits(self, keys: Sequence[str]) -> bool:
        return set(map(_key, self.marks.split())) <= set(keys)

    def constants(self, title: str) -> dict[str, str]:
        match = re.search(self.title, title)
        return match.groupdict() if match else {}


def _key(alias: str) -> str:
    return re.sub("[_.]", "", alias)


def numbered(names: Sequence[str]) -> list[str]:
    """
    >>> numbered(["Bid", "Ask", "bid"])
    ['bid', 'ask', 'bid#2']
    """
    seen: Counter[str] = Counter()
    keys = []
    for key in map(plain, names):
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys


def place_of(name: str, names: Sequence[str]) -> int:
    """The place of a column that the user names."""
    if name in names:
        return names.index(name)
    stem, mark, count = name.partition("#")
    key, keys = plain(stem) + mark + count, numbered(names)
    if key not in keys:
        raise InputError(f"it has no column {name!r}, only {listed(names)}")
    return keys.index(key)


def listed(names: Sequence[str], most: int = 25) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
