"""A first stage's doorkeeping: which runs are open, and whose state each event belongs to."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import reduce

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import astuple

from hedgerow.domains import DOMAINS
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import DEFAULT_STREAM, MAX_NAME, reject_for
from hedgerow.engine.replies import Opening
from hedgerow.errors import InputError
from hedgerow.settings import Settings, parse_settings
from hedgerow_services.runtime.config import describe_settings
from hedgerow_services.runtime.hosting.outbox import Outbox, Refusal
from hedgerow_services.runtime.hosting.store import LIVE, Run, Scope, StateStore
from hedgerow_services.runtime.records import ROW_BITS, Record, Tags
from hedgerow_services.runtime.service import Route
from hedgerow_services.runtime.topics import partition_of

MAX_RUNS = 32
MAX_OPENED_SETTINGS = 32
MAX_SETTINGS_BYTES = 1000
"""They travel in a header of each record between services."""
MAX_NAME_BYTES = 4 * MAX_NAME
"""A stage rejects the events of a stream with a longer name."""
ABANDONED_MS = 24 * 3_600_000


class Admission:
    def __init__(
        self, route: Route, store: StateStore, defaults: Settings, partition: int, partitions: int
    ) -> None:
        self._route, self._store = route, store
        self.default_scope = Scope(defaults)
        self.partition, self.partitions = partition, partitions
        self.most_streams: float = math.inf

    def open(self, record: Record, tags: Tags, outbox: Outbox) -> None:
        """Take an opening record, of a run or of a live stream."""
        stream = None
        try:
            opening = msgspec.json.decode(record.value or b"", type=Opening)
            settings = parse_settings(values=opening.settings)
            self.check(settings)
        except (InputError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            refusal: Refusal | None = Refusal("malformed", f"unusable opening record: {error}")
        else:
            if tags.run:
                refusal = self._open_run(
                    run_name(tags), Run(settings, opening.live, record.timestamp)
                )
            else:
                stream = opening.stream or DEFAULT_STREAM
                if (home := partition_of(stream, self.partitions)) != self.partition:
                    outbox.forward(self._route, tags, home, [record.value or b""])
                    return
                refusal = self._open_stream(stream, settings)
        if refusal:
            outbox.reject(tags, record.offset << ROW_BITS, refusal.reason, refusal.detail, stream)

    def check(self, settings: Settings) -> None:
        if len(msgspec.json.encode(settings)) > MAX_SETTINGS_BYTES:
            raise InputError(f"the settings are over {MAX_SETTINGS_BYTES:,} bytes")
        self._route.check(settings)

    def no_room(self, streams: Collection[str], scope: Scope) -> Refusal | None:
        """Why the partition cannot hold these streams with these settings, if it cannot."""
        store = self._store
        new = sum(stream not in store.streams for stream in streams)
        if refusal := self._fullness(new) if new else None:
            return refusal
        if scope not in store.stream_scopes and len(store.stream_scopes) >= MAX_OPENED_SETTINGS:
            detail = (
                f"this partition's streams already have {MAX_OPENED_SETTINGS} different settings"
            )
            return Refusal("too large", detail)
        return None

    def abandoned(self, now_ms: int) -> list[str]:
        """The runs whose sender seems to have died."""
        runs = self._store.runs.items()
        return [name for name, run in runs if now_ms - run.last_seen_ms > ABANDONED_MS]

    def sort(
        self, batch: pa.RecordBatch, tags: Tags, outbox: Outbox
    ) -> Iterator[tuple[Scope, pa.RecordBatch]]:
        """The batch's events by scope. The rest go on to their own partition, or are rejected."""
        kind = self._route.kind
        streams = batch.column(DOMAINS[kind].stream)
        if batch.column("problem").null_count < len(batch):
            # What could not be read may name no stream, and is no business of any stage.
            readable = batch.column("problem").is_null()
            columns = ["row", "problem", DOMAINS[kind].stream, "id"]
            for event in batch.filter(pc.invert(readable)).select(columns).to_pylist():
                row, problem, stream, id = event.values()
                outbox.reject(tags, row, *reject_for(problem), stream or DEFAULT_STREAM, id)
            batch, streams = batch.filter(readable), streams.filter(readable)
        verdicts = defaultdict(list)
        for stream in streams.unique().to_pylist():
            verdicts[self._verdict(stream or DEFAULT_STREAM, tags)].append(stream)
        for verdict, names in verdicts.items():
            rows = batch
            if len(verdicts) > 1:
                rows = batch.filter(pc.is_in(streams, pa.array(names, streams.type)))
            if isinstance(verdict, Scope):
                if verdict.owner == LIVE and any(n not in self._store.streams for n in names):
                    rows = self._enrol(rows, tags, outbox)
                for name in names if verdict.owner == LIVE else ():
                    self._store.see(name or DEFAULT_STREAM)
                if len(rows):
                    yield verdict, rows
            elif isinstance(verdict, int):
                outbox.forward_rows(self._route, tags, verdict, rows)
            else:
                outbox.reject_rows(tags, kind, rows, verdict.reason, verdict.detail)

    def _verdict(self, stream: str, tags: Tags) -> Scope | Refusal | int:
        if (home := partition_of(stream, self.partitions)) != self.partition:
            # A run's closing record could overtake an event that was forwarded.
            return self._misplaced(stream, home) if tags.run else home
        run = self._store.runs.get(run_name(tags))
        if tags.run and run is None:
            return Refusal("unknown run", "the run was not opened, or has been closed")
        if run and not run.live:
            return Scope(run.settings, run_name(tags), opened=True)
        scope = self._store.streams.get(stream, self.default_scope)
        if run and run.settings != scope.settings:
            return _other_settings(stream, scope.settings, run.settings)
        return scope

    def _enrol(self, rows: pa.RecordBatch, tags: Tags, outbox: Outbox) -> pa.RecordBatch:
        """A stream begins with its first event that is not a mere query, if there is room."""
        domain, refused = DOMAINS[self._route.kind], []
        streams, changes = rows[domain.stream], pc.invert(_is_query(domain, rows))
        for stream in streams.filter(changes).unique().to_pylist():
            name = stream or DEFAULT_STREAM
            if name in self._store.streams or len(name.encode()) > MAX_NAME_BYTES:
                continue
            if self._fullness():
                refused.append(stream)
            else:
                self._store.place(name, self.default_scope)
        if not refused or not (refusal := self._fullness()):
            return rows
        is_refused = pc.and_(changes, pc.is_in(streams, pa.array(refused, streams.type)))
        outbox.reject_rows(tags, domain.name, rows.filter(is_refused), *astuple(refusal))
        return rows.filter(pc.invert(is_refused))

    def _fullness(self, new: int = 1) -> Refusal | None:
        if len(self._store.streams) + new <= self.most_streams:
            return None
        return Refusal(
            "too large",
            f"the stream is new, and its partition may hold only {self.most_streams:,}; check the "
            "stream's name, free others with `hedgerow streams reset`, or raise "
            "HEDGEROW_PARTITION_STREAMS",
        )

    def _misplaced(self, stream: str, home: int) -> Refusal:
        return Refusal(
            "wrong partition",
            f"the stream {stream[:100]!r} (the event's `{DOMAINS[self._route.kind].stream}`) is "
            f"learned in partition {home}, not {self.partition}; key the record by the stream's "
            "name, with the murmur2 partitioner (kcat needs -X partitioner=murmur2_random)",
        )

    def _open_run(self, name: str, run: Run) -> Refusal | None:
        if name in self._store.runs:
            return Refusal("settings", "the run is already open")
        if len(self._store.runs) >= MAX_RUNS:
            return Refusal("too large", f"{MAX_RUNS} runs are already open in this partition")
        self._store.runs[name] = run
        return None

    def _open_stream(self, stream: str, settings: Settings) -> Refusal | None:
        if known := self._store.streams.get(stream):
            same = known.settings == settings
            return None if same else _other_settings(stream, known.settings, settings)
        scope = Scope(settings, opened=True)
        if refusal := self.no_room([stream], scope):
            return refusal
        self._store.place(stream, scope)
        return None


def _is_query(domain: Domain, rows: pa.RecordBatch) -> pa.Array:
    kinds = pa.array([None, *(ask.kind for ask in domain.asks)], pa.string())
    absent = (rows[name].is_null() for name in (*domain.outcomes, *domain.holds))
    return reduce(pc.and_, absent, pc.is_in(rows["kind"], kinds))


def run_name(tags: Tags) -> str:
    return tags.run.decode(errors="replace")


def _other_settings(stream: str, has: Settings, wanted: Settings) -> Refusal:
    return Refusal(
        "settings",
        f"the live stream {stream[:100]!r} is learned with {describe_settings(has)}, "
        f"not {describe_settings(wanted)}",
    )
