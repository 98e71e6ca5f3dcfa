"""The sections about the experts: regret, weights, and the best choices in hindsight."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from hedgerow.aggregation.games import Game
from hedgerow.aggregation.steps import Steps, own_losses
from hedgerow.engine.columns import starts_of
from hedgerow.replaying import Replay
from hedgerow.reports.charts import GREY, PALETTE, Series, axis, chart, dates, labelled, layer, line
from hedgerow.reports.history import History, Role, Sample, best_experts, regrets_against
from hedgerow.reports.mixture import best_mixture
from hedgerow.reports.page import Grid, Section, format_cell

SHOWN, STREAMS = 7, 10
PERIODS, FITTED_PERIODS, STEPS_TO_FIT = 60, 30, 400


class Timeline:
    """Where along a plot an event goes: at its date if the log has good ones, or at its number."""

    def __init__(self, replay: Replay) -> None:
        self._times = None
        if not replay.table["time"].null_count:
            times = replay.table["time"].to_numpy()
            first, early, late, last = times[[0, len(times) // 100, -1 - len(times) // 100, -1]]
            # Times that count from a start of their own fall in 1970, and a mistyped one far away.
            if not str(first).startswith("1970") and 2 * (late - early) > last - first:
                self._times = times

    def at(self, counts: np.ndarray) -> np.ndarray:
        """Where the plot is after so many events."""
        if self._times is None:
            return counts
        return dates(self._times.take(counts.astype(np.int64) - 1, mode="clip"))

    @property
    def axis(self) -> dict[str, Any]:
        return axis("Events replayed") if self._times is None else axis("Time, UTC", type="date")


def expert_sections(replay: Replay, history: History, mixers: Collection[str]) -> Iterator[Section]:
    """`mixers` names the roles that are themselves made from other experts' advice."""
    history.checkpoint(replay.pipeline.aggregator)
    timeline = Timeline(replay)
    if history.checkpoints:
        yield _regret(replay, history, timeline)
    yield _best_experts(replay)
    if (sample := history.sample()) is not None:
        yield _weights(replay, list(history.roles), sample, mixers, timeline)
        if replay.has_one_game:
            yield _mixture(replay, list(history.roles), sample)


def _regret(replay: Replay, history: History, timeline: Timeline) -> Section:
    counts, regret, bound = np.array(history.checkpoints).T
    events = timeline.at(counts)
    series = [line("Largest regret", events, regret), line("Its bound", events, bound, style=1)]
    return Section(
        "Regret against its bound",
        "Regret is Hedgerow's loss less an expert's, over the events on which that expert was "
        "awake. The curves follow whichever expert is furthest ahead. At the end the regret is "
        f"{format_cell(regret[-1])}, and its bound is {format_cell(bound[-1])}.",
        chart(series, timeline.axis, axis(f"Total {replay.loss_name}", rangemode="tozero")),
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


def _weights(
    replay: Replay, roles: list[Role], sample: Sample, mixers: Collection[str], timeline: Timeline
) -> Section:
    mixes = np.array([bool(role.family) and str(role) in mixers for role in roles])
    held = sample.shares[mixes[sample.roles]].sum() / len(sample.places)
    by_family = not held and len({role.family for role in roles}) > 1
    labels = [role.family if by_family else str(role) for role in roles]
    names, groups = np.unique(np.array(labels, object), return_inverse=True)

    def layers(part: Sample) -> list[Series]:
        steps = len(part.places)
        most = np.clip(steps // STEPS_TO_FIT, 4, FITTED_PERIODS) if held else PERIODS
        periods = np.arange(steps) * min(most, steps) // steps
        if held:
            parts = (part.where(periods == period) for period in np.unique(periods))
            shares = np.concatenate([passed_down(replay.game, each, mixes) for each in parts])
            part = part._replace(shares=shares)
        return _layers(part, periods, names, groups[part.roles], timeline)

    text = f"The mean share of each {'family' if by_family else 'expert'} in the forecasts."
    if held:
        which = " and ".join(str(role) for role, mixer in zip(roles, mixes, strict=True) if mixer)
        text = (
            f"Of all the weight, {held:.1%} is on {which}, whose advice is built on other "
            "experts'. The plot passes that weight down to the mixture of the others that came "
            "closest to it in each period. So these shares are estimates, and experts that agree "
            "can take each other's place."
        )
    choices = {"All streams, averaged": layers(sample)}
    streams, counts = np.unique(sample.streams[sample.streams > 0], return_counts=True)
    if len(streams) > 1:
        busiest = streams[np.argsort(-counts, kind="stable")[:STREAMS]]
        of_each = replay.pipeline.aggregator.registry.stream_names(busiest).to_pylist()
        for stream, name in zip(busiest, of_each, strict=True):
            choices[f"Stream {name}"] = layers(sample.where(sample.streams == stream))
    y = axis("Share of the weight", range=[0, 1], tickformat=".0%")
    return Section("Weights over time", text, chart([], timeline.axis, y), choices=choices)


def passed_down(game: Game, sample: Sample, mixes: np.ndarray) -> np.ndarray:
    """The shares, with those of the roles that mix given to the mixture that imitates them best."""
    steps, mixed = np.repeat(np.arange(len(sample.counts)), sample.counts), mixes[sample.roles]
    held = np.bincount(steps, sample.shares * mixed)
    usable = (held > 0) & (np.bincount(steps, ~mixed) > 0)
    if not usable.any():
        return sample.shares
    advised = np.bincount(steps, sample.shares * mixed * sample.advice)[usable] / held[usable]
    others = ~mixed & usable[steps]
    at, roles, unused = steps[others], sample.roles[others], np.empty(0)
    starts = starts_of(np.bincount(at, minlength=len(usable))[usable])
    problem = Steps(starts, unused, advised, roles, sample.advice[others], unused)
    weights = best_mixture(game, problem, len(mixes))[0][roles]
    shares = np.where(mixed & usable[steps], 0, sample.shares)
    shares[others] += held[at] * weights / np.bincount(at, weights)[at]
    return shares


def _layers(
    sample: Sample, periods: np.ndarray, names: np.ndarray, groups: np.ndarray, timeline: Timeline
) -> list[Series]:
    totals = np.bincount(groups, sample.shares)
    leading = [k for k in np.argsort(-totals, kind="stable")[:SHOWN] if totals[k] > 0]
    sizes, period_of_entry = np.bincount(periods), np.repeat(periods, sample.counts)
    places = timeline.at(np.bincount(periods, sample.places + 1) / sizes)

    def share(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(period_of_entry, sample.shares * chosen) / sizes

    layers = [
        layer(names[group], places, share(groups == group), colour)
        for group, colour in zip(leading, PALETTE, strict=False)
    ]
    if (rest := share(~np.isin(groups, leading))).any():
        layers.append(layer("all others", places, rest, GREY))
    return labelled(layers)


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
