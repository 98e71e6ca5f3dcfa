"""All the state of one stage, as named parts that a file or a key-value server can hold."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt

from hedgerow.engine.state.table import Table
from hedgerow.errors import InputError


class Store:
    """A stage's tables. A part is one page of one table, named `table/page`."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}

    def table(self, name: str, dtype: npt.DTypeLike, labelled: bool = False) -> Table:
        """Declare a table. Its name and dtype are part of the stored format."""
        if name in self._tables:
            raise InputError(f"two families of experts keep their state under the name {name!r}")
        self._tables[name] = Table(np.dtype(dtype), labelled)
        return self._tables[name]

    def drop(self, owners: np.ndarray) -> None:
        """Erase all that is known of these books or students."""
        for table in self._tables.values():
            table.drop(owners)

    def snapshot(self) -> dict[str, bytes]:
        """Every part."""
        return {
            f"{name}/{number}": page
            for name, table in self._tables.items()
            for number, page in table.pages().items()
        }

    def changes(self) -> dict[str, bytes]:
        """The parts that changed since the last call. An empty part is to be deleted."""
        return {
            f"{name}/{number}": page
            for name, table in self._tables.items()
            for number, page in table.changes().items()
        }

    def restore(self, parts: Mapping[str, bytes]) -> None:
        """Load parts into a stage that has seen no event."""
        pages: dict[str, dict[int, bytes]] = {name: {} for name in self._tables}
        for part, page in parts.items():
            name, _, number = part.rpartition("/")
            if name not in pages:
                raise InputError(f"the stored state has a table {name!r} that these experts lack")
            pages[name][int(number)] = page
        for name, table in self._tables.items():
            table.restore(pages[name])
