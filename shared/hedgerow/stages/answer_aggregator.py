"""The stage that forecasts whether each answer is correct."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.aggregation.games import LOG, Game
from hedgerow.aggregation.rules import make_rule
from hedgerow.columns import equals, present, with_columns
from hedgerow.events.intake import NO_REJECTS
from hedgerow.events.schemas import NUMBER, TEXT
from hedgerow.exams.answers import CAP
from hedgerow.exams.presets import BASELINES
from hedgerow.settings import Settings
from hedgerow.stage import Output
from hedgerow.stages.aggregator import AggregatorStage
from hedgerow.stages.forgetting import forgetting
from hedgerow.stages.wide_asks import gather

GAME = Game(LOG, 0.0, 1.0, cap=CAP, unit=1 / math.log(10))
_LISTS = {
    "chances": pa.large_list(pa.struct({"question": TEXT, "chance": NUMBER})),
    "strengths": pa.large_list(pa.struct({"tag": TEXT, "chance": NUMBER})),
}


class AnswerAggregator(AggregatorStage):
    """The answer pool's rows in, forecasts out."""

    kind = "answers"
    shown = ("student", "question", "tags")

    def __init__(self, settings: Settings, explain: bool = False) -> None:
        # Log loss is mixable at a rate that needs no tuning, so both presets use the algorithm.
        super().__init__(
            make_rule(GAME, settings.rule or "aa", settings), tuple(BASELINES), explain
        )

    def process(self, batch: pa.RecordBatch) -> Output:
        return Output(forgetting(self.state, batch, self._forecast), NO_REJECTS)

    def _forecast(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        forecasts = self._publish(batch, self._merge(batch))
        special = present(batch.column("kind"))
        if not special.any():
            empty = {name: pa.nulls(len(batch), type) for name, type in _LISTS.items()}
            return with_columns(forecasts, empty)

        part, asked = batch.column("part").to_numpy(), equals(batch.column("kind"), "chances")
        chance, on_question = forecasts.column("forecast"), present(batch.column("question"))
        tag = pc.binary_join(batch.column("tags"), pa.scalar("", TEXT))
        lists = {
            "chances": gather(part, asked, on_question, question=batch["question"], chance=chance),
            "strengths": gather(part, asked, ~on_question, tag=tag, chance=chance),
        }
        # The head of a wide ask, and a forget, are about no question.
        aimless = asked | equals(batch.column("kind"), "forget")
        results = forecasts.schema.names[forecasts.schema.get_field_index("forecast") :]
        blanked = {
            name: pc.if_else(aimless, pa.scalar(None, forecasts[name].type), forecasts[name])
            for name in results
        }
        return with_columns(with_columns(forecasts, blanked).filter(part == 0), lists)
