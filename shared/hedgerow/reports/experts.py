"""The sections about the experts: regret, weights, and the best choices in hindsight."""

from collections.abc import Iterator

import numpy as np

from hedgerow.aggregation.steps import own_losses
from hedgerow.replaying import Replay
from hedgerow.reports.charts import GREY, PALETTE, axis, chart, layer, line
from hedgerow.reports.history import History, Role, Sample, best_experts, regrets_against
from hedgerow.reports.mixture import best_mixture
from hedgerow.reports.page import Grid, Section, format_cell

SHOWN = 7
PERIODS = 60
EVENTS = "Events replayed"


def expert_sections(replay: Replay, history: History) -> Iterator[Section]:
    history.checkpoint(replay.pipeline.aggregator)
    if history.checkpoints:
        yield _regret(replay, history)
    yield _best_experts(replay)
    if (sample := history.sample()) is not None:
        yield _weights(list(history.roles), sample)
        yield _mixture(replay, list(history.roles), sample)


def _regret(replay: Replay, history: History) -> Section:
    events, regret, bound = np.array(history.checkpoints).T
    series = [line("Largest regret", events, regret), line("Its bound", events, bound, style=1)]
    return Section(
        "Regret against its bound",
        "Regret is Hedgerow's loss less an expert's, over the events on which that expert was "
        "awake. The curves follow whichever expert is furthest ahead. At the end the regret is "
        f"{format_cell(regret[-1])}, and its bound is {format_cell(bound[-1])}.",
        chart(series, EVENTS, axis(f"Total {replay.loss_name}", rangemode="tozero")),
    )


def _best_experts(replay: Replay) -> Section:
    aggregator = replay.pipeline.aggregator
    rows = best_experts(aggregator, SHOWN)
    experts, streams = aggregator.registry.experts.records.take(rows), aggregator.registry.learners
    names = aggregator.registry.names(rows).to_pylist()
    if len(streams.used()) > 1:
        of_each = aggregator.registry.stream_names(experts["stream"]).to_pylist()
        names = [f"{stream}: {name}" for stream, name in zip(of_each, names, strict=True)]
    columns = (
        names,
        experts["steps"],
        own_losses(aggregator.rule, experts) / experts["steps"],
        *regrets_against(aggregator, rows),
    )
    return Section(
        "The best experts in hindsight",
        "Those that did best beside Hedgerow while they were awake. A negative regret means that "
        "Hedgerow did better.",
        table=Grid(
            ("Expert", "Events awake", "Mean loss", "Regret", "Bound"),
            list(zip(*columns, strict=True)),
        ),
    )


def _weights(roles: list[Role], sample: Sample) -> Section:
    by_family = len({role.family for role in roles}) > 1
    labels = [role.family if by_family else str(role) for role in roles]
    names, groups = np.unique(np.array(labels, object), return_inverse=True)
    groups = groups[sample.roles]
    leading = np.argsort(-np.bincount(groups, sample.shares), kind="stable")[:SHOWN]

    periods = np.arange(len(sample.places)) * min(PERIODS, len(sample.places)) // len(sample.places)
    sizes, period_of_entry = np.bincount(periods), np.repeat(periods, sample.counts)
    places = np.bincount(periods, sample.places) / sizes

    def share(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(period_of_entry, sample.shares * chosen) / sizes

    layers = [
        layer(names[group], places, share(groups == group), colour)
        for group, colour in zip(leading, PALETTE, strict=False)
    ]
    if (rest := ~np.isin(groups, leading)).any():
        layers.append(layer("all others", places, share(rest), GREY))
    return Section(
        "Weights over time",
        f"The mean share of each {'family' if by_family else 'expert'} in the forecasts.",
        chart(layers, EVENTS, axis("Share of the weight", range=[0, 1], tickformat=".0%")),
    )


def _mixture(replay: Replay, roles: list[Role], sample: Sample) -> Section:
    weights, loss = best_mixture(replay.game, sample.steps(), len(roles))
    leading = [k for k in np.argsort(-weights, kind="stable")[:SHOWN] if weights[k] >= 0.001]
    whole = len(sample.losses) >= replay.summary["scored"]
    events = "all scored events" if whole else f"a random {len(sample.losses):,} events"
    late = replay.pipeline.aggregator.registry.experts.records["delay"].any()
    text = (
        f"On {events}, the best fixed weights have a mean {replay.loss_name} of "
        f"{format_cell(loss)}. Hedgerow's is {format_cell(sample.losses.mean())}"
        f"{', before the cost of late outcomes' if late else ''}."
    )
    if any(role.family for role in roles):
        text += " Experts that differ only in their strikes, student or question share one weight."
    rows = [(str(roles[k]), round(weights[k], 3)) for k in leading]
    if rest := round(1 - weights[leading].sum(), 3):
        rows.append(("all others", rest))
    return Section(
        "The best fixed mixture in hindsight", text, table=Grid(("Expert", "Weight"), rows)
    )
