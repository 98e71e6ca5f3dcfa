"""The DPP service: quotes, asks and programs in, beliefs out."""

import asyncio
import contextlib
import multiprocessing
import os
import signal
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.dpp import limits
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow.dpp.messages import Program
from hedgerow.dpp.replying import belief, encode, reply
from hedgerow.engine.events import TEXT
from hedgerow.errors import InputError
from hedgerow_services.runtime import app
from hedgerow_services.runtime.config import Config
from hedgerow_services.runtime.service import Figure, Gauge, Service, Solver

LOWER = Gauge("hedgerow_belief_lower", "The latest lower bound of a query on a live book", np.min)
UPPER = Gauge("hedgerow_belief_upper", "The latest upper bound of a query on a live book", np.max)
BOOKS = Gauge("hedgerow_books", "Books of quotes that are held")
WATCHES = Gauge("hedgerow_watches", "Standing belief queries")


def figures(stage: BeliefStage) -> Iterator[Figure]:
    streams, books = stage.state.streams, stage.state.books
    names = pa.array(streams, TEXT)
    yield Figure(BOOKS, names, np.array([len(books.get(name, ())) for name in streams]))
    yield Figure(WATCHES, names, np.array([len(stream.watches) for stream in streams.values()]))
    for band, bounds in stage.bands.items():
        labels = {"expiry": band.expiry, "query": band.query}
        for gauge, bound in zip((LOWER, UPPER), bounds, strict=True):
            if bound is not None:
                yield Figure(gauge, pa.array([band.underlying], TEXT), np.array([bound]), labels)


class Lane(NamedTuple):
    slots: asyncio.Semaphore
    processor_seconds: float
    """After which a program gives up its slot, and starts again in the next lane. 0 is never."""
    niceness: int
    """The books and their quick queries come first."""


class Solvers:
    """Each program gets a process, so that a slow one holds up nothing and can be ended.

    When all the slots for long solves are taken, a program first tries the lanes for short ones.
    """

    def __init__(self, seconds: float = limits.SECONDS, grace: float = 5) -> None:
        self._short = [
            Lane(asyncio.Semaphore(8), 0.15, 1),
            Lane(asyncio.Semaphore(3), 0.6, 5),
            Lane(asyncio.Semaphore(2), 3, 9),
        ]
        self._long = Lane(asyncio.Semaphore(4), 0, 13)
        self._seconds, self._grace = seconds, grace
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(
            [__name__, "hedgerow.dpp.sos.search", "hedgerow.dpp.quotes.density"]
        )

    async def answer(self, record: bytes) -> bytes:
        try:
            program = msgspec.json.decode(record, type=Program)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"unusable program record: {error}") from None
        try:
            for lane in self._short if self._long.slots.locked() else ():
                with contextlib.suppress(EOFError):
                    return await self._solve(program, lane)
            return await self._solve(program, self._long)
        except TimeoutError:
            cause = f"the time limit of {self._seconds:g} s was reached"
            return encode(belief(program, "refused", error=cause))
        except EOFError:
            raise RuntimeError("the solver's process ended without an answer") from None

    async def _solve(self, program: Program, lane: Lane) -> bytes:
        async with lane.slots:
            ours, theirs = self._context.Pipe(duplex=False)
            terms = (program, self._seconds, lane.processor_seconds, lane.niceness, theirs)
            process = self._context.Process(target=_work, args=terms, daemon=True)
            loop, ready = asyncio.get_running_loop(), asyncio.Event()
            with ours:
                with theirs:
                    await asyncio.to_thread(process.start)
                loop.add_reader(ours.fileno(), ready.set)
                try:
                    await asyncio.wait_for(ready.wait(), self._seconds + self._grace)
                    return ours.recv_bytes()
                finally:
                    loop.remove_reader(ours.fileno())
                    if process.is_alive():
                        process.kill()


def _work(
    program: Program, seconds: float, processor_seconds: float, niceness: int, parent: Connection
) -> None:
    os.nice(niceness)
    # Nothing handles the timer's signal, so it ends the process, even inside a solver.
    signal.setitimer(signal.ITIMER_PROF, processor_seconds)
    answer = encode(reply(program, seconds))
    signal.setitimer(signal.ITIMER_PROF, 0)
    parent.send_bytes(answer)


SERVICE = Service("dpp", 9104, figures, [Solver("programs", "beliefs", Solvers().answer)])


def main(config: Config) -> None:
    app.run(SERVICE, config)
