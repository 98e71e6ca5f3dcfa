"""A partition's records in, and the records that follow out: as deterministic as a stage."""

import logging
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import msgspec
import pyarrow as pa
from polars.exceptions import PanicException

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import DROPPED
from hedgerow.engine.stage import AMENDED, Stage
from hedgerow.errors import InputError
from hedgerow_services.runtime.commands import COMMAND, PIECE
from hedgerow_services.runtime.config import Config, describe_settings
from hedgerow_services.runtime.hosting.admission import Admission, run_name
from hedgerow_services.runtime.hosting.commanding import Commands
from hedgerow_services.runtime.hosting.outbox import KEPT_BYTES, Outbox, Refusal, unread
from hedgerow_services.runtime.hosting.reading import LONG_RECORD, inner_portions, input_portions
from hedgerow_services.runtime.hosting.store import Scope, StateStore
from hedgerow_services.runtime.records import (
    FORMAT,
    INNER_FORMATS,
    MAX_EVENT_BYTES,
    ROW_BITS,
    Record,
    Tags,
    cut,
)
from hedgerow_services.runtime.service import Figure, Route
from hedgerow_services.runtime.steps import steps

log = logging.getLogger(__name__)

COMMIT_BYTES = 8 << 20
_DAY_MS = 86_400_000


class StageFault(Exception):
    """A stage raised part of the way through a batch, so the store can no longer be trusted."""


class Processor:
    def __init__(self, route: Route, config: Config, partition: int, partitions: int) -> None:
        self.store = StateStore(route.stage)
        self.last_run: list[Figure] = []
        """The final figures of the run that closed last."""
        self._route, self._defaults, self._partition = route, config.settings(), partition
        self._source = config.topic(route.source)
        self._origin = config.topic(DOMAINS[route.kind].topics[0])
        self.admission = Admission(route, self.store, self._defaults, partition, partitions)
        self._commands = Commands(route, self.store, self.admission, config.abandoned_days)

    def process(
        self, records: Sequence[Record], careful: bool = False, seconds: float = math.inf
    ) -> Outbox:
        """Take records until the outbox is full or the time is up, and at least one.

        With `careful`, an event that makes the stage raise is found, undone and rejected.
        That costs a copy of the state, so it is for a second attempt after a `StageFault`.
        """
        outbox = Outbox(self._origin, self._partition, self._route.kind)
        deadline = time.monotonic() + seconds
        take = self._take_input if self._route.is_first else self._take_inner
        groups = groupby(records, lambda r: (Tags.of(r.headers), r.timestamp // _DAY_MS))
        for (tags, date), group in groups:
            if self._route.is_first and self.store.begin_day(date):
                self._commands.sweep(outbox)
            for offset in take(list(group), tags, outbox, careful):
                outbox.last_offset = offset
                if outbox.size >= COMMIT_BYTES or time.monotonic() >= deadline:
                    return outbox
        return outbox

    def _take_input(
        self, records: list[Record], tags: Tags, outbox: Outbox, careful: bool
    ) -> Iterator[int]:
        """Gives each offset after which it may be left."""
        # A reject repeats its record, but a piece of state is no event to mend.
        outbox.payloads = {r.offset: r.value for r in records if tags.control != PIECE}
        if tags.format != FORMAT or tags.control:
            for record in records:
                if refusal := self._control(record, tags, outbox):
                    outbox.refuse(tags, record.offset, refusal)
                yield record.offset
            return
        if run := self.store.runs.get(run_name(tags)):
            run.last_seen_ms = records[-1].timestamp
        for offset, events in input_portions(self._route.kind, records, outbox.unread):
            if isinstance(events, Refusal):
                outbox.refuse(tags, offset, events)
            else:
                outbox.count(events)
                for scope, rows in self.admission.sort(events, tags, outbox):
                    self._learn(scope, rows, tags, outbox, careful)
            yield offset

    def _control(self, record: Record, tags: Tags, outbox: Outbox) -> Refusal | None:
        if len(record.value or b"") > MAX_EVENT_BYTES:
            return LONG_RECORD
        if refusal := unread(record, tags):
            return refusal
        if tags.format == FORMAT and tags.control == b"open":
            for run in self.admission.abandoned(record.timestamp):
                self._close(run, outbox)
            self.admission.open(record, tags, outbox)
        elif tags.format == FORMAT and tags.control == b"close" and tags.run:
            self._close(run_name(tags), outbox)
        elif tags.format == FORMAT and tags.control in (COMMAND, PIECE) and not tags.run:
            return self._commands.take_input(tags, record.value or b"", outbox)
        else:
            controls = "open, close with a run, or command without one"
            return Refusal(
                "malformed", f"hedgerow-format must be 1, and hedgerow-control {controls}"
            )
        return None

    def _take_inner(
        self, records: list[Record], tags: Tags, outbox: Outbox, careful: bool
    ) -> Iterator[int]:
        source = self._source
        if tags.scope and tags.format not in INNER_FORMATS:
            raise InputError(f"{source} holds records of a later release; upgrade this service")
        if tags.control == b"close" and tags.run:
            for record in records:
                self._close(run_name(tags), outbox)
                yield record.offset
        elif not tags.scope:
            detail = f"only services write to {source}; send events to {self._origin}"
            for record in records:
                outbox.reject(tags, record.offset << ROW_BITS, "malformed", detail, topic=source)
                yield record.offset
        elif tags.control in (COMMAND, PIECE):
            self._checked(_scope(tags.scope))
            for record in records:
                self._commands.take_inner(tags, record.value or b"", outbox)
                yield record.offset
        else:
            scope = self._checked(_scope(tags.scope))
            for offset, events in inner_portions(self._route.kind, records):
                outbox.events += len(events)
                self._learn(scope, events, tags, outbox, careful)
                yield offset

    def _checked(self, scope: Scope) -> Scope:
        if not scope.opened and scope.settings != self._defaults:
            raise InputError(
                f"the service before this one runs with {describe_settings(scope.settings)}, and "
                f"this one with {describe_settings(self._defaults)}; "
                "give every service the same settings"
            )
        return scope

    def _close(self, run: str, outbox: Outbox) -> None:
        freed = self.store.close(run)
        if freed and self._route.figures:
            self.last_run = [figure for stage in freed for figure in self._route.figures(stage)]
        outbox.close(self._route, run)

    def _learn(
        self, scope: Scope, batch: pa.RecordBatch, tags: Tags, outbox: Outbox, careful: bool
    ) -> None:
        self.store.stage(scope)
        for rows in steps(self._route.kind, batch):
            (self._step_carefully if careful else self._step)(scope, rows, tags, outbox)

    def _step(self, scope: Scope, batch: pa.RecordBatch, tags: Tags, outbox: Outbox) -> None:
        try:
            stage = self.store.stage(scope)
            rows, rejects = stage.process(batch)
            outbox.pass_on(self._route, tags, scope, _without_empty(rows, stage))
        except (MemoryError, OSError):
            # The machine's fault, not the event's.
            raise
        except (Exception, PanicException) as error:
            raise StageFault(repr(error)) from error
        if len(rejects):
            for reject in rejects.to_pylist():
                outbox.reject(tags, **reject)

    def _step_carefully(
        self, scope: Scope, batch: pa.RecordBatch, tags: Tags, outbox: Outbox
    ) -> None:
        before = self.store.stage(scope).state.snapshot()
        try:
            self._step(scope, batch, tags, outbox)
            return
        except StageFault as fault:
            self.store.roll_back(scope, before)
            halves = cut(batch, (len(batch) + 1) // 2)
            if len(halves) == 1:
                self._give_up(batch[:1], fault, tags, outbox)
                return
        del before
        for half in halves:
            self._step_carefully(scope, half, tags, outbox)

    def _give_up(
        self, event: pa.RecordBatch, fault: StageFault, tags: Tags, outbox: Outbox
    ) -> None:
        cause = fault.__cause__ or fault
        # The error's message may quote the event, so only the reject has it.
        where = "".join(traceback.format_tb(cause.__traceback__))
        log.error(
            "a stage raised %s on one event, which is left out\n%s", type(cause).__name__, where
        )
        silent = event["silent"][0].as_py() if "silent" in event.schema.names else 0
        # Any other replayed event has had its reply, and its `row` is that of a correction.
        if not silent or silent == AMENDED:
            ending = DROPPED if silent else ""
            detail = f"the stage raised {fault}"[: KEPT_BYTES - len(ending)] + ending
            outbox.reject_rows(tags, self._route.kind, event, "fault", detail)


def _without_empty(rows: pa.RecordBatch, stage: Stage) -> pa.RecordBatch:
    """An empty column costs Kafka and the next service as much as a full one."""
    names = getattr(stage, "optional", ())
    empty = [name for name in names if rows[name].null_count == len(rows)]
    return rows.drop_columns(empty) if empty else rows


@lru_cache(maxsize=256)
def _scope(header: bytes) -> Scope:
    return msgspec.json.decode(header, type=Scope)
