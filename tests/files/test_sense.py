"""Files that are easy to misread, and others of each kind. All are made up."""

import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from hedgerow import InputError, dpp, implied_vol, replay
from hedgerow.dpp.quotes.files import read_books
from hedgerow.files import read_log
from hedgerow.options.implied import STATUSES, implied_vol_and_status
from hedgerow.options.reading import PRICES, with_implied_vols

CASES = Path(__file__).with_name("cases")


def case(name, **renames):
    return pl.read_csv(CASES / f"{name}.csv", infer_schema=False).rename(renames)


def bounds(source, query, **options):
    answer = dpp.read_chain(source, **options).ask(query)
    return pytest.approx((answer.lower, answer.upper), abs=0.003)


def table(source, **options):
    return pl.DataFrame(read_log(source, **options).events)


def vols(source, **options):
    return with_implied_vols(read_log(source, kind=PRICES, **options))["iv"].to_numpy()


def experts(source, **options):
    return set(table(source, **options)["advice"].explode().struct["expert"].drop_nulls())


# Quotes that do not belong together.


def test_two_expiries_are_never_one_book():
    with pytest.raises(InputError, match="choose one book with --expiry"):
        dpp.read_chain(CASES / "expiry-column-unknown.csv")
    unknown = case("expiry-column-unknown", exp_date="Fälligkeit")
    for frame in (unknown, unknown.with_columns(time=pl.lit("2031-03-03 15:00"))):
        with pytest.raises(InputError, match="--column 'expiry=Fälligkeit'"):
            dpp.read_chain(frame)
        with pytest.raises(InputError, match=r"no time puts them in order.*'Fälligkeit'"):
            dpp.read_chain(frame.with_columns(pl.col("Fälligkeit").str.slice(5)))
        chosen = {"columns": {"expiry": "Fälligkeit"}, "expiry": "2031-04-02"}
        assert bounds(frame, "P(S>110)", rate=0, **chosen) == (0.05, 0.13)


def test_a_number_may_order_quotes_and_a_copy_needs_no_order():
    frame = pl.DataFrame({"strike": 100, "type": "C", "bid": [5, 4], "ask": 6, "seq": [2, 1]})
    assert read_books(frame, columns={"order": "seq"})[0].quotes[0].bid == 5
    assert len(read_books(frame.with_columns(bid=4))[0].quotes) == 1


def test_days_to_expiry_part_books():
    frame = pl.DataFrame({"strike": [100, 105], "type": "C", "bid": 4, "ask": 6, "dte": [9, 37]})
    with pytest.raises(InputError, match="--assume date="):
        read_books(frame)
    books = read_books(frame, assume={"date": "2031-03-03"}, expiries=["2031-03-12", "2031-04-09"])
    assert [book.days for book in books] == [9, 37]
    assert read_books(frame.head(1))[0].days == 9


def test_quotes_of_earlier_days_do_not_bind():
    for name in ("stale-dates", "stale-dates-last-day"):
        assert bounds(CASES / f"{name}.csv", "P(S>120)") == (0, 0.380)
    unknown = case("stale-dates", quote_date="Datum")
    with pytest.raises(InputError, match="--column 'time=Datum', or --column time= if"):
        read_books(unknown)
    assert len(read_books(unknown, columns={"time": ""})[0].quotes) == 5
    times = ["2031-03-03 21:00", "2031-03-04 14:30", "2031-03-04 21:00"]
    frame = pl.DataFrame({"time": times, "strike": [1, 2, 3], "type": "P", "bid": 0, "ask": 1})
    (book,) = read_books(frame)
    assert [quote.strike for quote in book.quotes] == [2, 3]
    assert "1 quotes from before the last day" in book.notes[-1]


def test_calls_and_puts_from_two_files_are_one_chain():
    files = [CASES / "american-calls.csv", CASES / "american-puts.csv"]
    (book,) = read_books(files)
    assert len(book.quotes) == len(dpp.read_chain(files).quotes) == 42
    assert book.quotes[0].time == datetime(2031, 3, 3, 20, 59, tzinfo=UTC)


# Units.


@pytest.mark.parametrize("name", ["strike-thousandths-calls", "strike-thousandths-both"])
def test_strikes_in_thousandths(name):
    right = case(name).with_columns(pl.col("strike_price").cast(int) // 1000)
    expected = read_books(right)[0].quotes
    assert expected[0].strike == 3700
    assert read_books(CASES / f"{name}.csv")[0].quotes == expected
    unknown = case(name, exdate="expiry")
    assert read_books(unknown.rename({"close": "spot"}))[0].quotes == expected
    with pytest.raises(InputError, match="--assume strikes=thousandths"):
        read_books(unknown)
    assert read_books(unknown, assume={"strikes": "thousandths"})[0].quotes == expected
    lower, upper = bounds(CASES / f"{name}.csv", "P(S>4100)").expected
    assert 0.273 < lower < 0.323 < upper < 0.382


def test_strikes_in_cents_are_refused():
    cents = case("days-not-years").with_columns(pl.col("strike") + "00")
    with pytest.raises(InputError, match="about 100 times its 'spot'"):
        vols(cents)


def test_a_venue_that_prices_in_cash():
    assert bounds(CASES / "tardis-cash-chain.csv", "P(S>2.2)") == (0.226, 0.380)
    chain = case("tardis-cash-chain").with_columns(pl.col("symbol").str.replace("XYZ", "SOL"))
    assert table(chain)["underlying", "bid"].row(0) == ("SOL", 0.1806)
    assert table(chain.with_columns(exchange=pl.lit("okex-options")))["bid"][0] == 2 * 0.1806


def test_a_chain_in_coin_needs_the_price_of_the_coin():
    path, coin = CASES / "coin-chain.csv", {"prices": "coin"}
    with pytest.raises(InputError, match="--assume prices=coin"):
        dpp.read_chain(path)
    with pytest.raises(InputError, match="--assume forward="):
        dpp.read_chain(path, assume=coin)
    for options in ({"assume": coin, "forward": 60000}, {"assume": coin | {"forward": "60000"}}):
        lower, upper = bounds(path, "E(S)", **options).expected
        assert 59_900 < lower <= 60_000 <= upper < 60_100


def test_rates_under_other_names():
    assert vols(CASES / "rate-named-r.csv") == pytest.approx(0.2, abs=1e-6)
    unknown = case("rate-named-r", r="Zins", q="Ertrag")
    for columns in ({}, {"rate": "Zins"}):
        with pytest.raises(InputError, match=r"imply forwards.*'Ertrag'"):
            vols(unknown, columns=columns)
    stated = {"columns": {"rate": "Zins"}, "assume": {"dividend_yield": "0.01"}}
    assert vols(unknown, **stated) == pytest.approx(0.2, abs=1e-6)


def test_days_are_not_years():
    assert vols(CASES / "days-not-years.csv") == pytest.approx(0.25, abs=1e-6)
    unknown = case("days-not-years", dte="T")
    with pytest.raises(InputError, match="no column for years or days"):
        vols(unknown)
    with pytest.raises(InputError, match="--column days=T"):
        vols(unknown, columns={"years": "T"})
    assert vols(unknown, columns={"days": "T"}) == pytest.approx(0.25, abs=1e-6)
    assert vols(unknown, assume={"days": "30"}) == pytest.approx(0.25, abs=1e-6)


def test_a_rate_in_percent_is_refused_in_python_too():
    put = {"strike": 100, "years": 0.1, "is_call": False, "spot": 100}
    assert implied_vol(2.4467, **put, rate=0.015) == pytest.approx(0.2, abs=1e-4)
    for price, name in ((2.4467, "rate"), ([2.4467], "dividend_yield")):
        with pytest.raises(InputError, match=f"{name} is a fraction"):
            implied_vol(price, **put, **{name: 1.5})
    vol, status = implied_vol_and_status(2.4467, **put, rate=[1.5, 0.015, np.nan])
    assert [STATUSES[code] for code in status] == ["invalid value", "ok", "missing value"]
    assert np.isnan(vol).tolist() == [True, False, True]


def test_points_are_a_share_of_the_most():
    expected = case("points").select(pl.col("score").cast(float) / 2).to_series().to_list()
    assert table(CASES / "points.csv")["correct"].to_list() == expected
    with pytest.raises(InputError, match="--assume max_score=N"):
        read_log(case("points", max_score="Punkte"))
    stated = table(case("points").drop("max_score"), assume={"max_score": "2"})
    assert stated["correct"].to_list() == expected
    assert table(case("points").with_columns(correct=1))["correct"].unique().to_list() == [1]


def test_times_that_count_from_each_student_s_start(save):
    log = read_log(CASES / "relative-ms.csv")
    assert (len(log.events), log.skipped) == (18, {"lectures": 2})
    assert log.events["time"][-1].as_py().timestamp() == pytest.approx(60_000_000.001)
    spaced = save((CASES / "relative-ms.csv").read_text().replace(",", ", "))
    assert read_log(spaced).events == log.events
    unknown = case("relative-ms", content_type_id="lecture")
    with pytest.raises(InputError, match="--assume times=milliseconds"):
        read_log(unknown)
    assert table(unknown, assume={"times": "milliseconds"})["time"][-1].year == 1971


# Contracts.


def test_a_monthly_symbol_once_named_a_saturday():
    assert vols(CASES / "saturday-expiry.csv") == pytest.approx(0.2, abs=1e-4)


def test_a_symbol_may_have_full_width_digits():
    wide = str.maketrans({str(n): chr(0xFF10 + n) for n in range(10)})
    symbol = "SPXW310418C00100000"
    frame = pl.DataFrame({"symbol": [symbol, symbol.translate(wide)], "bid": 1, "ask": 2})
    assert table(frame.head(1)).equals(table(frame.tail(1)))


def test_index_options_are_european_and_a_user_may_say_so_of_others():
    symbols = [f"{root}310418C00100000" for root in ("MXEA", "NANOS", "ZZZ")]
    frame = pl.DataFrame({"symbol": symbols, "bid": 1, "ask": 2})
    assert table(frame)["style"].to_list() == ["european", "european", "american"]
    assert table(frame, assume={"style": "european"})["style"].to_list() == ["european"] * 3


def test_cboe_s_end_of_day_quotes_are_from_a_quarter_to_four(events):
    read = events(
        "underlying_symbol,quote_date,root,expiration,strike,option_type,trade_volume,"
        "bid_1545,ask_1545\n^SPX,2023-08-25,SPXW,2023-08-25,4400,C,0,1,2\n"
    )
    assert read["time"][0] == datetime(2023, 8, 25, 19, 45, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling", ["ZZZ 310402C{}000", "ZZZ31APR{}CE", ".ZZZ310402C{}", "ZZZ2406-C-{}"]
)
@pytest.mark.parametrize("column", ["symbol", "ticker", "contract"])
def test_names_of_contracts_are_not_underlyings(spelling, column):
    named = case("symbol-per-contract").with_columns(symbol=pl.format(spelling, "strike"))
    assert set(table(named.rename({"symbol": column}))["underlying"]) == {"ZZZ"}


def test_trades_of_several_underlyings_are_not_one_stream():
    trades = case("symbol-per-contract").drop("symbol").head(20)
    dear = trades.with_columns(pl.col("spot", "strike") + "0", Basiswert=pl.lit("dear"))
    both = pl.concat([trades.with_columns(Basiswert=pl.lit("cheap")), dear])
    with pytest.raises(InputError, match="--column underlying=NAME with one of 'Basiswert'"):
        read_log(both)
    assert len(read_log(dear).events) == 20


def test_tickers_with_digits_are_underlyings():
    frame = case("symbol-per-contract").head(2)
    tickers = ["SH510050", "SH510300"]
    assert table(frame.with_columns(symbol=pl.Series(tickers)))["underlying"].to_list() == tickers
    assert replay(CASES / "symbol-per-contract.csv").summary["mean_loss"] <= 4.95e-5


@pytest.mark.parametrize("name", ["iv-placeholder-tiny", "iv-placeholder-zero"])
def test_a_placeholder_for_a_volatility_gives_way_to_the_price(name):
    result = replay(CASES / f"{name}.csv", "paper")
    assert result.summary["rejected"] == 0
    assert result.numbers("outcome") == pytest.approx(0.3, abs=1e-4)
    alone = replay(case(name).drop("price"), "paper")
    assert alone.summary["rejected"] > 0
    assert alone.numbers("outcome") == pytest.approx(0.3)


def test_with_no_spot_the_forward_comes_from_earlier_calls_and_puts():
    result = replay(CASES / "no-spot-trades.csv", "paper")
    assert result.rejects["row"].to_list() == [0, 1]
    assert result.numbers("forward") == pytest.approx(100)
    assert result.numbers("outcome") == pytest.approx(0.3, abs=1e-3)
    trades = case("no-spot-trades")
    moved = trades.with_columns(trades["price"].scatter(3, "9"))
    assert table(moved)["forward"][:4].equals(table(trades)["forward"][:4])
    with pytest.raises(InputError, match=r"--assume forward=.*'level'"):
        read_log(trades.gather_every(2).rename({"size": "level"}))
    assert set(table(trades.gather_every(2), assume={"forward": "100"})["forward"]) == {100}


def test_a_field_that_a_file_lacks_can_be_stated():
    with pytest.raises(InputError, match="--assume type=VALUE"):
        dpp.read_chain(CASES / "calls-only.csv")
    lower, upper = bounds(CASES / "calls-only.csv", "P(S>100)", assume={"type": "call"}).expected
    assert 0.35 < lower < 0.475 < upper < 0.6
    with pytest.raises(dpp.SureLossError):
        dpp.read_chain(CASES / "american-unmarked.csv")
    assert dpp.read_chain(CASES / "american-unmarked.csv", assume={"style": "american"}).quotes
    log = read_log(CASES / "minus-one-quotes.csv", assume={"type": "put"})
    assert "type is read from 'right', and not assumed" in log.note


def test_a_file_with_no_header_is_read_by_position(save):
    with pytest.raises(InputError, match=r"no header.*POSITION.*call_bid"):
        dpp.read_chain(CASES / "no-header.dat")
    roles = ("strike", "call_bid", "call_ask", "put_bid", "put_ask")
    columns = {role: str(at) for at, role in enumerate(roles, 1)}
    quotes = dpp.read_chain(CASES / "no-header.dat", columns=columns).quotes
    assert (len(quotes), quotes[0][:4]) == (10, (90, "call", 11.27, 11.37))
    commas = save((CASES / "no-header.dat").read_text().replace(".", ","))
    assert dpp.read_chain(commas, columns=columns).quotes == quotes


def test_strikes_with_a_letter_and_sides_of_minus_one():
    assert len(dpp.read_chain(CASES / "strike-with-letter.csv").quotes) == 10
    quotes = dpp.read_chain(CASES / "minus-one-quotes.csv").quotes
    assert [quote.bid for quote in quotes] == [11.27, 7.71, 4.93, None, None, None, None]


def test_overlapping_pages():
    result = replay(CASES / "overlapping-pages.csv", "paper")
    assert (len(result.table), result.summary["rejected"]) == (12, 0)
    pages = case("overlapping-pages")
    assert len(read_log([pages, pages.reverse()]).events) == 12
    changed = pages.head(1).with_columns(iv=pl.lit("0.4"))
    assert replay([pages, changed], "paper").summary["reject_reasons"] == {"repeated id": 1}


# Advice.


def test_cross_validation_never_learns_from_after_its_cutoff():
    assert replay(CASES / "cross-validation.csv").summary["mean_loss"] >= 24
    intervals = case("cross-validation").with_columns(pl.col("Low").alias("Low-lo-90"))
    assert experts(intervals) == {"Low", "High"}
    unknown = case("cross-validation", cutoff="origin", ds="date", y="outcome")
    with pytest.raises(InputError, match=r"'origin'.*--column outcome_time=NAME"):
        read_log(unknown)
    chosen = {"time": "origin", "outcome_time": "date"}
    assert replay(unknown, columns=chosen).summary["mean_loss"] >= 24


def test_a_long_table_under_unknown_names_is_refused():
    unknown = case("long-forecasts", model="who", value="guess")
    with pytest.raises(InputError, match="long table, with a row for each 'who'"):
        read_log(unknown)
    assert experts(unknown, columns={"expert": "who", "value": "guess"}) == {
        "north",
        "south",
        "wild",
    }


def test_not_every_column_of_numbers_is_an_expert():
    result = replay(CASES / "year-as-expert.csv")
    assert 0.15 < result.summary["mean_loss"] < 0.25
    assert "no expert in 'season'" in result.log.note
    others = case("year-as-expert", season="Saison").with_columns(attendance=41_000.5, game_id=1)
    assert experts(others) == {"elo", "market"}
    assert experts(others, columns={"advice": "elo,Saison"}) == {"elo", "Saison"}
    with pytest.raises(InputError, match="no expert in 'elo', 'market'"):
        read_log(others.select("outcome", pl.col("elo", "market").cast(float) * 100))


def test_advice_that_the_game_cannot_take_sleeps():
    frame = case("advice-placeholder")
    result, count = replay(frame, loss="log"), (frame["south"] == "-0.01").sum()
    assert (result.summary["scored"], result.summary["rejected"]) == (50, 0)
    assert f"sleep on {count} values" in result.log.note
    blank = frame.with_columns(pl.col("south").replace("-0.01", None))
    assert result.forecasts.equals(replay(blank, loss="log").forecasts)
    with pytest.raises(InputError, match="50 of 50 events were rejected"):
        replay(frame.with_columns(north=-1), loss="log")


# Answers.


def test_a_column_for_each_question():
    log = read_log(CASES / "wide-responses.csv")
    answers = pl.DataFrame(log.events)
    assert (len(answers), answers["student"].n_unique()) == (80, 20)
    assert answers["question", "correct"].rows()[:3] == [("Q1", 1), ("Q2", 0), ("Q3", 1)]
    assert "nothing reads 'Total'" in log.note
    assert table(case("wide-responses", Total="Score").with_columns(female=1)).equals(answers)
    with pytest.raises(InputError, match="no column for question"):
        read_log(case("wide-responses").with_columns(user_id=1))


def test_three_lines_for_each_student(save):
    answers = table(CASES / "three-line.txt")
    assert answers["student"].unique_counts().to_list() == [3, 4]
    assert answers["question", "correct"].rows()[2:5] == [("9", 1), ("9", 1), ("9", 0)]
    other = save("1\n7\n1\n", "test.txt")
    assert table([CASES / "three-line.txt", other])["student"].n_unique() == 3
    with pytest.raises(InputError, match="student 2 lacks"):
        read_log(save("1\n7\n1\n2\n7,8\n1\n"))


# Any file.


def test_the_note_names_the_columns_that_nothing_reads(save):
    log = read_log(save(",student,question,correct,kind,hints\n0,s,q,1,quiz,2\n"))
    assert log.note == "Read as answers; nothing reads 'hints', 'kind'."


def test_names_that_differ_only_in_normalisation_are_one(events):
    names = [unicodedata.normalize(form, "José") for form in ("NFC", "NFD")]
    for tags in (names, [[name] for name in names]):
        frame = pl.DataFrame({"student": names, "question": names, "tags": tags, "correct": 1})
        assert table(frame).drop("row").n_unique() == 1
    assert experts([{"outcome": 1, "advice": {name: 1}} for name in names]) == {names[0]}
    assert experts(pl.DataFrame({"outcome": [1], names[1]: 1})) == {names[0]}
