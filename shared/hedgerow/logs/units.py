"""Percent or fraction, coin or cash: what the layout says, unless the numbers say otherwise."""

import polars as pl

from hedgerow.errors import InputError
from hedgerow.logs.cells import Cells, Columns, as_text
from hedgerow.logs.numbers import divided

_COINS = "(?i)^(BTC|ETH|SOL)$"
_TYPICAL_VOL_LIMIT = 4.0
"""Most of a log's volatilities are below this as fractions, and above it in percent."""
_TYPICAL_RATE_LIMIT = 0.25


def says_percent(column: pl.Series) -> bool:
    """Whether cells carry their own percent signs, which reading them takes into account."""
    return bool(as_text(column.drop_nulls().head(1000)).str.contains("%").any())


def vols_as_fractions(cells: Cells, vols: pl.Series) -> pl.Series:
    unit = cells.assume.iv or ("percent" if "%" in vols.name else "fraction")
    typical = _median(vols)
    if typical and not cells.stated.iv and (typical > _TYPICAL_VOL_LIMIT) != (unit == "percent"):
        raise InputError(
            f"the column {vols.name!r} has a median of {typical:g}, which is unlikely as a {unit}: "
            "add --assume iv=percent or --assume iv=fraction"
        )
    return _from_unit(cells, vols, unit)


def rates_as_fractions(cells: Cells, rates: pl.Series) -> pl.Series:
    unit = cells.assume.rates or ("percent" if "%" in rates.name else None)
    typical = rates.abs().median()
    if unit is None and isinstance(typical, float) and typical >= _TYPICAL_RATE_LIMIT:
        raise InputError(
            f"the column {rates.name!r} has a median of {typical:g}, which is unlikely as a "
            "fraction: add --assume rates=percent or --assume rates=fraction"
        )
    return _from_unit(cells, rates, unit)


def _from_unit(cells: Cells, column: pl.Series, unit: str | None) -> pl.Series:
    if unit != "percent":
        return column
    cells.note(f"{column.name} is in percent")
    return divided(column, 100)


def in_cash(cells: Cells, columns: Columns, prices: list[str], levels: list[str]) -> Columns:
    """The columns `prices`, times the first of `levels` that a row has if they are in coin."""
    if not _in_coin(cells, columns, prices):
        return {}
    known = [columns[role] for role in levels if role in columns]
    if not known:
        raise InputError("prices in coin need the coin's price: add --column forward=NAME")
    cells.note(f"prices are in coin, converted at {known[0].name}")
    level = pl.select(pl.coalesce(known)).to_series()
    if "underlying" in columns:
        # Deribit's linear options, such as SOL_USDC, are priced in cash.
        level = level.set(columns["underlying"].str.contains("_USD").fill_null(False), 1.0)
    for role in prices:
        cells.flag(
            (columns[role] > 0) & level.is_null(), columns[role], "is in a coin with no price"
        )
    return {role: columns[role] * level for role in prices}


def _in_coin(cells: Cells, columns: Columns, roles: list[str]) -> bool:
    if cells.stated.prices:
        return cells.stated.prices == "coin"
    said, sides = cells.layout.assume.prices == "coin", [columns[role] for role in roles]
    if "underlying" in columns:
        coins = columns["underlying"].str.contains(_COINS)
        sides = [side.filter(coins) for side in sides]
    prices = pl.concat(sides)
    typical = _median(prices)
    if said:
        doubtful = typical > 5
    else:
        # With no name to go by, the sign is a cheap option at every strike of a dear underlying.
        strike = _median(columns["strike"]) if 0 < typical < 1 else 0
        doubtful = 0 < typical < 1 and ("underlying" in columns or (prices < strike / 1e4).all())
    if doubtful:
        raise InputError(
            f"the column {prices.name!r} has a median of {typical:g}, which could be coin or cash: "
            "add --assume prices=coin or --assume prices=cash"
        )
    return said


def _median(column: pl.Series) -> float:
    """Of the positive values, or 0 if there are none."""
    median = column.filter(column > 0).median()
    return median if isinstance(median, float) else 0.0
