from fractions import Fraction
from math import sqrt

import numpy as np
import pytest
from gmpy2 import mpq
from tests.dpp.checks import around, assert_certified, combined

from hedgerow import InputError, dpp
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.sos.identities import is_semidefinite
from hedgerow.dpp.sos.search import Relaxation

STANDARD = "var x\nE(x) = 0\nE(x^2) = 1"
PLANE = "var x\nvar y\n"
# The moments of a normal distribution with mean 1000 and variance 1.
FAR = "var x\nE(x) = 1000\nE(x^2) = 1000001\nE(x^3) = 1000003000\nE(x^4) = 1000006000003"


@pytest.mark.parametrize(
    ("program", "query", "lower", "upper"),
    [
        (STANDARD, "E(x^2 + x)", 1, 1),
        (STANDARD, "E(x^3)", None, None),
        (STANDARD, "E(x | x >= -2)", 0, 0.5),
        (STANDARD, "P(x >= 1000)", 0, 1 / 1_000_001),
        (FAR, "P(x >= 1002)", 0, 2 / 19),
        ("var x\nE(x) = 1e-3\nE(x^2) = 1.01e-6", "P(x >= 0.0012)", 0, 0.2),
        ("var x\nE(x) = 1e5\nE(x^2) = 1e10 + 1", "E(max(x - 1e5, 0))", 0, 0.5),
        ("var x\nE(x) = 1\nE(x^2) = 1", "P(x >= 1.001)", 0, 0),
        ("var x\nE(x^3) = 0", "E(x^2)", 0, None),
        (PLANE + "E(x) = 1\nE(y) = 2", "E((x + y)^2)", 9, None),
        (PLANE + "assume x^2 + y^2 = 1\nE(x) = 0.6", "E(y)", -0.8, 0.8),
        (PLANE + "assume x^2 + y^2 <= 1", "E(x + y)", -sqrt(2), sqrt(2)),
        (PLANE + "assume x <= 1 and y <= 1", "P(x + y > 2)", 0, 0),
        ("var x in [0, 1]\nvar y in [0, 1]\nE(x) = 0.3\nE(y) = 0.8", "E(x * y)", 0.1, 0.3),
        ("var p in [0, 1]\nobserve likelihood p^3 * (1 - p)", "E(p)", 0, 1),
        ("var p >= 0\nvar q >= 0\nassume p + q <= 1\nobserve likelihood p * q", "E(p)", 0, 1),
        # All the mass in the condition can be far out, where only a lower power of x decides.
        ("var x >= 0\nE(x) = 1\nE(x^2) = 2", "E(x | x > 3)", 3, None),
        ("var x >= 0\nE(x^2) <= 2", "E(x^2 | x > 3)", 9, None),
        ("var x\nE(x^3) = 0", "E(x)", None, None),
        # Here the condition holds most of the mass, so its far tail cannot decide.
        ("var x >= 0\nE(x^2) <= 2\nP(x > 1) >= 0.5", "E(x | x > 1)", 1, 2),
        (PLANE + "assume y >= x^2", "E(x)", None, None),
        (PLANE + "assume y = 2 * x", "E(x * y)", 0, None),
        (PLANE + "assume 0 <= 2 * x <= y <= 3 * x", "E(x)", 0, None),
        (STANDARD, "E(x | x > 5)", 5, None),
        # These fall without end only along a valley.
        (PLANE, "E((y - x^2)^2 - x)", None, None),
        (PLANE + "E((x - 2 * y)^2) <= 1", "E(x)", None, None),
        # Cantelli's and Markov's bounds, on events with rational, irrational and double roots.
        (STANDARD, "P(x^3 > 8)", 0, 0.2),
        (STANDARD, "P(x^3 > 2)", 0, 1 / (1 + 2 ** (2 / 3))),
        ("var x >= 0\nE(x) = 1", "P(x^2 > 2)", 0, sqrt(0.5)),
        (STANDARD, "P((x^2 - 2)^2 * (x - 3) > 0)", 0, 0.1),
        (STANDARD, "P((x^2 - 2)^2 <= 0)", 0, 0.5),
    ],
)
def test_known_bounds(program, query, lower, upper):
    answer = dpp.compile(program).ask(query)
    for found, true, outward in ((answer.lower, lower, -1), (answer.upper, upper, 1)):
        assert found is None if true is None else 0 <= outward * (found - true) < 1e-6
    assert answer.status == ("unbounded" if None in (lower, upper) else "certified")


@pytest.mark.parametrize(
    "likelihood", ["(p - 0.37)^2", "(p - q)^2", "p * q", "(p^2 - 0.5)^2", "p^2 - 2 * p * q + q^2"]
)
def test_a_likelihood_may_touch_zero_and_not_dip_below_it(likelihood):
    program = f"var p in [0, 1]\nvar q in [0, 1]\nobserve likelihood {likelihood}"
    assert dpp.compile(program).assumptions[-1].startswith("observe likelihood")
    with pytest.raises(InputError, match="is negative at some outcomes"):
        dpp.compile(program + " - 1e-12")


def test_the_best_of_many_assets_has_one_piece_for_each():
    assets = [dpp.var(f"x{i}", 0, 1) for i in range(13)]
    beliefs = dpp.Beliefs([dpp.E(asset) == 0.05 for asset in assets])
    answer = beliefs.ask(dpp.E(dpp.maximum(*assets)))
    assert (answer.lower, answer.upper) == pytest.approx((0.05, 0.65), abs=1e-6)


def test_an_option_on_a_basket_is_worth_no_less_than_zero():
    assert dpp.compile(PLANE + "E(x + y) = 0").ask("E(max(x + y - 3, 0))").lower == 0


def test_the_hierarchy_tightens():
    beliefs = dpp.compile(PLANE + "var z\nassume x^2 = 1 and y^2 = 1 and z^2 = 1")
    lowers = [beliefs.ask("E(x*y + y*z + x*z)", degree).lower for degree in (2, 4, 6)]
    assert lowers == pytest.approx([-1.5, -1, -1], abs=1e-6)
    assert lowers == sorted(lowers)


def test_motzkin_s_polynomial_has_a_bound_but_no_certificate():
    answer = dpp.compile(PLANE).ask("E(x^4 * y^2 + x^2 * y^4 - 3 * x^2 * y^2 + 1)", degree=6)
    assert answer.lower is None
    assert answer.shown == ("uncertified", "unbounded")


def test_stakes_hold_in_the_program_s_own_terms():
    answer = dpp.compile(FAR).ask("E(abs(x - 1001) | x > 998)")
    outcomes = [{"x": x} for x in around([*np.linspace(990, 1010, 161), -(10**40)])]
    assert_certified(answer, "abs(x - 1001)", outcomes, weight="I(x > 998)")


def test_a_slight_sure_loss_is_proved():
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.compile("var x\nE(x) = 1e5\nE(x^2) = 1e10 - 0.01")
    proof = raised.value.proof
    outcomes = around(np.linspace(1e5 - 1, 1e5 + 1, 101))
    assert max(combined(proof.stakes, x=x) for x in outcomes) <= -Fraction(proof.loss) < 0


def test_assumptions_that_cannot_hold():
    with pytest.raises(InputError, match="no possible outcome"):
        dpp.compile(PLANE + "assume x^2 + y^2 <= -1")


@pytest.mark.parametrize("noise", [1e-9, 1e-4, 1])
def test_a_solver_that_errs_cannot_move_a_bound_inside(monkeypatch, noise):
    solve, random = Relaxation._solve, np.random.default_rng(0)

    def flattering(*arguments):
        if (values := solve(*arguments)) is not None:
            values += noise * random.normal(size=len(values))
            values[0] += 10 * noise
        return values

    monkeypatch.setattr(Relaxation, "_solve", flattering)
    answer = dpp.compile(STANDARD).ask("P(x >= 2)")
    assert answer.lower == 0
    assert Fraction(1, 5) <= Fraction(answer.upper) <= 1


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[1, 1], [1, 1]], True),
        ([[1, 1], [1, 1 - Fraction(1, 10**40)]], False),
        ([[0, 0], [0, 2]], True),
        ([[0, Fraction(1, 10**40)], [Fraction(1, 10**40), 2]], False),
    ],
)
def test_semidefiniteness_is_exact(matrix, expected):
    gram = np.array([[mpq(x) for x in row] for row in matrix])
    assert is_semidefinite(gram, Deadline()) is expected
