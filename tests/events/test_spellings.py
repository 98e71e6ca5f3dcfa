"""A file, a Python call, a JSON record and an Arrow batch read a value alike."""

import json
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import conform, decode_json, decode_mapping
from hedgerow.files import read_log

EVENTS = {
    "trades": {"time": "2024-01-02T10:00", "expiry": "2024-06-21T16:00", "strike": 100}
    | {"type": "call", "forward": 100, "iv": 0.2},
    "answers": {"student": "a", "question": "q", "correct": 1},
    "quotes": {"strike": 100, "type": "call", "bid": 1, "ask": 2},
}
NOON = "2024-03-14T12:00Z"


def from_json(kind, events):
    return decode_json(kind, [json.dumps(event).encode() for event in events])


def every_live_way(kind, event):
    yield from_json(kind, [event])
    yield decode_mapping(kind, event)
    yield conform(kind, pa.RecordBatch.from_pylist([event]))
    # Larger batches take another path.
    yield from_json(kind, [event] * 40)[:1]


@pytest.mark.parametrize(
    ("kind", "field", "canonical", "spellings"),
    [
        ("trades", "type", "put", ["P", " Put ", "PE", "puts"]),
        ("trades", "strike", 1234.5, ["1234.5", "$1,234.5", "1.234,5", "1 234.5", "1.2345e3"]),
        ("trades", "iv", 0.55, ["55%", "0,55"]),
        ("trades", "rate", None, ["n/a", "NaN", "-", ""]),
        ("trades", "rate", -0.01, ["(0.01)", "\u22121%"]),
        (
            "trades",
            "time",
            NOON,
            ["14/03/2024 12:00", "Mar 14, 2024 8:00 AM EDT", "20240314120000"],
        ),
        ("trades", "time", NOON, [1710417600, "1710417600", 1710417600_000, 1710417600 * 10**9]),
        ("trades", "time", "2024-04-03", ["03.04.2024", "20240403", "3 Apr 2024"]),
        ("trades", "underlying", "7", [7, 7.0, " 7 "]),
        ("answers", "correct", 1, [True, "yes", "Correct", "1", "100%"]),
        ("answers", "correct", 0, [False, "N", "hint"]),
        ("answers", "tags", ["a", "b"], ["a;b", "a, b", "a~~b", '["a", "b"]', "['a', 'b']"]),
        ("quotes", "style", "european", ["E", "European"]),
    ],
)
def test_every_way_in_reads_a_spelling_alike(kind, field, canonical, spellings):
    (expected,) = from_json(kind, [EVENTS[kind] | {field: canonical}]).to_pylist()
    for spelling in spellings:
        event = EVENTS[kind] | {field: spelling}
        for batch in every_live_way(kind, event):
            assert batch.to_pylist() == [expected], spelling
        assert read_log([event], kind=kind).events[field].to_pylist() == [expected[field]], spelling


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("strike", "1,234", "thousands or for decimals"),
        ("strike", "1e999", "not a number"),
        ("time", "03/04/2024", "day or month first"),
        ("time", "soon", "not ISO 8601"),
        ("time", 1e300, "not ISO 8601"),
        ("type", "straddle", "'straddle', not call or put"),
        ("kind", "smiles", "not quote"),
        ("strikes", "1;two", "`strikes` has an item that is 'two'"),
    ],
)
def test_what_cannot_be_read_alone_is_refused_in_its_place(field, value, problem):
    good, bad = EVENTS["trades"], EVENTS["trades"] | {field: value}
    problems = from_json("trades", [good, bad, good])["problem"].to_pylist()
    assert [problem in (found or "") for found in problems] == [False, True, False]
    assert problem in conform("trades", pa.RecordBatch.from_pylist([bad]))["problem"][0].as_py()
    with pytest.raises(hedgerow.InputError, match=problem):
        decode_mapping("trades", bad)


def test_names_that_differ_only_in_normalisation_are_one():
    composed = "Zoë 한"
    decomposed = unicodedata.normalize("NFD", composed)

    def answer(name):
        return dict.fromkeys(["id", "course", "student", "question"], name) | {"tags": [name]}

    expected = from_json("answers", [answer(composed)])
    assert expected["student"].to_pylist() == [composed]
    assert all(batch == expected for batch in every_live_way("answers", answer(decomposed)))

    advice = [{"expert": decomposed, "value": 1.0}]
    for batch in (
        from_json("advice", [{"advice": {decomposed: "1"}}]),
        conform("advice", pa.record_batch({"advice": [None, advice]})[1:]),
    ):
        assert batch["advice"].to_pylist() == [[{"expert": composed, "value": 1}]]


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text("0123456789,./:- %eTZ", max_size=12),
    st.sampled_from(["C", "yes", "n/a", "1,5", "13/1/24", "1/13/24", "é", "e\u0301"]),
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(max_size=2), SCALARS)


@given(st.data())
def test_an_event_is_read_the_same_in_any_batch(data):
    kind = data.draw(st.sampled_from(list(DOMAINS)))
    names = st.sampled_from([*DOMAINS[kind].event.__struct_fields__, "status", "other"])
    changes = data.draw(st.lists(st.dictionaries(names, VALUES, max_size=2), max_size=4))
    events = [EVENTS.get(kind, {}) | change for change in changes]
    alone = [from_json(kind, [event]) for event in events]
    assert from_json(kind, events * 12).drop_columns("row") == pa.concat_batches(
        [from_json(kind, []), *alone * 12]
    ).drop_columns("row")


@given(
    st.from_regex(
        r"[0-2]0[02][04]-[01][0-3]-[0-3][019][T ][0-2][034]:[056]0:[056][09]"
        r"(\.[0-9]{1,7})?(Z|[+-][012][034]:[036]0)",
        fullmatch=True,
    )
)
def test_a_zoned_time_is_read_the_same_alone_and_among_many(time):
    event = EVENTS["trades"] | {"time": time}
    alone, among = (from_json("trades", [event] * count)[:1] for count in (1, 40))
    assert among.equals(alone)
