"""Does a little of everything, so that numba compiles each kernel for the types it will meet."""

import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

import hedgerow
import hedgerow.dpp
from hedgerow.domains import DOMAINS
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow.engine.decode import decode_json
from hedgerow.engine.pool import awake_advice
from hedgerow.exams.studies import study_holdout
from hedgerow.files import read_log
from hedgerow.options.black import option_price
from hedgerow.options.simulation import Market
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.reports.history import History
from hedgerow.reports.replays import write_report
from hedgerow.settings import parse_settings
from hedgerow.simulation import simulate_answers, simulate_trades

SETTINGS = [("default", {}), ("paper", {}), ("default", {"rule": "adaptive"})]
SETTINGS += [("paper", {"rule": "fixed-share"})]


class Silent(hedgerow.Expert):
    name = "silent"

    def predict(self, event: dict) -> None:
        return None


def objects(frame: pl.DataFrame) -> list[dict]:
    text = io.BytesIO()
    frame.write_ndjson(text)
    return [json.loads(line) for line in text.getvalue().splitlines()]


def trades() -> list[dict]:
    events = objects(simulate_trades(300))
    last = events[-1]
    on_spot = last | {"forward": None, "spot": last["forward"]}
    ask, cash = last | {"price": None}, {"ex_date": last["expiry"], "dividend": 1}
    quoted = ask | {"kind": "quote", "bid": last["price"] * 0.9, "ask": last["price"] * 1.1}
    events += [quoted, quoted | {"type": "call"}, quoted | {"type": "put"}]
    events.append(
        {"kind": "dividend", "underlying": last["underlying"], "time": last["time"]} | cash
    )
    surface = ask | {"kind": "surface", "deltas": [0.25], "style": "american", "bounds": True}
    return [*events, on_spot, on_spot | {"style": "american"}, ask, surface]


def answers() -> list[dict]:
    events = objects(simulate_answers(300))
    student, question = {"student": events[0]["student"]}, events[0]["question"]
    ask = student | {"kind": "chances", "questions": [question]}
    queries = [ask, ask | {"kind": "test"}, student | {"kind": "recommend"}]
    queries += [student | {"kind": "export"}, {"kind": "mastery"}, {"kind": "questions"}]
    return [*events, student | {"question": question}, *queries, student | {"kind": "forget"}]


def advice() -> list[dict]:
    given = {"advice": {"a": 0.2, "b": 0.7}}
    delayed = given | {"outcome": 1, "time": 0, "outcome_time": 1}
    settled: list[dict] = [given | {"target": "t"}, {"target": "t", "outcome": 1}]
    long = {"expert": ["a", "a"], "value": [0.2, 0.8]}
    settled.append(long | {"stream": "q", "quantile": [0.1, 0.9], "series": "s", "outcome": 1})
    settled.append(long | {"stream": "c", "class": ["x", "y"], "outcome_class": "x"})
    settled.append(given | {"stream": "tied", "outcome": 1, "time": 0})
    return [given | {"outcome": 0}, given, delayed, given | {"outcome": 1, "time": 2}, *settled]


def quotes() -> list[dict]:
    events = objects(Market(0, 1, 11).quotes(1.8e9))
    book = {name: events[0][name] for name in ("underlying", "expiry")}
    return [*events, book | {"kind": "watch", "queries": ["P(S > 100)", "E(S)"]}]


def decoded(kind: str, events: list[dict]) -> pa.RecordBatch:
    records = [json.dumps({"id": n} | event).encode() for n, event in enumerate(events)]
    return decode_json(kind, records)


def as_deployed(pipeline: Pipeline, batch: pa.RecordBatch) -> None:
    for stage in pipeline.stages:
        awake_advice(stage.events, batch[:0] if stage.is_first else batch)
        batch = stage.process(batch).rows
        stage.state.changes()
    pipeline.aggregator.scores()
    pipeline.aggregator.standings()


def forecast(kind: str, events: list[dict], log: pl.DataFrame, folder: Path) -> None:
    stream = DOMAINS[kind].stream
    events += [{"kind": "cancel", "id": 0, stream: events[0].get(stream)}]
    for preset, values in SETTINGS:
        bounds = {"bounds": "0,1"} if kind == "advice" and preset == "paper" else {}
        settings = parse_settings(preset, values | bounds)
        pipeline = Pipeline(kind, settings, [Silent()] * (kind != "advice"), explain=True)
        as_deployed(pipeline, decoded(kind, events))
        pipeline.single_events()
        pipeline.save(folder / "state")
        for stage in Pipeline.load(folder / "state", kind, None, experts=pipeline.experts).stages:
            for table in stage.state.tables.values():
                table.sweep()

        history, read = History(len(log)), read_log(log)
        replay = replay_log(read, Pipeline(kind, settings), [history], history.batch_rows)
        write_report(replay, history, folder / "report.html")


def run_trades(folder: Path) -> None:
    events = trades()
    later = [events[0] | {"time": "2090-01-01", "expiry": "2090-02-01", "iv": 0.2}] * 40
    forecast("trades", events + later, simulate_trades(300), folder)
    for strike in (100.0, [100.0]):
        terms = {"strike": strike, "years": 1, "is_call": True, "spot": 100}
        hedgerow.implied_vol(option_price(0.2, **terms), **terms)
        hedgerow.implied_vol(10, **terms, style="american")


def run_answers(folder: Path) -> None:
    forecast("answers", answers(), simulate_answers(300), folder)
    # Only a record that is older than the cancelled event has a copy to put back.
    forecaster, answer = hedgerow.ExamForecaster(), {"student": 1, "question": 1, "correct": 1}
    forecaster.learn(answer)
    forecaster.learn(answer, id=1)
    forecaster.cancel(1)
    forecaster.predict(answer)
    study_holdout(read_log(simulate_answers(2000)))


def run_advice(folder: Path) -> None:
    log = pl.DataFrame(np.random.default_rng(0).random((50, 3)), ["a", "b", "outcome"])
    forecast("advice", advice(), log, folder)
    for options in ({}, {"loss": "log"}, {"rule": "aa", "bounds": (0, 1)}):
        hedgerow.aggregate(log[:, :2], log["outcome"], **options)
        merger = hedgerow.Aggregator(**options)
        merger.learn({"a": 0.5}, 1.0, merger.predict({"a": 0.5}))


def run_quotes(folder: Path) -> None:
    BeliefStage().process(decoded("quotes", quotes()))
    hedgerow.dpp.Chain([(100, "put", 4, 5)]).curve([100])


if __name__ == "__main__":
    for job in sys.argv[1:] or DOMAINS:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[f"run_{job}"](Path(scratch))
