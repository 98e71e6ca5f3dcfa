import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.domains import DOMAINS
from hedgerow.files import read_log
from hedgerow.options.reading import PRICES


def answers(times):
    frame = pl.DataFrame({"time": pl.Series(times, dtype=pl.Int64)})
    return frame.with_columns(student=1, question=2, correct=1)


def order(sources):
    return read_log(sources).events["row"].to_pylist()


@given(st.lists(st.lists(st.integers(1, 6), max_size=6).map(sorted), min_size=1, max_size=3))
def test_several_files_merge_by_time_and_keep_their_ties(files):
    times = [time for file in files for time in file]
    assert order([answers(file) for file in files]) == sorted(
        range(len(times)), key=times.__getitem__
    )


def test_ties_in_a_file_with_the_newest_first_are_reversed():
    assert order(answers([9, 5, 5, 2])) == [3, 2, 1, 0]
    assert order(answers([9, 5, 5, 7])) == [1, 2, 3, 0]


def test_an_event_with_no_time_stays_behind_the_one_above():
    assert order(answers([5, None, 2, None, 7])) == [2, 3, 0, 1, 4]


def test_times_that_are_all_zero_are_no_times():
    assert read_log(answers([0, 0])).events["time"].null_count == 2


def test_cells_come_back_across_files_and_blank_rows(save):
    first, second = save("outcome,a\n\n1,x\n3,4\n"), save("a;outcome;b\n5;6;7\n", "2.csv")
    log = read_log([first, second])
    assert log.cells([2, 0]).rows() == [("6", "5", "7"), ("1", "x", None)]
    assert log.cells([]).is_empty()


def test_sources_may_hold_a_column_in_different_types():
    log = read_log(
        [answers([1]).with_columns(tags=pl.lit(tags)) for tags in ("a b", ["c"], "[1 2]")]
    )
    assert log.events["tags"].to_pylist() == [["a b"], ["c"], ["1", "2"]]
    assert len(log.cells()) == 3


def test_the_order_of_experts_columns_does_not_matter(events):
    read = events(",outcome,b,a,comment\n0,1,2,,fine\n1,,3,4,\n")
    assert read.equals(events("a,b,outcome\n,2,1\n4,3,\n"))
    assert read["advice"][0].to_list() == [{"expert": "b", "value": 2}]


def test_columns_can_be_chosen_and_left_out(events):
    text = "date,item,y,m1,m2,week\n2024-01-01,x,1,2,3,4\n"
    chosen = {"stream": "item", "outcome": "Y", "advice": "m1,m2", "date": ""}
    (event,) = events(text, columns=chosen).to_dicts()
    assert (event["stream"], event["outcome"], event["time"]) == ("x", 1, None)
    assert [pair["expert"] for pair in event["advice"]] == ["m1", "m2"]


@pytest.mark.parametrize("kind", DOMAINS)
def test_events_read_back_as_they_are(kind):
    rows = {
        "trades": {
            "time": 1,
            "expiry": 2,
            "strike": 3,
            "type": "put",
            "spot": 4,
            "kind": "smile",
            "strikes": [1, 2],
            "price": None,
        },
        "answers": {
            "student": "s",
            "question": "q",
            "correct": None,
            "questions": ["a"],
            "tags": ["t"],
        },
        "advice": {"outcome": 1, "advice": {"a": 2}},
        "quotes": {"strike": 1, "type": "call", "bid": 2, "ask": 3},
    }
    events = read_log(pl.DataFrame([rows[kind]])).events
    assert events.select(DOMAINS[kind].schema.names).schema == DOMAINS[kind].schema
    assert read_log(events).events == events
    assert read_log(events.slice(0, 0)).events.num_rows == 0


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("student,question", {}, "as answers it has no column for correct"),
        ("student,outcome,x", {}, "as answers it has no column for question"),
        ("time,expiry,strike,type,spot", {}, "as trades it has no column for price or iv"),
        ("strike,type,bid", {}, "as quotes it has no column for ask"),
        ("a,b", {}, "'a', 'b'.* are not those of trades"),
        ("outcome,a", {"outcome": "y"}, "no column 'y'"),
        ("outcome,a", {"outcom": "a"}, "no field 'outcom'"),
        ("outcome,a,a", {}, "two experts are called 'a'"),
        ("student,question,correct,Correct", {}, "two columns are called"),
        ("outcome", {}, "no column of advice"),
    ],
)
def test_a_mistake_in_the_columns_is_named(events, header, columns, message):
    with pytest.raises(InputError, match=message):
        events(header + "\n", columns=columns)


@pytest.mark.parametrize(
    ("text", "kind", "outcome"),
    [
        ("student,question\ns,q", "answers", "correct"),
        ("time,expiry,strike,type,spot\n1,2,3,C,4", "trades", "price"),
        ("time,a\n1,2", "advice", "outcome"),
    ],
)
def test_a_log_of_asks_must_be_said_to_have_no_outcome(save, text, kind, outcome):
    with pytest.raises(InputError, match=f"--column {outcome}= if every row|are not those of"):
        read_log(save(text))
    log = read_log(save(text), columns={outcome: ""})
    assert (log.kind, log.events[outcome].to_pylist()) == (kind, [None])


def test_files_of_two_kinds_are_not_one_log(save):
    with pytest.raises(InputError, match="it has advice, and the frame has answers"):
        read_log([answers([1]), save("outcome,a\n1,2\n")])


def test_prices_keep_their_order_and_have_years(events):
    text = "time,expiry,strike,type,spot,price,iv\n"
    text += "2023-01-01,2024-01-01,1,C,1,1,55\n2022-01-01,2024-01-01,1,P,1,1,55\n"
    assert events(text, kind=PRICES)["years"].to_list() == [1, 2]
    assert (
        events("type,price,spot,strike,years\nput,6,200,200,0.25\n", kind=PRICES)["years"][0]
        == 0.25
    )


@pytest.mark.parametrize(
    ("kinds", "faulty"),
    [(["", "forgett"], [False, True]), (["forget", "x"], [False, True]), (["quiz"], [False])],
)
def test_a_mistyped_kind_is_not_learned_as_an_event(save, kinds, faulty):
    text = "student,question,correct,kind\n" + "".join(f"s,q,1,{kind}\n" for kind in kinds)
    problems = read_log(save(text)).events["problem"].to_pylist()
    assert [bool(problem) for problem in problems] == faulty


def test_a_kind_that_gives_the_type_may_have_a_gap(save):
    row = "2030-01-02,2030-03-15,100,100,0.2"
    text = f"time,expiry,strike,forward,iv,kind\n{row},call\n{row},\n"
    assert not read_log(save(text)).events["problem"][0].as_py()


def test_dates_are_not_dropped_for_a_column_of_times_that_has_none():
    rows = pl.DataFrame({"date": ["2024-01-02", "2024-01-01"] * 3, "outcome": 1.0, "a": 1.0})
    assert order(rows.with_columns(time=pl.lit(None, pl.String))) == [1, 3, 5, 0, 2, 4]
    with pytest.raises(InputError, match="not a time of day"):
        read_log(rows.with_columns(time=pl.int_range(6) * 997 + 40_000))


def test_an_order_is_read_as_any_other_number():
    rows = pl.DataFrame({"seq": ["1,000.5", "999", "soon"], "outcome": 1.0, "a": 1.0})
    events = read_log(rows, columns={"order": "seq"}).events
    assert events["row"].to_pylist() == [1, 2, 0]
    assert "soon" in events["problem"][1].as_py()


def test_a_set_of_tags_is_a_list():
    log = read_log([{"student": "a", "question": "q", "correct": 1, "tags": {"y", "x"}}])
    assert log.events["tags"].to_pylist() == [["x", "y"]]


@pytest.mark.parametrize("name", ["mean_score", "meanScore", "Avg mark"])
def test_a_summary_beside_the_questions_is_none_of_them(name):
    marks = {"algebra": [1, 0], "geometry": [0, 0], "calculus": [1, 1], name: [0.67, 0.33]}
    log = read_log(pl.DataFrame({"student": ["a", "b"]} | marks))
    assert set(log.events["question"].to_pylist()) == marks.keys() - {name}
