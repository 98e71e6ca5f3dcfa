"""Who may call, what they may do, and their share of the gateway."""

import hmac
import ipaddress
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from aiolimiter import AsyncLimiter

from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.problems import API, Refused
from hedgerow_services.runtime.config import Config

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class Token(msgspec.Struct, forbid_unknown_fields=True):
    """One of HEDGEROW_TOKENS."""

    token: _Text
    read_only: bool = False
    prefix: _Text = ""


class Caller:
    """Whoever holds one token."""

    def __init__(self, token: Token, rate: float) -> None:
        self.secret = _as_bytes(token.token)
        self.prefix, self._is_read_only = normal_name(token.prefix), token.read_only
        self.rate = AsyncLimiter(rate, 1)
        self.under_way: Counter[str] = Counter()

    def check_writes(self) -> None:
        if self._is_read_only:
            raise Refused(
                403, "forbidden", "the token is read-only, and this would change a stream"
            )

    def check_streams(self, streams: Iterable[str]) -> None:
        for stream in streams if self.prefix else ():
            if not stream.startswith(self.prefix):
                detail = (
                    f"the token is for streams that begin {self.prefix!r}, not {stream[:100]!r}"
                )
                raise Refused(403, "forbidden", detail)


CALLER = web.RequestKey("caller", Caller)


class Access:
    def __init__(self, config: Config) -> None:
        tokens = _tokens(config)
        if not tokens and not _is_loopback(config.host):
            raise InputError(f"the gateway will not listen on {config.host} without HEDGEROW_TOKEN")
        self.has_tokens = bool(tokens)
        self._callers = [Caller(token, config.request_rate) for token in tokens or [Token("")]]

    @web.middleware
    async def admitting(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(API):
            return await handler(request)
        caller = request[CALLER] = self._caller(request)
        if not caller.rate.has_capacity():
            detail = f"the limit is {caller.rate.max_rate:g} a second"
            raise Refused(429, "too many requests", detail)
        await caller.rate.acquire()
        kind = "followers" if request.method == "GET" else "requests"
        most = limits.FOLLOWERS if kind == "followers" else limits.REQUESTS_AT_ONCE
        # Among several tokens, none may take more than half.
        if len(self._callers) > 1 and caller.under_way[kind] >= most // 2:
            raise Refused(429, "too many requests", f"the limit is {most // 2} {kind} for a token")
        caller.under_way[kind] += 1
        try:
            return await handler(request)
        finally:
            caller.under_way[kind] -= 1

    def _caller(self, request: web.Request) -> Caller:
        if not self.has_tokens:
            # A web page can reach loopback through a name of its own, and then read the replies.
            if not _is_loopback(_host_of(request)):
                raise Refused(403, "forbidden", "with no HEDGEROW_TOKEN, the Host must be loopback")
            return self._callers[0]
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        for caller in self._callers if scheme.lower() == "bearer" else ():
            if hmac.compare_digest(_as_bytes(token), caller.secret):
                return caller
        raise Refused(401, "unauthorized", "send Authorization: Bearer TOKEN")


def _tokens(config: Config) -> list[Token]:
    if config.token and not config.token.strip():
        raise InputError("HEDGEROW_TOKEN is blank")
    try:
        tokens = msgspec.json.decode(config.tokens or "[]", type=list[Token])
    except (msgspec.DecodeError, UnicodeError):
        # The error itself could quote a token.
        raise InputError(
            'HEDGEROW_TOKENS must be like [{"token": "...", "read_only": true, "prefix": "acme-"}]'
        ) from None
    tokens += [Token(config.token)] if config.token else []
    if len({_as_bytes(token.token) for token in tokens}) < len(tokens):
        raise InputError("a token is given twice in HEDGEROW_TOKEN and HEDGEROW_TOKENS")
    return tokens


def _as_bytes(token: str) -> bytes:
    return token.encode(errors="surrogateescape").strip()


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_of(request: web.Request) -> str:
    try:
        return request.url.host or ""
    except ValueError:
        return ""
