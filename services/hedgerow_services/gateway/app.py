"""The gateway's routes, and its life as a process."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hedgerow.domains import DOMAINS
from hedgerow.errors import InputError
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.asking import Asker
from hedgerow_services.gateway.asks import ASKS, REPLIES, Ask
from hedgerow_services.gateway.bodies import JSON, JSON_LINES, Bodies
from hedgerow_services.gateway.following import Followers
from hedgerow_services.gateway.guards import Guards, answering, is_loopback
from hedgerow_services.gateway.openapi import documentation_routes
from hedgerow_services.gateway.posting import Receipt, letters_for, split
from hedgerow_services.gateway.problems import Refused, json_response
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher
from hedgerow_services.runtime.broker.tails import Tail
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.logs import start_logging
from hedgerow_services.runtime.records import MAX_EVENT_BYTES

PORT = 8080
_BULK_BYTES = 64 << 10


class Gateway:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._guards, self._bodies = Guards(config), Bodies()
        self._publisher = Publisher(config)
        self._tails = {topic: Tail(self._publisher, topic) for topic in REPLIES}
        self._asker = Asker(self._publisher, self._tails)
        self._bulk = ThreadPoolExecutor(1)
        self._followers = {topic: Followers(tail) for topic, tail in self._tails.items()}

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[answering, self._guards.admitting], handler_args={"auto_decompress": False}
        )
        app.add_routes(web.post(f"/v1/{kind}", partial(self._post, kind)) for kind in DOMAINS)
        app.add_routes(web.post(ask.path, partial(self._ask, ask)) for ask in ASKS)
        app.add_routes(
            web.get(f"/v1/{topic}", partial(self._follow, topic), allow_head=False)
            for topic in REPLIES
        )
        app.add_routes(
            web.get(f"/{p.__name__}", p) for p in (self.metrics, self.health, self.ready)
        )
        app.add_routes(documentation_routes(has_token=bool(self._config.token)))
        app.cleanup_ctx.append(self._connection)
        return app

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(self, _: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(self, _: web.Request) -> web.Response:
        return web.Response(text=f"ready, with {self._publisher.partitions} partitions\n")

    async def _connection(self, _: web.Application) -> AsyncIterator[None]:
        async with self._publisher.connecting():
            yield
            await asyncio.gather(*(tail.close() for tail in self._tails.values()))

    async def _post(self, kind: str, request: web.Request) -> web.Response:
        async with self._bodies.read(request, limits.BODY_BYTES, JSON, JSON_LINES) as body:
            partitions, is_lines = self._publisher.partitions, request.content_type == JSON_LINES

            def prepare() -> tuple[list[ProducerRecord], Receipt]:
                return letters_for(kind, split(body, is_lines), partitions)

            # A large body would hold up the asks.
            if len(body) > _BULK_BYTES:
                letters, receipt = await asyncio.wrap_future(self._bulk.submit(prepare))
            else:
                letters, receipt = prepare()
            await self._publisher.publish(letters)
        return json_response(receipt, 202)

    async def _ask(self, ask: Ask, request: web.Request) -> web.Response:
        async with self._bodies.read(request, MAX_EVENT_BYTES, JSON) as body:
            return json_response(await self._asker.ask(ask, body))

    async def _follow(self, topic: str, request: web.Request) -> web.StreamResponse:
        if sum(len(followers.all) for followers in self._followers.values()) >= limits.FOLLOWERS:
            raise Refused(429, "too many requests", f"the limit is {limits.FOLLOWERS} followers")
        return await self._followers[topic].serve(request)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp would log a broken request with its bytes, which can name a student."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def main(config: Config) -> None:
    if not (config.token or "").strip() and (config.token or not is_loopback(config.host)):
        raise InputError(f"the gateway will not listen on {config.host} without HEDGEROW_TOKEN")
    start_logging("gateway")
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    app = Gateway(config).application()
    gc.freeze()
    port = PORT if config.port is None else config.port
    web.run_app(app, host=config.host, port=port, access_log=None, print=None, shutdown_timeout=5)
