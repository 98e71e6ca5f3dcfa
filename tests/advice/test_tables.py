"""Tables as forecasters keep them, and the table of results."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from tests.advice.test_distributions import class_log, quantile_log
from typer.testing import CliRunner

import hedgerow
from hedgerow import InputError
from hedgerow.files import read_log
from hedgerow_services.cli.main import build_app

KEYS = ["time", "outcome_time", "series", "horizon"]
SATURDAY = date(2031, 1, 4)


@pytest.fixture
def wide():
    """Two series, forecast each week for the next three."""
    random = np.random.default_rng(0)
    truth = random.normal(50, 5, (23, 2))
    week, series, ahead = np.indices((20, 2, 3)).reshape(3, -1)
    outcomes = truth[week + ahead + 1, series]
    return pl.DataFrame(
        {
            "time": [SATURDAY + timedelta(7 * int(w)) for w in week],
            "outcome_time": [SATURDAY + timedelta(7 * int(w)) for w in week + ahead + 1],
            "series": np.array(["01", "02"])[series],
            "horizon": ahead + 1,
            "north": outcomes + random.normal(0, 1, 120),
            "south": outcomes + random.normal(0, 3, 120),
            "outcome": outcomes,
        }
    )


def longer(wide):
    return wide.unpivot(["north", "south"], index=[*KEYS, "outcome"], variable_name="expert")


def forecasts(*sources, **options):
    return hedgerow.replay(list(sources), **options).forecasts["forecast"].to_list()


def test_a_long_table_gives_what_a_wide_one_does(wide):
    expected, long = forecasts(wide), longer(wide)
    assert forecasts(long) == expected
    assert forecasts(long.rename({"expert": "Model", "value": "Prediction"})) == expected
    assert forecasts(pl.concat([long, long[:5]])) == expected
    assert forecasts(*long.partition_by("expert")) == expected


def test_experts_may_be_called_model_and_value(wide):
    renamed = wide.rename({"north": "model", "south": "value"})
    assert forecasts(renamed) == forecasts(wide)


def test_a_row_for_each_quantile_may_have_a_column_for_each_expert():
    long = quantile_log(20)
    assert forecasts(long.pivot("expert", values="value")) == forecasts(long)


def test_the_class_that_happened_may_be_marked_by_a_one():
    log = class_log(20)
    marked = log.with_columns(outcome=(pl.col("class") == pl.col("outcome")).cast(int))
    assert forecasts(marked) == forecasts(log)
    assert forecasts(log.drop("outcome"), log.select("time", "outcome").unique()) == forecasts(log)


def test_nixtla_frames_have_series_and_horizons(wide):
    names = {"series": "unique_id", "time": "cutoff", "outcome_time": "ds", "outcome": "y"}
    assert forecasts(wide.drop("horizon").rename(names).to_pandas()) == forecasts(wide)


@pytest.mark.parametrize("lacking", ["time", "outcome_time"])
def test_the_horizon_supplies_a_time_that_is_lacking(wide, lacking):
    assert forecasts(wide.drop(lacking)) == forecasts(wide)


def test_horizons_that_never_overlap_are_known_by_the_next_time(wide):
    daily = wide.filter(pl.col("time").rank("dense") % 3 == 1)
    assert forecasts(daily.drop("outcome_time")) == forecasts(
        daily.with_columns(outcome_time="time")
    )
    with pytest.raises(InputError, match="several steps ahead"):
        read_log(wide.drop("time", "outcome_time"))


@pytest.mark.parametrize("shape", [lambda wide: wide, longer], ids=["wide", "long"])
@pytest.mark.parametrize("name", ["outcome", "value", "observation", "sales"])
def test_outcomes_may_be_in_a_second_file(wide, shape, name):
    truth = wide.select("series", date="outcome_time", **{name: "outcome"}).unique()
    columns = {"outcome": "sales"} if name == "sales" else {}
    assert forecasts(truth, shape(wide).drop("outcome"), columns=columns) == forecasts(wide)


def test_outcomes_that_cannot_be_matched_are_refused(wide):
    advice, truth = wide.drop("outcome"), wide.select("series", "outcome_time", "outcome").unique()
    for sources, cause in [
        ([advice, advice], "forecasts but no outcomes"),
        ([advice, truth.drop("series")], "which series"),
        ([advice, truth, truth.with_columns(outcome=1.0)], "different outcomes for series"),
        ([advice, truth.with_columns(pl.col("series") + "0")], "no outcome has the series"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_log(sources)
    assert "6 events have no outcome" in read_log([advice, truth.sort("outcome_time")[:-4]]).note


def test_a_bad_row_spoils_only_itself_and_torn_outcomes_only_their_event(wide):
    long = longer(wide).with_columns(pl.col("value").cast(str))
    long[0, "value"], long[7, "outcome"] = "lots", 0.0
    result = hedgerow.replay(long)
    assert result.summary["scored"] == 119
    assert "'lots' is not a number" in result.rejects["detail"][0]
    assert "different outcomes" in result.rejects["detail"][1]


def test_a_hub_has_a_file_for_each_submission_and_one_of_truth(wide, tmp_path):
    levels = pl.DataFrame({"quantile": [0.1, 0.5, 0.9]})
    long = longer(wide).join(levels, how="cross").with_columns(pl.col("value") + pl.col("quantile"))
    # The first horizon is the week that ends on the reference date, and is not yet known.
    long = long.with_columns(pl.col("horizon") - 1, pl.col("time") + timedelta(7))
    for (time, model), rows in long.group_by("time", "expert"):
        rows = rows.select(
            "horizon",
            "value",
            reference_date="time",
            target=pl.lit("wk inc"),
            location="series",
            target_end_date="outcome_time",
            output_type=pl.lit("quantile"),
            output_type_id=pl.col("quantile").cast(str),
        )
        trend = rows[:1].with_columns(output_type=pl.lit("pmf"), output_type_id=pl.lit("stable"))
        pl.concat([rows, trend]).write_csv(tmp_path / f"{time}-{model}.csv")
    truth = wide.select(date="outcome_time", location="series", value="outcome", rate=0.5).unique()
    truth.write_csv(tmp_path / "truth.csv")

    result = hedgerow.replay(sorted(tmp_path.iterdir()))
    assert set(result.summary["experts"]) == {"north", "south"}
    expected = hedgerow.replay(long.with_columns(pl.col("outcome_time") + timedelta(1))).forecasts
    shown = ["time", "series", "horizon", "quantile", "forecast", "outcome"]
    ours, theirs = (rows.select(shown).sort(shown[:4]) for rows in (result.forecasts, expected))
    np.testing.assert_allclose(ours["forecast"], theirs["forecast"])
    assert ours.drop("forecast").equals(theirs.drop("forecast"))


def test_events_may_be_written_as_a_topic_takes_them(tmp_path):
    event = {"expert": ["a", "a"], "quantile": [0.1, 0.9], "value": [1, 3], "outcome": 2}
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(event)}\n" * 2)
    assert forecasts(tmp_path / "log.jsonl")[:2] == [1, 3]


def test_each_expert_is_scored_on_the_events_on_which_it_was_awake():
    events = [
        {"advice": {"a": 1, "b": 4, "c": 7}, "target": "x"},
        {"advice": {"a": 2, "b": 5}, "outcome": 2},
        {"target": "x", "outcome": 2},
    ]
    summary = hedgerow.replay(events).summary
    assert summary["baselines"] == {"average": 3.125, "median": 3.125}
    scores = {name: (s["events"], s["mean_loss"]) for name, s in summary["experts"].items()}
    assert scores == {"a": (2, 0.5), "b": (2, 6.5), "c": (1, 25)}
    assert summary["experts"]["c"]["ratio"] == 4 / 25


@pytest.mark.parametrize(("log", "level"), [(quantile_log, "quantile"), (class_log, "class")])
def test_the_command_shows_and_writes_distributions(log, level, tmp_path):
    log(30).with_columns(series=pl.lit("s"), horizon=1).write_csv(tmp_path / "log.csv")
    out, report = tmp_path / "out.csv", tmp_path / "report.html"
    arguments = ["replay", tmp_path / "log.csv", "--out", out, "--report", report, "--explain"]
    shown = (
        CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).output
    )
    assert "median" in shown
    assert "The best expert in hindsight is" in shown
    written = pl.read_csv(out)
    assert {"time", "series", "horizon", level, "forecast", "outcome"} <= {*written.columns}
    assert len(written) == 30 * written[level].n_unique()
    assert ("pinball" if level == "quantile" else "Brier") in report.read_text()


def test_both_times_count_a_spreadsheets_days_if_one_does():
    days = {"time": [42372.5, 42373.5], "outcome_time": [42372.5416666667, 42373.5416666667]}
    events = read_log(pl.DataFrame(days | {"a": [1.0, 2.0], "outcome": [1.5, 2.5]})).events
    assert [time.isoformat() for time in events["time"].to_pylist()] == [
        "2016-01-03T12:00:00+00:00",
        "2016-01-04T12:00:00+00:00",
    ]


def test_a_summary_has_the_same_bits_every_time():
    log = pl.DataFrame(np.random.default_rng(0).normal(size=(6000, 4)), ["a", "b", "c", "outcome"])
    assert len({json.dumps(hedgerow.replay(log).summary) for _ in range(10)}) == 1


@pytest.fixture(scope="module")
def walks():
    """Two random walks, forecast each day for the next three. Only a leak could beat `last`."""
    truth = np.random.default_rng(1).normal(0, 1, (2, 70)).cumsum(1) + 500
    series, day, ahead = np.indices((2, 60, 3)).reshape(3, -1) + np.array([[0], [1], [1]])
    times = {"time": day, "outcome_time": day + ahead}
    return pl.DataFrame(
        {name: [SATURDAY + timedelta(int(d)) for d in days] for name, days in times.items()}
        | {"series": series, "horizon": ahead, "outcome": truth[series, day + ahead]}
        | {"last": truth[series, day], "older": truth[series, day - 1]}
    )


def untimed(rows):
    return rows.drop("outcome_time")


A_MINUTE_APART = pl.col("time").cast(pl.Datetime) + pl.duration(minutes="series")
SPELLINGS = {
    **{
        name: lambda rows, name=name: untimed(rows).rename({"horizon": name})
        for name in ("h", "step", "lead", "lead_time")
    },
    "by the date aimed at": lambda rows: rows.drop("time").rename({"outcome_time": "date"}),
    "with a target": lambda rows: untimed(rows).with_columns(target=pl.lit("sales")),
    "series stamped apart": lambda rows: untimed(rows).with_columns(A_MINUTE_APART),
    "a file for each model": lambda rows: [rows.drop("last"), rows.drop("older")],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_no_spelling_lets_an_outcome_in_early(walks, name):
    ours, honest = (hedgerow.replay(each).summary for each in (SPELLINGS[name](walks), walks))
    assert ours["scored"] == honest["scored"]
    assert ours["mean_loss"] == pytest.approx(honest["mean_loss"], rel=0.02)


def test_dates_that_could_let_an_outcome_in_early_are_refused(walks):
    rows = walks.drop("horizon").rename({"outcome_time": "valid"})
    long = rows.unpivot(["last", "older"], index=rows.columns[:4], variable_name="model")
    for table in (long, rows.rename({"valid": "date"}), rows.rename({"valid": "target"})):
        with pytest.raises(InputError, match="outcome_time=NAME"):
            read_log(table)


def test_an_expert_may_be_called_h():
    votes = np.random.default_rng(0).integers(2, size=(9, 40))
    rows = pl.DataFrame(dict(zip([*"abcdefgh", "outcome"], votes, strict=True)))
    assert "h" in hedgerow.replay(rows.with_columns(time=pl.int_range(40) // 4)).summary["experts"]


def test_outcomes_that_say_when_they_were_known_meet_their_own_forecasts():
    days, values = [SATURDAY + timedelta(day) for day in range(15)], np.arange(12.0)
    advice = pl.DataFrame({"time": days[:12], "a": values + 0.1, "b": values - 0.1})
    outcomes = pl.DataFrame({"time": days[:12], "outcome_time": days[3:], "outcome": values})
    events = read_log([advice, outcomes]).events
    assert events["outcome"].to_pylist() == values.tolist()
    assert [time.date() for time in events["outcome_time"].to_pylist()] == days[3:]


def test_an_id_that_experts_share_tells_the_events_of_one_time_apart():
    rows = {"model": list("abab"), "value": [0.1, 0.2, 0.8, 0.9], "outcome": [0, 0, 1, 1]}
    games = pl.DataFrame(rows | {"time": SATURDAY, "id": [1, 1, 2, 2]})
    assert hedgerow.replay(games).forecasts["outcome"].to_list() == [0, 1]
    numbered = games.head(2).with_columns(id=pl.int_range(2))
    assert hedgerow.replay(numbered).summary["scored"] == 1


def test_a_class_is_known_when_its_number_is_saved_as_a_float(tmp_path):
    (tmp_path / "log.csv").write_text("time,expert,class,value,outcome\n1,a,0,.2,1.0\n1,a,1,.8,1.0")
    assert read_log(tmp_path / "log.csv").events["outcome_class"].to_pylist() == ["1"]
