"""Live quotes as a domain."""

from hedgerow.dpp.events import Quote
from hedgerow.engine.domain import Domain
from hedgerow.engine.vocabulary import Vocabulary
from hedgerow.options.events import OPTION_TYPES, STYLES

QUOTES = Domain(
    name="quotes",
    event=Quote,
    reply="hedgerow.dpp.messages:Belief",
    stream="underlying",
    outcomes=("bid", "ask"),
    vocabulary=Vocabulary(words={"type": OPTION_TYPES, "style": STYLES}),
    wide_kinds=("belief", "watch"),
    stages=("hedgerow.dpp.live.stage:BeliefStage",),
    reader="hedgerow.dpp.quotes.reading:READER",
    topics=("quotes", "beliefs"),
    service="dpp",
    # A quote may set off the standing queries on its book.
    weight=16,
    replayable=False,
)
