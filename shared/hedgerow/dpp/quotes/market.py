"""One expiry's quotes as the gambles that bind, with all that had to be assumed to get them."""

import copy
from collections.abc import Collection, Iterator, Sequence
from decimal import ROUND_CEILING
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.gambles import CERTAIN
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.pieces import Problem
from hedgerow.dpp.quotes import slopes
from hedgerow.dpp.quotes.banded import StrikeGrid
from hedgerow.dpp.quotes.conflicts import Conflicts, crossed_americans
from hedgerow.dpp.quotes.hedging import Hedger
from hedgerow.dpp.quotes.sides import (
    ASK,
    BID,
    NOTHING,
    PRICE,
    SPOT,
    Discount,
    Quote,
    Side,
    covered_calls,
    decimal,
    discount_for,
    sides_of,
    spot_sides,
)
from hedgerow.dpp.rational import ONE, ZERO, Rational, digits, nearest, show
from hedgerow.dpp.results import Leg, SetAside
from hedgerow.errors import InputError

# The limit on the dividends is lowered again while a round takes off more than this share.
_DIVIDEND_ROUNDS, _DIVIDEND_GAIN = 6, 0.03
# The range of the rate, or else of the dividends, is cut into this many cases.
_CASES = 8
AMERICAN = (
    "American exercise would explain the conflict. If these are options on a stock or a fund, "
    "give their style as american (--assume style=american)."
)


class Market:
    """The quotes, less those that are set `aside`. If they conflict, `loss` is the arbitrage."""

    sides: list[Side]
    """Those that no others imply."""
    grid: StrikeGrid
    hedger: Hedger
    when = ""
    """What holds in this case, if it is one of another market's `cases`."""

    def __init__(
        self,
        quotes: list[Quote],
        discount: Discount,
        dividends: float | None,
        spot: float | None,
        deadline: Deadline,
        aside: Collection[int] = (),
    ) -> None:
        self.quotes, self.discount, self.dividends, self.spot = quotes, discount, dividends, spot
        self.aside = set(aside)
        self._is_american = any(quote.style == "american" for quote in quotes)
        self._most_dividends, self._has_spot, self._has_covered = dividends, False, False
        sides = self._sides(dividends)
        if not sides and not aside:
            raise InputError("there is no bid or ask to use")
        self.assumptions = self._stated(len(sides))
        self.loss = self._crossed() or self._bind(sides, deadline)
        if self.loss is None and discount.is_timed:
            spots = self._with_spot(sides, deadline)
            if self._is_american and dividends is None:
                self._with_call_bids(sides, spots, deadline)
        if aside:
            self.assumptions.append(
                f"Repair set aside {len(self.aside):,} of the {len(quotes):,} quotes, "
                "and the bounds rest on the others."
            )

    @property
    def repairs(self) -> list[SetAside]:
        quotes = (self.quotes[j] for j in sorted(self.aside))
        return [SetAside(q.type, q.strike, q.bid, q.ask, q.time) for q in quotes]

    def without(self, aside: Collection[int], deadline: Deadline) -> "Market":
        terms = self.quotes, self.discount, self.dividends, self.spot
        return Market(*terms, deadline, {*self.aside, *aside}) if aside else self

    def repaired(self, deadline: Deadline) -> "Market":
        aside, is_fewest = {bid.quote for bid, _ in crossed_americans(self.quotes)}, True
        if sides := [side for side in self._sides(self.dividends) if side.quote not in aside]:
            more, is_fewest = Conflicts(StrikeGrid(sides, self.discount), deadline).repair(
                self.quotes
            )
            aside |= more
        market = self.without(aside, deadline)
        if not is_fewest:
            market.assumptions.append("They conflict so often that fewer might have been enough.")
        return market

    def thinned(self, sides: Sequence[Side]) -> "Market":
        market = copy.copy(self)
        market._bind(sides, Deadline())
        return market

    def cases(self, deadline: Deadline) -> Iterator["Market"]:
        """This market on each part of the range of D, or of the dividends, that has no arbitrage.

        American bids say more on a part, as they need not allow for both ends of the range at once.
        """
        least, most, limit = self.discount.least, self.discount.most, self._most_dividends
        parts = pairwise(ONE * k / _CASES for k in range(_CASES + 1))
        for part in parts if self._is_american else ():
            case = copy.copy(self)
            if least < most:
                low, high = (decimal(nearest(least + share * (most - least))) for share in part)
                case.discount = self.discount._replace(least=low, most=high)
                case.when = f"D is from {show(low)} to {show(high)}"
                sides = case._sides(limit) + case._spot_sides(self.dividends)
            elif limit and self.dividends is None and self._has_spot:
                low, high = (share * decimal(limit) for share in part)
                case.when = f"the dividends are now worth from {show(low)} to {show(high)}"
                sides = case._sides(float(high)) + case._spot_sides(float(high), low)
            else:
                return
            if not case._bind(sides, deadline):
                yield case

    def may_be_american(self, deadline: Deadline) -> bool:
        """Whether the quotes of no stated style agree if they are American.

        American calls, or puts, obey among themselves what European ones do with no interest.
        """
        if all(quote.style for quote in self.quotes):
            return False
        american = [quote._replace(style=quote.style or "american") for quote in self.quotes]
        trials = [(american, self.discount, self.dividends)]
        for type in ("call", "put"):
            own = [quote for quote in self.quotes if quote.type == type]
            trials.append((own, discount_for(None, None), None))
        for quotes, discount, dividends in trials:
            sides = slopes.binding(sides_of(quotes, discount, dividends), discount.most)
            if sides and Conflicts(StrikeGrid(sides, discount), deadline).arbitrage():
                return False
        return True

    def describe(self, side: Side, number: str = "") -> tuple[str, str]:
        """The side's gamble and its source. With two expiries, `number` says which this is."""
        text = side.text(f"S{number}", "" if self.discount.growths == [ONE] else f"D{number}")
        contracts = " and the ".join(leg.contract for leg in self.legs(side, ONE, number))
        return text, f"{'bid' if side.sign == BID else 'ask'} of the {contracts}"

    def legs(self, side: Side, stake: Rational, number: str = "") -> list[Leg]:
        """The trades that take the other side of the market's gamble."""
        action: Any = "sell" if side.sign == BID else "buy"
        size, expiry = nearest(stake), f"S{number}" if number else None
        underlying = Leg(action, size, "underlying", 0.0, float(self.spot or 0), expiry)
        if side.quote == SPOT:
            return [underlying]
        strike, type, bid, *_ = self.quotes[side.quote]
        option = Leg(action, size, type, float(strike), nearest(side.price), expiry)
        if side.is_call == (type == "call"):
            return [option]
        return [replace(option, price=bid), replace(underlying, action="buy")]

    def _sides(self, dividends: float | None) -> list[Side]:
        sides = sides_of(self.quotes, self.discount, dividends)
        return [side for side in sides if side.quote not in self.aside] if self.aside else sides

    def _spot_sides(self, dividends: float | None, least: Rational = ZERO) -> list[Side]:
        if not self.spot or not self._has_spot:
            return []
        covered = covered_calls(self.quotes * self._has_covered, self.spot, self.discount, least)
        kept = [side for side in covered if side.quote not in self.aside]
        return spot_sides(self.spot, self.discount, dividends, least) + kept

    def _crossed(self) -> Proof | None:
        for bid, ask in crossed_americans(self.quotes):
            if bid.quote not in self.aside:
                return Proof((bid.price - ask.price) / self.discount.most, {bid: ONE, ask: ONE})
        return None

    def _bind(self, sides: Sequence[Side], deadline: Deadline) -> Proof | None:
        """Takes these sides, unless they allow an arbitrage. It then returns that."""
        kept = slopes.binding(sides, self.discount.most) or [NOTHING]
        grid = StrikeGrid(kept, self.discount)
        hedger = Hedger(grid, Problem([], [], []), deadline)
        loss = None if hedger.banded.has_room(deadline) else Conflicts(grid, deadline).arbitrage()
        if loss is None:
            self.sides, self.grid, self.hedger = kept, grid, hedger
        return loss

    def _with_spot(self, sides: list[Side], deadline: Deadline) -> list[Side]:
        """A spot is no quote, and may be of another moment. So it gives way to the quotes."""
        if not self.spot or not (self._is_american or self.dividends is not None):
            return []
        for has_covered in (True, False):
            self._has_spot, self._has_covered = True, has_covered
            spots = self._spot_sides(self.dividends)
            if not self._bind([*sides, *spots], deadline):
                break
        else:
            self._has_spot = False
            self.assumptions.append(f"The spot, {self.spot:.10g}, conflicts and is left out.")
            return []
        most, *bids = (show(side.price) for side in spots if side.quote == SPOT)
        least = f", and at least {bids[0]}" if bids else ""
        self.assumptions.append(
            f"The spot is as of the quotes, so D E(S) is at most {most}{least}."
        )
        return spots

    def _with_call_bids(self, sides: list[Side], spots: list[Side], deadline: Deadline) -> None:
        """Dividends that are known in advance are worth the underlying's price less D E(S).

        That limits them, which brings in the calls' bids, which limit them further. Buying an
        American call and exercising it is one way to buy the underlying.
        """
        calls = [s for s in sides if s.is_call and self.quotes[s.quote].style == "american"]
        costs = [side.strike + side.price for side in spots or calls if side.sign == ASK]
        limit = None
        for _ in range(_DIVIDEND_ROUNDS if costs else 0):
            query = self.hedger.pieces(PRICE, CERTAIN, deadline)
            mean = self.hedger.bound(query, 1, deadline).value or ZERO
            most = float(digits(min(costs) - self.discount.least * mean, ROUND_CEILING, 4))
            if most < 0 or (limit is not None and most >= (1 - _DIVIDEND_GAIN) * limit):
                break
            if self._bind([*self._sides(most), *spots], deadline):
                break
            limit = self._most_dividends = most
        self.assumptions.append(
            "An American call's bid does not count, as the dividends are not given."
            if limit is None
            else f"Dividends are fixed in advance. The quotes then limit them to {limit:g}, and "
            "an American call's bid counts as a European's at the strike less that."
        )

    def _stated(self, count: int) -> list[str]:
        said = [f"S >= 0 is the price at expiry, and {count} bids and asks bound it."]
        said.append(self.discount.said)
        if not all(quote.style for quote in self.quotes):
            said.append("Options of no stated style are taken to be European.")
        if self._is_american and not self.discount.is_timed:
            said.append("American bids need the days to expiry, so only the asks count.")
        elif self._is_american:
            calls = ", and a call's at the strike less the dividends" * (self.dividends is not None)
            said.append(f"An American put's bid counts as a European's at the strike / D{calls}.")
        if self.dividends is not None:
            said.append(
                f"Dividends and fees for borrowing the underlying are at most {self.dividends:g} "
                "in cash before expiry."
            )
        return said
