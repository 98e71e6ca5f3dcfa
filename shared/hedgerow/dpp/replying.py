"""Answers one self-contained `Program` with one `Belief`."""

from typing import Any

import msgspec
from msgspec.structs import replace

from hedgerow.dpp import limits
from hedgerow.dpp.beliefs import compile
from hedgerow.dpp.messages import Belief, Program
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.results import Answer, SureLossError
from hedgerow.errors import InputError

_MOST_BYTES = 500_000


def belief(program: Program, status: Any, **fields: Any) -> Belief:
    fields = {"answers": [], "book": program.quotes and program.quotes.book} | fields
    return Belief(
        id=None if program.id is None else str(program.id), status=status, format=1, **fields
    )


def reply(program: Program, seconds: float = limits.SECONDS) -> Belief:
    """The time limit is for the program and all its queries together."""
    deadline = limits.Deadline(seconds)
    try:
        if program.program is not None and program.quotes is None:
            model: Any = compile(program.program, program.degree, seconds)
        elif program.program is None and (quotes := program.quotes):
            model = Chain(
                quotes.contracts,
                days=quotes.days,
                rate=quotes.rate,
                repair=quotes.repair,
                seconds=seconds,
            )
        else:
            raise InputError("give either `program` or `quotes`")
        queries = [model.read(query) for query in program.queries]
        answers = [model.ask(query, program.degree, deadline.left()) for query in queries]
    except SureLossError as error:
        return belief(program, "sure_loss", sure_loss=error.proof)
    except limits.TimeLimitError:
        return belief(program, "refused", error=f"the time limit of {seconds:g} s was reached")
    except InputError as error:
        return belief(program, "refused", error=str(error)[:4000])
    repairs = model.repairs if isinstance(model, Chain) else []
    return belief(
        program, "answered", answers=answers, assumptions=model.assumptions, repairs=repairs
    )


def encode(reply: Belief) -> bytes:
    """The record's JSON, without the distributions if it would be too large with them."""
    record = msgspec.json.encode(reply)
    if len(record) <= _MOST_BYTES:
        return record
    return msgspec.json.encode(replace(reply, answers=list(map(_lightened, reply.answers))))


def _lightened(answer: Answer) -> Answer:
    return replace(
        answer,
        lower_certificate=replace(answer.lower_certificate, distribution=None),
        upper_certificate=replace(answer.upper_certificate, distribution=None),
        notes=[*answer.notes, "The distributions are left out, to keep the record small."],
    )
