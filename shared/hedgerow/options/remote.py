"""`VolForecaster`'s own methods, through a gateway."""

from typing import Any

from hedgerow.client import Event, Remote


class RemoteTrades(Remote):
    def smile(self, book: Event = None, /, **fields: Any) -> list[dict[str, Any]]:
        """The volatility, its interval and the price at each of `strikes`, or of those seen."""
        return self.ask("smile", book, **fields)["smile"]
