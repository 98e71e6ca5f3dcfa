import pandas as pd
import pytest

from hedgerow import InputError
from hedgerow.files import read_log

DATED = "date,a,b,outcome\n2024-01-01,1,2,1.5\n2024-01-02,2,3,2.5\n2024-01-03,1,1,1\n"
LABELLED = ",a,b,outcome\n0,1,2,1.5\n1,2,3,2.5\n2,1,1,1\n"
STREAMS = "stream,a,outcome\nnorth,1,2\nsouth,3,4\n"
ANSWERS = "student,question,correct\n7,q1,1\n8,q2,0\n"
QUOTES = "strike,type,bid,ask\n100,call,5,6\n110,call,1,2\n"


def below_header(text, row):
    return text.replace("\n", f"\n{row}\n", 1)


@pytest.mark.parametrize(
    ("clean", "untidy"),
    [
        (DATED, DATED + "Total,4,6,5\n"),
        (DATED, DATED + "\nAverage:,1.3,2,1.7\nSUM,4,6,5\n\nSource: our own records\n"),
        (DATED, below_header(DATED, "Total,4,6,5")),
        (DATED, below_header(DATED, "UTC,MWh,MWh,MWh")),
        (DATED, below_header(DATED, ",-,-,-")),
        (LABELLED, LABELLED + "Total,4,6,5\n"),
        (LABELLED, LABELLED.replace("\n2,", "\nJan Total,3,5,4\n2,") + "Grand Total,4,6,5\n"),
        (ANSWERS, ANSWERS + "Total,,1\n"),
        (ANSWERS, below_header(ANSWERS, "id,id,0/1")),
        (ANSWERS, ANSWERS.replace("\n8", "\n\ufeffstudent,question,correct\n8")),
        (QUOTES, f"```csv\n{QUOTES}```\n"),
        ("type,strike,bid,ask\nC,1,2,3\n", "type,strike,bid,ask\nC,1,2,3\nTotal,1,2,3\n"),
        (QUOTES, below_header(QUOTES, "$,,(USD),(USD)") + "(2 rows)\n"),
    ],
)
def test_what_is_not_data_is_left_out(save, clean, untidy):
    log, expected = read_log(save(untidy, "untidy.csv")), read_log(save(clean))
    assert log.events == expected.events
    assert log.cells().equals(expected.cells())


@pytest.mark.parametrize(
    "text",
    [
        below_header(ANSWERS, "ann,algebra,maybe"),
        below_header(DATED, "not,a,valid,row"),
        ANSWERS + "this line is junk\n",
        "question,student,correct\nmean,7,1\nmode,7,1\nmean,8,1\n",
        "stream,date,a,outcome\nnorth,2024-01-01,1,2\ntotal,2024-01-01,1,2\n",
        "skill,student,question,correct\nmode,7,1,1\nmean,8,2,1\n",
        "ticker,strike,type,bid,ask\nSPY,1,C,1,2\nALL,1,C,1,2\n",
        "a,outcome\n(1),(2)\n3,4\n",
    ],
)
def test_events_and_bad_rows_are_kept(save, text):
    assert read_log(save(text)).rows == text.count("\n") - 1


def test_a_total_that_could_be_a_stream_needs_a_choice(events):
    text = STREAMS + "Total,4,6\n"
    with pytest.raises(InputError, match="--assume footer=totals"):
        events(text)
    assert events(text, assume={"footer": "totals"}).equals(events(STREAMS))
    assert events(text, assume={"footer": "events"})["stream"][-1] == "Total"


def test_sums_with_no_label_are_not_learned(events):
    problems = events(DATED + ",4,6,5\n")["problem"].to_list()
    assert problems == [None, None, None, "outcome: '5' is the total of the rows above"]
    assert events(DATED + ",4,7,5\n")["problem"].count() == 0


def test_a_summary_row_of_pandas():
    frame = pd.DataFrame({"outcome": [1.0, 2, 4], "a": [1.5, 2, 3]})
    expected = read_log(frame).events
    frame.loc["mean"] = frame.mean()
    assert read_log(frame).events == expected


def test_a_row_of_units_can_say_percent(events):
    text = "time,expiry,strike,type,spot,iv,rate\n,,,,USD,%,%\n1,2,100,C,100,55,0.1\n"
    assert events(text)["iv", "rate"].row(0) == (0.55, 0.001)
