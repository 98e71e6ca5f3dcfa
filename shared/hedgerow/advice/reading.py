"""Files of advice: an outcome, and either a column for each expert or a mapping in each row."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from hedgerow.advice.domain import ADVICE
from hedgerow.engine.events import TEXT
from hedgerow.engine.vocabulary import normal_name
from hedgerow.errors import InputError
from hedgerow.files import Log
from hedgerow.files.cells import Cells, Columns, as_text, check_decoded, is_missing, unread_rows
from hedgerow.files.layout import ENVELOPE, Layout, Match, Reader
from hedgerow.files.numbers import flag_non_numbers, parse_numbers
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

_PLAIN = Layout(
    "advice",
    ENVELOPE
    | {"time": "time timestamp datetime", "advice": ""}
    | {role: role for role in ("stream", "target", "outcome", "outcome_time")}
    | {"horizon": "horizon", "quantile": "quantile quantile_level", "class": "class"},
    needs=("outcome",),
    last_resort=True,
)
_NIXTLA = _PLAIN.variant(
    "Nixtla's cross-validation",
    "ds cutoff y",
    {"dated": True, "intervals": r".*-(lo|hi)-[\d.]+"},
    stream="unique_id",
    time="cutoff",
    outcome_time="ds",
    outcome="y",
    last_resort=False,
    remark="an outcome is learned only once its day has come",
)


def _chosen_experts(chosen: Mapping[str, str]) -> list[str]:
    return [normal_name(name) for name in chosen.get("advice", "").split(",") if name.strip()]


def _expert_places(match: Match, names: list[str], choices: Mapping[str, str]) -> dict[str, int]:
    """The role and place of each column of advice. One name may choose a whole object."""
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
    columns = read_instants(cells, "time", "outcome_time") | cells.texts("stream", "target")
    if {"time", "outcome_time"} <= columns.keys():
        columns["sort_time"] = columns["time"].fill_null(columns["outcome_time"])
    _check_parts(cells, columns)
    for role, column in cells.columns.items():
        if role.startswith(_EXPERT) and _holds_pairs(column.dtype):
            return columns | _from_mappings(cells, cells.columns.pop(role))
    return columns | _from_columns(cells, columns)


def _check_parts(cells: Cells, columns: Columns) -> None:
    """Refuse rows that are only parts of events, or whose outcomes would be learned too early."""
    for role in ("quantile", "class"):
        if role in cells and cells.columns[role].n_unique() > 1:
            raise InputError(
                f"it has a row for each {role}, and one replay forecasts one number for each "
                f"event: keep the rows of one {role}, or add --column {role}= to ignore it"
            )
    if "horizon" in cells and "outcome_time" not in columns:
        steps = as_text(cells.columns["horizon"]).cast(pl.Float64, strict=False)
        if steps.n_unique() > 1 or (steps > 1).any():
            raise InputError(
                "it forecasts several steps ahead, so each outcome must wait: add --column "
                "time=NAME for when a forecast was made, and --column outcome_time=NAME for when "
                "its outcome was known, or --column horizon= to learn each outcome at once"
            )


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
        _check_one_date([known["time"]] if "time" in known else [], remarks)
    flag_non_numbers(cells, raw, numbers)
    if not experts and "target" not in known:
        raise InputError("it has an outcome but no column of advice: add --column advice=NAME,NAME")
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
                f"it seems to be a long table, with a row for each {names.name!r}: pivot it, so "
                "that each expert has a column, or add --column advice=NAME if there is only one"
            )


def _check_one_date(times: list[pl.Series], remarks: list[pl.Series]) -> None:
    """Of two columns of dates, one may say that the outcome came long after the forecast."""
    dates = [column for column in remarks if holds_dates(column) and column.n_unique() > 1]
    if len(times) + len(dates) > 1:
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


READER = Reader(ADVICE, (_NIXTLA, _PLAIN), _read_advice, many="advice", more_places=_expert_places)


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
        chunks[at] = pa.LargeListArray.from_arrays(starts, chunk.flatten().filter(~asleep))
    place = log.events.schema.get_field_index("advice")
    note = f"{log.note} Experts sleep on {count:,} values that are not {game.wanted(True)}."
    return replace(
        log, events=log.events.set_column(place, "advice", pa.chunked_array(chunks)), note=note
    )
