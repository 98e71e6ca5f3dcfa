import re
from pathlib import Path

import yaml
from servers.commands import ROOT, tool
from tests.deployment.manifests import output_of

CASES = Path(__file__).with_name("alerts.yml")
(GROUP,) = yaml.safe_load((ROOT / "monitoring" / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}


def test_promtool_sees_the_expected_alerts():
    assert "SUCCESS" in output_of(tool("promtool"), "test", "rules", CASES)


def test_each_alert_fires_in_some_case():
    cases = yaml.safe_load(CASES.read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == ALERTS.keys()


def test_each_alert_says_what_to_do_with_commands_that_exist(cli):
    actions = [rule["annotations"]["action"] for rule in ALERTS.values()]
    for command in re.findall(r"`hedgerow (.*?)`", " ".join(actions)):
        assert cli(*command.split(), "--help").returncode == 0
