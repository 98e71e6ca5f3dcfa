"""Making events of rows: joining outcomes from another file, gathering long tables, and timing."""

from datetime import timedelta

import numpy as np
import polars as pl

from hedgerow.errors import InputError
from hedgerow.files.cells import Columns
from hedgerow.files.layout import Request

ROW = "row "
"""Begins the name of a column of a long table, while it still has a row for each value."""
EXPERT, VALUE, QUANTILE, CLASS = (ROW + name for name in ("expert", "value", "quantile", "class"))
IS_TRUTH = "is truth"
"""A column that marks a source which has outcomes and no advice."""
ENDS_DAY = "ends day"
"""One that marks the rows whose outcome is known only at the end of its date."""
LEFT_OUT = "left out"
"""One that marks the rows of a kind that is not read."""

_KEYS = ("stream", "series", "time", "horizon", "outcome_time", "target", "kind")
_SAMPLE = 50_000


def merge(sources: list[Columns], request: Request) -> tuple[list[Columns], list[str]]:
    """The sources' rows as events, and what the note should say of that."""
    truths = [_frame(source) for source in sources if IS_TRUTH in source]
    sources = [source for source in sources if IS_TRUTH not in source]
    names, notes = {name for source in sources for name in source}, list[str]()
    if not sources:
        raise InputError(
            "there is an outcome but no column of advice: add --column advice=NAME,NAME"
        )
    if (
        not truths
        and names.isdisjoint(["outcome", "outcome_class"])
        and request.chosen.get("outcome") != ""
    ):
        raise InputError(
            "there are forecasts but no outcomes: name the file of outcomes too, or add --column "
            "outcome=NAME, or --column outcome= if every row is an ask"
        )
    times = names & {"time", "outcome_time"}
    is_untimed = times == {"outcome_time"} or ("horizon" in names and len(times) < 2)
    is_untimed &= "outcome_time" in times or "outcome_time" not in request.chosen
    may_leak = times == {"time"} and "target" in names and "outcome_time" not in request.chosen
    is_split = _is_split(sources)
    is_long = is_split or names & {VALUE, QUANTILE, CLASS}
    if not (truths or is_untimed or may_leak or is_long or ENDS_DAY in names):
        return sources, notes

    rows = pl.concat(map(_frame, sources), how="diagonal_relaxed")
    if is_long:
        rows = _gathered(rows, notes, is_split)
    if truths:
        rows = _joined(rows, pl.concat(truths, how="diagonal_relaxed"), notes)
    if ENDS_DAY in rows:
        due = pl.col("outcome_time") + pl.when(ENDS_DAY).then(timedelta(1, -1)).otherwise(
            timedelta()
        )
        rows = rows.with_columns(outcome_time=due)
        if "time" in rows:
            # A hub also takes estimates of weeks that are over, but not yet reported.
            is_past = pl.col(ENDS_DAY) & (pl.col("outcome_time") < pl.col("time"))
            rows = rows.with_columns(
                outcome_time=pl.when(is_past).then("time").otherwise("outcome_time")
            )
    corrects = _corrects(rows)
    # Advice that names a `target` and has no outcome waits for a row that settles it.
    complete = _complete(rows.remove(corrects)) if "target" in rows else rows
    if is_untimed and len(complete) and not ("outcome_time" in rows and "time" in rows):
        timed = _timed(rows.remove(corrects), notes)
        rows = pl.concat([timed, rows.filter(corrects)], how="diagonal_relaxed")
    elif may_leak and "outcome_time" not in rows:
        _check_targets(complete)
    if {"time", "outcome_time"} <= {*rows.columns}:
        rows = rows.with_columns(sort_time=pl.coalesce("time", "outcome_time"))
    return [rows.sort("row").to_dict()], notes


def _frame(source: Columns) -> pl.DataFrame:
    rows = pl.DataFrame({name: pl.Series(column) for name, column in source.items()})
    return rows.remove(LEFT_OUT).drop(LEFT_OUT) if LEFT_OUT in rows else rows


def _corrects(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("kind").is_not_null() if "kind" in rows else pl.lit(False)


def _is_split(sources: list[Columns]) -> bool:
    """Whether each source has experts of its own, who forecast at the same times as the others."""
    if len(sources) < 2 or not all({"advice", "time"} <= source.keys() for source in sources):
        return False
    if not sources[0]["time"].is_in(sources[1]["time"].implode()).any():
        return False
    advice = (pl.Series(source["advice"]).explode(empty_as_null=False) for source in sources)
    experts = [each.struct["expert"].unique() for each in advice]
    return all(map(len, experts)) and not pl.concat(experts).is_duplicated().any()


def _complete(events: pl.DataFrame) -> pl.DataFrame:
    """Those that have both advice and their outcome."""
    advises = (pl.col(name).list.len() > 0 for name in ("advice", "value") if name in events)
    known = (pl.col(name).is_not_null() for name in ("outcome", "outcome_class") if name in events)
    return events.filter(pl.any_horizontal(False, *advises), pl.any_horizontal(False, *known))


def _check_targets(complete: pl.DataFrame) -> None:
    """An outcome that stands beside a target's first forecast would teach the later ones."""
    outcomes = [name for name in ("outcome", "outcome_class") if name in complete]
    keys = [name for name in ("stream", "series", "target") if name in complete]
    targets = complete.drop_nulls("target").group_by(keys).agg(pl.n_unique("time", *outcomes))
    is_shared = (pl.col("time") > 1) & pl.all_horizontal(True, *(pl.col(n) == 1 for n in outcomes))
    if 2 * len(targets.filter(is_shared)) > len(targets) > 1:
        raise InputError(
            "each target is forecast at several times, and every row has its outcome: add "
            "--column outcome_time=NAME for when it was known, or --column outcome_time= to learn "
            "each outcome at once"
        )


def _gathered(rows: pl.DataFrame, notes: list[str], is_split: bool) -> pl.DataFrame:
    """Rows that agree on their stream, series, times and horizon are one event."""
    level = next((name for name in (QUANTILE, CLASS) if name in rows and rows[name].count()), None)
    if "advice" in rows and (level or is_split):
        pairs = rows.explode("advice", empty_as_null=True)
        named = {EXPERT: "expert", VALUE: "value"}
        fields = {new: pairs["advice"].struct[old] for new, old in named.items()}
        rows = pairs.drop("advice").with_columns(
            c.fill_null(pairs[n]).alias(n) if n in pairs else c.alias(n) for n, c in fields.items()
        )
    if VALUE not in rows:
        return rows
    keys = [name for name in _KEYS if name in rows]
    if {*keys}.isdisjoint(["time", "outcome_time", "target"]):
        if "id" not in rows:
            raise InputError(
                "a long table must say which rows are one event: add --column time=NAME"
            )
        keys.append("id")
    elif "id" in rows:
        # An id names an event if experts share it, and else only a row.
        names_event = (pl.col(EXPERT).n_unique().over("id") > 1).mean() > 0.5
        rows = rows.with_columns(event=pl.when(names_event | _corrects(rows)).then("id"))
        keys.append("event")
    is_part = pl.col(EXPERT).is_not_null()
    if "problem" in rows:
        is_part &= pl.col("problem").is_null()
    parts, others = rows.filter(is_part), rows.filter(~is_part)
    if level and (count := parts[level].null_count()):
        notes.append(f"{count:,} rows with no {level.removeprefix(ROW)} are left out")
        parts = parts.drop_nulls(level)

    # In order of name, so that the order of the rows cannot change a last bit.
    columns = [EXPERT, VALUE, *filter(None, [level])]
    parts = parts.unique([n for n in parts.columns if n != "row"], keep="first")
    outcomes = [name for name in ("outcome", "outcome_class") if name in parts]
    if level == CLASS and "outcome_class" in parts:
        # The outcome may instead be 1 in the row of the class that happened, and 0 in the others.
        label = pl.col("outcome_class").str.to_lowercase()
        varies = (label.drop_nulls().n_unique().over(keys) > 1).mean() > 0.5
        if parts.select(label.is_in(["0", "1", "false", "true"]).all() & varies).item():
            parts = parts.with_columns(
                outcome_class=pl.when(label.is_in(["1", "true"])).then(CLASS)
            )
    given = pl.col(VALUE).is_not_null()
    lists = (
        [pl.col(name).filter(given).alias(name.removeprefix(ROW)) for name in columns]
        if level
        else [pl.struct(expert=EXPERT, value=VALUE).filter(given).alias("advice")]
    )
    single = [n for n in ("id", "order", ENDS_DAY, *outcomes) if n in parts and n not in keys]
    is_torn = pl.any_horizontal(False, *(pl.col(n).drop_nulls().n_unique() > 1 for n in outcomes))
    problem = (
        "its rows have different outcomes: if they are of several series, add --column series=NAME"
    )
    events = (
        parts.sort(columns[::2])
        .group_by(keys)
        .agg(
            pl.min("row"),
            *lists,
            *(pl.col(name).drop_nulls().min() for name in single),
            problem=pl.when(is_torn).then(pl.lit(problem)),
        )
    )
    notes.append(f"a long table of {len(events):,} events")
    others = others.select(n for n in others.columns if not n.startswith(ROW))
    return pl.concat([events, others], how="diagonal_relaxed")


def _joined(events: pl.DataFrame, truths: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """An outcome settles every forecast of its series that aimed at its time."""
    outcome = "outcome_class" if "class" in events else "outcome"
    spoiled = truths.clear()
    if "problem" in truths and outcome == "outcome":
        spoiled = truths.filter(pl.col("problem").is_not_null())
    pairs = {}
    for name in ("stream", "series"):
        if name in events and name in truths:
            pairs[name] = name
        elif name in events and events[name].n_unique() > 1:
            raise InputError(
                f"the outcomes do not say which {name} they are of: give their file a column "
                f"`{name}`, or add --assume {name}=NAME"
            )
    if all({"time", "horizon"} <= {*each.columns} for each in (events, truths)):
        pairs |= {"time": "time", "horizon": "horizon"}
    else:
        ours, theirs = (
            next((n for n in ("outcome_time", "time") if n in e), "") for e in (events, truths)
        )
        if not (ours and theirs) or (ours == "time" and "horizon" in events):
            raise InputError(
                "to find their outcomes, the forecasts must say which time they aim at, and the "
                "outcomes which time they are of: add --column outcome_time=NAME"
            )
        if ours == "time" and {"time", "outcome_time"} <= {*truths.columns}:
            theirs, keys = "time", [*pairs, "time"]
            known_at = truths.group_by(keys).agg(pl.max("outcome_time"))
            events = events.join(known_at, keys, how="left", nulls_equal=True)
        pairs[ours] = theirs
    found = truths.select(*(pl.col(b).alias(a) for a, b in pairs.items()), found=outcome)
    found = found.drop_nulls("found").unique()
    if len(torn := found.filter(found.drop("found").is_duplicated())):
        key = ", ".join(
            f"{name} {value}" for name, value in torn.drop("found").row(0, named=True).items()
        )
        raise InputError(f"there are different outcomes for {key}: keep one of them")
    events = events.join(found, list(pairs), how="left", nulls_equal=True)
    if len(events) and not events["found"].count():
        raise InputError(f"no outcome has the {' and '.join(pairs)} of any forecast")
    if count := events["found"].null_count():
        notes.append(f"{count:,} events have no outcome in the file of outcomes")
    known = pl.coalesce(outcome, "found") if outcome in events else pl.col("found")
    events = events.with_columns(known.alias(outcome)).drop("found")
    return pl.concat(
        [events, spoiled.select("row", *{"problem"} & {*spoiled.columns})], how="diagonal_relaxed"
    )


def _timed(events: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Supply the time of each forecast, or of its outcome, from the other and the horizon."""
    ahead = np.ones(len(events))
    if "horizon" in events:
        horizons = events["horizon"].fill_null(1).to_numpy()
        ahead = np.ceil(horizons + (horizons.min(initial=1) <= 0)).clip(1, 1e6)
    if "outcome_time" in events:
        notes.append(
            "each forecast is taken to be made its horizon, or one step, before its outcome"
        )
        return events.with_columns(time=_stepped(events, "outcome_time", -ahead))
    if ahead.max(initial=1) == 1:
        return events
    if "time" not in events:
        raise InputError(
            "it forecasts several steps ahead, so each outcome must wait: add --column time=NAME "
            "for when a forecast was made, or --column outcome_time= to learn each outcome at once"
        )
    if _is_aimed_at(events):
        notes.append("a time's horizons share their outcome, so it is the time that they aim at")
        return _timed(events.rename({"time": "outcome_time"}), notes)
    stride = _stride(events, ahead)
    if stride is None:
        notes.append("the forecasts of one time reach no further than the next")
        return events
    notes.append("each outcome waits for its horizon, in steps of the time")
    return events.with_columns(outcome_time=_stepped(events, "time", np.ceil(ahead / stride)))


def _is_aimed_at(events: pl.DataFrame) -> bool:
    """Whether all horizons of one time have one outcome, which varies from time to time."""
    keys = [name for name in ("stream", "series", "time") if name in events]
    outcome = "outcome_class" if "class" in events else "outcome"
    if outcome not in events:
        return False
    groups = events.drop_nulls(outcome).group_by(keys)
    times = groups.agg(pl.n_unique("horizon", outcome), first=pl.first(outcome))
    times = times.filter(pl.col("horizon") > 1)
    return times["first"].n_unique() > 1 and (times[outcome] == 1).all()


def _stride(events: pl.DataFrame, ahead: np.ndarray) -> int | None:
    """How many horizons one step of the time spans. Forecasts that overlap share their outcomes.

    It is None if all horizons from the first are there and none overlap, as in a day-ahead market.
    """
    steps, keys = np.unique(ahead), [name for name in ("stream", "series") if name in events]
    outcome = "outcome_class" if "class" in events else "outcome"
    if outcome not in events or steps[-1] != len(steps):
        return 1
    step = pl.col("time").rank("dense").over(keys or pl.lit(0)).cast(int)
    rows = events.select(*keys, y=outcome, step=step, ahead=ahead).drop_nulls(["y", "step"])
    rows = rows.sort(*keys, "step").head(_SAMPLE)
    for stride in range(1, min(len(steps), 400)):
        later = rows.with_columns(pl.col("step") - 1, pl.col("ahead") + stride)
        both = rows.join(later, [*keys, "step", "ahead"], nulls_equal=True)
        if 2 * (both["y"] == both["y_right"]).sum() > len(both):
            return stride
    return None if len(steps) <= 400 else 1


def _stepped(events: pl.DataFrame, name: str, steps: np.ndarray) -> pl.Series:
    """Each time, moved by so many of its series' distinct times, which go on evenly."""
    keys = ["all", *(key for key in ("stream", "series") if key in events)]
    rows = events.with_columns(all=0, at=pl.col(name).to_physical()).select(*keys, "at")
    at, place = pl.col("at"), pl.col("place")
    grid = rows.drop_nulls("at").unique().sort(pl.all()).with_row_index("place")
    own = at.diff().median().over(keys)
    gap = pl.coalesce(own, own.median(), at.unique().sort().diff().median(), 1_000_000)
    grid = grid.with_columns(gap=gap, first=place.min().over(keys), last=place.max().over(keys))
    rows = rows.join(grid, [*keys, "at"], "left", nulls_equal=True, maintain_order="left")
    aim = rows["place"].cast(pl.Int64) + pl.Series(steps.astype(np.int64))
    inside = aim.clip(rows["first"], rows["last"])
    beyond = ((aim - inside) * rows["gap"]).clip(-1e16, 1e16).cast(pl.Int64)
    return (grid["at"].gather(inside) + beyond).cast(events[name].dtype)
