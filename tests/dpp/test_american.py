import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom
from tests.dpp.checks import BUTTERFLY, around, assert_certified, black_chain, combined

from hedgerow import dpp
from hedgerow.dpp.quotes.files import read_books

STEPS = 40


class Tree:
    """A binomial tree for the price less the value of the cash dividends that are still to come."""

    def __init__(self, random):
        self.rate, self.years = random.uniform(-0.015, 0.12), random.uniform(0.05, 2)
        self.step = self.years / STEPS
        self.up = math.exp(random.uniform(0.1, 0.6) * math.sqrt(self.step))
        self.chance = (math.exp(self.rate * self.step) - 1 / self.up) / (self.up - 1 / self.up)
        self.paid = {
            int(random.integers(1, STEPS + 1)): random.uniform(0, 4)
            for _ in range(random.integers(4))
        }

    def prices(self, step):
        owed = sum(
            cash * math.exp(-self.rate * (when - step) * self.step)
            for when, cash in self.paid.items()
            if when > step
        )
        return 100 * self.up ** (2 * np.arange(step + 1) - step) + owed

    def american(self, strike, sign):
        values = np.maximum(sign * (self.prices(STEPS) - strike), 0)
        for step in reversed(range(STEPS)):
            held = self.chance * values[1:] + (1 - self.chance) * values[:-1]
            exercised = sign * (self.prices(step) - strike)
            values = np.maximum(held * math.exp(-self.rate * self.step), exercised)
        return values[0]

    def quotes(self, spread, gap):
        return [
            (strike, type, max(price - spread, 0), price + spread, "american")
            for strike in np.arange(60, 150, gap)
            for type, sign in (("call", 1), ("put", -1))
            for price in [self.american(strike, sign)]
        ]

    def beyond(self, level):
        return binom.pmf(np.arange(STEPS + 1), STEPS, self.chance) @ (self.prices(STEPS) > level)


@pytest.mark.parametrize("seed", range(25))
def test_the_truth_on_a_binomial_tree_is_never_outside(seed):
    random = np.random.default_rng(seed)
    tree, spread = Tree(random), random.choice([1e-9, 0.02, 0.3])
    quotes = tree.quotes(spread, random.choice([2.5, 10]))
    levels = np.append(random.uniform(60, 150, 12), 100.5)
    truth, widths = np.array(list(map(tree.beyond, levels))), []
    known = {"rate": tree.rate, "spot": tree.prices(0)[0], "dividends": sum(tree.paid.values())}
    for names in (
        [],
        ["spot"],
        ["spot", "dividends"],
        ["rate"],
        ["rate", "spot"],
        ["rate", "dividends"],
        known,
    ):
        chain = dpp.Chain(quotes, days=365 * tree.years, **{name: known[name] for name in names})
        lower, upper = chain.curve(levels)
        assert np.all((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
        assert not any("conflicts" in line for line in chain.assumptions)
        widths.append((upper - lower).mean())
    assert widths[-1] < min(0.5, widths[0] + 1e-7)


@pytest.fixture(params=["the dividends", "D"])
def by_cases(request):
    """A chain with that unknown, and its tree."""
    tree = Tree(np.random.default_rng(4))
    tree.paid = {10: 2.0, 30: 2.0}
    rate = None if request.param == "D" else tree.rate
    terms = {"days": 365 * tree.years, "rate": rate, "spot": tree.prices(0)[0]}
    return dpp.Chain(tree.quotes(0.05, 5), **terms), tree


def test_each_case_proves_the_bound(by_cases):
    chain, _ = by_cases
    answer = chain.ask("P(S > 100.5)")
    assert np.ravel(chain.curve([100.5])) == pytest.approx([answer.lower, answer.upper], abs=1e-7)
    assert answer.lower < answer.estimate < answer.upper
    assert answer.lower_certificate.cases
    for sign, proof in ((1, answer.lower_certificate), (-1, answer.upper_certificate)):
        for case in proof.cases or ():
            assert (case.when in " ".join(answer.notes)) >= (case.hedge == proof.hedge)
            is_rate = case.when.startswith("D")
            discounts = case.when.split()[-3::2] if is_rate else [str(chain.discount.most)]
            kinks = re.findall(r"[\d.]+", " ".join(stake.gamble for stake in case.stakes))
            for price, discount in itertools.product(around([*kinks, "100.5"]), discounts):
                gain = sign * ((price > Fraction("100.5")) - Fraction(proof.bound))
                assert price < 0 or gain >= combined(case.stakes, S=price, D=Fraction(discount))


def test_views_narrow_the_cases_and_may_rule_out_all(by_cases):
    chain, tree = by_cases
    plain, truth = chain.ask("P(S > 100.5)"), tree.beyond(100.5)
    mine = chain.with_views(f"P(S > 110) <= {tree.beyond(110) + 0.01}").ask("P(S > 100.5)")
    assert plain.lower - 1e-9 <= mine.lower <= truth <= mine.upper <= plain.upper + 1e-9
    given = chain.with_views("observe S > 90").ask("P(S > 100.5)")
    assert given.lower <= truth / tree.beyond(90) <= given.upper
    with pytest.raises(dpp.SureLossError) as raised:
        chain.with_views(f"P(S > 100.5) <= {plain.lower - 1e-4}")
    assert "Each other case" in raised.value.proof.notes[-1]
    assert chain.ask("P(S > 100.5)").lower == pytest.approx(plain.lower)


def test_a_hedge_names_the_contract_and_its_proof_the_european_payoff():
    quotes = [(100, "put", 9, 9.5, "american"), (90, "put", 3, 3.2, "american")]
    answer = dpp.Chain(quotes, days=365, rate=0.05).ask("P(S < 106)")
    certificate = answer.lower_certificate
    assert list(map(str, certificate.hedge)) == [
        "buy 0.0661061 x 90 put at 3.2",
        "sell 0.0661061 x 100 put at 9",
    ]
    assert "max(105.1272 - S, 0) - 9 / D" in [stake.gamble for stake in certificate.stakes]
    discount = Fraction(f"{math.exp(-0.05):.15g}")
    outcomes = [{"S": x, "D": discount} for x in around([1, 90, "105.1272", 106])]
    assert_certified(answer, "I(S < 106)", outcomes)


def test_a_covered_call_stands_for_a_put_whatever_the_dividends():
    chain = dpp.Chain([(100, "call", 8, 9, "american")], days=365, rate=0, spot=101)
    answer = chain.ask("E(max(100 - S, 0))")
    legs = ["buy 1 x underlying at 101", "sell 1 x 100 call at 8"]
    assert (answer.lower, list(map(str, answer.lower_certificate.hedge))) == (7, legs)


def test_with_no_time_to_expiry_american_bids_are_not_used():
    quotes = [(*quote, "american") for quote in BUTTERFLY]
    assert dpp.Chain(quotes).ask("E(max(S - 100, 0))").shown == ("0", "7")


def test_a_spot_of_another_moment_gives_way():
    quotes = [(*quote, "american") for quote in black_chain()]
    chain = dpp.Chain(quotes, days=365, rate=0, dividends=0, spot=90)
    assert chain.ask("E(S)").lower > 99.9
    assert "The spot, 90, conflicts and is left out." in chain.assumptions


def test_a_butterfly_is_not_blamed_on_early_exercise():
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(BUTTERFLY, days=30)
    assert not raised.value.proof.notes


CBOE, YAHOO = "cboe_aapl_2019-08-23_quotedata.dat", "yfinance_aapl_2025-10-06.csv"


@pytest.mark.parametrize(
    ("name", "expiry", "level", "rate", "dividends", "reference"),
    [
        (CBOE, "2019-09-20", 205, 0.02, 0, (0.391, 0.621)),
        (CBOE, "2019-09-20", 205, 0.02, None, (0.312, 0.670)),
        (CBOE, "2019-09-20", 205, None, None, (0.16, 0.79)),
        (CBOE, "2020-01-17", 205, 0.02, 0.77, (0.355, 0.676)),
        (CBOE, "2020-01-17", 205, 0.02, None, (0.276, 0.696)),
        (CBOE, "2020-01-17", 205, None, None, (0.03, 0.87)),
        (YAHOO, "2025-11-21", 255, 0.04, None, (0.371, 0.734)),
        (YAHOO, "2025-11-21", 255, None, None, (0.20, 0.87)),
    ],
)
def test_the_reference_bounds_are_met(real_data, name, expiry, level, rate, dividends, reference):
    terms = {"expiry": expiry, "rate": rate, "dividends": dividends, "repair": True}
    answer = dpp.read_chain(real_data / "quotes" / name, **terms).ask(f"P(S > {level})")
    # With no rate, the reference has two digits.
    rounding = 5e-4 if rate else 5e-3
    assert reference[0] - rounding <= answer.lower < answer.upper <= reference[1] + rounding


def test_the_spot_is_read_from_a_cboe_title(real_data):
    (book,) = read_books(real_data / "quotes" / CBOE, expiries=["2019-09-20"])
    assert book.spot == 202.63


def test_the_median_width_at_the_money_on_aapl(real_data):
    path = real_data / "quotes" / CBOE
    expiries = {
        line[6:10] + "-" + line[:2] + "-" + line[3:5] for line in path.read_text().splitlines()[3:]
    }
    widths = []
    for book in read_books(path, expiries=sorted(expiries)):
        for dividends in (None, 0.77 * ((book.days + 15) // 91)):
            terms = {"days": book.days, "spot": book.spot, "dividends": dividends}
            lower, upper = dpp.Chain(book.quotes, rate=0.02, **terms).curve([book.spot])
            widths.append(upper[0] - lower[0])
    medians = np.median(np.reshape(widths, (16, 2)), axis=0)
    assert medians == pytest.approx([0.385, 0.37], abs=0.005)
