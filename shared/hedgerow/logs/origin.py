"""Where a source's rows can be read again, so that a log need not keep them."""

from typing import NamedTuple

import numpy as np
import polars as pl

from hedgerow.logs.sheet import Sheet


class Origin(NamedTuple):
    name: str
    sheet: Sheet
    rows: int
    padding: np.ndarray
    """The places of the rows that have no number, such as blank ones."""

    def cells(self, rows: np.ndarray) -> pl.DataFrame:
        """The rows with these numbers, which are in order."""
        places = np.delete(np.arange(self.rows + len(self.padding)), self.padding)[rows]
        found = []
        for piece in self.sheet.read(range(len(self.sheet.names))):
            found.append(piece[places[places < len(piece)]])
            places = places[places >= len(piece)] - len(piece)
            if not len(places):
                break
        names: dict[str, None] = {}
        for name in self.sheet.names:
            while name in names:
                name += "_"
            names[name] = None
        cells = pl.concat(found)
        cells.columns = list(names)
        return cells
