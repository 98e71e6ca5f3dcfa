"""`make up` and `make down`: the servers and the services, under supervisord.

STACK_DIR moves the data and logs, and STACK_PORT_OFFSET is added to every port, so that several
stacks can run side by side. HEDGEROW_* variables reach the services.
"""

import configparser
import os
import shlex
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from servers import commands
from servers.commands import LOOPBACK

FOLDER = Path(os.environ.get("STACK_DIR", commands.HOME / "stack")).resolve()
OFFSET = int(os.environ.get("STACK_PORT_OFFSET", 0))
SETTINGS = FOLDER / "supervisord.conf"
PID_FILE = FOLDER / "supervisord.pid"

SERVER_PORTS = {"kafka": 9092, "controller": 9093, "redis": 6379, "prometheus": 9090}
SERVICE_PORTS = {"iv": 9101, "expert-pool": 9102, "aggregator": 9103, "dpp": 9104, "gateway": 8080}
PORTS = {name: port + OFFSET for name, port in (SERVER_PORTS | SERVICE_PORTS).items()}
# A feed is scraped, but started by hand: it would put its own streams in the topics.
FEED_PORT = 9105 + OFFSET
ALERT_RULES = [commands.ROOT / "monitoring" / "alerts.yml"]
HEDGEROW = [sys.executable, "-m", "hedgerow_services"]


def programs() -> dict[str, list[str]]:
    """What runs, in the order in which it starts. It stops in the reverse order."""
    scraped = {name: PORTS[name] for name in SERVICE_PORTS}
    servers = {
        "kafka": commands.kafka(FOLDER / "kafka", PORTS["kafka"], PORTS["controller"]),
        "redis": commands.redis(FOLDER / "redis", PORTS["redis"]),
        "prometheus": commands.prometheus(
            FOLDER / "prometheus", PORTS["prometheus"], scraped | {"feed": FEED_PORT}, ALERT_RULES
        ),
    }
    return servers | {
        name: [*HEDGEROW, "serve", name, "--port", str(port)] for name, port in scraped.items()
    }


def up() -> None:
    if not is_running():
        for name, port in PORTS.items():
            if commands.is_listening(port):
                sys.exit(f"port {port} ({name}) is taken: free it, or set STACK_PORT_OFFSET=10000")
        write_settings()
        addresses = {
            "HEDGEROW_KAFKA": f"{LOOPBACK}:{PORTS['kafka']}",
            "HEDGEROW_REDIS": f"{LOOPBACK}:{PORTS['redis']}",
        }
        supervisord = [sys.executable, "-m", "supervisor.supervisord", "-c", SETTINGS]
        subprocess.run(supervisord, check=True, env=os.environ | addresses)
    for name in SERVICE_PORTS:
        wait_until_ready(name)
    commands.wait_for_port(PORTS["prometheus"])
    for name, port in PORTS.items():
        print(f"{name:12} {LOOPBACK}:{port}")
    print(f"{'logs':12} {FOLDER / 'logs'}")


def down() -> None:
    if is_running():
        subprocess.run(supervisorctl("shutdown"), check=True)
        while PID_FILE.exists():
            time.sleep(0.2)


def supervisorctl(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "supervisor.supervisorctl", "-c", str(SETTINGS), *arguments]


def is_running() -> bool:
    return subprocess.run(supervisorctl("pid"), capture_output=True).returncode == 0


def write_settings() -> None:
    logs = FOLDER / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    settings = configparser.RawConfigParser()
    settings["supervisord"] = {"logfile": f"{logs}/supervisord.log", "pidfile": str(PID_FILE)}
    settings["unix_http_server"] = {"file": f"{FOLDER}/control"}
    settings["supervisorctl"] = {"serverurl": f"unix://{FOLDER}/control"}
    settings["rpcinterface:supervisor"] = {
        "supervisor.rpcinterface_factory": "supervisor.rpcinterface:make_main_rpcinterface"
    }
    for priority, (name, command) in enumerate(programs().items()):
        settings[f"program:{name}"] = {
            "command": shlex.join(command).replace("%", "%%"),
            "priority": str(priority),
            "autorestart": "true",
            "stopwaitsecs": "30",
            "redirect_stderr": "true",
            "stdout_logfile": f"{logs}/{name}.log",
        }
    with SETTINGS.open("w") as file:
        settings.write(file)


def wait_until_ready(name: str, seconds: float = 180) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            direct.open(f"http://{LOOPBACK}:{PORTS[name]}/ready", timeout=5).close()
            return
        except OSError:
            time.sleep(0.3)
    sys.exit(f"{name} is not ready after {seconds} s: see {FOLDER / 'logs' / name}.log")


if __name__ == "__main__":
    {"up": up, "down": down}[sys.argv[1]]()
