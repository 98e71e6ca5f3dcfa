"""The records on the topics `programs` and `beliefs`."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from hedgerow.dpp import limits
from hedgerow.dpp.results import Answer, SetAside, SureLoss
from hedgerow.engine.events import Name


class BookState(Struct, frozen=True):
    """Which quotes an answer reflects: the book's first `version`, less those that lapsed."""

    underlying: str
    expiry: datetime | None
    version: int
    last_id: str | None
    """The id of the book's latest quote."""
    quotes: int
    """How many contracts have a live quote."""
    lapsed: int
    as_of: datetime | None
    oldest: datetime | None
    """The time of the oldest live quote."""


class Quotes(Struct, frozen=True, omit_defaults=True):
    """A book, as (strike, type, bid, ask, style) for each contract."""

    contracts: list[tuple[float, str, float | None, float | None, str | None]]
    days: float | None = None
    rate: float | None = None
    repair: bool = False
    book: BookState | None = None
    times: list[datetime | None] = []
    """Each contract's time, where a repair needs them."""
    spot: float | None = None
    dividends: float | None = None


class Program(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Queries on a `program` in the belief language, or else on `quotes`, and on `later` ones.

    Format 2 may have `views` or `later`. A solver that knows neither then refuses it.
    """

    id: Name | None = None
    queries: Annotated[list[str], Meta(max_length=limits.QUERIES)] = []
    program: str | None = None
    quotes: Quotes | None = None
    later: Quotes | None = None
    views: Annotated[list[str], Meta(max_length=limits.VIEWS)] = []
    degree: int | None = None
    format: Literal[1, 2] = 1


class Belief(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The reply to a program or to an ask about a book. It may arrive more than once."""

    id: str | None
    status: Literal["answered", "sure_loss", "refused", "unwatched"]
    answers: list[Answer]
    assumptions: list[str] = []
    repairs: list[SetAside] = []
    sure_loss: SureLoss | None = None
    error: str | None = None
    book: BookState | None = None
    book2: BookState | None = None
    format: Literal[1]
