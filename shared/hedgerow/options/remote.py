"""`VolForecaster`'s own methods, through a gateway."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from hedgerow.client import Event, Rejected, Remote, Replayed
from hedgerow.engine.decode import python_fields
from hedgerow.options.events import POINT

if TYPE_CHECKING:
    import polars as pl


class RemoteTrades(Remote):
    def quote(self, event: Event = None, /, **fields: Any) -> None:
        """Learn a contract's `bid` and `ask`, or its `mark`. With none, its quote is withdrawn."""
        self._send(python_fields(self._domain, event, fields, ask=True) | {"kind": "quote"})

    def dividend(self, event: Event = None, /, **fields: Any) -> None:
        """Learn of a cash `dividend` and its `ex_date`. It replaces one with the same date."""
        self._send(python_fields(self._domain, event, fields, ask=True) | {"kind": "dividend"})

    def surface(self, event: Event = None, /, **fields: Any) -> "pl.DataFrame":
        """Fair values and Greeks at `expiries`, and `strikes` or `deltas`, or at all those seen."""
        import polars as pl
        import pyarrow as pa

        try:
            points = self._points("surface", event, fields)
        except Rejected as error:
            if error.reason != "too large":
                raise
            points = self._by_expiry(python_fields(self._domain, event, fields, ask=True))
        return pl.DataFrame(pa.Table.from_pylist(points, pa.schema(POINT)))

    def smile(self, book: Event = None, /, **fields: Any) -> list[dict[str, Any]]:
        """The rows of `surface` for one `expiry`."""
        return self._points("smile", book, fields)

    def replay(self, source: Any, dividends: Any = None, **options: Any) -> Replayed:
        """Learn whole logs of trades, of quotes or of both, merged by time.

        `dividends` is a file, a frame, or a dict from ex-dates to amounts.
        """
        from hedgerow.options.reading import read_trades

        return super().replay(read_trades(source, dividends, **options))

    def _by_expiry(self, ask: dict[str, Any]) -> list[dict[str, Any]]:
        """A surface that does not fit in one record. Separate answers agree."""
        outline = self._points("surface", ask, {"strikes": [1.0], "deltas": None, "bounds": None})
        expiries = sorted({point["expiry"] for point in outline})
        # A `forward` is that of the first expiry, which must then be in every ask.
        anchor = expiries[:1] if "forward" in ask else []
        return [
            point
            for expiry in expiries
            for point in self._points(
                "surface", ask, {"expiry": None, "expiries": [*anchor, expiry]}
            )
            if point["expiry"] == expiry
        ]

    def _points(self, name: str, event: Event, fields: dict[str, Any]) -> list[dict[str, Any]]:
        points = self.ask(name, event, **fields)[name]
        return [point | {"expiry": datetime.fromisoformat(point["expiry"])} for point in points]
