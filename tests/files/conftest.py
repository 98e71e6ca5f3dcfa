import polars as pl
import pytest

from hedgerow.files import read_log


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file."""

    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def events(save):
    """The events of a file with this content."""

    def read(content, name="log.csv", **options):
        return pl.DataFrame(read_log(save(content, name), **options).events)

    return read
