"""All that one service remembers about one partition: its stages, streams and open runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

import msgspec

from hedgerow.engine.stage import Stage
from hedgerow.engine.state.file import FORMAT
from hedgerow.settings import Settings

LIVE = ""
"""The owner of the state that belongs to no run."""


class Scope(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names one stage object. It travels with each batch between services."""

    settings: Settings
    owner: str = LIVE
    opened: bool = False
    """Whether the settings come from an opening record, not from the services' defaults."""


class Run(msgspec.Struct):
    settings: Settings
    live: bool
    last_seen_ms: int


class _Index(msgspec.Struct):
    scopes: dict[int, Scope] = {}
    runs: dict[str, Run] = {}
    last_number: int = 0
    date: int = 0
    """The latest day of any record's timestamp, from the epoch."""
    days: int = 0
    """How many days have had a record. Neither a pause nor a jump of the clock adds many."""
    uploads: dict[str, int] = {}
    """The value of `days` when each began."""


class StateStore:
    """A `State` whose parts are `index`, and `<number>/<part>` for each stage.

    A live stream has `stream/<name>` and `seen/<name>`, and an upload `piece/<id>/<number>`.
    """

    def __init__(self, new_stage: Callable[[Settings], Stage]) -> None:
        self._new_stage = new_stage
        self._index = _Index()
        self._numbers: dict[Scope, int] = {}
        self._changed: dict[str, bytes] = {}
        self._run_parts: dict[int, set[str]] = defaultdict(set)
        """The parts that each run's stage has in a checkpoint, which its closing deletes."""
        self.stages: dict[Scope, Stage] = {}
        self.streams: dict[str, Scope] = {}
        """The scope of each live stream that has been opened or seen."""
        self.stream_scopes: Counter[Scope] = Counter()
        self.seen: dict[str, int] = {}
        """The value of `days` at each live stream's last record. Format 1 had none."""
        self.pieces: dict[str, list[bytes]] = {}
        """What has come so far of each upload."""
        self.knows_changes = True
        """False after a roll-back or a migration, until the next snapshot."""

    @property
    def runs(self) -> dict[str, Run]:
        return self._index.runs

    @property
    def uploads(self) -> dict[str, int]:
        return self._index.uploads

    @property
    def days(self) -> int:
        return self._index.days

    def begin_day(self, date: int) -> bool:
        """Whether no record so far was of this day, or a later one."""
        if is_new := date > self._index.date:
            self._index.date, self._index.days = date, self.days + 1
        return is_new

    def stage(self, scope: Scope) -> Stage:
        if scope not in self.stages:
            self.stages[scope] = self._new_stage(scope.settings)
            self._index.last_number += 1
            self._index.scopes[self._index.last_number] = scope
            self._numbers[scope] = self._index.last_number
        return self.stages[scope]

    def place(self, stream: str, scope: Scope) -> None:
        self.remove(stream)
        self.streams[stream] = scope
        self.stream_scopes[scope] += 1
        self._changed[f"stream/{stream}"] = msgspec.msgpack.encode(scope)
        self.see(stream)

    def see(self, stream: str) -> None:
        if self.seen.get(stream) != self.days and stream in self.streams:
            self.seen[stream] = self.days
            self._changed[f"seen/{stream}"] = b"%d" % self.days

    def remove(self, stream: str) -> None:
        """Free a stream's place. Its stage is reset apart from this."""
        if scope := self.streams.pop(stream, None):
            self.stream_scopes -= {scope: 1}
            self.seen.pop(stream, None)
            self._changed |= dict.fromkeys([f"stream/{stream}", f"seen/{stream}"], b"")

    def add_piece(self, id: str, piece: bytes) -> None:
        pieces = self.pieces.setdefault(id, [])
        self._changed[f"piece/{id}/{len(pieces)}"] = piece
        pieces.append(piece)

    def discard(self, id: str) -> None:
        self.uploads.pop(id, None)
        self._changed |= {f"piece/{id}/{n}": b"" for n in range(len(self.pieces.pop(id, ())))}

    def free(self, scope: Scope) -> None:
        """Drop a live stage that has no stream left."""
        if stage := self.stages.get(scope):
            self._drop(scope, {*stage.state.changes(), *stage.state.snapshot()})

    def close(self, run: str) -> list[Stage]:
        """Free a run's stages, and give them."""
        self.runs.pop(run, None)
        freed = {scope: stage for scope, stage in self.stages.items() if scope.owner == run}
        for scope in freed:
            self._drop(scope, self._run_parts.pop(self._numbers[scope], set()))
        return list(freed.values())

    def _drop(self, scope: Scope, parts: set[str]) -> None:
        number = self._numbers.pop(scope)
        del self.stages[scope], self._index.scopes[number]
        self._changed |= {f"{number}/{part}": b"" for part in parts}

    def roll_back(self, scope: Scope, parts: Mapping[str, bytes]) -> None:
        """Put a stage back as it was when it gave this snapshot."""
        self.stages[scope] = self._new_stage(scope.settings)
        self.stages[scope].state.restore(parts)
        self.knows_changes = False

    def snapshot(self) -> dict[str, bytes]:
        """Every part. `changes` then counts from here."""
        self.changes()
        self.knows_changes = True
        parts = {f"stream/{s}": msgspec.msgpack.encode(v) for s, v in self.streams.items()}
        parts |= {f"seen/{stream}": b"%d" % days for stream, days in self.seen.items()}
        for id, pieces in self.pieces.items():
            parts |= {f"piece/{id}/{number}": piece for number, piece in enumerate(pieces)}
        return parts | self._parts(lambda stage: stage.state.snapshot())

    def changes(self) -> dict[str, bytes]:
        changed, self._changed = self._changed, {}
        return changed | self._parts(lambda stage: stage.state.changes())

    def restore(self, parts: Mapping[str, bytes], format: int = FORMAT) -> None:
        """Load a checkpoint of this format or an earlier one, which the next replaces whole."""
        self.knows_changes = format == FORMAT
        sections: dict[str, dict[str, bytes]] = defaultdict(dict)
        for name, value in parts.items():
            section, _, rest = name.partition("/")
            sections[section][rest] = value
        self._index = msgspec.msgpack.decode(parts["index"], type=_Index)
        scopes = {v: msgspec.msgpack.decode(v, type=Scope) for v in {*sections["stream"].values()}}
        self.streams = {stream: scopes[value] for stream, value in sections["stream"].items()}
        self.stream_scopes = Counter(self.streams.values())
        self.seen = {stream: int(days) for stream, days in sections["seen"].items()}
        for name in sorted(sections["piece"], key=lambda name: int(name.partition("/")[2])):
            self.pieces.setdefault(name.partition("/")[0], []).append(sections["piece"][name])
        for number, scope in self._index.scopes.items():
            self._numbers[scope] = number
            self.stages[scope] = self._new_stage(scope.settings)
            self.stages[scope].state.restore(sections[str(number)])
            if scope.owner != LIVE:
                self._run_parts[number].update(sections[str(number)])

    def _parts(self, parts_of: Callable[[Stage], dict[str, bytes]]) -> dict[str, bytes]:
        parts = {"index": msgspec.msgpack.encode(self._index)}
        for scope, stage in self.stages.items():
            number, found = self._numbers[scope], parts_of(stage)
            parts |= {f"{number}/{name}": value for name, value in found.items()}
            if scope.owner != LIVE:
                self._run_parts[number].update(found)
        return parts
