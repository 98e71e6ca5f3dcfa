"""After a correction, a stream goes on exactly as a replay of the corrected log does."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.engine.test_every_family import SETUPS, outputs
from tests.stages import logs

import hedgerow
from hedgerow.domains import DOMAINS
from hedgerow.engine.state.store import EPOCH
from hedgerow.files import read_log
from hedgerow.simulation import simulate_answers, simulate_trades

CHANGES = {
    "trades": [{"iv": 0.33}, {"strike": 97.5}, {"price": 1.25}, {"rate": 7}],
    "answers": [{"correct": 0.25}, {"student": "s0"}, {"tags": ["t9"]}, {"correct": 7}],
    "advice": [{"outcome": 0.125}, {"advice": {"a": 0.5, "z": 0.25}}, {"outcome": 1e99}],
}


def numbered(kind, seed, count):
    events = [e for e in logs.make(kind, seed, count) if e.get("kind") != "forget"]
    return [event | {"id": f"e{number}"} for number, event in enumerate(events)]


def with_corrections(kind, events, random, chance, reach):
    sent, stream = [], DOMAINS[kind].stream
    for number, event in enumerate(events):
        sent.append(event)
        while (
            random.random() < (chance if sent[-1] is event else 0.6) and number < len(events) - 40
        ):
            target = events[max(0, number - random.integers(reach))]
            change = {"kind": "amend", **CHANGES[kind][random.integers(len(CHANGES[kind]))]}
            change = change if random.random() < 0.6 else {"kind": "cancel"}
            sent.append({"id": target["id"], stream: target[stream], **change})
    return sent


def corrected(kind, sent, accepted):
    log, outcomes = {}, dict.fromkeys(DOMAINS[kind].outcomes)
    for row, event in enumerate(sent):
        if event.get("kind") not in ("cancel", "amend"):
            log[event["id"]] = event
        elif row in accepted and event["kind"] == "cancel":
            del log[event["id"]]
        elif row in accepted:
            cleared = outcomes if outcomes.keys() & event.keys() else {}
            old = log[event["id"]]
            log[event["id"]] = old | cleared | event | {"kind": old.get("kind")}
    return list(log.values())


def restarter(setup):
    stored = [{} for _ in logs.pipeline(**setup).stages]

    def restart(old):
        new = logs.pipeline(**setup)
        for parts, before, after in zip(stored, old.stages, new.stages, strict=True):
            parts.update(before.state.changes())
            after.state.restore({name: part for name, part in parts.items() if part})
        return new

    return restart


def assert_as_if_corrected(setup, sent, cuts):
    frames, live = outputs(setup, sent, cuts, restarter(setup))
    receipts = frames[-2].filter(pl.col("kind").is_in(["cancel", "amend"]))
    assert set(receipts["kind"]) == {"cancel", "amend"}
    assert len(frames[-2]) == frames[-2]["row"].n_unique()
    assert {*frames[-2]["row"], *frames[-1]["row"]} == set(range(len(sent)))

    clean = logs.pipeline(**setup)
    log = corrected(setup["kind"], sent, set(receipts["row"]))
    expected = logs.frame([clean.process(logs.batch(setup["kind"], log)).rows])
    ours, theirs = (rows.tail(15).drop("row") for rows in (frames[-2], expected))
    assert_frame_equal(ours, theirs, check_exact=True)
    weights = (pl.DataFrame(p.aggregator.weights()).sort("stream", "expert") for p in (live, clean))
    assert_frame_equal(*(each.drop("weight") for each in weights), check_exact=True)
    scores = [p.aggregator.scores() for p in (live, clean)]
    totals = [dict(zip(s.streams.to_pylist(), map(bytes, s.sums), strict=True)) for s in scores]
    assert totals[0] == totals[1]

    in_one_loop = logs.pipeline(**setup).process(logs.batch(setup["kind"], sent)).rows
    assert_frame_equal(logs.frame([in_one_loop]), frames[-2], check_exact=True)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", SETUPS)
def test_corrections_crashes_and_cuts_give_the_corrected_log(name, seed):
    setup, random = SETUPS[name], np.random.default_rng(seed)
    sent = with_corrections(setup["kind"], numbered(setup["kind"], seed, 400), random, 0.04, 150)
    assert_as_if_corrected(setup, sent, sorted(random.integers(0, len(sent), 12)))


@pytest.mark.parametrize("name", ["trades", "answers, paper", "advice"])
def test_they_reach_back_over_epochs(name):
    setup, random = SETUPS[name], np.random.default_rng(3)
    stream = DOMAINS[setup["kind"]].stream
    events = [event | {stream: "A"} for event in numbered(setup["kind"], 3, 36_000)]
    sent = with_corrections(setup["kind"], events, random, 0.0003, EPOCH)
    assert_as_if_corrected(setup, sent, sorted(random.integers(0, len(sent), 4)))


@pytest.mark.parametrize(
    ("kind", "simulate", "change"),
    [
        (hedgerow.ExamForecaster, simulate_answers, {"correct": 0.5}),
        (hedgerow.VolForecaster, simulate_trades, {"reference": 0.5, "strike": 2001.0}),
    ],
)
def test_the_last_ten_thousand_can_be_corrected_after_a_save(kind, simulate, change, tmp_path):
    log = simulate(45_000, seed=1).with_columns(id=pl.int_range(45_000))
    log = log.drop("underlying", strict=False)
    forecaster = kind()
    ids = forecaster.replay(log[:-10]).forecasts["id"].cast(int)
    forecaster.save(tmp_path / "state")
    forecaster = kind.load(tmp_path / "state")
    forecaster.cancel(ids[-9900])
    forecaster.amend(ids[-5], **change)
    with pytest.raises(hedgerow.InputError, match=r"unknown id: .* streams import"):
        forecaster.cancel(ids[100])

    is_amended = pl.col("id") == ids[-5]
    mended = log.filter(pl.col("id") != ids[-9900]).with_columns(
        pl.when(is_amended).then(value).otherwise(name).alias(name)
        for name, value in change.items()
    )
    expected = hedgerow.replay(mended).forecasts["forecast"][-5:].to_list()
    assert [forecaster.learn(event) for event in log[-10:].to_dicts()][-5:] == expected


def test_a_file_may_hold_corrections(tmp_path):
    header = "kind,id,time,student,question,correct\n"
    rows = [f",{n},2030-01-0{n}T10:00,s,q{n},1\n" for n in range(1, 6)]
    corrections = ["cancel,4,,,,\n", "Amend,2,,,,0\n"]
    (tmp_path / "sent.csv").write_text("".join([header, *rows[:3], *corrections, *rows[3:]]))
    mended = [rows[0], rows[1].replace(",1\n", ",0\n"), rows[2], rows[4]]
    (tmp_path / "mended.csv").write_text("".join([header, *mended]))
    sent, mended = (hedgerow.replay(tmp_path / name) for name in ("sent.csv", "mended.csv"))
    assert sent.summary["rejected"] == 0
    assert sent.forecasts["forecast"][-1] == mended.forecasts["forecast"][-1]


def test_a_refused_correction_changes_nothing():
    forecaster, answer = hedgerow.ExamForecaster(), {"student": "s", "question": "q"}
    forecaster.learn(answer, id=1, correct=1, course="maths")
    before = forecaster.predict(answer, course="maths")
    for cause, correct in {
        "unknown id": lambda: forecaster.cancel(1),
        "`correct` is 7": lambda: forecaster.amend(1, course="maths", correct=7),
        "did you mean `correct`": lambda: forecaster.amend(1, course="maths", corect=0),
        "`id` is missing": lambda: forecaster.cancel(None, course="maths"),
    }.items():
        with pytest.raises(hedgerow.InputError, match=cause):
            correct()
    assert forecaster.predict(answer, course="maths") == before


def test_cancelling_trades_from_the_future_brings_the_books_back():
    log = simulate_trades(300, seed=1).drop("underlying")
    forecaster, last = hedgerow.VolForecaster(), log.row(-1, named=True)
    forecaster.replay(log)
    before = forecaster.explain(last)
    for number in range(40):
        forecaster.learn(last, id=number, time="2040-01-01", expiry="2040-02-01", iv=0.3)
    for number in range(40):
        forecaster.cancel(number)
    assert forecaster.explain(last) == before


class Tally(hedgerow.Expert):
    name, prior = "tally", 1.0

    def __init__(self):
        self.courses = {}

    def predict(self, answer):
        scores = self.courses.get(answer["course"], {}).get(answer["student"], [])
        return (sum(scores) + 1) / (len(scores) + 2)

    def learn(self, answer, correct):
        self.courses.setdefault(answer["course"], {}).setdefault(answer["student"], []).append(
            correct
        )

    def save(self, course):
        return pickle.dumps(self.courses.get(course, {}))

    def restore(self, course, saved):
        self.courses[course] = pickle.loads(saved) if saved else {}

    def forget(self, student, course):
        self.courses.get(course, {}).pop(student, None)


def test_a_users_expert_is_saved_rewound_and_made_to_forget(tmp_path):
    log = simulate_answers(EPOCH + 300, seed=2).with_columns(id=pl.int_range(pl.len()))
    first = pl.int_range(pl.len()) < 5
    log = log.with_columns(student=pl.when(first).then(pl.lit("pupil-4711")).otherwise("student"))
    forecaster = hedgerow.ExamForecaster(experts=[Tally()])
    forecaster.replay(log)
    forecaster.forget("pupil-4711")
    forecaster.save(tmp_path / "state")
    assert b"pupil-4711" not in (tmp_path / "state").read_bytes()

    resumed, clean = Tally(), Tally()
    forecaster = hedgerow.ExamForecaster.load(tmp_path / "state", experts=[resumed])
    forecaster.cancel(EPOCH + 200)
    reference = hedgerow.ExamForecaster(experts=[clean])
    reference.replay(log.filter(pl.col("id") != EPOCH + 200))
    reference.forget("pupil-4711")
    last = log.row(-1, named=True)
    assert forecaster.explain(last) == reference.explain(last)
    assert resumed.courses == clean.courses


def test_an_expert_that_cannot_go_back_bars_corrections():
    class Forgetful(hedgerow.Expert):
        name, predict, learn, courses = "forgetful", Tally.predict, Tally.learn, {}

    forecaster = hedgerow.ExamForecaster(experts=[Forgetful()])
    forecaster.learn(id=1, student="s", question="q", correct=1)
    with pytest.raises(hedgerow.InputError, match="'forgetful' needs `save`"):
        forecaster.cancel(1)


def test_an_expert_that_saves_but_cannot_restore_refuses_corrections():
    class Halfway(Tally):
        restore = hedgerow.Expert.restore

    forecaster = hedgerow.ExamForecaster(experts=[Halfway()])
    forecaster.learn(id=1, student="s", question="q", correct=1)
    with pytest.raises(hedgerow.InputError, match="needs `save` and `restore`"):
        forecaster.cancel(1)


def test_a_forgotten_student_is_gone_from_the_history(tmp_path):
    forecaster, without = hedgerow.ExamForecaster("paper"), hedgerow.ExamForecaster("paper")
    for number in range(12):
        answer = {"id": number, "student": ["pupil-4711", "other"][number % 2], "question": "q"}
        forecaster.learn(answer, correct=1)
        if number % 2 and number != 1:
            without.learn(answer, correct=1)
    forecaster.forget("pupil-4711")
    with pytest.raises(hedgerow.InputError, match="unknown id"):
        forecaster.cancel(0)
    forecaster.cancel(1)
    forecaster.save(tmp_path / "state")
    assert b"pupil-4711" not in (tmp_path / "state").read_bytes()
    ask = {"student": "pupil-4711", "question": "q"}
    assert forecaster.predict(ask) == without.predict(ask)


def test_history_is_kept_from_a_streams_first_id():
    events = simulate_answers(400, seed=2).to_dicts()
    forecaster, clean = hedgerow.ExamForecaster(), hedgerow.ExamForecaster()
    history = forecaster._pipeline.stages[0].state.tables["(history)"]
    for event in events[:200]:
        forecaster.learn(event)
    assert len(history.used()) == 0
    forecaster.learn(events[200], id="wrong")
    for event in events[201:-1]:
        forecaster.learn(event)
    assert len(history.used()) == 199
    forecaster.cancel("wrong")
    for event in events[:200] + events[201:-1]:
        clean.learn(event)
    assert forecaster.predict(events[-1]) == clean.predict(events[-1])


def test_a_stream_holds_no_history_that_it_cannot_use():
    log = read_log(simulate_answers(6 * EPOCH, seed=1).with_row_index("id"))
    stage = logs.pipeline("answers", "paper").stages[0]
    for batch in log.events.to_batches(EPOCH // 3):
        stage.process(batch)
        assert len(stage.state.tables["(history)"].used()) <= 2 * EPOCH
