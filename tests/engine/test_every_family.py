"""The checks that every stage and every family of experts must pass.

They compare each stage's whole output, which holds each expert's advice, bit for bit.
"""

import importlib
import pkgutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.stages import logs

import hedgerow.exams.experts
import hedgerow.options.experts
from hedgerow.domains import DOMAINS
from hedgerow.family import Family

SETUPS = {
    "trades": {"kind": "trades"},
    "trades, paper": {"kind": "trades", "preset": "paper"},
    "answers": {"kind": "answers"},
    "answers, paper": {"kind": "answers", "preset": "paper", "counts": "student,question,tag"},
    "advice": {"kind": "advice", "patience": 25},
    "advice, quantiles": {"kind": "advice", "quantiles": "0.1,0.5,0.9"},
    "advice, algorithm": {"kind": "advice", "bounds": (0, 1), "rule": "fixed-share"},
}


@pytest.fixture(params=[(name, seed) for name in SETUPS for seed in (1, 2)], ids=str)
def case(request):
    name, seed = request.param
    return SETUPS[name], logs.make(SETUPS[name]["kind"], seed), np.random.default_rng(seed)


def outputs(setup, events, cuts=(), between=lambda pipeline: pipeline):
    """Each stage's rows, and then the rejects."""
    pipeline, whole = logs.pipeline(**setup), logs.batch(setup["kind"], events)
    collected = [[] for _ in range(len(pipeline.stages) + 1)]
    for start, end in zip([0, *cuts], [*cuts, len(events)], strict=True):
        rows = whole[start:end]
        for stage, kept in zip(pipeline.stages, collected, strict=False):
            rows, rejects = stage.process(rows)
            kept.append(rows)
            collected[-1].append(rejects)
        pipeline = between(pipeline)
    return [logs.frame(batches) for batches in collected], pipeline


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert_frame_equal(ours, theirs, check_exact=True)


def contents(store):
    """Each table's records by key, whatever rows they are in."""
    found = {}
    for name, table in store.tables.items():
        rows = table.used()
        fields = [field for field in table.dtype.names if field not in table.links]
        pairs = zip(table.keys[rows].tolist(), table.records[fields][rows].tolist(), strict=True)
        found[name] = sorted(map(repr, pairs))
    return found


def only(frames, rows):
    """The outputs for these rows, numbered as if they had been the whole log."""
    numbers = {int(row): number for number, row in enumerate(rows)}
    kept = [frame.filter(pl.col("row").is_in(list(numbers))) for frame in frames]
    return [frame.with_columns(pl.col("row").replace(numbers)) for frame in kept]


def test_every_family_is_in_a_setup():
    for package in (hedgerow.options.experts, hedgerow.exams.experts):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    families = {f for f in Family.__subclasses__() if ".experts" in f.__module__}
    families = {family for family in families if family.__module__.startswith("hedgerow.")}
    stages = [stage for setup in SETUPS.values() for stage in logs.pipeline(**setup).stages]
    assert families <= {type(step) for stage in stages for step in stage.steps}


def test_one_loop_gives_what_the_stages_give_apart(case):
    setup, events, _ = case
    rows, rejects = logs.pipeline(**setup).process(logs.batch(setup["kind"], events))
    assert_same([logs.frame([rows]), logs.frame([rejects])], outputs(setup, events)[0][-2:])


def test_batch_cuts_change_nothing(case):
    setup, events, random = case
    whole, at_once = outputs(setup, events)
    pieces, in_pieces = outputs(setup, events, sorted(random.integers(0, len(events), 60)))
    assert_same(whole, pieces)
    assert len(whole[-2]) > 200
    assert len(whole[-1]) > 0
    scores = [p.aggregator.scores() for p in (at_once, in_pieces)]
    totals = [dict(zip(s.streams.to_pylist(), map(bytes, s.sums), strict=True)) for s in scores]
    assert totals[0] == totals[1]
    weights = [
        pl.DataFrame(p.aggregator.weights()).sort("stream", "expert") for p in (at_once, in_pieces)
    ]
    assert_frame_equal(*weights)


def test_restoring_from_checkpoints_changes_nothing(case):
    setup, events, random = case
    stored = [{} for _ in logs.pipeline(**setup).stages]

    def restart(old):
        new = logs.pipeline(**setup)
        for parts, before, after in zip(stored, old.stages, new.stages, strict=True):
            parts.update(before.state.changes())
            kept = {name: part for name, part in parts.items() if part}
            assert kept == before.state.snapshot()
            after.state.restore(kept)
        return new

    cuts = sorted(random.integers(0, len(events), 25))
    assert_same(outputs(setup, events)[0], outputs(setup, events, cuts, restart)[0])


def test_no_advice_sees_its_own_outcome_or_a_later_one(case):
    setup, events, random = case
    before, _ = outputs(setup, events)
    names = logs.OUTCOMES[setup["kind"]]
    for first in random.choice(before[-2]["row"], 6):
        later = [
            event | {name: 0.99 * event[name] + 0.007 for name in names if name in event}
            for event in events[first:]
        ]
        after, _ = outputs(setup, events[:first] + later)
        revealing = pl.exclude("outcome", "loss", "price", "flagged", "^severity_.*$")
        assert_same(
            *(
                [f.filter(pl.col("row") <= first).select(revealing) for f in fs]
                for fs in (before, after)
            )
        )


def test_asks_change_nothing(case):
    setup, events, random = case
    hidden = dict.fromkeys([*logs.OUTCOMES[setup["kind"]], "kind", "target"])
    wide = {"trades": "smile", "answers": "chances", "advice": None}[setup["kind"]]
    mixed, rows = [], []
    for event in events:
        ask = event | hidden
        stranger = {"strike": 99.5, "student": "new", "question": "new", "advice": {"new": 0.5}}
        asks = [ask, ask | stranger, ask | {"kind": wide, "questions": ["q1", "new"]}]
        mixed += [ask for ask in asks if random.random() < 0.15]
        rows.append(len(mixed))
        mixed.append(event)
    plain, asked = outputs(setup, events), outputs(setup, mixed)
    assert_same(plain[0], only(asked[0], rows))
    for before, after in zip(plain[1].stages, asked[1].stages, strict=True):
        assert contents(before.state) == contents(after.state)


def test_an_ask_gets_the_forecast_that_its_event_would(case):
    setup, events, _ = case
    forecasts = outputs(setup, events)[0][-2].filter(pl.col("loss").is_not_null())
    for row, forecast in forecasts.select("row", "forecast").sample(12, seed=1).rows():
        # A venue's volatility is on the forward that it gives, but an ask may take parity's.
        if "target" not in events[row] and not {"iv", "forward"} <= events[row].keys():
            ask = events[row] | dict.fromkeys(logs.OUTCOMES[setup["kind"]])
            assert outputs(setup, [*events[:row], ask])[0][-2]["forecast"][-1] == forecast


def test_streams_do_not_affect_each_other(case):
    setup, events, _ = case
    rows = [row for row, e in enumerate(events) if e[DOMAINS[setup["kind"]].stream] == "A"]
    alone, _ = outputs(setup, [events[row] for row in rows])
    assert_same(alone, only(outputs(setup, events)[0], rows))


def test_regret_stays_within_its_bound(case):
    setup, events, _ = case
    weights = pl.DataFrame(outputs(setup, events)[1].aggregator.weights())
    assert (weights["regret"] <= weights["bound"] + 1e-9).all()
    assert weights["expert"].n_unique() >= weights.group_by("stream").len()["len"].max()
    np.testing.assert_allclose(weights.group_by("stream").agg(pl.sum("weight"))["weight"], 1)
