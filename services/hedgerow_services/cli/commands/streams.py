"""`hedgerow streams`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hedgerow.errors import InputError
from hedgerow_services.cli.reading import pairs

if TYPE_CHECKING:
    from hedgerow_services.runtime.operations.streams import Streams

Name = Annotated[str, typer.Argument(help="An underlying, a course or a stream of advice.")]
Kind = Annotated[str | None, typer.Option(help="trades, answers, advice or quotes.")]
Timeout = Annotated[float, typer.Option(min=1, help="Seconds to wait for the services.")]
SECONDS = 300


def register(app: typer.Typer) -> None:
    about = "List, export, import, reset or set live streams, while the others go on."
    group = typer.Typer(no_args_is_help=True, help=about)
    for command in (list_, export, import_, reset, set_):
        group.command(command.__name__.rstrip("_"))(command)
    app.add_typer(group, name="streams")


def list_(kind: Kind = None, timeout: Timeout = SECONDS) -> None:
    """Print each live stream: its kind, name, events and settings, with tabs between."""

    async def work(streams: "Streams", kinds: list[str]) -> None:
        print("kind\tstream\tevents\tsettings")
        for each in kinds:
            for found in await streams.all(each):
                events = "" if found.events is None else found.events
                print(each, _shown(found.stream), events, _settings(found.settings), sep="\t")

    _run(kind, timeout, work)


def export(name: Name, file: Path, kind: Kind = None, timeout: Timeout = SECONDS) -> None:
    """Write a live stream to a state file."""
    from hedgerow.atomic import check_writable
    from hedgerow.engine.state.file import save

    async def work(streams: "Streams", kinds: list[str]) -> None:
        saved = await streams.export(await _kind_of(streams, _forecast(kinds), [name]), name)
        save(file, saved)
        print(f"exported {name} to {file}, with {_settings(saved.settings.named())}")

    check_writable(file)
    _run(kind, timeout, work)


def import_(file: Path, timeout: Timeout = SECONDS) -> None:
    """Put a state file's streams, with its settings, in the place of any of the same names."""
    from hedgerow.engine.state.file import load

    async def work(streams: "Streams", _: list[str]) -> None:
        for found in await streams.import_(saved):
            print(f"imported {_shown(found.stream)}, with {_settings(found.settings)}")

    saved = load(file)
    _run(saved.kind, timeout, work)


def reset(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    kind: Kind = None,
    timeout: Timeout = SECONDS,
) -> None:
    """Erase live streams and their settings, and free their places."""

    async def work(streams: "Streams", kinds: list[str]) -> None:
        for found in await streams.reset(await _kind_of(streams, kinds, names), names):
            print(f"reset {_shown(found.stream)}")

    _run(kind, timeout, work)


def set_(
    name: Name,
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="KEY= unsets.")],
    kind: Kind = None,
    timeout: Timeout = SECONDS,
) -> None:
    """Change a stream's settings, keeping the state that still applies, or set a new stream's."""
    from hedgerow.domains import DOMAINS

    values = pairs(settings)
    # A setting such as `loss` is for one kind alone.
    suited = [each for each, domain in DOMAINS.items() if values.keys() & set(domain.settings)]

    async def work(streams: "Streams", kinds: list[str]) -> None:
        new = suited[0] if len(suited) == 1 and suited[0] in kinds else None
        chosen = await _kind_of(streams, _forecast(kinds), [name], new)
        [found] = await streams.set(chosen, name, values)
        print(f"{_shown(found.stream)}, a stream of {chosen}, now has {_settings(found.settings)}")

    _run(kind, timeout, work)


def _run(
    kind: str | None, seconds: float, work: Callable[["Streams", list[str]], Awaitable[None]]
) -> None:
    from hedgerow.domains import DOMAINS
    from hedgerow_services.runtime.config import load_config
    from hedgerow_services.runtime.operations.streams import require_services, run

    if kind not in (None, *DOMAINS):
        raise InputError(f"the kind must be one of {', '.join(DOMAINS)}")
    config = load_config()
    kinds = require_services(config, kind)
    run(config, seconds, lambda streams: work(streams, kinds))


def _forecast(kinds: list[str]) -> list[str]:
    """Quotes have no settings or state files, and so do not compete for an underlying's name."""
    from hedgerow.domains import DOMAINS

    return [kind for kind in kinds if DOMAINS[kind].replayable] or kinds


async def _kind_of(
    streams: "Streams", kinds: list[str], names: Sequence[str], if_new: str | None = None
) -> str:
    from hedgerow.engine.vocabulary import normal_name

    if len(kinds) == 1:
        return kinds[0]
    wanted = {*names, *map(normal_name, names)}
    found = [k for k in kinds if wanted & {each.stream for each in await streams.all(k)}]
    if len(found) > 1:
        raise InputError(f"that names streams of {' and of '.join(found)}: give --kind")
    if chosen := found[0] if found else if_new:
        return chosen
    raise InputError(
        f"there is no live stream of {', '.join(kinds)} named {names[0]!r}; "
        "to set a new one, give --kind"
    )


def _shown(name: str) -> str:
    """Producers choose the names, which must not drive the terminal."""
    return name if name.isprintable() else repr(name)


def _settings(named: Mapping[str, Any]) -> str:
    """As `--set` takes them."""
    values = ({"preset": "default"} | dict(named)).items()
    texts = ((k, ",".join(map(str, v)) if isinstance(v, list | tuple) else v) for k, v in values)
    return " ".join(f"{key}={text}" for key, text in texts)
