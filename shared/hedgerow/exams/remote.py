"""`ExamForecaster`'s own methods, through a gateway."""

from hedgerow.client import Remote
from hedgerow.engine.decode import python_fields
from hedgerow.errors import InputError
from hedgerow.exams.methods import CourseMethods, Json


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
