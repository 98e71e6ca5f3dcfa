"""Files of advice: a column for each expert, a mapping in each row, or a row for each value."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.advice import tables
from hedgerow.advice.domain import ADVICE
from hedgerow.engine.events import TEXT
from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError
from hedgerow.files import Log
from hedgerow.files.cells import (
    Cells,
    Columns,
    as_text,
    check_decoded,
    folded,
    is_missing,
    unread_rows,
)
from hedgerow.files.layout import ENVELOPE, Layout, Match, Reader
from hedgerow.files.numbers import flag_non_numbers, parse_numbers, read_numbers
from hedgerow.files.sheet import is_index, listed, place_of, plain
from hedgerow.files.times import holds_dates, read_instants

if TYPE_CHECKING:
    from hedgerow.aggregation.games import Game

_EXPERT = "expert "
"""An expert's role is this and its name."""
_LABELS = re.compile(
    r"(?i)(year|season|quarter|month|week|(week)?day|day.?of.?(week|year)|hour|minute|series"
    r"|index|row|step|fold|lead)|(.*[ _])?id"
)
"""Whole numbers under such a name say which row it is, and forecast nothing."""

_EXPERT_NAMES = "expert model model_id model_name forecaster team method"
_VALUE_NAMES = "value forecast prediction predicted yhat probability"
"""What the two columns of a long table are called. In a wide table, they could be experts."""

_PLAIN = Layout(
    "advice",
    ENVELOPE
    | {role: role for role in ("stream", "target", "horizon", "class", "outcome_class")}
    | dict.fromkeys(["advice", "expert", "value"], "")
    | {
        "time": "time timestamp datetime reference_date forecast_date origin_date",
        "series": "series series_id unique_id location",
        "outcome": "outcome observed",
        "outcome_time": "outcome_time target_end_date target_date",
        "quantile": "quantile quantile_level",
    },
    needs=("outcome / outcome_class",),
    last_resort=True,
)
_NIXTLA = _PLAIN.variant(
    "Nixtla's cross-validation",
    "ds cutoff y",
    {"counts_horizons": True, "intervals": r".*-(lo|hi)-[\d.]+"},
    time="cutoff",
    outcome_time="ds",
    outcome="y",
    last_resort=False,
    remark="an outcome is learned only once its day has come",
)
_HUB = _PLAIN.variant(
    "a forecast hub's submissions",
    "location target_end_date value",
    {"is_hub": True},
    columns={**_PLAIN.columns, "output_type": "output_type type"},
    stream="target",
    target="",
    expert=_EXPERT_NAMES,
    value="value",
    quantile="output_type_id quantile",
    outcome="outcome observed observation oracle_value",
    needs=("time", "value"),
    title=r"^\d{4}-\d\d-\d\d-(?P<expert>.+?)\.(csv|parquet)",
    last_resort=False,
)
# Forecasts and their outcomes may be in different files.
_HALF = _PLAIN.variant(
    "advice",
    "",
    partial=True,
    time=f"{_PLAIN.columns['time']} ds",
    needs=("time date outcome_time",),
)
_LONG_HALF = _HALF.variant(
    "advice", "", expert=_EXPERT_NAMES, value=_VALUE_NAMES, needs=(*_HALF.needs, "expert", "value")
)
_TRUTH = _HALF.variant(
    "outcomes",
    "",
    {"is_truth": True},
    columns={**_PLAIN.columns, "output_type": "output_type"},
    time=_HALF.columns["time"],
    stream="stream target",
    target="",
    outcome="oracle_value observation actual truth value y",
    needs=(*_HALF.needs, "outcome"),
    skips={"not numbers": ("output_type", "pmf|cdf")},
)


def _chosen_experts(chosen: Mapping[str, str]) -> list[str]:
    return [normal_name(name) for name in chosen.get("advice", "").split(",") if name.strip()]


def _expert_places(match: Match, names: list[str], choices: Mapping[str, str]) -> dict[str, int]:
    """The role and place of each column of advice. One name may choose a whole object."""
    if "value" in match.places or match.layout.assume.get("is_truth"):
        return {}
    chosen, taken = _chosen_experts(choices), set(match.places.values())
    members = _members(chosen[0], names) if len(chosen) == 1 and chosen[0] not in names else {}
    if members:
        columns = members
    elif not chosen:
        others = {at: name for at, name in enumerate(names) if at not in taken}
        intervals = match.layout.assume.get("intervals", "(?!)")
        columns = _members("advice", names) or others
        columns = {
            at: n for at, n in columns.items() if not (is_index(n) or re.fullmatch(intervals, n))
        }
    elif "advice" in names and set(chosen).isdisjoint(names):
        columns = {names.index("advice"): "advice"}
    else:
        short = [name.removeprefix("advice.") for name in names]
        places = (place_of(name.removeprefix("advice."), short) for name in chosen)
        columns = {at: short[at] for at in places}
    experts: dict[str, int] = {}
    for at, name in columns.items():
        if experts.setdefault(_EXPERT + normal_name(name), at) != at:
            raise InputError(f"two experts are called {name!r}")
    return experts


def _members(holder: str, names: list[str]) -> dict[int, str]:
    """The place and key of each column `holder.key`, which comes from an object or a struct."""
    parts = {at: name.split(".", 1) for at, name in enumerate(names) if "." in name}
    return {at: key for at, (outer, key) in parts.items() if plain(outer) == plain(holder)}


def _read_advice(cells: Cells) -> Columns:
    """A row's experts are in order of name, so that the file's order cannot change a last bit."""
    aims, dates = cells.columns.get("outcome_time"), cells.columns.get("date")
    columns = read_instants(cells, "time", "outcome_time")
    columns |= cells.texts("stream", "series", "target")
    _find_horizon(cells, columns)
    columns |= read_numbers(cells, "horizon")
    if dates is not None and dates.name in cells.unread and _is_untimed(cells, columns):
        apart = replace(cells, columns={"time": dates}, notes=[])
        if 2 * (read_instants(apart, "time")["time"] > columns["time"]).sum() > cells.rows:
            _check_one_date(columns, [dates])
    if {"time", "outcome_time"} <= columns.keys():
        columns["sort_time"] = columns["time"].fill_null(columns["outcome_time"])
        if aims is not None and plain(aims.name) == "targetenddate":
            columns[tables.ENDS_DAY] = pl.repeat(True, cells.rows, eager=True)
    if cells.assume.get("counts_horizons") and "horizon" not in columns:
        keys = [name for name in ("stream", "series", "time") if name in columns]
        ahead = pl.col("outcome_time").rank("dense").over(keys).cast(pl.Float64)
        columns["horizon"] = pl.DataFrame(columns).select(ahead).to_series()
    _find_long(cells)
    if "value" in cells and _holds_lists(cells.columns["value"]):
        return columns | _from_lists(cells)
    if cells.assume.get("is_hub"):
        columns |= _from_hub(cells, columns)
    columns |= _levels(cells)
    if "value" in cells:
        return columns | _from_rows(cells, columns)
    for role, column in cells.columns.items():
        if role.startswith(_EXPERT) and _holds_pairs(column.dtype):
            return columns | _from_mappings(cells, cells.columns.pop(role))
    return columns | _from_columns(cells, columns)


def _is_untimed(cells: Cells, known: Columns) -> bool:
    """Whether nothing says how long an outcome took to come."""
    return {*known, *cells.chosen}.isdisjoint(["outcome_time", "horizon"])


def _find_horizon(cells: Cells, known: Columns) -> None:
    """`h` may be an expert and `step` a row's number, unless they tell one time's rows apart."""
    if (
        "time" not in known
        or "horizon" in {*cells.columns, *cells.chosen}
        or "advice" in cells.chosen
    ):
        return
    named = {plain(c.name): role for role, c in cells.columns.items() if role.startswith(_EXPERT)}
    keys = pl.DataFrame({key: known[key] for key in ("stream", "series", "time") if key in known})
    for name in filter(named.__contains__, ("lead", "leadtime", "stepsahead", "h", "step")):
        steps = as_text(cells.columns[named[name]]).alias("steps")
        if steps.str.contains(r"^\s*\d+(\.0)?\s*$").all() and 2 * steps.n_unique() <= len(steps):
            tells_apart = keys.with_columns(steps).n_unique() > 1.5 * keys.n_unique()
            if name not in ("h", "step") or (tells_apart and "g" not in named):
                cells.columns["horizon"] = cells.columns.pop(named[name])
                cells.note(f"{cells.columns['horizon'].name} is the horizon")
                return


def _find_long(cells: Cells) -> None:
    """A table is long if it has a column that names experts, and one for their values."""
    if "advice" in cells.chosen:
        return
    found = {}
    roles = {plain(c.name): role for role, c in cells.columns.items() if role.startswith(_EXPERT)}
    for role, aliases in {"expert": _EXPERT_NAMES, "value": _VALUE_NAMES}.items():
        known = (roles[name] for name in map(plain, aliases.split()) if name in roles)
        found[role] = role if role in cells else next(known, "")
    if not all(found.values()):
        if "value" in cells or "expert" in cells:
            lacking = "value" if found["expert"] else "expert"
            raise InputError(f"as a long table it has no {lacking}: add --column {lacking}=NAME")
        return
    names = cells.columns[found["expert"]]
    sample = names.drop_nulls().head(100)
    if "expert" in cells or plain(names.name) == "modelid" or _holds_lists(sample):
        is_long = True
    elif as_text(sample).str.contains(r"^\s*\d+\s*$").all():
        is_long = (plain(names.name), plain(cells.columns[found["value"]].name)) == (
            "expert",
            "value",
        )
    else:
        is_long = _is_remark(
            parse_numbers(cells, {"": sample}, cells.vocabulary.words["advice"])[""], sample
        )
    if is_long:
        cells.columns |= {role: cells.columns.pop(old) for role, old in found.items()}


def _holds_lists(column: pl.Series) -> bool:
    return column.dtype.is_nested() or str(column.drop_nulls().first()).startswith("[")


def _from_lists(cells: Cells) -> Columns:
    """Events as a topic takes them, in which each cell lists a column of a long table."""
    columns = {}
    for role, column in cells.take("expert", "value", "quantile", "class").items():
        lists = pl.List(pl.Float64 if role in ("value", "quantile") else pl.String)
        is_text = column.dtype == pl.String
        columns[role] = column.str.json_decode(lists) if is_text else column.cast(lists)
    mappings = cells.columns.pop(_EXPERT + "advice", None)
    cells.ignore(*(role for role in cells.columns if role.startswith(_EXPERT)))
    return columns if mappings is None else columns | _from_mappings(cells, mappings)


def _from_hub(cells: Cells, known: Columns) -> Columns:
    """Of a hub's kinds of output, quantiles are taken, or else chances, or else points."""
    columns = {}
    if "stream" in known and "horizon" not in known:
        parts = known["stream"].str.extract_groups(r"^(?:(-?\d+) \w+ ahead )?(.*)").struct.unnest()
        if parts["1"].count():
            columns = {"horizon": parts["1"].cast(pl.Float64), "stream": parts["2"]}
    for kinds in map(folded, cells.take("output_type").values()):
        taken = next(
            (k for k in ("quantile", "pmf", "mean", "median", "point") if k in kinds), None
        )
        if taken is None:
            raise InputError("it has no quantiles, chances of classes, means or medians")
        columns[tables.LEFT_OUT] = (kinds != taken).fill_null(True)
        if count := columns[tables.LEFT_OUT].sum():
            cells.note(f"only its rows of the type {taken!r} are read")
        for levels in cells.take("quantile").values() if count or taken != "quantile" else ():
            if taken in ("quantile", "pmf"):
                levels = as_text(levels).set(columns[tables.LEFT_OUT], None)
                cells.columns["quantile" if taken == "quantile" else "class"] = levels
    return columns


def _levels(cells: Cells) -> Columns:
    """The quantile or the class of each row. With classes, an outcome is the name of one."""
    if "class" in cells and cells.columns["class"].n_unique() < 2:
        cells.ignore("class")
    columns = {tables.ROW + role: c for role, c in read_numbers(cells, "quantile").items()}
    for classes in cells.texts("class").values():
        columns[tables.CLASS] = classes
        for outcomes in cells.texts("outcome", "outcome_class").values():
            # A column of numbers with a gap in it is saved as 0.0, 1.0 and so on.
            is_named = outcomes.is_in(classes.unique().implode()).fill_null(True)
            columns["outcome_class"] = outcomes.zip_with(is_named, outcomes.str.strip_suffix(".0"))
    return columns


def _from_rows(cells: Cells, known: Columns) -> Columns:
    others = {role: column for role, column in cells.columns.items() if role.startswith(_EXPERT)}
    if _is_untimed(cells, known):
        _check_one_date(known, list(others.values()))
    cells.ignore(*others)
    columns, (experts,) = read_numbers(cells, "outcome", "value"), cells.texts("expert").values()
    cells.flag(experts.is_null() & columns["value"].is_not_null(), experts, "names no expert")
    return {tables.EXPERT: experts, tables.VALUE: columns.pop("value")} | columns


def _from_columns(cells: Cells, known: Columns) -> Columns:
    raw = cells.take("outcome", *sorted(r for r in cells.columns if r.startswith(_EXPERT)))
    numbers = parse_numbers(cells, raw, cells.vocabulary.words["advice"])
    experts = [role for role in raw if role != "outcome"]
    remarks = [raw.pop(role) for role in experts if _is_remark(numbers[role], raw[role])]
    cells.unread += [column.name for column in remarks]
    experts = [role for role in experts if role in raw]
    if not _chosen_experts(cells.chosen):
        strays = _strays({role: numbers[role] for role in experts}, numbers.get("outcome"))
        if strays:
            shown = listed([raw.pop(role).name for role in strays])
            found = f"no expert in {shown}, which cannot be forecasts of the outcome"
            if len(strays) == len(experts):
                raise InputError(f"there is {found}: if they are, add --column advice=NAME,NAME")
            cells.note(found)
        experts = [role for role in experts if role in raw]
        if len(experts) == 1 and "outcome" in raw:
            _check_not_long(remarks, numbers["outcome"])
    if "outcome_time" not in {*known, *cells.chosen}:
        _check_one_date(known, remarks)
    flag_non_numbers(cells, raw, numbers)
    if not experts and "target" not in known and cells.kinds is None:
        if "outcome" not in raw:
            raise InputError("it has no column of advice: add --column advice=NAME,NAME")
        marks, labels = pl.repeat(True, cells.rows, eager=True), as_text(raw["outcome"])
        truth = {"outcome": numbers["outcome"], "outcome_class": labels.str.strip_chars()}
        return truth | {tables.IS_TRUTH: marks}
    del raw
    table = np.empty((len(experts), cells.rows))
    for place, role in enumerate(experts):
        table[place] = numbers.pop(role).to_numpy()
    columns = {role: column for role, column in numbers.items() if role == "outcome"}
    if columns and _ends_in_sums(columns["outcome"].to_numpy(), table):
        last = pl.int_range(cells.rows, eager=True) == cells.rows - 1
        cells.flag(last, columns["outcome"], "is the total of the rows above")
    awake = ~np.isnan(table.T)
    which = np.broadcast_to(np.arange(len(experts), dtype=np.int32), awake.shape)[awake]
    names = pl.Series("header", [role.removeprefix(_EXPERT) for role in experts], pl.String)
    return columns | {"advice": _pairs(cells, names, which, table.T[awake], awake.sum(axis=1))}


def _is_remark(numbers: pl.Series, column: pl.Series) -> bool:
    return numbers.null_count() == len(numbers) and not is_missing(column).all()


def _strays(advice: Columns, outcomes: pl.Series | None) -> list[str]:
    """The roles whose numbers label the rows, or lie far outside every outcome."""
    strays = [
        role
        for role, numbers in advice.items()
        if _LABELS.fullmatch(numbers.name) and (numbers == numbers.round()).all()
    ]
    if outcomes is None or outcomes.count() < 8:
        return strays
    low, high = np.nanmin(outcomes.to_numpy()), np.nanmax(outcomes.to_numpy())
    margin = 3 * max(high - low, abs(high) / 10, 1.0 if low == high else 0.0)
    for role, numbers in advice.items():
        values = numbers.to_numpy()
        far = np.count_nonzero((values < low - margin) | (values > high + margin))
        if role not in strays and far >= 0.9 * numbers.count() > 0:
            strays.append(role)
    return strays


def _check_not_long(remarks: list[pl.Series], outcomes: pl.Series) -> None:
    """Beside one column of numbers, a few names that share each outcome are the experts'."""
    for names in remarks:
        few = 1 < names.n_unique() <= len(names) / 2 and not holds_dates(names)
        if few and 2 * outcomes.n_unique() <= len(outcomes):
            raise InputError(
                f"it seems to be a long table, with a row for each {names.name!r}: add --column "
                "expert=NAME and --column value=NAME, or --column advice=NAME if there is only one"
            )


def _check_one_date(known: Columns, remarks: list[pl.Series]) -> None:
    """Of two columns of dates, one may say that the outcome came long after the forecast."""
    dates = [column for column in remarks if holds_dates(column) and column.n_unique() > 1]
    if ("time" in known) + len(dates) > 1:
        raise InputError(
            f"it has more than one column of dates, such as {dates[-1].name!r}: add --column "
            "time=NAME for when a forecast was made, and --column outcome_time=NAME for when its "
            "outcome was known, or --column outcome_time= to learn each outcome at once"
        )


def _ends_in_sums(outcomes: np.ndarray, table: np.ndarray) -> bool:
    """Whether the last row, though it has no label, sums the outcomes and every expert above it."""
    if len(outcomes) < 4 or outcomes[-1] in outcomes[:-1]:
        return False
    summed = [outcomes, *(advice for advice in table if not np.isnan(advice[-1]))]
    return len(summed) > 1 and all(np.isclose(c[-1], np.nansum(c[:-1]), 1e-3) for c in summed)


def _holds_pairs(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List):
        return isinstance(dtype.inner, pl.Struct) and len(dtype.inner.fields) == 2
    return isinstance(dtype, pl.Map)


def _from_mappings(cells: Cells, mappings: pl.Series) -> Columns:
    mappings = mappings.map.entries() if mappings.dtype == pl.Map else mappings
    keys, values = mappings.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    chosen = [name for name in _chosen_experts(cells.chosen) if name != mappings.name]
    names, which = _coded(
        as_text(keys).fill_null("").str.strip_chars().str.normalize("NFC"), chosen
    )
    rows = np.repeat(np.arange(cells.rows), mappings.list.len().fill_null(0).to_numpy())
    if which.has_nulls():
        kept = which.is_not_null()
        which, values, rows = which.filter(kept), values.filter(kept), rows[kept]
    outcome = cells.take("outcome")
    columns = parse_numbers(cells, outcome | {"advice": values}, cells.vocabulary.words["advice"])
    numbers = columns.pop("advice")
    flag_non_numbers(cells, outcome, columns)
    unread = unread_rows(numbers, values)
    cells.flag_rows(rows[unread], values.gather(unread).alias("advice"), "is not a number")
    order = np.argsort(rows * len(names) + which.to_numpy(), kind="stable")
    order = order[numbers.is_not_null().to_numpy()[order]]
    counts = np.bincount(rows[order], minlength=cells.rows)
    advice = _pairs(cells, names, which.to_numpy()[order], numbers.to_numpy()[order], counts)
    return columns | {"advice": advice}


def _coded(keys: pl.Series, chosen: list[str]) -> tuple[pl.Series, pl.Series]:
    """The names in order, and each key's place among them, which is missing if it is not chosen."""
    names = keys.unique().sort()
    if chosen:
        names = names.gather(sorted({place_of(name, names.to_list()) for name in chosen}))
    return names, keys.cast(pl.Enum(names), strict=False).to_physical()


def _pairs(
    cells: Cells, names: pl.Series, which: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> pa.Array:
    """For each row, its next `counts` of the experts `names[which]`, with their values."""
    check_decoded(names)
    if len(names):
        cells.note(f"the experts are {listed(names.to_list(), 8)}")
    experts = pa.array(names.to_list(), TEXT).take(which)
    pairs = pa.StructArray.from_arrays([experts, values], ["expert", "value"])
    return pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), pairs)


READER = Reader(
    ADVICE,
    (_NIXTLA, _HUB, _PLAIN, _LONG_HALF, _TRUTH, _HALF),
    _read_advice,
    many="advice",
    more_places=_expert_places,
    merge=tables.merge,
)


def without_placeholders(log: Log, game: "Game") -> Log:
    """Put to sleep the advice that the game cannot take, such as -0.01 for a chance.

    If that is most of it, the log is left as it is, so that its rejects show the mistake.
    """
    from hedgerow.aggregation.games import refused

    chunks = log.events["advice"].chunks
    marks = [refused(game, c.flatten().field("value").to_numpy(False, True), True) for c in chunks]
    count = sum(map(np.count_nonzero, marks))
    if not 0 < 2 * count < sum(map(len, marks)):
        return log
    for at, (chunk, asleep) in enumerate(zip(chunks, marks, strict=True)):
        starts = chunk.offsets.to_numpy() - chunk.offsets[0].as_py()
        starts = np.append(0, np.cumsum(~asleep))[starts]
        awake = chunk.flatten().filter(~asleep)
        chunks[at] = pa.LargeListArray.from_arrays(starts, awake, mask=chunk.is_null())
    place = log.events.schema.get_field_index("advice")
    note = f"{log.note} Experts sleep on {count:,} values that are not {game.wanted(True)}."
    return replace(
        log, events=log.events.set_column(place, "advice", pa.chunked_array(chunks)), note=note
    )
