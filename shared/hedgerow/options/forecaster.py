"""Forecasting trades from Python."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from hedgerow.engine.decode import python_fields
from hedgerow.engine.single import NOTE, UNUSUAL
from hedgerow.forecasters import Event, Forecaster

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.replaying import Replay


class VolForecaster(Forecaster):
    """Forecasts the implied volatility of the next option trade, and gives fair values.

    >>> option = {"expiry": "2030-06-21", "strike": 100, "type": "call", "forward": 100}
    >>> forecaster = VolForecaster("paper")
    >>> forecaster.learn(option, time="2030-01-02T10:00", iv=0.25)
    >>> round(forecaster.predict(option, time="2030-01-02T10:01"), 6)
    0.25
    """

    kind = "trades"

    def quote(self, event: Event = None, /, **fields: Any) -> None:
        """Learn a contract's `bid` and `ask`, or its `mark`. With none, its quote is withdrawn."""
        given = {**event, **fields} if event is not None else fields
        if self._quickly(given | {"kind": "quote"}, NOTE) is UNUSUAL:
            self._send("quote", event, fields)

    def dividend(self, event: Event = None, /, **fields: Any) -> None:
        """Learn of a cash `dividend` and its `ex_date`. It replaces one with the same date."""
        self._send("dividend", event, fields)

    def surface(self, event: Event = None, /, **fields: Any) -> "pl.DataFrame":
        """Fair values and Greeks at `expiries`, and `strikes` or `deltas`, or at all those seen."""
        import polars as pl

        points = self._send("surface", event, fields)["surface"].flatten()
        return pl.DataFrame(pa.RecordBatch.from_struct_array(points))

    def smile(self, book: Event = None, /, **fields: Any) -> list[dict[str, Any]]:
        """The rows of `surface` for one `expiry`."""
        return self._send("smile", book, fields)["smile"][0].as_py()

    def replay(self, source: Any, dividends: Any = None, **options: Any) -> "Replay":
        """Learn whole logs of trades, of quotes or of both, merged by time.

        `dividends` is a file, a frame, or a dict from ex-dates to amounts.
        """
        from hedgerow.options.reading import read_trades

        return super().replay(read_trades(source, dividends, **options))

    def _send(self, kind: str, event: Event, fields: dict[str, Any]) -> pa.RecordBatch:
        return self._process(python_fields(self.kind, event, fields, ask=True) | {"kind": kind})
