import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.domains import DOMAINS
from hedgerow.files import read_log, unpacking

CLEAN = (
    "time,underlying,expiry,strike,type,price,forward\n"
    "2021-07-23T07:00:33Z,TXÖ,2021-08-18T05:30:00Z,16500,put,94.5,17412\n"
    "2021-07-23T07:00:40Z,TXÖ,2021-08-18T05:30:00Z,18100,call,61,17410.25\n"
)
HEADER, FIRST, SECOND = CLEAN.splitlines()
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True)


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(*contents):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for place, content in enumerate(contents):
                archive.writestr(f"{place}.csv", content)

    return written(write)


def workbook(**sheets):
    def write(buffer):
        with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for place, row in enumerate(rows):
                    sheet.write_row(place, 1, row)
                    if "#DIV/0!" in row:
                        sheet.write_formula(
                            place, 1 + row.index("#DIV/0!"), "=1/0", None, "#DIV/0!"
                        )

    return written(write)


WALL_ROWS = FRAME.with_columns(pl.col(pl.Datetime).dt.replace_time_zone(None)).rows()
SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "title": 'sep=,\nThe "time" report\n\nFrom,today\n' + CLEAN,
    "empty rows": f"{HEADER}\n\n{FIRST}\n,,,,,,\n  \n{SECOND}\n\n",
    "spaces and quotes": CLEAN.replace(",", ", ").replace("put", '"put"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other names": CLEAN.replace(
        HEADER, "Timestamp,Root,Expiration,Strike Price,C/P,PRICE,Forward"
    ),
    "other words": CLEAN.replace("put", "PE").replace("call", " C"),
    "thousands": CLEAN.replace("16500", '"16,500"').replace("17410.25", '"$17,410.25"'),
    "a stray quote": f'{HEADER},note\n{FIRST},5" nail\n{SECOND},\n',
    "a wrapped name": CLEAN.replace("strike", '"Strike\nPrice"'),
    "bare quotes between tabs": f'{HEADER},note\n{FIRST},"5\n{SECOND},"a" b\n'.replace(",", "\t"),
    "a ticker in two cases": CLEAN.replace("TXÖ", "txö", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "Parquet": written(FRAME.write_parquet),
    "categories": written(FRAME.cast({"type": pl.Categorical}).write_parquet),
    "gzipped Parquet": gzip.compress(written(FRAME.write_parquet)),
    "JSON Lines": FRAME.write_ndjson(),
    "JSON array": json.dumps(json.loads(FRAME.write_json()), indent=2),
    "Deribit's replies": "\n".join(
        f'{{"jsonrpc": "2.0", "result": {{"trades": [{line}]}}}}'
        for line in FRAME.write_ndjson().splitlines()
    ),
    "an indented reply": json.dumps(
        {"jsonrpc": "2.0", "result": json.loads(FRAME.write_json())}, indent=2
    ),
    "xlsx": workbook(notes=[["none"]], log=[["A title"], [], FRAME.columns, *WALL_ROWS]),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(save, variant):
    log = read_log(save(SAME[variant], "any name"))
    assert log.events.schema == DOMAINS["trades"].schema
    assert log.events == read_log(save(CLEAN)).events
    assert log.rows == len(log.cells()) == 2


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.to_arrow(),
        FRAME.to_pandas().set_index("time"),
        FRAME.with_columns(
            pl.col("type", "underlying").cast(pl.Categorical),
            pl.col("time").dt.convert_time_zone("Asia/Taipei").dt.cast_time_unit("ns"),
        ),
    ],
)
def test_frames_read_like_files(save, frame):
    assert read_log(frame).events == read_log(save(CLEAN)).events


def test_pandas_columns_of_mixed_types_and_floats_for_whole_numbers():
    frame = pd.DataFrame({"student": [7, "007"], "question": [1.0, None], "correct": [True, "x"]})
    events = read_log(frame).events.to_pydict()
    assert (events["student"], events["question"]) == (["7", "007"], ["1", None])
    assert events["correct"] == [1, None]
    assert events["problem"] == [None, "correct: 'x' is not a number"]


def test_standard_input(monkeypatch, save):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    log = read_log("-")
    assert log.events == read_log(save(CLEAN)).events
    assert log.cells([1, 0, 1])["price"].to_list() == ["61", "94.5", "61"]


def test_another_encoding_is_named_and_never_guessed(events):
    with pytest.raises(InputError, match="--assume encoding=cp1252"):
        events(CLEAN.encode("cp1252"))
    assert events(CLEAN.encode("cp1252"), assume={"encoding": "cp1252"}).equals(events(CLEAN))


def test_a_bad_line_of_json_spoils_only_itself(events):
    lines = [
        '{"outcome": 1, "advice": {"a": 2, "b": NaN}}',
        '{"outc',
        '{"outcome": "3", "advice": {"b": 4}}',
    ]
    read = events("\n".join(lines))
    assert read["outcome"].to_list() == [1, None, 3]
    assert read["problem"].is_null().to_list() == [True, False, True]
    assert [[pair["expert"] for pair in row] for row in read["advice"]] == [["a"], [], ["b"]]


ADVICE = [{"b": 2.5, "a": 1.0}, {}, {"c": 3.0, "a": None}]
OUTCOMES = {"outcome": [1, 2, 3]}


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        (
            "".join(
                json.dumps({"outcome": n + 1, "advice": a}) + "\n" for n, a in enumerate(ADVICE)
            ),
            {},
        ),
        (json.dumps([{"outcome": n + 1, "y": a} for n, a in enumerate(ADVICE)]), {"advice": "y"}),
        (pd.DataFrame(OUTCOMES | {"advice": ADVICE}), {}),
        (pa.table(OUTCOMES | {"advice": pa.array(ADVICE)}), {}),
        (pa.table(OUTCOMES | {"advice": pa.array(ADVICE, pa.map_(pa.utf8(), pa.float64()))}), {}),
    ],
    ids=["JSON Lines", "another key", "dicts", "struct", "map"],
)
def test_a_mapping_of_advice_reads_like_columns(save, source, columns):
    source = save(source, "advice") if isinstance(source, str) else source
    wide = save("outcome,a,b,c\n1,1,2.5,\n2,,,\n3,,,3\n")
    assert read_log(source, columns=columns).events == read_log(wide).events
    if not columns:
        chosen = {"advice": "c,a"}
        assert read_log(source, columns=chosen).events == read_log(wide, columns=chosen).events


def test_bad_advice_in_a_mapping_spoils_its_row(events):
    values = ['{"a": "0.5"}', '{"a": "x"}', '{"a": Infinity}', "[1]", '{"a": "NA"}']
    read = events("\n".join(f'{{"outcome": 1, "advice": {value}}}' for value in values))
    assert read["problem"].is_null().to_list() == [True, False, False, False, True]
    assert read["advice"].list.len().to_list() == [1, 0, 0, 0, 0]


@given(st.lists(st.text('aé𐀀",\n', max_size=4), min_size=1, max_size=25), st.booleans())
def test_where_blocks_are_cut_does_not_matter(tmp_path_factory, middles, stray):
    students = [f"<{middle}>" for middle in middles]
    path = tmp_path_factory.getbasetemp() / "cut.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["student", "question", "correct"], *([s, 1, 1] for s in students)]
        )
        file.write('5" nail,1,1' * stray)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(unpacking, "BLOCK", 64)
        log = read_log(path)
        assert log.events["student"].to_pylist() == students + ['5" nail'] * stray
        assert log.cells([len(students) - 1])["student"][0] == students[-1]


def test_a_workbook_keeps_its_errors_and_its_digits(events):
    day = datetime(2024, 1, 2)
    rows = [["date", "outcome", "a"], [day, "#DIV/0!", "n/a"], [day, 1, 1 / 3]]
    read = events(workbook(log=rows))
    assert read["problem"].to_list() == ["outcome: '#ERROR!' is not a number", None]
    assert read["advice"][1][0]["value"] == 1 / 3
    assert events(workbook(log=[rows[0], [day, 1, "n/a"], rows[2]]))["problem"].count() == 0


def test_two_sheets_of_events_need_a_choice(events):
    book = workbook(a=[["outcome", "x"], [1, 2]], b=[["outcome", "x"], [3, 4]])
    with pytest.raises(InputError, match="--assume sheet=NAME"):
        events(book)
    assert events(book, assume={"sheet": "b"})["outcome"].to_list() == [3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\x89PNG\r\n\0\0\0", "it is not CSV"),
        (SAME["gzip"][:40], "ended before"),
        (SAME["Parquet"][:200], "cannot read"),
        (SAME["xlsx"][:2000], "not a zip file"),
        (zipped(CLEAN, CLEAN), "holds 2 files"),
        (f'{HEADER}\n"{FIRST}\n{SECOND}\n', "quotation mark on line 2"),
        (CLEAN.encode("utf-16-le"), "--assume encoding=utf-16-le"),
        ("{}\n{}\n", "no line of it"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unusable_file_gets_one_line_that_names_it(events, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        events(content)
    assert "log.csv" in str(error.value)
    assert "\n" not in str(error.value)


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_log(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="it is a folder"):
        read_log(tmp_path)
