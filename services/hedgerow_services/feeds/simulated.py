"""A made-up market, classroom and set of experts, at the present time."""

import asyncio
import itertools
import math
import time
import uuid
from collections.abc import AsyncGenerator, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from hedgerow.advice.events import Advice
from hedgerow.dpp.events import Quote
from hedgerow.engine.events import Event
from hedgerow.exams.events import Answer
from hedgerow.options.events import Trade
from hedgerow.simulation import Classroom, Market
from hedgerow_services.feeds.running import Venue

E = TypeVar("E", bound=Event)

_QUOTE_EVERY, _WATCH_EVERY = 5, 60


def venue(rate: int, seed: int) -> Venue:
    """Each second has `rate` trades, as many answers, and one piece of advice."""
    market = Market(seed, underlyings=2, strikes=41, start=time.time())
    classroom, random = Classroom(seed), np.random.default_rng(abs(seed))

    async def events(_: float) -> AsyncGenerator[Sequence[Event], None]:
        for second in itertools.count():
            start = time.time()
            await asyncio.sleep(1)
            times = np.linspace(start, start + 1, rate + 1)[1:]
            batch: list[Event] = [
                *_events(Trade, market.trades(times)),
                *_events(Answer, classroom.answers(times).with_columns(course=pl.lit("SIM"))),
                _advice(random, float(times[-1])),
            ]
            if second % _QUOTE_EVERY == 0:
                quotes = market.quotes(times[-1])
                batch += _events(Quote, quotes)
                batch += _watches(quotes) if second % _WATCH_EVERY == 0 else []
            yield batch

    return Venue("simulated", events)


def _events(type: type[E], frame: pl.DataFrame) -> list[E]:
    rows = frame.with_columns(pl.col(pl.Datetime).dt.epoch("ms") / 1000).iter_rows(named=True)
    return [type(id=uuid.uuid4().hex, **row) for row in rows]


def _watches(quotes: pl.DataFrame) -> list[Quote]:
    """A standing query on each underlying's nearest expiry. Sending it again replaces it."""
    books = quotes.group_by("underlying").agg(
        pl.col("expiry").min().dt.epoch("s"), pl.col("strike").median()
    )
    return [
        Quote(
            kind="watch",
            id=f"{name} above",
            underlying=name,
            expiry=expiry,
            queries=[f"P(S > {strike:g})"],
        )
        for name, expiry, strike in books.rows()
    ]


def _advice(random: np.random.Generator, now: float) -> Advice:
    """A wave with a period of ten minutes, and three experts who are wrong in different ways."""
    wave, late = (100 + 20 * math.sin(2 * math.pi * (now - lag) / 600) for lag in (0, 30))
    noise = random.normal(0, 3, 2).tolist()
    advice: dict[str, float | None] = {"noisy": wave + noise[0], "late": late, "flat": 100.0}
    return Advice(
        id=uuid.uuid4().hex, time=now, stream="SIM", advice=advice, outcome=wave + noise[1]
    )
