import pytest
from tests.deployment.manifests import COMPOSE_VARIABLES, SERVICES, compose, compose_config


def test_it_has_the_services_and_their_servers():
    assert compose().keys() == {*SERVICES, "kafka", "redis", "prometheus", "grafana"}


def test_the_services_share_one_image_that_is_built_and_never_pulled():
    ours = [compose()[name] for name in SERVICES]
    assert {(each["image"], each["pull_policy"]) for each in ours} == {("hedgerow", "never")}
    assert sum("build" in each for each in ours) == 1


def test_ports_are_published_on_loopback_only():
    ports = [port for service in compose().values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not any("network_mode" in service for service in compose().values())


@pytest.mark.parametrize("secret", COMPOSE_VARIABLES)
def test_there_is_no_default_secret(secret):
    done = compose_config(COMPOSE_VARIABLES | {secret: ""})
    assert done.returncode != 0
    assert secret in done.stderr


def test_each_container_is_restricted_checked_and_restarted():
    for service in compose().values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"


def test_the_broker_tells_the_host_the_port_that_is_published():
    kafka = compose()["kafka"]
    (port,) = kafka["ports"]
    assert f"HOST://0.0.0.0:{port['target']}" in kafka["environment"]["KAFKA_LISTENERS"]
    advertised = kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"HOST://127.0.0.1:{port['published']}" in advertised
