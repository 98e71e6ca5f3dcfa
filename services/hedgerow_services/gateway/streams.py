"""`hedgerow streams` over HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta

from hedgerow.domains import DOMAINS
from hedgerow.engine.state import file
from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError
from hedgerow_services.gateway import limits
from hedgerow_services.gateway.access import CALLER
from hedgerow_services.gateway.bodies import JSON, Bodies, read_options
from hedgerow_services.gateway.problems import Refused, json_response
from hedgerow_services.runtime.broker.publisher import Publisher
from hedgerow_services.runtime.commands import LiveStream
from hedgerow_services.runtime.operations.streams import CommandFailed, Streams, live_streams

PATH, STATE_FILE = "/v1/streams/{kind}", "application/octet-stream"
_STATUS = {"unknown": 404, "timeout": 504}


class Named(msgspec.Struct, forbid_unknown_fields=True):
    stream: Annotated[str, Meta(min_length=1, description="An underlying, a course or a stream")]


class NewSettings(Named):
    settings: Annotated[dict[str, Any], Meta(description="Those that change; null unsets one")]


class Listing(msgspec.Struct):
    streams: list[LiveStream]


Body = TypeVar("Body", bound=Named)


class StreamRoutes:
    def __init__(self, publisher: Publisher, bodies: Bodies) -> None:
        self._publisher, self._bodies = publisher, bodies
        self._commands = asyncio.Semaphore(limits.COMMANDS_AT_ONCE)
        self._moving = asyncio.Lock()
        """A state file takes several times its size in memory, so one moves at a time."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(PATH, self._list, allow_head=False),
            web.get(f"{PATH}/export", self._export, allow_head=False),
            web.post(f"{PATH}/import", self._import),
            web.post(f"{PATH}/set", self._set),
            web.post(f"{PATH}/reset", self._reset),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        kind, prefix = _kind(request), request[CALLER].prefix
        async with self._streams() as streams:
            found = await streams.all(kind)
        return json_response(Listing([each for each in found if each.stream.startswith(prefix)]))

    async def _reset(self, request: web.Request) -> web.Response:
        kind, body = _kind(request), await self._change(request, Named)
        async with self._streams() as streams:
            return json_response(Listing(await streams.reset(kind, [body.stream])))

    async def _set(self, request: web.Request) -> web.Response:
        kind, body = _kind(request), await self._change(request, NewSettings)
        async with self._streams(limits.STATE_SECONDS) as streams:
            return json_response(Listing(await streams.set(kind, body.stream, body.settings)))

    async def _export(self, request: web.Request) -> web.StreamResponse:
        kind, name = _kind(request), normal_name(read_options(request, Named).stream)
        request[CALLER].check_streams([name])
        async with self._scratch() as path:
            async with self._streams(limits.STATE_SECONDS) as streams:
                saved = await streams.export(kind, name, limits.STATE_BYTES)
            await asyncio.to_thread(file.save, path, saved)
            del saved
            return await _send(request, path)

    async def _import(self, request: web.Request) -> web.Response:
        kind, caller = _kind(request), request[CALLER]
        caller.check_writes()
        if caller.prefix:
            detail = "a state file could reach any stream, so imports need a token with no prefix"
            raise Refused(403, "forbidden", detail)
        # A browser will post a body with no type to any address, and aiohttp would assume this one.
        headers = request.headers
        if headers.get("Content-Type") != STATE_FILE or "Content-Encoding" in headers:
            raise Refused(415, "unsupported media type", f"send the file as it is, as {STATE_FILE}")
        async with self._scratch() as path:
            await _receive(request, path)
            try:
                saved = await asyncio.to_thread(file.load, path, kind)
            except InputError as error:
                raise Refused(400, "malformed", str(error).replace(str(path), "the body")) from None
            async with self._streams(limits.STATE_SECONDS) as streams:
                return json_response(Listing(await streams.import_(saved)))

    async def _change(self, request: web.Request, type: type[Body]) -> Body:
        request[CALLER].check_writes()
        async with self._bodies.read(request, limits.SMALL_BODY_BYTES, JSON) as text:
            try:
                body = msgspec.json.decode(text, type=type)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise Refused(400, "malformed", str(error)) from None
        body.stream = normal_name(body.stream)
        request[CALLER].check_streams([body.stream])
        return body

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        async with self._moving:
            with TemporaryDirectory() as folder:
                yield Path(folder, "state")

    @asynccontextmanager
    async def _streams(self, more_seconds: float = 0) -> AsyncIterator[Streams]:
        seconds = self._publisher.config.timeout_seconds + more_seconds
        try:
            async with self._commands, live_streams(self._publisher, seconds) as streams:
                yield streams
        except InputError as error:
            reason = error.reason if isinstance(error, CommandFailed) else "malformed"
            raise Refused(_STATUS.get(reason, 422), reason, str(error)) from None


def _kind(request: web.Request) -> str:
    if (kind := request.match_info["kind"]) not in DOMAINS:
        raise Refused(404, "unknown", f"the kinds are {', '.join(DOMAINS)}")
    return kind


async def _send(request: web.Request, path: Path) -> web.StreamResponse:
    """Before the handler returns, so that slow readers cannot pile files up."""
    response = web.StreamResponse(headers={"Content-Type": STATE_FILE})
    response.content_length = path.stat().st_size
    try:
        async with asyncio.timeout(limits.STATE_SECONDS):
            await response.prepare(request)
            with path.open("rb") as state:
                while chunk := state.read(1 << 20):
                    await response.write(chunk)
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
    return response


async def _receive(request: web.Request, path: Path) -> None:
    try:
        with path.open("wb") as written:
            async with asyncio.timeout(limits.STATE_SECONDS):
                async for chunk in request.content.iter_any():
                    size = max(request.content_length or 0, written.tell() + len(chunk))
                    if size > limits.STATE_BYTES:
                        most = f"the file is over {limits.STATE_BYTES:,} bytes"
                        raise Refused(413, "too large", f"{most}; use `hedgerow streams import`")
                    written.write(chunk)
    except TimeoutError:
        raise Refused(408, "timeout", f"the body took over {limits.STATE_SECONDS} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refused(400, "malformed", "the body is cut short") from None
