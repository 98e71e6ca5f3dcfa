"""Answers one self-contained `Program` with one `Belief`."""

import itertools
from typing import Any

import msgspec
from msgspec.structs import replace

from hedgerow.dpp import limits
from hedgerow.dpp.beliefs import compile
from hedgerow.dpp.messages import Belief, Program, Quotes
from hedgerow.dpp.model import Model
from hedgerow.dpp.quotes.calendar import Calendar
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.results import Answer, SureLossError
from hedgerow.errors import InputError

_MOST_BYTES = 500_000


def belief(program: Program, status: Any, **fields: Any) -> Belief:
    books = {"book": program.quotes, "book2": program.later}
    fields = {"answers": []} | {name: each and each.book for name, each in books.items()} | fields
    return Belief(
        id=None if program.id is None else str(program.id), status=status, format=1, **fields
    )


def reply(program: Program, seconds: float = limits.SECONDS) -> Belief:
    """The time limit is for the program and all its queries together."""
    deadline = limits.Deadline(seconds)
    try:
        model = _model(program, deadline)
        model.believe(program.views, deadline)
        queries = [model.read(query) for query in program.queries]
        answers = [model.ask(query, program.degree, deadline.left()) for query in queries]
    except SureLossError as error:
        return belief(program, "sure_loss", sure_loss=error.proof)
    except limits.TimeLimitError:
        return belief(program, "refused", error=f"the time limit of {seconds:g} s was reached")
    except InputError as error:
        return belief(program, "refused", error=str(error)[:4000])
    said = {"assumptions": model.assumptions, "repairs": model.repairs}
    return belief(program, "answered", answers=answers, **said)


def _model(program: Program, deadline: limits.Deadline) -> Model:
    if program.program is not None and not program.quotes and not program.later:
        return compile(program.program, program.degree, deadline.left())
    if program.program is not None or not program.quotes:
        raise InputError("give either `program` or `quotes`")
    near = _chain(program.quotes, deadline)
    if not program.later:
        return near
    far = _chain(program.later, deadline)
    return Calendar(near, far, repair=program.later.repair, seconds=deadline.left())


def _chain(quotes: Quotes, deadline: limits.Deadline) -> Chain:
    times = itertools.chain(quotes.times, itertools.repeat(None))
    return Chain(
        ((*contract, time) for contract, time in zip(quotes.contracts, times, strict=False)),
        days=quotes.days,
        rate=quotes.rate,
        dividends=quotes.dividends,
        spot=quotes.spot,
        repair=quotes.repair,
        seconds=deadline.left(),
    )


def encode(reply: Belief) -> bytes:
    """The record's JSON, without cases and distributions if it would be too large with them."""
    record = msgspec.json.encode(reply)
    if len(record) <= _MOST_BYTES:
        return record
    return msgspec.json.encode(replace(reply, answers=list(map(_lightened, reply.answers))))


def _lightened(answer: Answer) -> Answer:
    return replace(
        answer,
        lower_certificate=replace(answer.lower_certificate, distribution=None, cases=None),
        upper_certificate=replace(answer.upper_certificate, distribution=None, cases=None),
        notes=[*answer.notes, "Cases and distributions are left out, to keep the record small."],
    )
