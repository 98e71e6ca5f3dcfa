import json
import subprocess
import sys

import pytest
from tests.dpp.checks import TABLE_1


def test_json_and_report(cli, tmp_path):
    page = tmp_path / "figure.html"
    done = cli(
        "dpp",
        TABLE_1,
        "--ask",
        "P(S > 2540)",
        "E(S | S > 2700)",
        "--json",
        "--report",
        page,
        "--forward",
        2530,
    )
    assert (done.returncode, done.stderr) == (0, "")
    first, second = json.loads(done.stdout)["answers"]
    assert (first["lower"], first["upper"]) == pytest.approx((0.46, 0.64))
    assert (first["query"], first["status"]) == ("P(S > 2540)", "exact")
    assert (second["upper"], second["status"]) == (None, "unbounded")
    assert first["lower"] < first["estimate"] < first["upper"]
    assert "forward of 2530" in page.read_text()
    assert "The hedge for the upper P(S &gt; 2540)" in page.read_text()


def test_a_program_s_bounds_are_printed_outward(cli, tmp_path):
    program = tmp_path / "third.dpp"
    program.write_text("var x in [0, 1]\nE(x) = 2/3\n")
    done = cli("dpp", program, "--ask", "E(x)")
    assert (
        done.stdout == "E(x): lower 0.6666666666, upper 0.6666666667  (exact: piecewise linear)\n"
    )
    done = cli("dpp", program, "--ask", "E(y)")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("hedgerow: query 'E(y)', column 3: y is not a declared variable")


def test_arbitrage_is_status_1_until_repaired(cli, tmp_path):
    table = tmp_path / "quotes.csv"
    table.write_text("strike,type,bid,ask\n90,call,11.9,12\n100,call,8,8.1\n110,call,1.9,2\n")
    done = cli("dpp", table, "--ask", "E(S)", "--json")
    assert done.returncode == 1
    assert list(json.loads(done.stdout)) == ["sure_loss"]
    assert json.loads(done.stdout)["sure_loss"]["profit"] == 1
    done = cli("dpp", table, "--repair")
    assert done.returncode == 0
    assert "P(S > 100): lower 0" in done.stdout
    assert "(repaired: piecewise linear)" in done.stdout
    assert "Set aside:\n  90 call: bid 11.9, ask 12\n" in done.stdout


def test_an_arbitrage_replaces_an_older_report(cli, tmp_path):
    table, page = tmp_path / "quotes.csv", tmp_path / "page.html"
    table.write_text(
        "quote_date,expire_date,c_bid,c_ask,strike,p_bid,p_ask\n"
        "2031-03-03,2031-04-18,40.00,40.10,60,0,0.01\n2031-03-03,2031-04-18,2.75,2.80,100,3.70,3.75\n"
    )
    page.write_text("older")
    done = cli("dpp", table, "--report", page)
    assert done.returncode == 1
    assert "--assume style=american" in done.stdout
    assert "This portfolio gains at least 0.787" in page.read_text()
    assert cli("dpp", table, "--assume", "style=american").returncode == 0


def test_two_files_two_expiries_and_a_view(cli, tmp_path):
    files = tmp_path / "near (1).csv", tmp_path / "far.csv"
    for file, row in zip(files, ("02-01,100,call,4,4.2", "03-01,100,call,6,6.3"), strict=True):
        file.write_text(f"time,expiry,strike,type,bid,ask\n2031-01-01,2031-{row}\n")
    both = "--expiry", "2031-02-01", "--expiry", "2031-03-01"
    query, view = "E(max(S2 - 100, 0) - max(S1 - 100, 0))", "E(max(S1 - 100, 0)) >= 4.1"
    done = cli("dpp", *files, query, *both, "--rate", 0, "--with", view, "--json", check=True)
    (answer,) = json.loads(done.stdout)["answers"]
    assert (answer["lower"], answer["upper"]) == pytest.approx((1.8, 2.2), abs=1e-3)
    assert f"Your view: {view}" in answer["assumptions"]
    done = cli("dpp", *files, *both, "--ask", "P(S > 100)")
    assert "declared: S1, S2" in done.stderr


def test_a_query_on_quotes_loads_neither_cvxpy_nor_numba():
    script = (
        "import sys; from hedgerow import dpp; dpp.read_chain(sys.argv[1]).ask('P(S > 2540)');"
        "assert not {'cvxpy', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, TABLE_1]).returncode == 0


def test_the_hedge_of_a_quantile_speaks_of_no_claim(cli):
    printed = cli("dpp", TABLE_1, "Q(S, 0.5)").stdout
    assert "To bound the probability" in printed
    assert "claim" not in printed
