import json
from pathlib import Path

import numpy as np
import pytest
from tests.dpp.checks import TABLE_1

from hedgerow import dpp

CASES = json.loads((Path(__file__).parent / "dpp_cases.json").read_text())
CURVES = json.loads((Path(__file__).parent / "dpp_curves.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    if case.get("sure_loss"):
        with pytest.raises(dpp.SureLossError):
            dpp.compile(case["program"])
        return
    model = dpp.read_chain(TABLE_1) if "quotes" in case else dpp.compile(case["program"])
    for expected in case["answers"]:
        answer = model.ask(expected["query"], case.get("degree"))
        tolerance = 1e-9 if answer.method.startswith("exact") else 1e-6
        for side, outward in (("lower", -1), ("upper", 1)):
            if expected.get(side) is not None:
                assert -1e-15 <= outward * (getattr(answer, side) - expected[side]) <= tolerance
            elif side in expected:
                assert getattr(answer, side) is None
                assert answer.status == "unbounded"


def assert_curve(path):
    expected, chain = CURVES[path.name], dpp.read_chain(path)
    bounds = np.array([expected["lower"], expected["upper"]])
    np.testing.assert_allclose(chain.curve(expected["c"]), bounds, rtol=0, atol=1e-9)
    answers = [chain.ask(f"P(S > {c})") for c in expected["c"][::5]]
    assert {answer.status for answer in answers} == {"exact"}
    asked = [(answer.lower, answer.upper) for answer in answers]
    np.testing.assert_allclose(asked, bounds.T[::5], rtol=0, atol=1e-9)


def test_curve_of_table_1():
    assert_curve(TABLE_1)


def test_curve_of_300_strikes(real_data):
    assert_curve(real_data / "quotes" / "synthetic_300.csv")
