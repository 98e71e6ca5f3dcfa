"""What the columns of a file mean: layouts, their readers, and which one a header fits."""

import codecs
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import pyarrow as pa

from hedgerow.engine.domain import Domain, load
from hedgerow.errors import InputError
from hedgerow.files.cells import Cells, Columns
from hedgerow.files.sheet import Expected, Sheet, listed, numbered, place_of, plain
from hedgerow.files.times import EPOCH_UNITS

TIME_NAMES = "time timestamp datetime date_time ts"
ENVELOPE = {"id": "id", "kind": "kind", "time": TIME_NAMES, "date": "date", "order": ""}
"""The roles that every layout has. `order` is a number that settles ties in time."""

Assumption = tuple[Callable[[str], Any], str]
"""How the value of an `--assume` is read, and what it must be."""


@dataclass(frozen=True)
class Layout:
    """Names are matched without case, spaces or punctuation. `bid#2` is the second `bid`."""

    name: str
    columns: Mapping[str, str]
    """For each role, the names that its column may have, with spaces between, best first."""
    needs: tuple[str, ...]
    """Each lists roles of which one must have a column. Messages leave out those after a `/`."""
    marks: str = ""
    """Names that a file must have to be of this layout."""
    last_resort: bool = False
    """Whether it needs so little that it is tried after every other layout."""
    partial: bool = False
    """Whether it holds only part of each event, and so fits only a file among others."""
    assume: Mapping[str, Any] = field(default_factory=dict)
    """What holds unless the user says otherwise, and any further facts for its reader."""
    title: str = "(?!)"
    """A pattern for the file's name and title, whose named groups are roles."""
    remark: str = ""
    ragged: bool = False
    """Whether rows may be longer than the header."""
    skips: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each reason why a row is not an event: a role, and a pattern for its cell."""

    def variant(
        self, name: str, marks: str, assume: Mapping[str, Any] = {}, **changes: Any
    ) -> "Layout":
        """A vendor's form of this layout. A keyword that is no attribute gives a role's names."""
        own = {key: changes.pop(key) for key in changes.keys() & self.__dataclass_fields__}
        columns, assume = {**own.pop("columns", self.columns), **changes}, {**self.assume, **assume}
        return replace(self, name=name, marks=marks, columns=columns, assume=assume, **own)

    def places(
        self, names: Sequence[str], keys: Sequence[str], chosen: Mapping[str, str]
    ) -> dict[str, int]:
        """The place of each role's column, given the user's own choices of role to name."""
        places = {r: place_of(n, names) for r, n in chosen.items() if r in self.columns and n}
        free = {key: place for place, key in enumerate(keys) if place not in places.values()}
        for role, aliases in self.columns.items():
            if role not in chosen and (found := [free[k] for k in _keys(aliases) if k in free]):
                places[role] = found[0]
        return places

    def lacks(self, roles: Set[str]) -> list[str]:
        return [need for need in self.needs if roles.isdisjoint(need.split())]


@dataclass(frozen=True)
class Reader:
    """How one domain's events are read. Roles that `read` leaves are read by their types."""

    domain: Domain
    layouts: tuple[Layout, ...]
    """Of those that fit a header, the first is taken."""
    read: Callable[[Cells], Columns] = lambda _: {}
    assumptions: Mapping[str, Assumption] = field(default_factory=dict)
    extras: Mapping[str, pa.DataType] = field(default_factory=dict)
    """Columns that its logs have besides those of the domain's events."""
    many: str = ""
    """A role for which `--column` may name any number of columns."""
    more_places: Callable[["Match", list[str], Mapping[str, str]], dict[str, int]] = lambda *_: {}
    """Roles and places for the columns of which a file has any number, given the user's choices."""
    telltales: str = ""
    """Names of columns that show a file to be of this domain, and of no last resort."""
    live_kinds: tuple[str, ...] = ()
    """The domain's kinds of event that a file cannot hold."""
    unsummed: tuple[str, ...] = ()
    """Roles in which a row of totals has no word."""
    reshape: Callable[[Sheet, str, "Request"], Sheet | None] = lambda *_: None
    """Given a sheet that no layout fits and its file's name, one with a row for each event."""
    regroup: Callable[[Cells, Columns], Columns] = lambda _, columns: columns
    """Works on the rows that are not skipped, and may merge or split them."""
    merge: Callable[[list[Columns], "Request"], tuple[list[Columns], list[str]]] | None = None
    """Works on the rows of all sources, and gives their events and any remarks for the note."""
    in_time_order: bool = True
    """Whether it reads events. If not, rows keep their order and none can be an ask."""

    @classmethod
    def of(cls, domain: Domain) -> "Reader":
        """The domain's own reader, or one that takes each field from the column of its name."""
        if domain.reader:
            return load(domain.reader)
        own = [name for name in domain.schema.names if name not in ("row", "problem", *ENVELOPE)]
        required = [f.encode_name for f in msgspec.structs.fields(domain.event) if f.required]
        needs = ["time / date" if name == "time" else name for name in required]
        # An outcome alone does not show whose it is.
        needs = needs or [" ".join(name for name in own if name not in domain.outcomes)]
        needs = [*filter(None, needs), " ".join(domain.outcomes)]
        columns = ENVELOPE | {name: name for name in own} | cancelling(domain)
        return cls(domain, (Layout(domain.name, columns, tuple(needs)),))

    @cached_property
    def schema(self) -> pa.Schema:
        own = self.domain.schema
        return pa.schema(dict(zip(own.names, own.types, strict=True)) | dict(self.extras))

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        """For each field that holds one of a few words, those words."""
        fields: Any = msgspec.inspect.type_info(self.domain.event)
        types = {f.encode_name: getattr(f.type, "types", [f.type]) for f in fields.fields}
        words = {
            name: [w for t in ts for w in getattr(t, "values", ())] for name, ts in types.items()
        }
        words["kind"] = [kind for kind in self.domain.kinds if kind not in self.live_kinds]
        return {name: list(map(str, each)) for name, each in words.items() if each}

    @property
    def outcome(self) -> str | None:
        """A log of asks has no column for this role, and the user says so by choosing none."""
        return self.domain.outcomes[0] if self.domain.replayable and self.in_time_order else None


class Match(NamedTuple):
    reader: Reader
    layout: Layout
    places: dict[str, int]
    lacks: list[str]


def cancelling(domain: Domain) -> dict[str, str]:
    """The roles that can say that an event did not stand, with the names of their columns."""
    words = domain.vocabulary
    return {role: f"{role} {words.synonyms.get(role, '')}" for role in words.cancelled}


def _keys(aliases: str) -> list[str]:
    return aliases.replace("_", "").replace(".", "").lower().split()


def one_of(*choices: str) -> Assumption:
    return (lambda value: choices[choices.index(value.lower())]), " or ".join(choices)


def _text_encoding(name: str) -> str:
    "".encode(name)
    return codecs.lookup(name).name


_ASSUMPTIONS: dict[str, Assumption] = {
    "dates": one_of("day-first", "month-first"),
    "decimal": one_of("point", "comma"),
    "times": one_of(*EPOCH_UNITS),
    "zone": (lambda name: ZoneInfo(name).key, "a time zone such as America/New_York"),
    "encoding": (_text_encoding, "an encoding such as cp1252"),
    "sheet": (str, "a name"),
    "footer": one_of("totals", "events"),
}


class Request(NamedTuple):
    """What the user says of the sources, and the readers that may take them."""

    readers: list[Reader]
    chosen: Mapping[str, str]
    """Roles and the names of their columns. An empty name leaves the role out."""
    assume: dict[str, Any]
    constants: dict[str, str]
    """Roles that are the same in every row."""
    several: bool = False
    """Whether there is more than one source."""

    @classmethod
    def parse(
        cls, readers: list[Reader], chosen: Mapping[str, str], assume: Mapping[str, Any]
    ) -> "Request":
        known = _ASSUMPTIONS | {name: a for r in readers for name, a in r.assumptions.items()}
        request = cls(readers, chosen, {}, {})
        for name, value in assume.items():
            if (key := name.replace("-", "_")) not in known:
                request.constants[key] = str(value)
                continue
            read, wanted = known[key]
            try:
                request.assume[key] = read(str(value))
            except (ValueError, LookupError, OSError):
                raise InputError(f"cannot assume {name}={value}: it must be {wanted}") from None
        return request

    def expected(self) -> Expected:
        layouts = [layout for reader in self.readers for layout in reader.layouts]
        names = " ".join(" ".join([each.marks, *each.columns.values()]) for each in layouts)
        chosen = {plain(name) for name in self.chosen.values() if name}
        return Expected({*_keys(names), *chosen}, {r.many for r in self.readers if r.many})

    def recognise(self, sheet: Sheet) -> Match:
        """The first layout that fits, with vendors' first. If none does, the nearest."""
        keys, matches = numbered(sheet.names), []
        for reader in self.readers:
            chosen = {role: name for role, name in self.chosen.items() if role != reader.many}
            if self.several and reader.merge:
                # Forecasts and their outcomes may be in different files, with different columns.
                chosen = {
                    r: n for r, n in chosen.items() if not n or plain(n.split("#")[0]) in keys
                }
            given = {
                *self.constants,
                *(r for r, n in chosen.items() if r == reader.outcome and not n),
            }
            for layout in reader.layouts:
                if set(_keys(layout.marks)) <= set(keys):
                    places = layout.places(sheet.names, keys, chosen)
                    matches.append(Match(reader, layout, places, layout.lacks({*places, *given})))
        matches = [m for m in matches if self.chosen.keys() <= m.layout.columns.keys()] or matches
        if any({*keys, *self.chosen} & set(_keys(m.reader.telltales)) for m in matches):
            matches = [match for match in matches if not match.layout.last_resort]
        matches.sort(key=lambda match: (not match.layout.marks, match.layout.last_resort))
        wholes = [match for match in matches if not match.layout.partial]
        if not self.several or any(_likeness(m) for m in wholes if not m.reader.merge):
            matches = wholes
        whole = next((match for match in matches if not match.lacks), None)
        return whole or max(wholes, key=lambda match: (_likeness(match), -len(match.lacks)))

    def for_corrections(self, sheet: Sheet, earlier: Reader | None) -> Match:
        """The plain layout that reads the most of its columns, or that of an `earlier` source."""
        keys, matches = numbered(sheet.names), []
        for reader in [earlier] if earlier else self.readers:
            if reader.outcome:
                layout = next(each for each in reader.layouts if not each.marks)
                matches.append(Match(reader, layout, layout.places(sheet.names, keys, {}), []))
        read = [len({*match.places.values()}) for match in matches]
        if not matches:
            return self.recognise(sheet)
        if read.count(max(read)) > 1:
            kinds = " or ".join(match.reader.domain.name for match in matches)
            raise InputError(f"it holds only corrections: say what of, with --kind {kinds}")
        match = matches[read.index(max(read))]
        chosen = {r: n for r, n in self.chosen.items() if plain(n.split("#")[0]) in keys}
        return match._replace(places=match.layout.places(sheet.names, keys, chosen))

    def check(self, match: Match, sheet: Sheet) -> None:
        """Refuse a match that lacks a column, or that leaves the user's words unused."""
        if match.lacks:
            raise InputError(self._what_is_missing(match, sheet))
        roles, kind, keys = match.layout.columns, match.reader.domain.name, numbered(sheet.names)
        if unknown := sorted(self.chosen.keys() - roles.keys()):
            raise InputError(
                f"{kind} have no field {unknown[0]!r} for --column, only {', '.join(roles)}"
            )
        fields = [role for role in roles if role != match.reader.many]
        if unknown := sorted(self.constants.keys() - fields):
            choices = dict.fromkeys([*_ASSUMPTIONS, *match.reader.assumptions, *fields])
            raise InputError(f"cannot assume {unknown[0]!r}: the choices are {', '.join(choices)}")
        for role, place in match.places.items():
            twin, taken = f"{keys[place]}#2", match.places.values()
            if role not in self.chosen and twin in keys and keys.index(twin) not in taken:
                raise InputError(
                    f"two columns are called {sheet.names[place]!r}: add --column "
                    f"{role}={keys[place]} for the first or --column '{role}={twin}' for the second"
                )

    def _what_is_missing(self, nearest: Match, sheet: Sheet) -> str:
        first, names = nearest.lacks[0].split()[0], listed(sheet.names)
        if not _likeness(nearest):
            plain_layouts = {
                f"{layout.name} ({', '.join(map(_spoken, layout.needs))})": None
                for reader in self.readers
                for layout in reader.layouts
                if not (layout.marks or layout.partial) and (not layout.last_resort or reader.many)
            }
            kinds = " or ".join(plain_layouts)
            if not sheet.has_header:
                return f"it has no header: add --column FIELD=POSITION, from 1, for each of {kinds}"
            return f"its columns ({names}) are not those of {kinds}: add --column FIELD=NAME"
        remedy = f", or --assume {first}=VALUE if every row has the same"
        if first in nearest.reader.domain.outcomes:
            can_ask = first == nearest.reader.outcome
            remedy = f", or --column {first}= if every row is an ask" if can_ask else ""
        return (
            f"as {nearest.layout.name} it has no column for "
            f"{', nor for '.join(map(_spoken, nearest.lacks))}: "
            f"add --column {first}=NAME with one of {names}{remedy}"
        )


def _likeness(match: Match) -> int:
    """The needs that are met, except for a time, which any log may have."""
    return sum(need not in match.lacks and "time" not in need for need in match.layout.needs)


def _spoken(need: str) -> str:
    return " or ".join(need.partition("/")[0].split())
