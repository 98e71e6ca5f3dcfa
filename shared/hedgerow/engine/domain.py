"""The contract between a kind of event and everything that handles events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pkgutil import resolve_name
from threading import Lock
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import pyarrow as pa

from hedgerow.engine.events import CORRECTIONS, Event, schema_of
from hedgerow.engine.vocabulary import Vocabulary

if TYPE_CHECKING:
    from hedgerow.settings import Settings

Lazy = Any
"""An object, or its "module:name". Naming it keeps numba and the solvers from loading early."""

DROPPED = "; the amendment stands, so the event has dropped out"
"""Ends the `detail` of a reject that comes beside an amendment's reply, not in its place."""


def dropped_warning(id: str, detail: str) -> str:
    return f"the amended event {id!r} is rejected: {detail.removesuffix(DROPPED)}"


def load(lazy: Lazy) -> Any:
    return resolve_name(lazy) if isinstance(lazy, str) else lazy


@dataclass(frozen=True, kw_only=True, eq=False)
class Ask:
    """A question that the gateway answers at /v1/DOMAIN/NAME."""

    name: str = "forecast"
    summary: str = "The forecast for an event"
    kind: str | None = None
    """Of the event that asks it."""
    needs: tuple[str, ...] = ()
    """The fields that it must have, beside those that every event must. "a or b" takes either."""
    unused: tuple[str, ...] = ()
    """The event's fields that it does not read, beside the outcomes."""
    example: Mapping[str, Any] | None = None
    """It must work once the domain's `examples` are posted."""
    is_about_now: bool = False
    """Whether its `time` is the present unless given."""
    seconds: Lazy = 0
    """How long it may take to compute."""
    unknown: Callable[[Mapping[str, Any]], str | None] | None = None
    """Given the reply as JSON: what is not known, if that has left it empty."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Domain:
    """One kind of event. The library, the command, the services and the gateway all read this."""

    name: str
    event: type[Event]
    """What users send."""
    reply: Lazy
    """The type of what they get back for each event."""
    stream: str = "stream"
    """The field that names an event's stream."""
    outcomes: tuple[str, ...] = ("outcome",)
    """An event with none of these fields only asks for a forecast."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    holds: tuple[str, ...] = ()
    """An ask with one of these fields is kept until its outcome comes, so it changes the state."""
    parts: tuple[str, ...] = ()
    """The fields that name a part of a stream. A reply repeats them, as it does `holds`."""
    asks: tuple[Ask, ...] = (Ask(),)
    examples: tuple[Mapping[str, Any], ...] = ()
    """Events for the gateway's page of documentation."""
    remote: Lazy = "hedgerow.client:Remote"
    """The class that gives `hedgerow.Client` this domain's methods."""
    wide_kinds: tuple[str, ...] = ()
    """The kinds of event that ask many things at once."""
    takes: tuple[str, ...] = ()
    """Other domains whose files its reader can merge with its own."""
    settings: tuple[str, ...] = ()
    """The settings that apply to this domain alone."""
    stages: tuple[Lazy, ...]
    """Each is made from the settings."""
    topics: tuple[str, ...]
    """The topic that each stage reads, and then the one that the last stage writes."""
    service: str | None = None
    """The service that hosts its stages, if not those that `hosts` gives by default."""
    most_streams: int = 1000
    """How many live streams a partition takes by default. A course starts at about 25 kB."""
    weight: int = 1
    """The work of one event, in trades. A service cuts batches by it."""
    replayable: bool = True
    """Whether its stages forecast, so that a log of it can be replayed and scored."""
    reader: Lazy = None
    """A `files.layout.Reader`. With none, each field is read from the column of its own name."""
    screen: Lazy = None
    """Takes a log and the game that will be played on it, and gives the log to replay."""
    results: Lazy = "hedgerow.replaying:Replay"
    """The class of a replay's result."""
    noun: str = "events"
    loss: str | None = None
    """What a summary calls its events and its loss, if the setting `loss` does not say."""
    measures: Lazy = None
    """Takes a replay, and gives the entries that this domain adds to its summary."""
    report: Lazy = None
    """Takes a replay, and gives the sections that this domain adds to its report."""
    simulator: Lazy = None
    """Makes a log. Its parameters become the options of `hedgerow simulate`."""
    studies: Mapping[str, Lazy] = field(default_factory=dict)
    """Each takes a log, and its other parameters become the options of `hedgerow study`."""

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns in which events enter the first stage."""
        return schema_of(self.event)

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """The words that an event's `kind` may be."""
        hint = get_type_hints(self.event).get("kind")
        own = (word for member in get_args(hint) for word in get_args(member))
        return (*own, *(CORRECTIONS if self.replayable else ()))

    @property
    def hosts(self) -> tuple[str, ...]:
        """The service of each stage: aggregator for the last, and expert-pool before it."""
        count = len(self.stages)
        usual = (*["iv"] * count, "expert-pool", "aggregator")[-count:]
        return (self.service,) * count if self.service else usual

    def check(self, batch: pa.RecordBatch, settings: "Settings") -> pa.RecordBatch:
        """The rejects among these events that need no state to be found."""
        # Callers share the stage, which takes one batch at a time.
        with _CHECKING:
            return _first_stage(self, settings).check(batch)


_CHECKING = Lock()


@lru_cache(maxsize=16)
def _first_stage(domain: Domain, settings: "Settings") -> Any:
    return load(domain.stages[0])(settings)
