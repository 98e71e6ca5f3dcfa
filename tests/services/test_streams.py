"""`hedgerow streams`, from the command and over HTTP, on real services."""

import json
from contextlib import suppress

import msgspec
import pytest
from tests.services import events
from tests.services.deployment import PIPELINE, Deployment, samples
from tests.services.gateway.client import Client
from tests.services.gateway.conftest import LIMITED, TOKEN
from tests.services.processes import wait_until
from tests.services.runtime.test_commands import expected, learned

import hedgerow
from hedgerow.client import Forbidden, NotFound, Rejected
from hedgerow.domains import DOMAINS
from hedgerow.engine.state import file
from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import admin, current_layout
from hedgerow_services.runtime.commands import PIECE, Piece
from hedgerow_services.runtime.operations import backup, streams
from hedgerow_services.runtime.topics import topics


@pytest.fixture(scope="module")
def live(kafka, redis, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("streams"), kafka, redis, token=TOKEN) as deployment:
        yield deployment.serve(*PIPELINE, "gateway", timeout_seconds=60, tokens=json.dumps(LIMITED))


def forecasts(deployment, kind, sent):
    topic = DOMAINS[kind].topics[-1]
    before, ids = len(deployment.read(topic)), {event["id"] for event in sent}
    deployment.send(kind, sent, events.stream_of(kind))
    found = deployment.read(topic, before + len(sent))
    assert len(found) == before + len(sent)
    return events.by_stream(kind, [each for each in found if each["id"] in ids])


def caller(live, token=TOKEN):
    return hedgerow.Client(f"http://{live.services['gateway'].address}", token)


def test_the_command_takes_an_underlying_out_and_puts_it_back(live, cli, tmp_path):
    def run(*arguments, status=0):
        result = cli("streams", *arguments, env=live.command_environment)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    sent, path = events.trades(400, streams=3), tmp_path / "one.state"
    name = sent[0]["underlying"]
    live.send("trades", sent[:300], events.stream_of("trades"))
    run("export", name, path)
    later = [event for event in sent[300:] if event["underlying"] == name]
    wanted = expected("trades", sent[:300], later[:1])[0]["forecast"]
    assert hedgerow.VolForecaster.load(path).learn(later[0]) == wanted

    run("reset", name)
    assert "no live stream" in run("export", name, path, status=2)
    assert run("import", path) == f"imported {name}, with preset=default\n"
    assert "loss=pinball" in run("set", "sales", "loss=pinball", "quantile=0.9")
    count = sum(event["underlying"] == name for event in sent[:300])
    assert f"trades\t{name}\t{count}\tpreset=default" in run("list").splitlines()

    live.read("vol-forecasts", 300)
    assert forecasts(live, "trades", sent[300:]) == expected("trades", sent[:300], sent[300:])
    assert sum(samples(live.services["iv"], "hedgerow_streams", topic="trades")) == 3
    assert samples(live.services["iv"], "hedgerow_streams_limit", topic="trades") == [1000] * 2


def test_an_import_survives_the_killing_of_every_stage_in_its_middle(live, monkeypatch):
    sent, settings = events.answers(12_000, streams=4, students=3000), Settings(counts=("tag",))
    saved, send, kills = learned("answers", sent[:-100], settings), streams.Streams._send, []
    keys = {"expert-pool": "answers", "aggregator": "exam-advice"}

    def has_pieces(name):
        places = (f"{live.config.topic(keys[name])}:{n}" for n in range(live.partitions))
        return any(f.startswith(b"piece/") for key in places for f in live.store.hkeys(key))

    async def send_and_kill(self, kind, control, values):
        await send(self, kind, control, values)
        stage = msgspec.msgpack.decode(values[0][1], type=Piece).stage if control == PIECE else None
        # After a stage's first pieces are in its checkpoint, and just after the last command.
        is_last = b'"import"' in values[0][1][:100]
        for number, name in enumerate(keys):
            if is_last or (stage == number and name not in kills):
                if not is_last:
                    wait_until(lambda name=name: has_pieces(name), what="a checkpoint")
                live.services[name].kill()
                live.services[name].start()
                kills.append(name)

    monkeypatch.setattr(streams.Streams, "_send", send_and_kill)
    monkeypatch.setattr(streams, "_PIECES_A_WRITE", 2)
    assert len(streams.run(live.config, 300, lambda each: each.import_(saved))) == 4
    assert kills == [*keys, *keys]
    wanted = expected("answers", sent[:-100], sent[-100:], settings)
    assert forecasts(live, "answers", sent[-100:]) == wanted
    wait_until(lambda: not any(map(has_pieces, keys)), what="the pieces to go")


def test_over_http_a_token_reaches_only_what_it_may(live, tmp_path):
    full, reader, acme = (caller(live, token) for token in (TOKEN, "reader", "acme"))
    path, ask = tmp_path / "acme.state", {"stream": "acme-a/b", "advice": {"a": 1.0, "b": 3.0}}
    assert acme.streams.set("advice", "acme-a/b", loss="absolute") == {"loss": "absolute"}
    for stream in ("acme-a/b", "other"):
        full.advice.post([ask | {"stream": stream, "outcome": 1.0}] * 20)
    known = full.advice.predict(ask)
    assert [each["stream"] for each in acme.streams.list("advice")] == ["acme-a/b"]
    assert "other" in [each["stream"] for each in reader.streams.list("advice")]
    acme.streams.save("advice", "acme-a/b", path)
    for refused in (
        lambda: acme.streams.save("advice", "other", path),
        lambda: acme.streams.reset("advice", "other"),
        lambda: acme.streams.set("advice", "other", rule="aa"),
        lambda: acme.streams.load("advice", path),
        lambda: reader.streams.reset("advice", "other"),
        lambda: reader.streams.set("advice", "other", rule="aa"),
        lambda: reader.streams.load("advice", path),
    ):
        with pytest.raises(Forbidden):
            refused()

    acme.streams.reset("advice", "acme-a/b")
    assert full.advice.predict(ask) == 2 != known
    with pytest.raises(NotFound):
        acme.streams.reset("advice", "acme-a/b")
    with pytest.raises(Rejected, match="holds state for advice, not for trades"):
        full.streams.load("trades", path)
    with pytest.raises(Rejected, match="no setting 'los'"):
        full.streams.set("advice", "other", los="log")
    full.streams.load("advice", path)
    assert full.advice.predict(ask) == known
    assert file.load(path).settings == Settings(loss="absolute")

    with Client(live.services["gateway"], TOKEN) as plain:
        binary = {"Content-Type": "application/octet-stream"}
        for body, headers, status in [(b"junk", binary, 400), (path.read_bytes(), {}, 415)]:
            reply = plain.post("/v1/streams/advice/import", data=body, headers=headers)
            assert reply.status_code == status
        assert plain.get("/v1/streams/nothing").status_code == 404
    assert "traceback" not in live.services["gateway"].log()


def test_a_command_says_so_if_a_service_is_down_and_takes_effect_later(deploy):
    deployment = deploy()
    with pytest.raises(InputError, match="no aggregator service runs"):
        streams.require_services(deployment.config, "advice")
    with pytest.raises(InputError, match="It will take effect in turn"):
        streams.run(deployment.config, 1, lambda each: each.set("advice", "s", {"loss": "log"}))
    deployment.serve("aggregator")
    [found] = streams.run(deployment.config, 120, lambda each: each.all("advice"))
    assert (found.stream, found.settings) == ("s", {"loss": "log"})


def test_a_snapshot_restores_into_another_number_of_partitions(deploy, tmp_path):
    old, path = deploy().serve("expert-pool", "aggregator"), tmp_path / "state.zip"
    sent = {kind: getattr(events, kind)(600, streams=7) for kind in ("answers", "advice")}
    settings = {"answers": Settings(), "advice": Settings(loss="absolute")}
    for name in {event["stream"] for event in sent["advice"]}:
        streams.run(old.config, 120, lambda s, n=name: s.set("advice", n, {"loss": "absolute"}))
    for kind, each in sent.items():
        forecasts(old, kind, each[:400])
    old.stop()
    backup.snapshot(old.config, path)

    new = deploy(partitions=3)
    with pytest.raises(InputError, match="is of 2 partitions, and the topics have 3"):
        backup.restore(new.config, path, accept_gap=False)
    backup.restore(new.config, path, accept_gap=True)
    new.serve("expert-pool", "aggregator")
    wanted = {k: expected(k, each[:400], each[400:], settings[k]) for k, each in sent.items()}
    for kind, each in sent.items():
        assert forecasts(new, kind, each[400:]) == wanted[kind]
    new.stop()

    # The same topics can grow instead, and what was left unread in them is still learned.
    old.send("advice", sent["advice"][400:], events.stream_of("advice"))
    with admin(old.config) as client:
        client.create_partitions({old.config.topic(name): 3 for name in topics()})
    old.partitions = 3
    wait_until(lambda: has_grown(old.config), what="the new partitions")
    backup.restore(old.config, path, accept_gap=True)
    found = old.serve("aggregator").read("forecasts", 600)
    later = [each for each in found if int(each["id"].partition("-")[2]) >= 400]
    assert (len(found), events.by_stream("advice", later)) == (600, wanted["advice"])


def has_grown(config):
    with suppress(InputError):
        return current_layout(config).partitions == 3
