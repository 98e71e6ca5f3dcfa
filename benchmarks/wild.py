"""What one wild value early in a stream adds to the default rule's loss over the next steps."""

from itertools import product

import numpy as np

import hedgerow

NOISE, SIZES = (0.1, 1, 2), (13, 15, 25, 9999)
SEEDS, NEXT, SOON = range(50), 1000, 5
SPANS = (0, 0), (1, 1), (2, 4), (5, 9), (10, 19), (20, 50)


def losses(table):
    return hedgerow.aggregate(table[:, :-1], table[:, -1]).losses


def ratios(seed, first, last):
    """To the clean run's loss: in all, after the first few steps, and with the event left out."""
    random = np.random.default_rng(seed)
    outcomes = 10 + random.normal(size=(2 * NEXT, 1))
    table = np.hstack([outcomes + random.normal(size=(2 * NEXT, len(NOISE))) * NOISE, outcomes])
    for step in range(first, last + 1):
        rows = table[: step + 1 + NEXT]
        clean, without = losses(rows)[-NEXT:], losses(np.delete(rows, step, axis=0))[-NEXT:]
        for column, size in product(range(rows.shape[1]), SIZES):
            spoiled = rows.copy()
            spoiled[step, column] = size
            wild = losses(spoiled)[-NEXT:]
            later = wild[SOON:].sum() / clean[SOON:].sum()
            yield wild.sum() / clean.sum(), later, without.sum() / clean.sum()


def main():
    print(f"| Steps | Median | Worst | Over 1.1 | After {SOON} more steps | Event left out |")
    print("|---|---|---|---|---|---|")
    for first, last in SPANS:
        runs = np.array([run for seed in SEEDS for run in ratios(seed, first, last)])
        shares = " | ".join(f"{share:.2%}" for share in (runs > 1.1).mean(axis=0))
        middle, worst = np.median(runs[:, 0]), runs[:, 0].max()
        print(f"| {first} to {last} | {middle:.2f} | {worst:.2f} | {shares} |")


if __name__ == "__main__":
    main()
