"""Deribit's trades and tickers as events: prices in cash, and volatility as a fraction."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, Literal, TypeVar

import msgspec
import polars as pl

from hedgerow.dpp.events import Quote
from hedgerow.options.events import Trade
from hedgerow.options.symbols import parse_symbols

log = logging.getLogger(__name__)

T = TypeVar("T")
_MARK_LIFE_MS = 120_000


class Print(msgspec.Struct):
    trade_id: str
    instrument_name: str
    timestamp: int
    price: float
    index_price: float
    iv: float | None = None
    mark_price: float | None = None
    direction: Literal["buy", "sell"] | None = None
    amount: float | None = None


class Ticker(msgspec.Struct):
    instrument_name: str
    timestamp: int
    index_price: float
    underlying_price: float
    mark_iv: float | None = None
    best_bid_price: float | None = None
    best_ask_price: float | None = None


class Translator:
    def __init__(self) -> None:
        self._contracts: dict[str, dict[str, Any] | None] = {}
        self._tickers: defaultdict[str, deque[Ticker]] = defaultdict(lambda: deque(maxlen=4))

    def learn(self, names: Iterable[str]) -> None:
        """Read instruments' names together, which is far quicker than one by one."""
        if new := [name for name in set(names) if name not in self._contracts]:
            named = parse_symbols(pl.Series(new)).drop("style")
            contracts = named.with_columns(pl.col("expiry").dt.epoch("s")).to_dicts()
            self._contracts |= {
                n: c if c["expiry"] else None for n, c in zip(new, contracts, strict=True)
            }

    def trades(self, messages: list[dict[str, Any]]) -> list[Trade]:
        prints = [each for message in messages for each in _read(message, Print)]
        self.learn(each.instrument_name for each in prints)
        return [
            self._trade(each, contract)
            for each in prints
            if (contract := self._contracts[each.instrument_name])
        ]

    def quotes(self, message: dict[str, Any]) -> list[Quote]:
        quotes = []
        for ticker in _read(message, Ticker):
            self._tickers[ticker.instrument_name].append(ticker)
            if contract := self._contracts.get(ticker.instrument_name):
                quotes.append(_quote(ticker, contract))
        return quotes

    def _trade(self, trade: Print, contract: dict[str, Any]) -> Trade:
        """Only a ticker from before the trade gives its quotes, since a later one has seen it."""
        tickers = self._tickers.get(trade.instrument_name, ())
        earlier = [t for t in tickers if 0 < trade.timestamp - t.timestamp <= _MARK_LIFE_MS]
        forward = reference = bid = ask = None
        if earlier and (ticker := earlier[-1]).index_price > 0:
            forward = trade.index_price * ticker.underlying_price / ticker.index_price
            reference = ticker.mark_iv / 100 if ticker.mark_iv else None
            bid, ask = ticker.best_bid_price, ticker.best_ask_price
        unit = _cash_per_unit(contract, forward or trade.index_price)
        return Trade(
            id=trade.trade_id,
            time=trade.timestamp / 1000,
            spot=trade.index_price,
            forward=forward,
            price=trade.price * unit,
            iv=None if trade.iv is None else trade.iv / 100,
            bid=bid * unit if bid else None,
            ask=ask * unit if ask else None,
            mark=trade.mark_price * unit if trade.mark_price else None,
            side=trade.direction,
            size=trade.amount,
            reference=reference,
            **contract,
        )


def _quote(ticker: Ticker, contract: dict[str, Any]) -> Quote:
    unit = _cash_per_unit(contract, ticker.underlying_price)
    return Quote(
        time=ticker.timestamp / 1000,
        bid=ticker.best_bid_price * unit if ticker.best_bid_price else None,
        ask=ticker.best_ask_price * unit if ticker.best_ask_price else None,
        forward=ticker.underlying_price,
        style="european",
        **contract,
    )


def _cash_per_unit(contract: dict[str, Any], forward: float) -> float:
    """Linear options, such as SOL_USDC, are priced in cash, and the others in coin."""
    return 1.0 if "_USD" in contract["underlying"] else forward


def _read(message: dict[str, Any], type: type[T]) -> list[T]:
    """One message that cannot be read must not stop the rest."""
    try:
        return [msgspec.convert(message, type)]
    except msgspec.ValidationError as error:
        log.warning("passed over a message (%s): %.500s", error, message)
        return []
