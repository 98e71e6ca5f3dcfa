"""All the state of one stage, as named parts that a file or a key-value server can hold."""

import ast
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from hedgerow.engine.columns import starts_of, texts
from hedgerow.engine.native import BYTE, Buffer, handle, location, structure
from hedgerow.engine.state.index import STORE, TRIED
from hedgerow.engine.state.migration import converted, decode_format_1
from hedgerow.engine.state.table import JOURNAL, Table, decode_pages, journal_type
from hedgerow.errors import InputError

EPOCH = 10_000
"""A stream's events fall into epochs of this many. It can go back to the start of its last two."""

LAYOUT = "layout"
"""The part that gives each table's dtype. State of format 1 has none."""

STREAM = structure(
    events="i8",  # that have counted
    serial="i8",  # the same, with those learned again after a correction
    epoch="i8",  # of the last of them, or 0 if it cannot be undone
    latest="i8",  # the highest epoch
    filled="i8",  # events in that
)
OWNER = structure(stream="u8", forgotten="i8")


class Store:
    """A stage's tables. A part is one page of one table, named `table/page`.

    Every row has an owner: its stream, or a book or a student of that stream.
    """

    def __init__(self) -> None:
        self.heap, self.tried = Heap(weakref.proxy(self)), Buffer(TRIED)
        self.control = np.zeros((), STORE)
        self.control[()] = 0, 0, False, self.heap.handle, self.tried.handle, 0, id(self)
        self.handle = handle(location(self.control), STORE)
        self.tables: dict[str, Table] = {}
        self.migrations: list[Callable[[], None]] = []
        """What to do once state of format 1 has been loaded."""
        self.sweepers: dict[str, Callable[[], None]] = {}
        """What erases the rows of a table that no longer count, before the table grows."""
        self.on_rewind: list[Callable[[int], None]] = []
        self.on_restore: list[Callable[[], None]] = []
        self.before_saving: list[Callable[[], None]] = []
        """These three are for state that Python objects hold, and copy to a table."""
        self._former: dict[str, np.dtype] = {}
        self._outdated: set[str] = {LAYOUT}
        self.streams = self.table("(streams)", STREAM, labelled=True, journaled=False)
        self.owners = self.table("(owners)", OWNER)

    def table(
        self, name: str, dtype: npt.DTypeLike, former: npt.DTypeLike | None = None, **options: Any
    ) -> Table:
        """Declare a table. In stored state that lacks it, or some fields, those start blank.

        If it had other fields in format 1, give that dtype as `former`.
        """
        if name in self.tables:
            raise InputError(f"two families of experts keep their state under the name {name!r}")
        self._former[name] = np.dtype(dtype if former is None else former)
        self.tables[name] = Table(weakref.proxy(self), np.dtype(dtype), **options)
        return self.tables[name]

    def everything(self) -> dict[str, Table]:
        """The tables, and their journals."""
        journals = {name + JOURNAL: t.journal for name, t in self.tables.items() if t.journal}
        return self.tables | journals

    def make_room(self, _: int = 0) -> None:
        for name, table in self.tables.items():
            if table.crowded:
                if name in self.sweepers:
                    self.sweepers[name]()
                table.sweep()
                table.grow(0)
        self.control["crowded"] = False

    def epochs(self, streams: np.ndarray) -> np.ndarray:
        return self.streams.records["epoch"][self.streams.find(streams)]

    def oldest_epochs(self, streams: np.ndarray) -> np.ndarray:
        """How far back each stream can go."""
        return self.streams.records["latest"][self.streams.find(streams)] - 1

    def drop(self, owners: np.ndarray) -> None:
        """Erase all that is known of these owners, now and in the past."""
        for table in self.everything().values():
            table.erase(table.owned_by(owners))

    def expire(self, owners: np.ndarray, streams: np.ndarray) -> None:
        """Erase these owners, each of its stream, until a `rewind` to before now."""
        order = np.argsort(owners)
        owners, streams = owners[order], streams[order]
        epochs = self.epochs(streams)
        for table in self.tables.values():
            if table.journaled:
                rows = table.owned_by(owners)
                places = np.searchsorted(owners, table.owners[rows])
                table.blank(rows, streams[places], epochs[places])

    def owners_in(self, stream: int) -> np.ndarray:
        """The stream, and its books or students. That includes any that a rewind would restore."""
        tables = filter(None, (self.owners, self.owners.journal))
        theirs = (table.owners[table.records["stream"] == stream] for table in tables)
        return np.concatenate([np.array([stream], np.uint64), *theirs])

    def note_owners(self, owners: np.ndarray, streams: np.ndarray) -> None:
        """Say which stream each of these is in. State of format 1 did not."""
        owners, firsts = np.unique(owners, return_index=True)
        new = (self.owners.find(owners) == 0) & (owners != streams[firsts]) & (streams[firsts] != 0)
        rows = self.owners.take(np.zeros(np.count_nonzero(new), np.int64))
        rows.headers["key"] = rows.owners[:] = owners[new]
        rows.records["stream"] = streams[firsts][new]
        self.owners.put(rows._replace(numbers=self.owners.free_rows(len(rows.owners))))

    def stream_table(self) -> pa.Table:
        """Each `stream` that has had an event since format 1, and how many `events`."""
        rows = self.streams.used()
        names = texts(*self.streams.labels(rows))
        return pa.table({"stream": names, "events": self.streams.records["events"][rows]})

    def end_history(self, stream: int) -> None:
        """From now on, the stream cannot go back to before this moment."""
        rows = self.streams.find(np.array([stream], np.uint64))
        rows = rows[rows > 0]
        self.streams.records["latest"][rows] += 2
        self.streams.records["filled"][rows] = 0
        self.streams.touch(rows)

    def rewind(self, stream: int, epoch: int) -> None:
        """Take a stream back to the start of one of its last two epochs."""
        tables = [table for table in self.tables.values() if table.journaled]
        for table in tables:
            table.rewind(stream, epoch)
        owners = self.owners_in(stream)
        for table in tables:
            born = np.flatnonzero(table.headers["epoch"] >= epoch)
            table.erase(born[np.isin(table.owners[born], owners)])
        for rewound in self.on_rewind:
            rewound(stream)

    def snapshot(self) -> dict[str, bytes]:
        """Every part."""
        return self._parts(Table.pages) | {LAYOUT: self._layout()}

    def changes(self) -> dict[str, bytes]:
        """The parts that changed since the last call. An empty part is to be deleted."""
        parts = dict.fromkeys(self._outdated, b"") | self._parts(Table.changes)
        self._outdated = set()
        return parts | {LAYOUT: self._layout()} if LAYOUT in parts else parts

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Load parts, of this release or an earlier one, into a stage that has seen no event."""
        pages: dict[str, dict[int, bytes]] = defaultdict(dict)
        for part in parts.keys() - {LAYOUT}:
            name, _, number = part.rpartition("/")
            if name.removesuffix(JOURNAL) not in self.tables:
                raise InputError(f"the stored state has a table {name!r} that these experts lack")
            pages[name][int(number)] = parts[part]
        for name in pages:
            try:
                self._load(name, dict(sorted(pages[name].items())), parts.get(LAYOUT))
            except (msgspec.DecodeError, ValueError, KeyError, SyntaxError) as error:
                raise InputError(f"the stored table {name!r} is damaged: {error}") from error
        if LAYOUT not in parts:
            self._migrate()
        for restored in self.on_restore:
            restored()
        self._outdated = set()
        if parts.get(LAYOUT) != self._layout():
            # Pages may now hold other numbers of rows, so the next checkpoint replaces them all.
            self._outdated = {*parts, LAYOUT}
            for table in self.everything().values():
                table.touch(table.used())

    def _migrate(self) -> None:
        for table in self.tables.values():
            if linked := table.links.get("stream"):
                self.note_owners(table.owners, self.tables[linked].owners[table.records["stream"]])
        for migrate in self.migrations:
            migrate()

    def _load(self, name: str, pages: dict[int, bytes], layout: bytes | None) -> None:
        base = name.removesuffix(JOURNAL)
        table = self.tables[base]
        if layout is None:
            rows = decode_format_1(pages, self._former[name])
        else:
            dtype = descr_to_dtype(ast.literal_eval(msgspec.msgpack.decode(layout)[base]))
            rows = decode_pages(
                pages, dtype if name == base else journal_type(dtype), table.labelled
            )
        if name != base:
            table.grow_journal(0)
            table = self.everything()[name]
        table.put(rows._replace(records=converted(rows.records, table.dtype)))

    def _parts(self, pages: Callable[[Table], dict[int, bytes]]) -> dict[str, bytes]:
        for prepare in self.before_saving:
            prepare()
        return {
            f"{name}/{number}": page
            for name, table in self.everything().items()
            for number, page in pages(table).items()
        }

    def _layout(self) -> bytes:
        types = {name: repr(dtype_to_descr(table.dtype)) for name, table in self.tables.items()}
        return msgspec.msgpack.encode(types)


class Heap(Buffer):
    """The labels of a store's rows. Those of erased rows are left out whenever it moves."""

    def __init__(self, store: Store) -> None:
        super().__init__(BYTE, 4096)
        self._store = store

    def add(self, text: np.ndarray) -> int:
        """Where these bytes now start."""
        if self.control["used"] + len(text) > self.control["capacity"]:
            self.grow(len(text))
        start = int(self.control["used"])
        self.control["used"] += len(text)
        self.items[start:] = text
        return start

    def grow(self, more: int) -> None:
        tables = [table for table in self._store.everything().values() if table.labelled]
        rows = [np.flatnonzero(table.spans["size"]) for table in tables]
        kept = [table.labels(labelled) for table, labelled in zip(tables, rows, strict=True)]
        # Labels that come and go would otherwise fill a small heap every few events.
        spare = min(2 * int(self.control["capacity"]), 1 << 20)
        larger, used = np.empty(2 * (sum(len(text) for _, text in kept) + more) + spare, BYTE), 0
        for table, labelled, (sizes, text) in zip(tables, rows, kept, strict=True):
            table.spans["start"][labelled] = used + starts_of(sizes)[:-1]
            larger[used : used + len(text)] = text
            used += len(text)
        self.replace(larger, used)
