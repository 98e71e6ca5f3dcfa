"""Input past a limit is refused quickly, in a process whose memory is capped."""

import json
import subprocess
import sys

import pytest

from hedgerow import InputError, dpp

CAPPED = """
import json, resource, sys, time
from hedgerow import InputError, dpp
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for program in json.load(sys.stdin):
    start = time.process_time()
    try:
        dpp.compile(program)
    except InputError as error:
        print(json.dumps([str(error), time.process_time() - start]))
    else:
        print(json.dumps(["accepted", 0]))
"""


def variables(count, domain=""):
    return "".join(f"var x{i} {domain}\n" for i in range(count))


def each(template, count, joint=" + "):
    return joint.join(template.format(i) for i in range(count))


TOO_LARGE = {
    "length": "var x\n" + "#" * 300_000,
    "brackets": "var x\naccept " + "(" * 5000 + "x" + ")" * 5000,
    "signs": "var x\naccept " + "-" * 5000 + "x",
    "products": "var x\naccept " + "x * " * 5000 + "x",
    "variables": variables(17),
    "outcomes": variables(16, "in {0, 1, 2, 3}") + "accept " + each("x{}", 16),
    "pieces": variables(16) + "accept " + each("abs(x{})", 16),
    "exponent": "var x\naccept x^1000000000",
    "tower": "var x\naccept 9^9^9^9",
    "number": "var x\naccept 1e999999999",
    "bits": "var x\naccept ((99^200)^200)^200",
    "hidden bits": "var x in {1}\naccept (((x^0 + 98)^200)^200)^200",
    "degree": "var x\naccept x^30",
    "terms": variables(16) + f"accept ({each('x{}', 16)})^24",
    "gram": variables(10) + f"accept {each('x{}^6', 10)}",
    "pairs": variables(2, "in [0, 1]") + "accept x0^18 - x1^18",
    "table": variables(16, "in {0, 1}") + each(f"accept {each('x{}', 16)} - {{}}", 40, "\n"),
    "long numbers": variables(16, "in {0, 1}") + f"accept {each('x{}', 16)} + 1e100^55",
    "long breakpoints": "var x\n" + each("accept max(x - {} * 1e100^55, 0)", 300, "\n"),
    "legs": "var x\naccept " + each("max(x - {}, 0)", 2001),
    "gambles": "var x\n" + "E(x) = 1\n" * 2001,
}


@pytest.fixture(scope="module")
def refusals():
    programs = json.dumps(list(TOO_LARGE.values()))
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=programs, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(TOO_LARGE, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_program_past_a_limit(refusals, name):
    message, seconds = refusals[name]
    assert "past the limit" in message
    assert seconds < 5


def test_a_chain_past_its_limits():
    with pytest.raises(InputError, match="strikes: 10,001 is past the limit"):
        dpp.Chain((strike, "call", 1, 2) for strike in range(10_001))
    with pytest.raises(InputError, match="thresholds: 2,001 is past the limit"):
        dpp.Chain([(100, "call", 1, 2)]).curve(range(2001))


def test_a_solve_has_a_time_limit():
    beliefs = dpp.compile(variables(12, "in {0, 1}"))
    with pytest.raises(InputError, match="time limit"):
        beliefs.ask(f"P({each('x{}', 12)} > 6)", seconds=1e-6)


def test_long_programs_within_the_limits():
    flips = "observe likelihood p\nobserve likelihood 1 - p\n" * 60
    assert dpp.compile("var p in {1/4, 3/4}\nE(p) = 0.4\n" + flips).ask("E(p)").shown[0] == "0.4"
    strip = f"E({each('max(x - {}, 0)', 500)})"
    assert dpp.compile("var x >= 0\nE(x) = 1").ask(strip).shown == ("1", "500")
