"""The domains that this process knows."""

from hedgerow.advice.domain import ADVICE
from hedgerow.dpp.domain import QUOTES
from hedgerow.engine.domain import Domain
from hedgerow.exams.domain import ANSWERS
from hedgerow.options.domain import TRADES

DOMAINS: dict[str, Domain] = {domain.name: domain for domain in (TRADES, ANSWERS, ADVICE, QUOTES)}
