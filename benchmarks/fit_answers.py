"""Fits the parameters of a model of answers on the real logs, and prints them.

python -m benchmarks.fit_answers tracer|mastery [--leave-one-out] [--steps 2,1.5] [--only PATTERN]

It is a coordinate search from the present values, by one factor in each round. A parameter that is
zero stays so. With `--leave-one-out` it fits once without each log, and scores that log.
`--only` limits it to the parameters whose names match, and `--folder` says where the logs are.
"""

import argparse
import re
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks import mastery_accuracy
from benchmarks.answer_accuracy import FOLDER, print_header, print_row, read_logs, replayed
from hedgerow.engine.events import DEFAULT_STREAM
from hedgerow.engine.pool import PoolStage
from hedgerow.engine.state import text_keys
from hedgerow.exams import presets
from hedgerow.exams.answers import CheckAnswer, keys_of
from hedgerow.exams.catalog import Catalog
from hedgerow.exams.course import Course
from hedgerow.exams.experts import mastery
from hedgerow.exams.experts.gaussian import Prior
from hedgerow.exams.experts.tracer import Tracer, parameters
from hedgerow.exams.stages import AnswerPool
from hedgerow.files import read_log
from hedgerow.simulation import simulate_answers

LEAST_GAIN = 5e-5
"""As a share of the mean loss, for which a parameter moves."""
SET_BY_HAND = {mastery.Parameters: mastery.Parameters._fields[-6:], parameters.Parameters: ()}
# These take smaller steps, since the loss is so sensitive to them.
DELICATE = {"test_scale": 0.1, "knowledge_share": 0.3, "offset_means": 0.5}
CUTS = (0.35, 0.6, 0.8)


class Alone(AnswerPool):
    """A pool of one family."""

    def __init__(self, family, **options):
        PoolStage.__init__(self, CheckAnswer())
        self.catalog, self.family = Catalog(self.state), family(self.state, **options)
        self.steps.append(self.catalog)
        self.seat([], [self.family], [])

    def advice(self, events):
        column = self.process(events).rows[f"advice:{self.family.name}"]
        return column.flatten().field("advice").flatten().to_numpy().reshape(len(events), -1)


def batch_of(frame):
    return read_log(frame, kind="answers").events.combine_chunks().to_batches()[0]


def log_loss(chances, outcomes):
    return -np.mean(outcomes * np.log(chances) + (1 - outcomes) * np.log1p(-chances))


def alone(family, values):
    pool = Alone(family, parameters=values)
    pool.enter.state["sets_epochs"] = False
    return pool


def tracer_loss(frames):
    """Of the network's forecast of the next answer."""
    batch = batch_of(pl.concat(frames))
    outcomes = batch["correct"].to_numpy()
    return lambda values: log_loss(alone(Tracer, values).advice(batch)[:, 0], outcomes)


def mastery_loss(frames):
    """Of mastery, of tests and their scores, and a little of the next answer, at several cuts."""
    key, stages, learned = text_keys([DEFAULT_STREAM])[0], [], 0
    for cut in CUTS:
        earlier, later = mastery_accuracy.split(frames, cut)
        fresh = earlier.filter(~pl.col("place").is_in(learned.implode())) if stages else earlier
        firsts, tests = mastery_accuracy.first_on_tags(later), mastery_accuracy.draw_tests(later, 4)
        bank = mastery_accuracy.bank(earlier, pl.concat([firsts, tests], how="diagonal"))
        learned = earlier["place"]
        keys = [
            keys_of(key, field, frame[field].to_arrow())
            for frame, fields in ((firsts, ("student", "tag")), (tests, ("student", "question")))
            for field in fields
        ]
        batches = [
            batch_of(mastery_accuracy.events(frame)) for frame in (fresh, bank) if len(frame)
        ]
        marks = firsts["correct"].to_numpy(), tests["correct"].to_numpy()
        stages.append((batches, keys, marks, tests["test"].rle_id().to_numpy()))

    def loss(values):
        pool, losses = alone(mastery.Mastery, values), []
        for (answers, *bank), keys, (on_tags, on_tests), tests in stages:
            chances = pool.advice(answers)[:, 0]
            for descriptions in bank:
                pool.process(descriptions)
            course = Course(pool.state, pool.catalog, pool.family, {})
            found = course.mastery(*keys[:2])
            mastered, tried = np.nan_to_num(found["mastery"], nan=0.5), found["answers"] > 0
            tested = course.assess(*keys[2:], on_test=True)["chance"]
            noise = np.bincount(tests, tested * (1 - tested))
            variances = noise + values.test_variance * noise**2
            errors = np.bincount(tests, on_tests - tested)
            losses.append(
                (log_loss(mastered, on_tags) + log_loss(mastered[tried], on_tags[tried])) / 2
                + 2 * log_loss(tested, on_tests)
                + np.mean(errors**2 / variances + np.log(variances)) / 30
                + log_loss(chances, answers["correct"].to_numpy()) / 3
            )
        return np.mean(losses)

    return loss


def knobs(values):
    """The name of each number that is fitted, and its place if it is in a tuple."""
    for name, value in values._asdict().items():
        if name in SET_BY_HAND[type(values)]:
            continue
        if isinstance(value, Prior):
            is_tuned = value.decay not in (0, Prior(0).decay)
            yield from ((name, place) for place in range(1 + is_tuned))
        else:
            places = range(len(value)) if isinstance(value, tuple) else [None]
            yield from ((name, place) for place in places)


def turned(values, knob, factor):
    name, place = knob

    def scaled(number):
        return float(f"{number * factor ** DELICATE.get(name, 1):.2g}")

    old = getattr(values, name)
    if place is None:
        return values._replace(**{name: scaled(old)})
    new = *old[:place], scaled(old[place]), *old[place + 1 :]
    return values._replace(**{name: Prior(*new) if isinstance(old, Prior) else new})


def fit(values, losses, steps, only):
    """Each round probes every parameter from one point, which folds can share, and then moves."""

    def loss(values):
        return np.nan_to_num(sum(weight * each(values) for each, weight in losses), nan=np.inf)

    for step in steps:
        chosen = [knob for knob in knobs(values) if re.search(only, knob[0])]
        moves = [(knob, factor) for knob in chosen for factor in (step, 1 / step)]
        probes = [(loss(turned(values, *move)), move) for move in moves]
        promising = [probe for probe in probes if probe[0] < loss(values) * (1 - LEAST_GAIN)]
        for _, move in sorted(promising, key=lambda probe: probe[0]):
            while loss(turned(values, *move)) < loss(values) * (1 - LEAST_GAIN):
                values = turned(values, *move)
    return values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["tracer", "mastery"])
    parser.add_argument("--leave-one-out", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("--steps", default="1.5")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    given = parser.parse_args()
    steps, logs = [float(step) for step in given.steps.split(",")], read_logs(given.folder)
    family, start, loss_on = {
        "tracer": (Tracer, parameters.FITTED, tracer_loss),
        "mastery": (mastery.Mastery, mastery.FITTED, mastery_loss),
    }[given.model]
    # A small made-up course stands for those that are young.
    young = {"simulated": [simulate_answers(6000, students=60, questions=100, tags=10)]}
    # A log counts by the square root of its length.
    losses = {
        name: (cache(loss_on(frames)), sum(map(len, frames)) ** 0.5)
        for name, frames in (logs | young).items()
    }

    fitted = fit(start, losses.values(), steps, given.only)
    for name, old, new in zip(start._fields, start, fitted, strict=True):
        if new != old:
            print(f"{name} = {new}", flush=True)
    if not given.leave_one_out:
        return
    more = ["Mastery's AUC", "Its calibration", "A test's AUC"] * (family is not Tracer)
    print_header("Log left out", "Next answer's AUC", *more)
    for name, frames in logs.items():
        others = [loss for other, loss in losses.items() if other != name]
        values = fit(start, others, steps, given.only)
        with mock.patch.object(presets, family.__name__, partial(family, parameters=values)):
            scores = [replayed(frames).summary["auc"]]
            scores += mastery_accuracy.headlines(frames) if more else []
        print_row(name, *(f"{score:.4f}" for score in scores))


if __name__ == "__main__":
    main()
