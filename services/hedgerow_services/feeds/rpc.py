"""JSON-RPC over a WebSocket, with Deribit's heartbeats."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import msgspec
from aiolimiter import AsyncLimiter

from hedgerow_services.feeds.running import VenueError

HEARTBEAT_SECONDS = 10
"""The shortest that Deribit allows."""
SILENCE_SECONDS = 30
SECONDS_A_CALL = 0.5
"""Within Deribit's allowance for subscriptions, which cost more than most calls."""
_BACKLOG, _TAKEN_AT_ONCE = 200_000, 1000


class Refusal(VenueError):
    def __init__(self, method: str, error: dict[str, Any]) -> None:
        super().__init__(f"{method} was refused: {error}")
        self.code = error.get("code")


class Connection:
    """Notifications are kept until they are taken, so none is lost while a call is under way."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._ids = itertools.count(1)
        self._pace = AsyncLimiter(1, SECONDS_A_CALL)
        self._awaited: int | None = None
        self._reply: dict[str, Any] | None = None
        self._notifications: list[dict[str, Any]] = []
        self._failure: str | None = None
        self._changed = asyncio.Event()

    async def call(self, method: str, **params: object) -> Any:
        """One call at a time."""
        await self._pace.acquire()
        self._awaited, self._reply = next(self._ids), None
        await self._send(self._awaited, method, params)
        async with asyncio.timeout(SILENCE_SECONDS):
            while self._reply is None:
                await self._change()
        if "error" in self._reply:
            raise Refusal(method, self._reply["error"])
        return self._reply.get("result")

    async def notifications(self) -> list[dict[str, Any]]:
        """The next few, each with a `channel` and its `data`, or none after a heartbeat."""
        if not self._notifications:
            await self._change()
        taken = self._notifications[:_TAKEN_AT_ONCE]
        del self._notifications[:_TAKEN_AT_ONCE]
        return taken

    def is_behind(self) -> bool:
        return len(self._notifications) > _TAKEN_AT_ONCE

    async def listen(self) -> None:
        try:
            while len(self._notifications) < _BACKLOG:
                frame = await self._socket.receive(timeout=SILENCE_SECONDS)
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    raise VenueError("the connection was closed")
                await self._take(msgspec.json.decode(frame.data, type=dict))
            raise VenueError("the feed fell too far behind")
        except Exception as error:
            self._failure = str(error) or type(error).__name__
            self._changed.set()

    async def _take(self, message: dict[str, Any]) -> None:
        method = message.get("method")
        if method == "subscription":
            self._notifications.append(message["params"])
        elif method == "heartbeat" and message["params"]["type"] == "test_request":
            await self._send(next(self._ids), "public/test", {})
        elif method is None and message.get("id") in (self._awaited, None):
            self._reply = message
        self._changed.set()

    async def _send(self, id: int, method: str, params: dict[str, object]) -> None:
        await self._socket.send_json(
            {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        )

    async def _change(self) -> None:
        if self._failure:
            raise VenueError(self._failure)
        self._changed.clear()
        await self._changed.wait()


@contextlib.asynccontextmanager
async def connected(url: str) -> AsyncIterator[Connection]:
    timeout = aiohttp.ClientTimeout(total=SILENCE_SECONDS)
    async with (
        aiohttp.ClientSession(timeout=timeout) as http,
        http.ws_connect(url, max_msg_size=64 << 20) as socket,
    ):
        connection = Connection(socket)
        listening = asyncio.create_task(connection.listen())
        try:
            await connection.call("public/set_heartbeat", interval=HEARTBEAT_SECONDS)
            yield connection
        finally:
            listening.cancel()
