"""Redraws the README's pictures, from simulated logs and Table 1: `python -m docs.images.draw`."""

import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from tests.reports.browser import chromium, opened, section

PICTURES = {
    "trades.html": {"smile": "The fair smile", "adjusted-loss": "Cumulative adjusted loss"},
    "answers.html": {"history": "Loss by length of history", "calibration": "Calibration"},
    "table1.html": {"bounds": "The probability that the price at expiry, S, ends above c"},
}


def write_reports(folder):
    commands = [
        [
            "dpp",
            resources.files("hedgerow") / "samples/table1.csv",
            "--ask",
            "P(S > 2540)",
            "--report",
            "table1.html",
        ]
    ]
    for kind in ("trades", "answers"):
        commands.append(["simulate", kind, "--out", f"{kind}.csv"])
        commands.append(["replay", f"{kind}.csv", "--report", f"{kind}.html"])
    for command in commands:
        subprocess.run(
            [sys.executable, "-m", "hedgerow_services", *command], cwd=folder, check=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        write_reports(folder)
        for report, titles in PICTURES.items():
            with opened(browser, Path(folder, report), width=640) as page:
                for name, title in titles.items():
                    chart = section(page, title).locator(".chart")
                    chart.screenshot(path=Path(__file__).with_name(f"{name}.png"))
