"""The least price at which an underlying's options trade.

Far from the money an option trades at one tick whatever it is worth, so there the tick sets the
volatility. Prices here are time values, as shares of the forward.
"""

import numpy as np

from hedgerow.compiled import formula

# A price within this factor of the floor is on it, and it takes this many to half believe it.
FLOOR_NEAR = 1.3
FLOOR_TRUST = 10.0
# The most that one print lowers the floor by, and what any other raises it by.
FLOOR_FALL = 0.7
FLOOR_RISE = 0.001
# It rises slowly, so it must not start from a junk print.
FIRST_FLOOR = 0.001


@formula
def least_price(floor: np.record) -> float:
    """The lowest price seen is a tick only if many contracts stop there."""
    return floor.price * floor.hits / (floor.hits + FLOOR_TRUST)


@formula
def learn_floor(floor: np.record, price: float, contract: int) -> None:
    """Follow a low quantile of prices, in steps too small for one junk print to matter."""
    if floor.price == 0:
        floor.price = max(price, FIRST_FLOOR)
    elif price < floor.price:
        fall = max(price / floor.price, FLOOR_FALL)
        floor.price *= fall
        floor.hits *= fall
    else:
        floor.price *= 1 + FLOOR_RISE
    if price < FLOOR_NEAR * floor.price and contract != floor.contract:
        floor.hits += 1
        floor.contract = contract
