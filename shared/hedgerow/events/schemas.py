"""The columns in which each kind of event enters its first stage.

Any value may be missing: the stage, not the reader, decides what to reject.
"""

import pyarrow as pa

TEXT = pa.large_string()
NUMBER = pa.float64()
TIME = pa.timestamp("us", "UTC")

ENVELOPE = {
    # The event's place in its input. Stages carry it to the event's forecast or reject.
    "row": pa.int64(),
    "id": TEXT,
    # Missing for a plain event or ask; otherwise "smile", "chances" or "forget".
    "kind": TEXT,
    # Set by a reader that could not understand the event, so that it is rejected in its place.
    "problem": TEXT,
    "time": TIME,
}

TRADES = pa.schema(
    ENVELOPE
    | {"underlying": TEXT, "expiry": TIME, "strike": NUMBER, "type": TEXT}
    | dict.fromkeys(
        ["spot", "forward", "price", "iv", "rate", "dividend_yield", "reference"], NUMBER
    )
    | {"strikes": pa.large_list(NUMBER)}
)

ANSWERS = pa.schema(
    ENVELOPE
    | {"course": TEXT, "student": TEXT, "question": TEXT, "correct": NUMBER}
    | {"tags": pa.large_list(TEXT), "questions": pa.large_list(TEXT)}
)

ADVICE = pa.schema(
    ENVELOPE
    | {"stream": TEXT, "target": TEXT, "outcome": NUMBER, "outcome_time": TIME}
    | {"advice": pa.large_list(pa.struct({"expert": TEXT, "value": NUMBER}))}
)

QUOTES = pa.schema(
    ENVELOPE
    | {"underlying": TEXT, "expiry": TIME, "strike": NUMBER, "type": TEXT}
    | {"bid": NUMBER, "ask": NUMBER, "forward": NUMBER, "style": TEXT}
    | {"queries": pa.large_list(TEXT), "rate": NUMBER, "repair": pa.bool_(), "max_age": NUMBER}
)

# `reason` is one of a fixed few, fit for a metric's label. `detail` is for a person.
REJECTS = pa.schema({"row": pa.int64(), "stream": TEXT, "id": TEXT, "reason": TEXT, "detail": TEXT})

SCHEMAS = {"trades": TRADES, "answers": ANSWERS, "advice": ADVICE, "quotes": QUOTES}

# An event that names no stream belongs to the one called DEFAULT_STREAM.
STREAM_COLUMNS = {
    "trades": "underlying",
    "answers": "course",
    "advice": "stream",
    "quotes": "underlying",
}
DEFAULT_STREAM = "default"
