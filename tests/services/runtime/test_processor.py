"""A partition's records in and out, with no server."""

import json

import pytest
from tests.services import events
from tests.services.runtime.hosts import onward, processor, records, rejects

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow_services.runtime.hosting.admission import ABANDONED_MS, MAX_RUNS
from hedgerow_services.runtime.records import PLAIN, Tags


@pytest.mark.parametrize("kind", ["trades", "answers"])
def test_small_records_and_small_steps_never_split_an_ask(kind, monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.records.MAX_RECORD_BYTES", 40_000)
    monkeypatch.setattr("hedgerow_services.runtime.steps.STEP_WEIGHT", 23)
    sent = events.with_asks(kind, 150)
    found = records(sent)
    for source in DOMAINS[kind].topics[:-1]:
        found = onward(processor(source).process(found))
        assert len(found) > 5
    forecasts = [json.loads(record.value) for record in found]
    assert events.by_stream(kind, forecasts) == events.embedded(kind, sent)


def test_the_widest_asks_fit_in_a_record():
    trades = [event | {"underlying": "S"} for event in events.trades(500)]
    ask = {"kind": "smile", "price": None, "id": "wide", "strikes": list(range(3000, 3500))}
    outbox = processor("trades").process(records([*trades, trades[-1] | ask]))
    for source in DOMAINS["trades"].topics[1:-1]:
        outbox = processor(source).process(onward(outbox))
        assert not rejects(outbox)
    assert len(json.loads(onward(outbox)[-1].value)["smile"]) >= 500


def test_an_event_whose_output_is_too_large_is_rejected(monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.hosting.outbox.MAX_RECORD_BYTES", 900)
    first, second = events.advice(2)
    outbox = processor("advice").process(records([first | {"id": "x" * 900}, second]))
    assert [reject["reason"] for reject in rejects(outbox)] == ["too large"]
    assert [json.loads(record.value)["id"] for record in onward(outbox)] == [second["id"]]


@pytest.mark.parametrize(
    ("source", "tags", "value", "reason"),
    [
        ("advice", Tags(format=b"2"), {"outcome": 1}, "malformed"),
        ("advice", Tags(run=b"unopened"), {"outcome": 1}, "unknown run"),
        ("advice", Tags(control=b"close"), {}, "malformed"),
        ("advice", Tags(control=b"open"), {"settings": {"rule": "none such"}}, "malformed"),
        ("trades", Tags(control=b"open"), {"settings": {"loss": "log"}}, "malformed"),
        ("trades", Tags(control=b"open"), {"settings": {"diameters": [1] * 999}}, "malformed"),
        ("vols", PLAIN, {"strike": 1}, "malformed"),
    ],
)
def test_records_that_break_the_protocol_are_rejected(source, tags, value, reason):
    outbox = processor(source).process(records([value], tags))
    [reject] = rejects(outbox)
    assert (reject["reason"], reject["origin"]["topic"]) == (reason, f"hedgerow.{source}")


def test_a_huge_run_name_cannot_make_an_output_that_kafka_would_refuse():
    outbox = processor("advice").process(records([{}], Tags(run=b"r" * 900_000, control=b"close")))
    [closing] = outbox.outputs
    assert len(closing.tags.run) + len(closing.values[0]) < 1000


def test_services_with_different_defaults_do_not_work_together():
    vols = onward(processor("trades").process(records(events.trades(5))))
    with pytest.raises(InputError, match="give every service the same settings"):
        processor("vols", preset="paper").process(vols)


@pytest.mark.parametrize("changes_hands", [False, True])
def test_closing_a_run_deletes_all_its_parts(changes_hands):
    host = processor("advice")
    blank = host.store.snapshot().keys()
    host.process(records([{}], Tags(run=b"r", control=b"open")))
    host.process(records(events.advice(100), Tags(run=b"r")))
    stored = host.store.changes()
    assert stored.keys() > blank
    if changes_hands:
        host = processor("advice")
        host.store.restore(stored)
    host.process(records(events.advice(100, seed=1), Tags(run=b"r")))
    host.process(records([{}], Tags(run=b"r", control=b"close")))
    assert {name for name, part in (stored | host.store.changes()).items() if part} == blank


def test_a_query_neither_fixes_a_new_streams_settings_nor_counts_as_a_stream():
    host, query = processor("advice"), {"stream": "new", "advice": {"ann": 1}}
    host.admission.most_streams = 1
    assert len(onward(host.process(records([query, query | {"stream": "other"}])))) == 2
    opening = {"stream": "new", "settings": {"loss": "pinball"}}
    assert not rejects(host.process(records([opening], Tags(control=b"open"))))
    late = [query | {"stream": "other"} | more for more in ({}, {"outcome": 1}, {"target": "t"})]
    outbox = host.process(records(late))
    assert (len(onward(outbox)), outbox.reasons) == (1, {"too large": 2})


def test_open_runs_are_limited_and_abandoned_ones_are_closed():
    def opening(name, timestamp=0):
        return host.process(records([{}], Tags(run=name.encode(), control=b"open"), timestamp))

    host = processor("trades")
    assert not any(opening(f"run {number}").outputs for number in range(MAX_RUNS))
    assert opening("one more").reasons == {"too large": 1}
    closings = opening("a day later", ABANDONED_MS + 1).outputs
    assert [output.tags.control for output in closings] == [b"close"] * MAX_RUNS
    assert list(host.store.runs) == ["a day later"]
