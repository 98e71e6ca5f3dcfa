import math
import random

import numpy as np
import polars as pl
import pytest
from flint import arb, ctx, fmpq
from tests.dpp.checks import black_chain, dense_bounds, quoted

from hedgerow import InputError, dpp
from hedgerow.dpp.envelopes import Envelope
from hedgerow.dpp.language import read_query
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.rational import rational

FUNCTIONS = {"log": np.log, "sqrt": np.sqrt, "exp": np.exp, "max": np.maximum, "I": np.double}


@pytest.mark.parametrize(
    ("program", "query", "lower", "upper"),
    [
        ("var x >= 0\nE(x) = 4", "E(sqrt(x))", 0, 2),
        ("var x >= 0\nE(x) = 2", "E(log(x))", "unbounded", math.log(2)),
        ("var x >= 0", "E(sqrt(x))", 0, "unbounded"),
        ("var x in [1, 4]\nE(x) = 2", "E(1 / x)", 0.5, 0.75),
        ("var x\nE(exp(x)) <= 1", "P(x >= 2)", 0, math.exp(-2)),
        ("var x >= 0\nE(log(x)) >= 1", "E(x)", math.e, "uncertified"),
        ("var d in {1, 2, 3}\nE(d) = 2", "E(log(d))", math.log(3) / 2, math.log(2)),
        ("var x in [0, 2]\nE(x) = 1\nE(x^2) <= 1", "E(exp(-x))", 1 / math.e, 1 / math.e),
        ("var x in [0, 4]\nE(x) = 1", "E(log(x) | x >= 1)", 0, math.log(4)),
    ],
)
def test_classical_bounds(program, query, lower, upper):
    answer = dpp.compile(program).ask(query)
    for found, shown, true, sign in zip(
        (answer.lower, answer.upper), answer.shown, (lower, upper), (1, -1), strict=True
    ):
        assert shown == true or -1e-15 <= sign * (true - found) < 1e-3


def test_a_sum_of_curved_terms_in_two_variables():
    beliefs = dpp.compile("var x in [1, 2]\nvar y in [1, 2]\nE(x) = 1.5\nE(y) = 1.5")
    answer = beliefs.ask("E(log(x) - 2 * log(y))")
    true = math.log(2) / 2 - 2 * math.log(1.5), math.log(1.5) - math.log(2)
    assert true[0] - 0.01 < answer.lower <= true[0] < true[1] <= answer.upper < true[1] + 0.01
    with pytest.raises(InputError, match=r"write log\(x / y\) as"):
        beliefs.ask("E(log(x / y))")


def test_jensen_s_inequality_is_a_sure_loss():
    with pytest.raises(dpp.SureLossError):
        dpp.compile("var x >= 0\nE(x) = 1\nE(log(x)) >= 0.001")


def test_a_function_outside_its_domain():
    with pytest.raises(InputError, match="undefined where x - 1 is negative"):
        dpp.compile("var x >= 0").ask("E(sqrt(x - 1))")


def expression(chance, depth):
    """A random expression, and the same in interval arithmetic."""
    if not depth:
        k = chance.randint(1, 9)
        return chance.choice([("x / 3", lambda x: x / 3), (f"{k} - x", lambda x: k - x)])
    (a, f), (b, g) = expression(chance, depth - 1), expression(chance, chance.randrange(depth))
    return chance.choice(
        [
            (f"log(abs({a}) + 1/7)", lambda x: (abs(f(x)) + arb(1) / 7).log()),
            (f"sqrt(({a})^2 + 1)", lambda x: (f(x) * f(x) + 1).sqrt()),
            (f"exp(-abs({a}))", lambda x: (-abs(f(x))).exp()),
            (f"({a}) / (-1 - abs({b}))", lambda x: f(x) / (-1 - abs(g(x)))),
            (f"({a}) * ({b})", lambda x: f(x) * g(x)),
            (f"({a})^3 - ({b})", lambda x: f(x) * f(x) * f(x) - g(x)),
            (f"max({a}, {b})", lambda x: f(x).max(g(x))),
            (f"min({a}, {b})", lambda x: f(x).min(g(x))),
            (f"I({a} > 1/11) - ({b})", lambda x: int(f(x) > arb(1) / 11) - g(x)),
        ]
    )


@pytest.mark.parametrize("seed", range(40))
def test_an_envelope_is_below_its_gamble_everywhere(seed, monkeypatch):
    monkeypatch.setattr(ctx, "prec", 200)
    chance = random.Random(seed)
    text, function = expression(chance, 3)
    for sign in (1, -1):
        term = read_query(f"E({sign} * ({text}))", {"x": dpp.var("x")}).gamble
        envelope = Envelope(term, [], Deadline())
        envelope.cut(dict.fromkeys(range(len(envelope.strips)), ()))
        for ((low, _), (high, _)), _, line in envelope.strips:
            low, high = float(max(low, min(high, 0) - 1000)), float(min(high, max(low, 0) + 1000))
            for share in (1e-9, chance.random(), 0.5, 1 - 1e-9) if line and low < high else ():
                x = rational(low + share * (high - low))
                value = arb(fmpq(str(line[0] + line[1] * x)))
                assert not value > sign * function(arb(fmpq(str(x)))), (text, x)


@pytest.mark.parametrize(
    "payoff",
    [
        "-log(S / 100)",
        "S * log(S)",
        "1 / S",
        "log(S / 100)^2",
        "max(sqrt(S) - 10, 0)",
        "(S - 90)^3",
    ],
)
def test_curved_payoffs_on_a_chain_agree_with_a_dense_program(payoff):
    quotes, grid = black_chain(spread=0.1)[::3], np.linspace(20, 300, 1401)
    answer = dpp.Chain(quotes, views=["assume 20 <= S <= 300"]).ask(f"E({payoff})")
    values = eval(payoff.replace("^", "**"), FUNCTIONS | {"S": grid})
    low, high = dense_bounds(quoted(quotes, grid), values)
    slack = 2e-3 * (high - low)
    assert low - slack < answer.lower <= low + slack / 1e4 < answer.estimate
    assert answer.estimate < high - slack / 1e4 <= answer.upper < high + slack


def test_an_open_side_names_the_assumption_that_closes_it():
    chain = dpp.Chain(black_chain())
    for query, wanted in (("E(-log(S))", "assume S >= LOW"), ("E(S^2)", "assume S <= HIGH")):
        answer = chain.ask(query)
        assert (answer.upper, answer.status) == (None, "unbounded")
        assert f"`{wanted}`" in answer.notes[0]
        closed = chain.with_views(wanted.replace("LOW", "10").replace("HIGH", "500"))
        assert closed.ask(query).status == "certified"


@pytest.mark.parametrize("expiry", ["2009-01-10", "2009-02-07"])
def test_the_vix_white_paper_s_variance_is_within_the_bounds(real_data, expiry):
    path, rate = real_data / "quotes" / "vix_whitepaper_2009_options.csv", 0.0038
    rows = pl.read_csv(path).filter(pl.col("Expiration") == int(expiry.replace("-", "")))
    days, strikes, call_bids, call_asks, put_bids, put_asks = rows.to_numpy().T[1:]
    calls, puts, years = (call_bids + call_asks) / 2, (put_bids + put_asks) / 2, days[0] / 365
    nearest = np.argmin(np.abs(calls - puts))
    forward = strikes[nearest] + math.exp(rate * years) * (calls - puts)[nearest]
    middle = np.searchsorted(strikes, forward) - 1
    used = [middle]
    for bids, order in (
        (put_bids, range(middle - 1, -1, -1)),
        (call_bids, range(middle + 1, len(strikes))),
    ):
        for j in order:
            if not bids[j] and not bids[j + order.step]:
                break
            used += [j] * bool(bids[j])
    used.sort()
    prices = np.where(strikes < strikes[middle], puts, calls)
    prices[middle] = (calls[middle] + puts[middle]) / 2
    strip = np.gradient(strikes[used]) / strikes[used] ** 2 @ prices[used] * math.exp(rate * years)
    variance = (2 * strip - (forward / strikes[middle] - 1) ** 2) / years
    assert variance == pytest.approx(0.4727679 if days[0] == 9 else 0.3668180, abs=1e-4)

    chain = dpp.read_chain(path, expiry=expiry, rate=rate, views=["assume 100 <= S <= 2500"])
    answer = chain.ask(f"E(2 / {years} * (S / {forward} - 1 - log(S / {forward})))")
    assert 0.85 * variance < answer.lower < variance < answer.upper < 1.15 * variance


@pytest.mark.parametrize(
    ("payoff", "lower", "upper"),
    [
        ("x * log(x)", 2 * math.log(2), 2 * math.log(4)),
        ("-3 * log(x / 2) * x", -6 * math.log(2), 0),
        ("(4 - x) * log(4 - x)", 2 * math.log(2), 2 * math.log(4)),
    ],
)
def test_entropy_is_bounded_down_to_zero(payoff, lower, upper):
    answer = dpp.compile("var x in [0, 4]\nE(x) = 2").ask(f"E({payoff})")
    assert lower - 1e-3 < answer.lower <= lower < upper <= answer.upper < upper + 1e-3
    assert not answer.notes
