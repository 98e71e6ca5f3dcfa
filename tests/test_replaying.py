import numpy as np
import polars as pl
import pytest
from benchmarks.peers import paper_loop

import hedgerow
from hedgerow.files import read_log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.settings import Settings
from hedgerow.simulation import simulate_answers, simulate_trades

STATICS = ["answers/statics_train.csv", "answers/statics_test.csv"]


@pytest.mark.parametrize(
    ("files", "scored", "loss", "naive", "naive_error"),
    [
        (["trades/txo_2021-08.csv"], 19_434, 7.692243e-06, 3.551466e-05, 0.001002494),
        (["trades/btc_2022-12.csv"], 13_210, 0.004890757, 0.007933008, 0.01170310),
        (STATICS, 189_297, 0.1971566, None, None),
        (["answers/spanish.csv"], 103_561, 0.2144346, None, None),
    ],
)
def test_the_paper_preset_gives_the_reference_losses(
    real_data, files, scored, loss, naive, naive_error
):
    summary = hedgerow.replay([real_data / file for file in files], "paper").summary
    assert summary["scored"] == scored
    assert summary["mean_loss"] == pytest.approx(loss, rel=5e-7)
    if naive:
        assert summary["baselines"]["naive"] == pytest.approx(naive, rel=5e-7)
        assert summary["baseline_absolute_errors"]["naive"] == pytest.approx(naive_error, rel=5e-7)


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_the_bound_holds_on_every_real_log(real_data, preset):
    for file in [*real_data.glob("trades/*"), *real_data.glob("answers/*")]:
        weights = hedgerow.replay(file, preset).weights
        assert (weights["regret"] <= weights["bound"] + 1e-9).all(), file.name


def test_the_paper_preset_is_the_plain_method():
    forecasts = hedgerow.replay(simulate_trades(3000, seed=4), "paper").forecasts
    plain = paper_loop(forecasts.select("expiry", "strike", "type", "outcome").rows())
    np.testing.assert_allclose(forecasts["forecast"].to_numpy(), plain, rtol=1e-10)


def test_strikes_that_never_repeat_find_their_neighbours_in_books_that_come_and_go():
    random, days = np.random.default_rng(2), np.linspace(0, 40, 4000)
    trades = {
        "time": 1.9e9 + 86400 * days,
        "expiry": 1.9e9 + 86400 * 4 * (days // 4 + random.integers(1, 4, len(days))),
        "strike": 100 * np.exp(random.normal(size=len(days)) ** 3 / 10),
        "iv": random.uniform(0.1, 0.9, len(days)),
    }
    log = read_log(pl.DataFrame(trades).with_columns(type=pl.lit("put"), forward=100.0))
    forecasts = replay_log(log, Pipeline("trades", Settings("paper")), batch_rows=50).forecasts
    plain = paper_loop(forecasts.select("expiry", "strike", "type", "outcome").rows())
    np.testing.assert_allclose(forecasts["forecast"].to_numpy(), plain, rtol=1e-10)


@pytest.mark.parametrize("simulate", [simulate_trades, simulate_answers])
def test_two_halves_give_what_the_whole_gives(simulate, tmp_path):
    log = simulate(3000, seed=1)
    halves = [hedgerow.replay(half, state=tmp_path / "state") for half in (log[:1400], log[1400:])]
    joined = pl.concat([half.forecasts["forecast"] for half in halves])
    assert joined.equals(hedgerow.replay(log).forecasts["forecast"])


@pytest.mark.parametrize("simulate", [simulate_trades, simulate_answers])
def test_a_list_of_dicts_is_a_log(simulate):
    log = simulate(200, seed=1)
    assert hedgerow.replay(log.to_dicts()).forecasts.equals(hedgerow.replay(log).forecasts)


def test_dicts_may_differ_in_their_keys():
    events = [{"advice": {"a": 1, "b": 3}, "outcome": 2, "stream": np.nan}, {"advice": {"b": 5}}]
    forecasts = hedgerow.replay(events).forecasts.select("stream", "forecast", "outcome")
    assert forecasts.rows() == [("default", 2, 2), ("default", 5, None)]


class Peeker(hedgerow.Expert):
    """Knows the simulated volatilities, which the events that it is shown do not hold."""

    name = "peeker"

    def __init__(self, outcomes):
        self.outcomes, self.learned = outcomes, []

    def predict(self, event):
        assert not {"price", "iv", "outcome", "reference"} & event.keys()
        return self.outcomes[len(self.learned)]

    def learn(self, event, outcome):
        self.learned.append(outcome)


def test_a_users_expert_joins_the_pool_and_can_take_it_over():
    log = simulate_trades(3000, seed=2)
    alone = hedgerow.replay(log)
    peeker = Peeker(alone.forecasts["outcome"].to_list())
    joined = hedgerow.replay(log, experts=[peeker], explain=True)
    assert peeker.learned == peeker.outcomes
    assert joined.weights["expert"][0] == "peeker"
    assert joined.forecasts["leaders"][-1][0]["expert"] == "peeker"
    assert joined.forecasts["loss"][1500:].mean() < 0.1 * alone.forecasts["loss"][1500:].mean()
