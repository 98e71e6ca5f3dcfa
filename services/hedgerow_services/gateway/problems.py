"""Errors as JSON, and the counting of requests."""

import time
from collections.abc import Sequence
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter, Histogram

from hedgerow_services.runtime.broker.publisher import Unavailable

API = "/v1/"

REQUESTS = Counter("hedgerow_gateway_requests", "Requests answered", ["route", "status"])
SECONDS = Histogram("hedgerow_gateway_seconds", "The time taken to answer a post", ["route"])


class Rejection(msgspec.Struct):
    """An event that will not be learned."""

    index: Annotated[int, msgspec.Meta(description="The event's place in the body, from 0")]
    reason: str
    detail: str


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request failed."""

    reason: str
    detail: str
    problems: list[Rejection] = []


class Refused(Exception):
    def __init__(
        self, status: int, reason: str, detail: str, problems: Sequence[Rejection] = ()
    ) -> None:
        self.status, self.problem = status, Problem(reason, detail, list(problems))

    def response(self) -> web.Response:
        response = json_response(self.problem, self.status)
        if self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def json_response(content: object, status: int = 200) -> web.Response:
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return web.Response(body=body, status=status, content_type="application/json")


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
