"""What a record may unfold to, and what one commit takes. No server is needed."""

import io
import json

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.services import events
from tests.services.runtime.bombs import bombs
from tests.services.runtime.hosts import arrow, commits, onward, processor, records, rejects

from hedgerow.domains import DOMAINS
from hedgerow_services.gateway.posting import Post
from hedgerow_services.runtime.hosting.processor import COMMIT_BYTES
from hedgerow_services.runtime.hosting.reading import MAX_WIDE_ASKS
from hedgerow_services.runtime.records import MAX_ROWS, Tags

GOOD = events.advice(2, seed=9)


def ids(*outboxes):
    return [json.loads(record.value)["id"] for record in onward(*outboxes)]


def test_a_record_that_would_unfold_past_the_limit_is_rejected_whole():
    for name, (value, reason) in bombs().items():
        assert len(value) < 1_000_000, name
        outbox = processor("advice").process(records([GOOD[0], value, GOOD[1]]))
        assert [(r["reason"], r["origin"]["offset"]) for r in rejects(outbox)] == [(reason, 1)], (
            name
        )
        assert ids(outbox) == [event["id"] for event in GOOD]


def from_polars(batch):
    sink = io.BytesIO()
    frame = pl.DataFrame(batch).with_columns(pl.col("stream").cast(pl.Categorical))
    frame.write_ipc_stream(sink, compression="zstd", compat_level=pl.CompatLevel.newest())
    return sink.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        lambda batch: arrow(batch, compression="lz4"),
        lambda batch: arrow(batch.set_column(1, "stream", batch["stream"].dictionary_encode())),
        lambda batch: arrow(batch.append_column("unknown", pa.nulls(50, pa.list_view(pa.int8())))),
        from_polars,
    ],
)
def test_compression_dictionaries_and_views_change_nothing(write):
    sent = events.advice(50, streams=2)
    batch = events.batch_of("advice", sent).select(["id", "stream", "advice", "outcome"])
    outbox = processor("advice").process(records([arrow(batch, times=0), write(batch)]))
    forecasts = [json.loads(record.value) for record in onward(outbox)]
    assert events.by_stream("advice", forecasts) == events.embedded("advice", sent)
    assert not rejects(outbox)


SAMPLE = events.batch_of("advice", events.advice(3))


@given(st.sampled_from([arrow(SAMPLE), from_polars(SAMPLE)]), st.data(), st.booleans())
def test_a_damaged_arrow_record_blocks_nothing(value, data, truncated):
    place, byte = data.draw(st.tuples(st.integers(4, len(value) - 1), st.integers(0, 255)))
    damaged = value[:place] + (b"" if truncated else bytes([byte]) + value[place + 1 :])
    outbox = processor("advice").process(records([damaged, None, GOOD[0]]), careful=True)
    assert ids(outbox)[-1] == GOOD[0]["id"]
    assert rejects(outbox)[-1]["origin"]["offset"] == 1


def test_a_fetch_of_tiny_records_with_many_rows_is_taken_one_at_a_time():
    outbox = processor("answers").process(records([arrow({"id": pa.nulls(MAX_ROWS)})] * 5000))
    assert (outbox.last_offset, outbox.reasons) == (0, {"missing value": MAX_ROWS})


def test_a_batch_of_smiles_is_answered_a_few_at_a_time():
    smile = {"kind": "smile", "price": None, "strikes": list(range(3000, 3500))}
    (trade,) = events.trades(1)
    asks = events.batch_of("trades", [trade, *[trade | smile] * 200])
    vols = onward(processor("trades").process(records([arrow(asks)])))
    outbox = processor("vols").process(vols)
    assert outbox.events <= 128
    assert outbox.size < 4 * COMMIT_BYTES


@pytest.mark.parametrize(
    ("kind", "ask"),
    [
        ("answers", {"kind": "chances", "student": "ann"}),
        ("quotes", {"kind": "belief", "queries": ["E(S)"]}),
    ],
)
def test_too_many_wide_asks_are_refused_in_one_record_but_not_in_one_post(kind, ask):
    asks = [ask] * (MAX_WIDE_ASKS + 1)
    outbox = processor(kind).process(records([arrow(events.batch_of(kind, asks))]))
    assert outbox.reasons == {"too large": 1}
    post = Post(DOMAINS[kind], [json.dumps(ask).encode() for ask in asks], partitions=1)
    outbox = processor(kind).process(records([record.value for record in post.records]), seconds=0)
    assert (outbox.events, outbox.reasons) == (16, {})


def test_a_long_opening_record_is_not_read():
    opening = {"settings": {"x": [0] * 300_000}}
    outbox = processor("advice").process(records([opening], Tags(control=b"open")))
    assert outbox.reasons == {"too large": 1}


def test_a_commit_may_end_after_any_portion(monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.steps.STEP_WEIGHT", 7)
    sent = events.advice(60)
    sent[20] = sent[19]
    batches = [arrow(events.batch_of("advice", sent[at : at + 5])) for at in (30, 35, 40)]
    waiting = records([*sent[:30], b" " * 600_000, *batches, b"\xff" * 8, *sent[45:], b"{"])
    whole = processor("advice").process(waiting)
    parts = list(commits(processor("advice"), waiting, seconds=0))
    assert len(parts) > 10
    assert [r.value for r in onward(*parts)] == [r.value for r in onward(whole)]
    assert rejects(*parts) == rejects(whole)
    assert [reject["origin"]["offset"] for reject in rejects(whole)] == [20, 30, 34, 50]
