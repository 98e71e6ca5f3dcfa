"""Which rows of the quotes topic may touch a book, and which asks the stage answers itself."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from hedgerow.dpp.exact.tables import is_linear
from hedgerow.dpp.gambles import CERTAIN, indicator
from hedgerow.dpp.language import read_query
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.live.books import LONGEST_AGE
from hedgerow.dpp.quotes.chain import pieces_of
from hedgerow.dpp.quotes.sides import PRICE, Quote
from hedgerow.engine.batches import from_arrow
from hedgerow.engine.columns import lengths, present, seconds
from hedgerow.engine.events import MAX_ASKED
from hedgerow.engine.intake import ABOVE_ZERO, Intake
from hedgerow.engine.repeats import Repeats

KINDS = ("belief", "watch", "unwatch")
# The years 1900 to 3000, in epoch seconds.
_EARLIEST, _LATEST = -2.2e9, 3.25e10


def admit(batch: pa.RecordBatch, repeats: Repeats) -> tuple[Intake, list[Quote]]:
    intake = Intake("quotes", from_arrow(batch), KINDS)
    asks, watches, unwatches = (intake.of_kind[kind] for kind in KINDS)
    plain = ~(asks | watches | unwatches)
    time, expiry = seconds(intake.batch["time"]), seconds(intake.batch["expiry"])
    for name, values in (("time", time), ("expiry", expiry)):
        intake.limit(name, values, _EARLIEST, _LATEST, "within the years 1900 to 3000")

    has_queries = lengths(batch.column("queries")) > 0
    intake.reject(plain & has_queries, "malformed", "`queries` needs the `kind` belief or watch")
    intake.require("queries", has_queries | plain | unwatches)
    intake.limit_count("queries", MAX_ASKED)
    intake.require("id", (lengths(batch.column("id")) > 0) | plain | asks)
    age = intake.batch["max_age"]
    intake.limit("max_age", age, ABOVE_ZERO, LONGEST_AGE, f"from 0 to {LONGEST_AGE:g}")

    for name in ("strike", "type"):
        intake.require(name, present(batch.column(name)) | ~plain)
    quotes = list(map(Quote, *(batch.column(name).to_pylist() for name in Quote._fields)))
    faults = [quote.fault for quote in quotes]
    faulty = np.array([fault is not None for fault in faults], np.bool_)
    intake.reject(plain & faulty, "out of range", lambda row: faults[row] or "")
    intake.reject(plain & (time > expiry), "expired", "the quote's `time` is after its `expiry`")
    intake.reject_repeats(repeats, plain)
    return intake, quotes


MOST_QUERIES = 20
MOST_CHARACTERS = 400
MOST_PIECES = 16
_HIGHEST_DEGREE = 4
TOO_SLOW_TO_WATCH = (
    f"a watch takes up to {MOST_QUERIES} piecewise-linear queries, each of at most "
    f"{MOST_CHARACTERS} characters and {MOST_PIECES} pieces; ask others with the kind belief"
)


def are_quick(queries: Sequence[str]) -> bool:
    """Judged by size and never by the clock, so that every replica decides alike."""
    short = len(queries) <= MOST_QUERIES and all(len(text) <= MOST_CHARACTERS for text in queries)
    return short and all(map(_is_quick, queries))


@lru_cache(maxsize=1024)
def _is_quick(text: str) -> bool:
    query = read_query(text, {"S": PRICE})
    likelihood = CERTAIN if query.given is None else indicator(query.given)
    if max(query.gamble.degree, likelihood.degree) > _HIGHEST_DEGREE:
        return False
    pieces = pieces_of(query.gamble, likelihood, Deadline())
    return len(pieces) <= MOST_PIECES and is_linear(pieces)
