"""The slides' study of how the size of the vicinities bears on the loss."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.engine.record import BASELINE
from hedgerow.errors import InputError
from hedgerow.files import Log
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.reports.charts import GREY, axis, chart, line
from hedgerow.reports.page import Grid, Section
from hedgerow.settings import MAX_DIAMETER, parse_settings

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

    def page(self) -> tuple[str, str, list[Section]]:
        columns = {f"1 to d, {rule}": means for rule, means in self.up_to.items()}
        columns |= {f"d alone, {rule}": means for rule, means in self.alone.items()}
        by_diameter = enumerate(zip(*columns.values(), strict=True), 1)
        rows = [[d, *(f"{mean:.4e}" for mean in means)] for d, means in by_diameter]
        baselines = ", ".join(f"{name} {mean:.4e}" for name, mean in self.baselines.items())
        text = f"Mean squared error, by diameter d. Baselines: {baselines}."
        sections = [
            _section(
                self, self.up_to, "As the largest diameter grows", "Largest diameter, in strikes"
            ),
            _section(self, self.alone, "Each diameter alone", "Diameter, in strikes"),
            Section("In figures", text, table=Grid(["d", *columns], rows)),
        ]
        return f"Vicinities on {self.scored:,} trades", self.verdict(), sections


def study_diameters(log: Log, largest: int = 10) -> DiameterStudy:
    """Trades: the loss of the slides' vicinities with each choice of diameters up to `largest`.

    A diameter alone can leave nobody awake. The naive forecast then stands in, since leaving
    those trades out would spare some choices the hardest ones.
    """
    if not 5 <= largest <= MAX_DIAMETER:
        raise InputError(f"the largest diameter must be from 5 to {MAX_DIAMETER}, not {largest}")
    paper = replay_log(log, Pipeline(log.kind, parse_settings("paper")))
    paper.check_usable()
    naive = paper.losses(BASELINE + "naive")
    scored = ~np.isnan(naive)
    if not scored.any():
        raise InputError("no trade can be scored: that takes two with one underlying and expiry")

    def mean(loss: np.ndarray) -> float:
        return float(np.where(np.isnan(loss), naive, loss)[scored].mean())

    def mean_with(rule: str, diameters: range) -> float:
        settings = parse_settings("paper", {"rule": rule, "diameters": tuple(diameters)})
        return mean(replay_log(log, Pipeline(log.kind, settings)).numbers("loss"))

    sizes = range(1, largest + 1)
    return DiameterStudy(
        scored=int(scored.sum()),
        baselines={
            name: mean(paper.losses(BASELINE + name))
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


def _section(study: DiameterStudy, by_rule: dict[str, list[float]], title: str, x: str) -> Section:
    series = []
    for style, (rule, means) in enumerate(by_rule.items()):
        sizes = np.arange(1, len(means) + 1)
        series.append(line(rule, sizes, np.array(means), style, mode="lines+markers"))
    for name, dash in {"naive": "dot", "regression": "dashdot"}.items():
        level = np.full(2, study.baselines.get(name, np.nan))
        series.append(line(name, sizes[[0, -1]], level, line={"color": GREY, "dash": dash}))
    y = axis("Mean squared error of volatility", rangemode="tozero")
    return Section(title, chart=chart(series, axis(x, dtick=1), y))
