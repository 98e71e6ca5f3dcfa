"""A domain of a user's own, from its event type and its families of experts."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from hedgerow.aggregation.games import Game, is_refused, loaded_game, make_game, stored_game
from hedgerow.aggregation.rules import make_rule
from hedgerow.aggregation.stage import AggregatorStage
from hedgerow.compiled import tight
from hedgerow.engine.domain import Domain
from hedgerow.engine.events import NUMBER, Event, Name
from hedgerow.engine.family import Family
from hedgerow.engine.loop import Step
from hedgerow.engine.native import Record, bind
from hedgerow.engine.pool import PoolStage, Recruit
from hedgerow.engine.record import BASELINE, ENVELOPE, EventType, reject_value
from hedgerow.engine.replies import Forecast
from hedgerow.engine.state import Store
from hedgerow.settings import Settings

__all__ = ["Event", "Name", "make_domain"]


class CheckOutcome(Step):
    event = ENVELOPE

    def __init__(self, game: Game) -> None:
        self.state = bind(game=stored_game(game))

    @staticmethod
    @tight
    def advise(state: Record, event: Record, out: Record) -> None:
        if is_refused(loaded_game(state.game), event.outcome, False):
            detail = "`{outcome}` is {value:g}, not {outcomes}"
            reject_value(event, "out of range", detail, "", event.outcome)


def make_domain(
    name: str,
    event: type[Event],
    *,
    stream: str,
    outcome: str,
    families: Sequence[Callable[[Store], Family]],
    baselines: Sequence[Any] = (),
    loss: str = "square",
) -> Domain:
    """A domain with a pool and an aggregator. `stream` and `outcome` name fields of the event."""
    game = make_game(loss, None, 0.5, binary=False)

    class Pool(PoolStage):
        is_first, gives = True, {"outcome": NUMBER}

        def __init__(self, settings: Settings, experts: Sequence[Recruit] = ()) -> None:
            super().__init__(CheckOutcome(game))
            self.words |= {"outcome": outcome, "outcomes": game.wanted(False)}
            scored, merged = ([make(self.state) for make in each] for each in (baselines, families))
            self.seat(scored, merged, experts)

    class Aggregator(AggregatorStage):
        def __init__(self, settings: Settings, explain: bool = False) -> None:
            super().__init__(make_rule(game, settings.rule or "adaptive", settings), explain)
            self.steps += [*self.merging, self.scoreboard]

    names = [baseline.name for baseline in baselines]
    shown = [f for f in msgspec.structs.fields(event) if f.name not in (*dir(Event), outcome)]
    scored = [
        (f"baseline_{k}", float | None, msgspec.field(name=BASELINE + n))
        for k, n in enumerate(names)
    ]
    fields: list[Any] = [*((field.name, field.type) for field in shown), *scored]
    domain = Domain(
        name=name,
        event=event,
        reply=msgspec.defstruct(
            f"{event.__name__}Forecast", fields, bases=(Forecast,), kw_only=True
        ),
        stream=stream,
        outcomes=(outcome,),
        stages=(Pool, Aggregator),
        topics=(name, f"{name}-advice", f"{name}-forecasts"),
        loss=loss,
    )
    Pool.events = Aggregator.events = EventType(domain, names, {outcome: "outcome"})
    Pool.columns = (*Pool.envelope, *(field.name for field in shown), "outcome")
    seen: list[pa.Field] = [
        domain.schema.field(n) for n in ("id", "time", *(f.name for f in shown))
    ]
    Pool.seen = {field.name: field.type for field in seen}
    Aggregator.repeated = tuple(field.name for field in shown if field.name != stream)
    return domain
