"""Each container's command and environment start the real program, without an engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from servers.commands import tool
from tests.deployment.hosting import Host, ask_gateway, query, wait_for_the_feed
from tests.deployment.manifests import SERVICES, SYSTEMS
from tests.services.processes import wait_until

from hedgerow_services.runtime.config import Config


@pytest.fixture(scope="module", params=SYSTEMS)
def host(request, tmp_path_factory):
    with Host(SYSTEMS[request.param](), tmp_path_factory.mktemp(request.param)) as host:
        yield host.start()


def test_the_services_read_every_variable_and_listen_beyond_their_container(host):
    known = {f"HEDGEROW_{name.upper()}" for name in Config.__struct_fields__}
    for name in SERVICES:
        assert host.containers[name].environment.keys() <= known
        assert host.containers[name].environment["HEDGEROW_HOST"] == "0.0.0.0"


def test_prometheus_scrapes_each_service_and_sees_the_feed_pass_through(host):
    prometheus = host.processes["prometheus"]
    wait_for_the_feed(prometheus)

    def answering():
        return {labels["service"] for labels, _ in query(prometheus, "up == 1")}

    wait_until(lambda: answering() == set(SERVICES))


def test_the_gateway_takes_the_token_and_answers_an_ask(host):
    assert 0 < ask_gateway(host.processes["gateway"])["forecast"] < 1


def test_the_servers_keep_their_data_in_volumes(host):
    for name, file in {"kafka": "meta.properties", "prometheus": "wal"}.items():
        (volume,) = host.containers[name].volumes
        assert list(Path(host.local(volume)).rglob(file))
    # Redis's image works in /data.
    assert host.containers["redis"].volumes == ["/data"]
    assert list(host.folder.glob("appendonly*"))


def test_health_checks_and_probes_pass_and_fail_with_their_programs(host):
    """The last test, since it stops the services."""
    folders = [Path(sys.executable).parent, Path(tool("redis-server")).resolve().parent]
    path = os.pathsep.join([*map(str, folders), os.defpath])

    def is_healthy(name):
        container, process = host.containers[name], host.processes[name]
        if container.check:
            program, *arguments = map(host.local, container.check)
            command, variables = (
                [shutil.which(program, path=path), *arguments],
                host.environment(name),
            )
            return subprocess.run(command, env=variables, capture_output=True).returncode == 0
        assert {host.ports[port] for port, _ in container.pages} <= {process.port}
        return all(process.get(page) for _, page in container.pages)

    for name in host.processes:
        wait_until(lambda name=name: is_healthy(name), 30, f"{name}'s health")
    for name in SERVICES:
        assert host.processes[name].stop() == 0, host.processes[name].log()[-2000:]
        assert not is_healthy(name)
