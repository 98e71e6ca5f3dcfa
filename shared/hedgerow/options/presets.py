"""Which experts forecast trades."""

from hedgerow.engine.family import Family
from hedgerow.engine.state import Store
from hedgerow.options.experts.gate import Gate
from hedgerow.options.experts.naive import Naive, Smoothed
from hedgerow.options.experts.prints import Prints
from hedgerow.options.experts.quoted import Quoted
from hedgerow.options.experts.regression import SmileRegression
from hedgerow.options.experts.smile import Smile
from hedgerow.options.experts.vicinities import Vicinities
from hedgerow.settings import Settings

BASELINES = (Naive, Smoothed, SmileRegression)
PAPER_DIAMETERS = (1, 2, 3, 4, 5)
# Wider runs add nothing to the smile. These keep the guarantee against each strike's last print.
DEFAULT_DIAMETERS = (1,)


def pool(store: Store, settings: Settings) -> list[Family]:
    """The preset's families, in the order in which they advise."""
    if settings.preset == "paper":
        return [Vicinities(store, settings.diameters or PAPER_DIAMETERS)]
    return [
        Vicinities(store, settings.diameters or DEFAULT_DIAMETERS),
        Smile(store),
        Prints(store),
        Gate(store),
        Quoted(store),
    ]
