"""Real servers and services in processes of their own, on free loopback ports."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from servers import commands
from servers.commands import LOOPBACK

_given = set()


def free_port():
    """Below the ports that clients are given, so it stays free while its server is down."""
    for port in range(20_000 + os.getpid() % 100 * 100, 32_000):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port
    raise OSError("no free port")


def wait_until(condition, seconds=120, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up on {what} after {seconds} s"
        time.sleep(0.2)
    return value


class Process:
    """A command that listens on `port`. It can be stopped and started again."""

    def __init__(self, command, port, log, environment=None):
        self.command, self.port, self.log_file = command, port, log
        self.environment = environment or {}
        self.address = f"{LOOPBACK}:{port}"
        self.child = None

    def start(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HEDGEROW_")}
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as log:
            self.child = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=inherited | self.environment
            )
        return self

    def wait(self, page=None):
        """Wait until it listens, or until the page answers."""

        def is_up():
            assert self.is_running(), f"{self.command} ended:\n{self.log()[-3000:]}"
            return self.get(page) if page else commands.is_listening(self.port)

        wait_until(is_up, 240, self.log_file)
        return self

    def get(self, page):
        """The page's text, or None."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://{self.address}{page}", timeout=60) as reply:
                return reply.read().decode()
        except OSError:
            return None

    def is_running(self):
        return self.child is not None and self.child.poll() is None

    def processor_seconds(self):
        """By Linux's clock for the process, which is finer than the ticks in /proc."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def mebibytes(self, field="VmRSS"):
        """`VmHWM` is the most that was resident since `forget_peak`."""
        return int(self._proc("status").read_text().partition(f"{field}:")[2].split()[0]) / 1024

    def forget_peak(self):
        self._proc("clear_refs").write_text("5")

    def _proc(self, name):
        return Path("/proc", str(self.child.pid), name)

    def signal(self, number):
        self.child.send_signal(number)

    def stop(self):
        """SIGTERM. Gives the exit status."""
        self.signal(signal.SIGTERM)
        return self.child.wait(60)

    def kill(self):
        if self.is_running():
            self.child.kill()
            self.child.wait()

    def log(self):
        return self.log_file.read_text(errors="replace")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def kafka_server(folder, port=None, extra=None):
    port = port or free_port()
    return Process(commands.kafka(folder, port, free_port(), extra), port, folder / "log")


class Cluster(ExitStack):
    """Brokers by their node ids, which keep three copies of everything."""

    def __init__(self, folder, count):
        super().__init__()
        ports = {node: (free_port(), free_port()) for node in range(1, count + 1)}
        voters = ",".join(f"{node}@{LOOPBACK}:{pair[1]}" for node, pair in ports.items())
        shared = {
            "controller.quorum.voters": voters,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "min.insync.replicas": 2,
            "broker.session.timeout.ms": 4000,
        }
        self.brokers, cluster = {}, commands.cluster_id()
        for node, (port, controller) in ports.items():
            home = folder / f"kafka-{node}"
            command = commands.kafka(home, port, controller, shared | {"node.id": node}, cluster)
            self.brokers[node] = self.enter_context(Process(command, port, home / "log"))
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def wait(self):
        def all_have_joined():
            with suppress(KafkaException):
                return len(client.list_topics(timeout=5).brokers) == len(self.brokers)

        client = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        wait_until(all_have_joined, 240, "the cluster")
        return self


def redis_server(folder, port=None, extra=()):
    port = port or free_port()
    return Process(commands.redis(folder, port, extra), port, folder / "log")


def prometheus_server(folder, targets, rules=()):
    """`targets` maps each service's name to its port."""
    port = free_port()
    return Process(commands.prometheus(folder, port, targets, rules, every=1), port, folder / "log")


class Endpoint(socketserver.ThreadingTCPServer):
    """An address that leads each new connection to the port `target`, as a managed Redis's does."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__((LOOPBACK, free_port()), None)
        self.target, self.address = target, f"{LOOPBACK}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection((LOOPBACK, self.target)) as server:
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (server if source is client else client).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
