import resource

import polars as pl
import pytest


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A small file whose names take 400 MB once they are read."""
    path = tmp_path_factory.mktemp("memory") / "large.csv.gz"
    names = pl.format("{}" + "x" * 200, pl.int_range(1_000_000))
    pl.select(student=names, question=names, correct=1).write_csv(path, compression="gzip")
    return path


def capped(mebibytes):
    return lambda: resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)


def test_a_file_that_does_not_fit_gets_one_line(cli, large, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("RUST_BACKTRACE", "1")
    done = cli("replay", large, preexec_fn=capped(700), timeout=120)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "not enough memory" in done.stderr


def test_a_watched_command_keeps_its_input_output_and_status(cli):
    quotes = "strike,type,bid,ask\n100,call,1,2\n110,call,5,6\n"
    done = cli("replay", "-", input=quotes)
    assert (done.returncode, "quotes cannot be replayed" in done.stderr) == (2, True)
    done = cli("dpp", "-", "--ask", "E(S)", input=quotes)
    assert (done.returncode, "--repair" in done.stdout) == (1, True), done.stderr
