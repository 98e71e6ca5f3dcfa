"""Small awkward logs of each kind, and ways of running them."""

import json

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.engine.decode import decode_json
from hedgerow.options.black import option_price
from hedgerow.pipelines import Pipeline
from hedgerow.settings import parse_settings

DAY = 86400.0
START = 1.9e9
OUTCOMES = {"trades": ("price", "iv"), "answers": ("correct",), "advice": ("outcome",)}
STORED = 40
"""The state files of format 1 were made from logs of this length, so those must not change."""


def trades(random, count):
    """Two underlyings, books that expire on the way, junk, mistyped times, repeats and quotes."""
    (variety,) = random.spawn(1)
    for time in np.sort(random.uniform(0, 12 * DAY, count)):
        expiry = (time // (2 * DAY) + random.integers(1, 4)) * 2 * DAY
        time += random.choice([0, -3000, -5 * DAY, 400 * DAY], p=[0.9, 0.06, 0.03, 0.01])
        strike, is_call = float(random.integers(94, 107)), bool(random.integers(2))
        spot = 100 + 2 * np.sin(time / DAY)
        vol = 0.4 + 0.001 * (strike - 100) ** 2 + random.standard_t(2) * 0.01
        terms = {"strike": strike, "years": (expiry - time) / 365 / DAY, "is_call": is_call}
        price = float(np.nan_to_num(option_price(vol, forward=spot + 0.2, **terms)))
        trade = {
            "id": f"t{random.integers(10 * count)}",
            "underlying": random.choice(["A", "B"]),
            "time": START + time,
            "expiry": START + expiry,
            "strike": strike,
            "type": "call" if is_call else "put",
            random.choice(["spot", "forward"]): spot,
        }
        outcome = {"iv": vol} if random.random() < 0.3 else {"price": round(price, 2)}
        quotes = {"bid": round(0.98 * price, 2), "ask": round(1.03 * price + 0.01, 2)}
        dividend = {"kind": "dividend", "ex_date": START + expiry - DAY, "dividend": 0.1}
        yield [
            trade | outcome,
            trade | outcome | quotes | {"side": variety.choice(["buy", "sell"]), "size": 2.0},
            trade | {"iv": vol, "price": price, "mark": 1.01 * price},
            trade | outcome | {"style": "american", "rate": 0.05},
            trade | quotes | {"kind": "quote"},
            trade | quotes | {"kind": "quote", "spot": None, "forward": None},
            {name: trade[name] for name in ("id", "underlying", "time")} | dividend,
        ][variety.choice(7, p=[0.5, 0.15, 0.1, 0.07, 0.12, 0.05, 0.01]) * (count > STORED)]


def answers(random, count):
    """Two courses, any number of tags, partial credit, repeats, descriptions and forgetting."""
    (variety,) = random.spawn(1)
    for number in range(count):
        event = {"course": random.choice(["A", "B"]), "student": f"s{random.integers(8)}"}
        if random.random() < 0.02:
            yield event | {"kind": "forget"}
            continue
        if count > STORED and variety.random() < 0.03:
            question, tag = variety.integers(14), variety.integers(6)
            about = {
                "question": f"q{question}",
                "tags": [f"t{tag}"],
                "difficulty": variety.normal(),
            }
            yield {"kind": "describe", "course": event["course"], **about}
            continue
        yield event | {
            "id": f"a{random.integers(10 * count)}",
            "time": START + number * 900.0 if random.random() < 0.8 else None,
            "question": f"q{random.integers(12)}",
            "tags": [f"t{tag}" for tag in random.integers(0, 5, random.integers(4))],
            "correct": random.choice([0, 1, 0.5, 7], p=[0.35, 0.58, 0.05, 0.02]),
        }


def advice(random, count):
    """Two streams with sleepers, and outcomes that come at once, by target, or at a later time."""
    for number in range(count):
        event = {"stream": random.choice(["A", "B"]), "time": START + number}
        if number >= 90:  # The stored states were made from events that had none of these.
            event["time"] = START + number // 3 * 3
            event |= {"series": "s"} if number % 5 < 2 else {}
            event |= {"horizon": number % 2} if number % 7 < 4 else {}
        given = {name: random.random() for name in "abcde" if random.random() < 0.6}
        outcome, target = random.random(), f"x{random.integers(6)}"
        yield (
            event
            | [
                {"advice": given, "outcome": outcome, "id": f"v{random.integers(count)}"},
                {"advice": given, "target": target},
                {"outcome": outcome, "target": target},
                {"advice": given, "outcome": outcome, "outcome_time": START + number + 9},
            ][random.integers(4)]
        )


def make(kind, seed, count=400):
    return list(globals()[kind](np.random.default_rng(seed), count))


def batch(kind, events):
    payloads = [json.dumps(event, default=lambda value: value.item()).encode() for event in events]
    return decode_json(kind, payloads)


def pipeline(kind, preset="default", experts=(), **settings):
    return Pipeline(kind, parse_settings(preset, settings), experts, explain=True)


def frame(batches):
    return pl.DataFrame(pa.Table.from_batches(batches))


def run(kind, events, preset="default", **settings):
    """The forecasts and the rejects."""
    rows, rejects = pipeline(kind, preset, **settings).process(batch(kind, events))
    return frame([rows]), frame([rejects])
