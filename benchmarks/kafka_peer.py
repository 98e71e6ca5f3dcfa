"""The peer: three plain Faust workers with Faust's defaults, one JSON record at a time.

It does far less than Hedgerow: a Newton solve, three experts, and one Redis round trip for their
weights. It is at least once at best. Run as `python -m benchmarks.kafka_peer STAGE`.
"""

import math
import os
import sys
from datetime import datetime

import faust
import redis.asyncio

STAGE, PREFIX = sys.argv[1], os.environ["HEDGEROW_PREFIX"]
ETA = 2 / 25

app = faust.App(
    f"{PREFIX}.{STAGE}",
    broker=f"kafka://{os.environ['HEDGEROW_KAFKA']}",
    web_bind="127.0.0.1",
    web_port=int(os.environ["HEDGEROW_PORT"]),
    topic_disable_leader=True,
    topic_allow_declare=False,
    datadir=os.environ["HEDGEROW_DATADIR"],
)
trades, vols, advice, forecasts = (
    app.topic(f"{PREFIX}.{name}", value_serializer="json", key_serializer="raw")
    for name in ("trades", "vols", "vol-advice", "vol-forecasts")
)


def normal(x):
    return 0.5 * math.erfc(-x / math.sqrt(2))


def implied_vol(trade):
    span = datetime.fromisoformat(trade["expiry"]) - datetime.fromisoformat(trade["time"])
    root = math.sqrt(max(span.total_seconds(), 1) / (365 * 86400))
    forward, strike, sign = trade["forward"], trade["strike"], 1 if trade["type"] == "call" else -1
    vol = 0.5
    for _ in range(5):
        d = math.log(forward / strike) / (vol * root) + vol * root / 2
        price = sign * (forward * normal(sign * d) - strike * normal(sign * (d - vol * root)))
        vega = forward * root * math.exp(-d * d / 2) / math.sqrt(2 * math.pi)
        vol = min(max(vol - (price - trade["price"]) / max(vega, 1e-9), 0.01), 5)
    return vol


async def iv(stream):
    async for key, trade in stream.items():
        await vols.send(key=key, value=trade | {"iv": implied_vol(trade)})


async def pool(stream):
    last = {}
    async for key, trade in stream.items():
        book = f"{trade['underlying']} {trade['expiry']}"
        names = (book, f"{book} {trade['strike']}", f"{book} {trade['strike']} {trade['type']}")
        awake = {name: last[name] for name in names if name in last}
        last |= dict.fromkeys(names, trade["iv"])
        await advice.send(key=key, value=trade | {"advice": awake})


async def aggregator(stream):
    store = redis.asyncio.Redis.from_url(f"redis://{os.environ['HEDGEROW_REDIS']}")
    changed = {"": 0}
    async for key, trade in stream.items():
        awake, forecast = trade.pop("advice"), None
        # One round trip writes the last record's weights and reads this one's.
        async with store.pipeline(transaction=False) as trip:
            trip.hset(PREFIX, mapping=changed).hmget(PREFIX, [*awake, ""])
            logs = [float(value or 0) for value in (await trip.execute())[1][:-1]]
        if awake:
            weights = [math.exp(log) for log in logs]
            forecast = sum(map(float.__mul__, weights, map(float, awake.values()))) / sum(weights)
            loss = (forecast - trade["iv"]) ** 2
            changed = {
                name: log + ETA * (loss - (vol - trade["iv"]) ** 2)
                for (name, vol), log in zip(awake.items(), logs, strict=True)
            }
        await forecasts.send(key=key, value=trade | {"forecast": forecast})


if __name__ == "__main__":
    source, agent = {
        "iv": (trades, iv),
        "expert-pool": (vols, pool),
        "aggregator": (advice, aggregator),
    }[STAGE]
    app.agent(source)(agent)
    sys.argv[1:] = ["worker"]
    app.main()
