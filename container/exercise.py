"""Does a little of everything, so that numba compiles each kernel for the types it will meet."""

import io
import json

import polars as pl
import pyarrow as pa

import hedgerow
from hedgerow.dpp.live.stage import BeliefStage
from hedgerow.engine.decode import decode_json
from hedgerow.options.simulation import Market
from hedgerow.pipelines import Pipeline
from hedgerow.settings import parse_settings
from hedgerow.simulation import simulate_answers, simulate_trades
from hedgerow_services.runtime.records import read_arrow, write_arrow

SETTINGS = [("default", {}), ("paper", {}), ("default", {"rule": "adaptive"})]
SETTINGS += [("paper", {"rule": "fixed-share"})]


def objects(frame: pl.DataFrame) -> list[dict]:
    text = io.BytesIO()
    frame.write_ndjson(text)
    return [json.loads(line) for line in text.getvalue().splitlines()]


def trades() -> list[dict]:
    events = objects(simulate_trades(300))
    last = events[-1]
    on_spot = last | {"forward": None, "spot": last["forward"]}
    return [*events, on_spot, last | {"price": None}, last | {"price": None, "kind": "smile"}]


def answers() -> list[dict]:
    events = objects(simulate_answers(300))
    student, question = {"student": events[0]["student"]}, events[0]["question"]
    chances = student | {"kind": "chances", "questions": [question]}
    return [*events, student | {"question": question}, chances, student | {"kind": "forget"}]


def advice() -> list[dict]:
    given = {"advice": {"a": 0.2, "b": 0.7}}
    delayed = given | {"outcome": 1, "time": 0, "outcome_time": 1}
    settled: list[dict] = [given | {"target": "t"}, {"target": "t", "outcome": 1}]
    return [given | {"outcome": 0}, given, delayed, given | {"outcome": 1, "time": 2}, *settled]


def quotes() -> list[dict]:
    events = objects(Market(0, 1, 11).quotes(1.8e9))
    book = {name: events[0][name] for name in ("underlying", "expiry")}
    return [*events, book | {"kind": "watch", "queries": ["P(S > 100)", "E(S)"]}]


def decoded(kind: str, events: list[dict]) -> pa.RecordBatch:
    records = [json.dumps(event | {"id": number}).encode() for number, event in enumerate(events)]
    return decode_json(kind, records)


def as_deployed(pipeline: Pipeline, batch: pa.RecordBatch) -> None:
    for stage in pipeline.stages:
        records = write_arrow(stage.process(batch).rows)
        batch = pa.concat_batches([read_arrow(value) for _, value in records])
        stage.state.changes()
    pipeline.aggregator.scores()
    pipeline.aggregator.standings()


def main() -> None:
    for kind, events in {"trades": trades(), "answers": answers(), "advice": advice()}.items():
        for preset, values in SETTINGS:
            bounds = {"bounds": "0,1"} if kind == "advice" and preset == "paper" else {}
            settings = parse_settings(preset, values | bounds)
            as_deployed(Pipeline(kind, settings, explain=True), decoded(kind, events))
    BeliefStage().process(decoded("quotes", quotes()))
    for log in (simulate_trades(300), simulate_answers(300)):
        hedgerow.replay(log)


if __name__ == "__main__":
    main()
