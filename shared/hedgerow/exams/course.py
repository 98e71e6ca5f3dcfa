"""Answering queries about one course from the expert pool's tables, which it never changes."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.compiled import tight
from hedgerow.engine.columns import arrow, texts
from hedgerow.engine.events import DEFAULT_STREAM, MAX_ASKED, TEXT
from hedgerow.engine.native import structure
from hedgerow.engine.record import blank, members
from hedgerow.engine.state import BLANK, Store, Table, combine, text_keys
from hedgerow.exams.answers import ANSWER, capped, keys_of
from hedgerow.exams.catalog import Catalog, look_up
from hedgerow.exams.events import COUNT, MAX_TAGS, NO_TAGS, PAGE_ROWS, TABLES, TARGET
from hedgerow.exams.experts.gaussian import logistic
from hedgerow.exams.experts.mastery import Mastery, difficulty, forecast_answer, mastery_of

TAIL = 0.05
"""What an interval leaves out on each side."""
_Z = NormalDist().inv_cdf(1 - TAIL)
# A key is suspect if, over so many answers, the discrimination is so many standard errors below 0.
SUSPECT_ANSWERS, SUSPECT_ERRORS = 10, 2.0

_ASSESSMENT = structure(chance="f8", difficulty="f8", variance="f8", is_wanted="?")
_MASTERY = structure(mastery="f8", low="f8", high="f8", answers="i8")
_NO_KEYS = np.zeros(0, np.uint64)


class Course:
    """`ask` is the query's event, with its `time` in microseconds.

    Names in it that the course has never met go into `unknown`. Unless it `has_model`, it cannot
    tell which those are, and a strength is the pool's forecast for a new question on the tag.
    """

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        model: Mastery,
        ask: Mapping[str, Any],
        has_model: bool = True,
    ) -> None:
        self._store, self._catalog, self._model, self._ask = store, catalog, model, ask
        self._has_model = has_model
        name = ask.get("course") or DEFAULT_STREAM
        self._key = text_keys([name])[0]
        self._time = math.nan if ask.get("time") is None else ask["time"] / 1e6
        self._tables = {"student": model.students, "question": model.questions, "tag": model.tags}
        self.unknown: list[dict[str, str]] = []
        if has_model and not any(
            table.find(self._key[None])[0] for table in (store.streams, model.courses)
        ):
            self.unknown.append({"field": "course", "name": name})
        _, self._student = self._listed("student", [ask.get("student")])

    def reply(self) -> dict[str, Any]:
        """All that the pool adds to the forecasts of the query's `parts`, as JSON has it."""
        kind, reply = self._ask["kind"], dict[str, Any]()
        if kind in TABLES:
            skip = int(self._ask.get("skip") or 0)
            table, reply["rows"] = self.table(slice(skip, skip + PAGE_ROWS))
            reply[kind] = table.to_pylist()
        elif kind == "test":
            names, keys = self._listed("question", self._ask["questions"])
            chances = self.assess(self._student, keys, on_test=True)["chance"]
            pairs = zip(names.to_pylist(), chances.tolist(), strict=True)
            reply["chances"] = [{"question": name, "chance": chance} for name, chance in pairs]
            reply["test"] = score(chances, self._model.parameters.test_variance)
        elif kind == "chances":
            names, keys = self._strength_tags()
            chances = arrow(self.mastery(self._student.repeat(len(keys)), keys)["mastery"].copy())
            if self._has_model:
                reply["strengths"] = pa.table({"tag": names, "chance": chances}).to_pylist()
        else:
            self._listed("question", self._ask.get("questions") or [])
            self._needed_tags(self._ask.get("tags") or (None if self._ask.get("weakest") else []))
            target, count = self._aim()
            reply |= {"target": target, "count": count}
        return reply | {"unknown": self.unknown}

    def parts(self) -> dict[str, pa.Array]:
        """The asks on which the query needs the whole pool's forecast."""
        if self._ask["kind"] == "recommend":
            return {"question": self._shortlist()}
        if self._ask["kind"] != "chances":
            return {"question": pa.array([], TEXT)}
        questions = [name or "" for name in self._ask.get("questions") or ()]
        tags = [] if self._has_model else self._strength_tags()[0][:MAX_TAGS].to_pylist()
        return {
            "question": pa.array(questions + [None] * len(tags), TEXT),
            "tags": pa.array([None] * len(questions) + [[t] for t in tags], pa.large_list(TEXT)),
        }

    def _strength_tags(self) -> tuple[pa.Array, np.ndarray]:
        _, keys = self._listed("question", self._ask.get("questions") or [])
        theirs = [tag for tags in self._catalog.tags_of(keys) for tag in tags]
        return self._listed("tag", self._ask.get("tags") or theirs)

    def _shortlist(self) -> pa.Array:
        """The model is far quicker than the pool, so it narrows down a large bank."""
        names, keys = self._listed("question", self._ask.get("questions"), in_order=False)
        tags = self._recommended_tags()
        found = self.assess(self._student, keys, tags=_NO_KEYS if tags is None else tags)
        rows = np.arange(len(keys)) if tags is None else np.flatnonzero(found["is_wanted"])
        distances = np.abs(found["chance"][rows] - self._aim()[0])
        return names.take(rows[np.lexsort((keys[rows], distances))[:MAX_ASKED]])

    def table(self, rows: slice = slice(None)) -> tuple[pa.Table, int]:
        """These rows of the table that is asked for, and how many it has in all."""
        kind = self._ask["kind"]
        make = {"mastery": self._class, "questions": self._questions, "export": self._held}[kind]
        columns, count = make(rows)
        return pa.table(list(map(arrow, columns)), schema=TABLES[kind]), count

    def mastery(self, students: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """For each pair of keys. It is NaN if the course knows nothing of either."""
        found = np.empty(len(tags), _MASTERY)
        _mastery(self._model.state[None], self._key, students, tags, self._time, found)
        is_new = (self._model.tags.find(tags) == BLANK) & (found["answers"] == 0)
        found[is_new | (self._model.students.find(students) == BLANK)] = *[np.nan] * 3, 0
        return found

    def assess(
        self,
        students: np.ndarray,
        questions: np.ndarray,
        on_test: bool = False,
        tags: np.ndarray = _NO_KEYS,
    ) -> np.ndarray:
        """For each question: the chance, the difficulty, and whether it has any of `tags`.

        There is one student for them all, or one for each.
        """
        answer, found = blank(ANSWER.dtype)[None].copy(), np.empty(len(questions), _ASSESSMENT)
        answer["stream_key"], answer["time"] = self._key, self._time
        states = self._model.state[None], self._catalog.state[None]
        _assess(*states, answer, students, questions, on_test, tags, found)
        return found

    def _listed(
        self, field: str, names: list | None, in_order: bool = True
    ) -> tuple[pa.Array, np.ndarray]:
        """The distinct names that are given, or with None all that are known; and their keys."""
        table = self._tables[field]
        if names is None:
            owners = (
                self._store.owners_in(int(self._key)) if field == "student" else self._key[None]
            )
            rows = table.owned_by(owners)
            rows = rows[table.spans["size"][rows] > 0]
            known = texts(*table.labels(rows))
            order = _natural_order(known) if in_order else np.arange(len(rows))
            return known.take(order), table.keys[rows[order]]
        names = list(dict.fromkeys(filter(None, names)))
        keys = keys_of(self._key, field, names)
        for place in np.flatnonzero((table.find(keys) == BLANK) & self._has_model):
            self.unknown.append({"field": field, "name": names[place]})
        return pa.array(names, TEXT), keys

    def _needed_tags(self, given: list | None) -> tuple[pa.Array, np.ndarray]:
        """For a table that is empty without tags. If the course has none, `unknown` says so."""
        names, keys = self._listed("tag", given)
        if given is None and len(keys) == 0 and not self.unknown:
            self.unknown.append(NO_TAGS)
        return names, keys

    def _aim(self) -> tuple[float, int]:
        target = self._ask.get("target")
        return TARGET if target is None else target, int(self._ask.get("count") or COUNT)

    def _recommended_tags(self) -> np.ndarray | None:
        given, weakest = self._ask.get("tags"), math.ceil(self._ask.get("weakest") or 0)
        if not weakest:
            return self._listed("tag", given)[1] if given else None
        _, keys = self._listed("tag", given or None)
        keys = keys[self._model.tags.records["questions"][self._model.tags.find(keys)] > 0]
        found = self.mastery(self._student.repeat(len(keys)), keys)
        # Unless tags are named, those that the student has yet to meet come last.
        is_ahead = (found["answers"] == 0) & (not given)
        return keys[np.lexsort((found["mastery"], is_ahead))[:weakest]]

    def _class(self, rows: slice) -> tuple[list, int]:
        one = self._ask.get("student")
        names, students = self._listed("student", self._ask.get("students"))
        if one and self._ask.get("students") is None:
            names, students = pa.array([one], TEXT), self._student
        tag_names, tags = self._needed_tags(self._ask.get("tags"))
        count = len(students) * len(tags)
        student, tag = np.divmod(np.arange(*rows.indices(count)), max(len(tags), 1))
        found = self.mastery(students[student], tags[tag])
        numbers = [found[name].copy() for name in _MASTERY.names or ()]
        return [names.take(student), tag_names.take(tag), *numbers], count

    def _questions(self, rows: slice) -> tuple[list, int]:
        names, keys = self._listed("question", self._ask.get("questions"))
        if self._ask.get("tags") is not None:
            tags = self._listed("tag", self._ask["tags"])[1]
            is_wanted = self.assess(self._key[None], keys, tags=tags)["is_wanted"]
            names, keys = names.filter(is_wanted), keys[is_wanted]
        count, names, keys = len(keys), names[rows], keys[rows]
        found, places = self.assess(self._key[None], keys), self._model.questions.find(keys)
        middle = np.where(places == BLANK, np.nan, found["difficulty"])
        margin, questions = _Z * np.sqrt(found["variance"]), self._model.questions.records[places]
        answers, correlation = questions["answers"].astype(np.int64), _discrimination(questions)
        judged = questions["sums"][:, 0]
        is_suspect = correlation * np.sqrt(judged) < -SUSPECT_ERRORS
        return [
            *(names, self._catalog.tags_of(keys), middle, middle - margin, middle + margin),
            *(answers, correlation, is_suspect & (judged >= SUSPECT_ANSWERS)),
        ], count

    def _held(self, rows: slice) -> tuple[list, int]:
        """Every record that the student owns, in an order that does not depend on their rows."""
        about: dict[int, str] = {}
        for field in ("question", "tag"):
            names, keys = self._listed(field, None, in_order=False)
            about |= dict(
                zip(combine(self._student, keys).tolist(), names.to_pylist(), strict=True)
            )
        held = [
            (name, table, row)
            for name, table in self._store.tables.items()
            if table is not self._store.owners
            for row in self._owned(table)
        ]
        return [
            [name.strip("()") for name, _, _ in held[rows]],
            [about.get(int(table.keys[row])) for _, table, row in held[rows]],
            [msgspec.json.encode(_values(table, row)).decode() for _, table, row in held[rows]],
        ], len(held)

    def _owned(self, table: Table) -> list[int]:
        rows = table.owned_by(self._student)
        if table.keyed:
            return rows[np.argsort(table.keys[rows])].tolist()
        # The events that are kept for corrections. Older ones are only waiting to be swept.
        rows = rows[table.headers["epoch"][rows] >= self._store.oldest_epochs(self._key[None])]
        return rows[np.argsort(table.records["serial"][rows])].tolist()


def score(chances: np.ndarray, variance: float) -> dict[str, Any]:
    """The distribution of the number right, if one normal draw moves the log odds of them all.

    >>> score(np.array([0.5, 0.5]), 0.0)["distribution"]
    [0.25, 0.5, 0.25]
    """
    draws, weights = np.polynomial.hermite_e.hermegauss(15)
    # Averaging over the draw pulls a chance towards one half, so it starts further out.
    log_odds = np.log(chances / (1 - chances)) * math.sqrt(1 + math.pi / 8 * variance)
    counts = np.zeros((len(chances) + 1, len(draws)))
    counts[0] = 1
    for right in 1 / (1 + np.exp(-np.add.outer(log_odds, draws * math.sqrt(variance)))):
        counts = counts * (1 - right) + np.roll(counts, 1, axis=0) * right
    distribution = (counts * weights).sum(axis=1) / weights.sum()
    low, high = np.searchsorted(distribution.cumsum(), [TAIL, 1 - TAIL]) / max(len(chances), 1)
    mean = float(chances.sum() / max(len(chances), 1))
    return {
        "score": mean,
        "low": min(float(low), mean),
        "high": max(float(high), mean),
        "distribution": distribution.round(12).tolist(),
    }


def _discrimination(questions: np.ndarray) -> np.ndarray:
    """The point-biserial correlation. Partial credit draws it towards zero."""
    with np.errstate(all="ignore"):
        x, xx, y, xy = questions["sums"].T[1:] / questions["sums"][:, 0]
        variances = (xx - x * x) * y * (1 - y)
        return np.where(variances > 1e-9, (xy - x * y) / np.sqrt(variances), np.nan).clip(-1, 1)


def _natural_order(names: pa.Array) -> np.ndarray:
    """Alphabetical, but for a number at the end, so that q2 comes before q10."""
    stems = pc.utf8_rtrim(names, "0123456789")
    columns = {"stem": stems, "size": pc.binary_length(names), "name": names}
    return pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns]).to_numpy()


def _values(table: Table, row: int) -> Any:
    if table.keyed:
        return _plain(table.records[row])
    return msgspec.msgpack.decode(table.label(row))


def _plain(value: Any) -> Any:
    if value.dtype.names is None:
        return value.tolist()
    if value.shape:
        return list(map(_plain, value))
    return {name: _plain(value[name]) for name in value.dtype.names}


@tight
def _mastery(
    states: np.ndarray,
    course: np.uint64,
    students: np.ndarray,
    tags: np.ndarray,
    time: float,
    found: np.ndarray,
) -> None:
    for k in range(len(found)):
        cell = found[k]
        log_odds, variance, cell.answers = mastery_of(states[0], course, students[k], tags[k], time)
        margin = _Z * math.sqrt(variance)
        cell.mastery = capped(logistic(log_odds))
        cell.low = min(logistic(log_odds - margin), cell.mastery)
        cell.high = max(logistic(log_odds + margin), cell.mastery)


@tight
def _assess(
    states: np.ndarray,
    catalogs: np.ndarray,
    answers: np.ndarray,
    students: np.ndarray,
    questions: np.ndarray,
    on_test: bool,
    tags: np.ndarray,
    found: np.ndarray,
) -> None:
    state, answer = states[0], answers[0]
    for k in range(len(found)):
        answer.owner, answer.question.key = students[min(k, len(students) - 1)], questions[k]
        answer.tags.size, cell = 0, found[k]
        look_up(catalogs[0], answer)
        forecast_answer(state, answer, on_test)
        cell.chance, cell.difficulty = capped(state.forecast.chance), difficulty(state, answer)
        cell.variance, cell.is_wanted = state.forecast.ease_variance, False
        for own in members(answer.tags):
            for tag in tags:
                cell.is_wanted |= own.text.key == tag
