"""Tables as kernels use them: finding a key's record, adding one, and undoing a write.

An open-addressing hash index leads from keys to rows. Each row is stamped with the epoch in which
it was last written. Its first write in a later epoch copies it to the table's journal, so that a
stream can go back to the start of an epoch. Writes in epoch 0 cannot be undone.
"""

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.native import (
    BUFFER,
    BYTE,
    Record,
    address_of,
    append_bytes,
    array_at,
    copy,
    extend,
    handle,
    invoke,
    items,
    prefetch,
    record_at,
    structure,
    truncate,
)

BLANK = 0
"""The row of every unknown key. It stays all zeros, so zeros must mean "nothing seen yet"."""

FREE = np.uint64(0)
# Marks row 0, rows that have no key, and the later rows of a block whose first row holds the key.
TAKEN = np.uint64(1)
_KEYED = np.uint64(1 << 63)
# The epoch of writes that are about to be undone, and the stamp of a row before it existed.
TRIAL, _UNBORN = 2**32 - 1, 2**32 - 2

HEADER = np.dtype([("key", "u8"), ("epoch", "u4")])
SPAN = structure(start="i8", size="i8")
"""Where a row's label is in its store's heap."""
ENTRY = structure(row="i8", stream="u8", epoch="u4", before="u4")
"""What a journal holds in front of each copy: when it was made, and the row's stamp until then."""
TRIED = structure(table="i8", entry="i8")

STORE = structure(
    epoch="i8",
    stream="u8",
    crowded="?",  # some table is short of room
    heap=handle(0, BYTE).dtype,
    tried=handle(0, TRIED).dtype,
    tried_until="f8",  # the time of the ask for which the trial was made
    owner="i8",
)
TABLE = structure(
    **dict.fromkeys(["records", "headers", "owners", "labels", "dirty", "index", "slots"], "i8"),
    **dict.fromkeys(["rows", "itemsize", "page_rows", "headroom", "store", "owner"], "i8"),
    cursor="i8",  # no row before it is free
    room="i8",  # for this many more rows
    last_key="u8",
    last_row="i8",
    journaled="?",
    journal="i8",
)
_SLOT, _KEY = np.dtype("i4"), np.dtype("u8")
_ENTRY_BYTES = ENTRY.itemsize
_LINE_BYTES = 64


@formula
def find(table: Record, key: np.uint64) -> int:
    """The key's row, or `BLANK`."""
    control, key = record_at(table.control, TABLE), np.uint64(key) | _KEYED
    # Most families read a row to advise, and then find it again to learn.
    if key != control.last_key:
        control.last_key, control.last_row = key, _index(control)[_slot(control, key)]
    return control.last_row


@formula
def records(table: Record) -> np.ndarray:
    control = record_at(table.control, TABLE)
    return array_at(control.records, control.rows, table.like)


@formula
def row_address(table: Record, row: int) -> int:
    control = record_at(table.control, TABLE)
    return control.records + row * control.itemsize


@formula
def owner_of(table: Record, row: int) -> np.uint64:
    return _owners(record_at(table.control, TABLE))[row]


@formula
def read(table: Record, key: np.uint64) -> Record:
    """The key's record, which is all zeros if the key is new. It must not be changed."""
    return records(table)[np.uint64(find(table, key))]


@formula
def write(table: Record, key: np.uint64, owner: np.uint64) -> Record:
    """The key's record, to be changed. A new one goes when its owner does."""
    return records(table)[np.uint64(claim(table, key, owner, 1))]


@formula
def claim(table: Record, key: np.uint64, owner: np.uint64, width: int) -> int:
    """The first of the key's `width` rows, which may now be changed."""
    row = find(table, key)
    if row == BLANK:
        control = record_at(table.control, TABLE)
        return _create(control, control.last_key, np.uint64(owner), np.int64(width))
    touch(table, row, width)
    return row


@formula
def append(table: Record, owner: np.uint64) -> int:
    """A new row that no key leads to."""
    return _create(record_at(table.control, TABLE), TAKEN, owner, np.int64(1))


@formula
def touch(table: Record, row: int, width: int) -> None:
    """Call this before changing rows that were reached by their numbers."""
    control = record_at(table.control, TABLE)
    _soil(control, row)
    if width > 1:
        for later in range(row + width - 1, row, -control.page_rows):
            _soil(control, later)
    stamp, epoch = _headers(control)[np.uint64(row)].epoch, record_at(control.store, STORE).epoch
    if epoch != 0 and stamp != epoch and control.journaled:
        for member in range(row, row + width):
            remember(control, member, np.int64(stamp))


@formula
def reserve(table: Record, rows: int) -> None:
    """Make room for an event that adds more rows than usual. Records found earlier lapse."""
    control = record_at(table.control, TABLE)
    if control.room < rows:
        invoke(control.owner, "grow", rows)


@formula
def warm(table: Record, key: np.uint64) -> None:
    """Start to fetch what is probably the key's record. On a large course, few are in the cache."""
    control = record_at(table.control, TABLE)
    row = _index(control)[key & np.uint64(control.slots - 1)]
    prefetch(control.headers + row * _headers(control).itemsize)
    start, size = control.records + row * table.like.itemsize, table.like.itemsize
    for offset in range(0, size + _LINE_BYTES - 1, _LINE_BYTES):
        prefetch(start + min(offset, size - 1))


@formula
def label(table: Record, row: int) -> np.ndarray:
    """The bytes that go with a row. They lapse when any label of the store is set."""
    control = record_at(table.control, TABLE)
    span, heap = _labels(control)[row], record_at(control.store, STORE).heap
    return array_at(record_at(heap.control, BUFFER).address + span.start, span.size, BYTE)


@formula
def set_label(table: Record, row: int, address: int, size: int) -> None:
    """Give bytes to a row that has been claimed."""
    control = record_at(table.control, TABLE)
    span, heap = _labels(control)[row], record_at(control.store, STORE).heap
    append_bytes(heap, address, size)
    span.start, span.size = len(items(heap)) - size, size


@formula
def _index(control: Record) -> np.ndarray:
    return array_at(control.index, control.slots, _SLOT)


@formula
def _headers(control: Record) -> np.ndarray:
    return array_at(control.headers, control.rows, HEADER)


@formula
def _owners(control: Record) -> np.ndarray:
    return array_at(control.owners, control.rows, _KEY)


@formula
def _labels(control: Record) -> np.ndarray:
    return array_at(control.labels, control.rows, SPAN)


@formula
def _soil(control: Record, row: int) -> None:
    page = np.uint32(np.uint32(row) // np.uint32(control.page_rows))
    array_at(control.dirty, control.rows, BYTE)[page] = 1


@formula
def _slot(control: Record, key: np.uint64) -> np.uint64:
    """Where `key` is in the index, or the empty slot where it would go."""
    index, headers, mask = _index(control), _headers(control), np.uint64(control.slots - 1)
    slot = key & mask
    while index[slot] != 0 and headers[np.uint32(index[slot])].key != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@formula
def _allocate(control: Record, owner: np.uint64, width: int) -> int:
    """The first of `width` free rows in a run."""
    headers, run = _headers(control), 0
    while run < width:
        run = run + 1 if headers[control.cursor].key == FREE else 0
        control.cursor += 1
    control.room -= width
    for row in range(control.cursor - width, control.cursor):
        headers[row].key, _owners(control)[row] = TAKEN, owner
        _soil(control, row)
    return control.cursor - width


@tight
def _create(control: Record, key: np.uint64, owner: np.uint64, width: int) -> int:
    if control.room < width:
        raise RuntimeError("an event added more rows to a table than were reserved")
    store, row = record_at(control.store, STORE), _allocate(control, owner, width)
    store.crowded |= control.room < control.headroom
    if key != TAKEN:
        _index(control)[_slot(control, key)] = control.last_row = row
        _headers(control)[row].key = key
    for member in range(row, row + width * control.journaled):
        _headers(control)[member].epoch = store.epoch
        if store.epoch == TRIAL:
            remember(control, member, np.int64(_UNBORN))
    return row


@tight
def remember(control: Record, row: int, stamp: int) -> None:
    """Copy a row to the journal, and stamp it with the current epoch."""
    if control.journal == 0 or record_at(control.journal, TABLE).room == 0:
        invoke(control.owner, "grow_journal", 1)
    store, journal = record_at(control.store, STORE), record_at(control.journal, TABLE)
    place = _allocate(journal, _owners(control)[row], 1)
    start = journal.records + place * journal.itemsize
    entry = record_at(start, ENTRY)
    entry.row, entry.stream, entry.epoch, entry.before = row, store.stream, store.epoch, stamp
    copy(start + _ENTRY_BYTES, control.records + row * control.itemsize, control.itemsize)
    if control.labels:
        _labels(journal)[place] = _labels(control)[row]
    _headers(control)[row].epoch = store.epoch
    if store.epoch == TRIAL:
        tried = extend(store.tried, 1)[0]
        tried.table, tried.entry = address_of(control), place


@formula
def _undo(control: Record, place: int) -> None:
    journal = record_at(control.journal, TABLE)
    start = journal.records + place * journal.itemsize
    entry = record_at(start, ENTRY)
    if entry.before == _UNBORN:
        _erase(control, entry.row)
    else:
        copy(control.records + entry.row * control.itemsize, start + _ENTRY_BYTES, control.itemsize)
        if control.labels:
            _labels(control)[entry.row] = _labels(journal)[place]
        _headers(control)[entry.row].epoch = entry.before
        _soil(control, entry.row)
    _erase(journal, place)


@formula
def end_trial(store: Record) -> None:
    """Undo all that was written in the epoch `TRIAL`."""
    for tried in items(store.tried):
        _undo(record_at(tried.table, TABLE), tried.entry)
    truncate(store.tried, 0)


@tight
def _erase(control: Record, row: int) -> None:
    index, headers = _index(control), _headers(control)
    if headers[row].key > TAKEN:
        slot = np.int64(_slot(control, headers[row].key))
        index[slot] = control.last_key = 0
        # Keys that had probed past the emptied slot would be lost, so place them again.
        slot = (slot + 1) & (control.slots - 1)
        while index[slot] != 0:
            later, index[slot] = index[slot], 0
            index[_slot(control, headers[later].key)] = later
            slot = (slot + 1) & (control.slots - 1)
    headers[row].key = headers[row].epoch = _owners(control)[row] = 0
    array_at(control.records + row * control.itemsize, control.itemsize, BYTE)[:] = 0
    if control.labels:
        _labels(control)[row].size = 0
    control.cursor = min(control.cursor, row)
    _soil(control, row)


# What Python does to many rows of the table at an address.


@tight
def erase_rows(table: int, rows: np.ndarray) -> None:
    for row in rows:
        _erase(record_at(table, TABLE), row)


@tight
def undo_entries(table: int, places: np.ndarray) -> None:
    for place in places:
        _undo(record_at(table, TABLE), place)


@tight
def blank_rows(table: int, rows: np.ndarray, streams: np.ndarray, epochs: np.ndarray) -> None:
    """Zero these rows, as a write of their streams in their current epochs."""
    control = record_at(table, TABLE)
    store = record_at(control.store, STORE)
    under_way = store.stream, store.epoch
    for k, row in enumerate(rows):
        store.stream, store.epoch, stamp = streams[k], epochs[k], _headers(control)[row].epoch
        if store.epoch != 0 and stamp != store.epoch:
            remember(control, row, np.int64(stamp))
        array_at(control.records + row * control.itemsize, control.itemsize, BYTE)[:] = 0
        _soil(control, row)
    store.stream, store.epoch = under_way


@tight
def mark_blanks(table: int, blank: np.ndarray) -> None:
    """Mark the rows in use that hold only zeros."""
    control = record_at(table, TABLE)
    for row in range(1, len(blank)):
        if _headers(control)[row].key != FREE:
            for byte in array_at(control.records + row * control.itemsize, control.itemsize, BYTE):
                if byte:
                    break
            else:
                blank[row] = True


@tight
def find_rows(table: int, keys: np.ndarray, rows: np.ndarray) -> None:
    control = record_at(table, TABLE)
    for k, key in enumerate(keys):
        rows[k] = _index(control)[_slot(control, key)]


@tight
def fill_index(table: int) -> None:
    """Enter every key in an empty index."""
    control = record_at(table, TABLE)
    index, headers, mask = _index(control), _headers(control), control.slots - 1
    for row in range(len(headers)):
        if headers[row].key > TAKEN:
            # The keys are distinct, so there is no need to fetch and compare those in the way.
            slot = np.int64(headers[row].key & np.uint64(mask))
            while index[slot] != 0:
                slot = (slot + 1) & mask
            index[slot] = row
