import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, implied_vol
from hedgerow.engine.simulation import START
from hedgerow.files import read_log
from hedgerow.simulation import Market, simulate_answers, simulate_trades


@pytest.mark.parametrize("simulate", [simulate_trades, simulate_answers])
def test_the_seed_decides_the_log(simulate):
    assert simulate(500, 1).equals(simulate(500, 1))
    assert not simulate(500, 1).equals(simulate(500, 2))
    assert len(simulate(1)) == 1
    with pytest.raises(InputError, match="events must be from 1"):
        simulate(0)


def test_trades_are_on_ticks_and_near_their_mark():
    trades = simulate_trades(5000, underlyings=3, strikes=21)
    assert trades["time"].is_sorted()
    assert trades.group_by("underlying").agg(pl.col("strike").n_unique())["strike"].max() <= 21
    assert trades["expiry"].n_unique() >= 3
    np.testing.assert_allclose(trades["price"] * 20, (trades["price"] * 20).round())
    vol = implied_vol(
        trades["price"].to_numpy(),
        strike=trades["strike"].to_numpy(),
        years=(trades["expiry"] - trades["time"]).dt.total_seconds().to_numpy() / (365 * 86400),
        is_call=(trades["type"] == "call").to_numpy(),
        forward=trades["forward"].to_numpy(),
        rate=0.03,
    )
    assert np.isfinite(vol).mean() > 0.999
    assert 0.002 < np.nanmedian(np.abs(vol / trades["reference"].to_numpy() - 1)) < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_no_butterfly_of_quotes_is_free(seed):
    market, later = Market(seed, underlyings=4), START + 3e7
    market.trades(np.linspace(START, later, 100))
    ask, bid = pl.col("ask"), pl.col("bid")
    cost = (ask.shift(1) + ask.shift(-1) - 2 * bid).over("underlying", "expiry", "type")
    assert market.quotes(later).select(cost.min()).item() > 0


def test_students_learn_and_all_take_part():
    answers = simulate_answers(30_000, students=100, questions=50, tags=5)
    assert (answers["student"].n_unique(), answers["question"].n_unique()) == (100, 50)
    practice = pl.int_range(pl.len()).over("student")
    first, later = (
        answers.filter(when)["correct"].mean() for when in (practice < 20, practice > 150)
    )
    assert later > first + 0.05


@pytest.mark.parametrize(("kind", "name"), [("trades", "a.csv"), ("answers", "b.jsonl")])
def test_the_command_writes_a_log_that_can_be_read(cli, tmp_path, kind, name):
    assert cli("simulate", kind, "--events", 50, "--out", tmp_path / name).returncode == 0
    log = read_log(tmp_path / name)
    assert (log.kind, log.rows, log.events["problem"].null_count) == (kind, 50, 50)
