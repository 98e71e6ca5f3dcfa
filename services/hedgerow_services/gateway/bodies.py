"""Reading requests' bodies, within the memory that they may take together."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from hedgerow_services.gateway import limits
from hedgerow_services.gateway.problems import Refused

JSON, JSON_LINES = "application/json", "application/x-ndjson"


class Bodies:
    """aiohttp must not unzip them: it would go on to the end of a body that has been refused."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0
        self._unzipping = asyncio.Lock()

    @asynccontextmanager
    async def read(self, request: web.Request, most: int, *types: str) -> AsyncIterator[bytes]:
        """The request's body, which counts against the gateway's memory until the block ends."""
        # A browser will post a form to any address, but not JSON.
        if request.content_type not in types:
            raise Refused(415, "unsupported media type", f"send Content-Type: {' or '.join(types)}")
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise Refused(415, "unsupported media type", "the only Content-Encoding is gzip")
        if self._requests >= limits.REQUESTS_AT_ONCE:
            raise Refused(429, "too many requests", f"{self._requests:,} are already under way")
        _check_size(request.content_length or 0, most)
        body = bytearray()
        self._requests += 1
        try:
            await self._receive(request, body, most)
            if encoding == "gzip":
                async with self._unzipping:
                    text = await asyncio.to_thread(_unzipped, bytes(body), most)
                self._bytes -= len(body)
                body.clear()
                self._hold(body, text)
                del text
            yield bytes(body)
        finally:
            self._requests -= 1
            self._bytes -= len(body)

    async def _receive(self, request: web.Request, body: bytearray, most: int) -> None:
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    _check_size(len(body) + len(chunk), most)
                    self._hold(body, chunk)
        except TimeoutError:
            raise Refused(408, "timeout", f"the body took over {limits.BODY_SECONDS} s") from None
        except (web.RequestPayloadError, ConnectionError):
            raise Refused(400, "malformed", "the body is cut short, or wrongly encoded") from None

    def _hold(self, body: bytearray, chunk: bytes) -> None:
        if self._bytes + len(chunk) > limits.BYTES_AT_ONCE:
            raise Refused(429, "too many requests", "too many bytes are under way")
        body += chunk
        self._bytes += len(chunk)


def _unzipped(body: bytes, most: int) -> bytes:
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most + 1)
    except (OSError, EOFError, zlib.error):
        raise Refused(400, "malformed", "the body is not gzip, or is cut short") from None
    _check_size(len(text), most)
    return text


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Refused(413, "too large", f"the body is over {most:,} bytes")
