from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.optimize import nnls
from tests.reports.reported import reported, watched

from hedgerow.reports import history as history_module
from hedgerow.reports.experts import passed_down
from hedgerow.reports.mixture import best_mixture
from hedgerow.reports.replays import write_report
from hedgerow.simulation import simulate_answers, simulate_trades

TRADES, ANSWERS = simulate_trades(40), simulate_answers(40)
PAIR = {"a": [1.0, 2.0], "b": [None, 2.0]}
AWKWARD = {
    "one trade": TRADES[:1],
    "one contract": pl.concat([TRADES[:1]] * 3),
    "asks for trades": TRADES.with_columns(price=pl.lit(None, pl.Float64)),
    "one answer": ANSWERS[:1],
    "no tags": ANSWERS.drop("tags"),
    "two courses": ANSWERS.with_columns(course=pl.int_range(40) % 2),
    "all forgotten": pl.DataFrame(
        {"student": "s", "question": ["q", None], "correct": [1, None], "kind": [None, "forget"]}
    ),
    "no loss": pl.DataFrame(PAIR | {"outcome": [1.0, 2.0]}),
    "nobody awake": pl.DataFrame({"a": [1.0, None], "outcome": [None, 1.0]}),
    "late outcomes": pl.DataFrame(
        PAIR | {"time": [2e9, 2e9 + 1], "outcome_time": 2e9 + 5, "outcome": 3.0}
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_an_awkward_log_gets_a_report(name, tmp_path):
    replay = reported(AWKWARD[name], tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text().partition("<script>")[0]
    assert ("No event was scored." in text) == (replay.summary["scored"] == 0)
    assert " nan" not in text


def test_the_smile_is_of_a_book_that_is_still_open(tmp_path):
    first = TRADES[:1].with_columns(iv=0.2)
    later = first.with_columns(pl.col("time", "expiry") + timedelta(days=400))
    reported(pl.concat([first] * 5 + [later] * 2), tmp_path / "r.html")
    assert f"{later['expiry'][0]:%Y-%m-%d}, after its last" in (tmp_path / "r.html").read_text()


def test_a_report_leaves_the_state_as_it_was(tmp_path):
    replay, history = watched(TRADES, "default")
    before = [stage.state.snapshot() for stage in replay.pipeline.stages]
    write_report(replay, history, tmp_path / "r.html")
    assert [stage.state.snapshot() for stage in replay.pipeline.stages] == before


def test_the_last_checkpoint_is_the_worst_regret_in_the_weights():
    replay, history = watched(simulate_answers(500))
    worst = replay.weights.sort("regret").row(-1, named=True)
    assert history.checkpoints[-1] == (500, worst["regret"], worst["bound"])


def test_each_piece_of_advice_is_put_down_to_its_role():
    _, history = watched(simulate_answers(200), counts="tag")
    sample = history.sample()
    assert np.count_nonzero(sample.roles == history.roles["student", "at 0.3"]) == 200
    assert set(sample.advice[sample.roles == history.roles["question", "at 0.7"]]) == {0.7}


def test_the_sample_is_bounded_and_even(monkeypatch):
    monkeypatch.setattr(history_module, "SAMPLE_ADVICE", 18 * 500)
    places = watched(simulate_answers(10_000))[1].sample().places
    assert 400 < len(places) < 600
    assert 4500 < places.mean() < 5500


def test_the_sample_stays_bounded_when_experts_join_late(monkeypatch):
    monkeypatch.setattr(history_module, "SAMPLE_ADVICE", 5000)
    late = {f"e{k}": [None] * 1000 + [float(k)] * 1000 for k in range(50)}
    sample = watched(pl.DataFrame({"first": 0.5, **late, "outcome": 1.0}))[1].sample()
    assert 3000 < len(sample.advice) == sample.counts.sum() < 7000
    assert 800 < sample.places.mean() < 1200


@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_the_best_mixture_is_that_of_constrained_least_squares(scale):
    rng = np.random.default_rng(0)
    advice = rng.normal(size=(300, 4))
    outcomes = advice @ [0.7, 0.4, -0.2, 0.1] + rng.normal(0, 0.1, 300)
    # A heavy extra row makes the weights sum to 1.
    expected, _ = nnls(np.vstack([advice, np.full(4, 1e6)]), np.append(outcomes, 1e6))
    columns = {**dict(zip("abcd", advice.T * scale, strict=True)), "outcome": outcomes * scale}
    replay, history = watched(pl.DataFrame(columns))
    weights, loss = best_mixture(replay.game, history.sample().steps(), 4)
    assert weights == pytest.approx(expected, abs=1e-3)
    assert loss == pytest.approx(np.mean((advice @ expected - outcomes) ** 2) * scale**2, rel=1e-5)


def test_the_best_mixture_trusts_a_specialist_only_while_it_is_awake():
    log = pl.DataFrame({"always": 0.0, "specialist": [1.0, None] * 20, "outcome": [1.0, 0.0] * 20})
    replay, history = watched(log)
    weights, loss = best_mixture(replay.game, history.sample().steps(), 2)
    assert weights[history.roles["", "specialist"]] > 0.999
    assert loss < 1e-6


def test_a_log_that_ends_in_a_long_run_of_asks_has_no_book_to_draw(monkeypatch, tmp_path):
    monkeypatch.setattr("hedgerow.options.report.LATEST", 5)
    log = TRADES.with_columns(price=pl.when(pl.int_range(40) < 30).then("price"))
    reported(log, tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    assert "Cumulative adjusted loss" in text
    assert "Volatility against strike" not in text


def test_a_mixers_weight_goes_to_the_experts_that_it_mixes():
    a, b, c = np.random.default_rng(0).random((3, 200))
    mixed = 0.7 * a + 0.3 * b
    log = pl.DataFrame({"a": a, "b": b, "c": c, "mixed": mixed, "outcome": mixed})
    replay, history = watched(log)
    sample = history.sample()
    mixes = np.array([role.member == "mixed" for role in history.roles])
    sample = sample._replace(shares=mixes[sample.roles].astype(float))
    shares = np.bincount(sample.roles, passed_down(replay.game, sample, mixes)) / 200
    assert shares == pytest.approx([0.7, 0.3, 0, 0], abs=1e-3)
