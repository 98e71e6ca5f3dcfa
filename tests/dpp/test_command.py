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
    assert "forward of 2530" in page.read_text()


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
    assert "P(S > 100): lower 0.5, upper 0.5" in done.stdout
    assert "bid of the 100 call: 8 -> 7" in done.stdout


def test_a_query_on_quotes_loads_neither_cvxpy_nor_numba():
    script = (
        "import sys; from hedgerow import dpp; dpp.read_chain(sys.argv[1]).ask('P(S > 2540)');"
        "assert not {'cvxpy', 'numba', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, TABLE_1]).returncode == 0
