"""Experts who use a trade's quotes, its mark, its side and its size. They sleep without them."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.compiled import formula, tight
from hedgerow.engine.family import Family
from hedgerow.engine.mixing import Shares, note_sizes
from hedgerow.engine.native import Record, structure
from hedgerow.engine.panels import panel
from hedgerow.engine.record import is_word
from hedgerow.engine.state import Store, read, write
from hedgerow.options.experts.gate import descend, evaluate, gate_state, log_age, mix, squash
from hedgerow.options.implied_kernels import black_vol
from hedgerow.options.trades import FAIR, MARK, MAX_VOL, MID, cash_price

# The near side of the quotes is the ask for a buyer, and for a trade of no known side.
GATED, SMILE, NEAR, FAR, MID_VOL, MARK_VOL = range(6)
MARK_CARRIED, MARK_SIDED, GATED_SIDED, SIDE_PRICE, LAST_SHARE, NEXT_TICK, NEAR_TICK = range(6, 13)
CANDIDATES = 13
# What the first gate's candidates are drawn from, and then this one's.
_PARTS = (
    *("smile fair", "smile curve", "smile carried"),
    *("last volatility", "last price", "other price", "nearest tick"),
    *("smile fair", "smile fair", "bid and ask", "bid and ask", "mid", "mark"),
    *("mark", "mark", "smile fair", "last price", "last price", "mark", "nearest tick"),
)


class Parameters(NamedTuple):
    """Those that the first gate has too are explained there."""

    biases: tuple[float, ...] = (
        *(1.0, 0.59, 0.0, -0.6, 2.0, 0.0),
        *(0.0, 0.0, 0.0, -1.0, -1.0, 0.0, 0.0),
        0.6,
    )
    gains: tuple[float, ...] = (
        *(0.25, 0.25, 0.25, 0.5, 0.5, 0.5, 0.56, 1.0, 0.54, 1.0, 1.0, 1.0),
        *(2.0, 3.6, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 3.6, 2.0),
    )
    gap_half: float = 1.8
    least_seconds: float = 0.56
    never: float = 10.0
    max_wing: float = 3.0
    far: float = 12.0
    far_share: float = 0.72  # the same, as a share of the base
    wide: float = (
        0.83  # the spread, as a share of the volatility, at which quotes lose their weight
    )
    side_step: float = 0.7  # standard errors, from a value to the side that crossed the spread
    premium_rate: float = 0.1  # of a book's mean distance from the mark, on each side
    premium_range: float = 3.0  # standard errors, to which one trade's distance is cut
    lean: float = 0.25  # the share of the way that a forecast in very wide quotes is moved
    lean_spread: float = 0.5  # as a share of the volatility, at which the lean is half of that
    lean_reach: float = 2.0  # the multiple of the forecast past which an ask is only a placeholder

    rate: float = 0.18
    first_power: float = 0.66
    power_share: float = 0.11
    power_fade: float = 0.0002
    centre_rate: float = 0.001
    max_slope: float = 2.0
    max_importance: float = 5.0
    rounding: float = 0.005
    square_share: float = 0.083
    hit_share: float = 0.31
    hit_width: float = 0.4
    size_margin: float = 0.4
    size_rate: float = 0.2
    size_range: tuple[float, ...] = (0.1, 30.0)


# Prices are shares of the forward. Arrays are indexed by whether the buyer crossed the spread.
_CONTRACT = structure(prices=("f8", 2), times=("f8", 2), side="f8", over_mark="f8", touch="f8")
_BOOK = structure(over_mark=("f8", 2), log_size="f8")


class Quoted(Family):
    """`gate` weighs the first gate's forecast, the quotes, the mark and prices near them."""

    name = "quoted"
    members = ("gate", "bid", "ask", "mid", "mark")
    # When it is awake, this gate is believed over the first, as that is over the rest.
    priors = (1e14, 1.0, 1.0, 1.0, 1.0)

    def __init__(self, store: Store) -> None:
        self.shares = Shares(store, "gates", _PARTS)
        self.state = gate_state(
            store,
            "quoted gate",
            Parameters(),
            contracts=store.table("quoted contracts", _CONTRACT),
            books=store.table("quoted books", _BOOK),
            vols=np.zeros(CANDIDATES),
            shares=self.shares.table,
            parts=np.zeros(len(_PARTS), np.float32),
        )

    @staticmethod
    @tight
    def advise(state: Record, trade: Record, out: Record) -> None:
        is_informed = trade.best_ask > 0 or trade[MARK] > 0 or trade.side.size or trade.size > 0
        state.base = trade.gated if is_informed and not trade.is_quote else math.nan
        if math.isnan(state.base):
            return
        p, view, gaps, vols = state.parameters, trade.filtered, state.gaps, state.vols
        contract, book = read(state.contracts, trade.contract), read(state.books, trade.book)
        side = _side(trade)
        _candidates(p, vols, trade, contract, book, state.base * view.scale)
        state.base, state.unit = vols[GATED], vols[GATED] * view.scale
        for candidate in range(CANDIDATES):
            gaps[candidate] = (vols[candidate] - state.base) / state.unit
        sign, buys = -1.0 if side < 0 else 1.0, int(side >= 0)
        spread = (trade.best_ask - trade.best_bid) / (trade.discount * view.vega * view.scale)
        features = (
            log_age(p, trade.time - trade.tape.last.time) if trade.tape.vol > 0 else p.never,
            log_age(p, trade.time - contract.times[buys]) if contract.times[buys] else p.never,
            log_age(p, view.seconds),
            log_age(p, trade.quote_age) if trade.best_ask > 0 else 0.0,
            math.log(view.scale),
            min(view.wing, p.max_wing),
            side,
            side * contract.side,
            math.log(trade.size) - book.log_size if 0 < trade.size < math.inf else 0.0,
            view.error_size,
            view.noise / view.scale,
            sign * contract.touch,
            squash(spread, 2 * p.gap_half, 0.5),
            squash(sign * gaps[NEAR], p.gap_half, 0.5),
            squash(-sign * gaps[FAR], p.gap_half, 0.5),
            squash(sign * gaps[MID_VOL], p.gap_half, 0.0),
            squash(sign * (gaps[MID_VOL] - gaps[SMILE]), p.gap_half, 0.0),
            squash(sign * gaps[MARK_VOL], p.gap_half, 0.0),
            squash(abs(gaps[MARK_VOL]), p.gap_half, 0.5),
            squash(sign * gaps[MARK_CARRIED], p.gap_half, 0.0),
            squash(sign * gaps[SIDE_PRICE], p.gap_half, 0.0),
            squash(abs(gaps[SIDE_PRICE]), p.gap_half, 1.0),
            squash(sign * gaps[LAST_SHARE], p.gap_half, 0.0),
            squash(abs(gaps[LAST_SHARE]), p.gap_half, 1.0),
            squash(sign * gaps[NEXT_TICK], p.gap_half, 0.0),
            squash(sign * gaps[NEAR_TICK], p.gap_half, 0.0),
        )
        for feature in range(len(features)):
            state.features[feature] = p.gains[feature] * features[feature]
        state.weights[:] = 0.0
        evaluate(state, trade)
        for candidate in range(CANDIDATES):
            relative = gaps[candidate] * view.scale / p.far_share
            penalty = 1 + (gaps[candidate] / p.far) ** 4 + relative**4
            if NEAR <= candidate <= MID_VOL:
                penalty *= 1 + (spread * view.scale / p.wide) ** 4
            state.weights[candidate] /= penalty
        mixed, advice = mix(state, trade), panel(out, trade.stream_key)
        # Hardly any trade is outside its own quotes, however far they are from a young smile.
        if trade.quote_age == 0:
            mixed = trade.bid_vol if mixed < trade.bid_vol else mixed
            mixed = trade.ask_vol if mixed > trade.ask_vol else mixed
            if side == 0 and trade[MID] > 0 and trade.ask_vol > 0:
                mixed += _lean(p, trade, mixed)
        advice[0], advice[1], advice[2] = mixed, trade.bid_vol, trade.ask_vol
        advice[3], advice[4] = trade[MID], trade[MARK]

    @staticmethod
    @tight
    def learn(state: Record, trade: Record) -> None:
        _note_shares(state, trade)
        if math.isnan(state.base):
            return
        descend(state, trade)
        p, side, paid = state.parameters, _side(trade), cash_price(trade, trade.outcome)
        contract = write(state.contracts, trade.contract, trade.book)
        book, buys = write(state.books, trade.book, trade.book), int(side >= 0)
        contract.side, contract.times[buys] = side, trade.time
        contract.prices[buys] = paid / (trade.discount * trade.forward)
        if trade[MARK] > 0:
            most = p.premium_range * state.unit
            contract.over_mark = trade.outcome - trade[MARK]
            over = min(max(contract.over_mark, -most), most) / state.unit
            book.over_mark[buys] += p.premium_rate * (over - book.over_mark[buys])
        if trade.best_ask > trade.best_bid:
            place = (paid + trade.exercise - trade.best_bid) / (trade.best_ask - trade.best_bid)
            contract.touch = min(max(2 * place - 1, -1.0), 1.0) if math.isfinite(place) else 0.0
        if 0 < trade.size < math.inf:
            book.log_size += p.premium_rate * (math.log(trade.size) - book.log_size)


@formula
def _note_shares(state: Record, trade: Record) -> None:
    """The weight that this gate gives the first goes on to that one's candidates."""
    if math.isnan(trade.gated):
        return
    parts, is_awake, theirs = state.parts, not math.isnan(state.base), len(trade.gate_weights)
    passed = state.weights[GATED] + state.weights[GATED_SIDED] if is_awake else 1.0
    for candidate in range(theirs):
        parts[candidate] = passed * trade.gate_weights[candidate]
    for candidate in range(CANDIDATES):
        parts[theirs + candidate] = state.weights[candidate] if is_awake else 0.0
    parts[theirs + GATED] = parts[theirs + GATED_SIDED] = 0.0
    note_sizes(state.shares, trade.stream_key, parts)


@formula
def _side(trade: Record) -> float:
    return 1.0 if is_word(trade.side, "buy") else -1.0 if trade.side.size else 0.0


@formula
def _lean(p: Record, trade: Record, median: float) -> float:
    """From the gate's forecast, which is near the median print, towards the mean.

    In wide quotes the two differ: prints lean to what the smile said before it saw the quotes. If
    the bid is below intrinsic they lean to the ask, since a print at the bid has no volatility.
    """
    low, edge = 0.0, min(trade.ask_vol, p.lean_reach * median)
    if trade.bid_vol > 0:
        low, edge = trade.bid_vol, min(max(math.exp(trade.filtered.unquoted), trade.bid_vol), edge)
    width = ((trade.ask_vol - low) / (p.lean_spread * trade[MID])) ** 4
    return p.lean * width / (1 + width) * (edge - median)


@formula
def _candidates(
    p: Record, vols: np.ndarray, trade: Record, contract: Record, book: Record, unit: float
) -> None:
    side, mark, gated = _side(trade), trade[MARK], trade.gated
    buys, cash = int(side >= 0), trade.discount * trade.forward
    vols[GATED], vols[SMILE] = gated, trade.candidates[FAIR]
    vols[NEAR], vols[FAR] = (
        (trade.ask_vol, trade.bid_vol) if buys else (trade.bid_vol, trade.ask_vol)
    )
    vols[MID_VOL], vols[MARK_VOL] = trade[MID], mark
    vols[MARK_CARRIED] = mark + contract.over_mark if contract.over_mark else math.nan
    vols[MARK_SIDED] = mark + book.over_mark[buys] * unit
    vols[GATED_SIDED] = gated + side * p.side_step * unit if side else math.nan
    # The prices on the grid that are next beyond the mark, and nearest to the forecast.
    tick, value = trade.tick, trade.mark if mark > 0 else cash_price(trade, gated)
    beyond = side * np.ceil(side * value / tick) * tick if side else math.nan
    nearest = (
        max(np.rint(cash_price(trade, gated + side * p.side_step * unit / 2) / tick), 1.0) * tick
    )
    prices = contract.prices[buys] * cash, contract.prices[int(contract.side >= 0)] * cash
    for place, price in enumerate((*prices, beyond, nearest)):
        vols[SIDE_PRICE + place] = math.nan
        if price > 0:
            vols[SIDE_PRICE + place] = black_vol(
                price / trade.discount, trade.strike, trade.years, trade.is_call, trade.forward
            )
    # Nothing trades below one tick.
    least = vols[NEAR_TICK] if nearest == tick else math.nan
    for candidate in range(CANDIDATES):
        vol = least if vols[candidate] < least else vols[candidate]
        vols[candidate] = min(vol, MAX_VOL) if vol > 0 else math.nan
