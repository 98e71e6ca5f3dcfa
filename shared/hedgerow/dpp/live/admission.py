"""The checks that a row of the quotes topic must pass before it touches a book."""

import numpy as np
import pyarrow as pa

from hedgerow.dpp.live.books import LONGEST_AGE
from hedgerow.dpp.quotes.sides import Quote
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
