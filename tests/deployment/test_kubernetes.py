import sys
from pathlib import Path

import pytest
from tests.deployment.manifests import SERVICES, built, objects, output_of, pods

from hedgerow_services.runtime.topics import topics

OVERLAYS = ("base", "standalone", "autoscaled")
each_overlay = pytest.mark.parametrize("overlay", OVERLAYS)


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items()


def selected(overlay, selector):
    return [n for n, pod in pods(overlay).items() if selects(selector, pod["metadata"]["labels"])]


def test_every_object_but_kedas_is_valid(tmp_path):
    for overlay in OVERLAYS:
        (tmp_path / f"{overlay}.yaml").write_text(built(overlay))
    validate = Path(sys.executable).with_name("kubernetes-validate")
    lines = output_of(validate, "--strict", *tmp_path.iterdir()).splitlines()
    passed = [line for line in lines if line.startswith("INFO")]
    documents = [text for overlay in OVERLAYS for text in built(overlay).split("\n---\n")]
    assert len(passed) == sum("kind: ScaledObject" not in text for text in documents)


@each_overlay
def test_each_selector_finds_its_own_pods_and_no_others(overlay):
    for kind in ("Deployment", "StatefulSet", "PodDisruptionBudget"):
        for name, each in objects(overlay, kind).items():
            assert selected(overlay, each["spec"]["selector"]) == [name]
    for name, service in objects(overlay, "Service").items():
        (app,) = selected(overlay, {"matchLabels": service["spec"]["selector"]})
        assert app == name.removesuffix("-replicas")
        (container,) = pods(overlay)[app]["spec"]["containers"]
        assert service["spec"]["ports"][0]["port"] == container["ports"][0]["containerPort"]
    for policy in objects(overlay, "NetworkPolicy").values():
        assert selected(overlay, policy["spec"]["podSelector"])


@each_overlay
def test_each_pod_is_restricted_probed_and_sized(overlay):
    for pod in pods(overlay).values():
        (container,) = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsUser"] > 0
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["enableServiceLinks"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert "readinessProbe" in container


def test_each_mount_has_its_volume():
    for owner in objects("standalone", "Deployment", "StatefulSet").values():
        pod, claims = owner["spec"]["template"]["spec"], owner["spec"].get("volumeClaimTemplates")
        volumes = [*pod.get("volumes", ()), *(claim["metadata"] for claim in claims or ())]
        mounts = pod["containers"][0]["volumeMounts"]
        assert {mount["name"] for mount in mounts} == {volume["name"] for volume in volumes}


@each_overlay
def test_secrets_are_given_by_reference_only(overlay):
    assert not objects(overlay, "Secret")
    plain = [key for each in objects(overlay, "ConfigMap").values() for key in each["data"]]
    for pod in pods(overlay).values():
        variables = pod["spec"]["containers"][0].get("env", ())
        plain += [variable["name"] for variable in variables if "value" in variable]
    assert not [name for name in plain if "PASSWORD" in name or "TOKEN" in name]


def test_the_base_brings_no_servers():
    assert pods("base").keys() == {*SERVICES} - {"feed"}
    assert objects("base", "PodDisruptionBudget").keys() == pods("base").keys()


def test_the_network_policies_allow_just_the_connections_that_are_needed():
    everyone = pods("standalone")
    policies = [each["spec"] for each in objects("standalone", "NetworkPolicy").values()]

    def allows(pod, direction, side, peer, port):
        ours, theirs = (everyone[name]["metadata"]["labels"] for name in (pod, peer))
        rules = [
            r for p in policies if selects(p["podSelector"], ours) for r in p.get(direction, ())
        ]
        return any(
            any(
                "podSelector" in each and selects(each["podSelector"], theirs)
                for each in rule.get(side, [{"podSelector": {}}])
            )
            and any(_covers(each, port) for each in rule.get("ports", [{"port": port["name"]}]))
            for rule in rules
        )

    def connects(source, target):
        (port,) = everyone[target]["spec"]["containers"][0]["ports"]
        leaves = allows(source, "egress", "to", target, port)
        return leaves and allows(target, "ingress", "from", source, port)

    needed = {(service, server) for service in SERVICES for server in ("kafka", "redis")}
    needed |= {("prometheus", service) for service in SERVICES}
    needed |= {("grafana", "prometheus"), ("kafka", "kafka")}
    assert {(a, b) for a in everyone for b in everyone if connects(a, b)} == needed
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}.items() <= objects(
        "base", "NetworkPolicy"
    )["default"]["spec"].items()


def _covers(rule, port):
    if isinstance(rule["port"], str):
        return rule["port"] == port["name"]
    return rule["port"] <= port["containerPort"] <= rule.get("endPort", rule["port"])


def test_each_service_scales_on_the_lag_of_all_that_it_reads():
    readers = {}
    for scaler in objects("autoscaled", "ScaledObject").values():
        name = scaler["spec"]["scaleTargetRef"]["name"]
        assert "replicas" not in objects("autoscaled", "Deployment")[name]["spec"]
        for trigger in scaler["spec"]["triggers"]:
            readers |= dict.fromkeys(trigger["metadata"]["query"].split('"')[1].split("|"), name)
    assert readers == {name: topic.reader for name, topic in topics().items() if topic.reader}
