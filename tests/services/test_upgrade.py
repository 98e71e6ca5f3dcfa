"""From the services of release 0.1 to these, under load, with what the old ones stored."""

import subprocess

import pytest
from tests.services import events
from tests.services.deployment import released_command
from tests.services.processes import wait_until

from hedgerow.domains import DOMAINS
from hedgerow.settings import Settings
from hedgerow_services.runtime.operations import backup

# The one preset whose forecasts no release may change.
PAPER = {"preset": "paper"}
SENT = {kind: getattr(events, kind)(600, streams=4) for kind in ("trades", "answers", "advice")}


def send(deployment, start, stop):
    """With one event twice, so that the ids which were seen must survive too."""
    for kind, supply in SENT.items():
        deployment.send(kind, [*supply[start:stop], supply[0]], events.stream_of(kind))


def verify(deployment, count, repeats):
    refused = 0
    for kind, supply in SENT.items():
        expected = events.embedded(kind, supply[:count], Settings(**PAPER))
        found = deployment.read(DOMAINS[kind].topics[-1], len(expected), seconds=400)
        found = events.by_stream(kind, found)
        assert [forecast["id"] for forecast in found] == [forecast["id"] for forecast in expected]
        numbers = [forecast["forecast"] for forecast in expected]
        assert [forecast["forecast"] for forecast in found] == pytest.approx(numbers, abs=1e-8)
        refused += count + repeats - len(expected)
    origins = [tuple(reject["origin"].values()) for reject in deployment.read("rejects", refused)]
    assert len(set(origins)) == len(origins) == refused


def test_an_upgrade_loses_and_repeats_nothing(deploy, tmp_path):
    deployment, file = deploy(**PAPER), tmp_path / "state.zip"
    released = released_command()
    old = dict(deployment.serve(command=released).services)
    send(deployment, 0, 100)
    verify(deployment, 100, repeats=1)
    wait_until(lambda: len(deployment.store.keys(f"{deployment.config.prefix}.*")) == 12)
    subprocess.run([*released, "snapshot", file], env=deployment.command_environment, check=True)

    # The aggregator stops cleanly, and leaves old batches unread.
    deployment.stop("aggregator")
    send(deployment, 100, 200)
    batches = len(deployment.records("vol-advice"))
    deployment.serve("aggregator")
    # The pool's successor is ready while the old one still runs, as a rolling update needs.
    deployment.serve("expert-pool")
    send(deployment, 200, 300)
    deployment.records("vol-advice", batches + 1)
    assert old["expert-pool"].stop() == 0
    # The first service is killed at work.
    send(deployment, 300, 400)
    old["iv"].kill()
    deployment.serve("iv")
    send(deployment, 400, 500)
    verify(deployment, 500, repeats=5)

    deployment.stop()
    backup.restore(deployment.config, file, accept_gap=False)
    send(deployment.serve(), 500, 600)
    verify(deployment, 600, repeats=6)
