"""A model of lasting knowledge: what a student knows of each tag, and how hard each question is.

It is an online item-response model. An answer's log odds are the sum of

- the *ease* of the course, the question's tags and the question;
- the student's *knowledge*, ability + loadings·factors. Tags that the same students do well on
  learn to load on the same factors, and so inform each other;
- the student's skill on each tag, their slow form and quick mood, and the effects of practice.

Mastery leaves out what passes. Its log odds are a share of the knowledge, plus an offset from a
second regression, which learns from students' first answers on a tag and from their returns to it.

Three rules hold by construction. Loadings are never negative, so knowledge moves the way that an
outcome points. The offset is stored with the student's answer, and clipped so that the answer moves
mastery that way too. And until their next answer nothing but time acts on it, which only lowers it.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.native import Record, bind, structure
from hedgerow.engine.panels import panel
from hedgerow.engine.record import members
from hedgerow.engine.state import Store, Table, pair, read, write
from hedgerow.engine.state.index import claim, find, records, set_label, warm
from hedgerow.exams.answers import AUTHOR_VARIANCE, capped, is_description, tag_key
from hedgerow.exams.experts.gaussian import (
    EFFECT,
    Prior,
    as_record,
    kalman_gain,
    learn_effect,
    learn_slopes,
    logistic,
    observe,
    shrinkage,
    slopes,
    variance_of,
    weigh_slopes,
)
from hedgerow.exams.experts.vectors import Vector, load, positive_part, store, total, vector


class Parameters(NamedTuple):
    """`python -m benchmarks.fit_answers mastery` searches for all but the last group."""

    # The item-response model. What mastery rests on must not decay, or it could move the wrong way.
    tag_ease: Prior = Prior(1.8)
    question_ease: Prior = Prior(1.8)
    discrimination: Prior = Prior(0.18)
    ability: Prior = Prior(0.38, 0)
    factors: Prior = Prior(0.47, 0)
    drift: float = 0.00012
    """The share of what is known of the ability and the factors that each answer outdates."""
    loadings: Prior = Prior(0.24, 0)
    initial_loading: float = 0.22
    skill: Prior = Prior(0.35, 0.00017)
    form: Prior = Prior(0.1, 0.0011)
    mood: Prior = Prior(0.3, 0.2)
    practice: Prior = Prior(0.054)
    half_tries: float = 2.3
    """The tries that bring half of what practice can."""
    half_gaps: tuple[float, ...] = (3.3, 1700.0)
    """The other answers over which a try's quick and slow effects halve."""
    success_rate: float = 0.22
    """Of the moving average of a student's outcomes on a tag."""

    # Mastery.
    knowledge_share: float = 0.73
    mastery_scale: float = 0.89
    """Of the log odds, since the student and the question are less certain some time from now."""
    offset_means: tuple[float, ...] = (0.65, -0.14, 0.75, 0.38, 0.58, 0.0081, 0.34, -0.13)
    offset_variances: tuple[float, ...] = (0.035, 0.0057, 0.042, 0.0059, 0.015, 0.015, 0.015, 0.015)
    """A course's priors on the weights of `_offset_features`."""
    tag_offset_variances: tuple[float, ...] = (0.14, 0.0024, 0.0, 0.0, 0.0, 0.036, 0.042, 0.12)
    """How far a tag's weights depart from the course's."""
    excess_weight: float = 1.4
    """The regression learns as if its log odds held this much of what clipping added to them."""
    return_gap: float = 7.4
    """A return counts in full after this many other answers for each tag that the student knows."""
    typical_answers: float = 200.0
    """The memory of the average that gives the ease of a tag's typical question."""

    # Tests: see `_test_shift`.
    lead_up: float = 0.36
    usual_share: float = 0.93
    context_answers: float = 1.1
    test_gap: float = 17.0
    test_success: float = 0.35
    test_skill: float = 0.24
    test_form: float = 0.13
    test_scale: float = 0.95
    test_variance: float = 0.2
    """Of how far a student's day moves the log odds of all the questions at once."""

    # Set by hand.
    course_ease: Prior = Prior(0.7)
    forgetting: float = 0.3
    forgetting_days: float = 30.0
    """Absence takes at most `forgetting` from the log odds, and half of that in so many days."""
    least_step: float = 0.05
    """An answer moves mastery's log odds by at least this share of its residual."""
    mastery_variances: tuple[float, ...] = (0.1, 0.7)
    half_evidence: float = 7.0
    """Of mastery's log odds: a variance that stays, and one that so many answers halve."""

    def record(self) -> np.ndarray:
        return as_record(self._asdict())


FITTED = Parameters()
WIDTH = 8
"""Of the factors, and of each vector of features."""
_ZEROS = (0.0,) * WIDTH
_OF_SUCCESS = (0, 0, 0, 0, 0, 1, 1, 0)  # among `_practice_features`
_SLOPES, _DAY = slopes(WIDTH), 86_400.0
_SAMPLING = 8
_OPENING = 7
"""A student's first answers, which have too little before them to show their standing."""
_FEWEST_JUDGED = 4
"""With fewer answers, the sound ones could not outvote one wrong key."""
# A running mean is over about so many of the latest answers.
_COURSE_MEMORY, _TAG_MEMORY, _QUESTION_MEMORY = 20_000, 1_000, 1_000

COURSE = structure(
    ease=EFFECT,
    practice=_SLOPES,
    offset=_SLOPES,
    # The means of these parts of a forecast.
    knowledge="f8",
    passing="f8",
    answers="i8",
    tags="i8",
)
TAG = structure(
    ease=EFFECT,
    loadings=_SLOPES,
    offset=_SLOPES,
    # For returns and for first tries: the questions' mean ease less the tag's, and their weight.
    typical=("f4", 2),
    weight=("f4", 2),
    passing="f4",  # the mean, less the course's
    questions="i4",
    answers="i8",
    started="?",
)
QUESTION = structure(
    ease=EFFECT,
    discrimination=EFFECT,
    # The sums of 1, x, x², y and xy over its answers, for a student's standing x and the outcome y.
    sums=("f8", 5),
    context="f4",  # the mean of what the log odds held besides its own ease and knowledge
    answers="i4",
)
STUDENT = structure(
    ability=EFFECT,
    form=EFFECT,
    mood=EFFECT,
    factors=_SLOPES,
    # Of their first and their latest answer.
    start="f8",
    time="f8",
    answers="i4",
    tags="i4",
    # Their opening answers. `lead` is the outcome less an average student's chance.
    opened="i4",
    opening=(structure(question="u8", outcome="f4", lead="f4"), _OPENING),
)
SKILL = structure(
    # Once it is `stored`, mastery comes from these two, as they stood after the latest answer.
    loadings=("f4", WIDTH),
    offset="f4",
    excess="f4",  # what clipping added to the offset
    success="f4",  # the moving average of outcomes, from -1 to 1
    effect=EFFECT,
    time="f8",
    residual="f4",
    answers="i4",
    step="i4",  # the student's count of answers after the latest
    stored="?",
)
FORECAST = structure(
    loadings=("f4", WIDTH),
    practice=("f4", WIDTH),
    # The log odds, with the course's ease. What is `passing` is skill, form, mood, practice.
    **dict.fromkeys(["ease", "knowledge", "passing"], "f8"),
    **dict.fromkeys(["variance", "ease_variance", "kappa", "chance"], "f8"),
    has_new_tag="?",
    retagging="f8",  # what the question's own ease gains, so that new tags leave it as hard
)
_RATINGS = ("ratings-courses", "ratings-questions", "ratings-students")
"""Tables of format 1, which are empty once it is migrated."""


class Mastery(Family):
    """One expert per course. When `frozen`, only what belongs to a student learns."""

    name, priors, counted = "mastery", 1000.0, True

    def __init__(
        self,
        store: Store,
        frozen: bool = False,
        parameters: Parameters = FITTED,
    ) -> None:
        self.courses = store.table("mastery-courses", COURSE)
        self.questions = store.table("mastery-questions", QUESTION, labelled=True)
        self.students = store.table("mastery-students", STUDENT, labelled=True)
        self.tags = store.table("mastery-tags", TAG, labelled=True)
        self.skills = store.table("mastery-student-tags", SKILL)
        for name in _RATINGS:
            store.table(name, structure(effect=EFFECT))
        store.migrations.append(partial(_migrate, store.tables))
        self.parameters = parameters
        self.state = bind(
            forecast=FORECAST,
            parameters=parameters.record(),
            courses=self.courses,
            questions=self.questions,
            students=self.students,
            tags=self.tags,
            skills=self.skills,
            frozen=frozen,
        )

    @staticmethod
    @tight
    def prefetch(state: Record, answer: Record) -> None:
        warm(state.questions, answer.question.key)
        warm(state.students, answer.owner)
        for tag in members(answer.tags):
            warm(state.skills, pair(answer.owner, tag.text.key))

    @staticmethod
    @tight
    def advise(state: Record, answer: Record, out: Record) -> None:
        forecast_answer(state, answer, False)
        if not math.isnan(answer.difficulty) and is_description(answer):
            question = read(state.questions, answer.question.key)
            others = -difficulty(state, answer) - question.ease.mean - state.forecast.retagging
            answer.described_ease = -answer.difficulty - others
        panel(out, answer.stream_key)[0] = capped(state.forecast.chance)

    @staticmethod
    @tight
    def learn(state: Record, answer: Record) -> None:
        teaches = answer.learns and not state.frozen
        if answer.retagged and (teaches or not answer.learns):
            _retag(state, answer)
        if answer.learns:
            _learn_answer(state, answer, teaches)
        elif is_description(answer):
            question = _named_question(state, answer)
            if not math.isnan(answer.described_ease):
                prior, is_new = state.parameters.question_ease, question.answers == 0
                observe(question.ease, answer.described_ease, AUTHOR_VARIANCE, prior, is_new)


@formula
def forecast_answer(state: Record, answer: Record, on_test: bool) -> None:
    """Fill `state.forecast`, for the student's next answer or for one `on_test`."""
    p, forecast = state.parameters, state.forecast
    course, student = read(state.courses, answer.stream_key), read(state.students, answer.owner)
    question, now = read(state.questions, answer.question.key), _now(student, answer.time)

    # Each of n tags counts for 1/n.
    count = max(answer.tags.size, 1)
    share, factors = 1 / count, load(student.factors.mean)
    tags_ease = tags_variance = skill_mean = skill_variance = 0.0
    loadings = practice = vector(_ZEROS)
    has_new_tag = False
    for k in range(count):
        key = tag_key(answer, k)
        tag, skill = read(state.tags, key), read(state.skills, pair(answer.owner, key))
        tags_ease += share * tag.ease.mean
        tags_variance += variance_of(tag.ease.explained, share, p.tag_ease)
        has_new_tag |= not skill.stored
        skill_mean += share * skill.effect.mean
        skill_variance += variance_of(skill.effect.explained, share, p.skill)
        loadings = loadings + share * load(tag.loadings.mean)
        gap = p.test_gap if on_test else 1.0 * (student.answers - skill.step)
        practice = practice + share * _practice_features(p, skill, gap, now)

    forecast.retagging, forecast.has_new_tag = 0.0, has_new_tag
    if answer.retagged and question.ease.explained:
        forecast.retagging = _former_ease(state, answer) - tags_ease
    forecast.ease = tags_ease + question.ease.mean + forecast.retagging
    forecast.ease_variance = tags_variance + variance_of(
        question.ease.explained, 1.0, p.question_ease
    )
    ability = student.ability.mean
    forecast.knowledge = ability * (1 + question.discrimination.mean) + total(loadings * factors)
    forecast.passing = skill_mean + student.form.mean + total(practice * load(course.practice.mean))
    forecast.passing += 0.0 if on_test else student.mood.mean
    variances = variance_of(load(student.factors.explained), loadings, p.factors)
    variances = variances + variance_of(load(course.practice.explained), practice, p.practice)
    forecast.variance = (
        (forecast.ease_variance + skill_variance + total(variances))
        + variance_of(course.ease.explained, 1.0, p.course_ease)
        + variance_of(question.discrimination.explained, ability, p.discrimination)
        + variance_of(student.ability.explained, 1.0, p.ability)
        + variance_of(student.form.explained, 1.0, p.form)
        + variance_of(student.mood.explained, 1.0, p.mood)
    )
    forecast.kappa = shrinkage(forecast.variance)
    store(forecast.loadings, loadings)
    store(forecast.practice, practice)
    log_odds = course.ease.mean + forecast.ease + forecast.knowledge + forecast.passing
    if on_test:
        log_odds = p.test_scale * (log_odds + _test_shift(state, answer, skill_mean))
    forecast.chance = logistic(forecast.kappa * log_odds)


@formula
def _test_shift(state: Record, answer: Record, skill_mean: float) -> float:
    """What a test adds to the log odds, for want of the practice and the mood of the moment.

    A question's ease was measured after the practice that usually leads up to it. So the more
    questions its tags have, the more those usual circumstances stand in for the student's own.
    """
    p, forecast = state.parameters, state.forecast
    course, student = read(state.courses, answer.stream_key), read(state.students, answer.owner)
    question, count = read(state.questions, answer.question.key), max(answer.tags.size, 1)
    share, usual = 0.0, course.passing
    for k in range(count):
        tag = read(state.tags, tag_key(answer, k))
        # A question with no known tags is taken to be one of many.
        others = p.lead_up * max(tag.questions - 1, 0)
        share += p.usual_share * (others / (1 + others) if answer.tags.size else 1.0) / count
        usual += tag.passing / count
    shared = course.ease.mean + forecast.ease - question.ease.mean - forecast.retagging
    trust = question.answers / (question.answers + p.context_answers)
    usual += trust * (question.context - shared - usual)
    successes = load(forecast.practice) * load(course.practice.mean) * vector(_OF_SUCCESS)
    usual += skill_mean + p.test_success * total(successes)
    form = student.form.mean
    faded = (1 - p.test_form) * form + (1 - p.test_skill) * skill_mean
    return share * (usual + form - forecast.passing) - faded


@formula
def difficulty(state: Record, answer: Record) -> float:
    """The log odds that an average student fails the question that was last forecast."""
    course = read(state.courses, answer.stream_key)
    return -(course.ease.mean + course.knowledge + course.passing + state.forecast.ease)


@formula
def mastery_of(
    state: Record, course_key: np.uint64, student_key: np.uint64, key: np.uint64, time: float
) -> tuple[float, float, int]:
    """The log odds of a student's mastery of the tag `key`, their variance, and the answers."""
    p, student, tag = state.parameters, read(state.students, student_key), read(state.tags, key)
    skill = read(state.skills, pair(student_key, key))
    if skill.stored:
        offset, loadings = skill.offset, load(skill.loadings)
    else:
        offset, loadings = _offset(p, read(state.courses, course_key), tag, skill), _loadings(tag)
    knowledge = _knowledge(p, student.ability.mean, load(student.factors.mean), loadings)
    forgotten = p.forgetting * _absence(p, skill.time or student.start, _now(student, time))
    variance = p.mastery_variances[0] + p.mastery_variances[1] / (
        1 + skill.answers / p.half_evidence
    )
    return p.mastery_scale * (offset + knowledge - forgotten), variance, skill.answers


@formula
def _knowledge(p: Record, ability: float, factors: Vector, loadings: Vector) -> float:
    """Its part in mastery."""
    return p.knowledge_share * (ability + total(loadings * factors))


@formula
def _now(student: Record, time: float) -> float:
    """A student's time never goes back. It is 0 until an answer gives one."""
    return time if time > student.time else student.time


@formula
def _absence(p: Record, since: float, now: float) -> float:
    """From 0 towards 1. For a tag that is yet to be tried, it counts from the student's start."""
    return (now - since) / (now - since + _DAY * p.forgetting_days) if since else 0.0


@formula
def _loadings(tag: Record) -> Vector:
    return load(tag.loadings.mean)


@formula
def _practice_features(p: Record, skill: Record, gap: float, now: float) -> Vector:
    """`gap` counts the student's other answers since their latest on the tag."""
    if skill.answers == 0:
        return vector((1, 0, 0, 0, 0, 0, 0, 0))
    near, amount = load(p.half_gaps) / (load(p.half_gaps) + gap), _amount(p, skill.answers)
    of_success = vector((skill.success, amount * skill.success, near[0] * skill.residual))
    return vector((0, amount, near, _absence(p, skill.time, now), of_success))


@formula
def _amount(p: Record, tries: float) -> float:
    """Of practice, from -1 to 1."""
    return (tries - p.half_tries) / (tries + p.half_tries)


@formula
def _offset_features(p: Record, course: Record, tag: Record, skill: Record) -> Vector:
    if skill.answers == 0:
        return vector((0, 1, 0, course.ease.mean + tag.ease.mean + tag.typical[1], 0, 0, 0, 0))
    ease, amount = course.ease.mean + tag.ease.mean + tag.typical[0], _amount(p, skill.answers)
    return vector((1, 0, ease, 0, skill.effect.mean, amount, skill.success, amount * skill.success))


@formula
def _offset_weights(p: Record, course: Record, tag: Record) -> Vector:
    return load(p.offset_means) + load(course.offset.mean) + load(tag.offset.mean)


@formula
def _offset(p: Record, course: Record, tag: Record, skill: Record) -> float:
    return total(_offset_features(p, course, tag, skill) * _offset_weights(p, course, tag))


@formula
def _learn_answer(state: Record, answer: Record, teaches: bool) -> None:
    p, forecast, correct = state.parameters, state.forecast, answer.outcome
    course_key, residual = answer.stream_key, correct - forecast.chance
    gain = kalman_gain(residual, forecast.chance, forecast.variance, forecast.kappa)
    row = claim(state.students, answer.owner, answer.owner, 1)
    student, count = records(state.students)[row], max(answer.tags.size, 1)
    course = (
        write(state.courses, course_key, course_key) if teaches else read(state.courses, course_key)
    )
    if student.answers == 0:
        set_label(state.students, row, answer.student.address, answer.student.size)
    # Fix what mastery was on each new tag, before anything is learned.
    for k in range(count * forecast.has_new_tag):
        key = tag_key(answer, k)
        if not read(state.skills, pair(answer.owner, key)).stored:
            skill = write(state.skills, pair(answer.owner, key), answer.owner)
            skill.offset = _offset(p, course, read(state.tags, key), skill)
            store(skill.loadings, _loadings(read(state.tags, key)))
            skill.stored, student.tags = True, student.tags + 1

    ability, factors = student.ability.mean, load(student.factors.mean)
    standing = np.float64(ability + student.form.mean + total(load(forecast.loadings) * factors))
    learn_effect(student.ability, 1.0, p.ability, gain)
    learn_effect(student.form, 1.0, p.form, gain)
    learn_effect(student.mood, 1.0, p.mood, gain)
    learn_slopes(student.factors, load(forecast.loadings), p.factors, gain)
    student.ability.explained *= 1 - p.drift
    store(student.factors.explained, load(student.factors.explained) * (1 - p.drift))
    student.time, student.answers = _now(student, answer.time), student.answers + 1
    student.start = student.start or student.time

    share, least = 1 / count, p.least_step * (correct - capped(forecast.chance))
    for k in range(count):
        key = tag_key(answer, k)
        tag = _started_tag(state, answer, k) if teaches else read(state.tags, key)
        skill = write(state.skills, pair(answer.owner, key), answer.owner)
        forgotten = p.forgetting * _absence(p, skill.time or student.start, student.time)
        if teaches:
            weight = _weight_of_return(p, student, skill)
            if weight:
                rest = _knowledge(p, ability, factors, _loadings(tag)) - forgotten
                rest += p.excess_weight * skill.excess
                _learn_offset(p, course, tag, skill, rest, correct, weight, forecast.ease)
            tag.answers += 1
            departure = forecast.passing - course.passing - tag.passing
            tag.passing += departure / min(tag.answers, _TAG_MEMORY)
            learn_effect(tag.ease, share, p.tag_ease, gain)
            learn_slopes(tag.loadings, share * factors, p.loadings, gain)
            store(tag.loadings.mean, positive_part(_loadings(tag)))
        learn_effect(skill.effect, share, p.skill, gain)
        skill.success += p.success_rate * (2 * correct - 1 - skill.success)
        skill.residual, skill.answers = 2 * residual, skill.answers + 1
        skill.step, skill.time = student.answers, student.time

        # The offset that would move mastery by the least step, given the new knowledge.
        bound = skill.offset + _knowledge(p, ability, factors, load(skill.loadings)) + least
        bound -= _knowledge(p, student.ability.mean, load(student.factors.mean), _loadings(tag))
        skill.offset = fitted = _offset(p, course, tag, skill)
        if correct == 1:
            skill.offset = max(fitted, bound)
        elif correct == 0:
            skill.offset = min(fitted, bound - forgotten)
        skill.excess = max(skill.offset - fitted, 0.0)
        store(skill.loadings, _loadings(tag))

    if teaches:
        question = _named_question(state, answer)
        question.answers += 1
        context = course.ease.mean + forecast.ease - question.ease.mean + forecast.passing
        question.context += (context - question.context) / min(question.answers, _QUESTION_MEMORY)
        learn_effect(question.ease, 1.0, p.question_ease, gain)
        learn_effect(question.discrimination, ability, p.discrimination, gain)
        if student.opened < _OPENING:
            _learn_opening(state, answer, student, logistic(course.ease.mean + forecast.ease))
        else:
            _correlate(question, standing, correct, 1.0)
        course.answers += 1
        rate = 1 / min(course.answers, _COURSE_MEMORY)
        course.knowledge += rate * (forecast.knowledge - course.knowledge)
        course.passing += rate * (forecast.passing - course.passing)
        learn_effect(course.ease, 1.0, p.course_ease, gain)
        learn_slopes(course.practice, load(forecast.practice), p.practice, gain)


@formula
def _correlate(question: Record, standing: float, correct: float, weight: float) -> None:
    for k, term in enumerate((1.0, standing, standing * standing, correct, standing * correct)):
        question.sums[k] += weight * term


@tight
def _learn_opening(state: Record, answer: Record, student: Record, usual: float) -> None:
    """Judge each opening answer anew by all the others, so that a wrong key is outvoted."""
    latest = student.opening[student.opened]
    latest.question, latest.outcome = answer.question.key, answer.outcome
    latest.lead, student.opened = answer.outcome - usual, student.opened + 1
    for count, weight in ((student.opened - 1, -1.0), (np.int64(student.opened), 1.0)):
        judged, lead = student.opening[: count * (count >= _FEWEST_JUDGED)], 0.0
        for each in judged:
            lead += each.lead
        for each in judged:
            # One Newton step for an ability with a variance of 1, if an answer's is about 0.2.
            standing = (lead - each.lead) / (1 + 0.2 * (count - 1))
            question = write(state.questions, each.question, answer.stream_key)
            _correlate(question, standing, np.float64(each.outcome), weight)


@formula
def _weight_of_return(p: Record, student: Record, skill: Record) -> float:
    """An answer after a long gap is the one that mastery foretells at most moments."""
    if skill.answers == 0:
        return 1.0
    gap = student.answers - skill.step
    # Answers in a run on one tag count for so little that a sample stands for them all.
    if gap == 1 and skill.answers % _SAMPLING != 1:
        return 0.0
    return min((_SAMPLING if gap == 1 else gap) / (p.return_gap * student.tags), 1.0)


@formula
def _learn_offset(
    p: Record,
    course: Record,
    tag: Record,
    skill: Record,
    rest: float,
    correct: float,
    weight: float,
    ease: float,
) -> None:
    """One step of mastery's own regression. `rest` is what its log odds hold besides the offset."""
    x = _offset_features(p, course, tag, skill)
    of_course = Prior(load(p.offset_variances), p.practice.decay)
    of_tag = Prior(load(p.tag_offset_variances), p.practice.decay)
    chance = logistic(rest + total(x * _offset_weights(p, course, tag)))
    variance = weigh_slopes(course.offset, x, of_course)[1] + weigh_slopes(tag.offset, x, of_tag)[1]
    gain = kalman_gain(correct - chance, chance, variance, weight)
    learn_slopes(course.offset, x, of_course, gain)
    learn_slopes(tag.offset, x, of_tag, gain)
    k = np.int64(skill.answers == 0)
    tag.weight[k] = min(tag.weight[k] + weight, p.typical_answers)
    tag.typical[k] += weight * (ease - tag.ease.mean - tag.typical[k]) / (1 + tag.weight[k])


@formula
def _named_question(state: Record, answer: Record) -> Record:
    row = claim(state.questions, answer.question.key, answer.stream_key, 1)
    if records(state.questions)[row].answers == 0:
        set_label(state.questions, row, answer.question.address, answer.question.size)
    return records(state.questions)[row]


@formula
def _started_tag(state: Record, answer: Record, k: int) -> Record:
    row = claim(state.tags, tag_key(answer, k), answer.stream_key, 1)
    if not records(state.tags)[row].started:
        _start_tag(state, answer, k, row)
    return records(state.tags)[row]


@tight
def _start_tag(state: Record, answer: Record, k: int, row: int) -> None:
    """Name it, and scatter its loadings a little, or all the factors would stay alike."""
    tag, course = (
        records(state.tags)[row],
        write(state.courses, answer.stream_key, answer.stream_key),
    )
    tag.started, course.tags = True, course.tags + 1
    for factor in range(WIDTH):
        scatter = (pair(course.tags, factor) & np.uint64(0xFFFF)) / 0x10000
        tag.loadings.mean[factor] = state.parameters.initial_loading * scatter * scatter
    if answer.tags.size:
        name = members(answer.tags)[k].text
        set_label(state.tags, row, name.address, name.size)


@tight
def _former_ease(state: Record, answer: Record) -> float:
    if answer.former_tags.size == 0:
        return 1.0 * read(state.tags, answer.stream_key).ease.mean
    ease = 0.0
    for tag in members(answer.former_tags):
        ease += read(state.tags, tag.text.key).ease.mean
    return ease / answer.former_tags.size


@tight
def _retag(state: Record, answer: Record) -> None:
    for former in members(answer.former_tags):
        if find(state.tags, former.text.key):
            tag = write(state.tags, former.text.key, answer.stream_key)
            tag.questions = max(tag.questions - 1, 0)
    for k in range(answer.tags.size):
        _started_tag(state, answer, k).questions += 1
    question = write(state.questions, answer.question.key, answer.stream_key)
    question.ease.mean += state.forecast.retagging
    question.context -= state.forecast.retagging


def _migrate(tables: dict[str, Table]) -> None:
    """Format 1 had a Rasch model, and knew of tags only in the tracer. Their keys are the same."""
    from_history = {"effect": "skill", "success": "retention", "answers": "tries"}
    for ours, theirs, fields in (
        ("courses", "ratings-courses", {"ease": "effect"}),
        ("questions", "ratings-questions", {"ease": "effect"}),
        ("students", "ratings-students", {"ability": "effect"}),
        ("tags", "tracer-tags", {"ease": "ease"}),
        ("student-tags", "tracer-student-tags", from_history),
    ):
        if source := tables.get(theirs):
            target, old = tables[f"mastery-{ours}"], source.take(source.used())
            new = target.take(np.zeros(len(old.numbers), np.int64))
            for field, former in fields.items():
                new.records[field] = old.records[former]
            target.put(new._replace(numbers=old.numbers, headers=old.headers, owners=old.owners))
    for name in _RATINGS:
        tables[name].erase(tables[name].used())
