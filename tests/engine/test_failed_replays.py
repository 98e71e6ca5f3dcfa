"""An expert that raises while a correction is replayed costs the stream nothing."""

import pytest
from tests.engine.test_corrections import Tally

import hedgerow

ANSWERS = [
    {"id": str(n), "student": f"s{n % 3}", "question": f"q{n % 4}", "correct": int(n % 5 > 1)}
    for n in range(30)
]


class Flaky(Tally):
    fails = None

    def predict(self, answer):
        self.fail_at("predict", answer)
        return super().predict(answer)

    def learn(self, answer, correct):
        self.fail_at("learn", answer)
        super().learn(answer, correct)

    def fail_at(self, method, answer):
        if self.fails == (method, answer["id"]):
            self.fails = None
            raise ConnectionError


def taught(expert, but=()):
    forecaster = hedgerow.ExamForecaster(experts=[expert])
    for answer in ANSWERS:
        if answer["id"] not in but:
            forecaster.learn(answer)
    return forecaster


@pytest.mark.parametrize("fails", [("predict", "0"), ("predict", "10"), ("learn", "29")], ids=str)
@pytest.mark.parametrize("later", [[], ["20"], ["2", "20"]], ids=str)
def test_a_replay_that_fails_is_run_again(fails, later):
    flaky, steady = Flaky(), Tally()
    forecaster, clean = taught(flaky), taught(steady, but=["4", *later])
    flaky.fails = fails
    forecaster.cancel("4")
    with pytest.raises(ConnectionError):
        forecaster.predict(ANSWERS[1])
    for id in later:
        forecaster.cancel(id)
    assert forecaster.explain(ANSWERS[1]) == clean.explain(ANSWERS[1])
    assert flaky.courses == steady.courses
