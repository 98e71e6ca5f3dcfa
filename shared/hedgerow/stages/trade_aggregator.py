"""The stage that forecasts each trade's volatility, with an interval."""

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import SQUARE, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.columns import equals, floats, with_columns
from hedgerow.events.intake import NO_REJECTS
from hedgerow.options.black import option_price
from hedgerow.options.books import Books
from hedgerow.options.intervals import Intervals
from hedgerow.options.presets import BASELINES
from hedgerow.options.trades import MAX_VOL
from hedgerow.settings import Settings
from hedgerow.stage import Output
from hedgerow.stages.aggregator import AggregatorStage
from hedgerow.stages.wide_asks import gather

GAME = Game(SQUARE, 0.0, MAX_VOL)
_SMILE = pa.large_list(
    pa.struct(
        {"strike": pa.float64(), "type": pa.large_string()}
        | dict.fromkeys(["iv", "low", "high", "price"], pa.float64())
    )
)


class TradeAggregator(AggregatorStage):
    """The trade pool's rows in, forecasts out."""

    kind = "trades"
    shown = ("expiry", "strike", "type", "years", "forward", "forward_source")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        name = settings.rule or ("aa" if settings.preset == "paper" else "adaptive")
        rivals = (*(baseline.name for baseline in BASELINES), "reference")
        super().__init__(make_rule(GAME, name, settings), rivals, explain)
        self._books, self._intervals = Books(self.state), Intervals(self.state)

    def process(self, batch: pa.RecordBatch) -> Output:
        results = self._merge(batch)
        spreads = batch.column("spread") if "spread" in batch.schema.names else pa.nulls(len(batch))
        results |= self._intervals.around(
            batch.column("stream_key").to_numpy(),
            results["forecast"],
            results["outcome"],
            floats(spreads),
        )
        forecasts = _with_smiles(batch, self._publish(batch, results))
        self._books.drop_expired(batch)
        return Output(forecasts, NO_REJECTS)


def _with_smiles(batch: pa.RecordBatch, forecasts: pa.RecordBatch) -> pa.RecordBatch:
    asked = equals(batch.column("kind"), "smile")
    if not asked.any():
        return with_columns(forecasts, {"smile": pa.nulls(len(batch), _SMILE)})
    part = batch.column("part").to_numpy()
    terms = {name: floats(batch.column(name)) for name in ("strike", "years", "forward")}
    is_call = equals(batch.column("type"), "call")
    prices = option_price(floats(forecasts.column("forecast")), is_call=is_call, **terms)
    smiles = gather(
        part,
        asked,
        asked,
        strike=batch.column("strike"),
        type=batch.column("type"),
        iv=forecasts.column("forecast"),
        low=forecasts.column("low"),
        high=forecasts.column("high"),
        price=np.asarray(prices) * floats(batch.column("discount")),
    )
    return with_columns(forecasts.filter(part == 0), {"smile": smiles})
