"""Forecasting trades from Python."""

from typing import Any

from hedgerow.engine.decode import python_fields
from hedgerow.forecasters import Event, Forecaster


class VolForecaster(Forecaster):
    """Forecasts the implied volatility of the next option trade.

    >>> option = {"expiry": "2030-06-21", "strike": 100, "type": "call", "forward": 100}
    >>> forecaster = VolForecaster("paper")
    >>> forecaster.learn(option, time="2030-01-02T10:00", iv=0.25)
    >>> round(forecaster.predict(option, time="2030-01-02T10:01"), 6)
    0.25
    """

    kind = "trades"

    def smile(self, book: Event = None, /, **fields: Any) -> list[dict[str, Any]]:
        """The volatility, its interval and the price at each of `strikes`, or of those seen."""
        ask = python_fields(self.kind, book, fields, ask=True) | {"kind": "smile"}
        return self._process(ask)["smile"][0].as_py()
