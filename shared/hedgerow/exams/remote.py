"""`ExamForecaster`'s own methods, through a gateway."""

from hedgerow.client import Remote
from hedgerow.engine.decode import python_fields
from hedgerow.exams.methods import CourseMethods, Json


class RemoteAnswers(CourseMethods, Remote):
    def _reply(self, kind: str, fields: Json) -> Json:
        return self.ask(kind, **fields)

    def _change(self, event: Json) -> None:
        self._send(python_fields(self._domain, None, event))
