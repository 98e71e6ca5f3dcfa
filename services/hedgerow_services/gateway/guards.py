"""What every request passes through: who may call, how often, and the counting."""

import hmac
import ipaddress
import time

from aiohttp import web
from aiohttp.typedefs import Handler
from aiolimiter import AsyncLimiter
from prometheus_client import Counter, Histogram

from hedgerow_services.gateway.problems import Refused
from hedgerow_services.runtime.broker.publisher import Unavailable
from hedgerow_services.runtime.config import Config

API = "/v1/"

REQUESTS = Counter("hedgerow_gateway_requests", "Requests answered", ["route", "status"])
SECONDS = Histogram("hedgerow_gateway_seconds", "The time taken to answer a post", ["route"])


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@web.middleware
async def answering(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Gives every failure its status and a JSON body, and counts the API's requests."""
    start = time.perf_counter()
    try:
        response = await handler(request)
    except Refused as refusal:
        response = refusal.response()
    except Unavailable as error:
        response = Refused(
            503, "unavailable", f"{error}; send it again with the same ids"
        ).response()
    except web.HTTPClientError as error:
        response = Refused(error.status, error.reason.lower(), "see /docs for the API").response()
        response.headers.update({k: v for k, v in error.headers.items() if k == "Allow"})
    resource = request.match_info.route.resource
    if resource and resource.canonical.startswith(API):
        REQUESTS.labels(resource.canonical, response.status).inc()
        if request.method == "POST":
            SECONDS.labels(resource.canonical).observe(time.perf_counter() - start)
    return response


class Guards:
    def __init__(self, config: Config) -> None:
        self._token = config.token
        self._rate = AsyncLimiter(config.request_rate, 1)

    @web.middleware
    async def admitting(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.path.startswith(API):
            return await handler(request)
        self._check_caller(request)
        if not self._rate.has_capacity():
            raise Refused(
                429, "too many requests", f"the limit is {self._rate.max_rate:g} a second"
            )
        await self._rate.acquire()
        return await handler(request)

    def _check_caller(self, request: web.Request) -> None:
        if self._token:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            given, wanted = (text.encode(errors="surrogateescape") for text in (token, self._token))
            if not (
                hmac.compare_digest(given.strip(), wanted.strip()) and scheme.lower() == "bearer"
            ):
                raise Refused(401, "unauthorized", "send Authorization: Bearer TOKEN")
        # A web page can reach loopback through a name of its own, and then read the replies.
        elif not is_loopback(_host_of(request)):
            raise Refused(403, "forbidden", "with no HEDGEROW_TOKEN, the Host must be loopback")


def _host_of(request: web.Request) -> str:
    try:
        return request.url.host or ""
    except ValueError:
        return ""
