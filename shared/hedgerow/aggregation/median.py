"""The median of a few numbers and their trimmed mean, without a full sort; and their sum."""

import numpy as np

from hedgerow.compiled import formula, tight

_ONE = np.uint64(1)
_FEW = 72


@formula
def median(values: np.ndarray) -> float:
    """It reorders the values, so that the lower half comes first."""
    middle = len(values) // 2
    _select(values, middle)
    below = values[(len(values) - 1) // 2]
    if len(values) % 2 == 0:
        for at in range(middle):
            below = max(below, values[at])
    return (below + values[middle]) / 2


@formula
def middles(values: np.ndarray, count: int, room: np.ndarray) -> tuple[float, float, float, float]:
    """Of the first `count` values: the median; then the least, the mean and the greatest without a
    fifth at each end. It overwrites `room`, and `values` up to eight places further."""
    middle, cut = count // 2, min((count + 2) // 5, (count - 1) // 2)
    if count <= _FEW:
        _rank(values, count, room)
        centre, kept = (room[(count - 1) // 2] + room[middle]) / 2, room[cut : count - cut]
    else:
        centre, kept = median(values[:count]), values[cut : count - cut]
        _select(values[:middle], cut)
        _select(values[middle:count], count - 1 - cut - middle)
    return centre, kept[0], min(max(total(kept) / len(kept), kept[0]), kept[-1]), kept[-1]


@formula
def total(values: np.ndarray) -> float:
    """Four sums run side by side, in an order that is the same on every processor."""
    a = b = c = d = 0.0
    for quarter in range(np.uint64(len(values) // 4)):
        at = np.uint64(4) * quarter
        a, b = a + values[at], b + values[at + _ONE]
        c, d = c + values[at + np.uint64(2)], d + values[at + np.uint64(3)]
    for value in values[len(values) // 4 * 4 :]:
        a += value
    return (a + b) + (c + d)


@formula
def sort(values: np.ndarray) -> None:
    """For values that are few, or nearly in order."""
    for at in range(1, len(values)):
        while at > 0 and values[at] < values[at - 1]:
            values[at], values[at - 1] = values[at - 1], values[at]
            at -= 1


@tight
def _rank(values: np.ndarray, count: int, ordered: np.ndarray) -> None:
    """Sort by counting those below each value. That is quadratic, but done in vectors."""
    values[count : count + 8], ordered[:count] = np.inf, -np.inf
    last = count - 1
    for at in range(0, count, 4):
        a, b = values[np.uint64(at)], values[np.uint64(min(at + 1, last))]
        c, d = values[np.uint64(min(at + 2, last))], values[np.uint64(min(at + 3, last))]
        below_a = below_b = below_c = below_d = 0
        for other in range(np.uint64(count + -count % 8)):
            below_a, below_b = below_a + (values[other] < a), below_b + (values[other] < b)
            below_c, below_d = below_c + (values[other] < c), below_d + (values[other] < d)
        ordered[np.uint64(below_a)], ordered[np.uint64(below_b)] = a, b
        ordered[np.uint64(below_c)], ordered[np.uint64(below_d)] = c, d
    # Equal values went to one place.
    for at in range(1, count):
        if ordered[at] == -np.inf:
            ordered[at] = ordered[at - 1]


@tight
def _select(values: np.ndarray, rank: int) -> None:
    """Quickselect. Its partition has no branch, which the processor could only guess at."""
    first, end, place = np.uint64(0), np.uint64(len(values)), np.uint64(rank)
    while place < end and first + _ONE < end:
        a, b, c = values[first], values[(first + end) >> _ONE], values[end - _ONE]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(values, first, end, pivot, False)
        if place < split:
            end = split
        else:
            # If nothing is below the pivot, its equals are done.
            first = split if split > first else _partition(values, first, end, pivot, True)
            if place < first:
                return


@formula
def _partition(
    values: np.ndarray, first: np.uint64, end: np.uint64, pivot: float, or_equal: bool
) -> np.uint64:
    split = first
    for at in range(first, end):
        value = values[at]
        values[at], values[split] = values[split], value
        split += np.uint64(value <= pivot if or_equal else value < pivot)
    return split
