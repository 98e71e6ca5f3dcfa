"""Running out of memory as an ordinary error.

Polars aborts when it cannot allocate, and the kernel kills a process that takes too much. Neither
can be caught, so a command with a large input does its work in a child, which the parent watches.
"""

import os
import re
import signal
import stat
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

_SMALL_BYTES = 100_000
# What Rust, C++ and Python say when they get no memory, or no stack for a thread.
_SIGNS = rb"(?i)memory|allocat|bad_alloc|map segment|`Err` value: \(\)|temporarily unav|new thread"


def watch_if_large(arguments: list[str]) -> None:
    """Returns in the process that is to do the work. Its parent raises `MemoryError`, or exits."""
    # A fork is unsafe once there are threads, as when the command is called from a program.
    if not hasattr(os, "fork") or "polars" in sys.modules or not any(map(_is_large, arguments)):
        return
    with tempfile.TemporaryFile() as crash:
        lifeline, held = os.pipe()
        if not (child := os.fork()):
            os.close(held)
            _become_child(crash.fileno(), lifeline)
            return
        signal.signal(signal.SIGINT, lambda *_: os.kill(child, signal.SIGINT))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        crash.seek(0)
        said = crash.read()
    if status == -signal.SIGKILL or (status not in (0, 2) and re.search(_SIGNS, said)):
        raise MemoryError
    sys.stderr.buffer.write(said)
    sys.exit(status if status >= 0 else 128 - status)


def _is_large(argument: str) -> bool:
    """Whether it names a large file, or a pipe."""
    with suppress(OSError, ValueError):
        status = os.fstat(0) if argument == "-" else Path(argument).stat()
        return status.st_size > _SMALL_BYTES or stat.S_ISFIFO(status.st_mode)
    return False


def _become_child(crash: int, lifeline: int) -> None:
    """Tracebacks and what native code says go to `crash`. All else still reaches the user."""
    native = sys.stderr
    sys.stderr = os.fdopen(os.dup(2), "w", 1, native.encoding, native.errors)
    os.dup2(crash, 2)
    sys.excepthook = lambda *error: traceback.print_exception(*error, file=native)

    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
