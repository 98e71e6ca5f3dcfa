"""Where the servers are and how to use them, from HEDGEROW_* environment variables."""

import logging
import os
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError
from hedgerow.settings import Settings, parse_settings
from hedgerow_services.runtime.oauth import AsyncTokens, Tokens


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """Each field is read from the variable HEDGEROW_<FIELD>. See docs/topics.md."""

    kafka: str = "127.0.0.1:9092"
    kafka_tls: bool = False
    kafka_ca_file: str | None = None
    kafka_cert_file: str | None = None
    kafka_key_file: str | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_token_source: str | None = None
    kafka_scope: str | None = None

    redis: str = "127.0.0.1:6379"
    redis_password: str | None = None
    redis_ca_file: str | None = None

    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.-]{1,100}$")] = "hedgerow"
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 8
    replication: Annotated[int, Meta(ge=1, le=100)] | None = None
    retention_days: Annotated[float, Meta(gt=0, le=1e6)] = 7

    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    session_seconds: Annotated[float, Meta(ge=1, le=300)] = 10
    checkpoint_seconds: Annotated[float, Meta(gt=0, le=3600)] = 5
    partition_streams: Annotated[int, Meta(ge=1)] | None = None
    abandoned_days: Annotated[int, Meta(ge=0)] = 180
    metric_streams: Annotated[int, Meta(ge=0)] = 100

    token: str | None = None
    tokens: str | None = None
    request_rate: Annotated[float, Meta(ge=1)] = 2000
    timeout_seconds: Annotated[float, Meta(gt=0, le=300)] = 10

    preset: str = "default"
    set: str = ""
    experts: str = ""

    def __repr__(self) -> str:
        # The other fields may hold passwords.
        return f"Config(kafka={self.kafka!r}, prefix={self.prefix!r})"

    def topic(self, name: str) -> str:
        """The full name of a topic or a consumer group."""
        return f"{self.prefix}.{name}"

    def settings(self) -> Settings:
        """The settings of the streams that have no opening record."""
        pairs = [item.partition("=") for item in self.set.split()]
        return parse_settings(self.preset, {name: value for name, _, value in pairs})

    def kafka_options(self) -> dict[str, Any]:
        """The address and credentials, for kafka-python."""
        options: dict[str, Any] = {"bootstrap_servers": self.kafka.replace(",", " ").split()}
        options["security_protocol"] = "SSL" if self.kafka_tls else "PLAINTEXT"
        if self.kafka_tls:
            options["ssl_context"] = self._kafka_context()
        if self.kafka_sasl:
            options["security_protocol"] = f"SASL_{options['security_protocol']}"
            options["sasl_mechanism"] = self.kafka_sasl
            options["sasl_plain_username"] = self.kafka_username
            options["sasl_plain_password"] = self.kafka_password
        if self.kafka_token_source:
            options["sasl_oauth_token_provider"] = _tokens(self)
        return options

    def aiokafka_options(self) -> dict[str, Any]:
        options = self.kafka_options()
        if self.kafka_token_source:
            options["sasl_oauth_token_provider"] = AsyncTokens(_tokens(self))
        return options

    def librdkafka_options(self) -> dict[str, Any]:
        options = {
            "bootstrap.servers": ",".join(self.kafka.replace(",", " ").split()),
            "security.protocol": self.kafka_options()["security_protocol"],
            "ssl.ca.location": self.kafka_ca_file,
            "ssl.certificate.location": self.kafka_cert_file,
            "ssl.key.location": self.kafka_key_file or self.kafka_cert_file,
            "sasl.mechanism": self.kafka_sasl,
            "sasl.username": self.kafka_username,
            "sasl.password": self.kafka_password,
            "oauth_cb": _tokens(self).with_expiry if self.kafka_token_source else None,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            # Its errors reach us as exceptions; it would also print each failed attempt.
            "log_level": 0,
            "logger": logging.getLogger("librdkafka"),
        }
        return {name: value for name, value in options.items() if value is not None}

    def _kafka_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file)
            if self.kafka_cert_file:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
        except OSError as error:
            raise InputError(f"cannot load the HEDGEROW_KAFKA_*_FILE files: {error}") from error
        return context


@cache
def _tokens(config: Config) -> Tokens:
    login = config.kafka_username, config.kafka_password
    tokens = Tokens(config.kafka_token_source or "", *login, config.kafka_scope)
    try:
        tokens.token()
    except OSError as error:
        raise InputError(f"cannot get a token from HEDGEROW_KAFKA_TOKEN_SOURCE: {error}") from None
    return tokens


def describe_settings(settings: Settings) -> str:
    """
    >>> describe_settings(Settings(rule="aa"))
    'preset=default rule=aa'
    """
    named = {"preset": settings.preset} | settings.named()
    return " ".join(f"{name}={value}" for name, value in named.items())


def load_config(environment: Mapping[str, str] = os.environ, **overrides: object) -> Config:
    """The environment's configuration. An override of `None` is no override.

    >>> load_config({"HEDGEROW_PARTITIONS": "4"}, kafka="broker:9092").partitions
    4
    """
    given = {name: environment.get(f"HEDGEROW_{name.upper()}") for name in Config.__struct_fields__}
    fields: dict[str, object] = {name: value for name, value in given.items() if value}
    fields |= {name: value for name, value in overrides.items() if value is not None}
    try:
        config = msgspec.convert(fields, Config, strict=False)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).rpartition(" - at `$.")
        raise InputError(f"HEDGEROW_{name.rstrip('`').upper()}: {problem}") from None
    _check(config)
    return config


def _check(config: Config) -> None:
    """Half a security setting would otherwise connect in the clear, or as nobody."""
    if (config.kafka_ca_file or config.kafka_cert_file) and not config.kafka_tls:
        raise InputError("a Kafka certificate is given, so set HEDGEROW_KAFKA_TLS=true")
    login = (config.kafka_sasl, config.kafka_username, config.kafka_password)
    source = urlsplit(config.kafka_token_source or "")
    if (config.kafka_sasl == "OAUTHBEARER") != bool(config.kafka_token_source):
        raise InputError("set both HEDGEROW_KAFKA_SASL=OAUTHBEARER and _TOKEN_SOURCE, or neither")
    if source.scheme not in ("", "https") and source.hostname not in ("127.0.0.1", "localhost"):
        raise InputError("HEDGEROW_KAFKA_TOKEN_SOURCE must be a file, or an https:// URL")
    is_token_file = source.path and not source.scheme
    if any(login) and not all(login) and not is_token_file:
        raise InputError("set all of HEDGEROW_KAFKA_SASL, _USERNAME and _PASSWORD, or none")
    if config.redis_ca_file and not config.redis.startswith("rediss://"):
        raise InputError("a Redis certificate is given, so begin HEDGEROW_REDIS with rediss://")
    for address in config.kafka.replace(",", " ").split() or [""]:
        if "@" in address or "/" in address or not address.rpartition(":")[2].isdigit():
            raise InputError("the Kafka address must be HOST:PORT, or several with commas")
