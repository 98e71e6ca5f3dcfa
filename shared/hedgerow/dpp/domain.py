"""Live quotes as a domain."""

from hedgerow.dpp.events import Quote
from hedgerow.engine.domain import Domain

QUOTES = Domain(
    name="quotes",
    event=Quote,
    reply="hedgerow.dpp.messages:Belief",
    stream="underlying",
    outcomes=("bid", "ask"),
    wide_kinds=("belief", "watch"),
    stages=("hedgerow.dpp.live.stage:BeliefStage",),
    topics=("quotes", "beliefs"),
    replayable=False,
)
