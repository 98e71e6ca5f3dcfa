"""The page for a belief query: Figure 1 of Benavoli's paper, and the answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hedgerow.reports.charts import axis, band, chart, line
from hedgerow.reports.page import Grid, Section, write_page

if TYPE_CHECKING:
    from hedgerow.dpp import Answer, Comparison


def write_beliefs_page(
    path: str | Path, comparison: "Comparison | None", answers: Sequence["Answer"]
) -> None:
    """A program has answers only. A table of quotes also has a comparison."""
    sections = [_answers(answers)] if answers else []
    if comparison is None:
        title, result = "Lower and upper expectations", "No query was asked."
    else:
        title, result = comparison.title, _widest_gap(comparison)
        sections += [_curves(comparison), _assumptions(comparison)]
    write_page(path, title, _sentence(answers[0]) if answers else result, sections)


def _sentence(answer: "Answer") -> str:
    if answer.lower is None or answer.upper is None:
        return f"{answer}."
    return "{} lies between {} and {}.".format(answer.query, *answer.shown)


def _widest_gap(comparison: "Comparison") -> str:
    at = np.argmax(comparison.upper - comparison.lower)
    # Rounded outward, so that they are still bounds.
    lower, upper = np.floor(100 * comparison.lower[at]), np.ceil(100 * comparison.upper[at])
    return (
        f"The quotes say least about P(S > {comparison.thresholds[at]:,.10g}), which lies between "
        f"{lower:.0f}% and {upper:.0f}%."
    )


def _answers(answers: Sequence["Answer"]) -> Section:
    rows = [(a.query, *a.shown, " ".join([f"{a.method}.", *a.notes])) for a in answers]
    return Section("Answers", table=Grid(("Query", "Lower", "Upper", "Method"), rows))


def _curves(comparison: "Comparison") -> Section:
    c, lower, upper = comparison.thresholds, comparison.lower, comparison.upper
    series = [
        band("Allowed by the quotes", c, lower, upper),
        line("Upper", c, upper, style=1),
        line("Kernel method", c, comparison.kernel),
        line("Lower", c, lower, style=2),
    ]
    return Section(
        "The probability that the price at expiry, S, ends above c",
        "The lower and upper curves follow from the bids and asks alone. The kernel method smooths "
        "the implied volatilities of mid prices, so its place between them comes from its model.",
        chart(series, "Threshold c, in the strikes' units", axis("P(S > c)", range=[-0.02, 1.02])),
    )


def _assumptions(comparison: "Comparison") -> Section:
    return Section("What was assumed", " ".join(comparison.assumptions) or "Only the quotes.")
