"""However a file spells its corrections, the replay ends as that of the corrected log does."""

import pytest

import hedgerow
from hedgerow import InputError

AMENDED = {
    "advice": ("a,b,outcome", "1,2,{}", ",,{}"),
    "chances": ("a,b,c,outcome", "-1,0.2,0.3,{}", ",,,{}"),
    "answers": ("student,question,tags,extra.seconds,correct", "s,q,x,7,{}", ",,,,{}"),
    "trades": (
        "time,expiry,strike,type,forward,style,side,extra.desk,iv",
        "2030-01-02,2030-06-21,100,put,100,american,buy,rates,0.2{}",
        ",,,,,,,,0.2{}",
    ),
}


@pytest.mark.parametrize("name", AMENDED)
def test_the_empty_cells_of_an_amendment_change_nothing(tmp_path, name):
    header, event, amendment = AMENDED[name]
    settings = {"loss": "log"} if name == "chances" else {}

    def replayed(mistake, *corrections):
        events = [f"{id},,{event.format(mistake if id == 1 else 1)}" for id in range(4)]
        lines = [f"id,kind,{header}", *events[:3], *corrections, events[3]]
        (tmp_path / "log.csv").write_text("\n".join(lines))
        return hedgerow.replay(tmp_path / "log.csv", **settings)

    right, amended = replayed(1), replayed(0, f"1,amend,{amendment.format(1)}")
    given = [name for name, value in amended.log.events.to_pylist()[3].items() if value is not None]
    assert len(set(given) - {"row", "id", "kind"}) == 1
    assert amended.table["forecast"][-1] == right.table["forecast"][-1]
    assert amended.weights.equals(right.weights)


@pytest.fixture
def replay(tmp_path):
    def run(*files, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(files))]
        for path, lines in zip(paths, files, strict=True):
            path.write_text("\n".join(lines))
        return hedgerow.replay(paths, **options)

    return run


def trade(id, price, more="100,call,100"):
    return f",{id},2030-01-02T10:00:{id:02},2030-03-15,{more},{price}"


def named(id, price):
    return f",{id},2030-01-02T15:0{id},SPXW300315C00100000,100,{price}"


def long(id, first, kind=""):
    time = "" if kind else f"2030-01-0{id}"
    return f"{kind},{id},{time},a,{first},10\n{kind},{id},{time},b,14,10"


def ahead(id):
    return f",{id},2030-01-0{id},2,{id},{id + 2},{id + 0.3}"


TRADES = "kind,id,time,expiry,strike,type,forward,price"
PAIRS = [trade(n, 8 if n == 3 else 4, f"100,{('put', 'call')[n % 2]}") for n in range(1, 9)]
# The header, the rows as they were sent, the same put right, and an ask.
CASES = {
    "a symbol gives the type": (
        "kind,id,time,symbol,spot,price",
        [named(1, 4), named(2, 14), "cancel" + named(2, 14)],
        [named(1, 4)],
        named(3, ""),
    ),
    "an amendment names its symbol": (
        "kind,id,time,symbol,spot,rate,style,price",
        [
            ",1,2030-01-02,ZZ300315P00110000,100,0.05,european,12",
            "amend,1,,ZZ300315P00110000,,,,11",
        ],
        [",1,2030-01-02,ZZ300315P00110000,100,0.05,european,11"],
        ",2,2030-01-02,ZZ300315P00110000,100,0.05,european,",
    ),
    "a status says why": (
        f"{TRADES},status",
        [trade(1, "4,"), trade(2, "14,"), "cancel,2,,,,,,,busted"],
        [trade(1, "4,")],
        trade(3, ","),
    ),
    "forwards come from parity": (
        "kind,id,time,expiry,strike,type,price",
        [*PAIRS, "cancel,3,,,,,"],
        PAIRS[:2] + PAIRS[3:],
        trade(30, "", "100,call"),
    ),
    "a layout skips rows with no mark": (
        "kind,id,Anon Student Id,Problem Name,Outcome",
        [",1,a,q,CORRECT", ",2,a,q,INCORRECT", "cancel,2,,,"],
        [",1,a,q,CORRECT"],
        ",3,a,q,CORRECT",
    ),
    "a long table": (
        "kind,id,time,expert,value,outcome",
        [long(1, 100), long(2, 110), long(1, 10, "amend"), long(2, 11, "amend")],
        [long(1, 10), long(2, 11)],
        long(3, 12),
    ),
    "outcomes wait for their horizon": (
        "kind,id,time,horizon,a,b,outcome",
        [*map(ahead, range(1, 7)), "cancel,6,,,,,"],
        [*map(ahead, range(1, 6))],
        ahead(6),
    ),
    "an id is booked again": (
        "kind,id,time,a,b,outcome",
        [",1,2030-01-01,1,2,1", ",2,2030-01-02,1,2,50", "cancel,2,,,,", ",2,2030-01-01,1,2,1"],
        [",1,2030-01-01,1,2,1", ",2,2030-01-01,1,2,1"],
        ",3,2030-01-03,1,2,",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_correction_outlasts_what_the_reader_infers(replay, name):
    header, sent, right, ask = CASES[name]
    ours, theirs = (replay([header, *rows, ask]) for rows in (sent, right))
    assert ours.table["forecast"][-1] == theirs.table["forecast"][-1]
    assert ours.summary["rejected"] == theirs.summary["rejected"]


def test_a_quote_is_cancelled_in_its_own_file(replay):
    trades = [TRADES, trade(1, 4), trade(5, "")]
    quotes = [TRADES.replace("price", "bid,ask"), trade(2, "3.9,4.1")]
    mistaken = [*quotes, trade(3, "13.9,14.1"), "cancel,3,,,,,,,"]
    ours, theirs = replay(trades, mistaken), replay(trades, quotes)
    assert ours.table["forecast"][-1] == theirs.table["forecast"][-1]
    assert ours.table["kind"].to_pylist() == [None, "quote", "quote", "cancel", None]


ALONE = {
    "trades": (TRADES, trade(1, "{}"), "price"),
    "answers": ("id,student,question,correct", "1,s,q,{}", "correct"),
    "advice": ("id,time,a,b,outcome", "1,2030-01-01,1,2,{}", "outcome"),
}


@pytest.mark.parametrize("kind", ALONE)
def test_a_file_of_corrections_needs_only_what_it_changes(replay, tmp_path, kind):
    header, event, outcome = ALONE[kind]
    log, amendment = [header, event.format(0.5)], [f"kind,id,{outcome}", "amend,1,1"]
    later = [header, event.replace("1,", "2,", 1).replace("01-01", "01-03").format(1)]
    state, right = tmp_path / "state", replay([header, event.format(1)], later).table["forecast"]
    assert replay(log, amendment, later).table["forecast"][-1] == right[-1]
    replay(log, state=state)
    replay(amendment, state=state)
    assert replay(later, state=state).table["forecast"][-1] == right[-1]
    with pytest.raises(InputError, match="only corrections: say what of"):
        replay(["kind,id", "cancel,1"], state=state)
    assert replay(["kind,id", "cancel,1"], state=state, kind=kind).rejects.is_empty()


def test_a_log_that_starts_with_a_quote_keeps_the_history(replay, tmp_path):
    state, header = tmp_path / "state", f"{TRADES},bid,ask"
    replay([header, trade(1, "4,,")], state=state)
    replay([header, "quote" + trade(2, ",3.9,4.1"), trade(3, "4,,")], state=state)
    cancels = ["kind,id", "cancel,1", "cancel,2", "cancel,3"]
    assert replay(cancels, state=state, kind="trades").rejects.is_empty()


def test_a_corrected_event_is_counted_and_not_scored(replay):
    lines = ["kind,id,a,b,outcome", ",1,1,3,1009", ",2,1,3,2", ",3,1,3,-50", "amend,1,,,2"]
    run = replay([*lines, "cancel,3,,,"])
    assert (run.summary["scored"], run.summary["corrected"]) == (1, 2)
    assert run.summary["mean_loss"] == run.forecasts["loss"][1]
    assert run.summary["experts"]["a"]["mean_loss"] == 1


def test_what_cannot_be_told_is_refused(replay):
    with pytest.raises(InputError, match="whether 'correct' holds points"):
        replay(["kind,id,correct,max_score", "amend,1,1,5"])
    with pytest.raises(InputError, match="cannot hold corrections"):
        replay(["kind,student,Q1,Q2,Q3", "forget,a,1,0,1", ",c,1,1,1"])
    with pytest.raises(InputError, match="no new value"):
        replay(["kind,id,a,outcome", ",1,1,1", "amend,1,,", "amend,1,,"])
