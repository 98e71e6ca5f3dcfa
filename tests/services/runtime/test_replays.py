"""A correction's replay on its way through the services, with no server."""

import json
from dataclasses import replace

import pytest
from tests.services import events
from tests.services.runtime.hosts import commits, onward, processor, records, rejects

from hedgerow import Expert
from hedgerow.engine.domain import DROPPED
from hedgerow_services.runtime.config import load_config
from hedgerow_services.runtime.hosting.processor import Processor
from hedgerow_services.runtime.service import route


class Picky(Expert):
    name, prior = "picky", 1.0

    def predict(self, event):
        if event.get("extra"):
            raise ValueError
        return 0.3


def through(sent, together):
    """The forecasts and the rejects, when iv takes so many records at a time."""
    usual = route("vols")
    picky = replace(usual, stage=lambda settings: usual.stage(settings, [Picky()]))
    hosts = processor("trades"), Processor(picky, load_config({}), 0, 1), processor("vol-advice")
    forecasts, refused, waiting = [], [], records(sent)
    for start in range(0, len(sent), together):
        found = waiting[start : start + together]
        for host in hosts:
            outboxes = list(commits(host, found, careful=True))
            found, refused = onward(*outboxes), refused + rejects(*outboxes)
        forecasts += [json.loads(record.value) for record in found]
    return events.by_stream("trades", forecasts), refused


def correction(kind, trade, **fields):
    return {"kind": kind, "id": trade["id"], "underlying": trade["underlying"], **fields}


@pytest.mark.parametrize("together", [1, 100])
def test_an_event_that_the_pool_failed_on_does_not_undo_a_later_cancel(together):
    *trades, last = events.trades(8)
    trades[2] |= {"extra": {"odd": True}}
    forecasts, refused = through([*trades, correction("cancel", trades[5]), last], together)
    assert [(r["reason"], r["id"]) for r in refused] == [("fault", trades[2]["id"])]
    assert [f["id"] for f in forecasts if f["kind"] == "cancel"] == [trades[5]["id"]]
    assert forecasts[-1] == through([*trades[:5], trades[6], last], together)[0][-1]


@pytest.mark.parametrize("together", [1, 100])
def test_an_event_that_the_pool_fails_on_once_it_is_amended_drops_out_alone(together):
    *trades, last = events.trades(8)
    amendment = correction("amend", trades[2], extra={"odd": True})
    forecasts, (reject,) = through([*trades, amendment, last], together)
    assert (reject["reason"], reject["id"]) == ("fault", trades[2]["id"])
    assert reject["origin"]["offset"] == len(trades)
    assert reject["detail"].endswith(DROPPED)
    assert forecasts[-2]["kind"] == "amend"
    trades[2] = trades[2] | {"extra": {"odd": True}}
    assert forecasts[-1] == through([*trades, last], together)[0][-1]


def test_a_replay_may_be_longer_than_a_record():
    *trades, last = events.trades(9000)
    sent = [*trades, correction("cancel", trades[5]), last]
    forecasts, refused = through(sent, len(sent))
    assert "too large" not in {reject["reason"] for reject in refused}
    assert forecasts[-2:] == events.embedded("trades", sent, experts=[Picky()])[-2:]
