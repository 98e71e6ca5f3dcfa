import json

import polars as pl
import pyarrow as pa
import pytest

import hedgerow
from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import Unread, conform, decode_json, encode_row


def test_advice_keeps_its_sleepers_and_tells_none_from_empty():
    records = [b'{"advice": {"a": 1, "b": null}}', b'{"outcome": 1}', b'{"advice": {}}', b"{"]
    batch = decode_json("advice", records)
    assert batch.schema == DOMAINS["advice"].schema
    given = [{"expert": "a", "value": 1.0}, {"expert": "b", "value": None}]
    assert batch["advice"].to_pylist() == [given, None, [], None]
    assert batch["problem"].is_valid().to_pylist() == [False, False, False, True]


@pytest.mark.parametrize("time", ['"2030-01-01T01:00"', '"2030-01-01T02:00+01:00"', "1893459600"])
def test_a_time_is_utc_unless_it_says_otherwise(time):
    batch = decode_json("advice", [b'{"time": %s}' % time.encode()])
    assert batch["time"].cast(pa.int64()).to_pylist() == [1_893_459_600_000_000]


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
def test_a_polars_frame_conforms_whatever_its_kind_of_text(text):
    frame = pl.DataFrame({"student": ["b", None, "a"], "tags": [["a"], ["b", "a"], None]})
    frame = frame.cast({"student": text, "tags": pl.List(text)})
    batch = conform("answers", pa.table(frame).combine_chunks().to_batches()[0])
    assert batch.select(frame.columns).to_pylist() == frame.to_dicts()


ANSWER = {"student": "a", "question": "q"}
TRADE = {"time": 1.9e9, "expiry": 1.91e9, "strike": 100, "type": "call", "forward": 100}


def from_json(kind, events, unread=None):
    return decode_json(kind, [json.dumps(event).encode() for event in events], unread)


def from_arrow(kind, events, unread=None):
    names = dict.fromkeys(name for event in events for name in event)
    return conform(kind, pa.record_batch({n: [e.get(n) for e in events] for n in names}), unread)


each_form = pytest.mark.parametrize("decode", [from_json, from_arrow])


@each_form
@pytest.mark.parametrize(
    ("kind", "event", "problem"),
    [
        ("answers", ANSWER | {"is_correct": 1}, "`is_correct`; did you mean `correct`?"),
        ("trades", TRADE | {"prise": 5}, "`prise`; did you mean `price`?"),
        ("trades", TRADE | {"price": "n/a", "Iv": 0.2}, "`Iv`; did you mean `iv`?"),
        ("answers", {"kind": "forget", "student": "a", "corse": "c"}, "did you mean `course`?"),
        ("advice", {"stream": "s", "settings": {"loss": "log"}}, "nothing reads `settings`"),
        ("quotes", {"strike": 1, "type": "put", "bids": 2}, "did you mean `bid`?"),
    ],
)
def test_an_event_with_no_outcome_is_refused_for_an_unread_field(decode, kind, event, problem):
    unread = Unread()
    assert problem in decode(kind, [event], unread)["problem"][0].as_py()
    assert not unread


@each_form
def test_an_event_with_an_outcome_is_taken_and_its_unread_fields_are_counted(decode):
    unread, event = Unread(), TRADE | {"iv": 0.2}
    batch = decode("trades", [event | {"venue": "X", "note": None, "status": "filled"}] * 2, unread)
    assert batch == decode("trades", [event] * 2)
    assert unread == {"venue": 2}


@each_form
@pytest.mark.parametrize(
    ("field", "stands", "does_not"),
    [
        ("status", "filled", " Busted"),
        ("trade_status", "", "CANCELED"),
        ("cancelled", False, True),
        ("isCanceled", 0, 1),
    ],
)
def test_a_busted_trade_is_not_learned(decode, field, stands, does_not):
    events = [TRADE | {"iv": 0.2, field: value} for value in (stands, does_not)]
    first, second = decode("trades", events)["problem"].to_pylist()
    assert first is None
    assert second.startswith("cancelled: ")

    forecaster = hedgerow.VolForecaster("paper")
    forecaster.learn(events[0])
    with pytest.raises(hedgerow.InputError, match="not learned"):
        forecaster.learn(events[1], iv=1.4)
    with pytest.raises(hedgerow.InputError, match="not learned"):
        forecaster.learn(TRADE, iv=1.4, **{field: does_not})
    assert forecaster.predict(events[1]) == pytest.approx(0.2)


def test_python_refuses_an_unread_keyword_and_names_an_unread_column():
    trades, answers = hedgerow.VolForecaster(), hedgerow.ExamForecaster()
    for call, cause in [
        (lambda: trades.learn(TRADE, price=5, r=0.05), "`r`; did you mean `rate`"),
        (lambda: trades.learn(TRADE | {"prise": 5}), "did you mean `price`"),
        (lambda: trades.learn(TRADE, price="n/a"), "give its price or iv"),
        (lambda: trades.predict(TRADE | {"undrlying": "X"}), "did you mean `underlying`"),
        (lambda: trades.smile(TRADE, strikez=[1]), "did you mean `strike"),
        (lambda: answers.learn(ANSWER, correct=1, tag="t"), "did you mean `tags`"),
        (lambda: answers.chances("a", ["q"], corse="c"), "did you mean `course`"),
    ]:
        with pytest.raises(hedgerow.InputError, match=cause):
            call()
    row = ANSWER | {"correct": 1, "school": "north"}
    for call in (answers.predict, answers.learn):
        with pytest.warns(UserWarning, match="nothing reads `school`"):
            assert call(row) == pytest.approx(0.5, abs=0.2)


def test_a_row_is_encoded_as_the_event_that_it_was():
    events = [
        {"id": "1", "time": "2030-01-01T01:00:00.25", "advice": {"a": 1, "b": None}, "outcome": 1},
        {"target": "t", "advice": {}},
    ]
    batch = from_json("advice", events)
    assert decode_json("advice", [encode_row(batch, row) for row in range(2)]) == batch


@each_form
def test_a_cancellation_may_say_that_its_trade_was_busted(decode):
    events = [{"kind": kind, "id": "1", "status": "busted"} for kind in ("Cancel", "amend")]
    cancel, amend = decode("trades", events)["problem"].to_pylist()
    assert cancel is None
    assert 'the kind "cancel"' in amend
