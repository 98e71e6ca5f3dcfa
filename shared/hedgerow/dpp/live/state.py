"""The stage's memory, as one part for each book, one for each stream, and the recent ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from hedgerow.dpp.live.books import Book, Stream
from hedgerow.engine.state import Store
from hedgerow.errors import InputError

_BOOK, _STREAM = "book/", "stream/"


class BookStore:
    def __init__(self) -> None:
        self.ids = Store()
        self.streams: dict[str, Stream] = {}
        self.books: dict[str, dict[int | None, Book]] = defaultdict(dict)
        self.changed_streams: set[str] = set()
        self.changed_books: set[tuple[str, int | None]] = set()

    def stream(self, name: str) -> Stream:
        """The stream, which the caller is about to change."""
        self.changed_streams.add(name)
        if name not in self.streams:
            self.streams[name] = Stream(name)
        return self.streams[name]

    def snapshot(self) -> dict[str, bytes]:
        books = [(name, expiry) for name, each in self.books.items() for expiry in each]
        return self.ids.snapshot() | self._parts(self.streams, books)

    def changes(self) -> dict[str, bytes]:
        parts = self._parts(self.changed_streams, self.changed_books)
        self.changed_streams, self.changed_books = set(), set()
        return self.ids.changes() | parts

    def restore(self, parts: Mapping[str, bytes]) -> None:
        self.ids.restore({k: v for k, v in parts.items() if not k.startswith((_BOOK, _STREAM))})
        try:
            for name, part in parts.items():
                if name.startswith(_STREAM):
                    stream = msgspec.msgpack.decode(part, type=Stream)
                    self.streams[stream.underlying] = stream
                elif name.startswith(_BOOK):
                    book = msgspec.msgpack.decode(part, type=Book)
                    self.books[book.underlying][book.expiry] = book
        except msgspec.DecodeError as error:
            raise InputError(f"the stored books cannot be read: {error}") from None

    def _parts(
        self, streams: Iterable[str], books: Iterable[tuple[str, int | None]]
    ) -> dict[str, bytes]:
        parts = {_STREAM + name: msgspec.msgpack.encode(self.streams[name]) for name in streams}
        for name, expiry in books:
            book = self.books[name].get(expiry)
            parts[f"{_BOOK}{expiry}/{name}"] = msgspec.msgpack.encode(book) if book else b""
        return parts
