import polars as pl
import pyarrow as pa
import pytest

from hedgerow.domains import DOMAINS
from hedgerow.engine.decode import conform, decode_json
from hedgerow.errors import InputError


def test_advice_keeps_its_sleepers_and_tells_none_from_empty():
    records = [b'{"advice": {"a": 1, "b": null}}', b'{"outcome": 1}', b'{"advice": {}}', b"{"]
    batch = decode_json("advice", records)
    assert batch.schema == DOMAINS["advice"].schema
    given = [{"expert": "a", "value": 1.0}, {"expert": "b", "value": None}]
    assert batch["advice"].to_pylist() == [given, None, [], None]
    assert batch["problem"].is_valid().to_pylist() == [False, False, False, True]


@pytest.mark.parametrize("time", ['"2030-01-01T01:00"', '"2030-01-01T02:00+01:00"', "1893459600"])
def test_a_time_is_utc_unless_it_says_otherwise(time):
    batch = decode_json("advice", [b'{"time": %s}' % time.encode()])
    assert batch["time"].cast(pa.int64()).to_pylist() == [1_893_459_600_000_000]


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
def test_a_polars_frame_conforms_whatever_its_kind_of_text(text):
    frame = pl.DataFrame({"student": ["b", None, "a"], "tags": [["a"], ["b", "a"], None]})
    frame = frame.cast({"student": text, "tags": pl.List(text)})
    batch = conform("answers", pa.table(frame).combine_chunks().to_batches()[0])
    assert batch.select(frame.columns).to_pylist() == frame.to_dicts()


def test_epoch_milliseconds_in_a_batch_are_refused():
    with pytest.raises(InputError, match="row 1: `time` is '1893459600000'"):
        conform("advice", pa.record_batch({"time": [1893459600, 1893459600000]}))
