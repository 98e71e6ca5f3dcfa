"""Checks on the size of a simulation."""

from hedgerow.errors import InputError

MAX_SIZE = 50_000_000


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not 1 <= size <= MAX_SIZE:
            raise InputError(f"{name} must be from 1 to {MAX_SIZE:,}, not {size:,}")
