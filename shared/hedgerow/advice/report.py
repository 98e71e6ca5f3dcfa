"""What the report on a replay of advice adds: forecasts against outcomes, one series at a time."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hedgerow.files.sheet import as_frame
from hedgerow.replaying import Replay
from hedgerow.reports.charts import ORANGE, axis, band, chart, dates, line, points
from hedgerow.reports.page import Menu, Section, format_cell

PARTS = ("stream", "series", "horizon")
MOST_PLOTS, MOST_POINTS = 250, 30_000
"""In the whole report. Each plot has an equal share of the points."""


def sections(replay: Replay) -> Iterator[Section | Menu]:
    wanted = (*PARTS, "time", "outcome_time", "forecast", "outcome", "loss", "distribution")
    events = as_frame(replay.table.select([n for n in wanted if n in replay.table.column_names]))
    events = events.with_row_index("number", 1).filter(~np.isnan(replay.numbers("loss")))
    parts = [name for name in PARTS if name in events.columns and events[name].n_unique() > 1]
    counts = events.group_by(parts or "stream", maintain_order=True).len()
    busiest = counts.sort("len", descending=True, maintain_order=True).head(MOST_PLOTS)
    events = events.join(
        busiest, on=parts or "stream", how="semi", nulls_equal=True, maintain_order="left"
    )
    left_out = f" The report has the busiest {MOST_PLOTS} of {len(counts):,} such plots."
    note = left_out if len(counts) > MOST_PLOTS else ""

    def choice(events: pl.DataFrame, parts: list[str]) -> Section | Menu:
        if not parts:
            return _plot(replay, events, MOST_POINTS // len(busiest), note)
        groups = events.sort(parts[0], maintain_order=True).partition_by(parts[0], as_dict=True)
        options = {format_cell(k) or "none": [choice(g, parts[1:])] for (k,), g in groups.items()}
        return Menu(parts[0].title(), options)

    yield choice(events, parts)


def _plot(replay: Replay, events: pl.DataFrame, most: int, note: str) -> Section:
    clocks = [n for n in ("outcome_time", "time") if n in events and not events[n].null_count()]
    drawn = events.sort(clocks[0], maintain_order=True).tail(most) if clocks else events.tail(most)
    if clocks:
        x, x_axis = dates(drawn[clocks[0]].to_numpy()), axis("Time, UTC", type="date")
    else:
        x, x_axis = drawn["number"].to_numpy(), axis("Event number")
    series = [
        *_quantile_band(drawn, x),
        points(
            "outcome", x, drawn["outcome"].to_numpy(), color=ORANGE, size=5 if len(x) < 2000 else 2
        ),
        line("Hedgerow", x, drawn["forecast"].to_numpy()),
    ]
    text = (
        f"The mean {replay.loss_name} of these {len(events):,} forecasts was "
        f"{format_cell(events['loss'].mean())}."
    )
    if len(drawn) < len(events):
        text += f" The last {len(drawn):,} are drawn."
    if "distribution" in drawn and drawn["distribution"].count():
        is_classes = _levels(drawn, "class").list.first().count()
        text += (
            " The line is the chance of the likeliest class, and a dot at 1 means that it happened."
            if is_classes
            else " The line is the quantile nearest the median."
        )
    return Section("Forecast against outcome", text + note, chart(series, x_axis, "Value"))


def _quantile_band(events: pl.DataFrame, x: np.ndarray) -> Iterator[dict]:
    if "distribution" in events and _levels(events, "quantile").list.max().count():
        forecasts = _levels(events, "forecast").list
        low, high = (
            side.fill_null(events["forecast"]).to_numpy()
            for side in (forecasts.min(), forecasts.max())
        )
        yield band("lowest to highest quantile", x, low, high)


def _levels(events: pl.DataFrame, field: str) -> pl.Series:
    return events["distribution"].list.eval(pl.element().struct.field(field))
