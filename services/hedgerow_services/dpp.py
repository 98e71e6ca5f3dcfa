"""The DPP service: quotes, asks and programs in, beliefs out."""

import asyncio
import multiprocessing
import os
from collections.abc import Iterator
from multiprocessing.connection import Connection

import msgspec
import numpy as np
import pyarrow as pa

from hedgerow.dpp import limits
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow.dpp.messages import Program
from hedgerow.dpp.replying import belief, encode, reply
from hedgerow.engine.events import TEXT
from hedgerow.errors import InputError
from hedgerow_services.runtime import worker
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


class Solvers:
    """Each program gets a process, so that a slow one holds up nothing and can be ended."""

    def __init__(self, at_once: int = 8, seconds: float = limits.SECONDS, grace: float = 5) -> None:
        self._slots = asyncio.Semaphore(at_once)
        self._seconds, self._grace = seconds, grace
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__, "hedgerow.dpp.sos.search"])

    async def answer(self, record: bytes) -> bytes:
        try:
            program = msgspec.json.decode(record, type=Program)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(f"unusable program record: {error}") from None
        async with self._slots:
            try:
                return await self._solve(program)
            except TimeoutError:
                cause = f"the time limit of {self._seconds:g} s was reached"
                return encode(belief(program, "refused", error=cause))
            except EOFError:
                raise RuntimeError("the solver's process ended without an answer") from None

    async def _solve(self, program: Program) -> bytes:
        ours, theirs = self._context.Pipe(duplex=False)
        process = self._context.Process(
            target=_work, args=(program, self._seconds, theirs), daemon=True
        )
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


def _work(program: Program, seconds: float, parent: Connection) -> None:
    # The books and their quick queries come first.
    os.nice(5)
    parent.send_bytes(encode(reply(program, seconds)))


SERVICE = Service("dpp", 9104, figures, [Solver("programs", "beliefs", Solvers().answer)])


def main(config: Config) -> None:
    worker.run(SERVICE, config)
