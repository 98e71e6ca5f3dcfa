"""The domains that this process knows."""

from hedgerow.advice.domain import ADVICE
from hedgerow.dpp.domain import QUOTES
from hedgerow.engine.domain import Domain
from hedgerow.errors import InputError
from hedgerow.exams.domain import ANSWERS
from hedgerow.options.domain import TRADES

DOMAINS: dict[str, Domain] = {domain.name: domain for domain in (TRADES, ANSWERS, ADVICE, QUOTES)}


def register(domain: Domain) -> None:
    """Add a user's own. The command does so for each `module:NAME` in `HEDGEROW_DOMAINS`."""
    others = [other for other in DOMAINS.values() if other.name != domain.name]
    for topic in set(domain.topics) & {topic for other in others for topic in other.topics}:
        raise InputError(f"the topic {topic!r} belongs to another domain")
    DOMAINS[domain.name] = domain
