import csv
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow import InputError
from hedgerow.logs import read_log, write_table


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
    assert read_log(path).events == read_log(frame).events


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
