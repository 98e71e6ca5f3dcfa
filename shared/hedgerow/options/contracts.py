"""What files of trades and of quotes share: which contract a row is about, and in what units."""

import datetime
import re

import polars as pl

from hedgerow.engine.events import DEFAULT_STREAM
from hedgerow.engine.vocabulary import TRUTH
from hedgerow.errors import InputError
from hedgerow.files.cells import Cells, Columns, as_text
from hedgerow.files.layout import ENVELOPE, TIME_NAMES, Assumption, one_of
from hedgerow.files.numbers import divided, median
from hedgerow.files.sheet import plain
from hedgerow.files.times import Times, in_zone, instants, read_times
from hedgerow.options.symbols import parse_symbols, us_settlement

CONTRACT = ENVELOPE | {
    "time": f"{TIME_NAMES} trade_time quote_time quote_datetime quote_readtime",
    "date": "date trade_date quote_date",
    "underlying": "underlying root underlying_symbol ticker",
    "symbol": "instrument_name contract_symbol option_symbol contract_name instrument symbol "
    "contract option",
    "expiry": "expiry expiration expiry_datetime expiry_date expiration_date expire_date "
    "maturity maturity_date exdate exp_date",
    "strike": "strike strike_price",
    "type": "type option_type call_put put_call cp_flag cp right is_call kind",
    "forward": "forward forward_price futures_price future_price",
    "spot": "spot spot_price underlying_price index_price underlying_last stock_price",
}
NAMED = ("strike / symbol", "type / symbol")
DAYS = "days dte days_to_expiry days_to_expiration days_to_maturity"
ASSUMPTIONS: dict[str, Assumption] = {
    "iv": one_of("fraction", "percent"),
    "rates": one_of("fraction", "percent"),
    "prices": one_of("cash", "coin"),
    "strikes": one_of("units", "thousandths"),
    "expiry_time": (
        lambda clock: datetime.datetime.strptime(clock, "%H:%M").time(),
        "a time of day such as 16:00",
    ),
}
DATED = {"dated": True}
"""No option is from the first day of 1970, so a time such as 45365 is a spreadsheet's date."""
DERIBIT = {"prices": "coin", "iv": "percent"}
# A listing in the United States has an OCC root, which tells the style and time of settlement.
CBOE = {"zone": "America/New_York", "us_listed": True}

_COINS = "(?i)^(BTC|ETH|SOL)$|-USD$"


def read_contracts(cells: Cells) -> Columns:
    """Time, underlying, expiry and type. A symbol overrules them, and gives strike and style."""
    named = _from_symbols(cells)
    cells.take(*named.keys() - {"style"})
    if "strike" in cells and cells.columns["strike"].dtype == pl.String:
        # Some chains write 90.00C, beside a column for the type.
        cells.columns["strike"] = cells.columns["strike"].str.strip_chars_end("CP")
    is_flag = "type" in cells and plain(cells.columns["type"].name) == "iscall"
    flags = {
        word: ("put", "call")[int(bit)] for word, bit in (TRUTH | {"0": "0", "1": "1"}).items()
    }
    columns = cells.words("type", flags if is_flag else None) | named
    for names in cells.texts("underlying").values():
        columns["underlying"] = _underlyings(cells, names)
    times = read_times(cells, "time", "expiry", "last_trade")
    expiry = times.pop("expiry", None)
    columns |= instants(cells, times)
    if expiry is not None:
        columns["expiry"] = _expiries(cells, expiry, columns)
    return columns


def _from_symbols(cells: Cells) -> Columns:
    symbols = cells.texts("symbol").get("symbol")
    if symbols is None:
        return {}
    contracts = parse_symbols(symbols)
    known = contracts["expiry"].is_not_null()
    if not known.any() and "strike" in cells:
        # A column called `symbol` often holds the underlying's.
        if "underlying" not in cells and (
            plain(symbols.name) == "symbol" or _roots(cells, symbols)
        ):
            cells.columns["underlying"] = symbols
        else:
            cells.unread.append(symbols.name)
        return {}
    cells.flag(~known, symbols, "is not a Deribit or OCC option symbol")
    cells.note(f"contracts are as named in {symbols.name}")
    return contracts.to_dict()


def _underlyings(cells: Cells, names: pl.Series) -> pl.Series:
    if roots := _roots(cells, names):
        cells.note(f"{names.name} names contracts, and each underlying is the start of a name")
        names = names.replace(roots)
    # `spy` beside `SPY` is the same underlying.
    distinct = names.unique()
    capitals = distinct.str.to_uppercase()
    twins = capitals.is_duplicated()
    return names.replace(distinct.filter(twins), capitals.filter(twins)) if twins.any() else names


def _roots(cells: Cells, names: pl.Series) -> dict[str, str]:
    """Each name's underlying, if the names are contracts': most then spell out their strikes."""
    distinct = names.unique().drop_nulls()
    if "strike" not in cells or 2 * (distinct.str.count_matches(r"\d") >= 5).sum() <= len(distinct):
        return {}
    strikes = as_text(cells.columns["strike"]).str.replace_all(r"\D", "").str.strip_chars("0")
    digits = pl.lit(names).str.replace_all(r"\D", "")
    spelled = pl.select(digits.str.contains(pl.lit(strikes), literal=True)).to_series()
    if spelled.sum() < 0.9 * spelled.count():
        return {}
    starts = {name: re.split(r"[\W_]*\d", name.removeprefix("O:"))[0] for name in distinct}
    return {name: start.strip(" .-") or DEFAULT_STREAM for name, start in starts.items()}


def _expiries(cells: Cells, expiry: Times, columns: Columns) -> pl.Series:
    """Expiries, with a time of day for those that are only dates."""
    wall, zone = expiry.wall, cells.assume.get("zone")
    if wall.null_count() == len(wall):
        return expiry.exact
    undated = (wall == wall.dt.truncate("1d")).fill_null(False)
    exact = instants(cells, {"expiry": expiry})["expiry"]
    if not undated.any():
        return exact
    if (clock := cells.assume.get("expiry_time")) is not None:
        cells.note(f"options expire at {clock:%H:%M}")
        since_midnight = datetime.timedelta(hours=clock.hour, minutes=clock.minute)
        return in_zone(wall + since_midnight, zone).zip_with(undated, exact)
    if cells.assume.get("us_listed") and "underlying" in columns:
        cells.note("options expire at 16:00, or 09:30 if they settle on the open")
        return us_settlement(wall, columns["underlying"]).zip_with(undated, exact)
    if "time" in columns:
        day = columns["time"].dt.convert_time_zone(zone or "UTC").dt.date()
        on_last_day = undated & (day == wall.dt.date())
        if on_last_day.any():
            raise InputError(
                f"the expiry {as_text(day.filter(on_last_day))[0]} has no time of day, and some "
                "rows are from that day: add --assume expiry-time=16:00, or whenever it is"
            )
    cells.note("an expiry with no time of day is at the start of its day")
    return exact


def in_cash(cells: Cells, columns: Columns, prices: list[str]) -> Columns:
    """The strikes, and the columns `prices`, in the units of the underlying's own price."""
    # An exchange turns coin into volatility at the forward.
    known = [columns[role] for role in ("forward", "spot") if role in columns]
    known = [column for column in known if column.count()]
    level = pl.select(pl.coalesce(known)).to_series() if known else None
    converted = {}
    if _in_thousandths(cells, columns, prices, level):
        cells.note("strikes are in thousandths")
        converted["strike"] = divided(columns["strike"], 1000)
    if not prices or not _in_coin(cells, columns | converted, prices):
        return converted
    if level is None:
        raise InputError("prices in coin need the coin's price: add --assume forward=PRICE")
    cells.note(f"prices are in coin, converted at {known[0].name}")
    if (names := columns.get("underlying")) is not None:
        # Deribit's linear options, such as SOL_USDC, are priced in cash.
        is_stated = "prices" in cells.stated
        cash = names.str.contains("_USD") if is_stated else ~names.str.contains(_COINS)
        level = level.set(cash.fill_null(False), 1.0)
    for role in prices:
        unpriced = (columns[role] > 0) & level.is_null()
        cells.flag(unpriced, columns[role], "is in a coin with no price")
    return converted | {role: columns[role] * level for role in prices}


def _in_thousandths(
    cells: Cells, columns: Columns, prices: list[str], level: pl.Series | None
) -> bool:
    if "strikes" in cells.stated:
        return cells.stated["strikes"] == "thousandths"
    strikes = columns["strike"]
    is_round = (strikes % 250 == 0).sum() >= 0.9 * strikes.count() > 0
    if level is not None:
        ratio = median(strikes / level)
        if not ratio or 1 / 50 < ratio < 50:
            return False
        if is_round and 300 < ratio < 3000:
            return True
        raise InputError(
            f"its strikes are about {ratio:.3g} times its {level.name!r}: add --column spot=NAME "
            "if another column has the underlying's price, or --assume strikes=units if both are "
            "right, or --assume strikes=thousandths"
        )
    if not is_round or not prices or cells.assume.get("prices") == "coin":
        return False
    # Near the money, a price moves by half as much as the strike.
    rows, quoted, strike = pl.DataFrame(columns), pl.col(prices), pl.col("strike")
    slope = (quoted.max() - quoted.min()) / (strike.max() - strike.min())
    slopes = rows.group_by(pl.lit(0), pl.col("^(type|expiry)$")).agg(slope)
    steepest = slopes.select(pl.max_horizontal(pl.col(prices).fill_nan(None).max())).item()
    if not steepest or steepest > 0.002:
        return False
    if cells.assume.get("strikes") == "thousandths":
        return True
    raise InputError(
        f"its prices move by at most {steepest:.2g} for each unit of the strike: add --assume "
        "strikes=thousandths, or --assume prices=coin, or --assume strikes=units if all its "
        "options are far out of the money"
    )


def _in_coin(cells: Cells, columns: Columns, roles: list[str]) -> bool:
    if "prices" in cells.stated:
        return cells.stated["prices"] == "coin"
    said, sides = cells.assume.get("prices") == "coin", [columns[role] for role in roles]
    if "underlying" in columns:
        coins = columns["underlying"].str.contains(_COINS)
        said, sides = said and coins.any(), [side.filter(coins) for side in sides]
    prices = pl.concat(sides)
    typical = median(prices)
    if said:
        doubtful = typical > 5
    else:
        # With no name to go by, the sign is a cheap option at every strike of a dear underlying.
        strike = median(columns["strike"]) if 0 < typical < 1 else 0
        doubtful = 0 < typical < 1 and ("underlying" in columns or (prices < strike / 1e4).all())
    if doubtful:
        raise InputError(
            f"the column {prices.name!r} has a median of {typical:g}, which could be coin or cash: "
            "add --assume prices=coin or --assume prices=cash"
        )
    return said
