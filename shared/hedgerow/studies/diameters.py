"""How the size of the vicinities bears on the loss."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.aggregation.games import losses
from hedgerow.errors import InputError
from hedgerow.logs import Log
from hedgerow.settings import parse_settings
from hedgerow.stages.advice_columns import BASELINE
from hedgerow.studies.runs import run

RULES = {"safe rate": "aa", "adaptive": "adaptive"}


class DiameterStudy(NamedTuple):
    """Mean squared errors, all over the same trades. Item d - 1 of a list is for diameter d."""

    scored: int
    baselines: dict[str, float]
    up_to: dict[str, list[float]]
    """By rule, with every diameter from 1 to d."""
    alone: dict[str, list[float]]

    def fifth_added(self) -> dict[str, float]:
        """By rule, the relative change in loss when diameter 5 joins 1 to 4."""
        return {rule: m[4] / m[3] - 1 if m[3] else 0.0 for rule, m in self.up_to.items()}

    def verdict(self) -> str:
        best = [f"{np.argmin(means) + 1} ({rule})" for rule, means in self.up_to.items()]
        changes = [f"{change:+.1%} ({rule})" for rule, change in self.fifth_added().items()]
        return (
            f"The best largest diameter is {' and '.join(best)}. "
            f"Adding diameter 5 to 1 to 4 changes the loss by {' and '.join(changes)}."
        )

    def summary(self) -> dict[str, Any]:
        return self._asdict() | {"fifth_added": self.fifth_added()}


def study_diameters(log: Log, largest: int = 10) -> DiameterStudy:
    """Replay the slides' vicinities with each choice of diameters up to `largest`, at least 5.

    A diameter alone can leave nobody awake. The naive forecast then stands in, since leaving
    those trades out would spare some choices the hardest ones.
    """
    paper = run(log, parse_settings("paper"))
    paper.check_usable()
    outcomes = paper.numbers("outcome")
    naive = losses(paper.game, outcomes, paper.numbers(BASELINE + "naive"))
    scored = ~np.isnan(naive)
    if not scored.any():
        raise InputError("no trade can be scored: that takes two with one underlying and expiry")

    def mean(loss: np.ndarray) -> float:
        return float(np.where(np.isnan(loss), naive, loss)[scored].mean())

    def mean_with(rule: str, diameters: range) -> float:
        settings = parse_settings("paper", {"rule": rule, "diameters": tuple(diameters)})
        return mean(run(log, settings).numbers("loss"))

    sizes = range(1, largest + 1)
    return DiameterStudy(
        scored=int(scored.sum()),
        baselines={
            name: mean(losses(paper.game, outcomes, paper.numbers(BASELINE + name)))
            for name in paper.summary["baselines"]
            if name != "reference"
        },
        up_to={
            name: [mean_with(rule, range(1, d + 1)) for d in sizes] for name, rule in RULES.items()
        },
        alone={
            name: [mean_with(rule, range(d, d + 1)) for d in sizes] for name, rule in RULES.items()
        },
    )
