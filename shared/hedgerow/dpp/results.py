"""What inference returns. These types are also the JSON of the command and of the service."""

from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Literal

from msgspec import Struct

from hedgerow.dpp.rational import digits
from hedgerow.errors import InputError

# exact:       certified, and a distribution attains or approaches the bound.
# certified:   certified, but the true bound may be tighter.
# unbounded:   there is no finite bound.
# uncertified: no finite bound could be certified, though there may be one.
# undefined:   the condition has upper probability zero.
Status = Literal["exact", "certified", "unbounded", "uncertified", "undefined"]


class Stake(Struct, frozen=True):
    """How much of an accepted gamble a certificate uses. `exact` is the stake as a fraction."""

    gamble: str
    source: str
    stake: float
    exact: str


class Mass(Struct, frozen=True, omit_defaults=True):
    """One atom of a distribution.

    With `limit` "below" or "above" it lies just to that side of the outcome. With "+inf" or
    "-inf" it is a vanishing probability, far out, that adds `moment` to E|variable|.
    """

    outcome: dict[str, float]
    probability: float
    limit: Literal["below", "above", "+inf", "-inf"] | None = None
    variable: str | None = None
    moment: float | None = None


class Certificate(Struct, frozen=True, omit_defaults=True):
    """The proof of one side of an answer about a gamble h, with likelihood w.

    At every outcome, the sum of stake * gamble is at most (h - bound) w for a lower bound, and
    at most (bound - h) w for an upper one. `bound` is a fraction.
    """

    status: Status
    bound: str | None = None
    stakes: list[Stake] | None = None
    distribution: list[Mass] | None = None


class Answer(Struct, frozen=True):
    """Bounds that are rounded outward. A side with no finite bound is None."""

    query: str
    lower: float | None
    upper: float | None
    status: Status
    method: str
    lower_certificate: Certificate
    upper_certificate: Certificate
    assumptions: list[str]
    notes: list[str]

    @property
    def shown(self) -> tuple[str, str]:
        """The two sides for a reader: ten digits rounded outward, or why there is no bound."""
        low, high = self.lower_certificate, self.upper_certificate
        return (
            digits(low.bound, ROUND_FLOOR) if low.bound else low.status,
            digits(high.bound, ROUND_CEILING) if high.bound else high.status,
        )

    def __str__(self) -> str:
        return "{}: lower {}, upper {}".format(self.query, *self.shown)


class Leg(Struct, frozen=True):
    """One trade of an arbitrage: buy at the ask, or sell at the bid."""

    action: Literal["buy", "sell"]
    quantity: float
    type: str
    strike: float
    price: float

    def __str__(self) -> str:
        contract = f"{self.strike:.12g} {self.type}"
        return f"{self.action} {self.quantity:.10g} x {contract} at {self.price:.12g}"


class SureLoss(Struct, frozen=True, omit_defaults=True):
    """Stakes on accepted gambles that lose at least `loss`, whatever happens.

    For quotes, `portfolio` takes the other side, and `profit` is its least gain at expiry.
    """

    loss: float
    stakes: list[Stake]
    portfolio: list[Leg] | None = None
    profit: float | None = None
    assumptions: list[str] = []

    def __str__(self) -> str:
        least = digits(self.loss, ROUND_FLOOR, 6)
        if self.portfolio:
            legs = (str(leg) for leg in self.portfolio)
            head = f"arbitrage: this portfolio gains at least {least} by expiry"
            return "\n  ".join([head, *legs])
        stakes = (f"{s.stake:.10g} x ({s.gamble})  from {s.source}" for s in self.stakes)
        head = f"sure loss: together these gambles always lose at least {least}"
        return "\n  ".join([head, *stakes])


class SureLossError(InputError):
    """Beliefs that no distribution satisfies. `proof` is the combination that loses."""

    def __init__(self, proof: SureLoss) -> None:
        super().__init__(proof)
        self.proof = proof


class Widening(Struct, frozen=True):
    """A bid that repair lowered, or an ask that it raised."""

    type: str
    strike: float
    side: Literal["bid", "ask"]
    quoted: float
    repaired: float
