"""Every layout that is recognised. Of those that fit a header, the first is taken."""

import datetime
from dataclasses import replace

from hedgerow.logs.assumptions import Assumptions
from hedgerow.logs.layout import Layout

_TIME = "time timestamp datetime date_time trade_time quote_time quote_datetime quote_readtime ts"
_ENVELOPE = {
    "id": "id",
    "kind": "kind",
    "time": _TIME,
    "date": "date trade_date quote_date",
    "order": "",
}
_CONTRACT = _ENVELOPE | {
    "underlying": "underlying root underlying_symbol ticker",
    "symbol": "instrument_name contract_symbol option_symbol contract_name instrument symbol "
    "contract option",
    "expiry": "expiry expiration expiry_datetime expiry_date expiration_date expire_date "
    "maturity exdate",
    "strike": "strike strike_price",
    "type": "type option_type call_put put_call cp_flag cp right is_call kind",
    "forward": "forward forward_price futures_price future_price",
    "spot": "spot spot_price underlying_price index_price underlying_last",
}
_NAMED = ("strike symbol", "type symbol")
_DERIBIT = Assumptions(prices="coin", iv="percent")
_CBOE = Assumptions(zone="America/New_York")

TRADES = Layout(
    "trades",
    "trades",
    _CONTRACT
    | {
        "id": "id trade_id",
        "price": "price trade_price option_price premium",
        "iv": "iv implied_vol implied_volatility volatility",
        "rate": "rate interest_rate risk_free_rate",
        "dividend_yield": "dividend_yield div_yield",
        "reference": "reference mark_iv",
        "spot_bid": "underlying_bid",
        "spot_ask": "underlying_ask",
        "strikes": "strikes",
        "cancelled": "cancelled canceled is_cancelled is_canceled",
        "status": "status trade_status",
    },
    skips={
        "cancelled": ("cancelled", r"[1-9].*|true|t|yes|y|x|cancell?ed"),
        "cancelled by status": ("status", r"cancel(l?ed)?|bust(ed)?"),
    },
    needs=(*_NAMED, "time date", "expiry symbol", "spot forward spot_bid", "price iv"),
)

DERIBIT_TRADES = replace(
    TRADES,
    name="Deribit trades",
    marks="instrument_name trade_seq",
    columns={
        **TRADES.columns,
        "order": "trade_seq",
        "spot": "index_price spot",
        "forward": "forward underlying_price",
        "underlying": "",
    },
    assume=_DERIBIT,
)

DERIBIT_UNNUMBERED = replace(DERIBIT_TRADES, marks="instrument_name index_price direction")

CBOE_TRADES = replace(
    TRADES,
    name="Cboe DataShop trades",
    marks="quote_datetime root trade_price canceled_trade_condition_id",
    columns={
        **TRADES.columns,
        "underlying": "root",
        "order": "sequence_number",
        "iv": "trade_iv",
        "cancelled": "canceled_trade_condition_id",
    },
    assume=_CBOE,
    ragged=True,
    us_listed=True,
    remark="spot is the middle of the underlying's quote",
)


def _as_prices(trades: Layout) -> Layout:
    """The same files, read for their prices alone, with a row out for every row in."""
    unused = ("iv", "reference", "id", "kind", "order", "strikes", "cancelled", "status")
    columns = {role: names for role, names in trades.columns.items() if role not in unused}
    needs = (*_NAMED, "years time date", "years expiry symbol", "spot forward spot_bid", "price")
    return replace(
        trades, kind="prices", columns=columns | {"years": "years"}, needs=needs, skips={}
    )


_QUOTED = _CONTRACT | {"style": "style exercise_style", "days": "days dte days_to_expiry"}

QUOTES = Layout(
    "quotes",
    "quotes",
    _QUOTED
    | {
        "bid": "bid bid_price best_bid best_bid_price",
        "ask": "ask ask_price best_ask best_ask_price offer best_offer",
    },
    needs=(*_NAMED, "bid", "ask"),
)

DERIBIT_QUOTES = replace(
    QUOTES,
    name="Deribit quotes",
    marks="instrument_name mark_price",
    columns={
        **QUOTES.columns,
        "time": f"{_TIME} creation_timestamp",
        "forward": "forward underlying_price futures_price",
        "spot": "index_price estimated_delivery_price",
        "underlying": "",
    },
    assume=_DERIBIT,
)

TARDIS_QUOTES = replace(DERIBIT_QUOTES, marks="symbol local_timestamp underlying_index")

CBOE_SHOP_QUOTES = replace(
    QUOTES,
    name="Cboe DataShop quotes",
    marks="underlying_symbol root option_type trade_volume",
    columns={**QUOTES.columns, "bid": "bid bid_1545 bid_eod", "ask": "ask ask_1545 ask_eod"},
    assume=_CBOE,
    us_listed=True,
)

YFINANCE = replace(
    QUOTES,
    name="yfinance quotes",
    marks="contract_symbol last_trade_date",
    columns={**QUOTES.columns, "last_trade": "last_trade_date"},
)

CHAIN = Layout(
    "calls and puts side by side",
    "quotes",
    _QUOTED
    | {
        f"{kind}_{side}": f"{kind}_{side} {kind[0]}_{side} {side}_{kind}"
        for kind in ("call", "put")
        for side in ("bid", "ask")
    },
    needs=("strike", "call_bid", "call_ask", "put_bid", "put_ask"),
)

_SECOND = "{0}#2 {0}.1 {0}_duplicated_0 {0}_price#2"
"""A repeated name as a file has it, and as pandas and polars rename it."""

MIRRORED = replace(
    CHAIN,
    columns={
        **CHAIN.columns,
        "left_bid": "bid bid_price",
        "left_ask": "ask ask_price",
        "right_bid": _SECOND.format("bid"),
        "right_ask": _SECOND.format("ask"),
    },
    needs=(
        "strike",
        *("call_bid left_bid", "call_ask left_ask", "put_bid right_bid", "put_ask right_ask"),
    ),
)

CBOE_QUOTES = replace(
    MIRRORED,
    name="Cboe delayed quotes",
    marks="calls puts",
    columns={**MIRRORED.columns, "symbol": "calls"},
    assume=_CBOE,
    title=r"(?P<time>[A-Z][a-z]+ \d+,? \d{4}(?:,| @| at) \d+:\d\d(?: [AP]M)?(?: [A-Z]+T\b)?)",
)

NSE_QUOTES = replace(
    MIRRORED,
    name="NSE option chain",
    marks="chng_in_oi ltp",
    assume=Assumptions(zone="Asia/Kolkata", expiry_time=datetime.time(15, 30)),
    title=r"option-chain-ED-(?P<underlying>.+)-(?P<expiry>\d\d-[A-Za-z]{3}-\d{4})",
    style="european",
)

ANSWERS = Layout(
    "answers",
    "answers",
    _ENVELOPE
    | {
        "time": f"{_TIME} answered_at start_time",
        "course": "course course_id",
        "student": "student student_id user_id user learner learner_id uid anon_student_id",
        "question": "question question_id item_id item problem_id problem exercise_id qid "
        "content_id",
        "correct": "correct is_correct answered_correctly correctness outcome score",
        "tags": "tags tag",
        "skill": "skill_id skills skill skill_name kc concept_id",
        "questions": "questions",
    },
    needs=("student", "question", "correct"),
)

FORGET_SE = replace(
    ANSWERS,
    name="FORGET-SE answers",
    marks="qid sequence_id log_id",
    columns={**ANSWERS.columns, "skill": "sequence_id", "time": "log_id"},
)

GROCKIT = replace(
    ANSWERS,
    name="Grockit answers",
    marks="tag_string track_name subtrack_name",
    columns={
        **ANSWERS.columns,
        "correct": "correct",
        "status": "outcome",
        "time": "answered_at",
        "start": "round_started_at",
        "skill": "tag_string",
        "track": "track_name",
        "subtrack": "subtrack_name",
    },
    skips={"not answered": ("status", r"[034](\.0)?")},
    tag_separator=" ",
)

ASSISTMENTS = replace(
    ANSWERS,
    name="ASSISTments answers",
    marks="order_id problem_id",
    columns={**ANSWERS.columns, "order": "order_id", "answer": "order_id"},
    tag_separator=r"(?<=\d)[_,](?=\d)",
)

ASSISTMENTS_2015 = replace(
    ANSWERS,
    name="ASSISTments 2015 answers",
    marks="user_id log_id sequence_id",
    columns={
        **ANSWERS.columns,
        "question": f"{ANSWERS.columns['question']} sequence_id",
        "order": "log_id",
    },
)

DATASHOP = replace(
    ANSWERS,
    name="DataShop answers",
    marks="anon_student_id problem_name",
    columns={
        **ANSWERS.columns,
        "question": "problem_name",
        "step": "step_name",
        "correct": "first_attempt correct_first_attempt outcome",
        "status": "outcome",
        "attempt": "attempt_at_step",
        "time": "first_transaction_time time",
        "start": "step_start_time",
        "skill": "",
    },
    skips={
        "not answered": ("status", "study|unknown|"),
        "later attempts": ("attempt", r"[2-9].*|1\d.*"),
    },
    tag_separator="~~",
    tag_columns="kc(?!category|singlekc|uniquestep)",
    remark="a hint counts as wrong",
)

ADVICE = Layout(
    "advice",
    "advice",
    _ENVELOPE
    | {
        "time": "time timestamp datetime",
        "date": "date",
        "stream": "stream",
        "target": "target",
        "outcome": "outcome",
        "outcome_time": "outcome_time",
        "advice": "",
    },
    needs=("outcome",),
)

_TRADES = (DERIBIT_TRADES, DERIBIT_UNNUMBERED, CBOE_TRADES)

LAYOUTS = (
    *_TRADES,
    *(DERIBIT_QUOTES, TARDIS_QUOTES, CBOE_QUOTES, CBOE_SHOP_QUOTES),
    *(YFINANCE, NSE_QUOTES),
    *(GROCKIT, ASSISTMENTS, DATASHOP, FORGET_SE, ASSISTMENTS_2015),
    *(TRADES, QUOTES, CHAIN, MIRRORED, ANSWERS, ADVICE),
    *map(_as_prices, (*_TRADES, TRADES)),
)
