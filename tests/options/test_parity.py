from typing import ClassVar

import numba
import numpy as np
import pytest

from hedgerow.engine.columns import array, equals, to_arrow
from hedgerow.engine.events import NUMBER, TEXT
from hedgerow.engine.loop import Step
from hedgerow.engine.stage import LoopStage
from hedgerow.engine.state import combine
from hedgerow.options.black import option_price
from hedgerow.options.parity import ParityForwards
from hedgerow.options.trades import TRADE

COUNT = 400


def log(basis=1.1, tilt=0.0, noise=0.0, days=60.0, stream=1):
    """Arguments for `infer`, and the true forwards."""
    rng = np.random.default_rng(stream)
    spot = 20 * np.exp(np.cumsum(rng.normal(0, 0.001, COUNT)))
    forward = basis * spot * (spot / 20) ** tilt
    years = (days - np.arange(COUNT) / 1440) / 365
    strike, is_call = rng.choice([18.0, 20, 22, 24], COUNT), rng.random(COUNT) < 0.5
    price = 0.99 * option_price(0.7, strike=strike, years=years, is_call=is_call, forward=forward)
    streams = combine(np.full(COUNT, stream, np.uint64), np.uint64(0))
    trades = {
        "stream_key": streams,
        "book": combine(streams, int(days)),
        "years": years,
        "strike": strike,
        "is_call": is_call,
        "carried": spot,
        "discount": np.full(COUNT, 0.99),
        "price": price * np.exp(rng.normal(0, noise, COUNT)),
        "learns": np.ones(COUNT, bool),
    }
    return trades, forward


def take(trades, rows):
    return {name: column[rows].copy() for name, column in trades.items()}


def joined(*logs):
    return {name: np.concatenate([trades[name] for trades in logs]) for name in logs[0]}


class Given(Step):
    """Stands for the checks, which would refuse the wildest prices before parity met them."""

    @staticmethod
    @numba.njit
    def advise(state, trade, out):
        trade.is_call, trade.counts, trade.learns = trade.low > 0, trade.high > 0, False


class Parity(LoopStage):
    events, columns = TRADE, ("forward", "forward_source")
    gives: ClassVar = {"forward": NUMBER, "forward_source": TEXT}

    def __init__(self):
        super().__init__()
        self.checks.append(Given())
        self.steps.append(ParityForwards(self.state))

    def infer(self, trades):
        columns = {name: trades[name] for name in trades.keys() - {"is_call", "learns"}}
        columns |= {"owner": trades["book"], "premium": trades["price"]}
        columns |= dict.fromkeys(["spot", "forward"], trades["carried"])
        columns |= {"low": 1.0 * trades["is_call"], "high": 1.0 * trades["learns"]}
        rows = self.process(to_arrow(columns)).rows
        return array(rows["forward"]), equals(rows["forward_source"], "parity")


def infer(trades):
    return Parity().infer(trades)


def test_the_carried_forward_stands_until_after_the_first_pair():
    trades = take(log()[0], slice(4))
    trades |= {"strike": np.array([20.0, 22, 20, 24]), "is_call": np.array([1, 0, 0, 1], bool)}
    trades |= {"price": 0.99 * np.array([3.0, 2, 1, 1]), "carried": np.full(4, 20.0)}
    forward, inferred = infer(trades)
    assert inferred.tolist() == [False, False, False, True]
    assert forward == pytest.approx([20, 20, 20, 22], rel=1e-3)


@pytest.mark.parametrize(("basis", "tilt"), [(1.0, 0.0), (0.97, 0.0), (1.25, 0.0), (1.1, -0.5)])
def test_it_finds_the_forward_through_noisy_prices(basis, tilt):
    trades, truth = log(basis, tilt, noise=0.01)
    assert np.abs(infer(trades)[0] / truth - 1)[100:].mean() < 0.0015


def test_a_forward_owes_nothing_to_its_own_price_or_later_ones():
    trades, _ = log()
    before = infer(trades)[0]
    trades["price"][200:] *= 1.5
    np.testing.assert_array_equal(infer(trades)[0][:201], before[:201])


@pytest.mark.parametrize("factor", [0.01, 2.0, 1e6, np.inf])
def test_a_junk_price_hardly_moves_it(factor):
    for row in range(200, 210):
        trades, truth = log()
        trades["price"][row] *= factor
        assert np.abs(infer(trades)[0] / truth - 1)[200:].max() < 0.005


@pytest.mark.parametrize(("price", "stands"), [(2.2, False), (10.5, True), (1.0, True)])
def test_a_lone_pair_is_dropped_by_a_price_that_only_spot_allows(price, stands):
    # The pair says 28. The call at 18 is worth at least 10 there, and at least 2 at the spot.
    trades = take(log()[0], slice(4))
    trades |= {"strike": np.array([20.0, 20, 18, 22]), "is_call": np.array([1, 0, 1, 1], bool)}
    trades |= {"price": 0.99 * np.array([9, 1, price, 1]), "carried": np.full(4, 20.0)}
    forward, inferred = infer(trades)
    assert inferred.tolist() == [False, False, True, stands]
    assert forward[3] == pytest.approx(28 if stands else 20, rel=0.01)


def test_a_true_change_of_basis_is_followed():
    (early, _), (late, truth) = log(1.1), log(1.0)
    forward, _ = infer(joined(take(early, slice(200)), take(late, slice(200, None))))
    assert np.abs(forward / truth - 1)[230:].max() < 0.005


def test_a_book_with_no_pair_borrows_from_its_own_underlying_only():
    nearer, stranger = take(log(days=30.0)[0], [0]), take(log(stream=2)[0], [0])
    trades = joined(log()[0], nearer, stranger)
    forward, inferred = infer(trades)
    assert inferred[-2:].tolist() == [True, False]
    assert (forward / trades["carried"])[-2:] == pytest.approx([1.1**0.5, 1], rel=1e-3)


def test_cuts_restores_and_asks_change_nothing():
    trades, _ = log(noise=0.01)
    parts, forwards = Parity().state.snapshot(), []
    for rows in np.array_split(np.arange(COUNT), 23):
        parity, batch = Parity(), take(trades, rows)
        parity.state.restore(parts)
        parity.infer(batch | {"learns": np.zeros(len(rows), bool)})
        assert parity.state.snapshot() == parts
        forwards.append(parity.infer(batch)[0])
        parts = parity.state.snapshot()
    np.testing.assert_array_equal(np.concatenate(forwards), infer(trades)[0])
