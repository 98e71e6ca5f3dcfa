"""Simulated events as JSON, and what the embedded pipeline makes of them."""

import io
import json
from functools import cache

import jsonschema
import numpy as np
import polars as pl
from schemas.documents import FOLDER, file_name

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import decode_json
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings
from hedgerow.simulation import simulate_answers, simulate_trades


def trades(count, streams=1, seed=0, **sizes):
    return _with_ids(simulate_trades(count, seed=seed, underlyings=streams, **sizes), seed)


def answers(count, streams=1, seed=0, **sizes):
    course = pl.format("course-{}", pl.int_range(pl.len()) % streams)
    return _with_ids(simulate_answers(count, seed=seed, **sizes).with_columns(course=course), seed)


def advice(count, streams=1, seed=0):
    random = np.random.default_rng(seed)
    return [
        {
            "id": f"e{seed}-{number}",
            "stream": f"own-{number % streams}",
            "advice": {f"expert {k}": outcome + k * random.normal() for k in range(1, 4)},
            "outcome": outcome,
        }
        for number, outcome in enumerate(random.normal(size=count).tolist())
    ]


def with_asks(kind, count=300, streams=3):
    """Events of a kind, with each sort of ask among them."""
    found = {"trades": trades, "answers": answers, "advice": advice}[kind](count, streams)
    middle = found[count // 2]
    ask = {k: v for k, v in middle.items() if k not in ("price", "correct", "outcome")}
    others = {
        "trades": [{"kind": "smile"}],
        "answers": [{"kind": "chances", "questions": [middle.get("question")]}, {"kind": "forget"}],
        "advice": [{"target": "t"}, {"target": "t", "advice": None, "outcome": 0.5}],
    }[kind]
    asks = [ask | other | {"id": f"ask-{n}"} for n, other in enumerate([{}, *others])]
    return [*found[: count // 2], *asks, *found[count // 2 :]]


def validate(type, message):
    _validator(type).validate(message)


@cache
def _validator(type):
    return jsonschema.Draft202012Validator(json.loads((FOLDER / file_name(type)).read_text()))


def stream_of(kind):
    return lambda event: event.get(DOMAINS[kind].stream)


def batch_of(kind, events):
    return decode_json(kind, [json.dumps(event).encode() for event in events])


def embedded(kind, events, settings=None, experts=()):
    """The forecasts as the topic should hold them, by stream and then in order."""
    rows = (
        Pipeline(kind, settings or Settings(), experts, explain=True)
        .process(batch_of(kind, events))
        .rows
    )
    return by_stream(kind, _objects(pl.DataFrame(rows)))


def by_stream(kind, forecasts):
    """Without the place of each event, which differs between a log and a topic."""
    kept = [{k: v for k, v in row.items() if k not in ("row", "offset")} for row in forecasts]
    return sorted(kept, key=stream_of(kind))


def _with_ids(frame, seed):
    return _objects(frame.with_columns(id=pl.format(f"e{seed}-{{}}", pl.int_range(pl.len()))))


def _objects(frame):
    text = io.BytesIO()
    frame.write_ndjson(text)
    return [json.loads(line) for line in text.getvalue().splitlines()]
