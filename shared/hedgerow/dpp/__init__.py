"""Dual probabilistic programming (Benavoli): what a set of accepted gambles implies."""

from hedgerow.dpp.beliefs import Beliefs, compile
from hedgerow.dpp.comparison import Comparison, compare
from hedgerow.dpp.expectations import E, P
from hedgerow.dpp.gambles import Event, Gamble, indicator, maximum, minimum, var
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.quotes.files import read_chain
from hedgerow.dpp.quotes.sides import Quote
from hedgerow.dpp.results import Answer, SureLoss, SureLossError

__all__ = [
    "Answer",
    "Beliefs",
    "Chain",
    "Comparison",
    "E",
    "Event",
    "Gamble",
    "P",
    "Quote",
    "SureLoss",
    "SureLossError",
    "compare",
    "compile",
    "indicator",
    "maximum",
    "minimum",
    "read_chain",
    "var",
]
