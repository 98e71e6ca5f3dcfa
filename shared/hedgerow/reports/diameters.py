"""The page for the study of diameters."""

from pathlib import Path

import numpy as np

from hedgerow.reports.charts import GREY, axis, chart, line
from hedgerow.reports.page import Section, write_page
from hedgerow.studies.diameters import DiameterStudy


def write_diameters_page(study: DiameterStudy, path: str | Path) -> None:
    sections = [
        _section(
            study, study.up_to, "As the largest diameter grows", "Largest diameter, in strikes"
        ),
        _section(study, study.alone, "Each diameter alone", "Diameter, in strikes"),
    ]
    write_page(path, f"Vicinities on {study.scored:,} trades", study.verdict(), sections)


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
