"""SASL and TLS for Kafka, and a password and TLS for Redis, against real servers."""

import asyncio
import json
import subprocess
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from confluent_kafka import Uuid
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)
from msgspec.structs import replace
from servers.commands import LOOPBACK, tool
from tests.services import events
from tests.services.deployment import Deployment
from tests.services.processes import free_port, kafka_server, redis_server, wait_until

from hedgerow.errors import InputError
from hedgerow_services.runtime.broker.admin import TopicSet, _id_text, admin, ensure_topics
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.operations.weights import stored_weights

KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-test-phrase", "redis-test-phrase"
RIGHTS = [
    *(("tester", "TOPIC", "secured.", operation) for operation in ("READ", "WRITE", "CREATE")),
    ("tester", "GROUP", "secured.", "READ"),
    ("tester", "TRANSACTIONAL_ID", "secured.", "WRITE"),
    *(("feed", "TOPIC", "secured.quotes", operation) for operation in ("READ", "WRITE")),
]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Each service logs in to Kafka in another way. `tester` has only the documented rights."""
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
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:CN=test;User:ANONYMOUS",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f"{modules}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{modules}.plain.PlainLoginModule required user_tester="{KAFKA_PASSWORD}" '
                f'user_feed="{KAFKA_PASSWORD}";'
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
        "prefix": "secured",
        "kafka_tls": "true",
        "kafka_ca_file": certificate,
        "kafka_sasl": "PLAIN",
        "kafka_username": "tester",
        "kafka_password": KAFKA_PASSWORD,
        "redis": f"rediss://{redis.address}",
        "redis_ca_file": certificate,
        "redis_password": REDIS_PASSWORD,
    }
    by_certificate = dict.fromkeys(["kafka_sasl", "kafka_username", "kafka_password"], "") | {
        "kafka": f"{LOOPBACK}:{mutual}",
        "kafka_cert_file": certificate,
        "kafka_key_file": key,
    }
    with kafka, redis, token_endpoint() as url:
        kafka.wait()
        given = {f"HEDGEROW_{k.upper()}": str(v) for k, v in (options | by_certificate).items()}
        with admin(load_config(given), 60) as client:
            login = UserScramCredentialUpsertion("tester", "SCRAM-SHA-512", KAFKA_PASSWORD)
            client.alter_user_scram_credentials([login])
            assert not client.create_acls([acl(*right) for right in RIGHTS])["failed"]
        with Deployment(folder, kafka, redis.wait(), **options) as deployment:
            deployment.serve("iv", **by_certificate)
            deployment.serve("expert-pool", kafka_sasl="SCRAM-SHA-512")
            yield deployment.serve("aggregator", kafka_sasl="OAUTHBEARER", kafka_token_source=url)


def acl(user, resource, name, operation):
    pattern = ResourcePattern(ResourceType[resource], name, ACLResourcePatternType.PREFIXED)
    return ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)


def token():
    """Unsigned, which is what a broker accepts when it is given no keys."""
    parts = [{"alg": "none"}, {"sub": "tester", "iat": int(time.time()) - 5, "exp": 2**32}]
    return "".join(
        f"{urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip('=')}." for p in parts
    )


@contextmanager
def token_endpoint():
    class Granting(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            login = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
            is_good = (form, login) == (
                b"grant_type=client_credentials",
                f"tester:{KAFKA_PASSWORD}",
            )
            self.send_response(200 if is_good else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token(), "expires_in": 8}).encode())

    with ThreadingHTTPServer((LOOPBACK, 0), Granting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}/token"
        server.shutdown()


def test_a_token_may_come_from_a_file(secured, tmp_path):
    (file := tmp_path / "token").write_text(token() + "\n")
    login = {"kafka_username": None, "kafka_password": None, "kafka_token_source": str(file)}
    assert ensure_topics(replace(secured.config, kafka_sasl="OAUTHBEARER", **login)).partitions == 2


def test_a_feed_needs_rights_on_only_its_own_topics(secured):
    async def publish():
        config = replace(secured.config, kafka_username="feed")
        async with Publisher(config).connecting() as publisher, asyncio.timeout(60):
            while not publisher.is_ready():
                await asyncio.sleep(0.1)
            return await publisher.publish([ProducerRecord("quotes", 0, None, b"{}")])

    assert asyncio.run(publish()) == [0]


def test_the_pipeline_runs_by_certificate_scram_and_token_and_logs_no_secret(secured):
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
        ({"HEDGEROW_KAFKA_SASL": "OAUTHBEARER"}, "_TOKEN_SOURCE"),
        (
            {
                "HEDGEROW_KAFKA_SASL": "OAUTHBEARER",
                "HEDGEROW_KAFKA_TOKEN_SOURCE": "http://a.invalid",
            },
            "https://",
        ),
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


def test_a_broker_without_topic_ids_matches_any():
    """Before Kafka 2.8, librdkafka gives the id of zeros."""
    assert _id_text(Uuid(0, 0)) == _id_text(None) == ""
    known = _id_text(Uuid(-1, 1))
    assert TopicSet(1, {"trades": ""}).has("trades", known)
    assert TopicSet(1, {"trades": known}).has("trades", "")
    assert not TopicSet(1, {"trades": known}).has("trades", _id_text(Uuid(1, 1)))
