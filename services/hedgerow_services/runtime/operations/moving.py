"""Sorting the streams of a state file, or of a snapshot, into the partitions that learn them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from hedgerow.domains import DOMAINS
from hedgerow.engine.state.file import Saved
from hedgerow.engine.state.table import JOURNAL
from hedgerow.errors import InputError
from hedgerow.expert import Expert
from hedgerow.settings import Settings
from hedgerow_services.runtime.commands import Share
from hedgerow_services.runtime.hosting.store import Scope, StateStore
from hedgerow_services.runtime.partitions.checkpoints import Checkpoint
from hedgerow_services.runtime.service import route
from hedgerow_services.runtime.topics import partition_of

_EXPERT_PART = re.compile(r"(?:\d+/)?expert (.+)/\d+")


class _Absent(Expert):
    """Stands in for a user's expert, so that what it saved can be moved without its code."""

    def __init__(self, name: str) -> None:
        self.name = name

    def predict(self, event: Mapping[str, Any]) -> None:
        return None


def streams_in(saved: Saved) -> list[str]:
    """A stream of format 1 is named only beside its scores."""
    if saved.kind not in DOMAINS or len(saved.stages) != len(DOMAINS[saved.kind].stages):
        raise InputError(f"the file holds state for {saved.kind[:100]!r}, which no service runs")
    last = _loaded(saved, len(saved.stages) - 1)
    return sorted({*last.state.stream_table()["stream"].to_pylist(), *last.scores()[0].to_pylist()})


def shares(saved: Saved, streams: list[str], partitions: int) -> Iterator[tuple[int, int, Share]]:
    """Each stage's state for each partition, after the numbers of both."""
    homes = _by_home(streams, partitions)
    for number, parts in enumerate(saved.stages):
        if len(homes) == 1:
            yield number, next(iter(homes)), Share(saved.settings, streams, parts)
            continue
        whole = _loaded(saved, number)
        for home, names in homes.items():
            some = _maker(DOMAINS[saved.kind].topics[number], parts)(saved.settings)
            some.adopt(whole, *names)
            yield number, home, Share(saved.settings, names, some.state.snapshot())


def repartitioned(
    checkpoints_of: Callable[[str], dict[int, Checkpoint]], partitions: int
) -> Iterator[tuple[str, list[StateStore]]]:
    """For each topic that a stage reads, the store of each new partition. Runs are left out."""
    for domain in DOMAINS.values():
        # Only the first stage lists its streams. These are by old partition.
        members: dict[int, dict[Scope, list[str]]] = defaultdict(lambda: defaultdict(list))
        for source in domain.topics[:-1]:
            checkpoints = checkpoints_of(source)
            make = _maker(source, (part for each in checkpoints.values() for part in each.parts))
            stores = [StateStore(make) for _ in range(partitions)]
            for partition, (header, parts) in checkpoints.items():
                old = StateStore(make)
                old.restore(parts, header.format)
                for name, scope in old.streams.items():
                    members[partition][scope].append(name)
                    stores[partition_of(name, partitions)].place(name, scope)
                for scope, streams in members[partition].items():
                    for home, names in _by_home(streams, partitions).items():
                        new: Any = stores[home].stage(scope)
                        new.adopt(old.stage(scope), *names)
            yield source, stores


def _by_home(streams: Iterable[str], partitions: int) -> dict[int, list[str]]:
    homes = defaultdict(list)
    for name in streams:
        homes[partition_of(name, partitions)].append(name)
    return homes


def _loaded(saved: Saved, number: int) -> Any:
    parts = saved.stages[number]
    stage = _maker(DOMAINS[saved.kind].topics[number], parts)(saved.settings)
    stage.state.restore(parts)
    return stage


def _maker(source: str, parts: Iterable[str]) -> Callable[[Settings], Any]:
    """Makes stages that can hold these parts."""
    make: Any = route(source).stage
    names = {m[1].removesuffix(JOURNAL) for m in map(_EXPERT_PART.fullmatch, parts) if m}
    experts = [_Absent(name) for name in sorted(names)]
    return (lambda settings: make(settings, experts)) if experts else make
