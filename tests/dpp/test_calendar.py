import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import norm
from tests.dpp.checks import (
    assert_certified,
    assert_contains,
    black_chain,
    dense_bounds,
    payoff,
    quoted,
)

from hedgerow import InputError, dpp
from hedgerow.dpp.limits import TimeLimitError

BOX = "assume 60 <= S1 <= 140 and 60 <= S2 <= 140"
PAYOFFS = [
    "max(S2 - S1, 0)",
    "max(S2 - 110, 0) - 0.5 * max(S1 - 90, 0)",
    "min(abs(S2 - S1), 10)",
    "max(max(S1, S2) - 100, 0)",
]


def chains(random=None, **terms):
    both = []
    for vol, days in ((0.07, 30), (0.11, 60)):
        quotes = black_chain(spread=0.1, vol=vol, strikes=range(80, 130, 10))
        chosen = random.choice(len(quotes), 6, replace=False) if random else range(len(quotes))
        both.append(dpp.Chain([quotes[j] for j in chosen], days=days, rate=0, **terms))
    return both


@pytest.mark.parametrize("seed", range(8))
def test_small_cases_agree_with_a_dense_program(seed):
    near, far = chains(np.random.default_rng(seed), dividends=0)
    claim = PAYOFFS[seed % 4]
    answer = dpp.Calendar(near, far, views=[BOX]).ask(f"E({claim})", estimate=False)
    grid = np.linspace(60, 140, 65)
    x, y = np.repeat(grid, len(grid)), np.tile(grid, len(grid))
    values = eval(claim, {"S1": x, "S2": y, "max": np.maximum, "min": np.minimum})
    martingale = [(x == each) * (y - x) for each in grid]
    gambles = quoted(near.quotes, x) + quoted(far.quotes, y)
    low, high = dense_bounds(gambles, values, balanced=martingale)
    # The grid has fewer distributions than the plane, so its bounds are a little inside.
    assert low - 0.02 < answer.lower <= low + 1e-7
    assert high - 1e-7 <= answer.upper < high + 0.02


@pytest.mark.parametrize(
    ("query", "gamble", "weight"),
    [
        ("E(max(S2 - 1.05 * S1, 0))", "max(S2 - 1.05 * S1, 0)", "1"),
        ("P(S2 >= S1 + 5)", "I(S2 >= S1 + 5)", "1"),
        ("P(S2 > 105 | S1 <= 100)", "I(S2 > 105)", "I(S1 <= 100)"),
    ],
)
def test_the_certificate_holds_at_and_between_the_breakpoints(query, gamble, weight, monkeypatch):
    monkeypatch.setattr("hedgerow.dpp.quotes.transport._MOST_ROUNDS", 2)
    answer = dpp.Calendar(*chains()).ask(query, estimate=False)
    assert answer.upper_certificate.rebalance
    assert {leg.expiry for leg in answer.upper_certificate.hedge} == {"S1", "S2"}
    random, hair = np.random.default_rng(0), Fraction(1, 10**20)
    firsts = [0, 100 + hair, 100, 10**9, *map(Fraction, random.uniform(70, 130, 5).round(2))]
    outcomes = [
        {"S1": x, "S2": y}
        for x in firsts
        for y in (0, 90, 105, 105 + hair, x + 5, x + 5 - hair, x * Fraction(21, 20), 10**12)
    ]
    assert_certified(answer, gamble, outcomes, weight)


def test_black_scholes_with_interest_and_dividends_is_inside():
    both = []
    for years in (0.5, 1):
        forward, discount = 100 * math.exp(0.03 * years), math.exp(-0.05 * years)
        rows = black_chain(discount, 0.03, 0.2 * math.sqrt(years), range(50, 200, 4))
        quotes = [
            (k * forward / 100, t, b * forward / 100, a * forward / 100) for k, t, b, a in rows
        ]
        both.append(dpp.Chain(quotes, days=365 * years))
    calendar = dpp.Calendar(*both)
    assert "the ratio of the two forwards" in calendar.assumptions[-1]
    answer, spread = calendar.ask("E(max(S2 - S1, 0))"), 0.2 * math.sqrt(0.5)
    above = 0.015 / spread + spread / 2
    true = 100 * (math.exp(0.03) * norm.cdf(above) - math.exp(0.015) * norm.cdf(above - spread))
    assert 0.3 * true < answer.lower < true < answer.upper < 1.4 * true
    assert answer.estimate == pytest.approx(true, rel=0.02)


def test_an_arbitrage_between_expiries_is_reported_and_then_repaired():
    near = dpp.Chain([(100, "call", 6, 6.2), (110, "call", 1, 1.1)])
    far = dpp.Chain([(100, "call", 5.3, 5.5), (110, "call", 2.5, 2.7)])
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Calendar(near, far)
    proof = raised.value.proof
    legs = ["sell 1 x 100 call on S1 at 6", "buy 1 x 100 call on S2 at 5.5"]
    assert list(map(str, proof.portfolio)) == legs
    assert proof.profit == pytest.approx(0.5, abs=1e-4)
    assert np.interp([50, 150], *np.transpose(proof.rebalance)) == pytest.approx([0, -1], abs=1e-4)
    calendar = dpp.Calendar(near, far, repair=True)
    assert [(each.strike, each.expiry) for each in calendar.repairs] == [(100, "S1")]
    assert calendar.ask("E(max(S2 - S1, 0))").status == "repaired"


def test_one_stale_quote_among_many_is_found():
    near, far = (black_chain(vol=vol, strikes=range(60, 160)) for vol in (0.2, 0.201))
    near = [
        (k, t, b + 0.1, a + 0.3) if k == 103 else (k, t, b - 0.01, a + 0.3)
        for k, t, b, a in near
        if b > 0.01
    ]
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Calendar(dpp.Chain(near), dpp.Chain(far, dividends=0))
    assert ("sell", 103, "S1") in [
        (leg.action, leg.strike, leg.expiry) for leg in raised.value.proof.portfolio
    ]


def test_dividends_explain_a_cheaper_later_call():
    near, far = (dpp.Chain([(100, "call", bid, bid + 0.1)], dividends=2) for bid in (6, 5))
    assert dpp.Calendar(near, far).ask("E(S1 - S2)").upper == pytest.approx(2, abs=1e-3)


def test_what_two_expiries_refuse():
    near, far = chains()
    with pytest.raises(InputError, match="earlier expiry first"):
        dpp.Calendar(far, near)
    for query in ("E(S2 / S1)", "E(S1 * S2)"):
        with pytest.raises(InputError, match="piecewise linear"):
            dpp.Calendar(near, far).ask(query)
    with pytest.raises(dpp.SureLossError):
        dpp.Calendar(near, far, views=["E(S2 - S1) >= 5"])


@pytest.mark.parametrize("seed", range(12))
def test_a_known_martingale_is_inside_at_any_scale(seed, monkeypatch):
    """Outcomes fall on strikes and on jumps, and quotes may have no spread or one side."""
    monkeypatch.setattr("hedgerow.dpp.quotes.transport._MOST_ROUNDS", 3)
    random = np.random.default_rng(seed)
    scale, moves = 10 ** int(random.integers(0, 5)), random.integers(0, 5, 4)
    x = scale * np.repeat(random.integers(6, 14, 4), 2)
    y, both = x + scale * np.outer(moves, [-1, 1]).ravel(), []
    for prices in (x, y):
        quotes, types = [], [["call"], ["put"], ["call", "put"]][random.integers(3)]
        for strike in scale * random.choice(np.arange(4, 16), 5, replace=False):
            type = str(random.choice(types))
            price, spread = payoff((strike, type), prices).mean(), random.choice([0, scale / 8])
            bid = max(price - spread, 0) * (random.random() < 0.8)
            quotes.append((float(strike), type, bid, price + spread + scale / 64 * (not price)))
        both.append(dpp.Chain(quotes))
    calendar, level = dpp.Calendar(*both), x[0]
    for query, true in (
        ("E(abs(S2 - S1))", np.abs(y - x).mean()),
        ("P(S2 = S1)", (x == y).mean()),
        (
            f"E(min(S2, 2 * S1 - {level}) | S1 >= {level})",
            np.minimum(y, 2 * x - level)[x >= level].mean(),
        ),
        (f"P(S2 > S1 | S1 = {level})", (y > x)[x == level].mean()),
    ):
        answer = calendar.ask(query, estimate=False)
        assert_contains(answer, Fraction(true).limit_denominator(100))


def test_a_later_forward_that_is_too_high_is_an_arbitrage():
    terms = {"rate": 0, "dividends": 0}
    near = dpp.Chain([(100, "call", 4, 4.1), (100, "put", 4, 4.1)], days=30, **terms)
    far = dpp.Chain([(100, "call", 7, 7.1), (100, "put", 6, 6.1)], days=60, **terms)
    with pytest.raises(dpp.SureLossError):
        dpp.Calendar(near, far)
    repaired = dpp.Calendar(near, far, repair=True)
    assert len(repaired.repairs) == 1
    assert repaired.ask("E(max(S2 - S1, 0))", estimate=False).lower > 0


def test_no_repair_hides_a_conflict_between_the_spots():
    near, far = (
        dpp.Chain([(100, "call", 0.1, 20)], days=days, spot=spot, rate=0, dividends=0)
        for days, spot in [(30, 100), (60, 100.05)]
    )
    with pytest.raises(dpp.SureLossError):
        dpp.Calendar(near, far, repair=True)


def test_a_book_that_has_expired_is_not_the_later_one():
    with pytest.raises(InputError, match="earlier expiry first"):
        dpp.Calendar(*(dpp.Chain([(100, "call", 4, 5)], days=days) for days in (30, 0)))


def test_bounds_outlast_an_estimate_that_runs_out_of_time(monkeypatch):
    def too_slow(*_):
        raise TimeLimitError("no time")

    calendar = dpp.Calendar(dpp.Chain([(100, "call", 4, 5)]), dpp.Chain([(100, "call", 6, 7)]))
    monkeypatch.setattr(calendar, "estimate", too_slow)
    answer = calendar.ask("E(max(S2 - S1, 0))")
    assert (answer.lower, answer.estimate) == (pytest.approx(1, abs=1e-5), None)


def test_an_arbitrage_that_takes_only_puts_is_found():
    near = [(90, "put", 1.17, 1.23), (95, "call", 7.57, 7.63), (105, "call", 2.79, 2.85)]
    far = [(90, "put", 0.71, 0.77), (95, "put", 1.9, 1.96)]
    far += [(110, "call", 0.96, 1.02), (110, "put", 10.96, 11.02)]
    both = dpp.Chain(near, days=30, rate=0), dpp.Chain(far, days=60, rate=0)
    with pytest.raises(dpp.SureLossError):
        dpp.Calendar(*both)
    assert dpp.Calendar(*both, repair=True).ask("E(S2)", estimate=False).status == "repaired"


def test_a_repair_keeps_the_forwards_and_says_that_it_was_made():
    near, far = (
        dpp.Chain(black_chain(spread=0.03, vol=vol, strikes=range(90, 115, 5)), days=days, rate=0)
        for vol, days in ((0.13, 30), (0.1, 60))
    )
    answer = dpp.Calendar(near, far, repair=True).ask("E(S2)", estimate=False)
    # Parity puts the forward within 0.06 of 100.
    assert 99.939 < answer.lower <= answer.upper < 100.061
    assert answer.method == "repaired: martingale transport"


def test_an_arbitrage_between_books_of_puts_is_found():
    near = [(90, "put", 1.3, 1.36), (110, "put", 11.66, 11.72), (95, "put", 2.75, 2.81)]
    far = [(90, "put", 0.71, 0.77), (95, "put", 1.9, 1.96), (105, "put", 7.08, 7.14)]
    with pytest.raises(dpp.SureLossError):
        dpp.Calendar(dpp.Chain(near, days=30), dpp.Chain(far, days=60))
