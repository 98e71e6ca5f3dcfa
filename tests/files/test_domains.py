"""A domain that declares nothing about files."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

import pytest

from hedgerow import InputError
from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import Event, Name, Time
from hedgerow.engine.replies import Forecast
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.reports.history import History
from hedgerow.reports.replays import write_report
from hedgerow.settings import Settings
from hedgerow.simulation import simulate_answers


class Delivery(Event, kw_only=True):
    depot: Name
    due: Time | None = None
    vehicle: Literal["van", "bike"] | None = None
    fragile: bool | None = None
    stops: list[Name] | None = None
    weights: list[float] | None = None
    outcome: float | None = None


def test_each_field_is_read_by_its_name_and_type(monkeypatch, save):
    domain = Domain(name="deliveries", event=Delivery, reply=Forecast, stages=(), topics=())
    monkeypatch.setitem(DOMAINS, domain.name, domain)
    log = read_log(
        save(
            "Depot;Due;Vehicle;Fragile;Stops;Weights;Outcome;Driver\n"
            "007;14.03.2024 15:30;Van;yes;a|b;[1, 2];1,5;x\n8;;cart;;;;2;y\n"
        )
    )
    assert (log.kind, "nothing reads 'Driver'" in log.note) == ("deliveries", True)
    first, second = log.events.drop_columns(["row", "id", "kind", "time"]).to_pylist()
    due = datetime(2024, 3, 14, 15, 30, tzinfo=UTC)
    assert list(first.values()) == [None, "007", due, "van", True, ["a", "b"], [1, 2], 1.5]
    assert second["problem"] == "Vehicle: 'cart' is not bike or van"
    assert read_log(save("outcome,a\n1,2\n")).kind == "advice"
    with pytest.raises(InputError, match="as deliveries it has no column for outcome"):
        read_log(save("depot,minutes\nx,2\n"))


def test_it_is_replayed_with_a_generic_report(monkeypatch, tmp_path):
    plain = {"reader": None, "report": None, "noun": "events"}
    monkeypatch.setitem(DOMAINS, "quiz", replace(DOMAINS["answers"], name="quiz", **plain))
    log, history = read_log(simulate_answers(100), kind="quiz"), History(100)
    result = replay_log(log, Pipeline("quiz", Settings(preset="paper")), [history])
    write_report(result, history, tmp_path / "quiz.html")
    page = (tmp_path / "quiz.html").read_text()
    assert ("Over 100 events" in page, "Calibration" in page) == (True, False)
