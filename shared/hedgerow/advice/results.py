"""A replay of advice as its user reads it: long tables, and the experts' own losses."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.games import LOG, PINBALL, Game, losses
from hedgerow.engine.columns import lengths
from hedgerow.engine.record import BASELINE
from hedgerow.files.sheet import as_frame
from hedgerow.replaying import Replay

_VALUES_AT_ONCE = 2_000_000
_LONG = ["expert", "value", "quantile", "class"]


class AdviceReplay(Replay):
    @cached_property
    def levels(self) -> pl.DataFrame:
        """A row for each quantile or class, with the place of its `event` in `table`."""
        rows = as_frame(self.table.select(["outcome", "outcome_class", "distribution"]))
        rows = rows.with_row_index("event").drop_nulls("distribution")
        return rows.explode("distribution", empty_as_null=False).unnest("distribution")

    @property
    def loss_name(self) -> str:
        if self.levels["quantile"].count():
            return "pinball loss"
        return "Brier loss" if len(self.levels) and self.game.code != LOG else super().loss_name

    @property
    def has_one_game(self) -> bool:
        return self.levels.is_empty()

    @property
    def used(self) -> pa.Table:
        """With a row for each event and quantile or class. A quantile has its own `loss`."""
        table = super().used
        if "horizon" in table.column_names:
            horizons = table["horizon"].to_numpy()
            if not np.any((horizons % 1 > 0) | (np.abs(horizons) > 2**53)):
                place = table.schema.get_field_index("horizon")
                table = table.set_column(place, "horizon", table["horizon"].cast(pa.int64()))
        if self.levels.is_empty():
            return table
        rows = as_frame(table).explode("distribution", empty_as_null=True)
        level = rows["distribution"].struct.unnest()
        kinds = [name for name in ("quantile", "class") if level[name].count()]
        own = [n for n in rows.columns if n in ("forecast", "leaders") or n.startswith(BASELINE)]
        keys = [n for n in rows.columns if n not in (*own, "outcome", "loss", "distribution")]
        rows = rows.with_columns(
            level[name].fill_null(rows[name]) if name in own else level[name]
            for name in level.columns
        )
        rows = rows.with_columns(loss=pl.coalesce(_pinball("forecast"), "loss"))
        if "outcome_class" in keys:
            keys.remove("outcome_class")
            rows = rows.with_columns(outcome=pl.coalesce("outcome_class", "outcome"))
        results = ["forecast", "outcome", "loss", *level.columns[3:]]
        rows = rows.select(*keys, *kinds, *results, *{"leaders"} & {*own})
        return rows.to_arrow(compat_level=pl.CompatLevel.oldest())

    def numbers(self, name: str) -> np.ndarray:
        """A baseline's distribution is shown by the same quantile or class as Hedgerow's."""
        values = super().numbers(name)
        if name.startswith(BASELINE) and len(self.levels):
            rank = pl.coalesce((pl.col("quantile") - 0.5).abs(), -pl.col("forecast"))
            shown = self.levels.group_by("event").agg(pl.col(name).get(rank.arg_min()))
            values[shown["event"]] = shown[name]
        return values

    def losses(self, name: str) -> np.ndarray:
        values = super().losses(name)
        scored = self.levels.filter(pl.col("outcome").is_not_null())
        scored = scored.group_by("event").agg(loss=self._loss(name))
        values[scored["event"]] = scored["loss"]
        return values

    @cached_property
    def summary(self) -> dict[str, Any]:
        """With each expert's own score, the best first, and how often each quantile held."""
        summary, experts = super().summary, self.experts
        summary["experts"] = {row.pop("expert"): row for row in experts.to_dicts()}
        # One that was seldom awake may just have been lucky.
        regulars = experts.filter(2 * pl.col("events") >= pl.col("events").max())
        summary["best_expert"] = regulars["expert"].first()
        scored = self.levels.drop_nulls(["quantile", "outcome"])
        scored = scored.remove(pl.col("event").is_in(self.corrected.tolist()))
        if len(scored):
            held = scored.group_by("quantile").agg((pl.col("outcome") <= pl.col("forecast")).mean())
            summary["quantiles"] = {f"{q:g}": share for q, share in held.sort("quantile").rows()}
        return summary

    @cached_property
    def experts(self) -> pl.DataFrame:
        """Each expert's `mean_loss` on the scored `events` on which it was awake in this log, and
        the `ratio` of Hedgerow's loss on those to it."""
        events, ours, sources = self.log.events, self.numbers("loss"), self._sources()
        scored = np.flatnonzero((ours == ours) & (sources >= 0))
        chunks = [*events["advice"].chunks, *events["value"].chunks]
        size = _VALUES_AT_ONCE // max((lengths(c).max(initial=1) for c in chunks), default=1)
        outcomes = as_frame(self.table.select(["loss", "outcome", "outcome_class"]))
        sums = [
            self._sums(events.select(["advice", *_LONG]).take(sources[part]), outcomes[part])
            for part in np.split(scored, range(size, len(scored), size))
        ]
        theirs, count = _sum(pl.col("theirs")), pl.col("events").sum()
        experts = (
            pl.concat(sums)
            .group_by("expert")
            .agg(events=count, mean_loss=theirs / count, ratio=_sum(pl.col("loss")) / theirs)
            .sort(pl.col("ratio").fill_nan(1), "expert", descending=[True, False])
        )
        return experts.with_columns(pl.when(pl.col("ratio").is_finite()).then("ratio"))

    def _sources(self) -> np.ndarray:
        """For each row of `table`, the event of the log that holds its advice, or -1."""
        events = self.log.events
        places = np.flatnonzero(pc.is_in(events["row"], self.table["row"].combine_chunks()))
        if events["target"].null_count == len(events):
            return places
        sizes = [
            pc.list_value_length(events[n]).fill_null(0).to_numpy() for n in ("advice", "value")
        ]
        keys = ["stream", "series", "target"]
        rows = as_frame(self.table.select(keys)).with_columns(
            place=places,
            advises=(sizes[0] + sizes[1])[places] > 0,
            asks=np.array(self.table["loss"].is_null()),
        )
        issued = pl.when("advises", "asks").then("place").forward_fill().over(keys)
        sources = pl.when("advises").then("place").otherwise(issued).fill_null(-1)
        found = rows.select(sources).to_series().to_numpy()
        return np.where(np.isin(found, places[self.corrected]), -1, found)

    def _sums(self, advice: pa.Table, outcomes: pl.DataFrame) -> pl.DataFrame:
        """For each expert, its `events` among these, `theirs`, and Hedgerow's `loss` on them."""
        rows, game = as_frame(advice).hstack(outcomes).with_row_index("event"), self.game
        if quantiles := self.pipeline.settings.quantiles:
            # Pinball loss is linear in the level.
            game = Game(PINBALL, quantile=float(np.mean([*{*quantiles}])))
        points = rows.select("advice", "outcome", "loss").explode("advice", empty_as_null=False)
        points = points.unnest("advice").filter(pl.col("value").is_not_nan())
        numbers = (points[name].to_numpy(writable=True) for name in ("outcome", "value"))
        points = points.select("expert", "loss", theirs=losses(game, *numbers))
        tables = [points]
        for kind, other in (("quantile", "class"), ("class", "quantile")):
            table = rows.filter(pl.col(kind).list.len() > 0).drop("advice")
            table = table.with_columns(pl.lit(None, rows[other].dtype.inner).alias(other))  # type: ignore[attr-defined]
            table = table.explode("expert", "value", kind, empty_as_null=False)
            table = _with_every_quantile(table) if kind == "quantile" else table
            each = table.group_by("event", "expert", maintain_order=True)
            tables.append(each.agg(pl.first("loss"), theirs=self._loss("value")).drop("event"))
        return pl.concat(tables).group_by("expert").agg(_sum(pl.all()), events=pl.len())

    def _loss(self, name: str) -> pl.Expr:
        """Of the distribution that this column holds, within a group."""
        right = (pl.col(name) * (pl.col("class") == pl.col("outcome_class"))).sum()
        if self.game.code == LOG:
            return -right.clip(self.game.cap).log()
        pinball = pl.when(_pinball(name).count() > 0).then(_sum(_pinball(name)))
        brier = _sum(pl.col(name) ** 2) - 2 * right + 1
        return pl.coalesce(pinball / _pinball(name).count(), brier)


def _with_every_quantile(table: pl.DataFrame) -> pl.DataFrame:
    """An expert that leaves out a quantile is given the others' median, as in the merge."""
    keys = ["event", "expert", "quantile"]
    experts = table.drop("quantile", "value").unique(keys[:2], maintain_order=True)
    levels = table.group_by("event", "quantile", maintain_order=True).agg(median=pl.median("value"))
    grid = experts.join(levels, "event", maintain_order="left_right")
    grid = grid.join(table.select(*keys, "value"), keys, "left", maintain_order="left")
    return grid.with_columns(pl.coalesce("value", "median"))


def _sum(values: pl.Expr) -> pl.Expr:
    """Within a group. A plain sum is split among threads, and differs from run to run."""
    return values.implode().list.sum()


def _pinball(name: str) -> pl.Expr:
    error = pl.col("outcome") - pl.col(name)
    return error * (pl.col("quantile") - (error < 0))
