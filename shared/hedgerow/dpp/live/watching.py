"""When a standing query is answered again. Only the events decide, never the wall clock."""

from hedgerow.dpp.live.books import SECOND, Ask, Entry, Stream, Watch

# A watch may be answered this many times in a burst, and earns one more each second.
BURST = 100.0


def moves(stream: Stream, ask: Ask, old: Entry | None, new: Entry | None) -> bool:
    """Whether a quote changes what the ask sees. Repeating a live one does not."""
    if old is None or new is None:
        return old is not new
    if (old.bid, old.ask, old.style) != (new.bid, new.ask, new.style):
        return True
    since = stream.time_of(old, stream.clock, ask.max_age)
    return since is not None and stream.clock is not None and stream.clock - since > ask.max_age


def is_due(stream: Stream, watch: Watch) -> bool:
    if (clock := stream.clock) is None:
        # With no times there is no rate to limit.
        watch.credit = BURST
        return watch.stale
    earned = 0 if watch.credited_at is None else max(0, clock - watch.credited_at) / SECOND
    watch.credit, watch.credited_at = min(BURST, watch.credit + earned), clock
    lapsed = watch.next_lapse is not None and clock > watch.next_lapse
    return (watch.stale or lapsed) and watch.credit >= 1
