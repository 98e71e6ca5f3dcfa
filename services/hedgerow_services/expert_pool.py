"""The expert pool: for each trade or answer, the advice of every expert that is awake."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pkgutil import resolve_name

import msgspec
import numpy as np

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import decode_json
from hedgerow.engine.domain import load
from hedgerow.engine.pool import PoolStage
from hedgerow.errors import InputError
from hedgerow.expert import Expert
from hedgerow.settings import Settings
from hedgerow_services.runtime import app
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Figure, Gauge, Route, Service

SHARE = Gauge("hedgerow_mixed_share", "What the gates or the tracer have lately drawn on", np.mean)


def figures(stage: PoolStage) -> Iterator[Figure]:
    for family in stage.families:
        if family.shares:
            streams, shares = family.shares.by_part()
            yield from (Figure(SHARE, streams, v, {"part": part}) for part, v in shares.items())


SERVICE = Service("expert-pool", port=9102, figures=figures)


def main(config: Config) -> None:
    routes = {route.kind: route for route in SERVICE.routes() if isinstance(route, Route)}
    experts: dict[str, list[type[Expert]]] = {kind: [] for kind in routes}
    for given in config.experts.split():
        only, _, name = given.rpartition("=")
        if only and only not in routes:
            raise InputError(f"--expert {given}: the pools are {', '.join(routes)}")
        expert = _imported(name)
        for kind in [only] if only else _suited(expert, list(routes), config.settings()):
            experts[kind].append(expert)
    hosted = [replace(r, stage=_pool(r.stage, experts[kind])) for kind, r in routes.items()]
    app.run(SERVICE, config, hosted)


def _pool(stage: Callable, experts: list[type[Expert]]) -> Callable:
    """Each partition's pool gets experts of its own."""
    return (lambda settings: stage(settings, [make() for make in experts])) if experts else stage


def _imported(name: str) -> type[Expert]:
    # The working folder comes last, so that it hides no installed module.
    sys.path.append("")
    try:
        expert = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--expert {name}: {error}; give package.module:Class") from error
    if not (isinstance(expert, type) and issubclass(expert, Expert)):
        raise InputError(f"--expert {name} is not a subclass of hedgerow.Expert")
    if not expert().can_be_undone():
        raise InputError(f"{name} learns, so it needs `save` and `restore` to survive a restart")
    return expert


def _suited(expert: type[Expert], kinds: list[str], settings: Settings) -> list[str]:
    """The kinds of event whose examples it can take. On another, it would fail every event."""
    failures, kinds = {}, [kind for kind in kinds if DOMAINS[kind].examples]
    for kind in kinds:
        *earlier, pool, _ = map(load, DOMAINS[kind].stages)
        rows = decode_json(kind, list(map(msgspec.json.encode, DOMAINS[kind].examples)))
        for stage in earlier:
            rows = stage(settings).process(rows).rows
        try:
            pool(settings, [expert()]).process(rows)
        except Exception as error:
            failures[kind] = f"on {kind} it raises {error!r}"
    if len(failures) == len(kinds):
        raise InputError(f"{expert.__name__} suits no pool: {'; '.join(failures.values())}")
    return [kind for kind in kinds if kind not in failures]
