"""The stage in which the volatility experts advise on each trade."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hedgerow.columns import equals, floats, frozen, seconds
from hedgerow.events.intake import NO_REJECTS
from hedgerow.events.messages import MAX_ASKED
from hedgerow.events.schemas import TEXT
from hedgerow.options import presets
from hedgerow.options.books import Books
from hedgerow.options.ladder import Ladders
from hedgerow.options.trades import Trades
from hedgerow.settings import Settings
from hedgerow.stage import Output
from hedgerow.stages.pool import Pool, Recruit
from hedgerow.stages.wide_asks import in_pieces, widen
from hedgerow.state import Store


class TradePool:
    """The IV stage's rows in; out they come with advice."""

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        store = self.state = Store()
        baselines = [make(store) for make in presets.BASELINES]
        self._pool: Pool[Trades] = Pool(store, presets.pool(store, settings), baselines, experts)
        self._books, self._ladders = Books(store), Ladders(store, "seen")

    def process(self, batch: pa.RecordBatch) -> Output:
        smiles = np.flatnonzero(equals(batch.column("kind"), "smile"))
        advised = in_pieces(batch, smiles, self._advise)
        self._books.drop_expired(batch)
        return Output(advised, NO_REJECTS)

    def _advise(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_smile = len(batch) > 0 and batch.column("kind")[0].as_py() == "smile"
        batch = widen(batch, self._contracts(batch[:1]) if is_smile else None)
        trades = view(batch)
        self._ladders.add(trades)
        return self._pool.advise(batch.drop_columns(["strikes", "price"]), trades)

    def _contracts(self, ask: pa.RecordBatch) -> dict[str, pa.Array]:
        """The strikes and types that a smile covers."""
        (fields,) = ask.select(["strikes", "type", "forward"]).to_pylist()
        strikes = fields["strikes"]
        if strikes is None:
            seen = self._ladders.strikes(ask.column("owner").to_numpy())
            nearest = np.argsort(np.abs(np.log(seen / fields["forward"])), kind="stable")
            strikes = np.sort(seen[nearest[:MAX_ASKED]])
        types = [fields["type"]] if fields["type"] else ["call", "put"]
        return {
            "strike": pa.array(np.repeat(strikes, len(types)), pa.float64()),
            "type": pa.array(types * len(strikes), TEXT),
        }


def view(batch: pa.RecordBatch) -> Trades:
    """The IV stage's rows, as experts see them."""
    years, strike, forward, discount, price, vol = (
        floats(batch.column(name))
        for name in ("years", "strike", "forward", "discount", "price", "outcome")
    )
    columns = (
        batch.column("stream_key").to_numpy(),
        batch.column("owner").to_numpy(),
        seconds(batch.column("time")),
        years,
        # The head of a smile has no strike, and stands for the money.
        np.where(np.isnan(strike), forward, strike),
        equals(batch.column("type"), "call"),
        forward,
        discount,
        price,
        vol,
        vol == vol,
    )
    return Trades(*map(frozen, columns))
