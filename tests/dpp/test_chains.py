import math
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from tests.dpp.checks import (
    BUTTERFLY,
    TABLE_1,
    around,
    assert_arbitrage,
    assert_certified,
    black_chain,
)

from hedgerow import InputError, dpp
from hedgerow.dpp.quotes.banded import Banded, Suggestion
from hedgerow.files import read_log
from hedgerow.options.black import option_price


def test_the_hedge_and_the_distribution_of_table_1():
    chain = dpp.read_chain(TABLE_1)
    answer = chain.ask("P(S > 2540)")
    strikes = [quote.strike for quote in chain.quotes]
    assert_certified(answer, "I(S > 2540)", [{"S": x} for x in [0, *around(strikes)]])
    masses = answer.upper_certificate.distribution
    finite = [mass for mass in masses if mass.outcome]
    beyond = [
        m for m in finite if m.outcome["S"] > 2540 or (m.outcome["S"], m.limit) == (2540, "above")
    ]
    assert sum(mass.probability for mass in beyond) == pytest.approx(0.64)
    for quote in chain.quotes:
        price = sum(m.probability * max(m.outcome["S"] - quote.strike, 0) for m in finite)
        assert quote.bid - 1e-8 <= price + sum(m.moment or 0 for m in masses) <= quote.ask + 1e-8


def test_the_curve_at_and_beyond_the_ends():
    chain, levels = dpp.read_chain(TABLE_1), [-1, 0, 2490, 2540, 2675, 1e6]
    asked = [chain.ask(f"P(S > {c})") for c in levels]
    np.testing.assert_allclose(
        np.transpose(chain.curve(levels)), [(a.lower, a.upper) for a in asked]
    )


@pytest.mark.parametrize(
    ("query", "lower", "upper"),
    [
        ("P(S > 1e100)", 0, 3e-101),
        ("P(S > 1e-100)", 61 / 75, 1),
        ("E(max(S - 1e20, 0))", 0, 0.3),
        ("E(1e-100 * S)", 2078.5e-100, 2543.8e-100),
        ("E(1e100^4 * S)", sys.float_info.max, None),
    ],
)
def test_numbers_far_from_the_strikes(query, lower, upper):
    chain = dpp.read_chain(TABLE_1)
    answer = chain.ask(query)
    assert chain.ask("E(S)").shown == ("2078.5", "2543.8")
    assert answer.lower == pytest.approx(lower, rel=1e-9, abs=0)
    assert answer.upper == upper or answer.upper == pytest.approx(upper, rel=1e-9, abs=0)


def test_one_sided_quotes():
    assert dpp.Chain([(100, "call", 5, None)]).ask("E(S)").shown == ("5", "unbounded")
    assert dpp.Chain([(100, "put", math.nan, 5)]).ask("P(S <= 80)").shown == ("0", "0.25")
    assert dpp.Chain([(100, "call", 5, 0)]).curve([90]) == ([0], [1])


def test_an_unknown_rate_finds_no_false_arbitrage():
    quotes = black_chain(discount=math.exp(-0.05))
    with pytest.raises(dpp.SureLossError):
        dpp.Chain(quotes)
    unknown, known = (dpp.Chain(quotes, days=365, rate=rate).ask("E(S)") for rate in (None, 0.05))
    assert unknown.lower <= known.lower <= 100 <= known.upper <= unknown.upper < 100.1
    ends = [Fraction(f"{math.exp(-rate):.15g}") for rate in (0.2, -0.02)]
    assert_certified(
        unknown, "S", [{"S": x, "D": d} for x in around(range(5, 200, 5)) for d in ends]
    )
    assert "from -2% to 20%" in " ".join(unknown.assumptions)


def test_an_unknown_rate_hides_no_true_arbitrage():
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(black_chain(discount=0.7), days=365)
    assert_arbitrage(raised.value.proof, [math.exp(-0.02), math.exp(0.2)])


@pytest.mark.parametrize("style", ["european", "american"])
def test_a_crossed_quote_is_an_arbitrage(style):
    quotes = [(100, "put", 6, 5, style)]
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(quotes)
    assert raised.value.proof.profit == 1
    chain = dpp.Chain(quotes, repair=True)
    assert [(each.strike, each.bid, each.ask) for each in chain.repairs] == [(100, 6, 5)]
    assert chain.ask("P(S > 100)").shown == ("0", "1")


def test_prices_that_differ_beyond_15_digits_are_equal():
    assert dpp.Chain([(100, "put", 0.1 + 0.2, 0.3, "american")]).ask("P(S < 99)").upper >= 0.3


@pytest.mark.parametrize("others", [0, 1])
def test_an_arbitrage_below_the_solver_s_tolerance_is_proved(others):
    box = [
        (100, "call", 8 + 1e-10, 9),
        (100, "put", 7, 8),
        (102, "call", 6, 7),
        (102, "put", 9, 10),
    ]
    quotes = box + [quote for quote in black_chain(spread=0.5) if quote[0] != 100] * others
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(quotes)
    assert raised.value.proof.profit == pytest.approx(1e-10)


def test_model_prices_with_no_spread_are_no_arbitrage():
    answer = dpp.Chain(black_chain(spread=0)).ask("E(S)")
    assert (answer.lower, answer.upper) == pytest.approx((100, 100))


def test_a_dense_chain_keeps_only_what_binds():
    strikes, random = np.linspace(50, 200, 3001), np.random.default_rng(0)
    calls = option_price(0.2, strike=strikes, years=1, is_call=True, forward=100)
    quotes = [
        (strike, type, max(price - below, 0), price + above)
        for type, prices in (("call", calls), ("put", calls + strikes - 100))
        for strike, price, (below, above) in zip(
            strikes, prices, random.uniform(0.01, 0.05, (3001, 2)), strict=True
        )
    ]
    chain = dpp.Chain(quotes)
    assert len(chain.sides) < len(quotes) / 2
    answer = chain.ask("P(S > 110)")
    assert answer.lower < norm.cdf(math.log(100 / 110) / 0.2 - 0.1) < answer.upper
    # The distribution that attains the bound also fits every quote that was dropped.
    masses = answer.upper_certificate.distribution
    prices, shares = np.transpose([(m.outcome["S"], m.probability) for m in masses if m.outcome])
    escaped = sum(m.moment or 0 for m in masses)
    for strike, type, bid, ask in quotes:
        payoffs = np.maximum((prices - strike) * (1 if type == "call" else -1), 0)
        assert bid - 1e-8 <= payoffs @ shares + escaped * (type == "call") <= ask + 1e-8


def test_a_sketch_is_wider_and_says_so(monkeypatch):
    chain = dpp.Chain(black_chain())
    assert chain.sketch() is chain
    monkeypatch.setattr("hedgerow.dpp.quotes.chain._SKETCH_STRIKES", 6)
    sketched, whole = (each.ask("P(S > 103)") for each in (chain.sketch(), chain))
    assert sketched.lower < whole.lower < whole.upper < sketched.upper
    assert "6 of the strikes" in sketched.assumptions[-1]


@pytest.mark.parametrize("seed", range(8))
def test_noisy_chains_are_refused_and_then_repaired(seed):
    random = np.random.default_rng(seed)
    quotes = [
        (strike, type, round(bid + noise, 2), round(ask + noise, 2))
        for strike, type, bid, ask in black_chain(0.97)
        for noise in [random.uniform(0, 0.6)]
    ]
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(quotes, days=365)
    assert_arbitrage(raised.value.proof, [math.exp(-0.02), math.exp(0.2)])
    chain = dpp.Chain(quotes, days=365, repair=True)
    lower, upper = chain.curve(range(60, 160, 7))
    assert np.all(np.diff([lower, upper]) < 1e-7)
    assert not any(chain.ask(f"P(S > {c})").notes for c in range(60, 160, 7))


def test_a_solver_that_errs_cannot_move_a_bound_inside(monkeypatch):
    chain, minimise, random = dpp.read_chain(TABLE_1), Banded.minimise, np.random.default_rng(0)

    def wrong(*arguments):
        masses, stakes = minimise(*arguments)
        return Suggestion(masses * random.uniform(0, 2, len(masses)), np.roll(stakes, 1))

    monkeypatch.setattr(Banded, "minimise", wrong)
    answer = chain.ask("P(S > 2540)")
    assert Fraction(answer.lower) <= Fraction(46, 100) < Fraction(64, 100) <= Fraction(answer.upper)
    assert answer.status == "certified"


def test_a_variance():
    answer = dpp.Chain(black_chain(), days=1).ask("E((S - 100)^2)")
    assert 370 < answer.lower <= 100**2 * math.expm1(0.04)
    assert answer.status == "unbounded"


@pytest.mark.parametrize(
    ("quotes", "options", "cause"),
    [
        ([], {}, "no bid or ask"),
        ([(100, "call", -1, 2)], {}, "quote 1: bid"),
        ([(math.nan, "call", 1, 2)], {}, "quote 1: strike"),
        ([(100, "straddle", 1, 2)], {}, "quote 1: type"),
        (BUTTERFLY, {"rate": 0.05}, "needs the time to expiry"),
        (BUTTERFLY, {"rate": 5, "days": 30}, "0.05 for 5%"),
        (BUTTERFLY, {"days": -1}, "days to expiry"),
    ],
)
def test_unusable_chains(quotes, options, cause):
    with pytest.raises(InputError, match=cause):
        dpp.Chain(quotes, **options)


def test_the_kernel_method_recovers_a_lognormal():
    comparison = dpp.compare(dpp.Chain(black_chain(spread=1e-4)), points=30)
    covered = np.isfinite(comparison.kernel)
    true = norm.cdf(np.log(100 / comparison.thresholds[covered]) / 0.2 - 0.1)
    assert covered.sum() > 24
    np.testing.assert_allclose(comparison.kernel[covered], true, atol=1e-6)
    assert "forward of 100 (from put-call parity)" in comparison.assumptions[-1]


@pytest.mark.parametrize("forward", [None, 2530, 2535])
def test_figure_1_has_the_kernel_curve_between_the_bounds(forward):
    _, _, lower, upper, kernel, _ = dpp.compare(dpp.read_chain(TABLE_1), forward)
    covered = np.isfinite(kernel)
    assert covered.sum() > 170
    assert np.all((lower <= kernel)[covered] & (kernel <= upper)[covered])


def test_choosing_a_book():
    frame = pl.DataFrame(
        [
            ("A", "2030-01-18T21:00Z", "2030-01-01T10:00Z", 100, "call", "1", 2),
            ("A", "2030-01-18T21:00Z", "2030-01-01T09:00Z", 100, "call", "7", 8),
            ("A", "2030-01-18T21:00Z", "2030-01-01T09:00Z", 110, "call", "-3", 8),
            ("A", "2030-02-15T21:00Z", "2030-01-01T10:00Z", 100, "call", "3", 4),
            ("B", "2030-02-15T21:00Z", "2030-01-01T10:00Z", 100, "call", "5", 6),
        ],
        ["underlying", "expiry", "time", "strike", "type", "bid", "ask"],
        orient="row",
    )
    with pytest.raises(
        InputError, match=r"--underlying and --expiry: A expiring 2030-01-18, 2030-02-15; B"
    ):
        dpp.read_chain(frame)
    with pytest.raises(InputError, match="no quotes for C"):
        dpp.read_chain(frame, underlying="C")
    chain = dpp.read_chain(frame, expiry="2030-01-18", rate=0)
    assert chain.ask("E(max(S - 100, 0))").shown == ("1", "2")
    assert "1 unusable quotes" in chain.assumptions[1]
    assert dpp.read_chain(frame, underlying="b").days == pytest.approx(45 + 11 / 24)


def test_a_table_that_is_mostly_unusable_is_refused():
    frame = pl.DataFrame(
        {"strike": [-1, 95, 100, 105], "type": "call", "bid": [1, -2, -3, 4], "ask": 5}
    )
    with pytest.raises(InputError, match=r"3 of 4 quotes are unusable, most as in data row 2: bid"):
        dpp.read_chain(frame)


def test_every_real_chain_gives_a_curve_or_its_arbitrage(real_data, monkeypatch):
    for path in sorted((real_data / "quotes").iterdir()):
        log = read_log(path, kind="quotes")
        events = pl.from_arrow(log.events)
        for (underlying, expiry), rows in events.group_by("underlying", "expiry"):
            own = type(log)(**{**vars(log), "events": rows.to_arrow()})
            monkeypatch.setattr("hedgerow.files.read_log", lambda *_, own=own, **__: own)
            try:
                chain = dpp.read_chain(path, underlying=underlying, expiry=expiry)
            except dpp.SureLossError as error:
                assert_arbitrage(error.proof)
                chain = dpp.read_chain(path, repair=True)
            lower, upper = chain.curve(np.quantile(rows["strike"], np.linspace(0, 1, 7)))
            assert np.all((lower >= 0) & (lower <= upper) & (upper <= 1))
            assert np.all(np.diff([lower, upper]) < 1e-7)
            assert (upper - lower).min() < 0.5


def test_a_condition_that_is_not_linear_uses_sums_of_squares():
    chain = dpp.Chain(black_chain()[::3])
    answer, plain = (chain.ask(f"E(min(S, 200) | {c})") for c in ("S^2 > 10001", "S > 100.005"))
    assert answer.method.startswith("sum of squares")
    assert (answer.lower, answer.upper) == pytest.approx((plain.lower, plain.upper), rel=1e-4)


def test_a_probability_is_never_outside_0_and_1():
    # These conflict by less than rounding, so the proved bounds cross at both ends.
    calls = [
        (k, "call", p + 3e-15 * (k == 20), p + 3e-15 * (k == 20)) for k, p in ((10, 3), (20, 3))
    ]
    puts = [(k, "put", p, p) for k, p in ((30, 0.1 + 0.2), (40, 0.4))]
    for quotes in (calls, puts, black_chain(spread=0)):
        chain = dpp.Chain(quotes)
        for level in (5, 15, 35, 59, 200):
            for answer in map(chain.ask, (f"P(S > {level})", f"P(S < {level})")):
                assert 0 <= answer.lower <= answer.estimate <= answer.upper <= 1
