"""A user's own experts in the expert pool."""

import json
import os

import pytest
from servers.commands import ROOT
from tests.services import events

from hedgerow import Expert
from hedgerow.errors import InputError
from hedgerow_services import expert_pool
from hedgerow_services.runtime.config import load_config

HERE = "tests.services.test_own_experts"


class Unsaved(Expert):
    name, prior = "last answer", 1.0

    def __init__(self):
        self.last = {}

    def predict(self, event):
        return self.last.get(event["course"], {}).get(event["student"])

    def learn(self, event, outcome):
        self.last.setdefault(event["course"], {})[event["student"]] = 0.25 + outcome / 2


class LastAnswer(Unsaved):
    def save(self, stream):
        return json.dumps(self.last.get(stream, {})).encode()

    def restore(self, stream, saved):
        self.last[stream] = json.loads(saved or "{}")


class Broken(Expert):
    name = "broken"

    def predict(self, event):
        return event["no such field"]


def test_an_expert_joins_the_pool_that_it_suits_and_survives_a_crash(deploy):
    deployment = deploy(experts=f"{HERE}:LastAnswer")
    deployment.environment["PYTHONPATH"] = f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"
    deployment.serve()
    answers, trades = events.answers(400, streams=2, students=20), events.trades(20)
    answers.insert(300, {"kind": "cancel", "id": answers[150]["id"], "course": "course-0"})
    deployment.send("answers", answers[:200], events.stream_of("answers"))
    deployment.read("exam-forecasts", 200)
    deployment.services["expert-pool"].kill()
    deployment.services["expert-pool"].start()
    deployment.send("answers", answers[200:], events.stream_of("answers"))
    deployment.send("trades", trades, events.stream_of("trades"))

    found = events.by_stream("answers", deployment.read("exam-forecasts", 401))
    assert found == events.embedded("answers", answers, experts=[LastAnswer()])
    assert found != events.embedded("answers", answers)
    expected = events.embedded("trades", trades)
    assert events.by_stream("trades", deployment.read("vol-forecasts", len(expected))) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (f"{HERE}:Unsaved", "needs `save` and `restore`"),
        (f"{HERE}:Broken", "suits no pool: on trades it raises KeyError"),
        (f"{HERE}:Nobody", "package.module:Class"),
        (f"quotes={HERE}:LastAnswer", "the pools are trades, answers"),
        ("json:JSONDecoder", "not a subclass"),
    ],
)
def test_an_expert_that_cannot_be_hosted_is_refused_at_the_start(given, cause, monkeypatch):
    monkeypatch.setattr(expert_pool.app, "run", None)
    with pytest.raises(InputError, match=cause):
        expert_pool.main(load_config({}, experts=given))
