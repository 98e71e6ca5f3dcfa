"""The median of a few numbers and their trimmed mean, without a full sort; and their sum."""

import numpy as np

from hedgerow.compiled import formula, tight

_ONE = np.uint64(1)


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
def trimmed(values: np.ndarray) -> tuple[float, float, float]:
    """After `median`: the least, the mean and the greatest, without a fifth at each end."""
    count, middle = len(values), len(values) // 2
    cut = min((count + 2) // 5, (count - 1) // 2)
    _select(values[:middle], cut)
    _select(values[middle:], count - 1 - cut - middle)
    kept = values[cut : count - cut]
    return kept[0], min(max(total(kept) / len(kept), kept[0]), kept[-1]), kept[-1]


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
