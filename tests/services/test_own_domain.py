"""The domain that docs/architecture.md adds, on the services."""

import os
import re

import pytest
from servers.commands import ROOT


def test_a_registered_domain_is_served_and_recovered(deploy, tmp_path):
    page = (ROOT / "docs" / "architecture.md").read_text()
    [module] = re.findall(r"cat > weather.py <<'END'\n(.*?)\nEND", page, re.DOTALL)
    (tmp_path / "weather.py").write_text(module)
    deployment = deploy(domains="weather:READINGS")
    deployment.environment["PYTHONPATH"] = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"
    deployment.serve("expert-pool", "aggregator")
    deployment.send("readings", [{"station": "roof", "temperature": 11.5}] * 2, "roof")
    deployment.read("readings-forecasts", 2)
    deployment.stop("expert-pool")
    deployment.serve("expert-pool").send("readings", [{"station": "roof"}], "roof")
    forecasts = [reply["forecast"] for reply in deployment.read("readings-forecasts", 3)]
    assert forecasts == [None, pytest.approx(11.5), pytest.approx(11.5)]
