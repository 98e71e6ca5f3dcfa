"""What a service refuses to start from, and the commands that get it going again."""

import pytest
from kafka import TopicPartition
from tests.services import events
from tests.services.processes import wait_until

from hedgerow.errors import InputError
from hedgerow.settings import Settings
from hedgerow_services.runtime.broker.admin import admin
from hedgerow_services.runtime.operations import backup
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
    assert process.child.wait(240) == 2, process.log()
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
    assert [forecast for forecast in found if int(forecast["id"][3:]) >= 200] == afresh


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
    after = learn(second, SENT[300:], 300)
    assert events.by_stream("advice", before + after) == events.embedded("advice", SENT)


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
