"""Compose's and kustomize's own reading of the files. Neither needs an engine or a cluster."""

import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import yaml
from servers.commands import ROOT, tool

SECRETS = {"token": "a-token-for-these-tests", "redis-password": "r", "grafana-password": "g"}
COMPOSE_VARIABLES = {
    "HEDGEROW_TOKEN": SECRETS["token"],
    "GRAFANA_PASSWORD": SECRETS["grafana-password"],
}
SERVICES = ("iv", "expert-pool", "aggregator", "dpp", "gateway", "feed")


class Container(NamedTuple):
    """What a container is started with, under either system."""

    image: str
    arguments: list[str]
    environment: dict[str, str]
    files: dict[str, str]
    """The text of each mounted file, by its path in the container."""
    volumes: list[str]
    """Where data outlives the container."""
    check: list[str]
    """The command of its health check."""
    pages: list[tuple[int, str]]
    """The port and path of each HTTP probe."""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def compose_config(variables):
    command = [tool("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=variables)


@cache
def compose():
    done = compose_config(COMPOSE_VARIABLES)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@cache
def built(overlay):
    return output_of(tool("kustomize"), "build", ROOT / "k8s" / overlay)


@cache
def objects(overlay, *kinds):
    """By name."""
    found = yaml.load_all(built(overlay), yaml.CSafeLoader)
    return {each["metadata"]["name"]: each for each in found if each["kind"] in kinds}


def pods(overlay):
    owners = objects(overlay, "Deployment", "StatefulSet")
    return {name: owner["spec"]["template"] for name, owner in owners.items()}


def compose_containers():
    return {name: _from_compose(service) for name, service in compose().items()}


def kubernetes_containers(overlay="standalone"):
    maps = {name: each["data"] for name, each in objects(overlay, "ConfigMap").items()}
    return {name: _from_pod(pod["spec"], maps) for name, pod in pods(overlay).items()}


SYSTEMS = {"compose": compose_containers, "kubernetes": kubernetes_containers}


def _from_compose(service):
    files, volumes = {}, []
    for mount in service.get("volumes", ()):
        source, target = Path(mount["source"]), mount["target"]
        if mount["type"] == "volume":
            volumes.append(target)
        elif source.is_dir():
            files |= {f"{target}/{file.name}": file.read_text() for file in source.iterdir()}
        else:
            files[target] = source.read_text()
    arguments, environment = service["command"] or [], service.get("environment", {})
    check = service["healthcheck"]["test"][1:]
    return Container(service["image"], arguments, environment, files, volumes, check, [])


def _from_pod(pod, maps):
    (container,) = pod["containers"]
    environment = _environment(container, maps)
    arguments = [
        re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], argument)
        for argument in container.get("args", ())
    ]
    files, volumes = {}, []
    declared = {volume["name"]: volume for volume in pod.get("volumes", ())}
    for mount in container["volumeMounts"]:
        if mount["name"] not in declared:
            volumes.append(mount["mountPath"])
        elif source := declared[mount["name"]].get("configMap"):
            files |= {f"{mount['mountPath']}/{k}": text for k, text in maps[source["name"]].items()}
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    probes = [value.get("httpGet") for key, value in container.items() if key.endswith("Probe")]
    pages = [(ports[probe["port"]], probe["path"]) for probe in probes if probe]
    return Container(container["image"], arguments, environment, files, volumes, [], pages)


def _environment(container, maps):
    found = {}
    for source in container.get("envFrom", ()):
        found |= maps[source["configMapRef"]["name"]]
    for variable in container.get("env", ()):
        if "value" in variable:
            found[variable["name"]] = variable["value"]
            continue
        secret = variable["valueFrom"]["secretKeyRef"]
        if secret["key"] in SECRETS or not secret.get("optional"):
            found[variable["name"]] = SECRETS[secret["key"]]
    return found
