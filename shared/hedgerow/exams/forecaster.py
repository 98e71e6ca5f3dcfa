"""Forecasting answers from Python."""

from typing import Any

import pyarrow as pa

from hedgerow.engine.decode import decode_mapping
from hedgerow.exams.methods import CourseMethods, Json, warn_of
from hedgerow.forecasters import Forecaster, raise_any


class ExamForecaster(CourseMethods, Forecaster):
    """Forecasts whether a student answers correctly.

    >>> forecaster = ExamForecaster("paper")
    >>> round(forecaster.learn(student="s1", question="q1", correct=1), 3)
    0.5
    >>> round(forecaster.predict(student="s1", question="q2"), 3)
    0.567
    """

    kind = "answers"

    def _reply(self, kind: str, fields: Json) -> Json:
        rows = self._process({"kind": kind, **fields})
        return rows.select(["chances", "strengths", "result"]).to_pylist()[0]

    def _change(self, event: Json) -> None:
        self._process(event)

    def _table(self, kind: str, **fields: Any) -> pa.Table:
        """Whole, and straight from the pool's tables."""
        ask, pipeline = decode_mapping(self.kind, {"kind": kind, **fields}), self._pipeline
        pool: Any = pipeline.stages[0]
        with pipeline.lock:
            pipeline.settle()
            raise_any(pool.check(ask))
            course = pool.queries.course(ask)
            table, _ = course.table()
        warn_of(course.unknown)
        return table
