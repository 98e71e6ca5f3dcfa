"""Which rows of the quotes topic may touch a book, and which asks the stage answers itself."""

import math
from functools import lru_cache

import numpy as np
import pyarrow as pa

from hedgerow.compiled import tight
from hedgerow.dpp.domain import QUOTES
from hedgerow.dpp.exact.tables import is_linear
from hedgerow.dpp.expectations import Quantile
from hedgerow.dpp.gambles import CERTAIN, indicator
from hedgerow.dpp.language import read_query
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.live.books import LONGEST_AGE, Ask
from hedgerow.dpp.quotes.chain import pieces_of
from hedgerow.dpp.quotes.sides import LARGEST_PRICE, PRICE, Quote
from hedgerow.engine import record
from hedgerow.engine.events import MAX_ASKED, TEXT
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record
from hedgerow.engine.record import EventType, is_word, limit, limit_count, reject, require
from hedgerow.engine.stage import LoopStage

# The years 1900 to 3000, in epoch seconds.
_EARLIEST, _LATEST = -2.2e9, 3.25e10
_ABOVE_ZERO, _AGES = math.ulp(0), f"from 0 to {LONGEST_AGE:g}"
_PRICES = f"from 0 to {LARGEST_PRICE:g}"


class CheckQuote(Step):
    @staticmethod
    @tight
    def advise(state: Record, quote: Record, out: Record) -> None:
        plain = quote.counts = quote.kind.size == 0
        limit(quote, "time", quote.time, _EARLIEST, _LATEST, "within the years 1900 to 3000")
        limit(quote, "expiry", quote.expiry, _EARLIEST, _LATEST, "within the years 1900 to 3000")
        limit(quote, "expiry2", quote.expiry2, _EARLIEST, _LATEST, "within the years 1900 to 3000")
        limit(quote, "spot", quote.spot, 0.0, LARGEST_PRICE, _PRICES)
        limit(quote, "dividends", quote.dividends, 0.0, LARGEST_PRICE, _PRICES)
        if plain and (quote.views.size or not math.isnan(quote.expiry2)):
            reject(quote, "malformed", "`views` and `expiry2` need the `kind` belief")
        if is_word(quote.kind, "watch") and not math.isnan(quote.spot):
            reject(quote, "malformed", "a watch takes its `spot` from the quotes")
        if plain and quote.queries.size:
            reject(quote, "malformed", "`queries` needs the `kind` belief or watch")
        require(quote, "queries", quote.queries.size > 0 or plain or is_word(quote.kind, "unwatch"))
        limit_count(quote, "queries", quote.queries, MAX_ASKED)
        require(quote, "id", quote.id.size > 0 or plain or is_word(quote.kind, "belief"))
        limit(quote, "max_age", quote.max_age, _ABOVE_ZERO, LONGEST_AGE, _AGES)
        if plain:
            require(quote, "strike", not math.isnan(quote.strike))
            require(quote, "type", quote.type.size > 0)
            if quote.flaw.size and reject(quote, "out of range", "{text}"):
                quote.fault.text = quote.flaw
            if quote.time > quote.expiry:
                reject(quote, "expired", "the quote's `time` is after its `expiry`")


class QuoteIntake(LoopStage):
    """Gives the `place` in their batch of the rows that pass their checks and repeat no id."""

    events, is_first = EventType(QUOTES, flaw=record.TEXT), True
    columns = ("place", "underlying")

    def __init__(self) -> None:
        super().__init__(CheckQuote())


def with_quotes(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, list[Quote]]:
    """The batch as `QuoteIntake` takes it, and each row as a quote."""
    terms = (batch.column(name).to_pylist() for name in ("strike", "type", "bid", "ask", "style"))
    quotes = list(map(Quote, *terms))
    batch = batch.append_column("flaw", pa.array([quote.fault for quote in quotes], TEXT))
    return batch.append_column("place", pa.array(np.arange(len(batch)))), quotes


MOST_QUERIES = 20
MOST_CHARACTERS = 400
MOST_PIECES = 16
_HIGHEST_DEGREE = 4
TOO_SLOW_TO_WATCH = (
    f"a watch takes up to {MOST_QUERIES} piecewise-linear queries, each of at most "
    f"{MOST_CHARACTERS} characters and {MOST_PIECES} pieces, and no `views` or `expiry2`; "
    "ask others with the kind belief"
)


def is_quick(ask: Ask) -> bool:
    """Judged by size and never by the clock, so that every replica decides alike."""
    queries = ask.queries
    if ask.views or ask.expiry2 is not None:
        return False
    short = len(queries) <= MOST_QUERIES and all(len(text) <= MOST_CHARACTERS for text in queries)
    return short and all(map(_is_quick, queries))


@lru_cache(maxsize=1024)
def _is_quick(text: str) -> bool:
    query = read_query(text, {"S": PRICE})
    likelihood = CERTAIN if query.given is None else indicator(query.given)
    if isinstance(query, Quantile) or query.gamble.is_curved or likelihood.is_curved:
        return False
    if max(query.gamble.degree, likelihood.degree) > _HIGHEST_DEGREE:
        return False
    pieces = pieces_of(query.gamble, likelihood, Deadline())
    return len(pieces) <= MOST_PIECES and is_linear(pieces)
