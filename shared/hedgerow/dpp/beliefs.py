"""Beliefs: the three operations of dual probabilistic programming."""

from collections.abc import Iterable

from hedgerow.dpp import inference, limits
from hedgerow.dpp.exact.solve import Proof
from hedgerow.dpp.expectations import Accepted, Statement, accepted
from hedgerow.dpp.gambles import Event, Gamble, event
from hedgerow.dpp.inference import Goal
from hedgerow.dpp.language import Source, read_program
from hedgerow.dpp.limits import Deadline
from hedgerow.dpp.model import Model
from hedgerow.dpp.pieces import Problem, variables_of
from hedgerow.dpp.results import Bound


class Beliefs(Model):
    """Accepted gambles, on the outcomes at which every event in `assume` holds.

    Raises `SureLossError` if some combination of them is found to lose whatever happens.

    >>> from hedgerow.dpp import E, P, var
    >>> x = var("x", lower=0)
    >>> answer = Beliefs([E(x) == 1]).ask(P(x >= 4))
    >>> answer.lower, answer.upper
    (0.0, 0.25)
    """

    def __init__(
        self,
        accept: Iterable[Gamble | Statement | Accepted] = (),
        assume: Iterable[Event] = (),
        *,
        degree: int | None = None,
        seconds: float = limits.SECONDS,
    ) -> None:
        gambles = [each for belief in accept for each in accepted(belief)]
        events = [event(each) for each in assume]
        variables = variables_of([*events, *(each.gamble for each in gambles)])
        super().__init__({v.name: Gamble("var", value=v) for v in variables}, [], degree)
        self.take(Source(dict(self.variables), events, gambles), Deadline(seconds))

    def solve(self, problem: Problem, goal: Goal, deadline: Deadline) -> list[Bound]:
        return inference.bounds(problem, goal, deadline)

    def find_sure_loss(self, problem: Problem, deadline: Deadline) -> Proof | None:
        return inference.find_sure_loss(problem, self.degree, deadline)


def compile(text: str, degree: int | None = None, seconds: float = limits.SECONDS) -> Beliefs:
    """The beliefs that a program states, updated on all its observations.

    >>> coin = compile("var heads in {0, 1}\\n 1/4 <= P(heads = 1) <= 3/4")
    >>> coin.ask("E(4 * heads)").upper
    3.0
    """
    source, deadline = read_program(text), Deadline(seconds)
    beliefs = Beliefs(degree=degree)
    beliefs.take(source, deadline)
    return beliefs
