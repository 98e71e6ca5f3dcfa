"""Option trades as a domain."""

from hedgerow.engine.domain import Domain
from hedgerow.options.events import Trade, VolForecast

TRADES = Domain(
    name="trades",
    event=Trade,
    reply=VolForecast,
    stream="underlying",
    outcomes=("price", "iv"),
    wide_kinds=("smile",),
    settings=("diameters",),
    stages=(
        "hedgerow.stages.iv:IvStage",
        "hedgerow.stages.trade_pool:TradePool",
        "hedgerow.stages.trade_aggregator:TradeAggregator",
    ),
    topics=("trades", "vols", "vol-advice", "vol-forecasts"),
)
