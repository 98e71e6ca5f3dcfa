from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.files import read_log


def advice(**columns):
    size = len(next(iter(columns.values())))
    return pl.DataFrame({"outcome": ["1"] * size, "a": ["1"] * size} | columns)


def read(frame, **assume):
    return pl.DataFrame(read_log(frame, assume=assume).events).sort("row")


def trades(**columns):
    plain = {"time": "2024-03-01T10:00Z", "expiry": "2024-03-15T08:00Z", "strike": 60_000}
    return pl.DataFrame(plain | {"type": "call", "spot": 61_000} | columns)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,07,458", "2,447.25", "-"], [107458, 2447.25, None]),
        (["1.234", "0,5", "1.234,5"], [1234, 0.5, 1234.5]),
        (["(1.5)", "2-", "\u22123", "1 200", "1'200.5", "€4"], [-1.5, -2, -3, 1200, 1200.5, 4]),
        (["55.5%", "TRUE", " no ", "NaN", "#N/A", "1E-3 "], [0.555, 1, 0, None, None, 0.001]),
    ],
)
def test_numbers(cells, numbers):
    events = read(advice(outcome=cells))
    assert events["outcome"].to_list() == numbers
    assert events["problem"].count() == 0


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "inf", "1.2.3", "1,2,3", "%", "3 4"])
@pytest.mark.parametrize("column", ["outcome", "a"])
def test_an_unreadable_cell_is_neither_an_ask_nor_a_sleeper(column, cell):
    problems = read(advice(**{column: ["1.5", cell]}))["problem"]
    assert problems.to_list() == [None, f"{column}: '{cell}' is not a number"]


def test_a_row_longer_than_the_header_is_a_problem(events):
    assert events("a,outcome\n1,2\n1,200,3\n")["problem"].is_null().to_list() == [True, False]


def test_an_ambiguous_mark_needs_a_choice(events):
    for text in ('outcome,a\n"1,234",5\n', "outcome;a\n1.234;5\n"):
        with pytest.raises(InputError, match="--assume decimal="):
            events(text)
    for mark, number in (("point", 1234), ("comma", 1.234)):
        assert read(advice(outcome=["1,234"]), decimal=mark)["outcome"][0] == number


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T15:30:00Z",
        "2024-03-14 21:00:00+0530",
        "2024-03-14T10:30-05",
        "2024/03/14 15:30",
        "14/03/2024 15:30:00",
        "3/14/24 3:30 PM",
        "14.03.2024 15:30:00,000",
        "14-Mar-2024 15:30 UTC",
        "March 14th, 2024, 11:30 AM EDT",
        "Thu, 14 Mar 2024 15:30:00 GMT",
        "Mar 14 2024 @ 11:30 ET",
        "20240314T153000Z",
        "20240314153000",
        202403141530,
        "1710430200",
        "1710430200000",
        1710430200_000_000_000,
        45365.645833333336,
    ],
)
def test_times(cell):
    assert read(advice(time=[cell]))["time"][0] == datetime(2024, 3, 14, 15, 30, tzinfo=UTC)


def test_a_date_beside_a_time_of_day_in_a_zone():
    frame = advice(date=["2024-03-14", "2024-03-10"], time=["11:30:00", "02:30:00"])
    events = read(frame, zone="America/New_York")
    assert events["time"][0] == datetime(2024, 3, 14, 15, 30, tzinfo=UTC)
    assert "is not a time" in events["problem"][1]


@pytest.mark.parametrize("times", [["09:00", blank, None] for blank in (None, "", "NA")])
def test_a_date_with_no_time_of_day_is_not_learned_ahead_of_earlier_days(times):
    events = read(advice(date=["2024-03-14", "2024-03-16", None], time=times))
    assert events["problem"].to_list() == [None, "date: '2024-03-16' has no time of day", None]


@pytest.mark.parametrize(
    "cell", ["soon", "2024-02-30", "2024-03-14 25:00", "24-03-14T15:30:00Z x", "1e300", "Jun 24"]
)
def test_a_bad_time_spoils_only_its_row(cell):
    events = read(advice(time=["2024-03-14T15:30:00Z", cell, "2024-03-15", "2024-03-16"]))
    assert events["problem"].to_list() == [None, f"time: '{cell}' is not a time", None, None]


@pytest.mark.parametrize("cell", ["2024-03", "Mar 2024", "March-2024"])
def test_a_month_stands_for_its_first_day(cell):
    assert read(advice(date=[cell]))["time"][0] == datetime(2024, 3, 1, tzinfo=UTC)


def test_a_number_beside_a_date_is_a_time_of_day_or_else_asked_about():
    events = read(advice(date=[20240314, 20240315], time=[153000, 93000]))
    assert events["time"].dt.to_string("%d %H:%M").to_list() == ["14 15:30", "15 09:30"]
    with pytest.raises(InputError, match="--column time="):
        read(advice(date=[20240314, 20240315], time=[55870, 34200]))


def test_day_or_month_first_is_told_by_any_date_or_else_asked():
    assert read(trades(time="03/04/2024", expiry="04/19/2024", iv=0.5))["time"][0].month == 3
    with pytest.raises(InputError, match=r"03/04/2024.*--assume dates=day-first"):
        read(advice(time=["03/04/2024"]))
    assert read(advice(time=["03/04/2024"]), dates="day-first")["time"][0].month == 4


def test_an_expiry_needs_a_time_of_day_on_its_last_day():
    last_day = trades(expiry="2024-03-01", iv=0.5)
    with pytest.raises(InputError, match="--assume expiry-time="):
        read(last_day)
    events = read(last_day, zone="America/New_York", **{"expiry-time": "16:00"})
    assert events["expiry"][0] == datetime(2024, 3, 1, 21, tzinfo=UTC)


def test_percent_or_fraction():
    with pytest.raises(InputError, match="--assume iv=percent"):
        read(trades(iv=55))
    assert read(trades(iv=55), iv="percent")["iv"][0] == 0.55
    assert read(trades(iv="55%"), iv="percent")["iv"][0] == 0.55
    assert read(trades(**{"IV (%)": 55}))["iv"][0] == 0.55
    assert read(trades(iv=6), iv="fraction")["iv"][0] == 6


def test_rates_in_percent():
    with pytest.raises(InputError, match="--assume rates=percent"):
        read(trades(iv=0.5, rate=0.5))
    assert read(trades(iv=0.5, rate=0.5), rates="percent")["rate"][0] == 0.005
    assert read(trades(iv=0.5, rate=0.5), rates="fraction")["rate"][0] == 0.5


@pytest.mark.parametrize("named", [{}, {"underlying": "BTC"}])
def test_coin_or_cash(named):
    with pytest.raises(InputError, match="--assume prices=coin"):
        read(trades(price=0.05, **named))
    assert read(trades(price=0.05, **named), prices="coin")["price"][0] == 3050
    assert read(trades(price=0.05, **named), prices="cash")["price"][0] == 0.05
    assert read(trades(price=3050, **named))["price"][0] == 3050


@pytest.mark.parametrize(
    "assume", [{"zone": "Mars"}, {"iv": "big"}, {"encoding": "hex"}, {"x": "1"}]
)
def test_a_bad_assumption_is_named(assume):
    with pytest.raises(InputError, match="cannot assume"):
        read(advice(a=["1"]), **assume)


def test_names_stay_text_and_tags_split(events):
    read = events(
        "id,student,question,tags,correct\n"
        "NULL,007,1.0,a; b;a,1\n,7,1,22 33,0\n3,NA,1,\"['x y', 'z']\",\n4, 7 ,1,,Correct\n"
    )
    assert read["id"].to_list() == [None, None, "3", "4"]
    assert read["student"].to_list() == ["007", "7", "NA", "7"]
    assert read["question"][0] == "1.0"
    assert read["tags"].to_list() == [["a", "b"], ["22", "33"], ["x y", "z"], []]
    assert read["correct"].to_list() == [1, 0, None, 1]


CELLS = st.text("0123456789 .,:-+/%eTZ()[]ap", max_size=22) | st.text(max_size=5) | st.none()


@given(st.lists(st.tuples(*[CELLS] * 7), max_size=4))
def test_any_cells_give_events_or_a_clear_error(rows):
    names = ["time", "expiry", "strike", "type", "spot", "price", "strikes"]
    frame = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
    try:
        log = read_log(frame)
    except InputError as error:
        assert "--assume" in str(error)  # noqa: PT017
    else:
        log.events.validate(full=True)
        assert sorted(log.events["row"].to_pylist()) == list(range(log.rows))


@pytest.mark.parametrize(
    "spell",
    [lambda word: f"{word.title()}.", lambda word: "".join(chr(ord(c) + 0xFEE0) for c in word)],
)
def test_a_status_a_side_and_a_kind_are_spelled_as_freely_as_any_word(spell):
    def events(spell):
        rows = {"id": ["a", "b", "c", "a"], "kind": ["", "", "", spell("cancel")]}
        rows |= {"status": ["", spell("busted"), "", ""], "side": ["buy", "", spell("sell"), ""]}
        terms = {"time": "2024-03-14", "expiry": "2024-04-19", "strike": 100, "type": "call"}
        return read(pl.DataFrame(rows | terms | {"forward": 100, "iv": 0.5}))

    assert events(str)["id"].to_list() == ["a", "c", "a"]
    assert events(spell).equals(events(str))
