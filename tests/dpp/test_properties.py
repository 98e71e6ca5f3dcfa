"""Beliefs built from a known distribution must contain it, at any scale."""

import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.dpp.checks import assert_certified, assert_contains, evaluate

from hedgerow import dpp

seeds = st.integers(0, 10**6)
scales = st.integers(-3, 5).map(lambda power: Fraction(10) ** power)


class World:
    """A few outcomes with known probabilities, and true statements about them."""

    def __init__(self, seed, scale, names="x"):
        self.chance, self.scale, self.names = random.Random(seed), scale, names
        self.centre = self.chance.choice([8, 8, 500])
        self.outcomes = [{name: self.place() for name in names} for _ in range(5)]
        weights = [self.chance.randint(1, 9) for _ in self.outcomes]
        self.probabilities = [Fraction(weight, sum(weights)) for weight in weights]

    def place(self):
        """On a coarse grid, so that outcomes often fall exactly on a jump."""
        return (self.centre + self.chance.randint(-8, 8)) * self.scale

    def expect(self, gamble):
        pairs = zip(self.probabilities, self.outcomes, strict=True)
        return sum(p * evaluate(gamble, **outcome) for p, outcome in pairs)

    def declarations(self):
        ends = [(self.centre + step) * self.scale for step in (-8, 8)]
        domains = ["", ">= 0", f"in [{ends[0]}, {ends[1]}]"]
        return [f"var {name} {self.chance.choice(domains)}" for name in self.names]

    def event(self):
        name, symbol = map(self.chance.choice, (self.names, ["<", "<=", ">", ">="]))
        return f"{name} {symbol} {self.place()}"

    def gamble(self):
        x, k = self.chance.choice(self.names), self.place()
        return self.chance.choice(
            [x, f"max({x} - {k}, 0)", f"abs({x} - {k})", f"{self.scale} * I({self.event()})"]
        )

    def statement(self, gamble):
        value, slack = (
            self.expect(gamble),
            self.chance.choice([0, 0, Fraction(1, 10**7), Fraction(1, 10)]),
        )
        return f"{value - slack * abs(value)} <= E({gamble}) <= {value + slack * abs(value)}"

    def check(self, lines, more, tolerance):
        beliefs, wiser = (dpp.compile("\n".join(each)) for each in (lines, lines + more))
        f, g, event = self.gamble(), self.gamble(), self.event()
        answers = [beliefs.ask(f"E({gamble})") for gamble in (f, g, f"{f} + {g}")]
        for answer, gamble in zip(answers, (f, g, f"{f} + {g}"), strict=True):
            assert_contains(answer, self.expect(gamble))
            assert_certified(answer, gamble, self.outcomes)
        if evidence := self.expect(f"I({event})"):
            updated = self.expect(f"({f}) * I({event})") / evidence
            assert_contains(beliefs.ask(f"E({f} | {event})"), updated)

        slack = tolerance * float(self.scale)
        first, second, both = (answer.lower for answer in answers)
        if first is not None and second is not None:
            assert both >= first + second - slack
        tighter = wiser.ask(f"E({f})")
        assert_contains(tighter, self.expect(f))
        assert first is None or tighter.lower >= first - slack
        assert answers[0].upper is None or tighter.upper <= answers[0].upper + slack


@given(seeds, scales, st.sampled_from([1, 4, 4, 30]))
def test_piecewise_linear(seed, scale, count):
    world = World(seed, scale)
    lines = world.declarations() + [world.statement(world.gamble()) for _ in range(count)]
    world.check(lines, [world.statement(world.gamble())], 1e-9)


@given(seeds, scales)
@settings(max_examples=15)
def test_finite(seed, scale):
    world = World(seed, scale, "xy")
    lines = [f"var {n} in {{{', '.join(str(o[n]) for o in world.outcomes)}}}" for n in "xy"]
    lines += [world.statement(f"({world.gamble()}) * ({world.gamble()})") for _ in range(4)]
    world.check(lines, [world.statement(world.gamble())], 1e-9)


@given(seeds, scales, st.sampled_from([2, 4]))
@settings(max_examples=15)
def test_moments(seed, scale, top):
    world = World(seed, scale)
    lines = world.declarations() + [world.statement(f"x^{k}") for k in range(1, top + 1)]
    world.check(lines, [world.statement(world.gamble())], 1e-5 * world.centre)


@pytest.mark.parametrize("seed", range(3))
def test_two_variables_at_rising_degree(seed):
    world = World(seed, Fraction(10) ** (4 * seed - 3), "xy")
    lines = world.declarations() + [world.statement(m) for m in ("x", "y", "x^2", "y^2", "x * y")]
    beliefs, gamble = dpp.compile("\n".join(lines)), f"max(x + y - 2 * {world.place()}, 0)"
    low, high = (beliefs.ask(f"E({gamble})", degree) for degree in (2, 4))
    assert low.lower <= high.lower <= high.upper <= low.upper
    assert_contains(high, world.expect(gamble))


@given(seeds, scales, st.sampled_from([None, 400]), st.booleans())
def test_chains(seed, scale, days, with_puts):
    """A chain contains the truth, and agrees with the same gambles written as a program."""
    world = World(seed, scale, "S")
    quotes, lines = [], ["var S >= 0"]
    discount = Fraction(9, 10) if days else 1
    for strike in {world.place() for _ in range(8)}:
        type = world.chance.choice(["call", "put"] if with_puts else ["call"])
        payoff = f"max(S - {strike}, 0)" if type == "call" else f"max({strike} - S, 0)"
        ticks = int(discount * world.expect(payoff) / scale * 100)
        bid, ask = ((ticks + step) * scale / 100 for step in (0, world.chance.randint(1, 30)))
        quotes.append((float(strike), type, float(bid), float(ask)))
        lines.append(f"{bid} <= E({payoff}) <= {ask}")
    chain = dpp.Chain(quotes, days=days)

    gamble, event, level = world.gamble(), world.event(), world.place()
    queries = {
        f"E({gamble})": world.expect(gamble),
        f"P(S > {level})": world.expect(f"I(S > {level})"),
    }
    if evidence := world.expect(f"I({event})"):
        queries[f"E({gamble} | {event})"] = world.expect(f"({gamble}) * I({event})") / evidence
    for query, value in queries.items():
        answer = chain.ask(query)
        assert_contains(answer, value)
        if not days:
            exact = dpp.compile("\n".join(lines)).ask(query)
            assert answer.status == exact.status
            for ours, theirs in ((answer.lower, exact.lower), (answer.upper, exact.upper)):
                assert ours == theirs or ours == pytest.approx(theirs, rel=1e-9)
    asked = chain.ask(f"P(S > {level})")
    curve = [side[0] for side in chain.curve([float(level)])]
    assert curve == pytest.approx([asked.lower, asked.upper], abs=1e-9)
