import base64
import itertools
import json
import random
import zlib
from pathlib import Path

import msgspec
import pytest
from tests.dpp.checks import BUTTERFLY, TABLE_1

from hedgerow import dpp
from hedgerow.dpp.live import stage as stage_module
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow.dpp.messages import Belief, Program
from hedgerow.dpp.replying import reply
from hedgerow.engine.decode import decode_json

NOW, YEAR = 1_900_000_000, 365 * 86_400
CALL = "E(max(S - 100, 0))"


def quote(bid=5, ask=6, strike=100, time=NOW, **fields):
    return {"strike": strike, "type": "call", "bid": bid, "ask": ask, "time": time, **fields}


def ask(query=CALL, kind="belief", id="a", **fields):
    return {"kind": kind, "id": id, "queries": [query], **fields}


def run(stage, *events):
    rows, rejects = stage.process(decode_json("quotes", [json.dumps(e).encode() for e in events]))
    records = [json.loads(r["json"]) | {"topic": r["topic"]} for r in rows.to_pylist()]
    return records, [reject["reason"] for reject in rejects.to_pylist()]


def bounds(*events):
    records, rejects = run(BeliefStage(), *events)
    assert not rejects
    return [
        (r["answers"][0]["lower"], r["answers"][0]["upper"]) if r["answers"] else r["status"]
        for r in records
    ]


def test_an_ask_sees_the_earlier_quotes_and_says_which():
    quotes = [q._asdict() | {"id": i} for i, q in enumerate(dpp.read_chain(TABLE_1).quotes)]
    (record,), _ = run(BeliefStage(), *quotes, ask("P(S > 2540)"), quote())
    assert record["answers"][0]["upper_certificate"]["bound"] == "16/25"
    assert (record["id"], record["book"]["version"], record["book"]["last_id"]) == ("a", 22, "21")


def test_quotes_are_replaced_and_withdrawn():
    events = quote(), ask(), quote(7, 8), ask(), quote(7, None), ask(), quote(None, None), ask()
    assert bounds(*events) == [(5, 6), (7, 8), (7, None), "refused"]


def test_books_are_apart_and_may_be_named_by_day():
    march, june = "2031-03-21T08:00:00Z", "2031-06-20T08:00:00Z"
    quotes = quote(expiry=march), quote(7, 8, expiry=june), quote(1, 2, underlying="B", expiry=june)
    asks = ask(expiry="2031-06-20", rate=0), ask(underlying="B", rate=0), ask(), ask(underlying="C")
    assert bounds(*quotes, *asks) == [(7, 8), (1, 2), "refused", "refused"]


def test_stale_quotes_lapse():
    later = [quote(None, 50, strike=90, time=NOW + 700)] * 2
    assert bounds(quote(), ask(time=NOW + 599), ask(time=NOW + 601)) == [(5, 6), "refused"]
    assert bounds(quote(), *later, ask(), ask(max_age=800)) == [(0, 50), (5, 6)]


def test_one_mistyped_time_expires_nothing_and_is_not_immortal():
    typo = quote(None, 5.5, strike=99, time=NOW + YEAR)
    assert bounds(quote(), quote(), typo, ask(time=NOW + YEAR * 2), ask()) == ["refused", (5, 5.5)]
    assert bounds(quote(), quote(), typo, quote(time=NOW + 700), quote(time=NOW + 700), ask()) == [
        (5, 6)
    ]


@pytest.mark.parametrize("first", [0, 3])
def test_the_clock_recovers_from_a_run_of_times_far_ahead(first, monkeypatch):
    monkeypatch.setattr(stage_module, "_SWEEP_EVERY", 32)
    ahead = [quote(None, 5.5, strike=99, time=NOW + YEAR)] * 31

    def real(seconds):
        return [quote(None, 50, strike=90, time=NOW + seconds)] * 16

    events = *[quote()] * first, *ahead, *real(1), ask(), *real(700), ask(max_age=650)
    assert bounds(*events) == [(5 if first else 0, 5.5), (0, 50)]


def test_an_ask_changes_no_state():
    stage = BeliefStage()
    run(stage, quote(), quote(), ask())
    before, bands = stage.state.snapshot(), dict(stage.bands)
    records, _ = run(stage, ask(time=NOW + 70 * YEAR), ask(underlying="new"), ask("E(log(S))"))
    assert [record.get("status") for record in records] == ["refused", "refused", None]
    assert (stage.state.snapshot(), stage.bands) == (before, bands)


def test_a_watch_that_is_dated_ahead_catches_up():
    events = quote(), quote(), ask(kind="watch", time=NOW + YEAR), quote()
    assert bounds(*events) == ["refused", (5, 6)]


def solved(*events):
    (record,), rejects = run(BeliefStage(), *events)
    assert not rejects
    if record.pop("topic") == "programs":
        return reply(msgspec.convert(record, Program))
    return msgspec.convert(record, Belief)


def test_views_quantiles_and_two_expiries():
    near, far = {"expiry": NOW + YEAR}, {"expiry": NOW + 2 * YEAR}
    quotes = quote(**near), quote(8, 9, **far)
    views = ["assume S <= 120", "P(S > 110) <= 0.1"]
    (answer,) = solved(*quotes, ask("Q(S, 0.95)", views=views, rate=0, **near)).answers
    assert 100 < answer.lower < answer.upper <= 120
    spread = "E(max(S2 - 100, 0) - max(S1 - 100, 0))"
    belief = solved(*quotes, ask(spread, expiry2=far["expiry"], rate=0, **near))
    assert (belief.answers[0].lower, belief.answers[0].upper) == pytest.approx((2, 4), abs=1e-3)
    assert belief.book2.expiry > belief.book.expiry
    assert solved(
        quote(**near), quote(1, 2, **far), ask(spread, expiry2=far["expiry"], rate=0, **near)
    ).sure_loss
    assert bounds(*quotes, ask(kind="watch", views=views, **near)) == ["refused"]
    assert run(BeliefStage(), quote(views=views), ask(dividends=-1))[1] == [
        "malformed",
        "out of range",
    ]


def test_an_american_book_takes_dividends_and_the_spot():
    american = quote(style="american", spot=101, expiry=NOW + YEAR)
    assert bounds(american, american, ask("E(S)", rate=0, dividends=1)) == [(100, 101)]
    assert bounds(american, american, ask("E(S)", rate=0, dividends=1, spot=103)) == [(102, 103)]


@pytest.mark.parametrize("stalest", [90, 100, 110])
def test_repair_sets_aside_the_oldest_quote(stalest):
    quotes = [quote(b, a, k, NOW - 60 * (k == stalest)) for k, _, b, a in BUTTERFLY]
    belief = solved(*quotes, ask(repair=True))
    assert [each.strike for each in belief.repairs] == [stalest]
    assert belief.answers[0].lower_certificate.status == "repaired"


def test_checkpoints_and_records_of_format_1_open():
    stored = json.loads((Path(__file__).parent / "format_1.json").read_text())
    stage = BeliefStage()
    parts = stored["checkpoint"].items()
    stage.state.restore({name: zlib.decompress(base64.b64decode(part)) for name, part in parts})
    (record,), reasons = run(stage, quote(id=90), quote(6, 6.5))
    assert reasons == ["repeated id"]
    assert (record["id"], record["book"]["version"], record["book"]["quotes"]) == ("w", 4, 3)
    assert record["answers"][0]["upper"] == 6.5
    answer = reply(msgspec.json.decode(stored["program"], type=Program))
    assert (answer.id, answer.status, len(answer.repairs)) == ("s", "answered", 1)
    assert msgspec.json.decode(stored["belief"], type=Belief).answers[0].shown == ("7", "7")


def test_a_watch_follows_the_quotes_until_it_is_ended():
    events = [quote(), ask(kind="watch"), quote(), quote(5, 7), quote(1, 2, underlying="B")]
    events += [quote(9, 8), quote(4, 7), ask(kind="unwatch"), quote(3, 7)]
    assert bounds(*events) == [(5, 6), (5, 7), "sure_loss", (4, 7), "unwatched"]


def test_a_watch_is_told_when_a_quote_lapses():
    other = [quote(None, 50, strike=90, time=NOW + seconds) for seconds in (0, 500, 500, 700, 700)]
    assert bounds(quote(), other[0], ask(kind="watch"), *other[1:]) == [(5, 6), (0, 50)]


def test_a_watch_is_throttled_and_then_catches_up():
    burst = [quote(5, 7 + i) for i in range(150)]
    found = bounds(quote(), quote(), ask(kind="watch"), *burst, *[quote(5, 156, time=NOW + 2)] * 2)
    assert len(found) == 101
    assert found[-1] == (5, 156)


def test_a_slow_query_is_passed_on_whole():
    (record,), _ = run(BeliefStage(), quote(), ask("E(min(S, 200)^2)"))
    assert record.pop("topic") == "programs"
    answer = reply(msgspec.convert(record, Program))
    assert (answer.id, answer.status, answer.book.version) == ("a", "answered", 1)
    assert answer.answers[0].upper == pytest.approx(10_000 + 6 * 300)
    assert bounds(quote(), ask("E(S^2)", kind="watch"), ask("E(T)")) == ["refused", "refused"]


def test_unusable_events_are_rejected_and_the_rest_go_on():
    bad = [quote(-1), quote(strike=None), quote(id=1), quote(expiry=NOW - 1), {"kind": "belief"}]
    bad += [ask(kind="watch", id=None), ask(max_age=0), ask(kind=None), {"kind": "smile"}]
    records, reasons = run(BeliefStage(), quote(id=1), *bad, ask(id=1))
    assert reasons == [
        *("out of range", "missing value", "repeated id", "expired", "missing value"),
        *("missing value", "out of range", "malformed", "malformed"),
    ]
    assert records[0]["book"]["version"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_batch_cuts_and_restarts_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(stage_module, "_SWEEP_EVERY", 7)
    chance, time, events = random.Random(seed), NOW, []
    for _ in range(150):
        time += chance.choice([0, 1, 1, 1, 100] * 4 + [90_000])
        book = {"underlying": chance.choice("AB"), "expiry": NOW + YEAR * chance.randint(1, 2)}
        if chance.random() < 0.15:
            kind = chance.choice(["belief", "watch", "unwatch"])
            events.append(ask("P(S > 103)", kind, chance.choice("xy"), **book))
        else:
            strike = chance.choice([90, 100, 110])
            bid = chance.choice([None, (120 - strike) / 2 + chance.randint(-2, 2)])
            events.append(
                quote(bid, bid and bid + 1, strike, time, id=chance.randint(0, 400), **book)
            )

    stored, records, reasons = {}, [], []
    cuts = [0, *sorted(chance.sample(range(1, 150), 25)), 150]
    for start, stop in itertools.pairwise(cuts):
        stage = BeliefStage()
        stage.state.restore(stored)
        given, rejected = run(stage, *events[start:stop])
        records, reasons = records + given, reasons + rejected
        stored = {name: part for name, part in (stored | stage.state.changes()).items() if part}
    assert (records, reasons) == run(BeliefStage(), *events)
    assert stored.keys() == stage.state.snapshot().keys()
    assert len(records) > 20


def test_of_two_spots_at_one_time_the_later_holds_and_a_reset_leaves_no_band():
    stage, wide = BeliefStage(), {"bid": 0.5, "ask": 20, "underlying": "U", "expiry": NOW + YEAR}
    quotes = [quote(strike=k, spot=spot, **wide) for k, spot in [(90, 1), (99, 105), (90, 100)]]
    (record,), _ = run(stage, *quotes, ask("E(S)", underlying="U", rate=0, dividends=0))
    assert (record["answers"][0]["lower"], record["answers"][0]["upper"]) == (100, 100)
    assert stage.bands
    stage.reset("U")
    assert not stage.bands
