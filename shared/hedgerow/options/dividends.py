"""Each underlying's cash dividends, and their effect on a forward that comes from spot."""

import math

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, address_of, array_at, bind, structure
from hedgerow.engine.record import is_word, reject
from hedgerow.engine.state import Store, read, write
from hedgerow.options.american import DIVIDEND, escrow
from hedgerow.options.events import MAX_DIVIDENDS

_SCHEDULE = structure(dividends=("f8", (MAX_DIVIDENDS, 2)), count="i8")
_FULL = f"an underlying may have at most {MAX_DIVIDENDS} dividends to come"


class Dividends(Step):
    """Keeps them in order of time. One with the same `ex_date` as another replaces it."""

    counted = True

    def __init__(self, store: Store) -> None:
        self.table = store.table("dividends", _SCHEDULE)
        self.state = bind(dividends=self.table)

    def of(self, stream: int) -> np.ndarray:
        (row,) = self.table.records[self.table.find(np.array([stream]))]
        return row["dividends"][: row["count"]].copy().view(DIVIDEND).ravel()

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        if not is_word(trade.kind, "dividend"):
            return
        known, place = write(state.dividends, trade.stream_key, trade.stream_key), 0
        paid = array_at(address_of(known), MAX_DIVIDENDS, DIVIDEND)
        while place < known.count and paid[place].time < trade.ex_date:
            place += 1
        if place == known.count or paid[place].time != trade.ex_date:
            if known.count < MAX_DIVIDENDS:
                for later in range(known.count, place, -1):
                    paid[later] = paid[later - 1]
                known.count += 1
            else:
                place = max(place - 1, 0)
                for earlier in range(place):
                    paid[earlier] = paid[earlier + 1]
        paid[place].time, paid[place].amount = trade.ex_date, trade.dividend


class Carry(Dividends):
    """Also takes their present value out of the spot."""

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        paid = dividends_of(state.dividends, trade)
        if is_word(trade.kind, "dividend"):
            is_full = len(paid) == MAX_DIVIDENDS and paid[0].time > trade.time
            for known in paid:
                is_full &= known.time != trade.ex_date
            if is_full:
                reject(trade, "too large", _FULL)
        elif len(paid) and math.isnan(trade.given_forward):
            owed = escrow(paid, trade.time, trade.years, -math.log(trade.discount) / trade.years)
            trade.forward = trade.carried = trade.carried * (1 - owed / trade.spot)
            if owed >= trade.spot:
                reject(trade, "out of range", "the dividends before expiry are worth over `spot`")


@formula
def dividends_of(table: Record, trade: Record) -> np.ndarray:
    known = read(table, trade.stream_key)
    return array_at(address_of(known), known.count, DIVIDEND)
