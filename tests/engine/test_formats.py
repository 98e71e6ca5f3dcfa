"""State that an earlier release stored opens whole.

`formats/<version>` holds files of each format, which are never made again. After raising `FORMAT`,
add the new ones with `python -m tests.engine.test_formats`.
"""

import gzip
import json
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from tests.stages import logs

from hedgerow.domains import DOMAINS
from hedgerow.engine.state.file import FORMAT
from hedgerow.pipelines import Pipeline

FORMATS = Path(__file__).parent / "formats"
SETUPS = [("trades", "default"), ("trades", "paper"), ("answers", "default"), ("answers", "paper")]
SETUPS += [("advice", "default")]


def contents(pipeline):
    scores = pipeline.aggregator.scores()
    totals = map(list, scores.sums[["scored", "loss"]].tolist())
    return {
        "totals": dict(zip(scores.streams.to_pylist(), totals, strict=True)),
        "experts": pipeline.aggregator.weights().num_rows,
    }


@pytest.mark.parametrize(
    "stored", sorted(FORMATS.glob("*/*.gz")), ids=lambda p: f"{p.parent.name} {p.name}"
)
def test_a_stored_file_opens_whole_and_goes_on(stored, tmp_path):
    name = stored.name.removesuffix(".state.gz")
    kind = name.partition("-")[0]
    (tmp_path / "state").write_bytes(gzip.decompress(stored.read_bytes()))
    pipeline = Pipeline.load(tmp_path / "state", kind, None)
    assert contents(pipeline) == json.loads((stored.parent / "contents.json").read_text())[name]
    assert len(pipeline.process(logs.batch(kind, logs.make(kind, seed=9, count=40))).rows) > 0


@pytest.mark.parametrize("kind", ["trades", "answers", "advice"])
def test_format_1_still_knows_its_ids_tags_and_pending_advice(kind, tmp_path):
    stored = FORMATS / "1" / f"{kind}-default.state.gz"
    (tmp_path / "state").write_bytes(gzip.decompress(stored.read_bytes()))
    old, new = Pipeline.load(tmp_path / "state", kind, None), logs.pipeline(kind)
    learned = logs.make(kind, seed=0, count=logs.STORED)
    new.process(logs.batch(kind, learned))
    later = [event for event in learned if "id" in event] + logs.make(kind, seed=0, count=90)[40:]
    later += [{"kind": "chances", "course": "A", "student": "s1", "questions": ["q1", "q2"]}]
    ours, theirs = (pipeline.process(logs.batch(kind, later)) for pipeline in (old, new))
    assert "repeated id" in ours.rejects["reason"].to_pylist()
    assert ours.rejects["row"] == theirs.rejects["row"]
    if kind == "answers":
        tags = ([s["tag"] for s in each.rows["strengths"][-1].as_py()] for each in (ours, theirs))
        assert next(tags) == next(tags) != []
    if kind == "advice":
        assert ours.rows["baseline:average"] == theirs.rows["baseline:average"]
        steps = (
            p.aggregator.weights().sort_by([("stream", "ascending"), ("expert", "ascending")])
            for p in (old, new)
        )
        assert next(steps)["steps"] == next(steps)["steps"]


@pytest.mark.parametrize(
    "stored", sorted(FORMATS.glob("*/*default*.gz")), ids=lambda p: f"{p.parent.name} {p.name}"
)
def test_stored_streams_move_whole_and_can_be_corrected(stored, tmp_path):
    kind = stored.name.partition("-")[0]
    (tmp_path / "state").write_bytes(gzip.decompress(stored.read_bytes()))
    old = Pipeline.load(tmp_path / "state", kind, None)
    new, stream = Pipeline(kind, old.settings), DOMAINS[kind].stream
    for theirs, ours in zip(old.stages, new.stages, strict=True):
        ours.adopt(theirs, "A", "B")
    later = logs.make(kind, seed=0, count=90)[logs.STORED :]
    if stored.parent.name != "1":
        learned = logs.batch(kind, logs.make(kind, seed=0, count=logs.STORED))
        scored = logs.frame([logs.pipeline(kind).process(learned).rows]).drop_nulls(["id", "loss"])
        later.insert(0, {"kind": "cancel", "id": scored["id"][-1], stream: scored[stream][-1]})
    ours, theirs = (logs.frame([p.process(logs.batch(kind, later)).rows]) for p in (new, old))
    assert_frame_equal(ours, theirs, check_exact=True)
    assert ("cancel" in ours["kind"]) == (stored.parent.name != "1")


if __name__ == "__main__":
    folder, held = FORMATS / str(FORMAT), {}
    folder.mkdir(parents=True)
    for kind, preset in SETUPS:
        pipeline, path = logs.pipeline(kind, preset), folder / f"{kind}-{preset}.state.gz"
        pipeline.process(logs.batch(kind, logs.make(kind, seed=0, count=logs.STORED)))
        pipeline.save(path)
        path.write_bytes(gzip.compress(path.read_bytes(), mtime=0))
        held[f"{kind}-{preset}"] = contents(pipeline)
    (folder / "contents.json").write_text(json.dumps(held, indent=1) + "\n")
