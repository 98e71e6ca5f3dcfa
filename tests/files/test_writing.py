import csv
import os
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.atomic import replacing
from hedgerow.files import read_log, write_table, writing


@pytest.mark.parametrize("suffix", [".csv", ".PARQUET", ".jsonl"])
@given(numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_what_is_written_reads_back_the_same(tmp_path_factory, suffix, numbers):
    frame = pl.DataFrame({"correct": numbers}).with_columns(
        time=datetime(2024, 1, 2, 3, 4, 5, 678901, UTC),
        student=pl.lit("007"),
        question=pl.lit('a "b",\nc'),
        tags=["x,y", "z"],
    )
    path = tmp_path_factory.getbasetemp() / f"out{suffix}"
    write_table(frame.to_arrow(), path)
    stated = {"max_score": "1"}
    assert read_log(path, assume=stated).events == read_log(frame, assume=stated).events


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "@x", "-1+2", " =1", "\tx", "-2.5e-3", "a=b"]
    write_table(pl.DataFrame({"=name": texts, "n": -1.5}), tmp_path / "out.csv")
    names, numbers = zip(*csv.reader((tmp_path / "out.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "'-1+2", "' =1", "'\tx", "-2.5e-3", "a=b")
    assert set(numbers[1:]) == {"-1.5"}


def test_an_unknown_suffix_harms_nothing(save):
    path = save("precious", "out.txt")
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_table(pl.DataFrame({"a": [1]}), path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize("suffix", writing.SUFFIXES)
def test_a_table_written_in_pieces_is_the_same(suffix, tmp_path, monkeypatch):
    table = pl.DataFrame({"n": range(7), "name": [None] * 3 + ["=a"] * 4, "tags": [["t"]] * 7})
    read = pl.read_parquet if suffix == ".parquet" else Path.read_text
    writing.write_table(table.to_arrow(), tmp_path / f"whole{suffix}")
    monkeypatch.setattr(writing, "_PIECE_ROWS", 3)
    writing.write_table(table.to_arrow(), tmp_path / f"pieces{suffix}")
    assert str(read(tmp_path / f"pieces{suffix}")) == str(read(tmp_path / f"whole{suffix}"))


def test_a_pipe_with_no_name_is_written_to():
    out, into = os.pipe()
    with replacing(f"/dev/fd/{into}") as file:
        file.write(b"x")
    os.close(into)
    assert os.read(out, 9) == b"x"
    os.close(out)
