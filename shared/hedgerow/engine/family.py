"""What a family of experts is."""

import math

import numpy as np

from hedgerow.engine.loop import Step
from hedgerow.engine.mixing import Shares
from hedgerow.engine.panels import Description
from hedgerow.errors import InputError


class Family(Step):
    """Experts that share a method. For each event, `advise` gives `panel`s of their advice."""

    name: str
    members: tuple[str, ...] = ("",)
    priors: float | tuple[float, ...] = 1.0
    """Each member's weight on joining. Only ratios within a pool matter."""
    scope: tuple[str, ...] = ()
    """What names a panel: fields of the event, or else the panel's own `parts`."""
    owned: bool = False
    """Whether a panel goes when the event's book expires or its student is forgotten."""
    shares: Shares | None = None
    """If its advice is built on that of others, what it has drawn on."""

    def described(self) -> "Family":
        if not hasattr(self, "name"):
            raise InputError("every expert needs a `name`")
        priors = tuple(np.broadcast_to(np.asarray(self.priors, float), len(self.members)).tolist())
        if not all(0 < prior < math.inf for prior in priors):
            raise InputError("every expert needs a finite prior above zero")
        self.description = Description(self.name, self.members, priors, self.scope, self.owned)
        return self
