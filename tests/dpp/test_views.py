"""Views, quantiles and the estimate on a chain, against a dense linear program and the truth."""

import math

import numpy as np
import pytest
from scipy.stats import lognorm
from tests.dpp.checks import around, assert_certified, black_chain, dense_bounds, quoted

from hedgerow import InputError, dpp
from hedgerow.dpp import E, P, Q

S = dpp.var("S", lower=0)
TRUTH = lognorm(0.2, scale=100 * math.exp(-0.02))
# Each whole price, and the places just beside it.
GRID = (np.arange(20, 301)[:, None] + [-1e-7, 0, 1e-7]).ravel()[1:-1]


def random_chain(random):
    quotes = black_chain(spread=random.uniform(0.05, 0.5))
    return [quotes[j] for j in random.choice(len(quotes), 12, replace=False)]


@pytest.mark.parametrize("seed", range(10))
def test_views_and_updating_agree_with_a_dense_program(seed):
    random = np.random.default_rng(seed)
    quotes, (a, b, c) = random_chain(random), random.integers(80, 125, 3).tolist()
    least, most = round(TRUTH.sf(a) - 0.01, 3), round(TRUTH.expect(lambda x: abs(x - b)) + 0.1, 3)
    views = ["assume 20 <= S <= 300", f"P(S > {a}) >= {least}", E(abs(S - b)) <= most]
    chain = dpp.Chain(quotes, views=views)
    gambles = [*quoted(quotes, GRID), (a < GRID) - least, most - abs(GRID - b)]

    answer = chain.ask(f"P(S > {c})")
    assert (answer.lower, answer.upper) == pytest.approx(
        dense_bounds(gambles, 1.0 * (c < GRID)), abs=1e-5
    )
    assert_certified(answer, f"I(S > {c})", [{"S": x} for x in around(range(21, 300))[:-1]])
    assert [side[0] for side in chain.curve([c])] == pytest.approx([answer.lower, answer.upper])
    updated = chain.with_views(f"observe S < {c}").ask("E(S)")
    assert (updated.lower, updated.upper) == pytest.approx(
        dense_bounds(gambles, GRID, 1.0 * (c > GRID)), abs=1e-4
    )
    assert updated.shown == chain.observe(c > S).ask(E(S)).shown
    assert updated.lower < updated.estimate < updated.upper


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ("P(S > 100) >= 0.9", "bet against the view P(S > 100) >= 0.9"),
        ("E((S - 100)^2) <= 100", "bet against the view E((S - 100)^2) <= 100"),
        ("assume S <= 110", "only if S <= 110"),
    ],
)
def test_a_view_that_the_quotes_rule_out(view, cause):
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain(black_chain(), repair=True).with_views(view)
    assert raised.value.proof.portfolio
    assert cause in " ".join([str(raised.value), *raised.value.proof.notes])


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ("var x", "any variable but S"),
        ("P(T > 1) >= 0", "T is not a declared"),
        ("observe log(S) > 1", "compare the variable itself"),
        ("assume S^2 > 2", "compares S with numbers"),
        ("observe S < 0", "upper probability zero"),
    ],
)
def test_unusable_views(view, cause):
    with pytest.raises(InputError, match=cause):
        dpp.Chain(black_chain(), views=[view])


def test_views_leave_the_chain_as_it_was():
    chain = dpp.Chain(black_chain(spread=0.3))
    before = chain.ask("P(S > 100)")
    assert chain.with_views(P(S > 100) >= 0.5).ask("P(S > 100)").estimate >= 0.5
    after = chain.ask("P(S > 100)")
    assert (after.shown, after.estimate, after.assumptions) == (
        before.shown,
        before.estimate,
        before.assumptions,
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_quantile_is_where_a_dense_program_s_probability_crosses_its_level(seed):
    random = np.random.default_rng(seed)
    quotes, level = random_chain(random), round(random.uniform(0.1, 0.9), 2)
    answer = dpp.Chain(quotes, views=["assume 20 <= S <= 300"]).ask(Q(S, level))
    assert answer.lower < TRUTH.ppf(level) < answer.upper
    for side, value in ((1, answer.lower), (0, answer.upper)):
        grid = np.append(GRID, value + np.array([-2e-4, -1e-4, 1e-4, 2e-4]))
        under, over = (
            dense_bounds(quoted(quotes, grid), 1.0 * (grid <= value + step))[side]
            for step in (-1.5e-4, 1.5e-4)
        )
        assert under - 1e-7 <= level <= over + 1e-7


@pytest.mark.parametrize(
    ("program", "query", "shown"),
    [
        ("var x >= 0\nE(x) = 1", "Q(x, 0.75)", ("0", "4")),
        ("var x >= 0", "Q(x, 0.5)", ("0", "unbounded")),
        ("var d in {1, 2, 3}\nP(d = 1) = 0.5\nP(d = 2) = 0.2", "Q(d, 0.5)", ("1", "1")),
        ("var d in {1, 2, 3}\nP(d = 1) = 0.5\nP(d = 2) = 0.2", "Q(-d, 0.5 | d > 1)", ("-3", "-3")),
    ],
)
def test_quantiles_of_programs(program, query, shown):
    assert dpp.compile(program).ask(query).shown == shown


def test_a_quantile_s_level_is_a_fraction():
    with pytest.raises(InputError, match=r"such as 0\.05, not 5"):
        dpp.Chain(black_chain()).ask("Q(S, 5)")


@pytest.mark.parametrize(("spread", "error"), [(0.01, 2e-4), (0.3, 2e-3)])
def test_the_estimate_fits_the_quotes_and_recovers_a_lognormal(spread, error):
    quotes = black_chain(0.95, spread)
    chain = dpp.Chain(quotes, days=365, rate=-math.log(0.95))
    outcomes, masses = chain.density().sample()
    for strike, type, bid, ask in quotes:
        payoffs = np.maximum((outcomes["S"] - strike) * (1 if type == "call" else -1), 0)
        assert bid - 1e-5 <= 0.95 * payoffs @ masses <= ask + 1e-5
    prices = np.arange(70, 150, 3.3)
    np.testing.assert_allclose(chain.density()(prices), TRUTH.pdf(prices), atol=error)
    estimates = [chain.ask(f"P(S > {c})").estimate for c in prices]
    np.testing.assert_allclose(estimates, TRUTH.sf(prices), atol=10 * error)
    assert chain.ask("Q(S, 0.05)").estimate == pytest.approx(TRUTH.ppf(0.05), abs=500 * error)


def test_quotes_that_leave_no_room_for_a_density_get_atoms():
    chain = dpp.Chain([(90, "call", 10, 10), (100, "call", 5, 5), (110, "call", 0, 1e-9)])
    assert chain.density().atom_masses.sum() > 0.45
    assert chain.ask("P(S > 105)").estimate == pytest.approx(0.5)


def test_a_view_may_bring_a_variable_of_its_own():
    x, y = dpp.var("x", lower=0), dpp.var("y", lower=0)
    beliefs = dpp.Beliefs([dpp.E(x) <= 1]).with_views(dpp.E(y) <= 0.5)
    assert beliefs.ask("E(y)").upper == pytest.approx(0.5)
