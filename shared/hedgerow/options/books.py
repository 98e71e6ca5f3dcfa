"""When a book counts as expired, and dropping its state once it does."""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind, invoke
from hedgerow.engine.record import refuse
from hedgerow.engine.state import Store, read, write
from hedgerow.engine.state.index import claim, records

WITNESSES = 16
"""This many trades in a row must agree that a time has passed, so a mistyped one does nothing."""
GRACE = 86400.0
"""Seconds for which a book still takes late trades after its expiry."""

_CLOCK = [("times", "f8", (WITNESSES,)), ("count", "i8"), ("horizon", "f8")]
_HORIZON = [("horizon", "f8")]


class Clock(Step):
    """Keeps each stream's horizon: books that expired before it take no more trades.

    One trade from before the horizon is a straggler. A second in a row shows that the clock had run
    ahead, and sets it back.
    """

    counted = True

    def __init__(self, store: Store) -> None:
        self.state = bind(
            clocks=store.table("clocks", [*_CLOCK, ("straggled", "i8")], former=_CLOCK)
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        clock = read(state.clocks, trade.stream_key)
        trade.horizon = _horizon(clock)
        if clock.straggled and trade.time < trade.horizon:
            trade.horizon = trade.time - GRACE
        if trade.expiry < trade.horizon:
            refuse(trade, "expired", "the book expired over a day ago")

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if trade.owner == trade.stream_key:
            return
        clock = write(state.clocks, trade.stream_key, trade.stream_key)
        clock.straggled = trade.time < trade.horizon
        if trade.expiry < trade.horizon:
            return
        clock.horizon = trade.horizon
        clock.times[clock.count % WITNESSES] = trade.time
        clock.count += 1
        if clock.count % WITNESSES == 0:
            earliest = trade.time
            for time in clock.times:
                earliest = min(earliest, time)
            clock.horizon = max(trade.horizon, earliest - GRACE)


@formula
def _horizon(clock: Record) -> float:
    return clock.horizon if clock.count >= WITNESSES else -np.inf


class Books(Step):
    """Drops the books that fall behind their stream's horizon.

    That takes a pass over all the state, so it waits for the end of the batch. No trade can tell,
    unless the horizon goes back; then it happens first.
    """

    counted = True

    def __init__(self, store: Store) -> None:
        self._store = store
        book = [("expiry", "f8"), ("stream", "i8")]
        self._books = store.table("books", book, links={"stream": "horizons"})
        # No book of the stream expires before `earliest`.
        self._streams = store.table("horizons", [*_HORIZON, ("earliest", "f8")], former=_HORIZON)
        self.state = bind(books=self._books, streams=self._streams, due=False, step=id(self))

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        stream = read(state.streams, trade.stream_key)
        if max(trade.horizon, stream.earliest) < stream.horizon:
            state.due = True
            invoke(state.step, "finish", 0)

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if trade.owner == trade.stream_key:
            return
        row = claim(state.streams, trade.stream_key, trade.stream_key, 1)
        stream = records(state.streams)[row]
        stream.horizon, stream.earliest = trade.horizon, min(stream.earliest, trade.expiry)
        if read(state.books, trade.owner).stream == 0:
            book = write(state.books, trade.owner, trade.owner)
            book.expiry, book.stream = trade.expiry, row
        if stream.earliest < stream.horizon:
            state.due = trade.unfinished = True

    def live(self, stream: int, after: float) -> tuple[np.ndarray, np.ndarray]:
        """The keys and expiries of a stream's books that expire after this time, in order."""
        keys = self._store.owners_in(stream)
        books = self._books.records[self._books.find(keys)]
        kept = np.flatnonzero((books["stream"] > 0) & (books["expiry"] > after))
        kept = kept[np.argsort(books["expiry"][kept])]
        return keys[kept], books["expiry"][kept]

    def finish(self, _: int = 0) -> None:
        if not self.state["due"]:
            return
        self.state["due"] = False
        streams, rows = self._streams.records, np.flatnonzero(self._books.records["stream"])
        expiries, of_book = (self._books.records[name][rows] for name in ("expiry", "stream"))
        expired = expiries < streams["horizon"][of_book]
        if expired.any():
            self._store.expire(
                self._books.keys[rows[expired]], self._streams.keys[of_book[expired]]
            )
        earliest = np.full(len(streams), np.inf)
        np.minimum.at(earliest, of_book[~expired], expiries[~expired])
        due = np.flatnonzero(streams["earliest"] < streams["horizon"])
        streams["earliest"][due] = earliest[due]
        self._streams.touch(due)
