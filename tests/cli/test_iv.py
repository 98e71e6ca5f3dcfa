from pathlib import Path

import polars as pl
import pytest

from hedgerow import InputError, implied_vol
from hedgerow.files import read_log
from hedgerow.options.reading import PRICES, with_implied_vols

CASES = Path(__file__).with_name("implied_vol.csv")


def convert(tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    return with_implied_vols(read_log(tmp_path / "in.csv", kind=PRICES))


def test_awkward_prices_get_their_volatility_or_status(cli, tmp_path):
    done = cli("iv", CASES, "--out", tmp_path / "out.csv")
    assert done.returncode == 0, done.stderr
    given, out = (pl.read_csv(path, infer_schema=False) for path in (CASES, tmp_path / "out.csv"))
    assert out.columns == [*given.columns, "iv", "status"]
    assert out.select(given.columns).equals(given)
    for expected, iv, status in out.select("expected", "iv", "status").iter_rows():
        if expected[0].isdigit():
            assert (float(iv), status) == (pytest.approx(float(expected), rel=1e-12), "ok")
        else:
            assert (iv, status) == (None, expected)


def test_a_trade_log_keeps_its_order_and_its_own_volatilities(tmp_path):
    out = convert(
        tmp_path,
        "time,expiry,strike,type,spot,forward,rate,price,iv,status\n"
        "2030-01-02T00:00Z,2031-01-02T00:00Z,100,put,100,,0.05,6,0.5,filled\n"
        "2030-01-01T00:00Z,2031-01-01T00:00Z,100,call,90,101,0.05,8,0.5,filled\n",
    )
    terms = {"strike": 100, "years": 1, "rate": 0.05}
    assert out.columns[-4:] == ["input iv", "input status", "iv", "status"]
    expected = [
        implied_vol(6, is_call=False, spot=100, **terms),
        implied_vol(8, is_call=True, forward=101, **terms),
    ]
    assert out["iv"].to_list() == pytest.approx(expected, rel=1e-14)


def test_a_bad_cell_spoils_only_its_row(tmp_path):
    rows = ["call,5,0", "straddle,5,0", ",5,0", "call,cheap,0", "put,0.01,5", "put,5,"]
    lines = ["type,price,rate,spot,strike,years", *(f"{row},100,100,1" for row in rows)]
    out = convert(tmp_path, "\n".join(lines))
    invalid = "invalid value"
    assert out["status"].to_list() == ["ok", invalid, "missing value", invalid, invalid, "ok"]
    assert out["iv"].null_count() == 4


def test_a_file_that_is_mostly_unreadable_fails(tmp_path):
    with pytest.raises(InputError, match="1 of 1 rows cannot be read\\. At line 2, type: 'Kauf'"):
        convert(tmp_path, "type,price,spot,strike,years\nKauf,5,100,100,1")


def test_the_input_is_never_overwritten(cli, tmp_path):
    path = tmp_path / "prices.csv"
    path.write_bytes(CASES.read_bytes())
    assert cli("iv", path, "--out", path).returncode == 2
    assert path.read_bytes() == CASES.read_bytes()


def test_real_logs(real_data):
    txo = with_implied_vols(read_log(real_data / "trades/txo_2021-08.csv", kind=PRICES))
    assert (len(txo), txo["iv"].null_count()) == (19_437, 2)
    # The index is not the forward of these options, and no rate could make it so.
    assert (
        "off the spots" in read_log(real_data / "trades/cboe_vix_2016-06-01.csv", kind=PRICES).note
    )
