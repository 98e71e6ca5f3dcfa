"""`ExamForecaster`'s own methods, through a gateway."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from hedgerow.client import Remote
from hedgerow.engine.decode import python_fields
from hedgerow.errors import InputError
from hedgerow.exams.events import PAGE_ROWS, TABLES
from hedgerow.exams.methods import CourseMethods, Json, warn_of

PAGES_AT_ONCE = 8
"""Asks that arrive together share the services' commits."""
READINGS = 3


class RemoteAnswers(CourseMethods, Remote):
    def _reply(self, kind: str, fields: Json) -> Json:
        # `ask` would drop these, so that a whole event can be asked about.
        for ask in self._domain.asks:
            for name in ask.unused if ask.name == kind else ():
                if fields.get(name) is not None:
                    raise InputError(f"this `kind` of event has no `{name}`")
        return self.ask(kind, **fields)

    def _change(self, event: Json) -> None:
        self._send(python_fields(self._domain, None, event))

    def _table(self, kind: str, **fields: Any) -> pa.Table:
        """A page at a time. A new student or tag shifts the pages, so then it starts again."""

        def page(skip: int) -> tuple[pa.Table, Json]:
            result = self._reply(kind, fields | {"skip": skip})["result"]
            return pa.Table.from_pylist(result.pop(kind), TABLES[kind]), result

        for _ in range(READINGS):
            pages = [page(0)]
            first = pages[0][1]
            with ThreadPoolExecutor(PAGES_AT_ONCE) as threads:
                pages += threads.map(page, range(PAGE_ROWS, first["rows"], PAGE_ROWS))
            if all(result["rows"] == first["rows"] for _, result in pages):
                break
        else:
            warnings.warn(
                "the table kept changing size as it was read, so rows may be missing or repeated: "
                "give lists of names, which do not change",
                stacklevel=3,
            )
        warn_of(first["unknown"])
        return pa.concat_tables(table for table, _ in pages)
