import polars as pl

from hedgerow.options.simulation import Market, simulate_trades


def test_trades_and_quotes_give_a_surface_with_bounds_and_a_report(cli, tmp_path):
    trades = simulate_trades(300, strikes=9)
    trades.write_csv(tmp_path / "trades.csv")
    Market(strikes=9).quotes(trades["time"][0].timestamp()).write_csv(tmp_path / "quotes.csv")
    files, out = (tmp_path / "quotes.csv", tmp_path / "trades.csv"), tmp_path / "out.csv"
    options = "--time", trades["time"][50].isoformat(), "--dividends", "2040-01-01=1", "--bounds"
    done = cli("surface", *files, "--out", out, "--report", tmp_path / "r.html", *options)
    assert done.returncode == 0, done.stderr
    surface = pl.read_csv(out)
    assert len(surface) == 2 * 9 * surface["expiry"].n_unique() > 18
    assert surface["observations"].max() < 18 + 51
    assert (surface["lower"] <= surface["upper"]).all()
    assert "proved by the quotes" in (tmp_path / "r.html").read_text()

    done = cli("surface", *files, "--out", out, "--underlying", "SPX")
    assert (done.returncode, "only SIM1" in done.stderr) == (2, True)
