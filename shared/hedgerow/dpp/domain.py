"""Live quotes as a domain."""

from hedgerow.dpp.events import Quote
from hedgerow.engine.domain import Ask, Domain
from hedgerow.engine.vocabulary import Vocabulary
from hedgerow.options.events import OPTION_TYPES, STYLES

QUOTES = Domain(
    name="quotes",
    event=Quote,
    reply="hedgerow.dpp.messages:Belief",
    stream="underlying",
    outcomes=("bid", "ask"),
    vocabulary=Vocabulary(words={"type": OPTION_TYPES, "style": STYLES}),
    asks=(
        Ask(
            name="belief",
            summary="Lower and upper expectations from a book's live quotes",
            kind="belief",
            needs=("queries",),
            unused=("strike", "type", "forward", "style"),
            example={"underlying": "EXAMPLE", "queries": ["P(S > 100)"]},
            # Otherwise a book's last quotes would stay live for ever once its feed had stopped.
            is_about_now=True,
            seconds="hedgerow.dpp.limits:SECONDS",
        ),
    ),
    examples=tuple(
        {"underlying": "EXAMPLE", "strike": strike, "type": "call", "bid": bid, "ask": bid + 0.2}
        for strike, bid in [(90, 11.5), (100, 4.5), (110, 1.0)]
    ),
    wide_kinds=("belief", "watch"),
    stages=("hedgerow.dpp.live.stage:BeliefStage",),
    reader="hedgerow.dpp.quotes.reading:READER",
    topics=("quotes", "beliefs"),
    service="dpp",
    # A quote may set off the standing queries on its book.
    weight=16,
    replayable=False,
)
