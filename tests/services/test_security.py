"""SASL and TLS for Kafka, and a password and TLS for Redis, against real servers."""

import subprocess

import pyarrow as pa
import pytest
from kafka.admin import UserScramCredentialUpsertion
from msgspec.structs import replace
from servers.commands import LOOPBACK, tool
from tests.services import events
from tests.services.deployment import Deployment
from tests.services.processes import free_port, kafka_server, redis_server, wait_until

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import admin, ensure_topics
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.operations.weights import stored_weights

KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-test-phrase", "redis-test-phrase"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Each service logs in to Kafka in another way."""
    folder = tmp_path_factory.mktemp("secured")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext"
    files = ["-keyout", key, "-out", certificate]
    command = [tool("openssl"), *request.split(), f"subjectAltName=IP:{LOOPBACK}", *files]
    subprocess.run(command, check=True, capture_output=True)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())

    sasl, mutual, redis_port = free_port(), free_port(), free_port()
    ports = {"SASL_SSL": sasl, "SSL": mutual, "CONTROLLER": free_port()}
    modules = "org.apache.kafka.common.security"
    kafka = kafka_server(
        folder / "kafka",
        sasl,
        {
            "listeners": ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in ports.items()),
            "controller.quorum.voters": f"1@{LOOPBACK}:{ports['CONTROLLER']}",
            "listener.security.protocol.map": "SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "both.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_tester="{KAFKA_PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            ),
        },
    )
    tls = f"--port 0 --tls-port {redis_port} --tls-auth-clients no --requirepass {REDIS_PASSWORD}"
    pair = ["--tls-cert-file", str(certificate), "--tls-key-file", str(key)]
    redis = redis_server(folder / "redis", redis_port, [*tls.split(), *pair])
    options = {
        "kafka_tls": "true",
        "kafka_ca_file": certificate,
        "kafka_sasl": "PLAIN",
        "kafka_username": "tester",
        "kafka_password": KAFKA_PASSWORD,
        "redis": f"rediss://{redis.address}",
        "redis_ca_file": certificate,
        "redis_password": REDIS_PASSWORD,
    }
    with kafka, redis, Deployment(folder, kafka.wait(), redis.wait(), **options) as deployment:
        by_certificate = dict.fromkeys(["kafka_sasl", "kafka_username", "kafka_password"], "") | {
            "kafka": f"{LOOPBACK}:{mutual}",
            "kafka_cert_file": certificate,
            "kafka_key_file": key,
        }
        with admin(deployment.config) as client:
            login = UserScramCredentialUpsertion("tester", "SCRAM-SHA-512", KAFKA_PASSWORD)
            client.alter_user_scram_credentials([login])
        deployment.serve("iv", **by_certificate)
        deployment.serve("expert-pool", kafka_sasl="SCRAM-SHA-512")
        yield deployment.serve("aggregator")


def test_the_pipeline_runs_by_certificate_scram_and_plain_and_logs_no_secret(secured):
    sent = [event | {"underlying": "S"} for event in events.trades(100)]
    expected = events.embedded("trades", sent)
    secured.send("trades", sent, "S")
    assert events.by_stream("trades", secured.read("vol-forecasts", len(expected))) == expected
    assert len(secured.replay("trades", pa.table(events.batch_of("trades", sent)))[0]) > 90
    wait_until(lambda: secured.store.dbsize() == 12)
    logs = "".join(process.log() for process in secured.services.values())
    assert KAFKA_PASSWORD not in logs
    assert REDIS_PASSWORD not in logs


@pytest.mark.parametrize("mistake", [{"kafka_password": "wrong-phrase"}, {"kafka_ca_file": None}])
def test_kafka_is_not_used_with_a_wrong_password_or_an_unknown_certificate(secured, mistake):
    with pytest.raises(InputError, match="cannot use Kafka") as refused:
        ensure_topics(replace(secured.config, **mistake), seconds=2)
    assert "phrase" not in str(refused.value)


@pytest.mark.parametrize("mistake", [{"redis_password": "wrong-phrase"}, {"redis_ca_file": None}])
def test_nor_is_redis(secured, mistake):
    with pytest.raises(InputError, match="cannot use Redis") as refused:
        stored_weights(replace(secured.config, **mistake), "S", "trades")
    assert "phrase" not in str(refused.value)


@pytest.mark.parametrize(
    ("variables", "cure"),
    [
        ({"HEDGEROW_KAFKA_CA_FILE": "ca.pem"}, "HEDGEROW_KAFKA_TLS=true"),
        ({"HEDGEROW_KAFKA_PASSWORD": "a-phrase"}, "set all of"),
        ({"HEDGEROW_REDIS_CA_FILE": "ca.pem"}, "rediss://"),
        ({"HEDGEROW_KAFKA": "kafka://me:a-phrase@broker:9092"}, "HOST:PORT"),
        ({"HEDGEROW_PARTITIONS": "many"}, "HEDGEROW_PARTITIONS: Expected `int`"),
    ],
)
def test_half_a_setting_is_refused(variables, cure):
    with pytest.raises(InputError, match=cure) as refused:
        load_config(variables)
    assert "phrase" not in str(refused.value)


def test_the_defaults_stay_on_loopback_and_print_no_secret():
    config = load_config({"HEDGEROW_REDIS": "redis://:a-phrase@127.0.0.1"})
    assert config.host == LOOPBACK
    assert "phrase" not in repr(config)
