"""Deribit's public option trades, marks and quotes."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from typing import Any

from hedgerow.engine.events import Event
from hedgerow.errors import InputError
from hedgerow_services.feeds.deribit_events import Translator
from hedgerow_services.feeds.rpc import Connection, Refusal, connected
from hedgerow_services.feeds.running import Venue

_CHANNELS_A_CALL = 400
_TRADES_A_CALL = 1000
_INVALID_PARAMS = -32602
_ENDED = ("settled", "settlement", "delivered", "terminated", "archivized")


def venue(currency: str, url: str) -> Venue:
    async def events(since: float) -> AsyncGenerator[Sequence[Event], None]:
        async with connected(url) as connection:
            async for batch in Session(connection, currency).events(since):
                yield batch

    return Venue(f"deribit-{currency}", events)


class Session:
    def __init__(self, connection: Connection, currency: str) -> None:
        self._connection, self._currency = connection, currency
        self._translator = Translator()
        self._followed: set[str] = set()

    async def events(self, since: float) -> AsyncIterator[Sequence[Event]]:
        """Subscribing comes before fetching the gap, so that no trade falls between the two."""
        currency, call = self._currency, self._connection.call
        try:
            instruments = await call("public/get_instruments", currency=currency, kind="option")
        except Refusal as refusal:
            if refusal.code != _INVALID_PARAMS:
                raise
            raise InputError(f"Deribit has no currency {currency}: {refusal}") from None
        await self._subscribe(
            [f"trades.option.{currency}.100ms", f"instrument.state.option.{currency}"]
        )
        async for trades in self._missed(since):
            yield self._translator.trades(trades)
        await self._follow(instrument["instrument_name"] for instrument in instruments)
        while True:
            batch: list[Event] = []
            listed = []
            for notification in await self._connection.notifications():
                channel, data = notification["channel"], notification["data"]
                if channel.startswith("trades."):
                    batch += self._translator.trades(data)
                elif channel.startswith("ticker."):
                    batch += self._translator.quotes(data)
                elif channel.startswith("instrument.state.") and data["state"] not in _ENDED:
                    listed.append(data["instrument_name"])
            yield batch
            await self._follow(listed)

    async def _missed(self, since: float) -> AsyncIterator[list[dict[str, Any]]]:
        start = int(since * 1000)
        while True:
            page = await self._connection.call(
                "public/get_last_trades_by_currency_and_time",
                currency=self._currency,
                kind="option",
                start_timestamp=start,
                # Later than the exchange's present, even if our clock is slow.
                end_timestamp=int((time.time() + 3600) * 1000),
                count=_TRADES_A_CALL,
                sorting="asc",
            )
            yield page["trades"]
            if not (page["has_more"] and page["trades"]):
                return
            # A page can end among the trades of one millisecond, so that one is fetched again.
            start = max(page["trades"][-1]["timestamp"], start + 1)

    async def _follow(self, names: Iterable[str]) -> None:
        new = sorted(set(names) - self._followed)
        self._followed.update(new)
        self._translator.learn(new)
        await self._subscribe([f"ticker.{name}.agg2" for name in new])

    async def _subscribe(self, channels: list[str]) -> None:
        for start in range(0, len(channels), _CHANNELS_A_CALL):
            await self._connection.call(
                "public/subscribe", channels=channels[start : start + _CHANNELS_A_CALL]
            )
