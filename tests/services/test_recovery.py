"""What a service refuses to start from, and the commands that get it going again."""

import shutil
import signal
import sys
from contextlib import ExitStack, suppress
from subprocess import TimeoutExpired, run

import pytest
from kafka import TopicPartition
from msgspec.structs import replace
from redis import Redis
from servers.commands import LOOPBACK
from tests.services import events
from tests.services.deployment import Deployment
from tests.services.processes import Endpoint, free_port, kafka_server, redis_server, wait_until

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.operations import backup
from hedgerow_services.runtime.partitions.checkpoints import CheckpointKey
from hedgerow_services.runtime.topics import topics

SENT = events.advice(600, streams=4)
KEY = events.stream_of("advice")


def learn(deployment, sent, total, **options):
    """Run the aggregator until the forecast topic holds `total` records."""
    deployment.serve("aggregator", **options).send("advice", sent, KEY)
    found = deployment.read("forecasts", total)
    deployment.stop()
    return events.by_stream("advice", found)


def refusal(process):
    with suppress(TimeoutExpired):
        process.child.wait(240)
    assert process.child.returncode == 2, process.log()
    assert "Traceback" not in process.log()
    return process.log().splitlines()[-1]


def expire(deployment, topic):
    with admin(deployment.config) as client:
        places = [TopicPartition(deployment.config.topic(topic), p) for p in range(2)]
        client.delete_records(dict.fromkeys(places, -1))


def lose_redis(deployment):
    deployment.store.delete(*deployment.store.keys(f"{deployment.config.prefix}.*"))


def test_other_settings_are_refused_even_without_redis_until_a_reset(deploy, cli):
    deployment, other = deploy(), {"set": "rule=fixed-share"}
    learn(deployment, SENT[:200], 200)
    lose_redis(deployment)
    line = refusal(deployment.replica("aggregator", **other))
    assert "was made with preset=default, not preset=default rule=fixed-share" in line

    assert cli("reset", "--yes", env=deployment.command_environment).returncode == 0
    found = learn(deployment, SENT[200:], 600, **other)
    afresh = events.embedded("advice", SENT[200:], Settings(rule="fixed-share"))
    assert after(200, found) == afresh


def test_a_snapshot_recovers_what_the_topic_no_longer_holds(deploy, cli, tmp_path):
    deployment, file = deploy(), tmp_path / "state.zip"
    learn(deployment, SENT[:200], 200)
    assert cli("snapshot", file, env=deployment.command_environment).returncode == 0
    expire(deployment, "advice")
    learn(deployment, SENT[200:400], 400)
    lose_redis(deployment)
    assert "have expired; use `hedgerow restore`" in refusal(deployment.replica("aggregator"))

    assert cli("restore", file, env=deployment.command_environment).returncode == 0
    assert learn(deployment, SENT[400:], 600) == events.embedded("advice", SENT)

    backup.snapshot(deployment.config, later := tmp_path / "later.zip")
    with admin(deployment.config) as client:
        client.delete_groups([deployment.config.topic("aggregator")])
    backup.restore(deployment.config, later, accept_gap=False)
    more = events.advice(50, streams=4, seed=1)
    assert learn(deployment, more, 650) == events.embedded("advice", SENT + more)

    expire(deployment, "advice")
    with pytest.raises(InputError, match="--accept-gap"):
        backup.restore(deployment.config, file, accept_gap=False)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        backup.restore(deployment.config, file, accept_gap=True)


def test_state_from_another_log_is_refused_until_it_is_carried_over(deploy, tmp_path):
    first, file = deploy(), tmp_path / "state.zip"
    before = learn(first, SENT[:300], 300)
    with admin(first.config) as client:
        names = {first.config.topic(name) for name in topics()}
        client.delete_topics(list(names))
        wait_until(lambda: not names & set(client.list_topics()))
    second = deploy(prefix=first.config.prefix)
    assert "another Kafka cluster" in refusal(second.replica("aggregator"))

    backup.snapshot(second.config, file)
    backup.restore(second.config, file, accept_gap=True)
    later = learn(second, SENT[300:], 300)
    assert events.by_stream("advice", before + later) == events.embedded("advice", SENT)


def test_a_changed_partition_count_stops_the_service_and_keeps_it_stopped(deploy):
    deployment = deploy().serve("aggregator")
    deployment.send("advice", SENT[:50], KEY)
    deployment.read("forecasts", 50)
    with pytest.raises(InputError, match="stop these services first: aggregator"):
        backup.reset(deployment.config)
    with admin(deployment.config) as client:
        client.create_partitions({deployment.config.topic(name): 3 for name in topics()})
    assert "partition count" in refusal(deployment.services["aggregator"])
    lose_redis(deployment)
    assert "changed from 2 to 3" in refusal(deployment.replica("aggregator"))


def saved_offset(deployment):
    header = CheckpointKey(deployment.store, deployment.config, "advice", 0).header()
    return header and header.offset


def test_a_log_that_lost_its_newest_records_stops_the_service_until_a_restore(redis, tmp_path):
    """One service runs through the loss. Until the log regrows, one is frozen and one stopped."""

    def send(deployment, start, stop):
        deployment.send("advice", SENT[start:stop], KEY)
        wait_until(lambda: saved_offset(deployment) == stop)

    def log_of(deployment):
        return tmp_path / "kafka" / "data" / deployment.config.topic("advice-0")

    with ExitStack() as stack:
        kafka = stack.enter_context(kafka_server(tmp_path / "kafka")).wait()
        deployments = running, frozen, stopped = [
            stack.enter_context(Deployment(tmp_path, kafka, redis, partitions=1)) for _ in range(3)
        ]
        for deployment in deployments:
            send(deployment.serve("aggregator"), 0, 100)
            shutil.copytree(log_of(deployment), tmp_path / deployment.config.prefix)
            backup.snapshot(deployment.config, tmp_path / f"{deployment.config.prefix}.zip")
            send(deployment, 100, 200)
        stopped.stop()
        frozen.services["aggregator"].signal(signal.SIGSTOP)
        kafka.kill()
        for deployment in deployments:
            shutil.rmtree(log_of(deployment))
            shutil.copytree(tmp_path / deployment.config.prefix, log_of(deployment))
        kafka.start().wait()
        assert "has been cut at 100" in refusal(running.services.pop("aggregator"))
        for deployment in deployments:
            deployment.forget_producer()
            deployment.send("advice", SENT[200:400])
        frozen.services["aggregator"].signal(signal.SIGCONT)
        assert "has been cut at 100" in refusal(frozen.services.pop("aggregator"))
        assert "has been cut at 100" in refusal(stopped.replica("aggregator"))
        lose_redis(running)
        assert "has been cut at 100" in refusal(running.replica("aggregator"))

        backup.snapshot(stopped.config, tmp_path / f"{stopped.config.prefix}.zip")
        for deployment, kept in ((stopped, 200), (running, 100)):
            file = tmp_path / f"{deployment.config.prefix}.zip"
            with pytest.raises(InputError, match="--accept-gap"):
                backup.restore(deployment.config, file, accept_gap=False)
            backup.restore(deployment.config, file, accept_gap=True)
            found = learn(deployment, [], 400)
            expected = events.embedded("advice", SENT[:kept] + SENT[200:400])
            assert len(found) == 400
            assert after(200, found) == after(200, expected)


def after(count, forecasts):
    return [forecast for forecast in forecasts if int(forecast["id"][3:]) >= count]


def test_checkpoints_follow_redis_through_a_switchover(deploy, tmp_path):
    with (
        redis_server(tmp_path / "old") as old,
        redis_server(tmp_path / "new") as new,
        Endpoint(old.wait().port) as endpoint,
    ):
        deployment = deploy(partitions=1, redis=endpoint.address).serve("aggregator")
        service = deployment.services["aggregator"]
        deployment.send("advice", SENT[:10])
        wait_until(lambda: saved_offset(deployment) == 10)
        with Redis(port=old.port, host=LOOPBACK) as demoted:
            demoted.replicaof(LOOPBACK, new.wait().port)
        deployment.send("advice", SENT[10:20])
        wait_until(lambda: service.get("/ready") is None, 30, "a service that is not ready")

        endpoint.target = new.port
        deployment.store.connection_pool.disconnect()
        wait_until(lambda: saved_offset(deployment) == 20, 30, "a checkpoint on the new primary")
        service.wait("/ready")


def test_a_snapshot_of_only_some_checkpoints_replaces_no_file(deploy, cli, tmp_path):
    deployment, file = deploy(), tmp_path / "state.zip"
    learn(deployment, SENT[:200], 200)
    backup.snapshot(deployment.config, file)
    good, store = file.read_bytes(), deployment.store
    for lost in ("advice:1", "advice:0"):
        store.delete(deployment.config.topic(lost))
        done = cli("snapshot", file, env=deployment.command_environment)
        assert (done.returncode, file.read_bytes()) == (2, good)
        assert "Redis lacks" in done.stderr
    with pytest.raises(InputError, match="Redis lacks 2 of 6"):
        backup.snapshot(replace(deployment.config, kafka=f"{LOOPBACK}:{free_port()}"), file)
    assert backup.snapshot(deployment.config, file, partial=True) == 4


def test_a_service_with_another_preset_writes_nothing(deploy):
    deployment, trades = deploy().serve("expert-pool"), events.trades(20)
    deployment.send("trades", trades, events.stream_of("trades"))
    line = refusal(deployment.replica("iv", preset="paper"))
    assert "expert-pool runs with preset=default, not preset=paper" in line

    deployment.send("answers", events.answers(5), events.stream_of("answers"))
    deployment.records("exam-advice", 1)
    deployment.stop()
    assert "was made with preset=default" in refusal(deployment.replica("iv", preset="paper"))
    assert deployment.records("vols") == []
    deployment.serve("iv", "expert-pool").records("vol-advice", 1)


def test_a_killed_service_resumes_without_waiting_for_its_session(deploy):
    deployment = deploy(session_seconds=300).serve("aggregator")
    deployment.send("advice", SENT[:50], KEY)
    deployment.services["aggregator"].kill()
    deployment.services["aggregator"].start()
    deployment.send("advice", SENT[50:100], KEY)
    found = deployment.read("forecasts", 100, seconds=120)
    assert events.by_stream("advice", found) == events.embedded("advice", SENT[:100])
    deployment.stop()
    backup.reset(deployment.config)


NEVER_CLOSES = """
import threading, confluent_kafka
class Consumer(confluent_kafka.Consumer):
    def __del__(self):
        threading.Event().wait()
confluent_kafka.Consumer = Consumer
from hedgerow_services.cli.main import main
main()
"""


def test_a_service_stops_and_leaves_its_group_even_if_librdkafka_never_closes(deploy):
    deployment = deploy(session_seconds=300)
    learn(deployment, SENT[:50], 50, command=[sys.executable, "-c", NEVER_CLOSES])
    assert saved_offset(deployment) is not None
    backup.reset(deployment.config)


STOPS_AS_IT_IS_ASSIGNED = """
import asyncio
from hedgerow_services.runtime.broker.transactions import GroupMember
from hedgerow_services.runtime.config import load_config

async def stop(group):
    member = GroupMember(config, group, 1)
    attending = asyncio.create_task(member.attend([config.topic("advice")], lambda _: None))
    await asyncio.sleep(0)
    attending.cancel()
    await asyncio.sleep(2)  # The assignment arrives, and nothing polls for it.
    await member.close()

async def stop_all():
    await asyncio.gather(*(stop(f"group-{number}") for number in range(50)))

config = load_config()
asyncio.run(stop_all())
"""


def test_a_member_stops_while_an_assignment_waits(deploy):
    """In a process of its own, since `Consumer.close` would freeze every thread."""
    command = [sys.executable, "-c", STOPS_AS_IT_IS_ASSIGNED]
    assert run(command, env=deploy().command_environment, timeout=60).returncode == 0
