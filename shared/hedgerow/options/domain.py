"""Option trades as a domain."""

from hedgerow.engine.domain import Domain
from hedgerow.engine.vocabulary import Vocabulary
from hedgerow.options.events import OPTION_TYPES, Trade, VolForecast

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
