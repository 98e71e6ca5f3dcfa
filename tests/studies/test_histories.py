import polars as pl
import pytest

import hedgerow
from hedgerow.exams.studies import loss_by_history
from hedgerow.simulation import simulate_answers

ANSWERS = simulate_answers(4000, students=100)


def test_a_point_is_the_mean_loss_of_students_with_that_many_answers():
    curves = loss_by_history(hedgerow.replay(ANSWERS, "paper"))
    tagged = hedgerow.replay(ANSWERS, "paper", counts="tag").forecasts
    for length, loss in zip(curves.lengths, curves.losses["constant and tag experts"], strict=True):
        kept = tagged.filter(pl.len().over("student") >= length)
        assert loss == pytest.approx(kept["loss"].mean())
    assert not curves.sampled


def test_a_long_log_is_sampled_by_student():
    curves = loss_by_history(hedgerow.replay(ANSWERS, "paper"), most=1000)
    assert curves.sampled
    assert 10 < curves.students < 50
    assert len(curves.losses) == 3
