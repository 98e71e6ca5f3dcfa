"""What a first service says of the events that it does not take as they are."""

import json

import pytest
from prometheus_client import REGISTRY
from tests.services.runtime.hosts import arrow, onward, processor, records, rejects

from hedgerow_services.runtime import metrics

TRADE = {"time": 1.9e9, "expiry": 1.91e9, "strike": 100, "type": "C", "forward": 100}


def as_arrow(events):
    return [arrow({name: [event[name] for event in events] for name in events[0]})]


@pytest.mark.parametrize("form", [list, as_arrow])
def test_rejects_hold_events_that_can_be_mended_and_sent_again(form):
    changes = [("a", 0.2, "ok"), ("b", 0.2, "busted"), ("c", 55, "ok"), ("d", None, "ok")]
    sent = [TRADE | {"id": id, "iv": iv, "status": s, "venue": "X"} for id, iv, s in changes]
    host = processor("trades")
    outbox = host.process(records(form(sent)))
    found = {reject["id"]: reject for reject in rejects(outbox)}
    reasons = {id: reject["reason"] for id, reject in found.items()}
    assert reasons == {"b": "cancelled", "c": "out of range", "d": "malformed"}
    assert outbox.unread == {"venue": 2}

    event = json.loads(found["c"]["event"])
    assert event | {"venue": "X"} == sent[2]
    outbox = host.process(records([event | {"iv": 0.55}]))
    assert (len(rejects(outbox)), len(onward(outbox))) == (0, 1)


def test_producers_cannot_make_many_labels():
    metrics.count_unread("test", {"x" * 41: 1} | {f"field {n}": 2 for n in range(100)})
    (family,) = (each for each in REGISTRY.collect() if each.name == "hedgerow_unread_fields")
    counts = {s.labels["field"]: s.value for s in family.samples if s.labels["topic"] == "test"}
    assert (len(counts), counts["field 0"], counts["(other)"]) == (21, 2, 161)
