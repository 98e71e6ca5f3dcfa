import numpy as np
import polars as pl
import pytest
from tests.exams.experts.courses import Alone, answers, draw, excess_loss, lead_advice, rasch

from hedgerow.exams.answers import CAP
from hedgerow.exams.experts.mastery import Mastery
from hedgerow.exams.experts.tracer import Tracer
from hedgerow.exams.rasch import fit_rasch

COUNT = 30_000
DAY = 86_400


def by_group(expression, **columns):
    return pl.DataFrame(columns).select(expression).to_series().to_numpy()


def assert_far_better_than_rasch(events, chances):
    students, questions = (
        events[name].cast("int64").to_numpy() for name in ("student", "question")
    )
    counts = students.max() + 1, questions.max() + 1
    model = fit_rasch(students, questions, events["correct"].to_numpy(), counts)
    tracer = excess_loss(lead_advice(Tracer, events), chances)
    assert tracer < excess_loss(model.chances(students, questions), chances) / 2


def test_it_recovers_a_rasch_model():
    student, question, log_odds = rasch(COUNT)
    correct, chances = draw(log_odds)
    assert excess_loss(lead_advice(Tracer, answers(student, question, correct)), chances) < 0.01


def test_it_learns_that_practice_helps():
    student, question, _ = rasch(COUNT, students=200)
    student, tag = np.sort(student), question % 8
    tries = by_group(pl.int_range(pl.len()).over("s", "t"), s=student, t=tag)
    correct, chances = draw(np.log1p(tries) - 2 + question / 40)
    assert_far_better_than_rasch(answers(student, question, correct, tag), chances)


def test_it_learns_that_breaks_hurt():
    student, question, log_odds = rasch(COUNT)
    returns = np.random.default_rng(1).random(COUNT) < 0.2
    time = by_group(pl.col("gap").cum_sum().over("s"), s=student, gap=np.where(returns, DAY, 20))
    correct, chances = draw(log_odds - 2 * returns)
    assert_far_better_than_rasch(answers(student, question, correct, time=time), chances)


def test_it_finds_each_students_strong_tags_among_broad_ones():
    student, question, log_odds = rasch(COUNT, students=20)
    tags = np.column_stack([question % 8, 8 + question % 2, np.full(COUNT, 10)])
    correct, chances = draw(
        log_odds + np.random.default_rng(1).normal(size=(20, 8))[student, tags[:, 0]]
    )
    assert_far_better_than_rasch(answers(student, question, correct, tags), chances)


def test_partial_credit_is_forecast_by_its_mean():
    student, question, _ = rasch(4000)
    credit = np.where(question % 2, 0.3, 0.8)
    advice = lead_advice(Tracer, answers(student, question, credit))
    np.testing.assert_allclose(advice[-200:], credit[-200:], atol=0.03)


@pytest.fixture(scope="module")
def course():
    student, question, log_odds = rasch(3000, students=10)
    return {
        "student": student,
        "question": question,
        "correct": draw(log_odds)[0],
        "tags": np.column_stack([question % 5, 5 + question % 3, 8 + question % 7]),
        "time": 10.0 * np.arange(3000) + (DAY + 900) * (np.arange(3000) // 300),
    }


def test_the_time_taken_to_answer_cannot_leak(course):
    # Sittings are 24.25 hours apart, give or take the seconds that a student waits for a turn.
    turns = course | {"student": np.arange(3000) % 10}
    slow_when_wrong = turns | {"time": course["time"] + 300 * ~course["correct"]}
    assert (
        lead_advice(Tracer, answers(**turns)) == lead_advice(Tracer, answers(**slow_when_wrong))
    ).all()


@pytest.mark.parametrize("mistyped", [-1e9, 2.5e11])
def test_a_mistyped_time_does_no_lasting_harm(course, mistyped):
    time = course["time"].copy()
    time[1000] = mistyped
    clean, typo = (lead_advice(Tracer, answers(**c)) for c in (course, course | {"time": time}))
    assert np.abs(clean - typo)[2000:].mean() < 0.003


def test_names_and_the_order_of_tags_do_not_matter(course):
    advice = lead_advice(Tracer, answers(**course))
    assert (advice == lead_advice(Tracer, answers(**course, course=7))).all()
    turned = lead_advice(Tracer, answers(**course | {"tags": course["tags"][:, ::-1]}))
    np.testing.assert_allclose(turned, advice, atol=1e-4)


@pytest.mark.parametrize("family", [Tracer, Mastery])
def test_when_frozen_only_students_learn(course, family):
    trained, frozen = Alone(family), Alone(family, frozen=True)
    trained.process(answers(**course))
    frozen.state.restore(trained.state.snapshot())
    new = answers(np.full(60, 99), 10 + np.arange(60), np.ones(60), np.arange(60) % 20)
    assert frozen.advice(new)[-20:, 0].mean() > 0.8
    frozen.state.drop(Alone(family).process(new).rows["owner"].to_numpy())
    assert learned(frozen) == learned(trained)


def learned(pool):
    parts = pool.state.snapshot()
    return {name: parts[name] for name in parts if name.startswith(("tracer", "mastery"))}


@pytest.mark.parametrize(
    "correct",
    [np.ones(150_000), np.arange(150_000) % 2, np.arange(150_000) // 5000 % 2],
    ids=["always right", "alternating", "long runs"],
)
def test_a_long_degenerate_log_leaves_it_sound(correct):
    tracer, same = Alone(Tracer), np.zeros(len(correct))
    advice = tracer.advice(answers(same, same, correct))
    assert ((advice >= CAP) & (advice <= 1 - CAP)).all()
    assert np.abs(advice[:, 0] - correct)[-4000:].max() < 0.05
    student, question, log_odds = rasch(COUNT)
    outcomes, chances = draw(log_odds)
    later = tracer.advice(answers(1 + student, 1 + question, outcomes))[:, 0]
    assert excess_loss(later, chances) < 0.015


def test_fifty_tags_cost_little():
    student, question, log_odds = rasch(10_000)
    correct, chances = draw(log_odds)
    tags = question[:, None] + np.arange(50)
    assert (
        excess_loss(lead_advice(Tracer, answers(student, question, correct, tags)), chances) < 0.02
    )
