"""Files of trades, and tables of option prices that only want their implied volatilities."""

import re
from dataclasses import replace
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow.compute as pc

from hedgerow.dpp.quotes import reading as quotes
from hedgerow.engine.decode import decode_mapping
from hedgerow.engine.events import CORRECTIONS, NUMBER
from hedgerow.errors import InputError
from hedgerow.files import Log, read_log
from hedgerow.files.cells import Cells, Columns, as_text, folded
from hedgerow.files.layout import Layout, Reader, cancelling
from hedgerow.files.numbers import divided, median, read_numbers
from hedgerow.files.sheet import listed
from hedgerow.options import contracts
from hedgerow.options.domain import TRADES
from hedgerow.options.events import PLACEHOLDER_VOL, SECONDS_PER_YEAR
from hedgerow.options.schedules import read_dividends, with_dividends
from hedgerow.options.symbols import us_style

_TYPICAL_VOL_LIMIT = 4.0
"""Most of a log's volatilities are below this as fractions, and above it in percent."""
_TYPICAL_RATE_LIMIT = 0.25
_PAIR_SECONDS, _FORWARD_SECONDS = 60, 900
"""How close a call and a put must trade to imply a forward, and for how long it then holds."""
_SAMPLE_ROWS, _FEW_ROWS, _FEW_PAIRS = 1500, 100, 10

_TERMS = (*contracts.NAMED, "time / date", "expiry / symbol")
_LEVEL = "spot forward / spot_bid"
_RATES = {
    "rate": "rate interest_rate risk_free_rate risk_free rf r",
    "dividend_yield": "dividend_yield div_yield q",
}
_PRICES = ("price", "bid", "ask", "mark")
_ASKED_AND_DIVIDENDS = ("strikes", "deltas", "expiries", "bounds", "ex_date", "dividend")
_PLAIN = Layout(
    "trades",
    contracts.CONTRACT
    | {
        "id": "id trade_id",
        "price": "price trade_price option_price premium",
        "iv": "iv implied_vol implied_volatility volatility",
        **_RATES,
        "reference": "reference mark_iv",
        "spot_bid": "underlying_bid",
        "spot_ask": "underlying_ask",
        "extra": "extra",
        "style": "style exercise_style",
        "bid": "bid bid_price best_bid best_bid_price",
        "ask": "ask ask_price best_ask best_ask_price offer best_offer",
        "mark": "mark mark_price",
        "side": "side direction aggressor aggressor_side taker_side",
        "size": "size trade_size amount quantity qty",
        **{name: name for name in _ASKED_AND_DIVIDENDS},
    }
    | cancelling(TRADES),
    needs=(*_TERMS, _LEVEL, "price iv"),
    assume=contracts.DATED,
)
_DERIBIT = _PLAIN.variant(
    "Deribit trades",
    "instrument_name trade_seq",
    # Its iv of 0 says that the price has none at the forward, which the index is not.
    contracts.DERIBIT | {"iv_is_final": True},
    order="trade_seq",
    spot="index_price spot",
    forward="forward underlying_price",
    underlying="",
)
_CBOE = _PLAIN.variant(
    "Cboe DataShop trades",
    "quote_datetime root trade_price canceled_trade_condition_id",
    contracts.CBOE,
    underlying="root",
    order="sequence_number",
    iv="trade_iv",
    cancelled="canceled_trade_condition_id",
    ragged=True,
    remark="spot is the middle of the underlying's quote",
)
_LAYOUTS = (
    _DERIBIT,
    replace(_DERIBIT, marks="instrument_name index_price direction"),
    _CBOE,
    _PLAIN,
)


# A file of quotes may stand beside the trades. Alone, it is for dpp unless trades are asked for.
_QUOTES = tuple(
    replace(
        layout,
        columns={**layout.columns, **_RATES},
        assume={**layout.assume, "are_quotes": True},
        last_resort=True,
    )
    for layout in quotes.READER.layouts
)


def _read_trades(cells: Cells) -> Columns:
    if cells.assume.get("are_quotes"):
        columns = quotes.READER.read(cells)
        columns["kind"] = pl.repeat("quote", cells.rows, eager=True)
    else:
        _ignore_other_words(cells, "side", "style")
        cells.ignore(*(() if "ex_date" in cells else ["dividend"]))
        columns = contracts.read_contracts(cells) | cells.words("side")
        columns |= _styles(cells, columns)
    units = {"iv": "iv", "reference": "iv", "rate": "rates", "dividend_yield": "rates"}
    # Reading a number takes its own percent sign into account.
    bare = [role for role in units if role in cells and not _says_percent(cells.columns[role])]
    levels = ("strike", "spot", "forward", *_PRICES, "spot_bid", "spot_ask", "years", "days")
    columns |= read_numbers(cells, *levels, *units)
    if "spot" not in columns and "spot_bid" in columns:
        columns["spot"] = (columns["spot_bid"] + columns.get("spot_ask", columns["spot_bid"])) / 2
    columns |= {role: _as_fractions(cells, columns[role], units[role]) for role in bare}
    if cells.assume.get("are_quotes"):
        return columns
    columns |= contracts.in_cash(cells, columns, [role for role in _PRICES if role in columns])
    if (vols := columns.get("iv")) is not None and not cells.assume.get("iv_is_final"):
        absent = (vols <= PLACEHOLDER_VOL).fill_null(False)
        priced = absent & (columns["price"].is_not_null() if "price" in columns else False)
        cells.flag(absent & ~priced & (vols > 0), vols, "stands for no volatility")
        if count := priced.sum():
            cells.note(f"{count:,} volatilities of about 0 are worked out from their prices")
            columns["iv"] = vols.set(priced, None)
    return columns


def _styles(cells: Cells, contracts: Columns) -> Columns:
    """Where a row does not say, its symbol or its root does. An amendment keeps the event's."""
    implied = [contracts["style"]] if "style" in contracts else []
    if cells.assume.get("us_listed") and "underlying" in contracts:
        implied.append(us_style(contracts["underlying"]))
    styles = [*cells.words("style").values(), *(s.set(cells.are("amend"), None) for s in implied)]
    return {"style": pl.select(pl.coalesce(styles)).to_series()} if styles else {}


def _ignore_other_words(cells: Cells, *roles: str) -> None:
    """A `side` that says "call" or "long" is not ours. In one that is, "unknown" says nothing."""
    for role in (role for role in roles if role in cells and role not in cells.stated):
        column = cells.columns[role]
        words = as_text(column).unique()
        known = words.filter(folded(words).is_in(list(cells.vocabulary.words[role])))
        if known.is_empty():
            cells.ignore(role)
        elif role == "side":
            cells.columns[role] = as_text(column).set(
                ~as_text(column).is_in(known.to_list()).fill_null(True), None
            )


def _says_percent(column: pl.Series) -> bool:
    return bool(as_text(column.drop_nulls().head(1000)).str.contains("%").any())


def _as_fractions(cells: Cells, column: pl.Series, name: str) -> pl.Series:
    """As `--assume name=`, the layout or the header says, unless the numbers say otherwise."""
    unit = cells.assume.get(name) or ("percent" if "%" in column.name else "fraction")
    if name == "iv":
        typical = median(column.filter(column > PLACEHOLDER_VOL))
        unlikely = typical > 0 and (typical > _TYPICAL_VOL_LIMIT) != (unit == "percent")
    else:
        typical = cast(float, column.abs().median() or 0.0)
        unlikely = unit == "fraction" and typical >= _TYPICAL_RATE_LIMIT
    if unlikely and name not in cells.stated:
        raise InputError(
            f"the column {column.name!r} has a median of {typical:g}, which is unlikely as a "
            f"{unit}: add --assume {name}=percent or --assume {name}=fraction"
        )
    if unit == "fraction":
        return column
    cells.note(f"{column.name} is in percent")
    return divided(column, 100)


def _across_rows(cells: Cells, columns: Columns) -> Columns:
    if cells.assume.get("are_quotes"):
        columns = quotes.READER.regroup(cells, columns)
        # A quote with a trade's time may have seen the trade, so it comes after.
        later = {"sort_time": columns["time"].dt.offset_by("1us")} if "time" in columns else {}
        return columns | later
    level = columns.get("spot", columns.get("forward"))
    if level is None:
        return columns | {"forward": _parity_forwards(cells, columns)}
    if "underlying" not in columns and cells.unread:
        rows = pl.DataFrame({"level": level, "expiry": columns["expiry"], "time": columns["time"]})
        jumps = rows.head(100_000).sort("expiry", "time")["level"].log().diff().abs() > 0.2
        if jumps.sum() > max(3, jumps.count() / 20):
            raise InputError(
                f"{level.name!r} leaps from trade to trade, as if there were several underlyings: "
                f"add --column underlying=NAME with one of {listed(cells.unread)}, or --assume "
                "underlying=NAME if there is only one"
            )
    if {"forward", "price"} <= columns.keys() and "iv" not in columns and cells.rows > _FEW_ROWS:
        pairs = _pairs({role: column[:_SAMPLE_ROWS] for role, column in columns.items()})[1]
        gaps = (pairs["implied"] - pairs["forward"]).drop_nulls()
        if len(gaps) > _FEW_PAIRS and abs(gap := median(gaps)) > median(pairs["price"]) / 5:
            cells.note(
                f"put-call parity disagrees with {level.name}, and puts the forward about "
                f"{abs(gap):.3g} {'higher' if gap > 0 else 'lower'}"
            )
    return columns


def _pairs(columns: Columns) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The trades in order, and those that complete a pair, with their `implied` forward."""
    book = [role for role in ("underlying", "expiry") if role in columns]
    roles = [
        role
        for role in (*book, "time", "strike", "type", "price", "rate", "forward")
        if role in columns
    ]
    trades = pl.DataFrame({"rate": None, "price": None} | {role: columns[role] for role in roles})
    if {"kind", "id"} <= columns.keys():
        mistaken = columns["id"].filter(columns["kind"].is_in(CORRECTIONS))
        trades = trades.with_columns(
            price=pl.when(~columns["id"].is_in(mistaken.implode()).fill_null(False)).then("price")
        )
    trades = trades.with_row_index().sort("time", maintain_order=True)

    def call_less_put(name: str) -> pl.Expr:
        call, put = (pl.when(type=kind).then(name).forward_fill() for kind in ("call", "put"))
        return (call - put).over(*book, "strike")

    years = (pl.col("expiry") - pl.col("time")).dt.total_days(fractional=True) / 365
    growth = (pl.col("rate").cast(float).fill_null(0) * years).exp()
    pairs = (
        trades.drop_nulls(["time", "price"])
        .with_columns(implied=pl.col("strike") + call_less_put("price") * growth)
        .filter(call_less_put("time").abs() <= pl.duration(seconds=_PAIR_SECONDS))
    )
    return trades, pairs


def _parity_forwards(cells: Cells, columns: Columns) -> pl.Series:
    """For a log with no spot, each trade's forward by put-call parity among earlier trades."""
    book, (trades, pairs) = [r for r in ("underlying", "expiry") if r in columns], _pairs(columns)
    pairs = pairs.select(
        *book, "time", forward=pl.col("implied").rolling_median(5, min_samples=1).over(book)
    )
    # Strictly earlier, or a trade's own price would reach its forecast.
    rule = {"tolerance": f"{_FORWARD_SECONDS}s", "allow_exact_matches": False}
    joined = trades.join_asof(pairs, on="time", by=book, check_sortedness=False, **rule)  # type: ignore[arg-type]
    forwards = joined.sort("index")["forward"]
    if 2 * forwards.count() <= len(forwards):
        raise InputError(
            "it has no column for spot or forward, and too few of its calls and puts trade "
            "together to imply one: add --assume forward=PRICE if every row has the same"
            + (
                f", or --column spot=NAME with one of {listed(cells.unread)}"
                if cells.unread
                else ""
            )
        )
    cells.note("it has no spot, so forwards are implied by earlier calls and puts")
    return forwards


READER = Reader(
    TRADES,
    (*_LAYOUTS, replace(_PLAIN, needs=(*_TERMS, "price"), last_resort=True), *_QUOTES),
    _read_trades,
    contracts.ASSUMPTIONS,
    unsummed=("type",),
    regroup=_across_rows,
)


def _read_prices(cells: Cells) -> Columns:
    """Trades with `years` to expiry: from their own column, their times, or their days."""
    dated = ("time" in cells or "date" in cells) and ("expiry" in cells or "symbol" in cells)
    term = "years" if "years" in cells else None if dated and "days" not in cells.stated else "days"
    cells.ignore(*({"years", "days"} - {term}), *(("time", "date", "expiry") if term else ()))
    columns = _read_trades(cells)
    if term == "years":
        _check_years(columns["years"])
    elif "days" in columns:
        columns["years"] = divided(columns["days"], 365)
    elif {"time", "expiry"} <= columns.keys():
        left = (columns["expiry"] - columns["time"]).dt.total_microseconds()
        columns["years"] = divided(left, 1e6 * SECONDS_PER_YEAR)
    else:
        raise InputError("it needs years, or days, or both a time and an expiry")
    if "forward" not in columns and not {"rate", "dividend_yield"} <= columns.keys():
        _check_carry(cells, columns)
    return columns


def _check_years(years: pl.Series) -> None:
    counts_days = median(years) > 5 or re.search("(?i)day|dte", years.name)
    if counts_days and not re.search("(?i)year|yr", years.name):
        raise InputError(
            f"the column {years.name!r}, with a median of {median(years):g}, seems to count days: "
            f"use --column days={years.name}, or call the column 'years' if it counts those"
        )


def _check_carry(cells: Cells, columns: Columns) -> None:
    """Compare the forwards that calls and puts imply with those that the spots give."""
    terms = ["strike", "spot", "years", "rate", "dividend_yield"]
    rows = pl.DataFrame(dict.fromkeys(terms, 0.0) | columns).head(100_000)
    pairs = rows.filter(type="call").join(rows.filter(type="put").unique(terms), terms)
    strike, spot, years, rate, payout = pairs.select(terms)
    forward = strike + (pairs["price"] - pairs["price_right"]) * (rate * years).exp()
    gaps = ((forward / spot).log() - (rate - payout) * years).abs().fill_nan(None)
    if gaps.count() < 2 or median(gaps) < 0.005:
        return
    found = f"its calls and puts imply forwards that are {median(gaps):.1%} off the spots'"
    is_open = cells.unread and cells.stated.keys().isdisjoint(terms[3:])
    if is_open and median(gaps / years) < _TYPICAL_RATE_LIMIT:
        raise InputError(
            f"{found}: add --column rate=NAME or --column dividend_yield=NAME with one of "
            f"{listed(cells.unread)}, or --assume rate=0, or whichever rate holds"
        )
    cells.note(found)


def _as_prices(trades: Layout) -> Layout:
    unused = {"extra", "iv", "reference", "id", "kind", "order", "cancelled", "status"}
    unused |= {"side", "size", *_PRICES[1:], *_ASKED_AND_DIVIDENDS}
    columns = {role: names for role, names in trades.columns.items() if role not in unused}
    needs = (
        *contracts.NAMED,
        "years days time / date",
        "years days expiry / symbol",
        _LEVEL,
        "price",
    )
    return replace(
        trades, columns=columns | {"years": "years", "days": contracts.DAYS}, needs=needs
    )


PRICES = Reader(
    TRADES,
    tuple(map(_as_prices, _LAYOUTS)),
    _read_prices,
    contracts.ASSUMPTIONS,
    extras={"years": NUMBER},
    unsummed=("type",),
    in_time_order=False,
)
"""The same files, read for their prices alone, with a row out for every row in."""


def with_implied_vols(log: Log, dividends: Any = None) -> pl.DataFrame:
    """The cells of a log that `PRICES` has read, then `iv` and `status`.

    A column that already has one of those names is kept as `input iv` or `input status`.
    """
    # Not at the top, so that reading a file needs no compiler.
    from hedgerow.options.implied import INVALID, STATUSES, implied_vol_and_status

    events = pl.DataFrame(log.events)
    problems = events.select("row", "problem").drop_nulls()
    if 2 * len(problems) > len(events):
        row, problem = problems.row(0)
        count = f"{len(problems):,} of {len(events):,}"
        raise InputError(f"{count} rows cannot be read. At {log.locate([row])[0]}, {problem}")
    if dividends is not None or (events["style"] == "american").any():
        vols, codes = _with_exercise(events, dividends)
    else:
        rate, payout = (events[name].fill_null(0) for name in ("rate", "dividend_yield"))
        vols, codes = implied_vol_and_status(
            events["price"],
            strike=events["strike"],
            years=events["years"],
            is_call=(events["type"] == "call").cast(pl.Float64),
            # A forward is a spot that pays out the whole of the interest.
            spot=events["forward"].fill_null(events["spot"]),
            rate=rate,
            dividend_yield=payout.zip_with(events["forward"].is_null(), rate),
        )
    unreadable = events["problem"].is_not_null().to_numpy()
    cells = _make_way(_make_way(log.cells(), "iv"), "status")
    return cells.with_columns(
        iv=pl.Series(np.where(unreadable, np.nan, vols), nan_to_null=True),
        status=pl.Series(STATUSES).gather(np.where(unreadable, INVALID, codes)),
    )


def _with_exercise(events: pl.DataFrame, dividends: Any) -> tuple[np.ndarray, np.ndarray]:
    from hedgerow.options.american import convert, schedule

    paid = read_dividends(events, {} if dividends is None else dividends)
    if len(paid) and events["time"].null_count() == len(events):
        raise InputError("dividends need each price's time and expiry, not its years or days")
    vols, codes = np.empty(len(events)), np.empty(len(events), np.uint8)
    seconds = pl.col("^time|ex_date$").dt.epoch("us") / 1e6
    rows = events.with_row_index().with_columns(
        seconds.fill_null(0),
        pl.col("rate", "dividend_yield").fill_null(0),
        is_call=pl.col("type").eq("call").cast(float),
        level=pl.coalesce("forward", "spot"),
    )
    for (name,), own in rows.group_by(pl.col("underlying").fill_null("")):
        pairs = paid.filter(pl.col("underlying").fill_null("") == name).select(seconds, "dividend")
        terms = own.select("is_call", "price", "strike", "years", "level", "rate", "dividend_yield")
        vols[own["index"]], codes[own["index"]] = convert(
            True,
            tuple(terms),
            own["forward"].is_not_null().to_numpy(),
            own["style"].fill_null("european").to_list(),
            schedule(pairs.rows()),
            own["time"].to_numpy(),
        )
    return vols, codes


def _make_way(cells: pl.DataFrame, name: str) -> pl.DataFrame:
    if name not in cells.columns:
        return cells
    return _make_way(cells, f"input {name}").rename({name: f"input {name}"})


def read_trades(
    source: Any, dividends: Any = None, until: str | None = None, **options: Any
) -> Log:
    """Trades and quotes as one log, with any dividends, and without what comes after `until`."""
    log = source if isinstance(source, Log) else read_log(source, kind=TRADES.name, **options)
    if until is not None:
        (end,) = decode_mapping(TRADES, {"time": until})["time"]
        log = replace(log, events=log.events.filter(pc.field("time") <= end))
    return log if dividends is None else with_dividends(log, dividends)
