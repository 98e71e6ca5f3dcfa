"""Deribit's public option trades, marks and quotes."""

import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from typing import Any

from hedgerow.engine.events import Event
from hedgerow.errors import InputError
from hedgerow_services.feeds.deribit_events import Translator
from hedgerow_services.feeds.rpc import Connection, Refusal, connected
from hedgerow_services.feeds.running import Gap, Venue, VenueError

log = logging.getLogger(__name__)

CHECK_SECONDS = 60
"""How often a session makes sure that its subscriptions work."""
DELIVERY_MS = 5_000
"""A trade that is older than this should have arrived on its channel."""
# Deribit answers an older start with no trades and no error. The minute covers the call's delay.
_HISTORY_MS = (24 * 60 - 1) * 60_000
_CHANNELS_A_CALL = 400
_TRADES_A_CALL = 1000
_INVALID_PARAMS = -32602
_ENDED = ("settled", "settlement", "delivered", "terminated", "archivized")


def venue(currency: str, url: str) -> Venue:
    async def events(since: float) -> AsyncGenerator[Sequence[Event] | Gap, None]:
        async with connected(url) as connection:
            async for batch in Session(connection, currency).events(since):
                yield batch

    return Venue(f"deribit-{currency}", events)


class Session:
    def __init__(self, connection: Connection, currency: str) -> None:
        self._connection, self._currency = connection, currency
        self._translator = Translator()
        self._followed: set[str] = set()
        self._lacks_tickers = False

    async def events(self, since: float) -> AsyncIterator[Sequence[Event] | Gap]:
        """Subscribing comes before fetching the gap, so that no trade falls between the two."""
        instruments, currency = await self._instruments(), self._currency
        channels = [f"trades.option.{currency}.100ms", f"instrument.state.option.{currency}"]
        if refused := await self._subscribe(channels):
            raise VenueError(f"Deribit did not subscribe to {' or '.join(refused)}")
        now = await self._connection.call("public/get_time")
        start = max(int(since * 1000), now - _HISTORY_MS)
        if start > since * 1000:
            yield Gap(since, start / 1000)
        async for trades in self._trades(start, now):
            yield self._translator.trades(trades)
        await self._follow(instruments)
        async for batch in self._live(now):
            yield batch

    async def _live(self, heard: int) -> AsyncIterator[Sequence[Event]]:
        """`heard` is the exchange's time, in milliseconds, up to which every trade has come."""
        checked = time.monotonic()
        while True:
            batch: list[Event] = []
            listed = []
            for notification in await self._connection.notifications():
                channel, data = notification["channel"], notification["data"]
                if channel.startswith("trades."):
                    batch += self._translator.trades(data)
                    heard = max([heard, *(trade.get("timestamp", 0) for trade in data)])
                elif channel.startswith("ticker."):
                    batch += self._translator.quotes(data)
                elif channel.startswith("instrument.state.") and data["state"] not in _ENDED:
                    listed.append(data["instrument_name"])
            yield batch
            if time.monotonic() - checked > CHECK_SECONDS and not self._connection.is_behind():
                heard, checked = await self._check_trades(heard), time.monotonic()
                listed += await self._instruments() if self._lacks_tickers else []
            await self._follow(listed)

    async def _check_trades(self, heard: int) -> int:
        """A channel can fall silent on a connection that still carries quotes."""
        due = await self._connection.call("public/get_time") - DELIVERY_MS
        async for trades in self._trades(heard + 1, due):
            if trades:
                raise VenueError("Deribit has trades that its channel did not send")
        return max(heard, due)

    async def _instruments(self) -> list[str]:
        try:
            listed = await self._connection.call(
                "public/get_instruments", currency=self._currency, kind="option"
            )
        except Refusal as refusal:
            if refusal.code != _INVALID_PARAMS:
                raise
            raise InputError(f"Deribit has no currency {self._currency}: {refusal}") from None
        self._lacks_tickers = False
        return [instrument["instrument_name"] for instrument in listed]

    async def _trades(self, start: int, end: int) -> AsyncIterator[list[dict[str, Any]]]:
        while start <= end:
            page = await self._connection.call(
                "public/get_last_trades_by_currency_and_time",
                currency=self._currency,
                kind="option",
                start_timestamp=start,
                end_timestamp=end,
                count=_TRADES_A_CALL,
                sorting="asc",
            )
            yield page["trades"]
            if not (page["has_more"] and page["trades"]):
                return
            # A page can end among the trades of one millisecond, so that one is fetched again.
            start = max(page["trades"][-1]["timestamp"], start + 1)

    async def _follow(self, names: Iterable[str]) -> None:
        new = {f"ticker.{name}.agg2": name for name in sorted(set(names) - self._followed)}
        self._translator.learn(new.values())
        if refused := await self._subscribe(list(new)):
            log.warning("Deribit did not subscribe to %d tickers: %.200s", len(refused), refused)
            self._lacks_tickers = True
        self._followed.update(name for channel, name in new.items() if channel not in refused)

    async def _subscribe(self, channels: list[str]) -> list[str]:
        """Returns the channels that Deribit left out of its reply, which is how it refuses one."""
        granted: set[str] = set()
        for start in range(0, len(channels), _CHANNELS_A_CALL):
            some = channels[start : start + _CHANNELS_A_CALL]
            reply = await self._connection.call("public/subscribe", channels=some)
            granted.update(map(str.lower, reply))
        return [channel for channel in channels if channel.lower() not in granted]
