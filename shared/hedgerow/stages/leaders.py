"""Why a forecast is what it is: the experts with the most weight behind it."""

import numpy as np
import pyarrow as pa

from hedgerow.compiled import kernel
from hedgerow.engine.batches import Columns
from hedgerow.engine.columns import starts_of
from hedgerow.engine.events import TEXT
from hedgerow.stages.roster import Seating

LEADERS = 3


def leaders(batch: Columns, seating: Seating, shares: np.ndarray) -> pa.Array:
    """For each event, its leading experts' names, advice and weights, heaviest first."""
    heaviest = _heaviest(seating.steps.starts, shares)
    events, places = np.nonzero(heaviest >= 0)
    entries = heaviest[events, places]
    firsts = seating.firsts
    family_of = np.sum([entries >= first[events] for first in firsts], axis=0) - 1

    names = [pa.array([], TEXT)]
    for number in np.unique(family_of):
        advised, chosen = seating.families[number], family_of == number
        within = entries[chosen] - firsts[number][events[chosen]]
        panels, members = np.divmod(within, advised.advice.shape[1])
        labels = advised.labels(batch, advised.starts[events[chosen]] + panels)
        names.append(advised.family.expert_names(labels, members))
    in_order = pa.concat_arrays(names).take(np.argsort(np.argsort(family_of, kind="stable")))

    items = pa.StructArray.from_arrays(
        [in_order, seating.steps.advice[entries], shares[entries]],
        names=["expert", "advice", "weight"],
    )
    return pa.LargeListArray.from_arrays(starts_of((heaviest >= 0).sum(axis=1)), items)


@kernel
def _heaviest(starts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each step's entries with the largest shares, and -1 where there are too few."""
    heaviest = np.full((len(starts) - 1, LEADERS), -1)
    for step in range(len(heaviest)):
        top = heaviest[step]
        for entry in range(starts[step], starts[step + 1]):
            place = LEADERS
            while place > 0 and shares[entry] > (
                shares[top[place - 1]] if top[place - 1] >= 0 else 0
            ):
                place -= 1
                if place + 1 < LEADERS:
                    top[place + 1] = top[place]
                top[place] = entry
    return heaviest
