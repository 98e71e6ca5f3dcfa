"""What inference returns. These types are also the JSON of the command and of the service."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from hedgerow.dpp.rational import Rational, digits
from hedgerow.errors import InputError

# exact:       certified, and a distribution attains or approaches the bound.
# certified:   certified, but the true bound may be tighter.
# repaired:    certified, but only once some quotes were set aside.
# unbounded:   there is no finite bound.
# uncertified: no finite bound could be certified, though there may be one.
# undefined:   the condition has upper probability zero.
Status = Literal["exact", "certified", "repaired", "unbounded", "uncertified", "undefined"]

# How the source of a stake begins if it is a statement on top of the quotes.
VIEW = "the view "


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


class Leg(Struct, frozen=True, omit_defaults=True):
    """One trade: buy at the ask, or sell at the bid. With two expiries, `expiry` is S1 or S2."""

    action: Literal["buy", "sell"]
    quantity: float
    type: str
    strike: float
    price: float
    expiry: str | None = None

    @property
    def contract(self) -> str:
        return _contract(self)

    def __str__(self) -> str:
        return f"{self.action} {self.quantity:.6g} x {self.contract} at {self.price:.12g}"


class Case(Struct, frozen=True):
    """The stakes and trades that prove a bound `when` D or the dividends are in some range."""

    when: str
    stakes: list[Stake]
    hedge: list[Leg]


class Certificate(Struct, frozen=True, omit_defaults=True):
    """The proof of one side of an answer about a gamble h, with likelihood w.

    At every outcome, the sum of stake * gamble is at most (h - bound) w for a lower bound, and
    at most (bound - h) w for an upper one. `bound` is a fraction.

    For quotes, `hedge` has the stakes as trades. `rebalance` has pairs of a value of S1 and the
    units of the underlying to hold from then until S2, which vary linearly between the pairs.

    If there are `cases`, each has its own proof, and `stakes` and `hedge` are those of the first.
    """

    status: Status
    bound: str | None = None
    stakes: list[Stake] | None = None
    distribution: list[Mass] | None = None
    hedge: list[Leg] | None = None
    rebalance: list[tuple[float, float]] | None = None
    cases: list[Case] | None = None


class Answer(Struct, frozen=True):
    """Bounds that are rounded outward. A side with no finite bound is None.

    `estimate` is no bound: it is the value under one smooth distribution that fits the quotes.
    """

    query: str
    lower: float | None
    upper: float | None
    status: Status
    method: str
    lower_certificate: Certificate
    upper_certificate: Certificate
    assumptions: list[str]
    notes: list[str]
    estimate: float | None = None

    @property
    def is_quantile(self) -> bool:
        return self.query.lstrip().startswith("Q")

    @property
    def shown(self) -> tuple[str, str]:
        """The two sides for a reader: ten digits rounded outward, or why there is no bound."""
        return self.rounded(10)

    def rounded(self, count: int) -> tuple[str, str]:
        """The same, with this many digits."""
        low, high = self.lower_certificate, self.upper_certificate
        return (
            digits(low.bound, ROUND_FLOOR, count) if low.bound else low.status,
            digits(high.bound, ROUND_CEILING, count) if high.bound else high.status,
        )

    def __str__(self) -> str:
        return "{}: lower {}, upper {}".format(self.query, *self.shown)


class SureLoss(Struct, frozen=True, omit_defaults=True):
    """Stakes on accepted gambles that lose at least `loss`, whatever happens.

    For quotes, `portfolio` takes the other side, and `profit` is its least gain at expiry.
    """

    loss: float
    stakes: list[Stake]
    portfolio: list[Leg] | None = None
    profit: float | None = None
    assumptions: list[str] = []
    rebalance: list[tuple[float, float]] | None = None
    notes: list[str] = []

    def __str__(self) -> str:
        least = digits(self.loss, ROUND_FLOOR, 6)
        stakes = [f"{s.stake:.10g} x ({s.gamble})  from {s.source}" for s in self.stakes]
        if not self.portfolio:
            head = f"sure loss: together these gambles always lose at least {least}"
            return "\n  ".join([head, *stakes])
        head = f"arbitrage: this portfolio gains at least {least} by expiry"
        lines = [head, *map(str, self.portfolio)]
        if self.rebalance:
            lines.append(rebalancing(self.rebalance))
        return "\n  ".join(lines + [f"and bet against {view}" for view in views_in(self.stakes)])


def views_in(stakes: Sequence[Stake] | None) -> list[str]:
    """The user's own statements among the stakes of a hedge."""
    sources = dict.fromkeys(stake.source for stake in stakes or ())
    return [source for source in sources if source.startswith(VIEW)]


def rebalancing(positions: Sequence[tuple[float, float]]) -> str:
    units = [round(held, 4) + 0.0 for _, held in positions]
    return (
        f"at the first expiry, hold from {min(units):g} to {max(units):g} of the underlying "
        "until the second, by the value of S1"
    )


class SureLossError(InputError):
    """Beliefs that no distribution satisfies. `proof` is the combination that loses."""

    def __init__(self, proof: SureLoss) -> None:
        super().__init__(proof)
        self.proof = proof


class SetAside(Struct, frozen=True, omit_defaults=True):
    """A quote that repair left out."""

    type: str
    strike: float
    bid: float | None = None
    ask: float | None = None
    time: datetime | None = None
    expiry: str | None = None

    def __str__(self) -> str:
        bid, ask = (
            f"{price:.10g}" if (price or 0) > 0 else "none" for price in (self.bid, self.ask)
        )
        when = f", as of {self.time:%Y-%m-%d %H:%M}" if self.time else ""
        return f"{_contract(self)}: bid {bid}, ask {ask}{when}"


def _contract(option: Leg | SetAside) -> str:
    name = f"{option.strike:.12g} {option.type}" if option.type != "underlying" else option.type
    return f"{name} on {option.expiry}" if option.expiry else name


class Bound(NamedTuple):
    """A proof that (h - value) w >= sum of stakes[j] * gamble j, at every outcome.

    Methods of inference give only lower bounds, since upper(h) = -lower(-h).
    """

    status: Status
    value: Rational | None = None
    stakes: Mapping[Any, Rational] = {}
    distribution: list[Mass] | None = None
    method: str = "exact: piecewise linear"
    notes: Sequence[str] = ()
    cases: Mapping[str, Mapping[Any, Rational]] = {}
    """The stakes in each case, if no one set serves for all."""
