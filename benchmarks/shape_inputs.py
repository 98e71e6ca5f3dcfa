"""Events in shapes that nothing was tuned to, each with the asks that suit it."""

import time
from typing import NamedTuple

import numpy as np
import polars as pl
from tests.services import events

from hedgerow.domains import DOMAINS
from hedgerow.simulation import Market


class Shape(NamedTuple):
    name: str
    kind: str
    events: list[dict]
    asks: dict[str, dict]
    """By the gateway's path."""

    def apart(self, label):
        """The same, on streams of its own."""
        column = DOMAINS[self.kind].stream

        def moved(event):
            return event | {column: f"{label} {event[column]}"}

        asks = {path: moved(ask) for path, ask in self.asks.items()}
        return self._replace(events=list(map(moved, self.events)), asks=asks)


def shapes(scale):
    count = int(30_000 * scale)
    yield trades("100 trades", 100)
    yield trades("trades on 5,000 underlyings", count, streams=5000)
    yield trades("trades on 5,000 strikes", count, strikes=5000)
    yield answers("100 answers", 100)
    yield answers("answers in 5,000 courses", count, streams=5000)
    yield answers("answers with 50 tags", count // 2, tags=50)
    yield advice("100 steps of 3 experts", 100)
    yield advice("advice on 5,000 streams", count, streams=5000)
    yield advice("advice from 10,000 experts", count // 300, experts=10_000)
    yield quotes("100 quotes", 100, strikes=12)
    yield quotes("quotes on 2,000 underlyings", count, streams=2000, strikes=2)
    yield quotes("quotes on 1,000 strikes", count, strikes=1000)


def trades(name, count, **sizes):
    found = events.trades(count, **sizes)
    smile = _only(found[-1], "underlying time expiry forward")
    asks = {"trades/forecast": smile | _only(found[-1], "strike type"), "trades/smile": smile}
    return Shape(name, "trades", found, asks)


def answers(name, count, streams=1, tags=None):
    found, random = events.answers(count, streams), np.random.default_rng(0)
    questions = sorted({event["question"] for event in found})
    if tags:
        of = {q: [f"tag {n}" for n in random.choice(500, tags, replace=False)] for q in questions}
        found = [event | {"tags": of[event["question"]]} for event in found]
    asks = {
        "answers/forecast": _only(found[-1], "course student question tags"),
        "answers/chances": _only(found[-1], "course student") | {"questions": questions},
    }
    return Shape(name, "answers", found, asks)


def advice(name, count, streams=1, experts=3):
    found, random = events.advice(count, streams), np.random.default_rng(0)
    names = [f"expert {number}" for number in range(experts)]
    for event in found:
        values = random.normal(event["outcome"], size=experts).round(4).tolist()
        event["advice"] = dict(zip(names, values, strict=True))
    return Shape(name, "advice", found, {"advice/forecast": _only(found[-1], "stream advice")})


def quotes(name, count, streams=1, strikes=41):
    """The whole market, over and over."""
    now = time.time()
    market = Market(underlyings=streams, strikes=strikes, start=now).quotes(now)
    rows = market.with_columns(pl.col(pl.Datetime).dt.epoch("s")).to_dicts()
    found = [rows[number % len(rows)] for number in range(count)]
    middle = market.filter(underlying=rows[0]["underlying"])["strike"].median()
    ask = _only(rows[0], "underlying expiry time") | {"queries": [f"P(S > {middle})"]}
    return Shape(name, "quotes", found, {"quotes/belief": ask})


def _only(event, names):
    return {name: event[name] for name in names.split()}
