from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from hedgerow import InputError
from hedgerow.files import read_log


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_grockit(save):
    log = read_log(
        save(
            "correct,outcome,user_id,question_id,track_name,subtrack_name,tag_string,"
            "round_started_at,answered_at\n"
            "1,1,11,501,5,14,22 33,2010-09-01 10:00:00,2010-09-01 10:00:41\n"
            "0,3,11,503,5,0,24 33,2010-09-01 10:03:00,NULL\n"
            "0,4,12,501,5,14,22 33,2010-09-01 09:30:00,NULL\n"
            "0,2,12,502,5,5,5,2010-09-01 09:41:00,2010-09-01 09:41:30\n"
        )
    )
    assert (log.rows, log.skipped) == (4, {"not answered": 2})
    assert pl.DataFrame(log.events)["row", "student", "correct", "tags"].rows() == [
        (3, "12", 0, ["5", "track 5", "subtrack 5"]),
        (0, "11", 1, ["22", "33", "track 5", "subtrack 14"]),
    ]


def test_assistments_rows_of_one_answer_are_merged(save):
    header = "order_id,user_id,problem_id,correct,skill_id,hint_count\n"
    log = read_log(
        save(header + "104,7,31,1,5_6,0\n101,7,30,0,5,2\n99,8,32,1,,0\n101,7,30,0,9,2\n")
    )
    assert log.skipped == {"extra rows of one event": 1}
    assert pl.DataFrame(log.events)["row", "tags"].rows() == [
        (2, []),
        (1, ["5", "9"]),
        (0, ["5", "6"]),
    ]


def test_datashop_transactions(events):
    read = events(
        "Anon Student Id\tProblem Name\tStep Name\tAttempt At Step\tOutcome\t"
        "KC (Single-KC)\tKC (Mine)\tKC Category (Mine)\tKC (Mine)\n"
        "s\tp\t1\t1\tHINT\tall\ta~~b\tx\tc\ns\tp\t1\t2\tCORRECT\tall\ta\tx\t\n"
        "s\tp\t2\t1\tSTUDY\tall\ta\tx\t\ns\tp\t\t1\tCORRECT\tall\t\t\t\n"
    )
    assert read["question", "correct", "tags"].rows() == [
        ("p / 1", 0, ["a", "b", "c"]),
        ("p", 1, []),
    ]


def test_deribit_trades(events):
    read = events(
        "trade_seq,trade_id,timestamp,price,iv,instrument_name,index_price,strike\n"
        "2,b,1716414398512,0.05,50,BTC-8JUN24-70000-C,60000,7\n"
        "1,a,1716414398512,0.25,80,XRP_USDC-28JUN24-0d625-P,0.5,7\n"
        "3,c,1716414398512,60000,,BTC-PERPETUAL,60000,7\n"
    )
    assert read["id", "underlying", "expiry", "strike", "type", "price", "iv"].rows()[:2] == [
        ("a", "XRP_USDC", utc(2024, 6, 28, 8), 0.625, "put", 0.25, 0.8),
        ("b", "BTC", utc(2024, 6, 8, 8), 70000, "call", 3000, 0.5),
    ]
    assert "is not a Deribit or OCC option symbol" in read["problem"][2]


def test_cboe_trades(save):
    log = read_log(
        save(
            "quote_datetime,root,expiration,strike,option_type,trade_price,"
            "canceled_trade_condition_id,underlying_bid,underlying_ask\n"
            "2016-06-01 13:57:58,SPXW,2016-06-01,2100,C,2.4,0,2099,2101,more,cells\n"
            "2016-06-01 14:00:00,SPX,2016-06-17,2100,P,9,1,2099,2101\n"
        )
    )
    assert log.skipped == {"cancelled": 1}
    assert pl.DataFrame(log.events)["time", "expiry", "spot", "problem"].rows() == [
        (utc(2016, 6, 1, 17, 57, 58), utc(2016, 6, 1, 20), 2100, None)
    ]


def test_cboe_quotes_keep_roots_apart(events):
    read = events(
        '\nIndex,Last: 3900\n"Date: June 11, 2022, 8:47 PM EDT",Bid: 3878,Ask: 3927\n'
        "Expiration Date,Calls,Bid,Ask,Strike,Puts,Bid,Ask\n"
        "Fri Jun 17 2022,SPX220617C03900000,1,2,3900,SPX220617P03900000,0,0\n"
        "Fri Jun 17 2022,SPXW220617C03900000,3,4,3900,SPXW220617P03900000,5,6\n"
    )
    assert read["row", "underlying", "expiry", "type", "bid", "ask"].rows() == [
        (0, "SPX", utc(2022, 6, 17, 13, 30), "call", 1, 2),
        (0, "SPX", utc(2022, 6, 17, 13, 30), "put", None, None),
        (1, "SPXW", utc(2022, 6, 17, 20), "call", 3, 4),
        (1, "SPXW", utc(2022, 6, 17, 20), "put", 5, 6),
    ]
    assert read["time", "style"].unique().rows() == [(utc(2022, 6, 12, 0, 47), "european")]


def test_nse_quotes_take_their_book_from_the_name_of_the_file(events):
    text = "CALLS,,PUTS\n,CHNG IN OI,LTP,BID,ASK,STRIKE,BID,ASK,LTP,\n"
    text += ',-,-,"2,693.60",-,"21,600.00",0.9,0.95,1,\n'
    read = events(text, "option-chain-ED-NIFTY-04-Aug-2026 (1).csv")
    assert read["strike", "bid", "ask"].rows() == [(21600, 2693.6, None), (21600, 0.9, 0.95)]
    assert read["underlying", "expiry"].row(0) == ("NIFTY", utc(2026, 8, 4, 10))
    assert events(text, assume={"expiry": "2026-08-04", "underlying": "NIFTY"}).equals(read)


@pytest.mark.parametrize(
    "rows",
    [
        # The heading tells the sides of one row, and the prices tell those of several.
        ["CALLS,,,,,,PUTS", "CHNG IN OI,LTP,BID,ASK,STRIKE,BID,ASK", "1,1,9,10,100,1,2"],
        ["CHNG IN OI,LTP,BID,ASK,STRIKE,BID,ASK", "1,1,9,10,100,1,2", "1,1,3,4,110,5,6"],
        ["Bid,Ask,Strike,Bid,Ask", "9,10,100,1,2", "3,4,110,5,6"],
        ["Calls,Bid,Ask,Strike,Puts,Bid,Ask", "X220617C00100000,9,10,100,X220617P00100000,1,2"],
    ],
)
def test_puts_are_never_taken_for_calls(events, rows):
    read = events("\n".join(rows))
    assert read["type", "bid", "ask"].rows()[:2] == [("call", 9, 10), ("put", 1, 2)]
    assert events("\n".join(",".join(row.split(",")[::-1]) for row in rows)).equals(read)


def test_sides_that_nothing_tells_apart_need_a_choice(events):
    text = "Bid,Ask,Strike,Bid,Ask\n1,2,100,9,10"
    with pytest.raises(InputError, match="which side has the calls"):
        events(text)
    chosen = {"put_bid": "bid", "put_ask": "ask", "call_bid": "bid#2", "call_ask": "ask#2"}
    assert events(text, columns=chosen)["type", "bid"].rows() == [("call", 9), ("put", 1)]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_chain_whose_repeated_names_a_frame_has_changed(save, library):
    path = save("BID,ASK,STRIKE,BID,ASK\n9,10,100,1,2\n3,4,110,5,6\n")
    assert read_log(library.read_csv(path)).events == read_log(path).events


def test_cboe_s_end_of_day_quotes_keep_roots_apart(events):
    read = events(
        "underlying_symbol,quote_date,root,expiration,strike,option_type,trade_volume,"
        "bid_1545,ask_1545\n^SPX,2023-08-25,SPXW,2023-09-15,4400,C,0,1,2\n"
        "^SPX,2023-08-25,SPX,2023-09-15,4400,C,0,3,4\nSPY,2023-08-25,SPY,2023-09-15,440,C,0,5,6\n"
    )
    assert read["underlying", "expiry", "style"].rows() == [
        ("SPXW", utc(2023, 9, 15, 20), "european"),
        ("SPX", utc(2023, 9, 15, 13, 30), "european"),
        ("SPY", utc(2023, 9, 15, 20), "american"),
    ]


@pytest.mark.parametrize(
    ("name", "kept", "dropped"), [("cancelled", "FALSE", "TRUE"), ("Status", "filled", "Canceled")]
)
def test_cancelled_trades_are_dropped_from_any_layout(events, name, kept, dropped):
    row = "1,2,100,C,100,0.2"
    text = f"time,expiry,strike,type,spot,iv,{name}\n{row},{dropped}\n{row},{kept}\n{row},\n"
    assert events(text)["row"].to_list() == [1, 2]


def test_assistments_of_2015(events):
    read = events("user_id,log_id,sequence_id,correct\n5,12,70,0\n5,11,71,1\n")
    assert read["question", "correct"].rows() == [("71", 1), ("70", 0)]


def test_datashop_s_skills_in_brackets_are_not_lists(events):
    skills = ["[SkillRule: Add; {a+b, c}]", "[SkillRule: Isolate x, y]"]
    header = "Anon Student Id\tProblem Name\tCorrect First Attempt\tKC(Default)\n"
    read = events(f"{header}s\tp\t1\t{'~~'.join(skills)}\ns\tp\t1\t{skills[0]}\n")
    assert read["tags"].to_list() == [skills, skills[:1]]


def test_yfinance_quotes_are_as_of_their_latest_trade(events):
    read = events(
        "contractSymbol,lastTradeDate,strike,lastPrice,bid,ask,impliedVolatility\n"
        "AAPL251010C00110000,2025-09-10 13:42:10+00:00,110,148,146.3,147.15,2.5\n"
        "AAPL251010P00120000,2025-10-06 19:00:00+00:00,120,1,0,0.01,2.5\n"
    )
    assert read["time", "style"].unique().rows() == [(utc(2025, 10, 6, 19), "american")]


@pytest.mark.parametrize(
    ("name", "kind", "rows", "count"),
    [
        ("trades/txo_2021-08.csv", "trades", 19437, 19437),
        ("trades/btc_2022-12.csv", "trades", 13327, 13327),
        ("trades/cboe_vix_2016-06-01.csv", "trades", 2295, 2293),
        ("trades/deribit_one_contract.csv", "trades", 3062, 3062),
        ("answers/statics_test.csv", "answers", 33600, 33600),
        ("answers/algebra05.csv", "answers", 129998, 129998),
        ("answers/cloze.tsv.gz", "answers", 58316, 55122),
        ("answers/datashop_student_step.txt", "answers", 951, 951),
        ("answers/forget_se.csv", "answers", 10873, 10873),
        ("quotes/table1.csv", "quotes", 22, 22),
        ("quotes/cboe_aapl_2019-08-23_quotedata.dat", "quotes", 699, 1398),
        ("quotes/cboe_spx_2022-06-10_quotedata.csv", "quotes", 9835, 19670),
        ("quotes/deribit_btc_2021-06-10_orderbook.csv", "quotes", 406, 406),
        ("quotes/deribit_btc_eth_2026-02-26_snapshot.csv", "quotes", 1956, 1956),
        ("quotes/nse_option-chain-ED-NIFTY-04-Aug-2026.csv", "quotes", 93, 186),
        ("quotes/vix_whitepaper_2009_options.csv", "quotes", 368, 736),
        ("quotes/yfinance_aapl_2025-10-06.csv", "quotes", 2099, 2099),
    ],
)
def test_real_files_read_as_they_are(real_data, name, kind, rows, count):
    log = read_log(real_data / name)
    events = pl.DataFrame(log.events)
    assert (log.kind, log.rows, len(events)) == (kind, rows, count)
    assert events["problem"].count() == 0
    assert events["time"].is_sorted()
