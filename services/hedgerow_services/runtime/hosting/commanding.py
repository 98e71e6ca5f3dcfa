"""Carrying out `hedgerow streams` in one stage of one partition.

The first stage judges a command, and turns it into an order. Each stage obeys the order and
passes it on among its batches, so all do so between the same two events. The last one replies.

An import comes as pieces, which wait in each stage's store. `check` then has every stage try to
load its own, and only after that does `import` change anything. An export leaves as pieces, a few
for each `more`, so that no transaction is large.
"""

from collections import deque
from typing import Any

import msgspec

from hedgerow.domains import DOMAINS
from hedgerow.engine.events import MAX_NAME
from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError
from hedgerow.settings import Settings, parse_settings
from hedgerow_services.runtime.commands import (
    COMMAND,
    PIECE,
    REPLIES,
    Action,
    LiveStream,
    Piece,
    Share,
    StreamCommand,
    StreamReply,
)
from hedgerow_services.runtime.hosting.admission import MAX_NAME_BYTES, Admission
from hedgerow_services.runtime.hosting.outbox import KEPT_BYTES, Outbox, Refusal
from hedgerow_services.runtime.hosting.store import LIVE, Scope, StateStore
from hedgerow_services.runtime.records import INNER_FORMATS, Outputs, Tags
from hedgerow_services.runtime.service import Route
from hedgerow_services.runtime.topics import partition_of

MAX_TRANSFERS = 4
"""Of imports, and of exports, under way in a partition. One more ends the oldest."""
PIECES_AT_ONCE = 16
_LISTED_AT_ONCE = 32


class Order(msgspec.Struct, omit_defaults=True):
    action: Action
    reply: StreamReply
    stream: str = ""
    source: Scope | None = None
    """Where the stream is."""
    target: Scope | None = None
    """Where it, or an import's streams, will be."""
    emptied: list[Scope] = []


class Refused(Exception):
    """Its arguments are a reason and a detail."""


class Commands:
    def __init__(
        self, route: Route, store: StateStore, admission: Admission, abandoned_days: int
    ) -> None:
        self._route, self._store, self._admission = route, store, admission
        self._number = DOMAINS[route.kind].topics.index(route.source)
        self._abandoned_days = abandoned_days if getattr(route.stage, "lapses", False) else 0
        self._unsent: dict[str, deque[bytes]] = {}
        """The rest of each export. It is not state: if it is lost, the checksum shows it."""

    def take_input(self, tags: Tags, value: bytes, outbox: Outbox) -> Refusal | None:
        try:
            if tags.control == PIECE:
                self._take_piece(value, outbox)
                return None
            command = msgspec.json.decode(value, type=StreamCommand)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return Refusal("malformed", f"unusable {tags.control.decode()}: {error}")
        # Release 0.1 did not normalise names.
        name = command.stream
        name = name if name in self._store.streams else normal_name(name)
        home = partition_of(name, self._admission.partitions)
        if name and home != self._admission.partition:
            outbox.forward(self._route, tags, home, [value])
        elif command.action == "list":
            self._list(command.id, outbox)
        else:
            try:
                order = self._judge(command, name)
            except (Refused, InputError, msgspec.DecodeError) as error:
                self._reply(_failed(StreamReply(command.id), error), outbox)
            else:
                self._obey(order, outbox)
        return None

    def take_inner(self, tags: Tags, value: bytes, outbox: Outbox) -> None:
        if tags.control == PIECE:
            self._take_piece(value, outbox)
        else:
            self._obey(msgspec.json.decode(value, type=Order), outbox)

    def sweep(self, outbox: Outbox) -> None:
        """At a day's first record, free the uploads and the streams that were abandoned.

        A stream is freed by a command in the input topic. So recomputing frees the same streams
        at the same offsets, even if HEDGEROW_ABANDONED_DAYS has changed.
        """
        store = self._store
        for id in [id for id, began in store.uploads.items() if store.days - began > 1]:
            self._obey(Order("discard", StreamReply(id)), outbox)
        resets = [
            msgspec.json.encode(StreamCommand("abandoned", "reset", name, if_seen=seen))
            for name, scope in (store.streams.items() if self._abandoned_days else ())
            if not scope.opened
            and store.days - (seen := store.seen.get(name, 0)) > self._abandoned_days
            and len(name) <= MAX_NAME_BYTES
        ]
        if resets:
            outbox.forward(self._route, Tags(control=COMMAND), self._admission.partition, resets)

    def _take_piece(self, value: bytes, outbox: Outbox) -> None:
        piece, store = msgspec.msgpack.decode(value, type=Piece), self._store
        if self._route.is_first and piece.id not in store.uploads:
            if len(store.uploads) >= MAX_TRANSFERS:
                self._obey(Order("discard", StreamReply(next(iter(store.uploads)))), outbox)
            store.uploads[piece.id] = store.days
        if piece.stage == self._number and piece.data:
            store.add_piece(piece.id, piece.data)
        elif not self._route.is_last:
            self._pass_on(PIECE, value, outbox)

    def _list(self, id: str, outbox: Outbox) -> None:
        events: dict[str, int] = {}
        for stage in self._live() if DOMAINS[self._route.kind].replayable else ():
            events |= zip(*stage.state.stream_table().to_pydict().values(), strict=True)
        found = [
            LiveStream(name[:MAX_NAME_BYTES], scope.settings.named(), events.get(name))
            for name, scope in self._store.streams.items()
        ]
        for start in range(0, len(found), _LISTED_AT_ONCE):
            some = found[start : start + _LISTED_AT_ONCE]
            self._reply(StreamReply(id, streams=some, last=False), outbox)
        self._reply(StreamReply(id), outbox)

    def _judge(self, command: StreamCommand, name: str) -> Order:
        """Refuse a command before anything changes, or note the streams' new places."""
        store, action, before = self._store, command.action, list(self._store.stream_scopes)
        order = Order(action, StreamReply(command.id), name, store.streams.get(name))
        if action in ("reset", "export"):
            if order.source is None:
                detail = f"there is no live stream of {self._route.kind} named {name[:100]!r}"
                raise Refused("unknown", detail)
            if action == "export" and not DOMAINS[self._route.kind].replayable:
                raise InputError(f"{self._route.kind} have no state files")
            if command.if_seen not in (None, store.seen.get(name, 0)):
                raise Refused("in use", f"{name[:100]!r} has had an event since")
            if action == "reset":
                store.remove(name)
        elif action == "set":
            if not 0 < len(name) <= MAX_NAME:
                raise InputError(f"a stream's name has from 1 to {MAX_NAME:,} characters")
            old = order.source or self._admission.default_scope
            settings = _changed(old.settings, command.settings)
            order.target = self._room([name], settings, old if settings == old.settings else None)
            store.place(name, order.target)
        elif action in ("check", "import"):
            share = Share.joined(store.pieces.get(command.id, ()))
            homes = {partition_of(each, self._admission.partitions) for each in share.streams}
            if homes != {self._admission.partition}:
                raise Refused("wrong partition", "the streams are not all learned here")
            order.target = self._room(share.streams, share.settings)
            for each in share.streams if action == "import" else ():
                store.place(each, order.target)
        if action in ("reset", "set") and (scope := order.target or order.source):
            order.reply.streams = [LiveStream(name[:MAX_NAME_BYTES], scope.settings.named())]
        order.emptied = [s for s in before if s.opened and s not in store.stream_scopes]
        return order

    def _room(self, streams: list[str], settings: Settings, scope: Scope | None = None) -> Scope:
        self._admission.check(settings)
        usual = self._admission.default_scope
        scope = scope or (usual if settings == usual.settings else Scope(settings, opened=True))
        if refusal := self._admission.no_room(streams, scope):
            raise Refused(refusal.reason, refusal.detail)
        return scope

    def _obey(self, order: Order, outbox: Outbox) -> None:
        try:
            self._apply(order, outbox)
        except Exception as error:
            # The machine's fault must not change the state, or recomputing would differ.
            if isinstance(error, MemoryError | OSError) and order.action not in ("check", "export"):
                raise
            order.reply = _failed(order.reply, error)
        for scope in order.emptied:
            self._store.free(scope)
        if not self._route.is_last:
            self._pass_on(COMMAND, msgspec.json.encode(order), outbox)
        elif order.action != "discard":
            self._reply(order.reply, outbox)

    def _apply(self, order: Order, outbox: Outbox) -> None:
        store, id, source, target = self._store, order.reply.id, order.source, order.target
        match order.action:
            case "reset":
                self._reset([order.stream])
            case "set" if source and target and source != target:
                self._move([order.stream], store.stage(source), target, same_settings=False)
            case "check" | "import" if target:
                share = Share.joined(store.pieces.get(id, ()))
                if order.action == "import":
                    store.discard(id)
                loaded = self._route.stage(share.settings)
                loaded.state.restore(share.parts)
                if order.action == "import":
                    self._move(share.streams, loaded, target, same_settings=True)
            case "export" if source:
                copy: Any = self._route.stage(source.settings)
                copy.adopt(store.stage(source), order.stream)
                share = Share(source.settings, [order.stream], copy.state.snapshot())
                self._unsent = dict(list(self._unsent.items())[1 - MAX_TRANSFERS :])
                self._unsent[id] = deque(share.pieces(id, self._number))
            case "discard":
                store.discard(id)
                self._unsent.pop(id, None)
        if order.action in ("export", "more") and (unsent := self._unsent.pop(id, None)):
            pieces = [unsent.popleft() for _ in range(min(len(unsent), PIECES_AT_ONCE))]
            outbox.add(Outputs(REPLIES, [id.encode()] * len(pieces), pieces, Tags(control=PIECE)))
            if unsent:
                self._unsent[id], order.reply.has_more = unsent, True

    def _move(self, streams: list[str], origin: Any, target: Scope, same_settings: bool) -> None:
        """If it fails, the streams start afresh in this stage, and are never left half there."""
        home: Any = self._store.stage(target)
        try:
            home.adopt(origin, *streams, same_settings=same_settings)
        except Exception:
            home.reset(*streams)
            raise
        finally:
            self._reset(streams, but=home)

    def _reset(self, streams: list[str], but: object = None) -> None:
        for stage in self._live():
            if stage is not but:
                stage.reset(*streams)

    def _live(self) -> list[Any]:
        return [stage for scope, stage in self._store.stages.items() if scope.owner == LIVE]

    def _pass_on(self, control: bytes, value: bytes, outbox: Outbox) -> None:
        scope = msgspec.json.encode(self._admission.default_scope)
        tags = Tags(INNER_FORMATS[-1], control=control, scope=scope)
        outbox.add(Outputs(self._route.sink, [None], [value], tags))

    def _reply(self, reply: StreamReply, outbox: Outbox) -> None:
        outbox.add(Outputs(REPLIES, [reply.id.encode()], [msgspec.json.encode(reply)]))


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    """An unknown name is kept even if it is being unset, so that it is refused."""
    merged, known = settings.named() | changes, Settings.__struct_fields__
    values = {n: v for n, v in merged.items() if v not in (None, "") or n not in known}
    return parse_settings(values=values)


def _failed(reply: StreamReply, error: Exception) -> StreamReply:
    if isinstance(error, Refused):
        reason, detail = error.args
    elif isinstance(error, InputError | msgspec.DecodeError):
        reason, detail = "malformed", str(error)
    else:
        reason, detail = "fault", f"a stage raised {error!r}"
    return reply if reply.reason else StreamReply(reply.id, reason, detail[:KEPT_BYTES])
