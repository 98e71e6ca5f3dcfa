"""The slides' experiments on answers: holding one out, and the loss by length of history."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.aggregation.games import losses
from hedgerow.errors import InputError
from hedgerow.exams.experts.counts import GRID
from hedgerow.exams.rasch import fit_rasch
from hedgerow.files import Log
from hedgerow.files.log import is_correction
from hedgerow.files.sheet import as_frame
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import BATCH_ROWS, Replay, replay_log
from hedgerow.reports.page import Grid, Section
from hedgerow.settings import Settings

CONSTANT_EXPERTS = Settings(preset="paper")
TAG_EXPERTS = Settings(preset="paper", counts=("tag",))
SHORTEST = 7
ONLINE = {
    "paper preset": CONSTANT_EXPERTS,
    "paper preset with tag experts": TAG_EXPERTS,
    "default preset": Settings(),
}

MOST_ANSWERS = 200_000
# The curves end where fewer students than this are left.
FEWEST_STUDENTS = 5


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

    def page(self) -> tuple[str, str, list[Section]]:
        rows = [[name, *map(str, result)] for name, result in self.methods.items()]
        table = Grid(["Method", "Held out", "Less Rasch's", "Whole log"], rows)
        return (
            f"Of {self.answers:,} answers, {self.training:,} are for training and "
            f"{self.held_out:,} are held out",
            "On the whole log the presets run online, and the others have hindsight.",
            [Section("Losses", "Mean base-10 log loss, ± one standard error.", table=table)],
        )


def study_holdout(log: Log, seed: int = 0) -> HoldoutStudy:
    """Answers: hold out one of each student's, chosen by `seed`, and compare with Rasch's model."""
    if is_correction(log.events).any():
        raise InputError("this study cannot follow `cancel` or `amend`: mend the rows themselves")
    paper = replay_log(log, Pipeline(log.kind, CONSTANT_EXPERTS))
    paper.check_usable()
    answered = ~np.isnan(paper.numbers("outcome"))
    usable, correct = _accepted(paper, answered), paper.numbers("outcome")[answered]
    whole_log = {"paper preset": paper.numbers("forecast")[answered]}
    students, questions = (_numbered(paper, name, answered) for name in ("student", "question"))
    game = paper.game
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
            whole = _forecasts_of(Pipeline(log.kind, settings), _batches_of(log, usable))
        forecasts[name] = _held_out(log, settings, lessons, exam), whole

    rasch = losses(game, correct[test], forecasts["Rasch model"][0])
    methods = {}
    for name, (held_out, whole) in forecasts.items():
        loss = losses(game, correct[test], held_out)
        methods[name] = Result(
            estimate(loss, students[test]),
            estimate(loss - rasch, students[test]),
            estimate(losses(game, correct, whole), students),
        )
    return HoldoutStudy(len(correct), int(training.sum()), int(test.sum()), methods)


def _held_out(log: Log, settings: Settings, lessons: np.ndarray, exam: np.ndarray) -> np.ndarray:
    """The forecasts of the events in `exam`, asked without their outcomes after the `lessons`."""
    pipeline, place = Pipeline(log.kind, settings), log.events.schema.get_field_index("correct")
    _forecasts_of(pipeline, _batches_of(log, lessons))
    asks = (
        batch.set_column(place, "correct", pa.nulls(len(batch), pa.float64()))
        for batch in _batches_of(log, exam)
    )
    return _forecasts_of(pipeline, asks)


def split(students: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Which answers are for training, and which are held out.

    A student with more than six answers is cut at a random one from the seventh on. It is held
    out, and the later ones are dropped. Other students are all training.
    """
    counts = np.bincount(students)
    cuts = np.random.default_rng(abs(seed)).integers(SHORTEST, np.maximum(counts, SHORTEST) + 1)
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


class Curves(NamedTuple):
    lengths: np.ndarray
    losses: dict[str, np.ndarray]
    """By method, the mean loss of the answers of students who gave at least each length."""
    students: int
    sampled: bool


def loss_by_history(replay: Replay, most: int = MOST_ANSWERS) -> Curves:
    """The curve of this "replay", and those of the slides' experts, which are run again.

    From a log of more than `most` answers, students are sampled to give about that many.
    """
    own = replay.numbers("loss")
    keys = as_frame(replay.table.select(["course", "student"])).hash_rows().to_numpy()
    chosen = scored = ~np.isnan(own)
    if np.count_nonzero(scored) > most:
        # A key is a hash, so its low bits are a random number for each student.
        draws = keys.astype(np.uint32)
        chosen = scored & (draws <= np.partition(draws[scored], most)[most])
    sampled = not np.array_equal(chosen, scored)

    wanted, outcomes = _accepted(replay, chosen), replay.numbers("outcome")[chosen]
    events = pa.Table.from_batches(_batches_of(replay.log, wanted)).combine_chunks()

    def losses_with(settings: Settings) -> np.ndarray:
        forecasts = _forecasts_of(
            Pipeline(replay.log.kind, settings), events.to_batches(BATCH_ROWS)
        )
        return losses(replay.game, outcomes, forecasts)

    methods = {"replay": own[chosen]}
    if sampled or replay.pipeline.settings != CONSTANT_EXPERTS:
        methods["constant experts"] = losses_with(CONSTANT_EXPERTS)
    if events["tags"].null_count < len(events):
        methods["constant and tag experts"] = losses_with(TAG_EXPERTS)

    _, students, counts = np.unique(keys[chosen], return_inverse=True, return_counts=True)
    longest = np.sort(counts)[-min(FEWEST_STUDENTS, len(counts))]
    lengths = np.unique(np.geomspace(1, longest, 60).round().astype(np.int64))

    def from_length_on(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(counts[students], values)[::-1].cumsum()[::-1][lengths]

    means = {name: from_length_on(loss) / from_length_on(None) for name, loss in methods.items()}
    return Curves(lengths, means, len(counts), sampled)


def _accepted(replay: Replay, chosen: np.ndarray) -> np.ndarray:
    """Which of the log's events are behind the chosen forecasts."""
    wanted = np.zeros(replay.log.rows, np.bool_)
    wanted[replay.table["row"].to_numpy()[chosen]] = True
    return wanted[replay.log.events["row"].to_numpy()]


def _batches_of(log: Log, chosen: np.ndarray) -> Iterator[pa.RecordBatch]:
    """The chosen events, and those that tag questions, without ever copying the log whole."""
    start = 0
    chosen = chosen | pl.Series(log.events["kind"]).eq_missing("describe").to_numpy()
    for batch in log.events.to_batches(BATCH_ROWS):
        if (own := chosen[start : start + len(batch)]).any():
            yield batch if own.all() else batch.filter(own)
        start += len(batch)


def _forecasts_of(pipeline: Pipeline, batches: Iterable[pa.RecordBatch]) -> np.ndarray:
    """Runs events that were accepted before, and keeps nothing but their forecasts."""
    rows = (pipeline.process(batch).rows for batch in batches)
    return np.concatenate([r["forecast"].filter(r["kind"].is_null()).to_numpy(False) for r in rows])
