"""Where a source's rows can be read again, so that a log need not keep them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.logs.sheet import Sheet

_CELLS_AT_ONCE = 10_000_000


class Origin(NamedTuple):
    name: str
    sheet: Sheet
    rows: int
    padding: np.ndarray
    """The places of the blank rows, which have no number."""

    def cells(self, rows: np.ndarray) -> pl.DataFrame:
        places = np.delete(np.arange(self.rows + len(self.padding)), self.padding)[rows]
        width, step = len(self.sheet.names), max(1, _CELLS_AT_ONCE // max(self.rows, 1))
        columns = [
            column
            for start in range(0, width, step)
            for column in self.sheet.read(range(start, min(start + step, width)))[places]
        ]
        named: dict[str, pl.Series] = {}
        for name, column in zip(self.sheet.names, columns, strict=True):
            while name in named:
                name += "_"
            named[name] = column
        return pl.DataFrame(named)
