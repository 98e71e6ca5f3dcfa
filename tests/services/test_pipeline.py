"""The three services, running together, as their users meet them."""

import json
import subprocess
import time

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from servers.commands import tool
from tests.services import events
from tests.services.deployment import samples
from tests.services.processes import prometheus_server, wait_until

from hedgerow.domains import DOMAINS
from hedgerow.engine.replies import Reject
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings
from hedgerow_services.runtime.records import write_arrow
from hedgerow_services.runtime.topics import partition_of


@pytest.fixture(scope="module")
def run(pipeline, cli):
    """Runs a command against the deployment."""
    return lambda *arguments: cli(*arguments, env=pipeline.command_environment)


def replies(pipeline, topic, stream, count):
    """The first records of a live stream, once there are so many."""

    def enough():
        records = pipeline.records(topic)
        live = [r for r in records if r.key == stream.encode() and len(r.headers) == 1]
        return len(live) >= count and [json.loads(record.value) for record in live]

    return wait_until(enough, what=f"{count} records of {stream} on {topic}")


def renamed(kind, sent, stream):
    column = {"trades": "underlying", "answers": "course", "advice": "stream"}[kind]
    return [event | {column: stream} for event in sent]


@pytest.mark.parametrize("kind", ["trades", "answers", "advice"])
def test_json_events_get_the_embedded_forecasts(pipeline, kind):
    sent = events.with_asks(kind)
    expected = events.embedded(kind, sent)
    pipeline.send(kind, sent, events.stream_of(kind))
    streams = [events.stream_of(kind)(forecast) for forecast in expected]
    found = [
        forecast
        for stream in set(streams)
        for forecast in replies(pipeline, DOMAINS[kind].topics[-1], stream, streams.count(stream))
    ]
    assert events.by_stream(kind, found) == expected


def test_bad_records_are_rejected_with_their_origin_and_block_nothing(pipeline):
    first, last = renamed("answers", events.answers(2), "mixed")
    bad = {
        "malformed": b'{"student": "a", "course": "mixed", "correct": "maybe"}',
        "too large": json.dumps(first | {"id": "big", "note": "x" * 600_000}).encode(),
        "out of range": json.dumps(first | {"id": "odd", "correct": 7}).encode(),
        "repeated id": json.dumps(first).encode(),
    }
    receipts = pipeline.send("answers", [first, *bad.values(), b"\x00\xff", last], "mixed")
    forecasts = replies(pipeline, "exam-forecasts", "mixed", 2)
    assert [(f["id"], f["offset"]) for f in forecasts] == [
        (first["id"], receipts[0].offset),
        (last["id"], receipts[-1].offset),
    ]
    rejects = {tuple(r["origin"].values()): r for r in pipeline.read("rejects", 5)}
    for receipt, reason in zip(receipts[1:-1], [*bad, "malformed"], strict=True):
        reject = rejects[receipt.topic, receipt.partition, receipt.offset, 0]
        events.validate(Reject, reject)
        assert reject["reason"] == reason
        assert reason == "malformed" or bad[reason].startswith(reject["event"].encode())
    assert samples(pipeline.services["expert-pool"], "hedgerow_rejects_total", reason="too large")


def test_an_arrow_batch_is_taken_like_its_json(pipeline):
    sent = renamed("advice", events.advice(50), "arrow")
    batch = events.batch_of("advice", sent).select(["id", "stream", "advice", "outcome"])
    pipeline.send("advice", [value for _, value in write_arrow(batch)], "arrow")
    found = replies(pipeline, "forecasts", "arrow", 50)
    assert [forecast["row"] for forecast in found] == list(range(50))
    assert events.by_stream("advice", found) == events.embedded("advice", sent)


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_kcat_works_with_the_murmur2_partitioner(pipeline, codec):
    stream = f"kcat-{codec}"
    sent = renamed("advice", events.advice(20), stream)
    kcat(pipeline, stream, sent, "-X", "partitioner=murmur2_random", "-z", codec)
    found = replies(pipeline, "forecasts", stream, 20)
    assert events.by_stream("advice", found) == events.embedded("advice", sent)


def test_events_in_the_wrong_partition_are_forwarded_once_and_in_order(pipeline):
    streams = [f"astray-{number}" for number in range(8)]
    opening = {"stream": streams[0], "settings": {"rule": "fixed-share"}}
    wrong = ["-p", str(1 - partition_of(streams[0], 2))]
    kcat(pipeline, streams[0], [opening], *wrong, "-H", "hedgerow-control=open")
    for stream in streams:
        is_opened = stream == streams[0]
        sent = renamed("advice", events.with_asks("advice", 40), stream)
        # librdkafka's own partitioner misplaces about half of the streams.
        kcat(pipeline, stream, sent, *wrong * is_opened)
        settings = Settings(rule="fixed-share") if is_opened else None
        expected = events.embedded("advice", sent, settings)
        found = replies(pipeline, "forecasts", stream, len(expected))
        assert events.by_stream("advice", found) == expected
    assert not [reject for reject in pipeline.read("rejects") if reject["stream"] in streams]


def test_a_header_whose_name_is_not_text_blocks_nothing(pipeline):
    bad, good = renamed("advice", events.advice(2), "headed")
    kcat(pipeline, "headed", [bad], "-X", "partitioner=murmur2_random", "-H", b"\xff=1")
    pipeline.send("advice", [good], "headed")
    assert [f["id"] for f in replies(pipeline, "forecasts", "headed", 1)] == [good["id"]]
    assert any("header is not UTF-8" in reject["detail"] for reject in pipeline.read("rejects"))


def kcat(pipeline, key, sent, *options):
    lines = "".join(f"{key}|{json.dumps(event)}\n" for event in sent)
    place = ["-b", pipeline.kafka.address, "-t", pipeline.config.topic("advice")]
    subprocess.run([tool("kcat"), "-P", *place, "-K|", *options], input=lines.encode(), check=True)


def test_an_opening_record_gives_a_new_stream_its_settings(pipeline):
    def opening(**settings):
        record = {"stream": "opened", "settings": settings}
        pipeline.send("trades", [record], "opened", headers=[("hedgerow-control", b"open")])

    sent = renamed("trades", events.trades(100), "opened")
    expected = events.embedded("trades", sent, Settings(preset="paper"))
    opening(preset="paper")
    pipeline.send("trades", sent[:50], "opened")
    opening(preset="default")
    pipeline.send("trades", sent[50:], "opened")
    found = replies(pipeline, "vol-forecasts", "opened", len(expected))
    assert events.by_stream("trades", found) == expected
    [refusal] = [r for r in replies(pipeline, "rejects", "opened", 1) if r["reason"] == "settings"]
    assert "preset=paper" in refusal["detail"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("trades", ["--preset", "paper"]),
        ("answers", ["--explain"]),
        ("advice", ["--set=rule=fixed-share"]),
    ],
)
def test_a_replay_through_kafka_equals_the_embedded_one(pipeline, run, tmp_path, kind, options):
    sent = getattr(events, kind)(6000, streams=3, seed=1)
    sent.insert(7, sent[6] | {DOMAINS[kind].outcomes[0]: 0.5})
    log = tmp_path / "log.jsonl"
    log.write_text("".join(json.dumps(event) + "\n" for event in sent))
    results = []
    for way in ([], ["--kafka", pipeline.kafka.address]):
        files = [tmp_path / f"{name}{len(way)}.jsonl" for name in ("out", "rejects")]
        done = run(
            "replay", log, "--json", "--out", files[0], "--rejects", files[1], *options, *way
        )
        assert done.returncode == 0, done.stderr
        results.append([done.stdout, *(file.read_text() for file in files)])
    assert json.loads(results[0][0])["rejected"] >= 1
    assert results[0] == results[1]


def test_a_run_leaves_the_live_stream_alone_unless_it_is_live(pipeline):
    history = renamed("advice", events.advice(400), "warmed")
    table = pa.table(events.batch_of("advice", history[:-1]))
    apart, _ = pipeline.replay("advice", table)
    assert pipeline.replay("advice", table, live=True)[0] == apart
    pipeline.send("advice", history[-1:], "warmed")
    found = replies(pipeline, "forecasts", "warmed", 1)
    assert events.by_stream("advice", found) == events.embedded("advice", history)[-1:]
    with pytest.raises(ValueError, match="is learned with preset=default, not"):
        pipeline.replay("advice", table, Settings(rule="fixed-share"), live=True)


def test_a_replay_keeps_the_pace_of_its_times(pipeline):
    sent = [event | {"time": 100 * n} for n, event in enumerate(events.advice(3))]
    table, start = pa.table(events.batch_of("advice", sent)), time.monotonic()
    assert len(pipeline.replay("advice", table, speed=100)[0]) == 3
    assert time.monotonic() - start >= 2


def test_the_printers_show_named_advice_and_weights(pipeline, run, tmp_path):
    sent = renamed("trades", events.trades(200), "shown")
    local = Pipeline("trades", Settings())
    count = len(local.process(events.batch_of("trades", sent)).rows)
    pipeline.send("trades", sent, "shown")
    forecast = replies(pipeline, "vol-forecasts", "shown", count)[-1]

    printed = map(json.loads, run("topic", "vol-advice").stdout.splitlines())
    advice = [
        line["advice"] for line in printed if line.get("underlying") == "shown" and "advice" in line
    ]
    assert all(advice[-1][one["expert"]] == one["advice"] for one in forecast["leaders"])

    expected, out = pl.DataFrame(local.aggregator.weights()), tmp_path / "weights.parquet"

    def has_caught_up():
        done = run("weights", "shown", "--out", out)
        is_current = done.returncode == 0 and pl.read_parquet(out)["steps"].equals(
            expected["steps"]
        )
        return is_current and done.stdout

    assert expected["expert"][0].split()[0] in wait_until(has_caught_up)
    assert_frame_equal(pl.read_parquet(out), expected, rel_tol=1e-12, abs_tol=0)
    assert "no weights" in run("weights", "nobody").stderr


def test_prometheus_sees_the_embedded_losses_and_regret(pipeline, tmp_path):
    sent = renamed("advice", events.advice(100), "watched")
    local = Pipeline("advice", Settings())
    local.process(events.batch_of("advice", sent))
    pipeline.send("advice", sent, "watched")
    ports = {name: process.port for name, process in pipeline.services.items()}
    with prometheus_server(tmp_path, ports) as prometheus:
        prometheus.wait("/-/ready")

        def values(query):
            found = json.loads(prometheus.get(f"/api/v1/query?query={query}"))["data"]["result"]
            return [float(series["value"][1]) for series in found]

        wait_until(lambda: values('hedgerow_scored_events{stream="watched"}') == [100])
        wait_until(lambda: values("up") == [1, 1, 1])
        standing = local.aggregator.standings().to_pylist()[0]
        loss = values('hedgerow_loss{stream="watched",forecaster="learner"}')
        assert loss == local.aggregator.scores().sums["loss"].tolist()
        assert values('hedgerow_regret{stream="watched"}') == [standing["regret"]]
        assert values('hedgerow_regret_bound{stream="watched"}') == [standing["bound"]]
        assert len(values("hedgerow_lag_records")) == 12
        assert len(values("hedgerow_checkpoint_age_seconds")) == 12
        assert values('hedgerow_latency_seconds_count{topic="advice"}')[0] > 0


def test_services_log_json_and_stop_cleanly(pipeline):
    """It ends the shared services, so it comes last."""
    processes = list(pipeline.services.values())
    assert all(process.get("/health") for process in processes)
    pipeline.stop()
    for process in processes:
        lines = list(map(json.loads, process.log().splitlines()))
        assert lines[-1]["message"] == "stopped"
    with pytest.raises(ValueError, match="no aggregator service runs"):
        pipeline.replay("advice", pa.table(events.batch_of("advice", events.advice(1))))
