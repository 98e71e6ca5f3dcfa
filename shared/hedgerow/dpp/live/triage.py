"""Tells the queries that the stage answers itself from those that it passes to a solver."""

from collections.abc import Sequence
from functools import lru_cache

from hedgerow.dpp.exact.line import is_linear
from hedgerow.dpp.gambles import CERTAIN, indicator
from hedgerow.dpp.language import read_query
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.quotes.chain import pieces_of
from hedgerow.dpp.quotes.sides import PRICE

MOST_QUERIES = 20
MOST_CHARACTERS = 400
MOST_PIECES = 16
_HIGHEST_DEGREE = 4
TOO_SLOW_TO_WATCH = (
    f"a watch takes up to {MOST_QUERIES} piecewise-linear queries, each of at most "
    f"{MOST_CHARACTERS} characters and {MOST_PIECES} pieces; ask others with the kind belief"
)


def are_quick(queries: Sequence[str]) -> bool:
    """Judged by size and never by the clock, so that every replica decides alike."""
    short = len(queries) <= MOST_QUERIES and all(len(text) <= MOST_CHARACTERS for text in queries)
    return short and all(map(_is_quick, queries))


@lru_cache(maxsize=1024)
def _is_quick(text: str) -> bool:
    query = read_query(text, {"S": PRICE})
    likelihood = CERTAIN if query.given is None else indicator(query.given)
    if max(query.gamble.degree, likelihood.degree) > _HIGHEST_DEGREE:
        return False
    pieces = pieces_of(query.gamble, likelihood, Deadline())
    return len(pieces) <= MOST_PIECES and is_linear(pieces)
