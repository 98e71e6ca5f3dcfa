"""Starts containers' commands as local processes: on loopback, on free ports, under a folder."""

import json
import re
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import yaml
from servers.commands import HOME, JVM_OPTIONS, LOOPBACK, tool
from tests.deployment.manifests import SECRETS, SERVICES, output_of
from tests.services.processes import Process, free_port, wait_until

PORTS = (6379, 8080, 9090, 9092, 9093, 9094, 9101, 9102, 9103, 9104, 9105)


class Host(ExitStack):
    """`hedgerow` is the command that stands for the image's entry point."""

    def __init__(self, containers, folder, hedgerow=None, environment=None):
        super().__init__()
        self.containers, self.folder, self.processes = containers, folder, {}
        self._hedgerow = hedgerow or [Path(sys.executable).with_name("hedgerow")]
        self._environment = environment or {}
        self.ports = {port: free_port() for port in PORTS}

    def start(self):
        servers = [self._kafka(), self._redis()]
        for server in servers:
            server.wait()
        services = [self._service(name) for name in SERVICES]
        self._prometheus().wait("/-/ready")
        for service in services:
            service.wait("/ready")
        return self

    def local(self, text):
        """The text, with containers' addresses and paths moved to this machine."""
        text = re.sub(r"\b(kafka|redis)(?=:\d)|\b0\.0\.0\.0\b", LOOPBACK, text)
        text = re.sub(r"\b\d{4}\b", lambda port: str(self.ports.get(int(port[0]), port[0])), text)
        return re.sub(r"(^|(?<=[= ]))(?=/(etc|var|prometheus)\b)", str(self.folder), text)

    def environment(self, name):
        given = self.containers[name].environment
        return self._environment | {key: self.local(value) for key, value in given.items()}

    def _run(self, name, program, port, more=()):
        command = [*program, *map(self.local, self.containers[name].arguments), *more]
        log = self.folder / f"{name}.log"
        process = Process(command, self.ports[port], log, self.environment(name))
        self.processes[name] = self.enter_context(process)
        return process

    def _service(self, name):
        port = int(self.containers[name].environment["HEDGEROW_PORT"])
        return self._run(name, self._hedgerow, port)

    def _kafka(self):
        """The image's start script calls the same class to turn variables into properties."""
        java = [tool("java"), *JVM_OPTIONS, "-cp", f"{HOME}/kafka/*"]
        folder = self.folder / "kafka-settings"
        folder.mkdir(parents=True)
        folders = ["-D", self.folder, "-M", self.folder, "-F", folder]
        wrapper = [*java, "kafka.docker.KafkaDockerWrapper", "setup", *folders]
        output_of(*wrapper, env=self.environment("kafka"))
        return self._run("kafka", [*java, "kafka.Kafka", folder / "server.properties"], 9092)

    def _redis(self):
        place = ["--bind", LOOPBACK, "--port", str(self.ports[6379]), "--dir", self.folder]
        return self._run("redis", ["env", f"PATH={HOME}/bin"], 6379, place)

    def _prometheus(self):
        for path, text in self.containers["prometheus"].files.items():
            file = Path(self.local(path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.local(text))
        file = self.folder / "etc/prometheus/prometheus.yml"
        output_of(tool("promtool"), "check", "config", file)
        file.write_text(yaml.safe_dump(_without_lookups(yaml.safe_load(file.read_text()))))
        listen = f"--web.listen-address={LOOPBACK}:{self.ports[9090]}"
        return self._run("prometheus", [tool("prometheus")], 9090, [listen])


def _without_lookups(settings):
    """Each name is replaced by the target that looking it up would give."""
    (job,) = settings["scrape_configs"]
    job["static_configs"] = [
        {"targets": [f"{LOOPBACK}:{each['port']}"], "labels": {"__meta_dns_name": name}}
        for each in job.pop("dns_sd_configs")
        for name in each["names"]
    ]
    return settings


def query(prometheus, expression):
    """The labels and the value of each series."""
    reply = prometheus.get(f"/api/v1/query?{urllib.parse.urlencode({'query': expression})}")
    assert reply, f"Prometheus refuses {expression}"
    series = json.loads(reply)["data"]["result"]
    return [(each["metric"], float(each["value"][1])) for each in series]


def ask_gateway(gateway):
    headers = {"Authorization": f"Bearer {SECRETS['token']}", "Content-Type": "application/json"}
    ask = json.dumps({"student": "s", "question": "q"}).encode()
    request = urllib.request.Request(f"http://{gateway.address}/v1/answers/forecast", ask, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def wait_for_the_feed(prometheus):
    """Until its events have passed through every service."""
    wanted = {"vol-advice", "exam-advice", "advice", "quotes"}

    def busy():
        return {labels["topic"] for labels, _ in query(prometheus, "hedgerow_events_total > 0")}

    wait_until(lambda: busy() >= wanted, 240, "the feed's events")
