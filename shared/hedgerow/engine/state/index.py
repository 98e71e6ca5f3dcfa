"""An open-addressing hash index from keys to the rows of a table."""

import numpy as np

from hedgerow.compiled import inline, kernel

FREE = np.uint64(0)
# Marks row 0, and the later rows of a block whose first row holds the key.
TAKEN = np.uint64(1)


@inline
def _slot(index: np.ndarray, keys: np.ndarray, key: np.uint64) -> int:
    """Where `key` is in the index, or the empty slot where it would go."""
    mask = len(index) - 1
    slot = np.int64(key & np.uint64(mask))
    while index[slot] != 0 and keys[index[slot]] != key:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@kernel
def build(keys: np.ndarray, size: int) -> np.ndarray:
    """An index with `size` slots, a power of two, of the keys in use."""
    index = np.zeros(size, np.int32)
    for row in range(len(keys)):
        if keys[row] > TAKEN:
            # The keys are distinct, so there is no need to fetch and compare those in the way.
            slot = np.int64(keys[row] & np.uint64(size - 1))
            while index[slot] != 0:
                slot = (slot + 1) & (size - 1)
            index[slot] = row
    return index


@kernel
def remove(index: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> int:
    """Take these rows' keys out of the index, and count them."""
    mask = len(index) - 1
    removed = 0
    for row in rows:
        if keys[row] <= TAKEN:
            continue
        slot = _slot(index, keys, keys[row])
        index[slot] = 0
        removed += 1
        # Keys that had probed past the emptied slot would be lost, so place them again.
        slot = (slot + 1) & mask
        while index[slot] != 0:
            later, index[slot] = index[slot], 0
            index[_slot(index, keys, keys[later])] = later
            slot = (slot + 1) & mask
    return removed


@inline
def _next_gap(keys: np.ndarray, cursor: int, width: int) -> int:
    """The first of `width` free rows in a run from `cursor` on, or the end of the table."""
    run = 0
    while run < width and cursor < len(keys):
        run = run + 1 if keys[cursor] == FREE else 0
        cursor += 1
    return cursor - width if run == width else len(keys)


@kernel
def locate(
    index: np.ndarray,
    keys: np.ndarray,
    owners: np.ndarray,
    dirty: np.ndarray,
    wanted: np.ndarray,
    wanted_owners: np.ndarray,
    create: np.ndarray,
    width: int,
    cursor: int,
    room: int,
    rows: np.ndarray,
    done: int,
) -> tuple[int, int, int]:
    """Fill `rows` from `done` on, adding at most `room` keys in free rows from `cursor` on.

    Returns how many keys are now located, which is not all if the table or its index must grow
    first, and what is left of `cursor` and `room`.
    """
    for i in range(done, len(wanted)):
        if i > done and wanted[i] == wanted[i - 1] and create[i - 1]:
            rows[i] = rows[i - 1]
            continue
        slot = _slot(index, keys, wanted[i])
        row = index[slot]
        if create[i]:
            if row == 0:
                row = _next_gap(keys, cursor, width)
                if room == 0 or row == len(keys):
                    return i, cursor, room
                for member in range(row, row + width):
                    keys[member] = TAKEN
                    owners[member] = wanted_owners[i]
                keys[row] = wanted[i]
                index[slot] = row
                cursor, room = row + width, room - 1
            for member in range(row, row + width):
                dirty[member] = True
        rows[i] = row
    return len(wanted), cursor, room
