"""Each function sets up one server's folder, and gives the command that runs the server."""

import base64
import json
import socket
import subprocess
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

ROOT = Path(__file__).parents[1]
HOME = ROOT / ".servers"
LOOPBACK = "127.0.0.1"

JVM_OPTIONS = [
    "-Xms256m",
    "-Xmx768m",
    "-XX:+UseParallelGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]


def tool(name: str) -> str:
    """The path of a program that `make servers` has fetched."""
    path = HOME / "bin" / name
    if not path.exists():
        raise FileNotFoundError(f"{name} has not been fetched: run `make servers checkers`")
    return str(path)


def kafka(
    folder: Path,
    port: int,
    controller_port: int,
    extra: Mapping[str, object] | None = None,
    cluster: str | None = None,
) -> list[str]:
    """One broker that is its own KRaft controller. `extra` overrides its properties."""
    properties = {
        "node.id": 1,
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
        "log.dirs": folder / "data",
        **(extra or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder / "server.properties"
    common = (ROOT / "servers" / "kafka.properties").read_text()
    settings.write_text(common + "".join(f"{k}={v}\n" for k, v in properties.items()))
    java = [tool("java"), *JVM_OPTIONS, "-cp", f"{HOME}/kafka/*"]
    if not (folder / "data" / "meta.properties").exists():
        arguments = ["format", f"--cluster-id={cluster or cluster_id()}", f"--config={settings}"]
        subprocess.run(
            [*java, "kafka.tools.StorageTool", *arguments], check=True, stdout=subprocess.DEVNULL
        )
    return [*java, "kafka.Kafka", str(settings)]


def cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def redis(folder: Path, port: int, extra: Iterable[str] = ()) -> list[str]:
    """Redis with an append-only file."""
    folder.mkdir(parents=True, exist_ok=True)
    options = ["--bind", LOOPBACK, "--port", str(port), "--dir", str(folder), "--appendonly", "yes"]
    return [tool("redis-server"), *options, "--save", "", *extra]


def prometheus(
    folder: Path, port: int, targets: Mapping[str, int], rules: Iterable[Path] = (), every: int = 5
) -> list[str]:
    """Prometheus, which scrapes each service's port as the job `hedgerow`, labelled `service`."""
    folder.mkdir(parents=True, exist_ok=True)
    services = [
        {"targets": [f"{LOOPBACK}:{target}"], "labels": {"service": name}}
        for name, target in targets.items()
    ]
    settings = {
        "global": {"scrape_interval": f"{every}s", "evaluation_interval": f"{every}s"},
        "rule_files": [str(path) for path in rules],
        "scrape_configs": [{"job_name": "hedgerow", "static_configs": services}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings, indent=2))
    return [
        tool("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_for_port(port: int, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not is_listening(port):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing listens on port {port} after {seconds} s")
        time.sleep(0.1)
