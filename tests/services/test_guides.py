"""Each walk-through runs against real services, and prints what its page says that it does.

`REWRITE_GUIDES=1 pytest tests/services/test_guides.py` puts today's output into the pages.
"""

import os
import re

import pytest
from tests.examples import ROOT, reader
from tests.services.deployment import PIPELINE, Deployment

STEP = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
NUMBER = re.compile(r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")


@pytest.fixture(scope="module")
def stack(kafka, redis, tmp_path_factory):
    """In place of `make up`."""
    with Deployment(tmp_path_factory.mktemp("guides"), kafka, redis) as deployment:
        yield deployment.serve(*PIPELINE, "dpp", "gateway", timeout_seconds=120)


def words(text):
    return NUMBER.sub("N", text).replace("─", "").split()


def numbers(text):
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.name)
def test_a_walk_through_prints_what_it_shows(page, stack, tmp_path, monkeypatch, request):
    for name, value in (stack.environment | {"COLUMNS": "100"}).items():
        monkeypatch.setenv(name, value)
    run = reader(tmp_path, monkeypatch, request)
    rewrites = "REWRITE_GUIDES" in os.environ

    def take(step):
        language, code, shown = step.groups()
        here = code.replace("127.0.0.1:9092", stack.kafka.address)
        here = here.replace("127.0.0.1:8080", f"127.0.0.1:{stack.services['gateway'].port}")
        printed = "\n".join(line.rstrip() for line in run(language, here).splitlines()).strip()
        if shown is None:
            return step[0]
        if not rewrites:
            assert words(printed) == words(shown)
            # The last digits vary with the processor.
            assert numbers(printed) == pytest.approx(numbers(shown), rel=0.05)
        return f"```{language}\n{code}```\n\n```text\n{printed}\n```\n"

    text = STEP.sub(take, page.read_text())
    if rewrites:
        page.write_text(text)
