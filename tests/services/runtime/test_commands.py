"""Commands about streams, through a chain of processors with no server."""

import gzip
import json
import random
from types import SimpleNamespace

import msgspec
import pytest
from tests.engine.test_formats import FORMATS
from tests.services import events
from tests.services.runtime.hosts import records

from hedgerow import Expert
from hedgerow.domains import DOMAINS
from hedgerow.engine.state import file
from hedgerow.pipelines import Pipeline
from hedgerow.settings import Settings, parse_settings
from hedgerow_services.runtime.commands import COMMAND, PIECE, Piece, Share
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.hosting.commanding import MAX_TRANSFERS
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.operations.moving import repartitioned, shares, streams_in
from hedgerow_services.runtime.partitions.checkpoints import Checkpoint
from hedgerow_services.runtime.records import PLAIN, Tags
from hedgerow_services.runtime.service import route
from hedgerow_services.runtime.topics import partition_of

KINDS = ["trades", "answers", "advice"]
DAY = 86_400_000


class Chain:
    """One partition's topics. With a seed, its stages crash and recompute at random."""

    def __init__(self, kind, seed=None, **options):
        self.kind, self.options, self.day = kind, options, 1
        self.sources = DOMAINS[kind].topics[:-1]
        self.logs = {topic: [] for topic in (*DOMAINS[kind].topics, "rejects", "streams")}
        self.hosts = {source: self.new_host(source) for source in self.sources}
        self.saved = {source: (0, host.store.snapshot()) for source, host in self.hosts.items()}
        self.committed = dict.fromkeys(self.sources, 0)
        self.random = None if seed is None else random.Random(seed)

    def new_host(self, source):
        return Processor(route(source), load_config({}, **self.options), 0, 1)

    def send(self, values, tags=PLAIN):
        self.append(self.sources[0], values, tags)
        for source in self.sources:
            while (start := self.committed[source]) < len(self.logs[source]):
                count = self.random.choice([1, 7, 500]) if self.random else 10_000
                outbox = self.hosts[source].process(self.logs[source][start : start + count])
                for output in outbox.outputs:
                    self.append(output.topic, output.values, output.tags)
                self.committed[source] = outbox.last_offset + 1
                if self.random and self.random.random() < 0.4:
                    self.random.choice([self.checkpoint, self.crash])(source)

    def append(self, topic, values, tags):
        for record in records(values, tags, self.day * DAY):
            record.offset = len(self.logs[topic])
            self.logs[topic].append(record)

    def checkpoint(self, source):
        parts = self.saved[source][1] | self.hosts[source].store.changes()
        self.saved[source] = self.committed[source], {k: v for k, v in parts.items() if v}

    def crash(self, source):
        offset, parts = self.saved[source]
        host = self.hosts[source] = self.new_host(source)
        host.store.restore(parts)
        while offset < self.committed[source]:
            offset = (
                host.process(self.logs[source][offset : self.committed[source]]).last_offset + 1
            )

    def command(self, action, stream="", id="c", **settings):
        command = {"id": id, "action": action, "stream": stream, "settings": settings}
        self.send([command], Tags(control=COMMAND))
        return json.loads(self.logs["streams"][-1].value)

    def listed(self):
        start = len(self.logs["streams"])
        self.command("list")
        replies = [json.loads(record.value) for record in self.logs["streams"][start:]]
        return {each["stream"]: each for reply in replies for each in reply.get("streams", ())}

    def upload(self, saved, id="c"):
        for number, _, share in shares(saved, streams_in(saved), 1):
            self.send(share.pieces(id, number), Tags(control=PIECE))

    def load(self, saved):
        self.upload(saved)
        assert self.command("check") == self.command("import") == {"id": "c"}

    def export(self, stream):
        start, reply = len(self.logs["streams"]), self.command("export", stream)
        while reply.get("has_more"):
            reply = self.command("more", stream)
        values = [r.value for r in self.logs["streams"][start:] if Tags.of(r.headers).control]
        pieces = [msgspec.msgpack.decode(value, type=Piece) for value in values]
        found = [
            Share.joined([piece.data for piece in pieces if piece.stage == number])
            for number in range(len(self.sources))
        ]
        return file.Saved(self.kind, found[0].settings, [share.parts for share in found])

    def forecasts(self, sent):
        log = self.logs[DOMAINS[self.kind].topics[-1]]
        start = len(log)
        self.send(sent)
        return events.by_stream(self.kind, [json.loads(record.value) for record in log[start:]])


def made(kind, count=300, seed=0):
    """Events of three streams, the first of those, and its own events."""
    sent = getattr(events, kind)(count, streams=3, seed=seed)
    name = events.stream_of(kind)(sent[0])
    return sent, name, [event for event in sent if events.stream_of(kind)(event) == name]


def learned(kind, sent, settings=None):
    pipeline = Pipeline(kind, settings or Settings())
    pipeline.process(events.batch_of(kind, sent))
    return file.Saved(kind, pipeline.settings, pipeline.__getstate__())


def expected(kind, before, later, settings=None):
    ids = {event["id"] for event in later}
    return [f for f in events.embedded(kind, [*before, *later], settings) if f["id"] in ids]


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_an_import_replaces_one_stream_exactly_through_crashes(kind, seed, monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.commands.PIECE_BYTES", 9000)
    (sent, name, own), chain = made(kind), Chain(kind, seed)
    others, mended = [e for e in sent if e not in own], own[5:-20]
    settings = Settings(rule="fixed-share")
    chain.send([*own[:-20], *others[:-40]])
    chain.upload(learned(kind, mended, settings))
    chain.send(others[-40:-20])
    assert chain.command("check") == chain.command("import") == {"id": "c"}

    cancel = {"kind": "cancel", "id": mended[-3]["id"], DOMAINS[kind].stream: name}
    chain.send([cancel])
    del mended[-3]
    assert chain.forecasts(own[-20:]) == expected(kind, mended, own[-20:], settings)
    assert chain.forecasts(others[-20:]) == expected(kind, others[:-20], others[-20:])
    assert chain.listed()[name]["settings"] == {"rule": "fixed-share"}
    assert not any(host.store.pieces or host.store.uploads for host in chain.hosts.values())
    assert not chain.logs["rejects"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_holds_its_stream_and_no_other(kind, monkeypatch):
    monkeypatch.setattr("hedgerow_services.runtime.commands.PIECE_BYTES", 500)
    (sent, name, own), home, away = made(kind), Chain(kind), Chain(kind)
    home.send([event for event in sent if event not in own[-20:]])
    saved = home.export(name)
    assert streams_in(saved) == [name]
    away.load(saved)
    assert away.listed()[name]["events"] == len(own) - 20
    assert away.forecasts(own[-20:]) == home.forecasts(own[-20:])


@pytest.mark.parametrize("kind", KINDS)
def test_a_reset_frees_the_state_the_settings_and_the_place(kind):
    (_, name, own), chain = made(kind), Chain(kind)
    first = chain.hosts[chain.sources[0]]
    first.admission.most_streams = 1
    chain.command("set", name, rule="fixed-share")
    chain.send(own)
    assert chain.command("set", "another", rule="fixed-share")["reason"] == "too large"
    for source in chain.sources:
        chain.checkpoint(source)
    assert "reason" not in chain.command("reset", name)
    for source in chain.sources:
        chain.checkpoint(source)
        assert chain.saved[source][1].keys() == {"index"}
    assert chain.command("reset", name)["reason"] == "unknown"
    assert chain.forecasts(own) == events.embedded(kind, own)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("trades", {"diameters": "1,2,3"}),
        ("trades", {"preset": "paper"}),
        ("answers", {"frozen": "true"}),
        ("answers", {"preset": "paper", "counts": "tag"}),
        ("advice", {"loss": "pinball", "quantile": "0.9"}),
        ("advice", {"patience": "5"}),
    ],
)
def test_set_does_in_every_stage_what_adopting_does(kind, settings):
    (_, name, own), chain = made(kind), Chain(kind, seed=3)
    chain.send(own[:-20])
    assert "reason" not in chain.command("set", name, **settings)
    old = Pipeline(kind, Settings())
    old.process(events.batch_of(kind, own[:-20]))
    new = Pipeline(kind, parse_settings(values=settings))
    for ours, theirs in zip(new.stages, old.stages, strict=True):
        ours.adopt(theirs, name, same_settings=False)
    wanted = new.process(events.batch_of(kind, own[-20:])).rows["forecast"].to_pylist()
    assert [each["forecast"] for each in chain.forecasts(own[-20:])] == wanted

    assert chain.command("set", name, **dict.fromkeys(settings))["streams"][0]["settings"] == {}
    assert all(len(host.store.stages) == 1 for host in chain.hosts.values())
    chain.send(own[-1:])
    assert json.loads(chain.logs["rejects"][-1].value)["reason"] == "repeated id"


def test_set_chooses_a_new_streams_loss_and_a_refused_one_changes_nothing():
    (_, name, own), chain = made("advice"), Chain("advice")
    for quantile in range(1, 91):
        assert "reason" not in chain.command("set", name, loss="pinball", quantile=quantile / 100)
    assert "for trades" in chain.command("set", name, diameters="1")["detail"]
    assert "no setting 'los'" in chain.command("set", name, los=None)["detail"]
    settings = Settings(loss="pinball", quantile=0.9)
    assert chain.forecasts(own) == events.embedded("advice", own, settings)


def test_a_name_too_long_to_learn_takes_no_place():
    chain = Chain("advice")
    chain.send([events.advice(1)[0] | {"stream": "x" * 5000}])
    assert (len(chain.logs["rejects"]), chain.listed()) == (1, {})


class Counter(Expert):
    name, count = "counter", 0

    def predict(self, event):
        return 0.5

    def learn(self, event, outcome):
        self.count += 1

    def save(self, stream):
        return b"%d" % self.count

    def restore(self, stream, saved):
        self.count = int(saved or 0)


def test_a_users_expert_is_moved_without_its_code_and_refused_where_it_does_not_run():
    sent, name, own = made("trades")
    pipeline, chain = Pipeline("trades", Settings(), [Counter()]), Chain("trades")
    pipeline.process(events.batch_of("trades", sent))
    saved = file.Saved("trades", Settings(), pipeline.__getstate__())
    pools = [share for number, _, share in shares(saved, streams_in(saved), 1000) if number == 1]
    assert ["expert counter/0" in share.parts for share in pools] == [True] * 3

    chain.send(own[:-20])
    chain.upload(saved)
    assert "'expert counter" in chain.command("check")["detail"]
    assert chain.forecasts(own[-20:]) == expected("trades", own[:-20], own[-20:])
    assert list(chain.listed()) == [name]


@pytest.mark.parametrize("name", ["trades-paper", "answers-default", "advice-default"])
def test_a_file_of_format_1_is_imported_whole(name, tmp_path):
    kind, path = name.partition("-")[0], tmp_path / "state"
    path.write_bytes(gzip.decompress((FORMATS / f"1/{name}.state.gz").read_bytes()))
    chain, old = Chain(kind), Pipeline.load(path, kind, None)
    chain.load(file.load(path))
    assert chain.listed().keys() == {"A", "B"}
    for stream in "AB":
        back = Pipeline(kind, old.settings)
        back.__setstate__(chain.export(stream).stages)
        weights = [w for w in old.aggregator.weights().to_pylist() if w["stream"] == stream]
        assert back.aggregator.weights().to_pylist() == weights


def test_abandoned_uploads_are_dropped_and_no_reject_repeats_a_piece():
    chain, saved = Chain("answers"), learned("answers", made("answers")[2])
    for number in range(MAX_TRANSFERS + 1):
        chain.upload(saved, f"u{number}")
    assert [len(host.store.pieces) for host in chain.hosts.values()] == [MAX_TRANSFERS] * 2
    assert "lost on its way" in chain.command("import", id="u0")["detail"]
    for chain.day in (2, 3):
        chain.send([b"ann"], Tags(control=PIECE))
    assert not any(host.store.pieces for host in chain.hosts.values())
    assert [json.loads(record.value)["event"] for record in chain.logs["rejects"]] == [None] * 2
    assert chain.listed() == {}


@pytest.mark.parametrize("kind", KINDS)
def test_only_an_underlying_is_freed_and_only_after_many_days_of_work(kind):
    (sent, name, own), chain = made(kind), Chain(kind, seed=4, abandoned_days=3)
    others = [event for event in sent if event not in own]
    chain.send([event for event in sent if event not in others[-60:]])
    # The last is a jump of the clock, which counts as one day.
    for turn, chain.day in enumerate([2, 3, 5000]):
        chain.send(others[-60:][20 * turn : 20 * turn + 20])
    assert len(chain.listed()) == 3
    chain.day += 1
    chain.send([{}])
    chain.options["abandoned_days"] = 1
    for source in chain.sources:
        chain.crash(source)
    assert len(chain.listed()) == (2 if kind == "trades" else 3)
    if kind == "trades":
        assert name not in chain.listed()
        assert chain.forecasts(own) == events.embedded(kind, own)


def test_a_trade_that_comes_before_the_reset_keeps_its_underlying():
    (_, name, own), chain = made("trades"), Chain("trades", abandoned_days=1)
    chain.send(own[:-1])
    chain.day = 2
    assert name in chain.listed()
    chain.day = 3
    assert chain.forecasts(own[-1:]) == expected("trades", own[:-1], own[-1:])
    assert json.loads(chain.logs["streams"][-1].value)["reason"] == "in use"
    assert name in chain.listed()


def test_quotes_are_listed_reset_and_repartitioned():
    chain, examples = Chain("quotes"), DOMAINS["quotes"].examples
    chain.send([dict(quote, underlying=name) for name in "ABC" for quote in examples])
    chain.checkpoint("quotes")
    assert "no state files" in chain.command("export", "A")["detail"]
    chain.command("reset", "A")
    chain.checkpoint("quotes")
    chain.crash("quotes")
    assert list(chain.listed()) == ["B", "C"]

    old = SimpleNamespace(format=file.FORMAT), chain.saved["quotes"][1]
    checkpoint = Checkpoint(*old)
    stores = dict(repartitioned(lambda source: {0: checkpoint} if source == "quotes" else {}, 7))
    for home, store in enumerate(stores["quotes"]):
        books = {name for stage in store.stages.values() for name in stage.state.books}
        assert books == store.streams.keys() == {n for n in "BC" if partition_of(n, 7) == home}
