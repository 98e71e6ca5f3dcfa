"""Option trades as a domain."""

from collections.abc import Mapping
from typing import Any

from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.vocabulary import Vocabulary
from hedgerow.options.events import OPTION_TYPES, Trade, VolForecast

_BOOK = {"underlying": "EXAMPLE", "expiry": "2030-06-21T20:00:00Z", "forward": 100}


def _unknown_book(reply: Mapping[str, Any]) -> str | None:
    vols = [reply["forecast"], reply["baseline:naive"]]
    if reply["kind"] == "smile":
        vols = [point["iv"] for point in reply["smile"]]
    if any(vols):
        return None
    return f"no trade in {reply['underlying']!r} expiring at {reply['expiry']} has been learned"


TRADES = Domain(
    name="trades",
    event=Trade,
    reply=VolForecast,
    stream="underlying",
    outcomes=("price", "iv"),
    vocabulary=Vocabulary(
        words={"type": OPTION_TYPES},
        separators={"strikes": "[,; ]"},
        cancelled={
            "cancelled": r"[1-9].*|true|t|yes|y|x|cancell?ed",
            "status": r"cancel(l?ed)?|bust(ed)?",
        },
        synonyms={"cancelled": "canceled is_cancelled is_canceled", "status": "trade_status"},
    ),
    asks=(
        Ask(
            summary="The implied volatility of the next trade in a contract",
            needs=("strike", "type"),
            unused=("strikes",),
            example=_BOOK | {"time": "2030-01-02T15:01:00Z", "strike": 100, "type": "call"},
            unknown=_unknown_book,
        ),
        Ask(
            name="smile",
            summary="The forecast at each of `strikes`, or at each strike seen so far",
            kind="smile",
            unused=("strike", "reference"),
            example=_BOOK | {"time": "2030-01-02T15:01:00Z", "strikes": [90, 100, 110]},
            unknown=_unknown_book,
        ),
    ),
    examples=tuple(
        _BOOK | {"time": "2030-01-02T15:00:00Z", "strike": strike, "type": type, "iv": iv}
        for strike, type, iv in [(90, "put", 0.24), (100, "call", 0.2), (110, "call", 0.19)]
    ),
    remote="hedgerow.options.remote:RemoteTrades",
    wide_kinds=("smile",),
    settings=("diameters",),
    stages=(
        "hedgerow.options.stages:IvStage",
        "hedgerow.options.stages:TradePool",
        "hedgerow.options.stages:TradeAggregator",
    ),
    reader="hedgerow.options.reading:READER",
    noun="trades",
    loss="squared error",
    report="hedgerow.options.report:sections",
    simulator="hedgerow.options.simulation:simulate_trades",
    studies={"diameters": "hedgerow.options.study:study_diameters"},
    topics=("trades", "vols", "vol-advice", "vol-forecasts"),
)
