"""The stage in which the volatility experts advise on each trade."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.engine.batches import Columns, without
from hedgerow.engine.columns import equals, seconds
from hedgerow.engine.events import MAX_ASKED, TEXT
from hedgerow.engine.intake import NO_REJECTS
from hedgerow.engine.stage import Columnar
from hedgerow.engine.state import Store
from hedgerow.options import presets
from hedgerow.options.books import Books
from hedgerow.options.ladder import Ladders
from hedgerow.options.trades import Trades
from hedgerow.settings import Settings
from hedgerow.stages.pool import Pool, Recruit
from hedgerow.stages.wide_asks import widening


class TradePool(Columnar):
    """The IV stage's rows in; out they come with advice."""

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        store = self.state = Store()
        baselines = [make(store) for make in presets.BASELINES]
        self._pool: Pool[Trades] = Pool(store, presets.pool(store, settings), baselines, experts)
        self._books, self._ladders = Books(store), Ladders(store, "seen")

    def run(self, batch: Columns) -> tuple[Columns, pa.RecordBatch]:
        advised = widening(batch, "smile", self._contracts, self._advise)
        self._books.drop_expired(batch)
        return advised, NO_REJECTS

    def _advise(self, batch: Columns) -> Columns:
        trades = view(batch)
        self._ladders.add(trades)
        return self._pool.advise(without(batch, "strikes", "price"), trades)

    def _contracts(self, ask: Columns) -> Columns:
        """The strikes and types that a smile covers."""
        strikes, type = ask["strikes"][0].as_py(), ask["type"][0].as_py()
        if strikes is None:
            seen = self._ladders.strikes(ask["owner"])
            nearest = np.argsort(np.abs(np.log(seen / ask["forward"])), kind="stable")
            strikes = np.sort(seen[nearest[:MAX_ASKED]])
        types = [type] if type else ["call", "put"]
        return {
            "strike": np.repeat(np.array(strikes, np.float64), len(types)),
            "type": pa.array(types * len(strikes), TEXT),
        }


def view(batch: Columns) -> Trades:
    """The IV stage's rows, as experts see them."""
    # The head of a smile has no strike, and stands for the money.
    strike: np.ndarray = batch["strike"]
    strike = np.where(np.isnan(strike), batch["forward"], strike)
    return Trades(
        stream=batch["stream_key"],
        book=batch["owner"],
        time=seconds(batch["time"]),
        years=batch["years"],
        strike=strike,
        is_call=equals(batch["type"], "call"),
        forward=batch["forward"],
        discount=batch["discount"],
        price=batch["price"],
        vol=batch["outcome"],
        learns=batch["outcome"] == batch["outcome"],
    )
