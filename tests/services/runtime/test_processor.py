"""A partition's records in and out, with no server."""

import json
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.services import events

from hedgerow.errors import InputError
from hedgerow_services.runtime import records as limits
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.hosting import processor as hosting
from hedgerow_services.runtime.hosting.admission import ABANDONED_MS, MAX_RUNS
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.hosting.reading import SMILES_PER_COMMIT, affordable
from hedgerow_services.runtime.records import PLAIN, Tags, write_arrow
from hedgerow_services.runtime.service import route
from hedgerow_services.runtime.topics import CHAINS


def processor(source, **options):
    return Processor(route(source), load_config({}, **options), partition=0, partitions=1)


def records(values, tags=PLAIN, timestamp=0):
    encoded = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
    return [
        SimpleNamespace(offset=n, timestamp=timestamp, key=None, value=v, headers=tags.headers())
        for n, v in enumerate(encoded)
    ]


def onward(outbox):
    parcels = [parcel for parcel in outbox.parcels if parcel.topic != "rejects"]
    return [record for parcel in parcels for record in records(parcel.values, parcel.tags)]


def rejects(outbox):
    return [json.loads(p.values[0]) for p in outbox.parcels if p.topic == "rejects"]


@pytest.mark.parametrize("kind", ["trades", "answers"])
def test_small_records_and_small_steps_never_split_an_ask(kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 40_000)
    monkeypatch.setattr(hosting, "STEP_ROWS", 23)
    sent = events.with_asks(kind, 150)
    found = records(sent)
    for source in CHAINS[kind][:-1]:
        found = onward(processor(source).process(found))
        assert len(found) > 5
    forecasts = [json.loads(record.value) for record in found]
    assert events.by_stream(kind, forecasts) == events.embedded(kind, sent)


def test_the_widest_asks_fit_in_a_record():
    trades = [event | {"underlying": "S"} for event in events.trades(500)]
    ask = {"kind": "smile", "price": None, "id": "wide", "strikes": list(range(3000, 3500))}
    outbox = processor("trades").process(records([*trades, trades[-1] | ask]))
    for source in CHAINS["trades"][1:-1]:
        outbox = processor(source).process(onward(outbox))
        assert not rejects(outbox)
    assert len(json.loads(onward(outbox)[-1].value)["smile"]) >= 500


def test_a_backlog_of_smiles_is_taken_a_few_at_a_time():
    trades = events.trades(200)
    asks = records([trades[-1] | {"kind": "smile", "price": None}] * 1000)
    assert affordable(route("trades"), records(trades)) == 200
    assert affordable(route("trades"), asks) == SMILES_PER_COMMIT
    vols = onward(processor("trades").process(asks[:SMILES_PER_COMMIT]))
    assert affordable(route("vols"), vols * 8) == 1


def test_an_event_whose_output_is_too_large_is_rejected(monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.hosting.outbox.MAX_RECORD_BYTES", 900)
    first, second = events.advice(2)
    outbox = processor("advice").process(records([first | {"id": "x" * 900}, second]))
    assert [reject["reason"] for reject in rejects(outbox)] == ["too large"]
    assert [json.loads(record.value)["id"] for record in onward(outbox)] == [second["id"]]


BATCH = next(write_arrow(events.batch_of("advice", events.advice(3))))[1]


@given(st.integers(4, len(BATCH) - 1), st.integers(0, 255), st.booleans())
def test_a_damaged_arrow_record_blocks_nothing(place, byte, truncated):
    damaged = BATCH[:place] + (b"" if truncated else bytes([byte]) + BATCH[place + 1 :])
    good = events.advice(1, seed=9)[0]
    outbox = processor("advice").process(records([damaged, None, good]), careful=True)
    assert json.loads(onward(outbox)[-1].value)["id"] == good["id"]
    assert rejects(outbox)[-1]["origin"]["offset"] == 1


def test_an_arrow_batch_past_the_limit_of_rows_is_rejected_whole():
    sink, batch = pa.BufferOutputStream(), pa.record_batch({"outcome": pa.nulls(10**9)})
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    outbox = processor("advice").process(records([sink.getvalue().to_pybytes()]))
    assert outbox.reasons == {"too large": 1}


@pytest.mark.parametrize(
    ("source", "tags", "value", "reason"),
    [
        ("advice", Tags(format=b"2"), {"outcome": 1}, "malformed"),
        ("advice", Tags(run=b"unopened"), {"outcome": 1}, "unknown run"),
        ("advice", Tags(control=b"close"), {}, "malformed"),
        ("advice", Tags(control=b"open"), {"settings": {"rule": "none such"}}, "malformed"),
        ("trades", Tags(control=b"open"), {"settings": {"loss": "log"}}, "malformed"),
        ("vols", PLAIN, {"strike": 1}, "malformed"),
    ],
)
def test_records_that_break_the_protocol_are_rejected(source, tags, value, reason):
    outbox = processor(source).process(records([value], tags))
    [reject] = rejects(outbox)
    assert (reject["reason"], reject["origin"]["topic"]) == (reason, f"hedgerow.{source}")


def test_a_huge_run_name_cannot_make_an_output_that_kafka_would_refuse():
    outbox = processor("advice").process(records([{}], Tags(run=b"r" * 900_000, control=b"close")))
    [closing] = outbox.parcels
    assert len(closing.tags.run) + len(closing.values[0]) < 1000


def test_services_with_different_defaults_do_not_work_together():
    vols = onward(processor("trades").process(records(events.trades(5))))
    with pytest.raises(InputError, match="give every service the same settings"):
        processor("vols", preset="paper").process(vols)


def test_closing_a_run_deletes_all_its_parts():
    host = processor("advice")
    blank = host.ledger.snapshot().keys()
    host.process(records([{}], Tags(run=b"r", control=b"open")))
    host.process(records(events.advice(100), Tags(run=b"r")))
    stored = host.ledger.changes()
    assert stored.keys() > blank
    host.process(records(events.advice(100, seed=1), Tags(run=b"r")))
    host.process(records([{}], Tags(run=b"r", control=b"close")))
    assert {name for name, part in (stored | host.ledger.changes()).items() if part} == blank


def test_open_runs_are_limited_and_abandoned_ones_are_closed():
    def opening(name, timestamp=0):
        return host.process(records([{}], Tags(run=name.encode(), control=b"open"), timestamp))

    host = processor("trades")
    assert not any(opening(f"run {number}").parcels for number in range(MAX_RUNS))
    assert opening("one more").reasons == {"too large": 1}
    closings = opening("a day later", ABANDONED_MS + 1).parcels
    assert [parcel.tags.control for parcel in closings] == [b"close"] * MAX_RUNS
    assert list(host.ledger.runs) == ["a day later"]
