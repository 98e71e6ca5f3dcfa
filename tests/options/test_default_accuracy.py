"""The default preset's claims, on the real logs."""

import polars as pl
import pytest

import hedgerow


@pytest.mark.parametrize(
    ("file", "squared", "absolute"),
    [
        ("txo_2021-08.csv", 0.10, 0.58),
        ("btc_2022-12.csv", 0.27, 0.58),
        ("cboe_vix_2016-06-01.csv", 1, 1),
        ("deribit_one_contract.csv", 1, 1),
    ],
)
def test_it_meets_its_targets_and_beats_every_rival(real_data, file, squared, absolute):
    run = hedgerow.replay(real_data / "trades" / file)
    summary, paper = run.summary, hedgerow.replay(real_data / "trades" / file, "paper").summary
    losses, errors = summary["baselines"], summary["baseline_absolute_errors"]
    rivals = ("naive", "smoothed", "regression")
    assert summary["mean_loss"] < squared * losses["naive"]
    assert summary["mean_absolute_error"] < absolute * errors["naive"]
    assert summary["mean_loss"] < min(paper["mean_loss"], *(losses[name] for name in rivals))
    assert 0.88 <= summary["coverage"] <= 0.92

    best = run.weights.filter(pl.col("steps") == summary["scored"])["loss"].min()
    assert summary["mean_loss"] * summary["scored"] < 1.01 * best


def test_parity_gives_the_vix_puts_a_volatility(real_data):
    forecasts = hedgerow.replay(real_data / "trades" / "cboe_vix_2016-06-01.csv").forecasts
    assert len(forecasts.filter(type="put")) >= 585
