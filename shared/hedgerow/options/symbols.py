"""What the name of a contract says, and when contracts settle."""

from datetime import datetime

import polars as pl

from hedgerow.files.numbers import divided
from hedgerow.files.times import WALL, in_zone

# BTC-28JUN24-70000-C, or XRP_USDC-30JUN23-0d625-P.
_DERIBIT = r"^(?P<root>[A-Z0-9_]+)-(?P<date>\d\d?[A-Z]{3}\d\d)-(?P<strike>[\dD.]+)-(?P<type>[CP])$"
# SPXW220610C00800000, with the strike in thousandths.
_OCC = r"^(?:O:)?(?P<root>[A-Z][A-Z0-9.]{0,5}) *(?P<date>\d{6})(?P<type>[CP])(?P<strike>\d{8})$"

# Index options are European, and the first few settle on the opening prices.
_MORNING_ROOTS = ["SPX", "NDX", "RUT", "DJX", "VIX", "VIXW"]
_EUROPEAN_ROOTS = [*_MORNING_ROOTS, "SPXW", "SPXPM", "SPXQ", "XSP", "XEO"]
_EUROPEAN_ROOTS += ["NANOS", "NDXP", "NQX", "XND", "RUTW", "MRUT", "MXEA", "MXEF"]


def parse_symbols(symbols: pl.Series) -> pl.DataFrame:
    """The underlying, expiry, strike, type and style of Deribit and OCC symbols.

    >>> parse_symbols(pl.Series(["SPXW220610C00800000"])).drop("expiry").row(0)
    ('SPXW', 800.0, 'call', 'european')
    """
    distinct = symbols.unique()
    text = distinct.str.normalize("NFKC").str.to_uppercase()
    deribit, occ = (
        text.str.extract_groups(pattern).struct.unnest() for pattern in (_DERIBIT, _OCC)
    )
    deribit_date = deribit["date"].str.to_date("%d%b%y", strict=False).cast(WALL)
    occ_date = occ["date"].str.to_date("%y%m%d", strict=False).cast(WALL)
    strike = deribit["strike"].str.replace("D", ".").cast(pl.Float64, strict=False)
    contracts = pl.DataFrame(
        {
            "symbol": distinct,
            "underlying": deribit["root"].fill_null(occ["root"]),
            "expiry": in_zone(deribit_date.dt.offset_by("8h"), None).fill_null(
                us_settlement(occ_date, occ["root"])
            ),
            "strike": strike.fill_null(divided(occ["strike"].cast(pl.Float64, strict=False), 1000)),
            "type": deribit["type"].fill_null(occ["type"]).replace({"C": "call", "P": "put"}),
            "style": us_style(occ["root"]).set(deribit["root"].is_not_null(), "european"),
        }
    )
    rows = symbols.to_frame("symbol")
    return rows.join(contracts, "symbol", "left", maintain_order="left").drop("symbol")


def us_style(roots: pl.Series) -> pl.Series:
    european = roots.str.to_uppercase().is_in(_EUROPEAN_ROOTS).cast(pl.String)
    return european.replace({"true": "european", "false": "american"})


def us_settlement(midnights: pl.Series, roots: pl.Series) -> pl.Series:
    """When options listed in the United States settle on their last day."""
    # Until February 2015, a monthly option was named for the Saturday after its last day.
    is_saturday = (midnights.dt.weekday() == 6) & (midnights < datetime(2015, 2, 15))
    midnights = midnights.dt.offset_by("-1d").zip_with(is_saturday.fill_null(False), midnights)
    minutes = (
        pl.when(roots.str.to_uppercase().is_in(_MORNING_ROOTS)).then(9 * 60 + 30).otherwise(16 * 60)
    )
    wall = pl.select(pl.lit(midnights) + pl.duration(minutes=minutes)).to_series()
    return in_zone(wall, "America/New_York")
