"""/metrics, /health and /ready."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest


@asynccontextmanager
async def monitoring(host: str, port: int, is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    """It shares the stages' event loop, so it sees no state in mid-update, and hangs if they do."""

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def ready(_: web.Request) -> web.Response:
        if is_ready():
            return web.Response(text="ready\n")
        return web.Response(text="joining the group, or recovering\n", status=503)

    app = web.Application()
    app.add_routes([web.get(f"/{page.__name__}", page) for page in (metrics, health, ready)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield
    finally:
        await runner.cleanup()
