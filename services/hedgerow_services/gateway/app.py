"""The gateway's routes, and its life as a process."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import Domain
from hedgerow.engine.replies import Reject
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.access import CALLER, Access, Caller
from hedgerow_services.gateway.bodies import JSON, JSON_LINES, Bodies, read_options
from hedgerow_services.gateway.following import Followers
from hedgerow_services.gateway.openapi import documentation_routes
from hedgerow_services.gateway.posting import Post, PostOptions, Receipt, split
from hedgerow_services.gateway.problems import Refused, Rejection, answering, json_response
from hedgerow_services.gateway.replies import Reply, ReplyRouter
from hedgerow_services.gateway.routes import AskRoute, ask_routes, followed
from hedgerow_services.gateway.streams import StreamRoutes
from hedgerow_services.runtime.broker.publisher import ProducerRecord, Publisher
from hedgerow_services.runtime.broker.tails import Tail
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.logs import start_logging
from hedgerow_services.runtime.metrics import count_unread
from hedgerow_services.runtime.records import MAX_EVENT_BYTES
from hedgerow_services.runtime.steps import wide_asks
from hedgerow_services.runtime.topics import partition_of

PORT = 8080


class Gateway:
    def __init__(self, config: Config) -> None:
        self._access, self._bodies = Access(config), Bodies()
        self._publisher = Publisher(config)
        self._tails = {topic: Tail(self._publisher, topic) for topic in followed()}
        self._router = ReplyRouter(self._publisher, self._tails)
        self._bulk = ThreadPoolExecutor(1)
        self._followers = {
            topic: Followers(self._publisher, topic, tail) for topic, tail in self._tails.items()
        }
        self._following = 0

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[answering, self._access.admitting], handler_args={"auto_decompress": False}
        )
        app.add_routes(web.post(f"/v1/{d.name}", partial(self._post, d)) for d in DOMAINS.values())
        app.add_routes(web.post(route.path, partial(self._ask, route)) for route in ask_routes())
        app.add_routes(
            web.get(f"/v1/{topic}", partial(self._follow, topic), allow_head=False)
            for topic in self._followers
        )
        app.add_routes(
            web.get(f"/{p.__name__}", p) for p in (self.metrics, self.health, self.ready)
        )
        app.add_routes(StreamRoutes(self._publisher, self._bodies).routes())
        app.add_routes(documentation_routes(self._access.has_tokens))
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

    async def _post(self, domain: Domain, request: web.Request) -> web.Response:
        caller, options = request[CALLER], read_options(request, PostOptions)
        caller.check_writes()
        if options.wait and not domain.replayable:
            raise Refused(400, "malformed", f"{domain.name} have no forecasts to wait for")
        async with self._bodies.read(request, limits.BODY_BYTES, JSON, JSON_LINES) as body:
            partitions, is_lines = self._publisher.partitions, request.content_type == JSON_LINES

            def prepare() -> Post:
                post = Post(domain, split(body, is_lines), partitions)
                if not options.wait:
                    post.check()
                return post

            # A large body would hold up the asks.
            is_large = len(body) > limits.SMALL_BODY_BYTES
            post = await asyncio.wrap_future(self._bulk.submit(prepare)) if is_large else prepare()
            if not options.wait:
                post.refuse_if_useless()
            caller.check_streams(post.streams)
            if options.wait:
                receipt = await self._learn(post, options.retry)
            else:
                await self._publisher.publish(post.records)
                receipt = post.receipt()
        # A single event travels as it came, and its service counts its fields.
        if receipt.events > 1:
            count_unread(domain.topics[0], post.unread)
        return json_response(receipt, 200 if options.wait else 202)

    async def _learn(self, post: Post, is_retry: bool) -> Receipt:
        wide = wide_asks(post.domain.name, post.batch).sum()
        if len(post.batch) > limits.AWAITED_EVENTS or wide > limits.AWAITED_WIDE_ASKS:
            most = f"{limits.AWAITED_EVENTS:,} events, of which {limits.AWAITED_WIDE_ASKS}"
            raise Refused(413, "too large", f"`wait` is for {most} may ask many things at once")
        if not post.records:
            return post.receipt()
        topic, amends = post.domain.topics[-1], "amend" in post.batch["kind"].to_pylist()
        replies = await self._router.exchange(post.records, post.places, topic, amends=amends)
        if is_retry:
            await self._router.recover(post, replies)
        rejects = {at: reply for at, reply in enumerate(replies) if isinstance(reply, Reject)}
        post.problems = {at: Rejection(at, r.reason, r.detail) for at, r in rejects.items()}
        forecasts = [msgspec.Raw(reply) if isinstance(reply, bytes) else None for reply in replies]
        return msgspec.structs.replace(post.receipt(), forecasts=forecasts)

    async def _ask(self, route: AskRoute, request: web.Request) -> web.Response:
        async with self._bodies.read(request, MAX_EVENT_BYTES, JSON) as body:
            event, id, own_id = route.event(body)
            reply = await self._reply(route, request[CALLER], event, id)
        if isinstance(reply, Reject):
            raise Refused(422, reply.reason, reply.detail)
        answer = msgspec.json.decode(reply)
        if answer.get("status") == "refused":
            raise Refused(422, "refused", answer["error"])
        if unknown := route.ask.unknown and route.ask.unknown(answer):
            raise Refused(404, "unknown", unknown)
        return json_response(answer | {"id": own_id} if id else reply)

    async def _reply(self, route: AskRoute, caller: Caller, event: bytes, id: str | None) -> Reply:
        partitions = self._publisher.partitions
        exchange = partial(
            self._router.exchange, reply_topic=route.reply_topic, id=id, seconds=route.seconds
        )
        if route.domain is None:
            key = id or ""
            record = ProducerRecord("programs", partition_of(key, partitions), key.encode(), event)
            return (await exchange([record], [[0]]))[0]
        post = Post(route.domain, [event], partitions)
        post.refuse_if_useless()
        caller.check_streams(post.streams)
        if any(post.batch[name].null_count == 0 for name in route.domain.holds):
            caller.check_writes()
        replies = await exchange(post.records, post.places)
        await self._router.recover(post, replies)
        return replies[0]

    async def _follow(self, topic: str, request: web.Request) -> web.StreamResponse:
        if self._following >= limits.FOLLOWERS:
            raise Refused(429, "too many requests", f"the limit is {limits.FOLLOWERS} followers")
        self._following += 1
        try:
            return await self._followers[topic].serve(request)
        finally:
            self._following -= 1


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp would log a broken request with its bytes, which can name a student."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


def _load_checks() -> None:
    """Now, so that no caller waits for their kernels."""
    for domain in DOMAINS.values():
        Post(domain, [msgspec.json.encode(event) for event in domain.examples], 1).check()


def main(config: Config) -> None:
    app = Gateway(config).application()
    start_logging("gateway")
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    _load_checks()
    gc.freeze()
    web.run_app(
        app,
        host=config.host,
        port=PORT if config.port is None else config.port,
        keepalive_timeout=limits.HEADER_SECONDS,
        shutdown_timeout=5,
        access_log=None,
        print=None,
    )
