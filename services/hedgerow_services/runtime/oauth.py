"""Tokens for Kafka's OAUTHBEARER login: from a file, or by OAuth's client credentials grant."""

import asyncio
import base64
import json
import time
import urllib.request
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import aiokafka.abc
import kafka.net.sasl.oauth

_UNKNOWN_LIFE_SECONDS = 60


class Tokens(kafka.net.sasl.oauth.AbstractTokenProvider):
    """`source` is a file's path or a token endpoint's URL. Half of a token's life is used."""

    def __init__(self, source: str, client: str | None, secret: str | None, scope: str | None):
        self._source, self._scope = source, scope
        self._login = f"{quote_plus(client or '')}:{quote_plus(secret or '')}".encode()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        if (now := time.time()) >= self._renew_at:
            self._token, seconds = self._request() if "://" in self._source else self._read()
            self._renew_at, self._expires_at = now + seconds / 2, now + seconds
        return self._token

    def with_expiry(self, _: object) -> tuple[str, float]:
        """As librdkafka asks for it."""
        return self.token(), self._expires_at

    def _read(self) -> tuple[str, float]:
        return Path(self._source).read_text().strip(), _UNKNOWN_LIFE_SECONDS

    def _request(self) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"} | (
            {"scope": self._scope} if self._scope else {}
        )
        request = urllib.request.Request(self._source, urlencode(form).encode())
        login = base64.b64encode(self._login).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
        with urllib.request.urlopen(request, timeout=10) as reply:
            try:
                granted = json.load(reply)
                seconds = float(granted.get("expires_in", _UNKNOWN_LIFE_SECONDS))
                return granted["access_token"], seconds
            except (ValueError, KeyError, AttributeError):
                raise OSError("the reply holds no access_token") from None


class AsyncTokens(aiokafka.abc.AbstractTokenProvider):
    """The same, as aiokafka asks for it."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        return await asyncio.to_thread(self._tokens.token)
