"""The stage that forecasts each trade's volatility, with an interval."""

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import SQUARE, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.engine.batches import Columns, Missing, size, take
from hedgerow.engine.columns import equals
from hedgerow.engine.intake import NO_REJECTS
from hedgerow.options.black import option_price
from hedgerow.options.books import Books
from hedgerow.options.intervals import Intervals
from hedgerow.options.presets import BASELINES
from hedgerow.options.trades import MAX_VOL
from hedgerow.settings import Settings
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

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        results = self._merge(batch)
        spreads = batch["spread"] if "spread" in batch else np.full(size(batch), np.nan)
        results |= self._intervals.around(
            batch["stream_key"], results["forecast"], results["outcome"], spreads
        )
        forecasts = _with_smiles(batch, self._publish(batch, results))
        self._books.drop_expired(batch)
        return forecasts, NO_REJECTS


def _with_smiles(batch: Columns, forecasts: Columns) -> Columns:
    asked = equals(batch["kind"], "smile")
    if not np.count_nonzero(asked):
        return forecasts | {"smile": Missing(size(batch), _SMILE)}
    part = np.asarray(batch["part"])
    terms = {name: batch[name] for name in ("strike", "years", "forward")}
    prices = option_price(forecasts["forecast"], is_call=equals(batch["type"], "call"), **terms)
    smiles = gather(
        part,
        asked,
        asked,
        strike=batch["strike"],
        type=batch["type"],
        iv=forecasts["forecast"],
        low=forecasts["low"],
        high=forecasts["high"],
        price=np.asarray(prices) * batch["discount"],
    )
    return take(forecasts, np.flatnonzero(part == 0)) | {"smile": smiles}
