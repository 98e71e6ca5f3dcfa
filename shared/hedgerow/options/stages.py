"""The three stages of a trade: its implied volatility, the experts' advice, and the forecast."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from hedgerow.aggregation.games import SQUARE, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.compiled import tight
from hedgerow.engine.columns import array, equals
from hedgerow.engine.events import MAX_ASKED, NUMBER, TEXT, TIME
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.record import is_word
from hedgerow.engine.stage import LoopStage, Rows, gather_parts
from hedgerow.options import presets
from hedgerow.options.black import option_price
from hedgerow.options.books import Books, Clock
from hedgerow.options.checks import CheckTrade
from hedgerow.options.intervals import Intervals
from hedgerow.options.ladder import Ladders
from hedgerow.options.parity import ParityForwards
from hedgerow.options.trades import MAX_VOL, TRADE
from hedgerow.settings import Settings

GAME = Game(SQUARE, 0.0, MAX_VOL)
_SMILE = pa.large_list(
    pa.struct(
        {"strike": NUMBER, "type": TEXT} | dict.fromkeys(["iv", "low", "high", "price"], NUMBER)
    )
)
_DERIVED = dict.fromkeys(["horizon", "years", "forward", "discount", "reference"], NUMBER)
_DERIVED |= {"forward_source": TEXT, "outcome": NUMBER}
_HANDED_ON = ("underlying", "expiry", "strike", "type", *_DERIVED)


class IvStage(LoopStage):
    """Trades in; out come the accepted ones, with their clipped volatility as `outcome`."""

    lapses = True

    events, is_first, gives = TRADE, True, _DERIVED
    columns = (*LoopStage.envelope, *_HANDED_ON, "price", "strikes", "extra")

    def __init__(self, settings: Settings) -> None:
        infers = settings.preset == "default"
        super().__init__(CheckTrade(infers))
        self.steps += [Clock(self.state), Books(self.state)]
        self.steps += [ParityForwards(self.state)] if infers else []


class Contract(Step):
    """What families need of a trade, but that does not travel between services."""

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        trade.book, trade.is_call = trade.owner, is_word(trade.type, "call")
        # The head of a smile has no strike, and stands for the money.
        if math.isnan(trade.strike):
            trade.strike = trade.forward


class TradePool(PoolStage):
    """The IV stage's rows in; out they come with advice."""

    events, spreads, gives = TRADE, True, {"spread": NUMBER}
    columns = (*LoopStage.envelope, *_HANDED_ON, "spread")
    seen: ClassVar = {
        "id": TEXT,
        "time": TIME,
        "underlying": TEXT,
        "expiry": TIME,
        "strike": NUMBER,
        "type": TEXT,
        "years": NUMBER,
        "forward": NUMBER,
        "extra": TEXT,
    }

    def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
        super().__init__()
        store = self.state
        self._ladders = Ladders(store, "seen")
        self.steps += [Books(store), Contract(), self._ladders]
        self.seat(
            [make(store) for make in presets.BASELINES], presets.pool(store, settings), experts
        )

    def parts(self, ask: pa.RecordBatch, event: np.void) -> Rows:
        """The strikes and types that a smile covers."""
        strikes, type = ask["strikes"][0].as_py(), ask["type"][0].as_py()
        if strikes is None:
            seen = self._ladders.strikes(event["owner"])
            nearest = np.argsort(np.abs(np.log(seen / event["forward"])), kind="stable")
            strikes = np.sort(seen[nearest[:MAX_ASKED]])
        types = [type] if type else ["call", "put"]
        return {
            "strike": pa.array(np.repeat(np.array(strikes, np.float64), len(types))),
            "type": pa.array(types * len(strikes), TEXT),
        }


class TradeAggregator(AggregatorStage):
    """The trade pool's rows in; out come forecasts, each with an interval."""

    events, rivals, lists = TRADE, ("reference",), ("smile",)
    repeated = ("expiry", "strike", "type", "years", "forward", "forward_source")
    gives = dict.fromkeys(["low", "high"], NUMBER) | {"flagged": pa.bool_()}
    columns = ("part", "discount")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        name = settings.rule or ("aa" if settings.preset == "paper" else "adaptive")
        super().__init__(make_rule(GAME, name, settings), explain)
        self.steps += [Books(self.state), *self.merging, Intervals(self.state), self.scoreboard]

    def gathered(self, rows: Rows) -> Rows:
        part, discount = rows.pop("part"), rows.pop("discount")
        asked = equals(rows["kind"], "smile")
        if not np.count_nonzero(asked):
            return rows | {"smile": pa.nulls(len(asked), _SMILE)}
        part, vols = array(part), array(rows["forecast"])
        terms = {name: array(rows[name]) for name in ("strike", "years", "forward")}
        prices = option_price(vols, is_call=equals(rows["type"], "call"), **terms) * array(discount)
        points = {name: rows[name] for name in ("strike", "type")} | {"iv": vols}
        points |= {"low": rows["low"], "high": rows["high"], "price": prices}
        heads = pa.array(np.flatnonzero(part == 0))
        rows = {name: column.take(heads) for name, column in rows.items()}
        return rows | {"smile": gather_parts(part, asked, asked, **points)}
