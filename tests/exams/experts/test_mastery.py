import numpy as np
import polars as pl
import pytest
from benchmarks import mastery_accuracy
from benchmarks.answer_accuracy import LOGS, read
from tests.exams.experts.courses import answers, draw, excess_loss, lead_advice, rasch

import hedgerow
from hedgerow.exams.experts.mastery import Mastery
from hedgerow.exams.measures import auc, calibration_error
from hedgerow.simulation import simulate_answers

DAY = 86_400.0


def logistic(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def trained(**columns):
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(pl.DataFrame(columns))
    return forecaster


def awkward_answers(seed, count=300):
    """Up to three tags, retagging, partial credit, long runs, and times that may go back."""
    random = np.random.default_rng(seed)
    for k in range(count):
        right = random.random() < (0.95 if k // 60 % 2 else 0.3)
        yield {
            "student": f"s{random.integers(4)}",
            "question": f"q{random.integers(15)}",
            "tags": [f"t{tag}" for tag in random.integers(0, 6, random.integers(1, 4))],
            "correct": float(right) if random.random() < 0.9 else 0.5,
            "time": 1.7e9 + DAY * (k + random.choice([0, -50, 400], p=[0.94, 0.05, 0.01])),
        }


def assert_the_rules_hold(forecaster, events):
    """Returns how many answers moved mastery."""
    moved = 0
    for event in events:
        student, tags, now = event["student"], event["tags"], event.get("time")
        times = [None] if now is None else [None, now, now + 30 * DAY]

        def look(student=student, times=times):
            return pl.concat(forecaster.mastery(student, time=time) for time in times)

        before = look()
        forecaster.learn(event)
        after = look()
        if len(after) != len(before) or before["mastery"].has_nulls():
            continue
        change, own = after["mastery"] - before["mastery"], after["tag"].is_in(tags)
        if event["correct"] == 1:
            assert (change.filter(own) >= 0).all(), event
        if event["correct"] == 0:
            assert (change.filter(own | (before["answers"] > 0)) <= 0).all(), event
        assert (np.diff(after["mastery"].to_numpy().reshape(len(times), -1), axis=0) <= 0).all()
        moved += (change.filter(own) != 0).any()
    return moved


@pytest.mark.filterwarnings("ignore:unknown")
@pytest.mark.parametrize("seed", range(2))
def test_the_three_rules_on_random_logs(seed):
    assert assert_the_rules_hold(hedgerow.ExamForecaster(), awkward_answers(seed)) > 250


@pytest.mark.filterwarnings("ignore:unknown")
@pytest.mark.parametrize("name", LOGS)
def test_the_three_rules_on_real_logs(real_data, name):
    log = pl.concat(read(real_data / "answers" / file) for file in LOGS[name])
    forecaster, start = hedgerow.ExamForecaster(), len(log) // 2
    forecaster.replay(log[:start])
    events = log[start : start + 100].with_columns(pl.col("time").dt.epoch("us") / 1e6)
    assert assert_the_rules_hold(forecaster, events.iter_rows(named=True)) > 70


def test_what_classmates_do_never_moves_an_absent_student():
    log, forecaster = simulate_answers(4000), hedgerow.ExamForecaster()
    forecaster.replay(log[:2000])
    before = forecaster.mastery("s3").filter(pl.col("answers") > 0)
    forecaster.replay(log[2000:].filter(pl.col("student") != "s3"))
    assert len(before) > 1
    assert forecaster.mastery("s3", before["tag"]).equals(before)
    later = forecaster.mastery("s3", before["tag"], time="2100-01-01")
    assert (later["mastery"] < before["mastery"]).all()


def test_practice_on_a_tag_counts_for_more_than_practice_on_another():
    forecaster = hedgerow.ExamForecaster()
    forecaster.replay(simulate_answers(10_000, tags=10))
    for tag in range(10):
        for k in range(10):
            question = f"q{tag + 10 * k}"
            forecaster.learn(student=f"on t{tag}", question=question, tags=[f"t{tag}"], correct=1)
    table = forecaster.mastery([f"on t{tag}" for tag in range(10)])
    mastery = table["mastery"].to_numpy().reshape(10, 10)
    assert (mastery.argmax(axis=0) == np.arange(10)).all()


def test_related_tags_inform_each_other():
    random = np.random.default_rng(0)
    student, tag = np.repeat(np.arange(400), 80), random.integers(8, size=32_000)
    talents = 1.5 * random.normal(size=(400, 2))
    correct, _ = draw(talents[student, tag // 4])
    forecaster = trained(student=student, question=tag, tags=tag, correct=correct)
    for _ in range(10):
        forecaster.learn(student="new", question=0, tags=[0], correct=1)
        forecaster.learn(student="new", question=4, tags=[4], correct=0)
    mastery = list(forecaster.strengths("new", range(8)).values())
    assert min(mastery[1:4]) > max(mastery[5:]) + 0.1


def test_intervals_hold_the_true_chance_and_narrow_with_evidence():
    random = np.random.default_rng(0)
    student, tag = random.integers(100, size=15_000), random.zipf(1.5, 15_000) % 12
    truth = 0.7 + random.normal(size=(100, 1)) + 0.7 * random.normal(size=(100, 12))
    question = 10 * tag + random.integers(10, size=15_000)
    correct, _ = draw(truth[student, tag])
    forecaster = trained(student=student, question=question, tags=tag, correct=correct)
    table = forecaster.mastery(range(100), range(12)).with_columns(true=logistic(truth.ravel()))
    assert table["answers"].sum() == 15_000
    assert 0.85 < table.select(pl.col("true").is_between("low", "high").mean()).item() < 0.97
    width, answered = table["high"] - table["low"], table["answers"]
    assert width.filter(answered > 30).mean() < 0.75 * width.filter(answered < 3).mean()


def test_it_recovers_a_rasch_model():
    student, question, log_odds = rasch(20_000)
    correct, chances = draw(log_odds)
    assert excess_loss(lead_advice(Mastery, answers(student, question, correct)), chances) < 0.015


@pytest.mark.parametrize("name", ["statics", "spanish", "algebra05"])
def test_mastery_foretells_the_first_later_answer_better_than_pass_rates(real_data, name):
    earlier, later = mastery_accuracy.split([read(real_data / "answers" / f) for f in LOGS[name]])
    firsts = mastery_accuracy.with_mastery(earlier, mastery_accuracy.first_on_tags(later))
    ours, marks = firsts["mastery"].to_numpy(), firsts["correct"].to_numpy()
    for per in (["tag"], ["student", "tag"]):
        assert (
            auc(ours, marks) > auc(mastery_accuracy.pass_rate(earlier, firsts, *per), marks) + 0.02
        )
    assert calibration_error(ours, marks) < 0.03
