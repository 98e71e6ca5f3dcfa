import numpy as np
import polars as pl
import pytest
from benchmarks.answer_accuracy import LOGS, bound_holds, read, replayed

import hedgerow
from hedgerow.simulation import simulate_answers

AUC_TARGETS = {"statics": 0.842, "spanish": 0.865, "algebra05": 0.836}


def assert_beats_its_rivals(result, paper):
    summary = result.summary
    assert summary["mean_loss"] < min(paper.summary["mean_loss"], *summary["baselines"].values())
    assert bound_holds(result)


@pytest.mark.parametrize("name", LOGS)
def test_the_default_pool_on_real_logs(real_data, name):
    frames = [read(real_data / "answers" / file) for file in LOGS[name]]
    result = replayed(frames)
    assert_beats_its_rivals(result, replayed(frames, "paper"))
    assert result.summary["auc"] > AUC_TARGETS.get(name, 0.75)
    if sum(map(len, frames)) > 50_000:
        assert result.summary["calibration_error"] < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("events", [2000, 20_000])
def test_the_default_pool_on_simulated_logs(events, seed):
    log = simulate_answers(events, seed)
    assert_beats_its_rivals(hedgerow.replay(log), hedgerow.replay(log, "paper"))


def test_with_nothing_to_learn_it_stays_close_to_the_course_mean():
    student, question, noise = np.random.default_rng(0).integers(100, size=(3, 2000))
    log = pl.DataFrame({"student": student, "question": question, "correct": noise < 70})
    summary = hedgerow.replay(log).summary
    assert summary["mean_loss"] < 1.005 * summary["baselines"]["course mean"]


def test_strengths_and_chances_follow_a_students_answers():
    forecaster = hedgerow.ExamForecaster()
    for k in range(8):
        forecaster.learn(student="a", question=f"sum {k}", tags=["sums"], correct=1)
        forecaster.learn(student="a", question=f"ratio {k}", tags=["ratios"], correct=0)
    strengths = forecaster.strengths("a", ["sums", "ratios"])
    assert strengths["sums"] > 0.5 > strengths["ratios"]
    chances = forecaster.chances("a", ["sum 0", "ratio 0"])
    assert chances["sum 0"] > 0.6 > 0.4 > chances["ratio 0"]
