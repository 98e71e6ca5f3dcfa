import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hedgerow.exams.rasch import fit_rasch


@pytest.mark.parametrize(("answers", "level"), [(60, 0.5), (3000, 0.5), (3000, 5.0)])
def test_it_agrees_with_scikit_learn(answers, level):
    rng = np.random.default_rng(answers)
    students, questions = rng.integers(40, size=answers), rng.integers(25, size=answers)
    logits = level + rng.normal(0, 2, 40)[students] - rng.normal(0, 2, 25)[questions]
    correct = (rng.random(answers) < expit(logits)).astype(float)
    features = np.hstack([np.eye(40)[students], -np.eye(25)[questions]])
    theirs = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-12).fit(features, correct)

    ours = fit_rasch(students, questions, correct, (40, 25))
    np.testing.assert_allclose([*ours.strength, *ours.difficulty], theirs.coef_[0], atol=1e-4)
    chances = theirs.predict_proba(features)[:, 1]
    np.testing.assert_allclose(ours.chances(students, questions), chances, atol=1e-5)


@pytest.mark.parametrize("correct", [0.0, 0.25, 1.0])
def test_answers_that_are_all_alike_give_that_chance_to_newcomers_too(correct):
    students, questions = np.arange(100) % 5, np.arange(100) % 7
    model = fit_rasch(students, questions, np.full(100, correct), (6, 8))
    assert model.chances(np.array([0, 5]), np.array([0, 7])) == pytest.approx(correct, abs=1e-4)
