"""The tracer's tuned constants. `python -m benchmarks.fit_answers tracer` fits them."""

from typing import NamedTuple

import numpy as np

from hedgerow.exams.experts.gaussian import Prior, as_record


class Parameters(NamedTuple):
    """A feature's scale is, in effect, the prior standard deviation of its weight."""

    # The regression's intercepts, in the order of `regression.Fit.terms`.
    ability: Prior = Prior(0.6, 5e-5)
    form: Prior = Prior(0.15, 0.0065)
    question_skill: Prior = Prior(0.3, 0.002)
    question_ease: Prior = Prior(1.8)
    question_pattern: Prior = Prior(0.06)
    topic_pattern: Prior = Prior(0.1)
    question_transition: Prior = Prior(0.09)
    topic_transition: Prior = Prior(0.4)
    tag_ease: Prior = Prior(0.5)
    tag_skill: Prior = Prior(0.12, 0.002)
    # Its slopes, which follow them there.
    question_slopes: Prior = Prior(0.2)
    topic_slopes: Prior = Prior(0.025)
    course_slopes: Prior = Prior(0.1)
    student_slopes: Prior = Prior(0.16, 0.02)
    course_ease: Prior = Prior(1.0)
    # The scales of `regression._student_features` and `_attempt_features`.
    lag_scales: tuple[float, ...] = (1.0, 1.0, 1.0, 0.7, 0.7, 0.7)
    student_scales: tuple[float, ...] = (0.6, 2.0, 1.0, 2.0, 0.3, 0.3, 0.2, 0.12, 0.65, 0.06)
    novelty_scales: tuple[float, ...] = (1.0, 1.6, 1.0, 1.0, 0.7)
    attempt_scales: tuple[float, ...] = (0.5, 0.5, 0.3, 1.3, 0.3, 1.8, 0.7, 0.1, 1.0)
    # Logarithms of counts, on which features are centred. The gaps are in answers.
    usual_tries: float = 1.5
    usual_question_gap: float = 3.0
    usual_tag_gaps: tuple[float, ...] = (1.5, 2.0)
    usual_experience: float = 3.0
    network_share: float = 0.5
    """The regression learns against a chance this far from its own towards the network's. Its
    weights then need not explain what the network does, yet it stays a forecast in itself."""

    # Summaries of history.
    hours_scale: float = 0.4
    tally_half_lives: tuple[float, ...] = (24.0, 350.0)
    """Of the quick and the slow tallies, in other answers."""
    retention_rate: float = 0.1
    retention_spacing: float = 0.02
    """The rate grows by this much with the squared logarithm of the gap since the last try."""
    history_residual_rate: float = 0.4
    trend_rates: tuple[float, ...] = (0.5, 0.05, 0.25, 0.03, 0.02, 0.02, 0.1)
    item_residual_rate: float = 0.02
    course_residual_rate: float = 0.01
    dispersion_prior_answers: float = 5.0

    # The scales of the network's inputs, in the order of `network.inputs`.
    fit_scales: tuple[float, ...] = (1.7, 0.85, 1.0, 0.6)
    effect_scale: float = 1.0
    slopes_scale: float = 0.5
    """These two are for the regression's terms, each over its prior standard deviation."""
    history_scales: tuple[float, ...] = (0.4, 0.35, 0.2, 0.2, 0.7, 0.7, 0.7, 0.7)
    outcome_scales: tuple[float, ...] = (1.6, 1.5, 0.6, 0.5, 0.6)
    same_try_scale: float = 0.6
    trend_scales: tuple[float, ...] = (1.8, 5.0, 1.0, 1.0, 0.4, 0.4, 0.4)
    session_scales: tuple[float, ...] = (0.25, 0.2, 0.2)
    familiarity_scale: float = 1.6
    residual_scales: tuple[float, ...] = (10.0, 4.0, 4.0, 12.0)

    # The network.
    unit_weight: float = 0.12
    softness: float = 0.7
    initial_spread: float = 0.17
    network_variance: float = 0.017
    network_decay: float = 1e-6
    """Its memory is about a million answers."""
    direct_rate: float = 1.5
    hidden_rate: float = 3.5
    least_curvature: float = 0.01
    student_embedding_rate: float = 0.05
    student_embedding_decay: float = 0.0012
    item_embedding_rate: float = 0.08
    item_settling_answers: float = 50.0

    def record(self) -> np.ndarray:
        priors = [value for value in self if isinstance(value, Prior)]
        terms = [self.effect_scale * prior.variance**-0.5 for prior in priors[:10]]
        terms += [self.slopes_scale * prior.variance**-0.5 for prior in priors[10:14]]
        inputs = (
            *(*self.fit_scales, *terms, *2 * (self.history_scales + self.outcome_scales)),
            *(self.same_try_scale, *self.trend_scales, *self.session_scales),
            *(*5 * [self.familiarity_scale], *self.residual_scales),
        )
        return as_record(self._asdict() | {"input_scales": inputs})


FITTED = Parameters()
