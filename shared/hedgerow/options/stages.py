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
from hedgerow.engine.events import NUMBER, TEXT, TIME
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.record import is_word
from hedgerow.engine.stage import LoopStage, Rows
from hedgerow.engine.state import number_key, pair
from hedgerow.options import presets
from hedgerow.options.books import Books, Clock
from hedgerow.options.checks import CheckTrade, ImpliedVol
from hedgerow.options.dividends import Carry, Dividends
from hedgerow.options.ladder import Ladders
from hedgerow.options.parity import ParityForwards
from hedgerow.options.quotes import Quotes
from hedgerow.options.surface_asks import POINTS, Surfaces
from hedgerow.options.surveillance import Intervals
from hedgerow.options.ticks import Ticks
from hedgerow.options.trades import MARK, MAX_VOL, MID, TRADE
from hedgerow.settings import Settings

GAME = Game(SQUARE, 0.0, MAX_VOL)
_DERIVED = ("horizon", "years", "forward", "discount", "reference", "exercise", "outcome")
_HANDED_ON = ("underlying", "expiry", "strike", "type", "price", "forward_source", *_DERIVED)
_FOR_THE_POOL = ["style", "spot", "rate", "dividend_yield", "bid", "ask", "mark", "side", "size"]
_FOR_THE_POOL += ["given_forward", "ex_date", "dividend", "strikes", "deltas", "expiries", "bounds"]
_ADVISED = ("spread", "tick", "best_bid", "best_ask", MID, MARK)


class IvStage(LoopStage):
    """Trades in; out come the accepted ones, with their clipped volatility as `outcome`."""

    events, is_first = TRADE, True
    gives = dict.fromkeys([*_DERIVED, "given_forward"], NUMBER) | {"forward_source": TEXT}
    optional = (*_FOR_THE_POOL, "extra")
    columns = (*LoopStage.envelope, *_HANDED_ON, *optional)
    lapses = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(CheckTrade())
        carry = Carry(self.state)
        self.steps += [Clock(self.state), Books(self.state), carry]
        self.steps += [ParityForwards(self.state)] if settings.preset == "default" else []
        self.steps.append(ImpliedVol(carry.table))


class Contract(Step):
    """What later steps need of an event, but that does not travel between services."""

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        trade.book, trade.is_call = trade.owner, is_word(trade.type, "call")
        if trade.kind.size:
            trade.is_quote = is_word(trade.kind, "quote")
            trade.counts = trade.is_quote or is_word(trade.kind, "dividend")
        # A smile has no strike, and its forecast is for the money.
        if math.isnan(trade.strike):
            trade.strike = trade.forward
        trade.contract = pair(trade.book, number_key(trade.strike * (2 * trade.is_call - 1)))


class TradePool(PoolStage):
    """The IV stage's rows in; out they come with advice."""

    events, gives = TRADE, dict.fromkeys(_ADVISED, NUMBER)
    columns = (*LoopStage.envelope, *_HANDED_ON, *_ADVISED)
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
        books, ladders, quotes = Books(store), Ladders(store, "seen"), Quotes(store)
        dividends, families = Dividends(store), presets.pool(store, settings)
        # The smile filter, or else the vicinities.
        curve = [family.curve for family in families if hasattr(family, "curve")][-1]
        # Surfaces come first, since they may reject an ask.
        self.steps += [books, Contract(), Surfaces(books, ladders, quotes, dividends, curve)]
        self.steps += [ladders, dividends, quotes]
        self.seat([make(store) for make in presets.BASELINES], families, experts)
        # After the prints, whose last price it uses, and before the quoted gate, which uses it.
        self.steps.insert(self.steps.index(families[-1]), Ticks(store))


class TradeAggregator(AggregatorStage):
    """The trade pool's rows in; out come forecasts, each with an interval."""

    events, rivals, lists = TRADE, ("reference", MID, MARK), ("smile", "surface")
    repeated = ("expiry", "strike", "type", "years", "forward", "forward_source")
    gives = dict.fromkeys(["low", "high"], NUMBER) | {"flagged": pa.bool_()}
    gives |= dict.fromkeys(["severity_widths", "severity_ticks"], NUMBER)
    columns = ("part", "points")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        name = settings.rule or ("aa" if settings.preset == "paper" else "adaptive")
        super().__init__(make_rule(GAME, name, settings), explain)
        self.steps += [Books(self.state), Contract(), *self.merging]
        self.steps += [Intervals(self.state), self.scoreboard]

    def gathered(self, rows: Rows) -> Rows:
        points, part = rows.pop("points", None), array(rows.pop("part"))
        if part.any():
            # Format 1 spread a smile over further rows.
            rows = {name: column.filter(part == 0) for name, column in rows.items()}
        count = len(rows["kind"])
        if points is None or points.null_count == count:
            return rows | dict.fromkeys(self.lists, pa.nulls(count, POINTS))
        places = np.arange(count)
        return rows | {
            kind: points.take(pa.array(places, mask=~equals(rows["kind"], kind)))
            for kind in self.lists
        }
