"""A local server that speaks the part of Deribit's API that the feed uses."""

import asyncio
import threading
import time

from aiohttp import web
from tests.services.processes import free_port

CALL, PUT = "BTC-25DEC65-70000-C", "BTC-25DEC65-50000-P"
EXPIRY, DAY = 3028953600, 86_400
TRADES = "trades.option.BTC.100ms"

CREDITS_A_SECOND = MOST_CREDITS = 10_000
COSTS = {"public/subscribe": 3_000, "public/get_instruments": 5_000}


class Exchange:
    """Its pages of trades are short, and it allows smaller bursts than Deribit does."""

    def __init__(self, page=4):
        self.port, self.page = free_port(), page
        self.url = f"ws://127.0.0.1:{self.port}/ws/api/v2"
        self.instruments, self.trades, self.channels = [CALL], [], set()
        self.calls, self.connections, self.overdrawn = [], [], False
        self.refusals, self.withheld = 0, set()
        self._socket, self._loop = None, asyncio.new_event_loop()

    def trade(self, name=CALL, seconds_ago=0.0, timestamp=None):
        trade = {
            "trade_id": str(len(self.trades)),
            "trade_seq": len(self.trades),
            "timestamp": timestamp or int((time.time() - seconds_ago) * 1000),
            "instrument_name": name,
            "price": 0.05,
            "mark_price": 0.051,
            "iv": 55.0,
            "direction": "sell",
            "amount": 0.3,
            "index_price": 60_000.0,
        }
        self.trades.append(trade)
        self.notify(TRADES, [trade])

    def tick(self, name=CALL, seconds_ago=0.0, **fields):
        ticker = {"instrument_name": name, "timestamp": int((time.time() - seconds_ago) * 1000)}
        ticker |= {"index_price": 60_000.0, "underlying_price": 61_000.0, "mark_iv": 50.0}
        self.notify(
            f"ticker.{name}.agg2", ticker | {"best_bid_price": 0.0, "best_ask_price": 0.5} | fields
        )

    def notify(self, channel, data):
        if channel in self.channels:
            self.push("subscription", {"channel": channel, "data": data})

    def push(self, method, params):
        self._run(self._socket.send_json({"jsonrpc": "2.0", "method": method, "params": params}))

    def drop(self):
        self.channels = set()
        self._loop.call_soon_threadsafe(self._transport.abort)

    async def _serve(self, request):
        socket = self._socket = web.WebSocketResponse()
        self._transport, self.channels = request.transport, set()
        await socket.prepare(request)
        self.connections.append(time.monotonic())
        credits, then = MOST_CREDITS, time.monotonic()
        async for frame in socket:
            call, now = frame.json(), time.monotonic()
            self.calls.append(call["method"])
            credits = min(MOST_CREDITS, credits + (now - then) * CREDITS_A_SECOND)
            credits, then = credits - COSTS.get(call["method"], 500), now
            self.overdrawn |= credits < 0
            if credits < 0 or self.refusals:
                self.refusals = max(0, self.refusals - 1)
                error = {"code": 10028, "message": "too_many_requests"}
                await socket.send_json({"jsonrpc": "2.0", "id": call["id"], "error": error})
                break
            await socket.send_json({"jsonrpc": "2.0", "id": call["id"]} | self._answer(call))
        return socket

    def _answer(self, call):
        method, params = call["method"].removeprefix("public/"), call["params"]
        if params.get("currency", "BTC") != "BTC" or params.get("interval", 10) < 10:
            return {"error": {"code": -32602, "message": "Invalid params"}}
        if method == "subscribe":
            granted = [name for name in params["channels"] if name not in self.withheld]
            self.channels |= set(granted)
            return {"result": granted}
        if method == "get_time":
            return {"result": int(time.time() * 1000)}
        if method == "get_instruments":
            return {"result": [{"instrument_name": name} for name in self.instruments]}
        if method == "get_last_trades_by_currency_and_time":
            if params["start_timestamp"] < (time.time() - DAY) * 1000:
                return {"result": {"trades": [], "has_more": False}}
            span = range(params["start_timestamp"], params["end_timestamp"] + 1)
            found = [trade for trade in self.trades if trade["timestamp"] in span]
            found.sort(key=lambda trade: trade["timestamp"], reverse=params["sorting"] != "asc")
            return {"result": {"trades": found[: self.page], "has_more": len(found) > self.page}}
        return {"result": {"set_heartbeat": "ok", "test": {"version": "1.2.26"}}[method]}

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        app = web.Application()
        app.add_routes([web.get("/ws/api/v2", self._serve)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", self.port).start())
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
