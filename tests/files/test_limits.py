import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from hedgerow import InputError
from hedgerow.files import limits

EXPANDS = "limit of 500 times its own size"
CAPPED = """
import resource, sys
import polars, pyarrow

# Each thread reserves memory of its own, which would count against the cap. So would the
# gigabyte that Arrow reserves on its first allocation, unless the cap is there already.
pyarrow.set_cpu_count(2)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from hedgerow import InputError
from hedgerow.files import read_log

for path in sys.argv[1:]:
    try:
        print(read_log(path).rows, "rows were read", flush=True)
    except InputError as error:
        print(error, flush=True)
"""


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, compression="zstd", store_schema=False)
    return buffer.getvalue()


def workbook(cells):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["outcome", "a"])
        for cell in cells:
            sheet.write(*cell)
    return buffer.getvalue()


def padded(book):
    buffer = io.BytesIO(book)
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * (limits.SMALL_BYTES + 1))
    return buffer.getvalue()


def files_and_causes():
    experts = [f"e{number}" for number in range(limits.MAX_COLUMNS - 1)]
    long = "x" * (limits.MAX_LINE + 1)
    yield f"outcome,a\n1,{long}\n", "line longer than the limit"
    yield f'{{"a": "{long}"}}\n', "line longer than the limit"
    yield f'[{{"a": "{long}"}}]', "object longer than the limit"
    yield "outcome" + ",a" * 3_000_000, "limit of 20,000 columns"
    yield "outcome,a\n1,2" + ",a" * 3_000_000, "1 rows were read"
    yield ",".join(["outcome", *experts]) + "\n1" * 15_000, "nearly all empty"
    yield "".join(f'{{"outcome": 1, "{name}": 1}}\n' for name in experts), "nearly all empty"
    yield "".join(f'{{"outcome": 1, "advice": {{"{e}": 1}}}}\n' for e in experts), "19999 rows"
    yield '{"a":' * 100_000 + "1" + "}" * 100_000, "nesting limit"
    yield '[{"a":' + "[" * 100_000, "nested deeper than the limit"
    yield gzip.compress(b"1,2\n" * (1 << 20)) * 1000, EXPANDS
    yield pa.compress(b"1,2\n" * (1 << 20), "zstd", asbytes=True) * 1000, EXPANDS
    yield gzip.compress(b"outcome,a") + gzip.compress(b"\n" * 10**6) * 51, "50,000,000 rows"
    zeros = np.zeros(100_000)
    text = pa.DictionaryArray.from_arrays(zeros.astype(np.int32), ["x" * 100_000])
    yield parquet(student=text, question=zeros, correct=zeros), EXPANDS
    tags = pa.ListArray.from_arrays([0, 10**7], np.zeros(10**7, np.int8))
    yield parquet(student=[1], question=[1], correct=[1], tags=tags), EXPANDS
    yield workbook([(1_000_000, 16_000, 1)]), "stray cell"
    yield workbook((row, 0, "x" * 32_000) for row in range(1, 3000)), EXPANDS
    yield padded(workbook([])), EXPANDS


def test_input_past_a_limit_is_refused_within_a_gigabyte(save, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    cases = [(save(file, str(n)), cause) for n, (file, cause) in enumerate(files_and_causes())]
    command = [sys.executable, "-c", CAPPED, *(path for path, _ in cases)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for (_, cause), line in zip(cases, done.stdout.splitlines(), strict=True):
        assert cause in line


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_ROWS", "3 rows"), ("MAX_CELLS", "3 cells"), ("MAX_BYTES", "MiB")]
)
@pytest.mark.parametrize(
    "content",
    [
        "outcome,a" + "\n1,2" * 4,
        '{"outcome": 1, "a": 2}\n' * 4,
        parquet(outcome=[1] * 4, a=[2] * 4),
    ],
    ids=["CSV", "JSON Lines", "Parquet"],
)
def test_the_limits_too_large_to_reach_in_a_test(monkeypatch, events, content, limit, cause):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match=f"limit of .*{cause}"):
        events(content)


def test_a_file_that_cannot_fit_in_memory_is_refused_before_it_is_loaded(monkeypatch, events):
    monkeypatch.setattr("resource.getrlimit", lambda _: (100, 100))
    for content in ("outcome,a" + "\n1,2" * 4, parquet(outcome=[1] * 4, a=[2] * 4)):
        with pytest.raises(InputError, match="not enough memory"):
            events(content)
