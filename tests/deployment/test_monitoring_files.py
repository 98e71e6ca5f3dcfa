"""Grafana and Prometheus find the one set of dashboards and rules, under either system."""

import pytest
import yaml
from monitoring.catalogue import FOLDER, rendered
from servers.commands import ROOT
from tests.deployment.manifests import SYSTEMS, compose, objects

each_system = pytest.mark.parametrize("system", SYSTEMS)


def test_the_committed_dashboards_are_current():
    committed = {file.name: file.read_text() for file in FOLDER.iterdir()}
    assert committed == rendered(), "run `python -m monitoring`"


@each_system
def test_grafana_is_given_every_dashboard_and_its_source(system):
    containers = SYSTEMS[system]()
    files = containers["grafana"].files

    def provisioned(kind):
        folder = f"/etc/grafana/provisioning/{kind}/"
        (text,) = (text for path, text in files.items() if path.startswith(folder))
        return yaml.safe_load(text)

    (provider,) = provisioned("dashboards")["providers"]
    for name, text in rendered().items():
        assert files[f"{provider['options']['path']}/{name}"] == text
    assert containers["grafana"].environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] in files
    (source,) = provisioned("datasources")["datasources"]
    assert source["url"] == "http://prometheus:9090"


@each_system
def test_prometheus_is_given_the_rules(system):
    files = SYSTEMS[system]()["prometheus"].files
    (rules,) = yaml.safe_load(files["/etc/prometheus/prometheus.yml"])["rule_files"]
    assert files[rules] == (ROOT / "monitoring" / "alerts.yml").read_text()


def test_each_name_that_prometheus_looks_up_gives_every_replica():
    settings = yaml.safe_load((ROOT / "k8s/standalone/settings/prometheus.yml").read_text())
    names = {n for each in settings["scrape_configs"][0]["dns_sd_configs"] for n in each["names"]}
    assert names <= {*compose(), *compose()["gateway"]["networks"]["default"]["aliases"]}
    for name in names:
        service = objects("standalone", "Service")[name]["spec"]
        assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
