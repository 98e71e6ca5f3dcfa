"""Writing files so that nothing is lost: not to a failure, another writer, or a slip of a name."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hedgerow.errors import InputError


def check_writable(path: str | Path) -> None:
    """Refuse a destination before any work is done for it."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")


def check_destinations(inputs: Iterable[str | Path], outputs: Mapping[str, Path | None]) -> None:
    """Refuse an option's file if it cannot be written, or is an input or another option's."""
    taken = {_identity(file): "an input" for file in inputs}
    for option, path in outputs.items():
        if path is not None:
            check_writable(path)
            if other := taken.get(_identity(path)):
                raise InputError(f"--{option} {path} is also {other}")
            taken[_identity(path)] = f"the file for --{option}"


def _identity(file: str | Path) -> object:
    """The same for every name of a file, and for "-" if standard input is that file."""
    path = Path(file).expanduser()
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if str(file) == "-" else path.stat()
        return status.st_dev, status.st_ino
    return path.resolve()


@contextmanager
def locked(path: str | Path) -> Iterator[None]:
    """Keeps others from updating a file. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    check_writable(path)
    target = Path(path).resolve()
    lock = target.with_name(f".{target.name}.lock")
    try:
        held = FileLock(lock, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another replay: run this one after it") from None
    with held:
        try:
            yield
        finally:
            # filelock never takes a lock whose file has gone, so this is safe while it is held.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on disk."""
    check_writable(path)
    if (target := Path(path)).exists() and not target.is_file():
        # A pipe or a device must be written to, not replaced.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
