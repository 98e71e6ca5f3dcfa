import pytest
from tests.stages import logs
from tests.stages.logs import DAY, START

from hedgerow.engine import repeats
from hedgerow.engine.decode import decode_json

TRADE = {"time": START, "expiry": START + 30 * DAY, "strike": 100, "type": "put", "forward": 100}
GOOD = TRADE | {"price": 2.0}


@pytest.mark.parametrize(
    ("change", "reason", "detail"),
    [
        ({"strike": None}, "missing value", "`strike`"),
        ({"forward": None}, "missing value", "`spot` or `forward`"),
        ({"forward": None, "spot": 0}, "out of range", "`spot` is 0"),
        ({"strike": -5}, "out of range", "`strike` is -5"),
        ({"iv": 0, "price": None}, "out of range", "`iv` is 0"),
        ({"iv": 55}, "out of range", "a fraction"),
        ({"rate": 5}, "out of range", "`rate` is 5"),
        ({"price": 101}, "no volatility", "above the maximum"),
        ({"time": START + 31 * DAY}, "expired", "not before"),
        ({"time": "soon"}, "malformed", "ISO 8601"),
        ({"price": "two"}, "malformed", "price"),
        ({"kind": "smile"}, "malformed", "no price"),
        ({"kind": "smile", "price": None, "strikes": [90, 0]}, "out of range", "a strike is 0"),
    ],
)
def test_a_bad_trade_is_rejected_alone_and_keeps_its_id_unused(change, reason, detail):
    events = [GOOD, GOOD | {"id": 7} | change, GOOD | {"id": 7}]
    forecasts, rejects = logs.run("trades", events, "paper")
    assert forecasts["row"].to_list() == [0, 2]
    assert rejects.select("row", "id", "reason").rows() == [(1, "7", reason)]
    assert detail in rejects["detail"][0]


@pytest.mark.parametrize("payload", [b"", b"[1]", b"\xff\xfe", b"{" * 10**5, b'{"id": {}}'])
def test_a_record_that_is_no_event_is_rejected(payload):
    rows, rejects = logs.pipeline("trades", "paper").process(decode_json("trades", [payload]))
    assert (len(rows), rejects["reason"].to_pylist()) == (0, ["malformed"])


def test_a_venues_volatility_is_the_outcome_and_is_clipped():
    forecasts, _ = logs.run("trades", [GOOD | {"iv": 0.5}, GOOD | {"iv": 9.99}], "paper")
    assert forecasts["outcome"].to_list() == [0.5, 5]


def test_an_id_counts_within_its_stream_and_window_and_asks_use_none():
    events = [TRADE | {"id": 0}, GOOD | {"id": 0, "underlying": "other"}]
    events += [GOOD | {"id": number} for number in range(repeats.WINDOW)]
    events += [GOOD | {"id": 0}, GOOD | {"id": "one more"}]
    stage = logs.pipeline("trades", "paper").stages[0]
    assert stage.process(logs.batch("trades", events)).rejects["row"].to_pylist() == [
        len(events) - 2
    ]
    later = logs.batch("trades", [GOOD | {"id": 1}, GOOD | {"id": 0}])
    assert stage.process(later).rejects["id"].to_pylist() == ["1"]


def test_one_mistyped_time_expires_no_book():
    typo = GOOD | {"time": START + 3650 * DAY, "expiry": START + 3680 * DAY}
    forecasts, rejects = logs.run("trades", ([GOOD] * 20 + [typo]) * 4 + [GOOD])
    assert rejects.is_empty()
    assert forecasts["forecast"][-1] == pytest.approx(forecasts["outcome"][-1], rel=0.01)


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_state_stays_level_as_books_expire(preset):
    pipeline, sizes = logs.pipeline("trades", preset), []
    for month in range(24):
        shift = {name: GOOD[name] + month * 40 * DAY for name in ("time", "expiry")}
        events = [TRADE | shift | {"strike": 80 + k, "iv": 0.3} for k in range(40)]
        pipeline.process(logs.batch("trades", events))
        parts = [name for stage in pipeline.stages for name in stage.state.snapshot()]
        sizes.append(sum(not name.startswith("(history)") for name in parts))
    assert max(sizes[12:]) <= 1.1 * max(sizes[:6])
    assert pipeline.process(logs.batch("trades", [GOOD])).rejects["reason"][0].as_py() == "expired"


@pytest.mark.parametrize("count", [16, 31, 200])
def test_a_clock_that_ran_ahead_recovers_when_real_times_resume(count):
    ahead = GOOD | {"time": START + 365 * DAY, "expiry": START + 395 * DAY}
    events = [GOOD | {"id": n} for n in range(32)] + [ahead] * (count + 1)
    events += [GOOD | {"id": f"later {n}"} for n in range(50)] + [GOOD | {"id": "later 0"}]
    forecasts, rejects = logs.run("trades", events)
    assert rejects.select("id", "reason").rows() == [("later 0", "expired")]
    assert forecasts["id"][-1] == "later 0"
    assert forecasts["forecast"][-1] == pytest.approx(forecasts["outcome"][-1], rel=0.01)


def test_a_placeholder_volatility_gives_way_to_the_price():
    forecasts, rejects = logs.run("trades", [GOOD, GOOD | {"iv": 1e-5}, TRADE | {"iv": 1e-5}])
    assert forecasts["outcome"][0] == forecasts["outcome"][1]
    assert rejects["row"].to_list() == [2]
