import numpy as np
import pytest
from tests.exams.experts.courses import answers, draw, excess_loss, lead_advice, rasch

from hedgerow.exams.experts.ratings import Ratings


def test_the_second_forecast_follows_the_formulas():
    kappa = (1 + np.pi * 3 / 8) ** -0.5
    curvature = kappa / 4
    mean, variance = kappa / 2 / (1 + 3 * curvature), 1 - curvature / (1 + 3 * curvature)
    log_odds = 2 * mean / np.sqrt(1 + np.pi * (2 * variance + 1) / 8)
    advice = lead_advice(Ratings, answers([0, 0], [0, 1], [1, 1]))
    assert advice == pytest.approx([0.5, 1 / (1 + np.exp(-log_odds))], abs=1e-5)


def test_it_recovers_a_rasch_model():
    student, question, log_odds = rasch(20_000)
    correct, chances = draw(log_odds)
    assert excess_loss(lead_advice(Ratings, answers(student, question, correct)), chances) < 0.005
