import itertools
from datetime import UTC, datetime

import numpy as np
import pytest
from tests.dpp.checks import BUTTERFLY, assert_arbitrage, black_chain, dense_bounds, quoted

from hedgerow import dpp
from hedgerow.dpp.quotes import conflicts


def test_one_stale_ask_pins_nothing():
    fresh = black_chain()
    stale = (40, "call", 30.1, 30.9)
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.Chain([stale, *fresh])
    assert_arbitrage(raised.value.proof)
    chain = dpp.Chain([stale, *fresh], repair=True)
    assert list(map(str, chain.repairs)) == ["40 call: bid 30.1, ask 30.9"]
    answer = chain.ask("E(S)")
    assert answer.shown == dpp.Chain(fresh).ask("E(S)").shown
    assert (answer.status, answer.upper_certificate.status) == ("repaired", "repaired")
    assert dpp.Chain(fresh, repair=True).ask("E(S)").status == "exact"


@pytest.mark.parametrize("stalest", range(3))
def test_the_stalest_goes_first(stalest):
    times = [datetime(2031, 3, 3 - (j == stalest), tzinfo=UTC) for j in range(3)]
    quotes = [(*quote, None, time) for quote, time in zip(BUTTERFLY, times, strict=True)]
    (aside,) = dpp.Chain(quotes, repair=True).repairs
    assert (aside.strike, aside.time) == (BUTTERFLY[stalest][0], times[stalest])


@pytest.mark.parametrize("seed", range(6))
def test_no_fewer_quotes_would_do(seed):
    random = np.random.default_rng(seed)
    quotes = black_chain(spread=0.1, strikes=range(80, 130, 10))
    for j in random.choice(len(quotes), 3, replace=False):
        strike, type, bid, ask = quotes[j]
        shift = random.uniform(-0.5, 4)
        quotes[j] = strike, type, round(bid + shift, 2), round(ask + shift, 2)
    prices = np.array([0, *range(80, 130, 10), 1e5])

    def agree(kept):
        return dense_bounds(quoted(kept, prices), prices) is not None

    aside = {(each.strike, each.type) for each in dpp.Chain(quotes, repair=True).repairs}
    assert agree([quote for quote in quotes if quote[:2] not in aside])
    assert not any(map(agree, itertools.combinations(quotes, len(quotes) - len(aside) + 1)))


def test_very_many_conflicts_are_repaired_with_a_word_of_caution(monkeypatch):
    monkeypatch.setattr(conflicts, "_FEW_CONFLICTS", 2)
    shifts = np.random.default_rng(0).uniform(0, 1, 42)
    quotes = [(k, t, b + s, a + s) for (k, t, b, a), s in zip(black_chain(), shifts, strict=True)]
    chain = dpp.Chain(quotes, repair=True)
    assert "fewer might have been enough" in chain.assumptions[-1]
    aside = {(each.strike, each.type) for each in chain.repairs}
    assert dpp.Chain([quote for quote in quotes if quote[:2] not in aside]).sides
