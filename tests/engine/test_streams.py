"""One stream can be moved or erased while the others go on."""

import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.engine.test_corrections import numbered, restarter
from tests.engine.test_every_family import SETUPS
from tests.engine.test_formats import FORMATS
from tests.stages import logs

from hedgerow.domains import DOMAINS
from hedgerow.engine.state.store import EPOCH
from hedgerow.pipelines import Pipeline


def after(pipeline, events):
    return logs.frame([pipeline.process(logs.batch(pipeline.kind, events)).rows])


def adopt(target, source, stream, **options):
    for ours, theirs in zip(target.stages, source.stages, strict=True):
        ours.adopt(theirs, stream, **options)


@pytest.mark.parametrize("name", SETUPS)
def test_an_adopted_stream_goes_on_and_can_be_corrected_as_at_home(name):
    setup, restart = SETUPS[name], restarter(SETUPS[name])
    stream = DOMAINS[setup["kind"]].stream
    ours, theirs = (
        numbered(setup["kind"], seed, n) for seed, n in ((1, 2 * EPOCH + 3000), (2, 500))
    )
    home, host, undisturbed = (logs.pipeline(**setup) for _ in range(3))
    after(home, ours[:-100])
    after(host, theirs[:-100])
    after(undisturbed, theirs[:-100])
    host = restart(host)
    adopt(host, home, "A")
    host = restart(host)

    ours = [event for event in ours if event[stream] == "A"]
    cancels = [{"kind": "cancel", "id": event["id"], stream: "A"} for event in ours[-300:-290]]
    later = [*ours[-30:-20], *cancels, *ours[-20:]]
    assert "cancel" in after(host, later)["kind"]
    after(home, later)
    ask = [event | {"id": None} for event in ours[-20:]]
    assert_frame_equal(after(host, ask), after(home, ask), check_exact=True)
    others = [event for event in theirs[-100:] if event[stream] == "B"]
    assert_frame_equal(after(host, others), after(undisturbed, others), check_exact=True)


def rows_in(pipeline):
    tables = (table for stage in pipeline.stages for table in stage.state.everything().values())
    return sum(len(table.used()) for table in tables if not table.shared)


@pytest.mark.parametrize("name", SETUPS)
def test_a_reset_stream_leaves_nothing_behind(name):
    pipeline, events = logs.pipeline(**SETUPS[name]), logs.make(SETUPS[name]["kind"], 1)
    first = after(pipeline, events)
    for stage in pipeline.stages:
        stage.reset("A")
        stage.reset("B")
    assert rows_in(pipeline) == 0
    assert_frame_equal(after(pipeline, events), first, check_exact=True)


@pytest.mark.parametrize("name", ["trades-default", "answers-default", "advice-default"])
def test_the_streams_of_format_1_can_be_told_apart(name, tmp_path):
    (tmp_path / "state").write_bytes(gzip.decompress((FORMATS / f"1/{name}.state.gz").read_bytes()))
    old = Pipeline.load(tmp_path / "state", name.partition("-")[0], None)
    for stage in old.stages:
        stage.reset("A")
        stage.reset("B")
    assert rows_in(old) == 0


def test_other_settings_keep_what_still_applies():
    events = [event | {"course": "A"} for event in numbered("answers", 1, 400)]
    before, same_rule = logs.pipeline("answers"), logs.pipeline("answers", counts="tag")
    other_rule = logs.pipeline("answers", rule="adaptive")
    after(before, events[:-1])
    for pipeline in (same_rule, other_rule):
        adopt(pipeline, before, "A", same_settings=False)
    assert (
        pl.DataFrame(same_rule.aggregator.weights()).height == before.aggregator.weights().num_rows
    )
    assert other_rule.aggregator.weights().num_rows == 0
    means = [after(p, events[-1:])["baseline:student mean"][0] for p in (before, other_rule)]
    assert means[0] == means[1] != 0.5
    cancel = logs.batch("answers", [{"kind": "cancel", "id": events[-5]["id"], "course": "A"}])
    assert same_rule.process(cancel).rejects["reason"].to_pylist() == ["unknown id"]
