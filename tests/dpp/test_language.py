import random
import re
from fractions import Fraction

import numpy as np
import pytest

from hedgerow import InputError, dpp
from hedgerow.dpp import E, P
from hedgerow.dpp.language import read_query


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-x^2", -9),
        ("2^3^2 / x / 2", Fraction(256, 3)),
        ("1 - x - 2", -4),
        ("x**2 - -x", 12),
        ("x^-1", Fraction(1, 3)),
        ("-(x + 1) * 2 - (1 - x)", -6),
        ("max(1, x, 2) + min(x, -1) + abs(-x)", 5),
        ("I(1 < x <= 3) + I(x != 3) + I(x == 3) + I(x ≥ 4)", 2),
        ("I(x > 5 and x > 6 or not x < 1)", 1),
        ("I(not (x > 1 or x > 5))", 0),
        ("0.1 + .2 + 3e-1", Fraction(3, 5)),
        ("x / (2/3)", Fraction(9, 2)),
        ("12 / -(x * 2)", -2),
        ("max(x, 3, 1) + min(x, x, 4)", 6),
    ],
)
@pytest.mark.parametrize("domain", ["{3}", "[3, 3]"])
def test_meaning_and_printing(expression, value, domain):
    beliefs = dpp.compile(f"var x in {domain}")
    printed = read_query(f"E({expression})", beliefs.variables).gamble
    for text in (expression, printed):
        assert Fraction(beliefs.ask(f"E({text})").lower_certificate.bound) == value


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("accept y", 8, "y is not a declared variable"),
        ("accept 1 + (x > 1)", 8, "is not a number"),
        ("assume x + 1", 1, "expected an event"),
        ("P(x) <= 1", 1, "expected an event"),
        ("accept sin(x)", 8, "sin is not a function"),
        ("accept log(-1)", 8, "not a finite number"),
        ("accept x^0.5", 8, "whole number"),
        ("accept x^x", 8, "whole number"),
        ("accept x / 0", 8, "division by zero"),
        ("Q(x, 0.5) >= 1", 1, "only a query"),
        ("accept max(x", 11, "never closed"),
        ("accept x +", 11, "ends too soon"),
        ("accept 2 x", 10, "operator is missing"),
        ("accept x $ 1", 10, "unexpected character"),
        ("E(x) < 1", 1, "<=, >= or ="),
        ("E(x) * E(x) = 1", 1, "not linear"),
        ("E(E(x)) = 1", 1, "cannot stand inside"),
        ("E(x) <= x", 1, "is uncertain"),
        ("x > 1", 1, "expected var, assume"),
        ("observe x", 1, "observe likelihood x"),
        ("var x", 1, "declared twice"),
        ("var y in [2, 1]", 1, "is empty"),
        ("accept __import__(x)", 8, "not a function"),
    ],
)
def test_mistakes_have_a_place_and_a_cause(line, column, cause):
    with pytest.raises(InputError, match=f"^line 3, column {column}: .*{re.escape(cause)}"):
        dpp.compile(f"var x\n\n{line}")


def test_a_program_as_an_editor_saves_it():
    text = "\ufeffvar\tx > 0  # a price\r\n\r\n  1 ≤ E(x) ≤ 2\r\nP(x > 4 | x > 1) <= 1/2"
    assert dpp.compile(text).ask("E(x)").shown == ("1", "2")


def test_expectations_combine_linearly():
    beliefs = dpp.compile("var a in {0, 1}\nvar b in {0, 1}\n2 * E(a) + 0.5 <= P(b = 1)")
    assert beliefs.ask("E(a)").upper == 0.25
    assert beliefs.ask("E(b) - E(a)").lower == 0.5


def test_operators_build_the_same_gambles():
    S = dpp.var("S", lower=0)
    call = dpp.maximum(S - 100, 0)
    beliefs = dpp.Beliefs([call - 5, np.float64(6) - call, E(S) == 100], assume=[S <= 200])
    text = dpp.compile("var S in [0, 200]\n5 <= E(max(S - 100, 0)) <= 6\nE(S) = 100")
    query = P((S > 110) & ~(S >= 150), given=(S > 90) | (S < 10))
    assert beliefs.ask(query).shown == text.ask(str(query)).shown


def test_python_s_own_logic_is_refused():
    x = dpp.var("x")
    for mistake in (lambda: 0 < x < 1, lambda: max(x, 0), lambda: 0 <= E(x) <= 1):
        with pytest.raises(InputError):
            mistake()
    with pytest.raises(InputError, match="both called x"):
        dpp.Beliefs([x - dpp.var("x", lower=0)])


def test_fuzzed_programs_give_only_clear_errors():
    chance = random.Random(0)
    lines = [
        "var y in { 0 , 1 }",
        "var z >= - 1",
        "assume not x <= 5 or c = 1",
        "accept max ( x - 2 , 0 ) / 2 - abs ( c ) * I ( x > 1 )",
        "0.2 <= P ( 1 < x < 3 and c != 0 | x > 0 ) <= 1",
        "E ( x ) - 2 * E ( c ^ 2 ) >= 1",
        "observe likelihood c + 1",
        "observe x >= 2",
    ]
    words = [*" ".join(lines).split(), "1e100", "[", "]", "#", "\0", "é", "٣", "\n", "'", ""]
    compiled = 0
    for _ in range(3000):
        tokens = chance.choice(lines).split()
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(tokens) + 1)
            tokens[at : at + chance.randint(0, 2)] = [chance.choice(words)]
        try:
            dpp.compile("var x >= 0\nvar c in {0, 1}\n" + " ".join(tokens))
            compiled += 1
        except dpp.SureLossError:
            pass
        except InputError as error:
            assert re.fullmatch(r"line \d+(, column \d+)?: .+|the assumptions leave .+", str(error))  # noqa: PT017
    assert compiled > 50
