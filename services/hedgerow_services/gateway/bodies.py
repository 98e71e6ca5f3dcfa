"""Reading requests' bodies, within the memory that they may take together.

Small bodies are always let in. When there is no room for a large one, or for one more request, an
upload that has stalled gives up its place.
"""

import asyncio
import gzip
import io
import time
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
from aiohttp import web

from hedgerow_services.gateway import limits
from hedgerow_services.gateway.problems import Refused

Options = TypeVar("Options")

JSON, JSON_LINES = "application/json", "application/x-ndjson"
_STALL_SECONDS = 1
"""An upload has stalled if it has not grown by a small body's worth in this time."""


class Upload:
    def __init__(self) -> None:
        self.body = bytearray()
        self.deadline: asyncio.Timeout | None = None
        """While the body is arriving."""
        self.moved = time.monotonic()

    def has_stalled(self) -> bool:
        is_arriving = self.deadline is not None and not self.deadline.expired()
        return is_arriving and time.monotonic() > self.moved + _STALL_SECONDS


class Bodies:
    """aiohttp must not unzip them: it would go on to the end of a body that has been refused."""

    def __init__(self) -> None:
        self._uploads: set[Upload] = set()
        self._bytes = 0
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
        if len(self._uploads) >= limits.REQUESTS_AT_ONCE and not self._end_a_stalled_upload():
            raise Refused(429, "too many requests", f"{len(self._uploads):,} are already under way")
        _check_size(request.content_length or 0, most)
        upload = Upload()
        self._uploads.add(upload)
        try:
            await self._receive(request, upload, most)
            if encoding == "gzip":
                async with self._unzipping:
                    text = await asyncio.to_thread(_unzipped, bytes(upload.body), most)
                    self._bytes -= len(upload.body)
                    upload.body.clear()
                    await self._hold(upload, text)
                del text
            yield bytes(upload.body)
        finally:
            self._uploads.remove(upload)
            self._bytes -= len(upload.body)

    async def _receive(self, request: web.Request, upload: Upload, most: int) -> None:
        try:
            async with asyncio.timeout(limits.BODY_SECONDS) as upload.deadline:
                async for chunk in request.content.iter_any():
                    _check_size(len(upload.body) + len(chunk), most)
                    await self._hold(upload, chunk)
        except TimeoutError:
            detail = f"the body took over {limits.BODY_SECONDS} s, or stalled while others waited"
            raise Refused(408, "timeout", detail) from None
        except (web.RequestPayloadError, ConnectionError):
            raise Refused(400, "malformed", "the body is cut short, or wrongly encoded") from None
        finally:
            upload.deadline = None

    async def _hold(self, upload: Upload, chunk: bytes) -> None:
        size, patience = len(upload.body) + len(chunk), time.monotonic() + 2 * _STALL_SECONDS
        while size > limits.SMALL_BODY_BYTES and self._bytes + len(chunk) > limits.BYTES_AT_ONCE:
            if time.monotonic() > patience:
                raise Refused(429, "too many requests", "too many bytes are under way")
            upload.moved = time.monotonic()
            await asyncio.sleep(0.001 if self._end_a_stalled_upload() else 0.05)
        if size // limits.SMALL_BODY_BYTES > len(upload.body) // limits.SMALL_BODY_BYTES:
            upload.moved = time.monotonic()
        upload.body += chunk
        self._bytes += len(chunk)

    def _end_a_stalled_upload(self) -> bool:
        stalled = filter(Upload.has_stalled, self._uploads)
        largest = max(stalled, key=lambda upload: len(upload.body), default=None)
        if largest is None or largest.deadline is None:
            return False
        largest.deadline.reschedule(0)
        largest.deadline = None
        return True


def read_options(request: web.Request, type: type[Options]) -> Options:
    """The query string. A misspelt `stream` would otherwise follow every stream."""
    try:
        return msgspec.convert(dict(request.query), type, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(400, "malformed", f"in the query string: {error}") from None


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
