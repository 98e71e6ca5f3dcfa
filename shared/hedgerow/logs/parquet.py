"""Parquet files."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl
from pyarrow.parquet import FileMetaData, read_metadata

from hedgerow.logs import limits
from hedgerow.logs.sheet import Sheet
from hedgerow.logs.unpacking import PlainFile

_CELLS_AT_ONCE = 20_000_000


def parquet_sheet(file: PlainFile) -> Sheet:
    """A field of a struct column becomes the column `struct.field`."""
    metadata = read_metadata(file.path)
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    sizes = _unpacked_sizes(metadata)
    scan = pl.scan_parquet(file.path, glob=False).unnest(pl.selectors.struct(), separator=".")
    names = scan.collect_schema().names()

    def read(places: Sequence[int]) -> Iterator[pl.DataFrame]:
        room, step = limits.room_for(file.packed_size), _CELLS_AT_ONCE // len(places)
        limits.check_size(sum(sizes[top] for top in {_top(names[at]) for at in places}), room)
        wanted, text = scan.select(pl.nth(places)), 0
        for first in range(0, max(metadata.num_rows, 1), step):
            piece = wanted.slice(first, step).collect()
            text += sum(map(_text_bytes, piece))
            limits.check_size(text, room)
            piece.columns = list(map(str, places))
            yield piece

    return Sheet(names, metadata.num_rows, read)


def _unpacked_sizes(metadata: FileMetaData) -> Counter[str]:
    """The bytes of each outermost column, with at least eight for each value."""
    sizes: Counter[str] = Counter()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            size = max(chunk.total_uncompressed_size, 8 * chunk.num_values)
            sizes[_top(chunk.path_in_schema)] += size
    return sizes


def _top(path: str) -> str:
    return path.partition(".")[0]


def _text_bytes(column: pl.Series) -> int:
    """Parquet and Polars keep one copy of a repeated text, but the events will have them all."""
    dtype = column.dtype
    if dtype in (pl.Categorical, pl.Enum):
        return int(column.cat.len_bytes().cast(pl.Int64).sum())
    if dtype in (pl.String, pl.Binary):
        return int(column.cast(pl.Binary).bin.size().cast(pl.Int64).sum())
    if dtype == pl.Struct:
        return sum(map(_text_bytes, column.struct.unnest()))
    if dtype == pl.Map:
        return _text_bytes(column.map.entries())
    return _text_bytes(column.explode()) if dtype.is_nested() else 0
