"""Every query of every dashboard, against the Prometheus of `make up`."""

import json
import math
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from monitoring.catalogue import FOLDER
from servers import stack as layout
from servers.commands import LOOPBACK, ROOT, is_listening
from tests.deployment.hosting import ask_gateway, query, wait_for_the_feed
from tests.deployment.manifests import objects, output_of
from tests.services.processes import Process, wait_until

import hedgerow
from hedgerow.simulation import simulate_answers, simulate_trades

HEDGEROW = [sys.executable, "-m", "hedgerow_services"]
BOARDS = {file.stem: json.loads(file.read_text()) for file in sorted(FOLDER.iterdir())}
PORTS = layout.SERVER_PORTS | layout.SERVICE_PORTS | {"feed": 9105}
REPLAY_SECONDS = 15
MIXERS = {"gate", "quoted", "tracer"}


class Stack(ExitStack):
    """`make up` on ports of its own, with the simulated feed beside it."""

    def up(self):
        # Not pytest's folder, whose path can be too long for supervisord's socket.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.offset = next(
            offset
            for offset in range(3000, 10_000, 500)
            if not any(is_listening(port + offset) for port in PORTS.values())
        )
        ours = {k: v for k, v in os.environ.items() if not k.startswith("HEDGEROW_")}
        ours |= {"STACK_DIR": str(self.folder), "STACK_PORT_OFFSET": str(self.offset)}
        make = [sys.executable, "-m", "servers.stack"]
        self.callback(output_of, *make, "down", env=ours, cwd=ROOT)
        output_of(*make, "up", env=ours | {"HEDGEROW_PARTITIONS": "2"}, cwd=ROOT)
        self.kafka = f"{LOOPBACK}:{PORTS['kafka'] + self.offset}"
        self.prometheus = self.server("prometheus")
        self.run("feed", "feed", "simulated").wait("/ready")
        # A service that was still compiling would take a whole replay between two scrapes.
        wait_for_the_feed(self.prometheus)
        ask_gateway(self.server("gateway"))
        return self

    def server(self, name):
        return Process(None, PORTS[name] + self.offset, None)

    def run(self, name, *arguments):
        port = PORTS["feed"] + self.offset
        variables = {"HEDGEROW_KAFKA": self.kafka, "HEDGEROW_PORT": str(port)}
        log = self.folder / f"{name}.log"
        return self.enter_context(Process([*HEDGEROW, *arguments], port, log, variables))


@pytest.fixture(scope="module")
def stack():
    with Stack() as stack:
        yield stack.up()


@pytest.fixture(scope="module")
def replays(stack):
    """A replay of each kind, slow enough for Prometheus to see it move, and its file."""
    answers = simulate_answers(3000)
    advice = answers.select("time", outcome="correct", doubter=0.3, believer=0.8)
    logs = {"trades": simulate_trades(3000, seed=5), "answers": answers, "advice": advice}
    started = {}
    for kind, log in logs.items():
        file = stack.folder / f"{kind}.parquet"
        log.write_parquet(file)
        speed = (log["time"].max() - log["time"].min()).total_seconds() / REPLAY_SECONDS
        options = ["--kafka", stack.kafka, "--speed", str(speed)]
        started[kind] = stack.run(kind, "replay", file, *options), file
    return started


def filled(text, variables):
    """As Grafana fills in variables. $__rate_interval is at least four scrapes."""
    return re.sub(r"\$(\w+)", lambda name: ({"__rate_interval": "20s"} | variables)[name[1]], text)


def choose(prometheus, board, **chosen):
    """What the board's menus start on, unless chosen."""
    for menu in board["templating"]["list"]:
        if menu["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", menu["query"]).groups()
            series = filled(series, chosen)
            found = wait_until(lambda series=series: query(prometheus, series), 120, series)
            chosen.setdefault(label, min(labels[label] for labels, _ in found))
    return chosen


def wait_for_data(prometheus, expression):
    def numbers():
        return [labels for labels, value in query(prometheus, expression) if math.isfinite(value)]

    return wait_until(numbers, 60, expression)


def check_panels(prometheus, board, variables):
    for panel in board["panels"]:
        for target in panel["targets"]:
            found = wait_for_data(prometheus, filled(target["expr"], variables))
            # A quiet panel has only the line called "none".
            if "none" not in found[0].values():
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= found[0].keys()


@pytest.mark.parametrize("kind", ["trades", "answers", "advice"])
def test_every_query_shows_a_replay(stack, replays, kind):
    board = BOARDS[f"hedgerow-{kind}"]
    check_panels(stack.prometheus, board, choose(stack.prometheus, board, run="replay"))


@pytest.mark.parametrize("kind", ["trades", "answers", "advice"])
def test_the_regret_shown_is_the_replays(stack, replays, kind):
    process, file = replays[kind]
    assert process.child.wait(240) == 0, process.log()
    standings = hedgerow.replay(file).pipeline.aggregator.standings().to_pylist()
    board = BOARDS[f"hedgerow-{kind}"]
    variables = choose(stack.prometheus, board, run="replay")
    (panel,) = (each for each in board["panels"] if each["title"] == "Regret against its bound")

    def shown(target):
        series = query(stack.prometheus, filled(target["expr"], variables))
        return {labels["family"]: value for labels, value in series}

    for target, column in zip(panel["targets"], ("regret", "bound"), strict=True):
        expected = pytest.approx({row["family"]: row[column] for row in standings}, rel=1e-12)
        wait_until(lambda t=target, e=expected: shown(t) == e, 30, f"the {column} {expected}")


@pytest.mark.parametrize(("kind", "part"), [("trades", "smile fair"), ("answers", "ability")])
def test_the_weights_shown_are_passed_down_and_sum_to_one(stack, replays, kind, part):
    process, file = replays[kind]
    assert process.child.wait(240) == 0
    *_, pool, aggregator = hedgerow.replay(file).pipeline.stages
    weights = {row["family"]: row["weight"] for row in aggregator.standings().to_pylist()}
    mixed = sum(weights.get(mixer, 0) for mixer in MIXERS)
    (share,) = (family.shares.by_part()[1][part] for family in pool.families if family.shares)
    expected = mixed * share.mean()
    assert expected > 0
    board = BOARDS[f"hedgerow-{kind}"]
    variables = choose(stack.prometheus, board, run="replay")
    (panel,) = (each for each in board["panels"] if each["title"] == "Weights")

    def shown():
        found = (query(stack.prometheus, filled(t["expr"], variables)) for t in panel["targets"])
        return {name: value for series in found for by, value in series for name in by.values()}

    wait_until(lambda: sum(shown().values()) == pytest.approx(1), 30, "weights that sum to 1")
    wait_until(lambda: shown()[part] == pytest.approx(expected), 30, f"a weight of {expected}")
    assert not shown().keys() & MIXERS


@pytest.mark.parametrize("name", BOARDS)
def test_every_query_shows_the_simulated_feed_with_no_choice_made(stack, name):
    variables = choose(stack.prometheus, BOARDS[name])
    assert variables.get("run", "live") == "live"
    check_panels(stack.prometheus, BOARDS[name], variables)


def test_the_alerts_are_loaded_and_read_metrics_that_exist(stack):
    (group,) = json.loads(stack.prometheus.get("/api/v1/rules"))["data"]["groups"]
    written = yaml.safe_load((ROOT / "monitoring" / "alerts.yml").read_text())["groups"][0]["rules"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(written)
    for rule in written:
        for series in re.findall(r"hedgerow[_:]\w+(?:{.*?})?", rule["expr"]):
            wait_for_data(stack.prometheus, series)


def test_each_autoscaling_query_gives_one_number(stack):
    for scaler in objects("autoscaled", "ScaledObject").values():
        for trigger in scaler["spec"]["triggers"]:
            assert wait_for_data(stack.prometheus, trigger["metadata"]["query"]) == [{}]
