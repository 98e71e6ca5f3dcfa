"""The default preset's claims, on the real logs."""

import re
from pathlib import Path

import polars as pl
import pytest

import hedgerow
from hedgerow.options.black import option_price

MANUAL = Path(__file__).parents[2] / "docs" / "trade-model.md"
LOGS = {
    "txo": "txo_2021-08.csv",
    "btc": "btc_2022-12.csv",
    "vix": "cboe_vix_2016-06-01.csv",
    "btc 2025": "deribit_btc_2025-04.csv.gz",
    "one contract": "deribit_one_contract.csv",
}


@pytest.mark.parametrize("log", LOGS)
def test_the_documented_accuracy_holds_within_five_percent(real_data, log):
    cells = re.search(rf"^\| {log} \| [\d,]+ \|(.*)", MANUAL.read_text(), re.MULTILINE)[1].split(
        "|"
    )
    run = hedgerow.replay(real_data / "trades" / LOGS[log])
    for cell, baseline in [(cells[0], "naive"), (cells[2], cells[2].split()[-1])]:
        both = run.forecasts.drop_nulls(["loss", f"baseline:{baseline}"])
        ours, theirs = (both[n] - both["outcome"] for n in ("forecast", f"baseline:{baseline}"))
        ratios = [(ours.abs() ** power).sum() / (theirs.abs() ** power).sum() for power in (2, 1)]
        documented = list(map(float, re.findall(r"\d\.\d+", cell)))
        assert ratios == pytest.approx(documented, rel=0.05)
    assert max(run.summary["loss_ratios"].values()) < 1
    assert 0.88 <= run.summary["coverage"] <= 0.92

    best = run.weights.filter(pl.col("steps") == run.summary["scored"])["loss"].min()
    assert run.summary["mean_loss"] * run.summary["scored"] < 1.01 * best


def test_a_wrong_forward_costs_nothing_once_parity_has_found_it(real_data):
    file = real_data.parent / "cases" / "trades" / "wrong-forward.csv.gz"
    run = hedgerow.replay(file)
    rows = run.forecasts.filter(pl.col("row") >= 200)
    terms = {name: rows[name] for name in ("strike", "years", "forward")}
    prices = option_price(rows["forecast"], is_call=rows["type"] == "call", **terms)
    errors = abs(prices - pl.read_csv(file)["price"].gather(rows["row"]).to_numpy())
    assert errors.mean() < 0.27
    assert errors.max() < 1.2
    assert run.summary["rejected"] < 10


def test_parity_gives_the_vix_puts_a_volatility(real_data):
    forecasts = hedgerow.replay(real_data / "trades" / "cboe_vix_2016-06-01.csv").forecasts
    assert len(forecasts.filter(type="put")) >= 585
