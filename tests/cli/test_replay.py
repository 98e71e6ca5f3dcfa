import json
import subprocess
import sys

import polars as pl
import pytest

import hedgerow
from hedgerow.replaying import resuming
from hedgerow.settings import Settings
from hedgerow_services.cli.main import main

ANSWERS = "student,question,correct\ns1,q1,1\ns2,q1,7\ns1,q2,\ns2,q2,0\n"


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds answers.csv; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "answers.csv").write_text(ANSWERS)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["hedgerow", "replay", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_loads_no_compiler_or_solver():
    command = [sys.executable, "-X", "importtime", "-m", "hedgerow_services", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "replay" in done.stdout
    assert not [
        name for name in ("numba", "cvxpy", "faust", "polars") if f" {name}\n" in done.stderr
    ]


def test_every_output(replay):
    status, out, _ = replay(
        "answers.csv --preset paper --json --out f.csv --rejects r.csv --weights w.parquet"
    )
    summary = json.loads(out)
    assert (status, summary["events"], summary["scored"], summary["rejected"]) == (0, 4, 2, 1)
    assert summary["mean_loss"] == pytest.approx(0.30103, abs=1e-5)
    forecasts = pl.read_csv("f.csv")
    assert forecasts.select("row", "student", "outcome").rows() == [
        (0, "s1", 1),
        (2, "s1", None),
        (3, "s2", 0),
    ]
    assert pl.read_csv("r.csv").select("row", "reason", "correct").rows() == [
        (1, "out of range", 7)
    ]
    assert "student s1 at 0.9" in pl.read_parquet("w.parquet")["expert"]


def test_the_table_shows_the_baselines(replay):
    status, out, _ = replay("answers.csv --preset paper")
    assert status == 0
    assert "2 scored, 1 rejected" in out
    assert "question mean" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv"),
        ("unknown.csv", "column"),
        ("wrong.csv --state new", "2 of 2 events were rejected"),
        ("answers.csv --state cut", "cut is damaged"),
        ("answers.csv --state flipped", "flipped is damaged"),
        ("answers.csv --state unknown.csv", "not a Hedgerow state file"),
        ("answers.csv --state good --set counts=tag", "made with counts=()"),
        ("answers.csv --set colour=red", "no setting 'colour'"),
        ("answers.csv --set diameters=2", "is for trades"),
        ("answers.csv --weights answers.csv", "is also an input"),
        ("answers.csv --weights nowhere/w.csv", "does not exist"),
        ("answers.csv --speed 2", "need --kafka"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_no_file(replay, tmp_path, arguments, cause):
    replay("answers.csv --preset paper --state good --out old.csv")
    good = (tmp_path / "good").read_bytes()
    (tmp_path / "cut").write_bytes(good[:-9])
    (tmp_path / "flipped").write_bytes(good[:500] + bytes([good[500] ^ 1]) + good[501:])
    (tmp_path / "unknown.csv").write_text("a,b\n1,2\n")
    (tmp_path / "wrong.csv").write_text("student,question,correct\ns,q,-1\ns,q,-2\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    status, out, errors = replay(f"{arguments} --preset paper --out old.csv")
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_two_replays_never_share_a_state(replay):
    with resuming("answers", Settings(preset="paper"), "state"):
        status, _, errors = replay("answers.csv --preset paper --state ./state")
        assert (status, "in use by another replay" in errors) == (2, True)
        with pytest.raises(hedgerow.InputError, match="in use by another replay"):
            hedgerow.replay("answers.csv", "paper", state="state")
    assert replay("answers.csv --preset paper --state state")[0] == 0


@pytest.mark.parametrize("source", ["-", "link.csv"])
def test_an_input_under_another_name_is_not_overwritten(replay, tmp_path, monkeypatch, source):
    path = tmp_path / "answers.csv"
    (tmp_path / "link.csv").hardlink_to(path)
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        status, _, errors = replay(f"{source} --preset paper --out answers.csv")
    assert (status, "is also an input" in errors, path.read_text()) == (2, True, ANSWERS)
