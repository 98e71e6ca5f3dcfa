import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow
from hedgerow.exams.studies import best_constants, estimate, split, study_holdout
from hedgerow.files import read_log
from hedgerow.simulation import simulate_answers

ANSWERS = simulate_answers(1500, students=60, questions=20)
KAGGLE = (
    "correct,outcome,user_id,question_id,question_type,group_name,track_name,subtrack_name,"
    "tag_string,round_started_at,answered_at,deactivated_at,answer_id,game_type,num_players,"
    "date_of_test,question_set_id"
)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=80), st.integers(0, 100))
def test_the_split_holds_out_one_answer_after_at_least_six(students, seed):
    students = np.array(students)
    training, test = split(students, seed)
    for student in set(students):
        ours = students == student
        learned = training[ours].sum()
        assert training[ours][:learned].all()
        if ours.sum() > 6:
            assert learned >= 6
            assert np.flatnonzero(test[ours]).tolist() == [learned]
        else:
            assert (learned, test[ours].sum()) == (ours.sum(), 0)


def test_the_held_out_loss_is_that_of_asking_after_the_training_answers():
    students = ANSWERS["student"]
    study = study_holdout(read_log(ANSWERS), seed=3)
    training, test = split(students.rank("dense").to_numpy() - 1, seed=3)
    forecaster = hedgerow.ExamForecaster("paper")
    for answer in ANSWERS.filter(training).iter_rows(named=True):
        forecaster.learn(answer)
    held_out = ANSWERS.filter(test)
    chances = np.array([forecaster.predict(answer) for answer in held_out.iter_rows(named=True)])
    expected = -np.log10(np.where(held_out["correct"] == 1, chances, 1 - chances))

    paper = study.methods["paper preset"]
    assert paper.held_out == pytest.approx(
        (expected.mean(), expected.std(ddof=1) / test.sum() ** 0.5)
    )
    assert paper.whole_log.loss == pytest.approx(
        hedgerow.replay(ANSWERS, "paper").summary["mean_loss"]
    )


def test_no_method_sees_a_held_out_or_later_outcome():
    training, _ = split(ANSWERS["student"].rank("dense").to_numpy() - 1, seed=0)

    def held_out_losses(correct):
        log = ANSWERS.with_columns(correct=np.where(training, ANSWERS["correct"], correct))
        return np.array([m.held_out.loss for m in study_holdout(read_log(log)).methods.values()])

    # The loss of a fixed forecast is linear in the outcome.
    assert held_out_losses(0.5) == pytest.approx((held_out_losses(0) + held_out_losses(1)) / 2)


def test_repeating_each_students_answers_does_not_shrink_the_error():
    loss, students = np.random.default_rng(0).random(30), np.arange(30)
    assert estimate(np.tile(loss, 5), np.tile(students, 5)) == pytest.approx(
        estimate(loss, students)
    )


def test_the_best_constants_come_from_the_grid():
    groups, correct = np.array([0, 0, 1, 1, 2]), np.array([1.0, 1.0, 1.0, 0.0, 0.0])
    chosen = best_constants(groups, correct, groups < 2)
    assert chosen.tolist() == [0.9, 0.9, 0.5, 0.5, 0.7]


def test_the_command_reads_kaggles_layout(cli, tmp_path):
    outcomes = [1, 2, 1, 3, 1, 1, 2, 4, 1]
    lines = [
        f"{int(outcome == 1)},{outcome},{student},{k},0,1,5,14,222 233,2010-08-18 20:1{k}:00,"
        f"2010-08-18 20:1{k}:20,2010-08-18 20:1{k}:30,{k}{student},7,1,NULL,1"
        for student in (11, 12)
        for k, outcome in enumerate(outcomes)
    ]
    (tmp_path / "training.csv").write_text("\n".join([KAGGLE, *lines]))
    study = json.loads(cli("study", "holdout", tmp_path / "training.csv", "--json").stdout)
    assert (study["answers"], study["training"], study["held_out"]) == (14, 12, 2)
    assert len(study["methods"]) == 6
    assert study["methods"]["Rasch model"]["over_rasch"]["loss"] == 0


def test_a_log_of_short_histories_is_refused():
    with pytest.raises(hedgerow.InputError, match="no student has 7 answers"):
        study_holdout(read_log(pl.DataFrame({"student": [1], "question": [1], "correct": [1]})))


def test_tags_count_the_same_whether_described_or_answered():
    tags = ANSWERS.group_by("question", maintain_order=True).agg(pl.first("tags"))
    described = tags.with_columns(kind=pl.lit("describe"), time=ANSWERS["time"].min())
    log = read_log(pl.concat([described, ANSWERS.drop("tags")], how="diagonal"))
    ours, plain = (study_holdout(each).methods for each in (log, read_log(ANSWERS)))
    assert ours["paper preset with tag experts"] == plain["paper preset with tag experts"]
    replayed = hedgerow.replay(pl.concat([described, ANSWERS.drop("tags")], how="diagonal"))
    assert ours["default preset"].whole_log.loss == pytest.approx(replayed.summary["mean_loss"])


def test_a_log_with_corrections_is_refused():
    cancel = pl.DataFrame({"kind": ["cancel"], "id": ["0"]})
    log = read_log(pl.concat([ANSWERS.with_row_index("id"), cancel], how="diagonal_relaxed"))
    with pytest.raises(hedgerow.InputError, match="mend the rows"):
        study_holdout(log)
