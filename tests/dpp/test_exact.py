from fractions import Fraction

import numpy as np
import pytest
from gmpy2 import mpq
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from tests.dpp.checks import around, assert_certified, combined

from hedgerow import InputError, dpp
from hedgerow.dpp.exact.simplex import Tableau, minimise
from hedgerow.dpp.exact.solve import proved_bound
from hedgerow.dpp.limits import Deadline

rationals = np.vectorize(lambda x: mpq(int(x)), otypes=[object])


@pytest.mark.parametrize(
    ("program", "query", "shown"),
    [
        ("var x in [0, 1]", "P(x >= 0)", ("1", "1")),
        ("var x in [0, 1]", "P(x > 0)", ("0", "1")),
        ("var x in [0, 1]\nE(x) = 1/2", "P(x >= 1)", ("0", "0.5")),
        ("var x in [0, 1]\nE(x) = 1/2", "P(x > 1)", ("0", "0")),
        ("var x > 0", "P(x = 0)", ("0", "0")),
        ("var x\nP(x > 1) = 0.3", "P(x >= 1)", ("0.3", "1")),
        ("var x\nP(x >= 1) = 0.3", "P(x > 1)", ("0", "0.3")),
        ("var x\nP(x >= 1) = 0.3\nP(x > 1) = 0.1", "P(x = 1)", ("0.2", "0.2")),
        ("var x\nassume x < -1 or x > 1\nE(x) = 0", "E(abs(x))", ("1", "unbounded")),
        ("var x >= 0\nE(x) = 1", "E(min(x, 5))", ("0", "1")),
        ("var x\nE(abs(x)) <= 1", "P(x^2 >= 4)", ("0", "0.5")),
        ("var x >= 0\nE(x) = 1", "E(x | x >= 4)", ("4", "unbounded")),
        ("var x >= 0\nE(x) = 1", "E(x | x < 0)", ("undefined", "undefined")),
        ("var d in {0, 1, 2}\nP(d = 2) = 0", "E(d | d = 2)", ("undefined", "undefined")),
        ("var d in {0, 1, 2}", "E(1 / d | d > 0)", ("0.5", "1")),
        (
            "var c in {0, 1}\nvar x >= 0\nE(c) = 0.3\nE(x | c = 1) = 2\nE(x | c = 0) <= 1",
            "E(x)",
            ("0.6", "1.3"),
        ),
        (
            "var p in {1/4, 3/4}\n1/4 <= P(p > 1/2) <= 1/2\nobserve likelihood p^2",
            "P(p > 1/2)",
            ("0.75", "0.9"),
        ),
        (
            "var d in {1, 2, 3, 4}\nP(d = 4) >= 1/2\nobserve d > 1\nobserve d != 3",
            "E(d)",
            ("3", "4"),
        ),
    ],
)
def test_edges(program, query, shown):
    assert dpp.compile(program).ask(query).shown == shown


def test_regular_extension_is_declared():
    beliefs = dpp.compile("var d in {1, 2, 3}\nP(d = 1) >= 0.1\nE(I(d = 2) - 3 * I(d = 3)) >= 0")
    answer = beliefs.ask("P(d = 2 | d > 1)")
    assert answer.lower == 0.75
    assert "regular extension" in answer.notes[0]
    assert beliefs.ask("P(d = 2 | d < 3)").notes == []


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("var x >= 0\nobserve x < 0", "line 2: .* upper probability zero"),
        ("var x in [0, 1]\nobserve likelihood x - 0.001", "line 2: .* is negative"),
        ("var x\nassume x > 1\nassume x <= 1", "no possible outcome"),
        ("var d in {0, 1}\naccept 1 / d", "line 2, column 10: .* can be zero"),
    ],
)
def test_refusals(program, cause):
    with pytest.raises(InputError, match=cause):
        dpp.compile(program)


def test_the_least_sure_loss_is_found_and_proved():
    with pytest.raises(dpp.SureLossError) as raised:
        dpp.compile("var x\nE(x) >= 1e5\nE(abs(x)) <= 1e5 - 1e-30")
    proof = raised.value.proof
    assert proof.loss > 0
    assert all(combined(proof.stakes, x=x) <= -Fraction(proof.loss) for x in around([0, -(10**40)]))


def test_a_distribution_attains_or_approaches_the_bound():
    answer = dpp.compile("var x >= 0\nE(x) = 1").ask("P(x > 4)")
    assert_certified(answer, "I(x > 4)", [{"x": x} for x in around([0, 4]) if x >= 0])
    atoms = [
        (m.outcome["x"], m.limit, m.probability) for m in answer.upper_certificate.distribution
    ]
    assert atoms == [(0, None, 0.75), (4, "above", 0.25)]
    escaping = (
        dpp.compile("var x >= 0\nE(x) = 1").ask("E(min(x, 5))").lower_certificate.distribution
    )
    assert [(m.limit, m.probability, m.moment) for m in escaping] == [
        (None, 1, None),
        ("+inf", 0, 1),
    ]


@given(st.integers(0, 10**6))
def test_simplex_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    gambles, payoff = random.integers(-2, 3, (5, 8)), random.integers(-3, 4, 8)
    weight = random.integers(0, 2, 8)
    ours = minimise(Tableau(*map(rationals, (gambles, payoff, weight))), Deadline())
    theirs = linprog(payoff, -gambles, np.zeros(5), [weight], [1], options={"presolve": False})
    assert ours.status == {0: "optimal", 2: "infeasible", 3: "unbounded"}[theirs.status]
    if ours.status == "optimal":
        assert float(ours.value) == pytest.approx(theirs.fun)


def test_the_check_refuses_stakes_that_fail_at_infinity():
    table = Tableau(rationals([[-1, 1]]), rationals([0, 1]), rationals([1, 0]))
    assert proved_bound(table, {0: mpq(1)}).value == 1
    assert proved_bound(table, {0: 1 + mpq(1, 10**30)}) is None
    assert proved_bound(table, {0: mpq(-1)}) is None
