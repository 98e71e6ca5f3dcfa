"""Option trades as a domain."""

from collections.abc import Mapping
from typing import Any

from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.vocabulary import Vocabulary
from hedgerow.options.events import OPTION_TYPES, SIDES, STYLES, Trade, VolForecast

_BOOK = {"underlying": "EXAMPLE", "expiry": "2030-06-21T20:00:00Z", "forward": 100}


_CONTRACT = ("strike", "bid", "ask", "mark", "side", "size", "reference")
_DIVIDEND = ("ex_date", "dividend")


def _unknown_book(reply: Mapping[str, Any]) -> str | None:
    if reply[reply["kind"]] if reply["kind"] else reply["forecast"] or reply["baseline:naive"]:
        return None
    book = "any live expiry" if reply["kind"] else f"the expiry {reply['expiry']}"
    return f"no trade or quote of {reply['underlying']!r} has been learned for {book}"


TRADES = Domain(
    name="trades",
    event=Trade,
    reply=VolForecast,
    stream="underlying",
    outcomes=("price", "iv"),
    vocabulary=Vocabulary(
        words={"type": OPTION_TYPES, "style": STYLES, "side": SIDES},
        separators={"strikes": "[,; ]", "deltas": "[,; ]", "expiries": "[,;]"},
        cancelled={
            "cancelled": r"[1-9].*|true|t|yes|y|x|cancell?ed",
            "status": r"cancel(l?ed)?|bust(ed)?",
        },
        synonyms={"cancelled": "canceled is_cancelled is_canceled", "status": "trade_status"},
    ),
    asks=(
        Ask(
            summary="The implied volatility of the next trade in a contract",
            needs=("expiry", "strike", "type"),
            unused=("strikes", "deltas", "expiries", "bounds", *_DIVIDEND),
            example=_BOOK | {"time": "2030-01-02T15:01:00Z", "strike": 100, "type": "call"},
            unknown=_unknown_book,
        ),
        Ask(
            name="smile",
            summary="One expiry of the surface",
            kind="smile",
            needs=("expiry",),
            unused=(*_CONTRACT, *_DIVIDEND, "expiries"),
            example=_BOOK | {"time": "2030-01-02T15:01:00Z", "strikes": [90, 100, 110]},
            unknown=_unknown_book,
        ),
        Ask(
            name="surface",
            summary="Fair values and Greeks, free of arbitrage, at any expiries, strikes or deltas",
            kind="surface",
            unused=(*_CONTRACT, *_DIVIDEND),
            example={
                "underlying": "EXAMPLE",
                "time": "2030-01-02T15:01:00Z",
                "deltas": [0.25, -0.25],
            },
            unknown=_unknown_book,
        ),
    ),
    examples=tuple(
        _BOOK | {"time": "2030-01-02T15:00:00Z", "strike": strike, "type": type, "iv": iv}
        for strike, type, iv in [(90, "put", 0.24), (100, "call", 0.2), (110, "call", 0.19)]
    ),
    remote="hedgerow.options.remote:RemoteTrades",
    wide_kinds=("smile", "surface"),
    takes=("quotes",),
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
