"""The slides' batch set-up: one answer of each student is held out."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.aggregation.games import losses
from hedgerow.errors import InputError
from hedgerow.exams.experts.constants import GRID
from hedgerow.exams.rasch import fit_rasch
from hedgerow.logs import Log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import Replay
from hedgerow.settings import Settings
from hedgerow.stages.answer_aggregator import GAME
from hedgerow.studies.runs import (
    CONSTANT_EXPERTS,
    TAG_EXPERTS,
    accepted,
    batches_of,
    forecasts_of,
    run,
)

SHORTEST = 7
ONLINE = {
    "paper preset": CONSTANT_EXPERTS,
    "paper preset with tag experts": TAG_EXPERTS,
    "default preset": Settings(),
}


class Estimate(NamedTuple):
    """A mean loss. Students, not answers, are taken to be independent."""

    loss: float
    standard_error: float | None

    def __str__(self) -> str:
        error = "" if self.standard_error is None else f" ± {self.standard_error:.4f}"
        return f"{self.loss:.4f}{error}"


class Result(NamedTuple):
    held_out: Estimate
    """After learning from the training answers."""
    over_rasch: Estimate
    """The held-out loss less the Rasch model's, answer by answer."""
    whole_log: Estimate
    """Online for the presets. The others are fitted to the very answers that they are scored on."""


class HoldoutStudy(NamedTuple):
    answers: int
    training: int
    held_out: int
    methods: dict[str, Result]

    def summary(self) -> dict[str, Any]:
        methods = {
            name: {column: estimate._asdict() for column, estimate in result._asdict().items()}
            for name, result in self.methods.items()
        }
        return self._asdict() | {"methods": methods}


def study_holdout(log: Log, seed: int = 0) -> HoldoutStudy:
    """Compare the methods, in capped base-10 log loss."""
    paper = run(log, CONSTANT_EXPERTS)
    paper.check_usable()
    answered = ~np.isnan(paper.numbers("outcome"))
    usable, correct = accepted(paper, answered), paper.numbers("outcome")[answered]
    whole_log = {"paper preset": paper.numbers("forecast")[answered]}
    students, questions = (_numbered(paper, name, answered) for name in ("student", "question"))
    del paper
    training, test = split(students, seed)
    if not test.any():
        raise InputError(f"nothing can be held out: no student has {SHORTEST} answers or more")

    fits = [_fitted(students, questions, correct, rows) for rows in (training, np.ones_like(test))]
    forecasts = {name: (fits[0][name][test], fits[1][name]) for name in fits[0]}
    lessons, exam = usable.copy(), usable.copy()
    lessons[usable], exam[usable] = training, test
    for name, settings in ONLINE.items():
        if (whole := whole_log.get(name)) is None:
            whole = forecasts_of(Pipeline(log.kind, settings), batches_of(log, usable))
        forecasts[name] = _held_out(log, settings, lessons, exam), whole

    rasch = losses(GAME, correct[test], forecasts["Rasch model"][0])
    methods = {}
    for name, (held_out, whole) in forecasts.items():
        loss = losses(GAME, correct[test], held_out)
        methods[name] = Result(
            estimate(loss, students[test]),
            estimate(loss - rasch, students[test]),
            estimate(losses(GAME, correct, whole), students),
        )
    return HoldoutStudy(len(correct), int(training.sum()), int(test.sum()), methods)


def _held_out(log: Log, settings: Settings, lessons: np.ndarray, exam: np.ndarray) -> np.ndarray:
    """The forecasts of the events in `exam`, asked without their outcomes after the `lessons`."""
    pipeline, place = Pipeline(log.kind, settings), log.events.schema.get_field_index("correct")
    forecasts_of(pipeline, batches_of(log, lessons))
    asks = (
        batch.set_column(place, "correct", pa.nulls(len(batch), pa.float64()))
        for batch in batches_of(log, exam)
    )
    return forecasts_of(pipeline, asks)


def split(students: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Which answers are for training, and which are held out.

    A student with more than six answers is cut at a random one from the seventh on. It is held
    out, and the later ones are dropped. Other students are all training.
    """
    counts = np.bincount(students)
    cuts = np.random.default_rng(seed).integers(SHORTEST, np.maximum(counts, SHORTEST) + 1)
    places = pl.DataFrame({"student": students}).select(
        pl.col("student").cum_count().over("student")
    )
    ordinal = places.to_series().to_numpy()
    return ordinal < cuts[students], ordinal == cuts[students]


def estimate(loss: np.ndarray, students: np.ndarray) -> Estimate:
    """The mean, with a standard error that allows for one student's answers being alike."""
    count = np.count_nonzero(np.bincount(students))
    if count < 2:
        return Estimate(float(loss.mean()), None)
    deviations = np.bincount(students, loss - loss.mean())
    return Estimate(
        float(loss.mean()),
        float(np.sqrt(deviations @ deviations * count / (count - 1)) / len(loss)),
    )


def best_constants(groups: np.ndarray, correct: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each answer, the constant expert that did best on its group within `rows`.

    A group with no answers there gets the one that did best overall.
    """
    counts = np.bincount(groups, rows)
    rates = np.bincount(groups, correct * rows) / np.maximum(counts, 1)
    rates[counts == 0] = correct[rows].mean()
    likelihoods = np.outer(rates, np.log(GRID)) + np.outer(1 - rates, np.log(1 - GRID))
    return GRID[likelihoods.argmax(axis=1)][groups]


def _numbered(replay: Replay, name: str, chosen: np.ndarray) -> np.ndarray:
    """Students or questions as numbers from 0, in the order of their courses and names."""
    names = pl.DataFrame(replay.table.select(["course", name])).filter(chosen)
    distinct = names.unique().sort("course", name).with_row_index()
    return names.join(distinct, on=["course", name], maintain_order="left")["index"].to_numpy()


def _fitted(
    students: np.ndarray, questions: np.ndarray, correct: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Each batch method's forecast of every answer, when it is fitted to `rows`."""
    counts = students.max() + 1, questions.max() + 1
    model = fit_rasch(students[rows], questions[rows], correct[rows], counts)
    return {
        "Rasch model": model.chances(students, questions),
        "best constant per question": best_constants(questions, correct, rows),
        "best constant per student": best_constants(students, correct, rows),
    }
