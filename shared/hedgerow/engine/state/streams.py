"""Moving some streams' rows between stores, whose other streams are left as they are."""

from collections.abc import Collection

import numpy as np

from hedgerow.engine.state.store import Store
from hedgerow.engine.state.table import Rows, Table


def reset_streams(store: Store, streams: np.ndarray) -> None:
    """Erase all that is known of the streams with these keys."""
    owners = _owners(store, streams)
    for table in store.everything().values():
        if table is not store.streams:
            table.erase(table.owned_by(owners))
    rows = store.streams.owned_by(owners)
    for rewound in store.on_rewind:
        for stream in store.streams.keys[rows].tolist():
            rewound(stream)
    store.streams.erase(rows)


def copy_streams(
    source: Store, target: Store, streams: np.ndarray, left_out: Collection[str] | None
) -> None:
    """Replace streams in `target` with those in `source`, in one pass over each.

    If their settings differ, name the tables that no longer apply in `left_out`. Then the streams'
    past is left out too, as is any table that `target` lacks.
    """
    for prepare in (*source.before_saving, *target.before_saving):
        prepare()
    reset_streams(target, streams)
    owners, whole = _owners(source, streams), left_out is None
    names = [n for n in source.tables if n in target.tables and n not in (left_out or ())]
    moves = {name: _places(source.tables[name], target.tables[name], owners) for name in names}

    def relink(records: np.ndarray, table: Table) -> None:
        for field, linked in table.links.items():
            records[field] = moves[linked][1][records[field]]

    for name, (rows, numbers) in moves.items():
        table, home = source.tables[name], target.tables[name]
        moved = table.take(rows)._replace(numbers=numbers[rows])
        relink(moved.records, table)
        _put(home, moved)
        if whole and table.journal and len(rows := table.journal.owned_by(owners)):
            home.grow_journal(0)
            assert home.journal
            copies = table.journal.take(rows)._replace(numbers=home.journal.free_rows(len(rows)))
            copies.records["row"] = numbers[copies.records["row"]]
            relink(copies.records["record"], table)
            _put(home.journal, copies)
    for stream in () if whole else streams.tolist():
        target.end_history(stream)
    for restored in target.on_restore:
        restored()


def _owners(store: Store, streams: np.ndarray) -> np.ndarray:
    return np.concatenate([streams, *map(store.owners_in, streams.tolist())])


def _places(table: Table, home: Table, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to copy, and for every row of `table` its number in `home`."""
    numbers = np.zeros(len(table.keys), np.int64)
    if table.shared:
        rows = table.used()
        numbers[rows] = home.find(table.keys[rows])
        rows = rows[numbers[rows] == 0]
    else:
        rows = table.owned_by(owners)
    numbers[rows] = home.free_rows(len(rows))
    return rows, numbers


def _put(table: Table, rows: Rows) -> None:
    table.put(rows)
    table.touch(rows.numbers)
