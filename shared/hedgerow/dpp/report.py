"""The pages of `hedgerow dpp`: answers, hedges and the paper's Figure 1, or a sure loss."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR
from pathlib import Path

import numpy as np

from hedgerow.dpp.gambles import evaluate
from hedgerow.dpp.model import Model
from hedgerow.dpp.quotes.chain import Chain
from hedgerow.dpp.quotes.sides import PRICE
from hedgerow.dpp.rational import digits
from hedgerow.dpp.results import Answer, Leg, Stake, SureLoss, views_in
from hedgerow.reports.charts import axis, band, chart, line
from hedgerow.reports.page import Grid, Section, write_page

_MOST_HEDGED = 10
_ESTIMATE = (
    "The estimate is a model's: one smooth distribution that fits every quote. Others fit as well."
)


def write_answers(
    path: str | Path,
    model: Model,
    answers: Sequence[Answer],
    forward: float | None = None,
    is_curve: bool = False,
) -> list[str]:
    """Writes the page, and returns what it assumes. `is_curve` says that no query was asked."""
    table, assumptions = [_answers(answers)] if answers else [], model.assumptions
    figures: list[Section] = []
    result = _sentence(answers[0]) if answers else "No sure loss was found."
    if isinstance(model, Chain):
        figures, assumptions = _figures(model, forward)
        result = _summary(model) if is_curve else result
    hedges = [section for answer in answers[:_MOST_HEDGED] for section in _hedges(answer)]
    sections = [*figures, *table] if is_curve else [*table, *figures, *hedges]
    if model.repairs:
        rows = [[str(each)] for each in model.repairs]
        text = "These conflict with the other quotes, and no bound uses them."
        sections.append(Section("Quotes that were set aside", text, table=Grid(["Quote"], rows)))
    title = getattr(model, "title", "") or "Lower and upper expectations"
    write_page(path, title, result, [*sections, *_assumed(assumptions)])
    return assumptions


def write_sure_loss(path: str | Path, loss: SureLoss) -> None:
    least = digits(loss.loss, ROUND_FLOOR, 6)
    if loss.portfolio:
        title, result = "Arbitrage", f"This portfolio gains at least {least} by expiry."
        text = " ".join(["It trades at the quoted prices, so no bound is given.", *loss.notes])
        sections = [*_trades("The portfolio", text, loss.portfolio, loss.stakes, loss.rebalance)]
    else:
        title, result = "Sure loss", f"Together these gambles always lose at least {least}."
        rows = [(stake.stake, stake.gamble, stake.source) for stake in loss.stakes]
        sections = [Section("The gambles", table=Grid(("Stake", "Gamble", "From"), rows))]
    write_page(path, title, result, [*sections, *_assumed(loss.assumptions)])


def _sentence(answer: Answer) -> str:
    if answer.lower is None or answer.upper is None:
        return "{}: lower {}, upper {}.".format(answer.query, *answer.rounded(5))
    return "{} lies between {} and {}.".format(answer.query, *answer.rounded(5))


def _summary(chain: Chain) -> str:
    low, median, high = (chain.ask(f"Q(S, {level})", estimate=False) for level in (0.05, 0.5, 0.95))
    if median.upper is None:
        return f"The median price at expiry is at least {median.rounded(5)[0]}."
    said = "The median price at expiry lies between {} and {}.".format(*median.rounded(5))
    if not low.lower or high.upper is None:
        return said
    ends = f"from {low.rounded(5)[0]} to {high.rounded(5)[1]}"
    return f"{said} The price ends {ends} with a probability of at least 90%."


def _answers(answers: Sequence[Answer]) -> Section:
    has_estimates = any(answer.estimate is not None for answer in answers)
    names = ("Query", "Lower", "Upper", "Status", "Estimate")[: 4 + has_estimates]
    estimates = ("" if a.estimate is None else f"{a.estimate:.5g}" for a in answers)
    rows = [(a.query, *a.rounded(5), a.status, e) for a, e in zip(answers, estimates, strict=True)]
    methods = ", ".join(dict.fromkeys(answer.method for answer in answers))
    notes = dict.fromkeys(note for answer in answers for note in answer.notes)
    text = " ".join([f"Method: {methods}.", *notes, *[_ESTIMATE] * has_estimates])
    return Section("Answers", text, table=Grid(names, [row[: len(names)] for row in rows]))


def _figures(chain: Chain, forward: float | None) -> tuple[list[Section], list[str]]:
    # Imported here because a page with no figure needs no numba.
    from hedgerow.dpp.quotes.kernel import compare

    chain = chain.sketch()
    _, c, lower, upper, kernel, assumptions = compare(chain, forward)
    series = [
        band("Allowed by the quotes", c, lower, upper),
        line("Upper", c, upper, style=1),
        line("Lower", c, lower, style=2),
    ]
    text, densities = "The lower and upper curves are certified.", []
    if density := chain.density():
        sample = density.sample(chain.likelihood)
        prices, masses = sample.values(PRICE, chain.likelihood)
        evidence = sample.masses @ evaluate(chain.likelihood, sample.outcomes)
        beyond = 1 - np.interp(c, prices, masses.cumsum() - masses / 2)
        series.append(line("Estimate", c, np.clip(beyond, lower, upper)))
        text += f" {_ESTIMATE}"
        heights = density(c) * evaluate(chain.likelihood, {"S": c}) / evidence
        shape = chart([line("Estimate", c, heights)], "S", axis("Density", rangemode="tozero"))
        held = density.atom_masses.sum()
        atoms = f" A further {held:.1%} sits at single prices." if held >= 5e-4 else ""
        densities = [Section("A density that fits the quotes", _ESTIMATE + atoms, shape)]
    if chain.is_plain and np.isfinite(kernel).any():
        series.append(line("Kernel method", c, kernel, style=3))
        text += " The kernel method smooths mid prices instead, and can leave the bounds."
    else:
        assumptions = chain.assumptions
    figure = chart(
        series, "Threshold c, in the strikes' units", axis("P(S > c)", range=[-0.02, 1.02])
    )
    title = "The probability that the price at expiry, S, ends above c"
    return [Section(title, text, figure), *densities], assumptions


def _hedges(answer: Answer) -> Iterator[Section]:
    low, high = answer.rounded(5)
    for name, certificate, text in (
        ("lower", answer.lower_certificate, f"Hold the claim and trade these to lock in {low}."),
        ("upper", answer.upper_certificate, f"Owe the claim and trade these to cap it at {high}."),
    ):
        if certificate.hedge:
            if answer.is_quantile:
                text = "These trades bound the probability of ending beyond that level."
            title = f"The hedge for the {name} {answer.query}"
            trades = certificate.hedge, certificate.stakes, certificate.rebalance
            yield from _trades(title, text, *trades)


def _trades(
    title: str,
    text: str,
    legs: Sequence[Leg],
    stakes: Sequence[Stake] | None,
    rebalance: Sequence[tuple[float, float]] | None,
) -> Iterator[Section]:
    rows = [(leg.action, leg.quantity, leg.contract, f"{leg.price:.10g}") for leg in legs]
    if views := views_in(stakes):
        text += f" It also rests on {' and '.join(views)}."
    yield Section(title, text, table=Grid(("Action", "Quantity", "Contract", "Price"), rows))
    if rebalance:
        prices, units = np.transpose(rebalance)
        figure = chart([line("Units held", prices, units)], "S1", "Units of the underlying")
        yield Section("Then, from the first expiry to the second", chart=figure)


def _assumed(assumptions: Sequence[str]) -> list[Section]:
    return [Section("What was assumed", " ".join(assumptions))] if assumptions else []
